"""A chart-review sheet: a stratified sample whose reviewers see notes and no scores."""

from dataclasses import dataclass
from html import escape
from itertools import pairwise
from string import ascii_uppercase
from typing import NamedTuple

import numpy as np
import pandas as pd

from smartai.cohort.cohort import Cohort
from smartai.cohort.labels import read_weights
from smartai.errors import InputError
from smartai.reports.page import Markup, Page, Section
from smartai.schema import Array, Floats

_CARRIED = ("patient_id", "admit_time", "age", "sex", "race", "ethnicity", "synthetic")
_LONGEST_CELL = 32_000  # a spreadsheet cuts longer ones
_FEWEST_IN_A_STRATUM = 2
# A flagged encounter's stratum is the number of its rarest flag.
_UNFLAGGED = -1
_NEARLY_FLAGGED = -2


def strata_of(scores: Floats, flags: Floats) -> Array:
    """Flagged encounters by their rarest flag; then the tenth of the unflagged that score highest; then the rest."""
    stratum = np.full(len(scores), _UNFLAGGED)
    unflagged = ~flags.any(axis=1)
    if unflagged.any():
        highest = scores.max(axis=1)
        stratum[unflagged & (highest > np.quantile(highest[unflagged], 0.9))] = _NEARLY_FLAGGED
    for label in np.argsort(-flags.sum(axis=0), kind="stable"):
        stratum[flags[:, label] == 1] = label
    return stratum


def allocate(strata: Array, size: int) -> dict[int, int]:
    """Half to the flagged strata, evenly, and half to the unflagged. What a stratum cannot take goes to the others."""
    names, available = np.unique(strata, return_counts=True)
    each_flagged = 0.5 / max((names >= 0).sum(), 1)
    shares = np.select([names == _UNFLAGGED, names == _NEARLY_FLAGGED], [0.35, 0.15], each_flagged)
    taken = np.minimum(available, _FEWEST_IN_A_STRATUM)
    if taken.sum() > size:
        raise InputError(f"A sample of {size} is too small for {len(names)} strata. Ask for {taken.sum()} or more.")
    # Each further chart goes to the stratum that is furthest behind its share, of those that have one left.
    for _ in range(min(size, available.sum()) - taken.sum()):
        taken[np.argmin(np.where(taken < available, taken / shares, np.inf))] += 1
    return dict(zip(names.tolist(), taken.tolist(), strict=True))


class Note(NamedTuple):
    note_id: str
    text: str


@dataclass(frozen=True)
class Review:
    """`sheet` is in random order, and its strata have random letters, so that neither hints at a score."""

    sheet: pd.DataFrame
    labels: list[str]
    charts: list[list[Note]]

    def page(self, sheet_name: str) -> Page:
        def shown(note: Note) -> Markup:
            return Markup(f'<div style="white-space:pre-wrap">{escape(note.text)}</div>', f"Note {note.note_id}")

        sections = [
            Section(f"Encounter {encounter}", [shown(note) for note in chart])
            for encounter, chart in zip(self.sheet["encounter_id"], self.charts, strict=True)
        ]
        instruction = (
            f"Read all the notes, then enter 1 or 0 in {sheet_name} for: {', '.join(self.labels)}. Leave a blank "
            "if they cannot tell you."
        )
        return Page("Charts to review", instruction, sections, ["This page holds note text."])


def _charts_of(sample: Cohort) -> list[list[Note]]:
    charts = []
    for batch in sample.batches():
        notes = list(map(Note, batch.notes["note_id"], batch.texts.to_pylist()))
        charts += [notes[start:end] for start, end in pairwise(batch.bounds)]
    return charts


def _text_columns(charts: list[list[Note]]) -> dict[str, pd.Series]:
    """One column `text` or, where a chart is too long for a cell, `text_1`, `text_2` and so on."""
    texts = pd.Series(["\n\n".join(note.text for note in chart) for chart in charts])
    starts = range(0, texts.str.len().max(), _LONGEST_CELL)
    if len(starts) <= 1:
        return {"text": texts}
    return {f"text_{number}": texts.str[start : start + _LONGEST_CELL] for number, start in enumerate(starts, 1)}


def draw_review(cohort: Cohort, labels: list[str], scores: Floats, flags: Floats, size: int, seed: int) -> Review:
    # In order of id, so that the order of the files changes nothing.
    by_id = cohort.ids.argsort().to_numpy()
    scored = by_id[~np.isnan(scores[by_id]).any(axis=1)]
    if not len(scored):
        raise InputError(f"{cohort.encounters.name}: no encounter has text to review. Check the window.")
    strata = strata_of(scores[scored], flags[scored])
    allocation = allocate(strata, size)

    random = np.random.default_rng(seed)
    letters = random.permutation(list(ascii_uppercase[: len(allocation)]))
    weights = np.zeros(len(scores))
    letter_of = np.full(len(scores), "")
    for letter, (stratum, count) in zip(letters, allocation.items(), strict=True):
        members = scored[strata == stratum]
        chosen = random.choice(members, count, replace=False)
        weights[chosen] = len(members) / count
        letter_of[chosen] = letter

    rows = np.flatnonzero(weights)
    sample = cohort.take(rows)
    charts = _charts_of(sample)
    sheet = pd.DataFrame(
        {
            "encounter_id": sample.ids,
            **dict.fromkeys(labels, ""),
            **_text_columns(charts),
            **{name: sample.encounters.text(name) for name in _CARRIED if name in sample.encounters},
            "stratum": letter_of[rows],
            "weight": weights[rows] * read_weights(sample.encounters),
        }
    )
    order = random.permutation(sheet["encounter_id"].argsort().to_numpy())
    return Review(sheet.iloc[order].reset_index(drop=True), labels, [charts[i] for i in order])
