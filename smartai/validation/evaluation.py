"""The figures of `evaluate` and `bias-report`, keyed as `metrics.csv` lists them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from smartai.calibration.statistics import calibration_statistics
from smartai.calibration.thresholds import flag
from smartai.fairness.audit import FEWEST_TO_FIND, Audit, Grouping, audit
from smartai.fairness.groups import STANDARD, group_of, in_order
from smartai.metrics.estimate import Estimate, from_replicates
from smartai.metrics.ranking import AUPRC, AUROC, resampled_areas
from smartai.metrics.rates import FN, RATES, TP, Confusion, confusion, f1, ratio
from smartai.schema import METRIC_COLUMNS, Array, Floats
from smartai.validation.scored import Scored

# As a grouping and a group, `ALL` is the whole cohort. As a label, it is all the labels judged together.
ALL = "all"
# The label under which the mean of the labels' areas is listed.
MACRO = "macro"
_MATERIAL_GAP_IN_UNSCORED = 0.05


class MetricKey(NamedTuple):
    """What a figure is of, as the first four columns of `metrics.csv` say it."""

    label: str
    group_by: str
    group: str
    metric: str


Metrics = dict[MetricKey, Estimate]


def keyed(label: str, estimates: Mapping[str, Estimate], group_by: str = ALL, group: str = ALL) -> Metrics:
    """One label's figures, given by name, as those of one group or of the whole cohort."""
    return {MetricKey(label, group_by, group, metric): estimate for metric, estimate in estimates.items()}


def metrics_frame(metrics: Metrics) -> pd.DataFrame:
    rows = [
        (*key, estimate.value, estimate.low, estimate.high, estimate.numerator, estimate.denominator)
        for key, estimate in metrics.items()
    ]
    return pd.DataFrame(rows, columns=list(METRIC_COLUMNS)).replace([np.inf, -np.inf], np.nan)


def rates_of(matrix: Confusion) -> dict[str, Estimate]:
    rates = {name: matrix.rate(name) for name in RATES}
    alert_rate = rates.pop("alert_rate")
    return rates | {
        "f1": matrix.f1(),
        "number_needed_to_evaluate": rates["ppv"].reciprocal(),
        "alerts_per_1000": alert_rate.times(1000),
        "encounters": Estimate(matrix.rows.sum()),
        "cases": Estimate(matrix.case_rows),
    }


def matrix_at(scored: Scored, column: int, cutoff: float) -> Confusion:
    """The matrix that the label in `column` would have if it were flagged from another score."""
    scores = scored.scores[:, column]
    lowest_flagged = scores[scored.flags[:, column] == 1].min(initial=np.inf)
    threshold = scored.thresholds.get(scored.labels[column], lowest_flagged)
    # Below the threshold, a flag can fall in strata that held none.
    design = scored.design if cutoff >= threshold else scored.design.for_other_flags()
    return confusion(scored.truth[:, column], flag(scores, cutoff), design)


def areas_by_label(scored: Scored) -> dict[str, Floats]:
    """The table of `resampled_areas` for each label and, if several have areas, for their mean."""
    areas = {
        label: resampled_areas(scored.truth[:, column], scored.raw[:, column], scored.design)
        for column, label in enumerate(scored.labels)
    }
    defined = [table for table in areas.values() if not np.isnan(table[0, AUROC])]
    if len(defined) > 1:
        areas[MACRO] = np.mean(defined, axis=0)
    return areas


def area_estimates(areas: Floats) -> dict[str, Estimate]:
    return {"auroc": from_replicates(areas[:, AUROC]), "auprc": from_replicates(areas[:, AUPRC])}


def evaluate(scored: Scored) -> Metrics:
    """Discrimination, rates at the threshold, and calibration, for the whole cohort."""
    scored = scored.reportable()
    by_label = {label: area_estimates(areas) for label, areas in areas_by_label(scored).items()}

    matrices = {label: confusion(truth, flags, scored.design) for label, (truth, flags) in scored.outcomes().items()}
    for label, matrix in matrices.items():
        by_label.setdefault(label, {}).update(rates_of(matrix))

    for column, label in enumerate(scored.labels):
        if label in scored.thresholds:
            by_label[label]["threshold"] = Estimate(scored.thresholds[label])
        by_label[label] |= _calibration(scored, column)

    with_cases = {label: matrices[label] for label in scored.labels if label in matrices and matrices[label].case_rows}
    if with_cases:
        by_label[ALL] = {"exact_match": _exact_match(scored, list(with_cases)), **_f1_averages(with_cases)}

    metrics: Metrics = {}
    for label, estimates in by_label.items():
        metrics |= keyed(label, estimates)
    return metrics


def _calibration(scored: Scored, column: int) -> dict[str, Estimate]:
    """One label's calibration statistics and, if it has a calibrator, those of its scores before that."""
    truth = scored.truth[:, column]
    statistics = {}
    if scored.probabilities:
        statistics = calibration_statistics(truth, scored.scores[:, column], scored.design)
    if scored.labels[column] in scored.calibrated:
        before = calibration_statistics(truth, scored.raw[:, column], scored.design)
        statistics |= {f"{name}_before": estimate for name, estimate in before.items()}
    return statistics


def _exact_match(scored: Scored, labels: list[str]) -> Estimate:
    """The share of rows with every one of these labels right, among the rows that have all their labels and flags."""
    columns = [scored.labels.index(label) for label in labels]
    truth = scored.truth[:, columns]
    flags = scored.flags[:, columns]
    all_right = np.where(np.isnan(truth).any(axis=1), np.nan, (truth == flags).all(axis=1))
    # Any share is the prevalence of a matrix that flags nobody. A NaN flag leaves its row out.
    no_flags = np.where(np.isnan(flags).any(axis=1), np.nan, 0)
    return confusion(all_right, no_flags, scored.design).rate("prevalence")


def _f1_averages(matrices: Mapping[str, Confusion]) -> dict[str, Estimate]:
    """F1 averaged over the labels, in each of the ways that the papers use."""
    # The axes are the label; the cohort and then each replicate; and the cell.
    counts = np.stack([np.vstack([matrix.counts, matrix.replicates]) for matrix in matrices.values()])
    positive_f1 = f1(counts)
    negative_f1 = f1(counts, positive=False)
    prevalence = ratio(counts[..., TP] + counts[..., FN], counts.sum(axis=-1))
    weighted_f1 = prevalence * positive_f1 + (1 - prevalence) * negative_f1
    return {
        "f1_mean_positive": from_replicates(positive_f1.mean(axis=0)),
        "f1_micro": from_replicates(f1(counts.sum(axis=0))),
        "f1_mean_of_both_classes": from_replicates((positive_f1 + negative_f1).mean(axis=0) / 2),
        "f1_weighted_by_class": from_replicates(weighted_f1.mean(axis=0)),
    }


@dataclass(frozen=True)
class Bias:
    """`metrics` has the whole cohort's figures too. A group in `more_often_unscored` is its grouping and its name."""

    groupings: list[Grouping]
    audit: Audit
    metrics: Metrics
    more_often_unscored: list[tuple[str, str]]


def audit_bias(scored: Scored) -> Bias:
    """Rates, gaps, discrimination and calibration in every subgroup."""
    more_often_unscored = _more_often_unscored(scored)
    scored = scored.reportable()
    groupings = _groupings(scored)
    error_rates = audit(scored.outcomes(), scored.design, groupings, scored.settings.fairness.reference)

    metrics = evaluate(scored)
    for label, matrices in error_rates.groups.items():
        for (by, group), matrix in matrices.items():
            metrics |= keyed(label, rates_of(matrix), by, group)
    for gap in error_rates.gaps:
        metrics[MetricKey(gap.label, gap.by, gap.group, f"{gap.rate}_difference")] = gap.difference
    for grouping in groupings:
        for group in grouping.names:
            metrics |= _score_metrics_of_group(scored, grouping, group)
    return Bias(groupings=groupings, audit=error_rates, metrics=metrics, more_often_unscored=more_often_unscored)


def _groupings(scored: Scored) -> list[Grouping]:
    """The standard groupings, and every other that the settings name."""
    fairness = scored.settings.fairness
    columns = [*STANDARD, *fairness.by, *fairness.reference]
    if fairness.mitigate:
        columns.append(fairness.mitigate_by)
    groupings = []
    for by in dict.fromkeys(columns):
        of_row = group_of(scored.encounters, by, fairness.age_bands)
        groupings.append(Grouping(by, of_row, names=in_order(of_row, fairness.age_bands)))
    return groupings


def _score_metrics_of_group(scored: Scored, grouping: Grouping, group: str) -> Metrics:
    """Each label's discrimination and calibration in one group."""
    members = grouping.members(group)
    metrics: Metrics = {}
    for column, label in enumerate(scored.labels):
        # The other groups' scores are blanked, and not their labels: a blank label would pass its weight on.
        truth = scored.truth[:, column]
        raw = np.where(members, scored.raw[:, column], np.nan)
        estimates = area_estimates(resampled_areas(truth, raw, scored.design))
        if scored.probabilities:
            probabilities = np.where(members, scored.scores[:, column], np.nan)
            estimates |= calibration_statistics(truth, probabilities, scored.design)
        metrics |= keyed(label, estimates, grouping.by, group)
    return metrics


def _more_often_unscored(scored: Scored) -> list[tuple[str, str]]:
    """The groups that a lack of scores falls on, which is a gap that no error rate shows."""
    unscored = np.asarray((~np.isnan(scored.truth) & np.isnan(scored.raw)).any(axis=1))
    if not unscored.any():
        return []

    def share_unscored(rows: Array) -> float:
        return float(np.average(unscored[rows], weights=scored.weights[rows]))

    groups = []
    for grouping in _groupings(scored):
        for name in grouping.names:
            members = scored.screened & grouping.members(name)
            others = scored.screened & ~members
            if unscored[members].sum() < FEWEST_TO_FIND or not others.any():
                continue
            if share_unscored(members) - share_unscored(others) > _MATERIAL_GAP_IN_UNSCORED:
                groups.append((grouping.by, name))
    return groups
