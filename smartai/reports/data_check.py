"""What was read, and what would trouble training."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from smartai.calibration.decision import FEWEST_CASES
from smartai.cohort.cohort import Cohort, NoteBatch
from smartai.cohort.labels import has_label, patient_keys, read_labels, read_weights
from smartai.cohort.sheet import Sheet
from smartai.cohort.text_store import bounds_of
from smartai.concept_extraction.extractor import Extractor
from smartai.fairness.groups import STANDARD, group_of, in_order
from smartai.models.screening_scores import ScreeningScores
from smartai.reports.page import Table
from smartai.schema import Array
from smartai.support.progress import progress
from smartai.support.threads import map_in_order

# A fifth of the cases reach the validation cohort.
_FEWEST_TO_CALIBRATE = 5 * FEWEST_CASES
_UNKNOWN_MONTH = "unknown"


def _share(count: float, total: float) -> str:
    return f"{int(count):,} ({count / total:.1%})" if total else "0"


class Count(NamedTuple):
    """A number, and the total `of` which it is a part, if any. Only a mean is a float."""

    name: str
    value: int | float
    of: int | None = None

    def written(self) -> str:
        if self.of is not None:
            return _share(self.value, self.of)
        return f"{self.value:,.1f}" if isinstance(self.value, float) else f"{self.value:,}"


def count_notes(cohort: Cohort, every_version: Cohort) -> list[Count]:
    notes = len(cohort.notes)
    encounters = len(cohort.encounters)
    read = notes + sum(cohort.counts.values())
    counts = [
        Count("Encounters", encounters),
        Count("Patients", len(set(patient_keys(cohort.encounters)))),
        Count("Notes read", read),
        Count("Notes that count", notes, read),
    ]
    if cohort.window_applied:
        inside = len(every_version.notes)
        counts.append(
            Count(f"Notes inside the {cohort.window_hours:g}-hour window", inside, inside + cohort.late_notes)
        )
    counts += [Count(f"Left out: {reason}", count, read) for reason, count in cohort.counts.items()]
    copies = int(cohort.notes.duplicated(["encounter", "size", "checksum"]).sum())
    counts.append(Count("Duplicates: the same text again in an encounter", copies, notes))
    counts.append(Count("Encounters with no text that counts", int((cohort.note_counts == 0).sum()), encounters))
    return counts


class _Mentions(NamedTuple):
    """For each encounter of a batch, how many concepts and substances it mentions."""

    concepts: Array
    substances: Array
    leaking_notes: int


def count_mentions(cohort: Cohort, extractor: Extractor, workers: int | None) -> list[Count]:
    def counted(batch: NoteBatch) -> _Mentions:
        reading = extractor.read(batch.texts)
        bounds = reading.mention_bounds[batch.bounds]
        substances_so_far = bounds_of(extractor.vocabulary.is_substance[reading.mentions.what])
        leaking_notes = ScreeningScores.find(extractor, reading).note_count
        return _Mentions(np.diff(bounds), np.diff(substances_so_far[bounds]), leaking_notes)

    batches = []
    with progress("Extracting", len(cohort.encounters)) as advance:
        for mentions in map_in_order(counted, cohort.batches(), workers):
            batches.append(mentions)
            advance(len(mentions.concepts))
    concepts = np.concatenate([batch.concepts for batch in batches])
    substances = np.concatenate([batch.substances for batch in batches])
    leaking_notes = sum(batch.leaking_notes for batch in batches)
    with_text = int((cohort.note_counts > 0).sum())
    return [
        Count("Concepts per encounter", float(concepts.sum() / max(with_text, 1))),
        Count("Encounters with a concept", int((concepts > 0).sum()), with_text),
        Count("Encounters that mention a substance", int((substances > 0).sum()), with_text),
        Count("Notes with a leaked AUDIT or DAST score, which models never see", leaking_notes, len(cohort.notes)),
    ]


def count_groups(encounters: Sheet, age_bands: list[int]) -> pd.DataFrame:
    read_weights(encounters)  # which refuses a column of weights that would spoil every later figure
    rows = []
    for by in STANDARD:
        groups = group_of(encounters, by, age_bands)
        rows += [(by, name, (groups == name).sum(), len(encounters)) for name in in_order(groups, age_bands)]
    return pd.DataFrame(rows, columns=["group_by", "group", "count", "of"])


class LabelCounts(NamedTuple):
    """`by_month` has each label's `count` of cases, `of` its known answers, among the month's `encounters`."""

    by_month: pd.DataFrame
    problems: list[str]


def count_labels(encounters: Sheet, labels: Sequence[str], months: Array, weak: bool) -> LabelCounts:
    present = [label for label in labels if weak or has_label(encounters, label)]
    missing = [label for label in labels if label not in present]
    problems = []
    if missing:
        problems.append(
            f"No labels for {', '.join(missing)}. The rules need none; `smartai sample` helps to make some."
        )
    month_names = np.where(np.isnat(months), _UNKNOWN_MONTH, months.astype(str))
    rows = []
    for label in present:
        truth = pd.Series(read_labels(encounters, [label], weak)[:, 0])
        rows += [(label, month, int(some.sum()), some.count(), len(some)) for month, some in truth.groupby(month_names)]
        if truth.sum() < _FEWEST_TO_CALIBRATE:
            problems.append(f"{label} has under {_FEWEST_TO_CALIBRATE} cases, too few to train on and calibrate.")
    return LabelCounts(pd.DataFrame(rows, columns=["label", "month", "count", "of", "encounters"]), problems)


def _counts_table(counts: list[Count], caption: str) -> Table:
    return Table(["", ""], [[count.name, count.written()] for count in counts], caption)


def _label_tables(by_month: pd.DataFrame) -> list[Table]:
    if by_month.empty:
        return []
    totals = by_month.groupby("label", sort=False)[["count", "of", "encounters"]].sum()
    rows = [
        [label, _share(cases, known), _share(encounters - known, encounters)]
        for label, cases, known, encounters in totals.itertuples()
    ]
    tables = [Table(["Label", "Cases", "Unknown"], rows, "Labels")]
    if (by_month["month"] != _UNKNOWN_MONTH).any():
        rows = [
            [month, f"{some['encounters'].iloc[0]:,}", *map(_share, some["count"], some["of"])]
            for month, some in by_month.groupby("month")
        ]
        tables.append(Table(["Month", "Encounters", *totals.index], rows, "Prevalence by month"))
    return tables


@dataclass(frozen=True, kw_only=True)
class DataSummary:
    notes: list[Count]
    remarks: list[str]
    coverage: list[Count]
    groups: pd.DataFrame
    labels: LabelCounts

    def counts_frame(self) -> pd.DataFrame:
        return pd.DataFrame([*self.notes, *self.coverage], columns=["name", "count", "of"]).astype({"of": "Int64"})

    def blocks(self) -> list[Table | str]:
        blocks: list[Table | str] = [_counts_table(self.notes, "Counts"), *self.remarks]
        if self.coverage:
            blocks.append(_counts_table(self.coverage, "Lexicon coverage"))
        groups = [[by, name, _share(count, total)] for by, name, count, total in self.groups.itertuples(index=False)]
        blocks.append(Table(["", "", ""], groups, "Groups", words=2))
        return [*blocks, *_label_tables(self.labels.by_month), *self.labels.problems]
