"""Who is in the cohort: Table 1, and how flags relate to screening and to ICD codes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from smartai.cohort.demographics import ages
from smartai.cohort.icd import code_groups, coded
from smartai.fairness.groups import group_of, in_order
from smartai.metrics.design import answer_weights
from smartai.metrics.estimate import Estimate, Rows
from smartai.metrics.rates import confusion, effective_size, ratio
from smartai.schema import Array, Floats
from smartai.validation.evaluation import ALL, Metrics
from smartai.validation.scored import Scored, any_of

_CODED_ROWS = ("hypertension", "renal_failure", "neurological", "heart_failure", "diabetes", "liver_disease",
               "chronic_lung_disease", "psychosis", "depression", "hiv")  # fmt: skip
_OTHER_COLUMNS = ("insurance", "disposition")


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


def chi_square(level: Array, column: Array, weights: Floats) -> float:
    """Pearson's test without continuity correction. Weighted counts are scaled to the effective sample size."""
    from scipy.stats import chi2_contingency

    rows, columns = (np.unique(values, return_inverse=True)[1] for values in (level, column))
    if not len(rows) or not rows.max() or not columns.max():
        return np.nan
    table = np.zeros((rows.max() + 1, columns.max() + 1))
    np.add.at(table, (rows, columns), weights * weights.sum() / (weights**2).sum())
    return float(chi2_contingency(table, correction=False).pvalue)


def kruskal_wallis(values: Floats, column: Array, weights: Floats) -> float:
    """With tie correction. Under weights, ranks are weighted and the sample size is the effective one."""
    from scipy.stats import chi2

    tie, group = np.unique(values, return_inverse=True)[1], np.unique(column, return_inverse=True)[1]
    if not len(tie) or not tie.max() or not group.max():
        return np.nan
    mass = np.bincount(tie, weights)
    ranks = (np.cumsum(mass) - mass / 2)[tie] - weights.sum() / 2
    between = (np.bincount(group, weights * ranks) ** 2 / np.bincount(group, weights)).sum()
    size = effective_size(weights)
    return float(chi2.sf((size - 1) * between / (weights @ ranks**2), group.max()))


def _quartiles(values: Floats, weights: Floats) -> Quartiles:
    if not len(values):
        return Quartiles(0, np.nan, np.nan, np.nan)
    if (weights == 1).all():
        return Quartiles(len(values), *np.quantile(values, [0.5, 0.25, 0.75]))
    return Quartiles(len(values), *np.quantile(values, [0.5, 0.25, 0.75], weights=weights, method="inverted_cdf"))


def characteristics(scored: Scored, masks: list[Array]) -> list[Characteristic]:
    """A table with a column for each mask of rows. Its tests hold only where no row is in two."""
    encounters, weights, bands = scored.encounters, scored.weights, scored.settings.fairness.age_bands
    if not has_unscreened(scored):
        weights = answer_weights(scored.strata, np.where(scored.screened, 0, np.nan))
    listed, column = np.any(masks, axis=0), np.argmax(masks, axis=0)

    def share(member: Array, known: Array) -> Estimate:
        rows = Rows.of_two_counts(
            int((known & member).sum()), int((known & ~member).sum()), weighted=scored.strata is not None
        )
        return Estimate(ratio(weights[known & member].sum(), weights[known].sum()), rows=rows)

    def shares(member: Array, known: Array) -> list[Estimate]:
        return [share(member, mask & known) for mask in masks]

    rows = []
    numeric = {"Age, years": ages(encounters)}
    numeric |= {f"{name.upper()} score": encounters.number(f"{name}_score") for name in ("audit", "dast")}
    for name, values in numeric.items():
        if (known := listed & ~np.isnan(values)).any():
            cells = [_quartiles(values[mask & known], weights[mask & known]) for mask in masks]
            rows.append(
                Characteristic(
                    name, "", known.sum(), cells, kruskal_wallis(values[known], column[known], weights[known])
                )
            )
    for by in ("sex", "race_ethnicity", *(name for name in _OTHER_COLUMNS if name in encounters)):
        groups = group_of(encounters, by, bands)
        p = chi_square(groups[listed], column[listed], weights[listed])
        levels = in_order(groups[listed], bands)
        rows += [
            Characteristic(by, level, (listed & (groups == level)).sum(), shares(groups == level, listed), p)
            for level in levels
            if levels != ["Unknown"]
        ]
    if "icd_codes" in encounters:
        has = coded(encounters, {name: code_groups("auxiliary")[name] for name in _CODED_ROWS})
        for name, values in zip(_CODED_ROWS, has.T, strict=True):
            if (values[known := listed & ~np.isnan(values)] == 1).any():
                p = chi_square(values[known], column[known], weights[known])
                rows.append(Characteristic(name, "", (values[known] == 1).sum(), shares(values == 1, known), p))
    return rows


def label_columns(scored: Scored) -> dict[str, Array]:
    """The paper's columns: each label alone, several, and none. A row with no case and a blank is in none."""
    count = (scored.truth == 1).sum(axis=1)
    alone = [f"{label} only" if len(scored.labels) > 1 else label for label in scored.labels]
    column = np.array(alone, object)[(scored.truth == 1).argmax(axis=1)]
    complete = ~np.isnan(scored.truth[:, ~np.isnan(scored.truth).all(axis=0)]).any(axis=1)
    column = np.select([count > 1, count == 1, complete], ["several", column, "none"], "")
    return {name: column == name for name in (*alone, "several", "none")}


def reach_metrics(scored: Scored) -> Metrics:
    """How many unscreened patients would be flagged, and how far flags and labels agree with ICD codes."""
    found: Metrics = {}
    groups, codes = code_groups("labels"), {}
    if "icd_codes" in scored.encounters and (shared := [label for label in scored.labels if label in groups]):
        columns = coded(scored.encounters, {label: groups[label] for label in shared})
        codes = {**dict(zip(shared, columns.T, strict=True)), "any": any_of(columns)}
    for label, (truth, flags) in scored.outcomes().items():
        some = {}
        if has_unscreened(scored):
            everyone = np.zeros(len(flags))
            among_unscreened = np.where(scored.screened, np.nan, flags)
            some["unscreened_flagged"] = confusion(everyone, among_unscreened, scored.design).rate("alert_rate")
        if label in codes:
            against_codes = confusion(codes[label], flags, scored.design)
            some["flagged_with_code"] = against_codes.rate("ppv")
            some["cases_with_code"] = confusion(truth, codes[label], scored.design.for_other_flags()).rate(
                "sensitivity"
            )
            some["coded_flagged"] = against_codes.rate("sensitivity")
        found |= {(label, ALL, ALL, name): value for name, value in some.items()}
    return found


def has_unscreened(scored: Scored) -> bool:
    """On a review sheet, a row with no label is a blank answer, not a patient whom nobody screened."""
    return not scored.screened.all() and not (scored.strata is not None and "stratum" in scored.encounters)
