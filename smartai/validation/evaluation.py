"""The figures of `evaluate` and `bias-report`, keyed as `metrics.csv` lists them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from smartai.calibration.statistics import calibration_statistics
from smartai.calibration.thresholds import flag
from smartai.fairness.audit import FEWEST_TO_FIND, Audit, Grouping, audit
from smartai.fairness.groups import STANDARD, group_of, in_order
from smartai.metrics.estimate import Estimate, from_replicates
from smartai.metrics.ranking import resampled_areas
from smartai.metrics.rates import FN, RATES, TP, Confusion, confusion, f1, ratio
from smartai.schema import METRIC_COLUMNS, Array, Floats
from smartai.validation.scored import Scored

ALL, MACRO = "all", "macro"
_MATERIAL_GAP_IN_UNSCORED = 0.05
# By label, grouping, group and metric.
Metrics = dict[tuple[str, str, str, str], Estimate]


def metrics_frame(metrics: Metrics) -> pd.DataFrame:
    rows = [(*key, e.value, e.low, e.high, e.numerator, e.denominator) for key, e in metrics.items()]
    return pd.DataFrame(rows, columns=list(METRIC_COLUMNS)).replace([np.inf, -np.inf], np.nan)


def rates_of(matrix: Confusion) -> dict[str, Estimate]:
    rates = {name: matrix.rate(name) for name in RATES}
    alerts = rates.pop("alert_rate")
    return rates | {
        "f1": matrix.f1(),
        "number_needed_to_evaluate": rates["ppv"].reciprocal(),
        "alerts_per_1000": alerts.times(1000),
        "encounters": Estimate(matrix.rows.sum()),
        "cases": Estimate(matrix.rows[[TP, FN]].sum()),
    }


def _within(scores: Floats, mask: Array | None) -> Floats:
    """A subgroup's figure blanks the others' scores, not their labels: a blank label would pass its weight on."""
    return scores if mask is None else np.where(mask, scores, np.nan)


def ranking(scored: Scored, mask: Array | None = None) -> dict[str, Floats]:
    """For each label and their mean, rows of (AUROC, AUPRC): the cohort's, then each replicate's."""
    result = {
        label: resampled_areas(scored.truth[:, i], _within(scored.raw[:, i], mask), scored.design)
        for i, label in enumerate(scored.labels)
    }
    defined = [values for values in result.values() if not np.isnan(values[0, 0])]
    return result | ({MACRO: np.mean(defined, axis=0)} if len(defined) > 1 else {})


def _area_estimates(values: Floats) -> dict[str, Estimate]:
    return {"auroc": from_replicates(values[:, 0]), "auprc": from_replicates(values[:, 1])}


def _averages(scored: Scored, matrices: Sequence[Confusion], columns: list[int]) -> dict[str, Estimate]:
    """Exact match, and F1 averaged in each of the ways that the papers use."""
    counts = np.stack([np.vstack([matrix.counts, matrix.replicates]) for matrix in matrices])
    positive, negative = f1(counts), f1(counts, positive=False)
    share = ratio(counts[..., TP] + counts[..., FN], counts.sum(-1))
    truth, flags = scored.truth[:, columns], scored.flags[:, columns]
    right = np.where(np.isnan(truth).any(axis=1), np.nan, (truth == flags).all(axis=1))
    has_flags = np.where(np.isnan(flags).any(axis=1), np.nan, 0)
    return {
        "exact_match": confusion(right, has_flags, scored.design).rate("prevalence"),
        "f1_mean_positive": from_replicates(positive.mean(0)),
        "f1_micro": from_replicates(f1(counts.sum(0))),
        "f1_mean_of_both_classes": from_replicates((positive + negative).mean(0) / 2),
        "f1_weighted_by_class": from_replicates((share * positive + (1 - share) * negative).mean(0)),
    }


def calibration_of(scored: Scored, column: int, scores: Floats, mask: Array | None = None) -> dict[str, Estimate]:
    return calibration_statistics(scored.truth[:, column], _within(scores[:, column], mask), scored.design)


def evaluate(scored: Scored) -> Metrics:
    """Discrimination, rates at the threshold, and calibration, for the whole cohort."""
    scored = scored.reportable()
    found = {label: _area_estimates(values) for label, values in ranking(scored).items()}
    matrices = {}
    for label, (truth, flags) in scored.outcomes().items():
        matrices[label] = confusion(truth, flags, scored.design)
        found.setdefault(label, {}).update(rates_of(matrices[label]))
    for i, label in enumerate(scored.labels):
        if label in scored.thresholds:
            found[label]["threshold"] = Estimate(scored.thresholds[label])
        if scored.probabilities:
            found[label] |= calibration_of(scored, i, scored.scores)
        if label in scored.calibrated:
            found[label] |= {f"{name}_before": e for name, e in calibration_of(scored, i, scored.raw).items()}
    columns = [i for i, label in enumerate(scored.labels) if label in matrices and matrices[label].rows[[TP, FN]].any()]
    if columns:
        found[ALL] = _averages(scored, [matrices[scored.labels[i]] for i in columns], columns)
    return {(label, ALL, ALL, name): value for label, some in found.items() for name, value in some.items()}


def groupings_of(scored: Scored) -> list[Grouping]:
    fairness = scored.settings.fairness
    extra = [*fairness.by, *fairness.reference, *([fairness.mitigate_by] if fairness.mitigate else [])]
    groups = {by: group_of(scored.encounters, by, fairness.age_bands) for by in dict.fromkeys([*STANDARD, *extra])}
    return [Grouping(by, of_row, in_order(of_row, fairness.age_bands)) for by, of_row in groups.items()]


@dataclass(frozen=True)
class Bias:
    groupings: list[Grouping]
    audit: Audit
    metrics: Metrics
    more_often_unscored: list[tuple[str, str]]


def _more_often_unscored(scored: Scored) -> list[tuple[str, str]]:
    """The groups that a lack of scores falls on, which is a gap that no error rate shows."""
    unscored = np.asarray((~np.isnan(scored.truth) & np.isnan(scored.raw)).any(axis=1))
    groups = []
    for grouping in groupings_of(scored) if unscored.any() else ():
        for name in grouping.names:
            members = scored.screened & (grouping.of_row == name)
            others = scored.screened & ~members
            if unscored[members].sum() >= FEWEST_TO_FIND and others.any():
                ours, theirs = (np.average(unscored[rows], weights=scored.weights[rows]) for rows in (members, others))
                if ours - theirs > _MATERIAL_GAP_IN_UNSCORED:
                    groups.append((grouping.by, name))
    return groups


def audit_bias(scored: Scored) -> Bias:
    """Rates, gaps, discrimination and calibration in every subgroup."""
    more_often_unscored = _more_often_unscored(scored)
    scored = scored.reportable()
    groupings = groupings_of(scored)
    result = audit(scored.outcomes(), scored.design, groupings, scored.settings.fairness.reference)
    metrics = evaluate(scored)
    for label, matrices in result.groups.items():
        for (by, group), matrix in matrices.items():
            metrics |= {(label, by, group, name): value for name, value in rates_of(matrix).items()}
    metrics |= {(gap.label, gap.by, gap.group, f"{gap.rate}_difference"): gap.difference for gap in result.gaps}
    for grouping in groupings:
        for group in grouping.names:
            mask = grouping.of_row == group
            ranks = ranking(scored, mask)
            for i, label in enumerate(scored.labels):
                found = _area_estimates(ranks[label])
                if scored.probabilities:
                    found |= calibration_of(scored, i, scored.scores, mask)
                metrics |= {(label, grouping.by, group, name): value for name, value in found.items()}
    return Bias(groupings, result, metrics, more_often_unscored)


def matrix_at(scored: Scored, column: int, cutoff: float) -> Confusion:
    scores = scored.scores[:, column]
    lowest_flagged = scores[scored.flags[:, column] == 1].min(initial=np.inf)
    threshold = scored.thresholds.get(scored.labels[column], lowest_flagged)
    # Below the threshold, a flag can fall in strata that held none.
    design = scored.design if cutoff >= threshold else scored.design.for_other_flags()
    return confusion(scored.truth[:, column], flag(scores, cutoff), design)
