"""Who is in the cohort: Table 1, and how flags relate to screening and to ICD codes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from smartai.cohort.demographics import UNKNOWN, ages
from smartai.cohort.icd import code_groups, coded
from smartai.cohort.sheet import Sheet
from smartai.fairness.groups import group_of, in_order
from smartai.metrics.design import answer_weights
from smartai.metrics.estimate import Estimate, Rows
from smartai.metrics.group_tests import chi_square, kruskal_wallis
from smartai.metrics.rates import confusion, ratio
from smartai.schema import Array, Floats
from smartai.validation.evaluation import Metrics, keyed
from smartai.validation.scored import ANY, Scored, any_of

# The groups of ICD codes that Table 1 lists.
_CONDITIONS = (
    "hypertension",
    "renal_failure",
    "neurological",
    "heart_failure",
    "diabetes",
    "liver_disease",
    "chronic_lung_disease",
    "psychosis",
    "depression",
    "hiv",
)
_OPTIONAL_CATEGORIES = ("insurance", "disposition")


class Quartiles(NamedTuple):
    rows: int
    median: float
    first: float
    third: float


@dataclass(frozen=True)
class Characteristic:
    """For each column of the table, a share or quartiles. `patients` are those of all the columns who have it."""

    name: str
    level: str
    patients: int
    cells: Sequence[Estimate | Quartiles]
    p: float = np.nan


class _Columns:
    """Table 1's columns, each of which is a mask of encounters.

    `listed` marks the encounters that are in some column, and `of_row` numbers the column of each.
    """

    def __init__(self, masks: list[Array], weights: Floats, weighted: bool) -> None:
        self.masks = masks
        self.weights = weights
        self.weighted = weighted
        self.listed: Array = np.any(masks, axis=0)
        self.of_row: Array = np.argmax(masks, axis=0)

    def shares(self, has_it: Array, known: Array) -> list[Estimate]:
        """In each column, the share of the `known` encounters that have a characteristic."""
        return [self._share(has_it, among=mask & known) for mask in self.masks]

    def _share(self, has_it: Array, among: Array) -> Estimate:
        events = among & has_it
        others = among & ~has_it
        rows = Rows.of_two_counts(int(events.sum()), int(others.sum()), self.weighted)
        return Estimate(ratio(self.weights[events].sum(), self.weights[among].sum()), rows=rows)

    def quartiles(self, values: Floats, known: Array) -> list[Quartiles]:
        return [_quartiles(values[mask & known], self.weights[mask & known]) for mask in self.masks]


def _quartiles(values: Floats, weights: Floats) -> Quartiles:
    if not len(values):
        return Quartiles(rows=0, median=np.nan, first=np.nan, third=np.nan)
    shares = [0.25, 0.5, 0.75]
    if (weights == 1).all():
        first, median, third = np.quantile(values, shares)
    else:
        first, median, third = np.quantile(values, shares, weights=weights, method="inverted_cdf")
    return Quartiles(rows=len(values), median=median, first=first, third=third)


def characteristics(scored: Scored, masks: list[Array]) -> list[Characteristic]:
    """Table 1, with a column for each mask of rows. Its tests hold only where no row is in two."""
    weights = scored.weights
    if not has_unscreened(scored):
        # A chart with no answer passes its weight on to the rest of its stratum.
        weights = answer_weights(scored.strata, np.where(scored.screened, 0, np.nan))
    columns = _Columns(masks, weights, weighted=scored.strata is not None)
    return [
        *_measurements(scored.encounters, columns),
        *_categories(scored.encounters, columns, scored.settings.fairness.age_bands),
        *_conditions(scored.encounters, columns),
    ]


def _measurements(encounters: Sheet, columns: _Columns) -> Iterator[Characteristic]:
    measurements = {
        "Age, years": ages(encounters),
        "AUDIT score": encounters.number("audit_score"),
        "DAST score": encounters.number("dast_score"),
    }
    for name, values in measurements.items():
        known = columns.listed & ~np.isnan(values)
        if known.any():
            p = kruskal_wallis(values[known], columns.of_row[known], columns.weights[known])
            yield Characteristic(name, level="", patients=int(known.sum()), cells=columns.quartiles(values, known), p=p)


def _categories(encounters: Sheet, columns: _Columns, age_bands: Sequence[int]) -> Iterator[Characteristic]:
    """A line for each level of each category. The levels of a category share one test."""
    listed = columns.listed
    optional = [name for name in _OPTIONAL_CATEGORIES if name in encounters]
    for name in ("sex", "race_ethnicity", *optional):
        level_of_row = group_of(encounters, name, age_bands)
        levels = in_order(level_of_row[listed], age_bands)
        if levels == [UNKNOWN]:
            continue
        p = chi_square(level_of_row[listed], columns.of_row[listed], columns.weights[listed])
        for level in levels:
            has_it = listed & (level_of_row == level)
            yield Characteristic(name, level, patients=int(has_it.sum()), cells=columns.shares(has_it, listed), p=p)


def _conditions(encounters: Sheet, columns: _Columns) -> Iterator[Characteristic]:
    """A line for each condition that some encounter has a code for."""
    if "icd_codes" not in encounters:
        return
    patterns = code_groups("auxiliary")
    has_codes = coded(encounters, {name: patterns[name] for name in _CONDITIONS})
    for name, has_code in zip(_CONDITIONS, has_codes.T, strict=True):
        known = columns.listed & ~np.isnan(has_code)
        has_it = known & (has_code == 1)
        if has_it.any():
            p = chi_square(has_code[known], columns.of_row[known], columns.weights[known])
            yield Characteristic(name, level="", patients=int(has_it.sum()), cells=columns.shares(has_it, known), p=p)


def label_columns(scored: Scored) -> dict[str, Array]:
    """The paper's columns: each label alone, several, and none. A row with no case and a blank is in none of them."""
    is_case = scored.truth == 1
    case_labels = is_case.sum(axis=1)
    blank = np.isnan(scored.truth)
    # A label that nobody answered does not make a row incomplete.
    complete = ~blank[:, ~blank.all(axis=0)].any(axis=1)

    columns = {}
    for column, label in enumerate(scored.labels):
        title = f"{label} only" if len(scored.labels) > 1 else label
        columns[title] = is_case[:, column] & (case_labels == 1)
    columns["several"] = case_labels > 1
    columns["none"] = complete & (case_labels == 0)
    return columns


def reach_metrics(scored: Scored) -> Metrics:
    """How many unscreened patients would be flagged, and how far flags and labels agree with ICD codes."""
    codes = _label_codes(scored)
    metrics: Metrics = {}
    for label, (truth, flags) in scored.outcomes().items():
        estimates = {}
        if has_unscreened(scored):
            # An alert rate does not depend on the truth, so any will do that leaves no row out.
            any_truth = np.zeros(len(flags))
            unscreened_flags = np.where(scored.screened, np.nan, flags)
            estimates["unscreened_flagged"] = confusion(any_truth, unscreened_flags, scored.design).rate("alert_rate")
        if label in codes:
            flags_against_codes = confusion(codes[label], flags, scored.design)
            codes_against_truth = confusion(truth, codes[label], scored.design.for_other_flags())
            estimates["flagged_with_code"] = flags_against_codes.rate("ppv")
            estimates["cases_with_code"] = codes_against_truth.rate("sensitivity")
            estimates["coded_flagged"] = flags_against_codes.rate("sensitivity")
        metrics |= keyed(label, estimates)
    return metrics


def _label_codes(scored: Scored) -> dict[str, Floats]:
    """For each label that has ICD codes of its own, and for any of those, whether each encounter has such a code."""
    known_patterns = code_groups("labels")
    patterns = {label: known_patterns[label] for label in scored.labels if label in known_patterns}
    if not patterns or "icd_codes" not in scored.encounters:
        return {}
    has_codes = coded(scored.encounters, patterns)
    codes = dict(zip(patterns, has_codes.T, strict=True))
    codes[ANY] = any_of(has_codes)
    return codes


def has_unscreened(scored: Scored) -> bool:
    """On a review sheet, a row with no label is a blank answer, not a patient whom nobody screened."""
    if scored.screened.all():
        return False
    is_review_sheet = scored.strata is not None and "stratum" in scored.encounters
    return not is_review_sheet
