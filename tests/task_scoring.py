"""The F1 of a task's rules on labelled notes, beside that of a keyword search."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

from smartai import Screener
from tests.labelled_cases import read_cases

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
# The labels that the cases of the drugs task have.
DRUG_LABELS = ("heroin", "cocaine", "methamphetamine", "benzodiazepine", "rx_opioid", "cannabis", "injection", "any")


class F1(NamedTuple):
    """The positive-class F1, as a mean over labels."""

    rules: float
    keywords: float


def true_labels(task, case):
    if task == "drugs":
        return {label: label in case["labels"] for label in DRUG_LABELS}
    if task == "risk":
        return {"high_risk": case["risk"] == "high"}
    if task == "stigma":
        return {"stigma": case["stigmatizing"]}
    return {"oud": case["oud"]}


def mean_f1(task, notes, truth):
    """`truth` has a row for each encounter, in the order of the notes, and a column for each label."""
    scores = Screener.from_rules(task).screen(notes)
    texts = notes.groupby("encounter_id", sort=False)["text"].agg(" ".join)
    of_rules = [f1_score(truth[label], scores[f"{label}_flag"].astype(int)) for label in truth]
    of_keywords = [f1_score(truth[label], texts.str.contains(KEYWORDS[label], case=False)) for label in truth]
    return F1(rules=np.mean(of_rules), keywords=np.mean(of_keywords))


def f1_on_cases(task, path):
    """Each case in the file is an encounter, with one `text` or several `notes`."""
    cases = read_cases(path)
    notes = []
    for number, case in enumerate(cases):
        texts = case.get("notes") or [case["text"]]
        notes += [{"encounter_id": str(number), "text": text} for text in texts]
    truth = pd.DataFrame([true_labels(task, case) for case in cases]).astype(int)
    return mean_f1(task, pd.DataFrame(notes), truth)


def read_check_rows(path):
    """Every fourth row of a public set, which is kept to check the rules."""
    return pd.read_csv(path)[3::4]
