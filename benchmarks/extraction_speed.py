"""Extraction on one core against three peers, after `make peers`: python -m benchmarks.extraction_speed DATA_DIR"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.timing import seconds
from smartai import Extractor, Screener, Settings
from smartai.concept_extraction.term_sources import table_terms
from smartai.concept_extraction.vocabulary_builder import VocabularyBuilder
from smartai.tasks import all_tasks

# The slow peers read an even sample of the notes.
PEERS = {
    "phrase_matcher": (sys.executable, 2357),
    "quickumls": (sys.executable, 100),
    "medspacy": (".venv-medspacy/bin/python", 100),
}


def main(data):
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    notes, one = pd.read_csv(data / "mtsamples.csv.gz"), Settings(workers=1)
    megabytes = notes.text.str.encode("utf-8").str.len().sum() / 1e6
    terms = pd.read_csv(data / "vocabulary/open_terms.tsv.gz", sep="\t", quoting=3, keep_default_na=False)
    builder = VocabularyBuilder()
    builder.add(table_terms(terms, one), from_site=True)
    large, builtin = Extractor(builder.build()), Extractor()
    ours = megabytes / seconds(lambda: large.extract(notes, one))
    print(f"smartai, {len(terms):,} terms: {ours:.1f} MB/s")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "input.json").write_text(
            json.dumps([terms[["term", "cui", "tui"]].to_numpy().tolist(), notes.text.tolist()])
        )
        for name, (python, count) in PEERS.items():
            line = [python, Path(__file__).with_name("peers.py"), name, folder, str(count)]
            environment = os.environ | {"PYTHONPATH": ".venv/spacy-model"}
            theirs = float(subprocess.run(line, env=environment, check=True, capture_output=True).stdout.split()[-1])
            print(f"{name}: {theirs:.3f} MB/s; smartai is {ours / theirs:.0f} times as fast", flush=True)
    extraction = seconds(lambda: builtin.extract(notes, one))
    print(f"built-in lexicon: {megabytes / extraction:.1f} MB/s")
    for task in all_tasks():
        screener = Screener.from_rules(task, one)
        print(
            f"{task} rules: {extraction / seconds(lambda screener=screener: screener.screen(notes)):.2f} of that speed"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
