"""The cascade, and packed prompts against plain `generate`: python -m benchmarks.language_model DATA_DIR"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from benchmarks.methods import CHAT
from benchmarks.timing import seconds
from smartai import Screener
from smartai.config import Settings
from smartai.models.passages.splitter import Chunking, Splitter
from tests.labelled_cases import CASES, read_cases


def gate(notes):
    """How many sentences there are, how many pass, and which notes have one that does."""
    rules = Screener.from_rules("drugs")
    splitter = Splitter(rules.method.model.extractor, Chunking.of_size(1000, rules.task.guideline().candidates))
    found = [(batch.first, splitter.passages(batch)) for batch in rules.read(notes).batches()]
    owners = np.concatenate([first + passages.owner for first, passages in found])
    return sum(len(np.unique(p.reading.layout.sentence)) for _, p in found), len(owners), owners


def main(data):
    notes = pd.read_csv(data / "mtsamples.csv.gz")[["text"]].dropna()
    sentences, passed, _ = gate(notes)
    print(f"mtsamples: {passed:,} of {sentences:,} sentences reach the model, {sentences / passed:.0f} times fewer")
    for path in sorted(CASES.glob("drugs_holdout*.jsonl")):
        positive = pd.DataFrame([{"text": case["text"]} for case in read_cases(path) if case["labels"]])
        print(f"{path.name}: {len(set(gate(positive)[2]))} of {len(positive)} positive sentences pass")
    narratives = pd.read_csv(data / "neiss.csv")[["text"]]
    for task, prompt, count in (
        ("drugs", "guideline", 3),
        ("misuse", "guideline", 8),
        ("stigma", "guideline", 24),
        ("stigma", "zero-shot", 24),
    ):
        screener = Screener.from_llm(CHAT, task, Settings(llm={"prompt": prompt, "cascade": False}))
        judge, some = screener.method.judge, narratives[:count]

        def plain(judge=judge, some=some):
            for ids in judge.model.encoded(
                [turns for text in some.text for turns in judge.prompter.conversations(text)]
            ):
                judge.model.body.generate(torch.tensor([ids]), max_new_tokens=1, do_sample=False)

        ours, theirs = seconds(lambda screener=screener, some=some: screener.screen(some), 1), seconds(plain, 1, False)
        print(
            f"{task}, {prompt}: {ours / count:.3f} s a note, and generate {theirs / count:.3f}: "
            f"{theirs / ours:.1f} times"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
