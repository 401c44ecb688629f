"""`check`: the data and its problems, before any training."""

from dataclasses import dataclass
from typing import Unpack

import pandas as pd

from smartai.api.options import Names, PathLike, SiteOptions, listed, resolve, tables_of
from smartai.api.results import Result
from smartai.cohort.given import Notes, Table
from smartai.cohort.loading import read_cohort
from smartai.cohort.tables import label_columns
from smartai.concept_extraction.extractor import Extractor
from smartai.reports.data_check import DataSummary, count_groups, count_labels, count_mentions, count_notes
from smartai.reports.page import Page, Section, as_text
from smartai.tasks import task_named


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class DataCheck(Result):
    """From `check`. Each table has a `count`, and the total `of` which it is a part."""

    counts: pd.DataFrame
    """What was read and left out, and how much of it the lexicon covers."""
    groups: pd.DataFrame
    """The encounters by age, sex, and race and ethnicity."""
    labels: pd.DataFrame
    """Each label's cases by month of admission, of those whose label is known."""
    problems: list[str]
    """What would trouble training."""


def check(
    notes: Notes | None = None,
    encounters: Table | None = None,
    *,
    task: str | None = None,
    labels: Names | None = None,
    weak_labels: str | None = None,
    vocab: PathLike | None = None,
    window_hours: float | None = None,
    out: PathLike | None = None,
    **site: Unpack[SiteOptions],
) -> DataCheck:
    """Describe the data and its problems, as `train` would read it."""
    settings = resolve(
        site, task=task, labels=listed(labels), weak_labels=weak_labels, vocab=vocab, window_hours=window_hours
    )
    tables = tables_of(settings, notes, encounters)
    chosen = task_named(settings.task)
    names = label_columns(settings.labels or chosen.labels)
    every_version = read_cohort(
        tables.notes,
        tables.encounters,
        tables.reading,
        settings.window_hours or chosen.window_hours,
        note_labels=chosen.note_labels(names),
        every_version=True,
        text=True,
    )
    cohort = every_version.latest_versions()
    coverage = []
    if not cohort.holds_concepts:
        coverage = count_mentions(cohort, Extractor.from_settings(settings.extraction), settings.workers)
    summary = DataSummary(
        notes=count_notes(cohort, every_version),
        remarks=list(cohort.remarks),
        coverage=coverage,
        groups=count_groups(cohort.encounters, settings.fairness.age_bands),
        labels=count_labels(cohort.encounters, names, cohort.months(tables.reading), settings.weak_labels is not None),
    )
    blocks = summary.blocks()
    result = DataCheck(
        text=as_text(blocks),
        draw=lambda: Page("Data check", f"{len(cohort.encounters):,} encounters", [Section("What was read", blocks)]),
        counts=summary.counts_frame(),
        groups=summary.groups,
        labels=summary.labels.by_month,
        problems=[*cohort.remarks, *summary.labels.problems],
    )
    return result.saved_to(out)
