"""Extraction on one core against three peers, after `make peers`: python -m benchmarks.extraction_speed DATA_DIR"""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from benchmarks.timing import seconds
from smartai import Extractor, Screener, Settings
from smartai.concept_extraction.term_sources import table_terms
from smartai.concept_extraction.vocabulary_builder import VocabularyBuilder
from smartai.config import ReadingSettings
from smartai.tasks import all_tasks

ONE_WORKER = Settings(workers=1)


class Peer(NamedTuple):
    name: str
    python: str
    note_count: int  # the slow peers read an even sample of the notes


PEERS = [
    Peer("phrase_matcher", python=sys.executable, note_count=2357),
    Peer("quickumls", python=sys.executable, note_count=100),
    Peer("medspacy", python=".venv-medspacy/bin/python", note_count=100),
]


def megabytes_of(notes):
    return notes.text.str.encode("utf-8").str.len().sum() / 1e6


def speed_of_peer(peer, folder):
    """In megabytes a second."""
    line = [peer.python, "-m", "benchmarks.peers", peer.name, folder, str(peer.note_count)]
    environment = os.environ | {"PYTHONPATH": ".venv/spacy-model"}
    printed = subprocess.run(line, env=environment, check=True, capture_output=True).stdout
    return float(printed.split()[-1])


def compare_with_peers(notes, terms):
    builder = VocabularyBuilder()
    builder.add(table_terms(terms, ReadingSettings()), from_site=True)
    extractor = Extractor(builder.build())
    ours = megabytes_of(notes) / seconds(partial(extractor.extract, notes, ONE_WORKER))
    print(f"smartai, {len(terms):,} terms: {ours:.1f} MB/s")
    term_rows = terms[["term", "cui", "tui"]].to_numpy().tolist()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "input.json").write_text(json.dumps([term_rows, notes.text.tolist()]))
        for peer in PEERS:
            theirs = speed_of_peer(peer, folder)
            print(f"{peer.name}: {theirs:.3f} MB/s; smartai is {ours / theirs:.0f} times as fast", flush=True)


def compare_with_tasks(notes):
    extraction = seconds(partial(Extractor().extract, notes, ONE_WORKER))
    print(f"built-in lexicon: {megabytes_of(notes) / extraction:.1f} MB/s")
    for task in all_tasks():
        screening = seconds(partial(Screener.from_rules(task, ONE_WORKER).screen, notes))
        print(f"{task} rules: {extraction / screening:.2f} of that speed")


def main(data):
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    notes = pd.read_csv(data / "mtsamples.csv.gz")
    terms = pd.read_csv(data / "vocabulary/open_terms.tsv.gz", sep="\t", quoting=3, keep_default_na=False)
    compare_with_peers(notes, terms)
    compare_with_tasks(notes)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
