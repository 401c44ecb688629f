"""LIME's weights for one encounter, or over a sample."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from smartai.api.options import PathLike, output_path
from smartai.api.results import Result, save_both
from smartai.cohort.tables import source_name
from smartai.errors import InputError, quoted
from smartai.explain import Explainer
from smartai.explain.results import EncounterExplanation
from smartai.reports.explanations import NO_CONCEPTS, decision_table, encounter_sections, sample_section
from smartai.reports.number_format import NumberFormat
from smartai.reports.page import Page, Section, Table, as_text
from smartai.schema import SYNTHETIC_NOTICE
from smartai.support.digests import value_digest
from smartai.support.files import Anchored
from smartai.validation.overlap import with_identities
from smartai.validation.run_notes import RunNotes

if TYPE_CHECKING:
    from lime.explanation import Explanation as LimeExplanation

_PRINTED_FOR_EACH_LABEL = 10
_LONGEST_FILE_NAME = 80


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Explanation(Result):
    """From `explain`. The page for one encounter holds its notes."""

    weights: pd.DataFrame
    """Each label's concepts, by how much they move its uncalibrated score."""
    # The name of its files, which are saved by default in the run's `explanation` folder.
    name: str
    run_folder: Anchored
    of_encounter: EncounterExplanation | None = None

    def as_lime(self) -> "LimeExplanation":
        """For one encounter, the `lime` package's own `Explanation`, with `as_list` and `as_pyplot_figure`.

        Those take a `label` by its name or its number, and by default the first.
        """
        if self.of_encounter is None:
            raise InputError("The lime package explains one encounter. Name one with `encounter`.")
        return self.of_encounter.as_lime()

    def save(self, out: PathLike | None = None) -> list[Path]:
        """Write the page and `weights` into a folder, by default one in the run, and return their paths."""
        path = self.run_folder.path / "explanation" if out is None else output_path(out)
        return save_both(path, self, f"{self.name}.html", self.weights, f"{self.name}.csv")


def _file_name(encounter: str) -> str:
    """An id may hold any character. One that had to be changed gets a hash, so that no two share a file."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", encounter)[:_LONGEST_FILE_NAME]
    return plain if plain == encounter else f"{plain}-{value_digest(encounter)[:8]}"


def _strongest(weights: pd.DataFrame) -> Table | str:
    top = weights.groupby("label", sort=False).head(_PRINTED_FOR_EACH_LABEL)
    rows = [[row.label, row.name, f"{row.weight:+.3f}"] for row in top.itertuples()]
    return Table(["Label", "Concept", "Weight"], rows, words=2) if rows else NO_CONCEPTS


def _page(title: str, notes: RunNotes, sections: list[Section], *notices: str) -> Page:
    if notes.run.card.synthetic:
        notices = (SYNTHETIC_NOTICE, *notices)
    return Page(title, notes.run.name, sections, notices, describes=notes.screener.description)


def explain_sample(notes: RunNotes, size: int, masks: int, seed: int) -> Explanation:
    cohort = notes.whole_cohort()
    if not notes.are_new:
        splits = notes.run.overlap(with_identities(cohort)).splits
        cohort = cohort.take(np.flatnonzero(splits == "validation"))
        if not len(cohort.encounters):
            name = source_name(notes.tables.notes, "notes")
            raise InputError(f"{name}: has none of the run's validation cohort. Name it with --notes.")
    sample = Explainer(notes.screener, masks, seed).sample(cohort, size)
    weights = sample.top().merge(sample.fit, on="label")
    return Explanation(
        text=as_text([_strongest(weights)]),
        draw=lambda: _page("Explanation", notes, [sample_section(sample, NumberFormat())]),
        weights=weights,
        name="sample",
        run_folder=notes.run.location,
    )


def explain_encounter(notes: RunNotes, encounter: str | float, masks: int, seed: int) -> Explanation:
    cohort = notes.whole_cohort()
    # A column of ids with blanks in it is of floats, and is read as whole numbers.
    if isinstance(encounter, float) and encounter.is_integer():
        encounter = int(encounter)
    encounter_id = str(encounter)
    if not (cohort.ids == encounter_id).any():
        raise InputError(f"{cohort.encounters.name}: has no encounter {quoted(encounter_id)}. Check the id.")
    one = Explainer(notes.screener, masks, seed).encounter(cohort, encounter_id)
    weights = one.weights()
    return Explanation(
        text=as_text([decision_table(one), _strongest(weights)]),
        draw=lambda: _page(f"Encounter {encounter_id}", notes, encounter_sections(one), "This page holds note text."),
        weights=weights,
        name=f"encounter-{_file_name(encounter_id)}",
        run_folder=notes.run.location,
        of_encounter=one,
    )
