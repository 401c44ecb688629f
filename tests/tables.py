"""Small labelled tables that several test modules train on, and a reader for the figures that come out."""

from pathlib import Path

import numpy as np
import pandas as pd

from smartai.schema import METRIC_COLUMNS


def labelled_notes(count=600):
    """One table that is both notes and encounters, in which the label `alcohol` is plain from the text."""
    random = np.random.default_rng(0)
    is_case = random.random(count) < 0.3
    filler = random.choice(["Fever and cough.", "Chest pain.", "Nausea, no rash.", "Fell, with a fracture."], count)
    text = np.where(is_case, "Drinks vodka daily. ", "Denies alcohol. ") + filler
    return pd.DataFrame({"patient_id": np.arange(count) // 2, "alcohol": is_case.astype(int), "text": text})


def write_posts(count=240):
    """A project in this folder for the task `stigma`, whose cases hold the word "junkie"."""
    random = np.random.default_rng(1)
    filler = "the patient rested well today and ate lunch with family wound clean".split()  # noqa: SIM905
    is_case = np.arange(count) % 3 == 0
    texts = [
        " ".join(random.permutation([*random.choice(filler, 12), "junkie" if case else "nurse"])) for case in is_case
    ]
    posts = pd.DataFrame({"text": texts, "stigma": is_case.astype(int), "patient_id": np.arange(count) // 2})
    posts.to_csv("notes.csv", index=False)
    Path("smartai.toml").write_text('notes = "notes.csv"\ntask = "stigma"\nbootstrap = 100\n')


def metrics(folder):
    frame = pd.read_csv(Path(folder, "metrics.csv"), keep_default_na=False, na_values="")
    assert tuple(frame.columns) == METRIC_COLUMNS
    return frame.set_index(["label", "group_by", "group", "metric"]).sort_index()


def overall(folder):
    return metrics(folder).xs(("all", "all"), level=("group_by", "group")).value
