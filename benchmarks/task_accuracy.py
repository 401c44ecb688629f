"""Accuracy of each task's rules, beside a keyword search: python -m benchmarks.task_accuracy DATA_DIR"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

from benchmarks.extraction_accuracy import CASES, read_cases
from smartai import Screener

KEYWORDS = {
    "heroin": "heroin",
    "cocaine": "cocaine|crack",
    "methamphetamine": "meth",
    "benzodiazepine": "benzo|xanax|ativan|klonopin|valium|zepam|zolam",
    "rx_opioid": "oxy|percocet|vicodin|norco|morphine|dilaudid|hydrocodone",
    "cannabis": "marijuana|cannabis|thc|weed",
    "injection": "ivd[ua]|inject|iv drug",
    "any": "drug|substance|heroin|cocaine|meth|marijuana|cannabis|ivd[ua]|street",
    "oud": "heroin|fentanyl|oud|opioid use|ivdu",
    "stigma": r"\b(?:addict|user|abuser|junkie|alcoholic|drunk|habit|abuse|clean|dirty)s?\b",
    "high_risk": "heroin|fent|oxy|morphine|methadone|dope",
    "alcohol": r"etoh|alcohol|intox|drunk|drinking|\bba[cl]\b|beer|wine|vodka|liquor",
    "opioid": "heroin|fentanyl|opi|oxycodone|morphine|methadone",
    "non_opioid": "cocaine|amphetamine|zepam|zolam",
}


def as_tables(task, cases):
    """The notes of a file of cases, and each case's true labels."""
    rows = [(str(number), text) for number, case in enumerate(cases) for text in case.get("notes") or [case["text"]]]
    if task == "drugs":
        truth = {label: [label in case["labels"] for case in cases] for label in list(KEYWORDS)[:8]}
    else:
        label, field = {"oud": ("oud", "oud"), "stigma": ("stigma", "stigmatizing"), "risk": ("high_risk", "risk")}[
            task
        ]
        truth = {label: [case[field] in (True, "high") for case in cases]}
    return pd.DataFrame(rows, columns=["encounter_id", "text"]), pd.DataFrame(truth).astype(int)


def mean_f1(task, notes, truth):
    """The mean positive-class F1 of the rules, and of keywords."""
    scores = Screener.from_rules(task).screen(notes)
    texts = notes.groupby("encounter_id", sort=False)["text"].agg(" ".join)
    ours = [f1_score(truth[label], scores[f"{label}_flag"].astype(int)) for label in truth]
    plain = [f1_score(truth[label], texts.str.contains(KEYWORDS[label], case=False)) for label in truth]
    return np.mean(ours), np.mean(plain)


def main(data):
    line = "{:8} {:28} F1 {:.3f} (keywords {:.3f})".format
    for task in ("drugs", "stigma", "oud", "risk"):
        for path in [data.parent / "cases" / f"{task}.jsonl", *sorted(CASES.glob(f"{task}_*.jsonl"))]:
            print(line(task, path.name, *mean_f1(task, *as_tables(task, read_cases(path)))))
    for name, labels in (("neiss", ["alcohol"]), ("overdose_deaths", ["alcohol", "opioid", "non_opioid"])):
        rows = pd.read_csv(data / f"{name}.csv")[3::4]
        for label in labels:
            print(line("misuse", f"{name} {label}", *mean_f1("misuse", rows, rows[[label]])))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
