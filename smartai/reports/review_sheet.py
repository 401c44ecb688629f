"""A chart-review sheet: a stratified sample whose reviewers see notes and no scores."""

from dataclasses import dataclass
from html import escape
from itertools import pairwise
from pathlib import Path
from string import ascii_uppercase

import numpy as np
import pandas as pd

from smartai.cohort.cohort import Cohort
from smartai.cohort.labels import read_weights
from smartai.errors import InputError
from smartai.reports.page import Markup, Page, Section
from smartai.schema import Array, Floats
from smartai.support.table_files import write_table

_CARRIED = ("patient_id", "admit_time", "age", "sex", "race", "ethnicity", "synthetic")
_LONGEST_CELL = 32_000  # a spreadsheet cuts longer ones
_FEWEST_IN_A_STRATUM = 2


def strata_of(scores: Floats, flags: Floats) -> Array:
    """Flagged encounters by their rarest flag; then the unflagged with the highest scores; then the rest."""
    stratum = np.full(len(scores), -1)
    unflagged = ~flags.any(axis=1)
    if unflagged.any():
        highest = scores.max(axis=1)
        stratum[unflagged & (highest > np.quantile(highest[unflagged], 0.9))] = -2
    for label in np.argsort(-flags.sum(axis=0), kind="stable"):
        stratum[flags[:, label] == 1] = label
    return stratum


def allocate(strata: Array, size: int) -> dict[int, int]:
    """Half to the flagged strata, evenly, and half to the unflagged. What a stratum cannot take goes to the others."""
    names, available = np.unique(strata, return_counts=True)
    shares = np.where(names >= 0, 0.5 / max((names >= 0).sum(), 1), np.where(names == -1, 0.35, 0.15))
    taken = np.minimum(available, _FEWEST_IN_A_STRATUM)
    if taken.sum() > size:
        raise InputError(f"A sample of {size} is too small for {len(names)} strata. Ask for {taken.sum()} or more.")
    for _ in range(min(size, available.sum()) - taken.sum()):
        taken[np.argmin(np.where(taken < available, taken / shares, np.inf))] += 1
    return dict(zip(names.tolist(), taken.tolist(), strict=True))


@dataclass(frozen=True)
class Review:
    """`sheet` is in random order, and its strata have random letters, so that neither hints at a score."""

    sheet: pd.DataFrame
    labels: list[str]
    charts: list[list[tuple[str, str]]]

    def write(self, path: Path, second: Path, page: Path, twice: float) -> None:
        sections = [
            Section(
                f"Encounter {encounter}",
                [
                    Markup(f'<div style="white-space:pre-wrap">{escape(text)}</div>', f"Note {note}")
                    for note, text in chart
                ],
            )
            for encounter, chart in zip(self.sheet["encounter_id"], self.charts, strict=True)
        ]
        task = (
            f"Read all the notes, then enter 1 or 0 in {path.name} for: {', '.join(self.labels)}. Leave a blank "
            "if they cannot tell you."
        )
        Page("Charts to review", task, sections, ["This page holds note text."]).write(page)
        if count := round(twice * len(self.sheet)):
            write_table(second, [self.sheet.head(count).drop(columns=["stratum", "weight"])])
        write_table(path, [self.sheet])


def draw_review(cohort: Cohort, labels: list[str], scores: Floats, flags: Floats, size: int, seed: int) -> Review:
    by_id = cohort.ids.argsort().to_numpy()
    scored = by_id[~np.isnan(scores[by_id]).any(axis=1)]
    if not len(scored):
        raise InputError(f"{cohort.encounters.name}: no encounter has text to review. Check the window.")
    random, strata = np.random.default_rng(seed), strata_of(scores[scored], flags[scored])
    weights, letters = np.zeros(len(scores)), np.full(len(scores), "")
    allocation = allocate(strata, size)
    for letter, (stratum, count) in zip(
        random.permutation(list(ascii_uppercase[: len(allocation)])), allocation.items(), strict=True
    ):
        members = scored[strata == stratum]
        chosen = random.choice(members, count, replace=False)
        weights[chosen], letters[chosen] = len(members) / count, letter
    rows = np.flatnonzero(weights)
    sample, charts = cohort.take(rows), []
    for batch in sample.batches():
        notes = list(zip(batch.notes["note_id"], batch.texts.to_pylist(), strict=True))
        charts += [notes[start:end] for start, end in pairwise(batch.bounds)]
    texts = pd.Series(["\n\n".join(text for _, text in chart) for chart in charts])
    cells = {
        f"text_{n + 1}": texts.str[start : start + _LONGEST_CELL]
        for n, start in enumerate(range(0, texts.str.len().max(), _LONGEST_CELL))
    }
    sheet = pd.DataFrame(
        {
            "encounter_id": sample.ids,
            **dict.fromkeys(labels, ""),
            **(cells if len(cells) > 1 else {"text": texts}),
            **{name: sample.encounters.text(name) for name in _CARRIED if name in sample.encounters},
            "stratum": letters[rows],
            "weight": weights[rows] * read_weights(sample.encounters),
        }
    )
    order = random.permutation(sheet["encounter_id"].argsort().to_numpy())
    return Review(sheet.iloc[order], labels, [charts[i] for i in order])
