"""The figures of `evaluate` and `bias-report`, keyed as `metrics.csv` lists them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from smartai.calibration.statistics import calibration_statistics
from smartai.fairness.audit import Audit, Grouping, audit
from smartai.fairness.groups import STANDARD, group_of, in_order
from smartai.metrics.ranking import areas
from smartai.metrics.rates import FN, FP, RATES, TN, TP, Confusion, confusions, f1, ratio
from smartai.metrics.resampling import Estimate, percentile_estimate
from smartai.schema import METRIC_COLUMNS, Array, Floats
from smartai.validation.scored import Scored

ALL, MACRO = "all", "macro"
# By label, grouping, group and metric.
Metrics = dict[tuple[str, str, str, str], Estimate]


def metrics_frame(metrics: Metrics) -> pd.DataFrame:
    frame = pd.DataFrame([(*key, *estimate) for key, estimate in metrics.items()], columns=list(METRIC_COLUMNS))
    return frame.replace([np.inf, -np.inf], np.nan)


def from_replicates(values: Floats) -> Estimate:
    """From the cohort's value followed by the replicates'."""
    return percentile_estimate(float(values[0]), values[1:])


def _rates(confusion: Confusion) -> dict[str, Estimate]:
    rates = {name: confusion.rate(name) for name in RATES}
    ppv, alerts = rates["ppv"], rates.pop("alert_rate")
    needed, low, high = (float(ratio(1, value)) for value in (ppv.value, ppv.high, ppv.low))
    return rates | {
        "f1": percentile_estimate(float(f1(confusion.counts)), f1(confusion.replicates)),
        "number_needed_to_evaluate": Estimate(needed, low, high, ppv.denominator, ppv.numerator),
        "alerts_per_1000": alerts._replace(value=alerts.value * 1000, low=alerts.low * 1000, high=alerts.high * 1000),
        "encounters": Estimate(confusion.rows.sum()),
        "cases": Estimate(confusion.rows[[TP, FN]].sum()),
    }


def ranking(scored: Scored, mask: Array | None = None) -> dict[str, Floats]:
    """For each label and their mean, rows of (AUROC, AUPRC): the cohort's, then each replicate's."""
    truth = scored.truth if mask is None else np.where(mask[:, None], scored.truth, np.nan)
    result = {
        label: areas(truth[:, i], scored.raw[:, i], scored.weights, scored.bootstrap)
        for i, label in enumerate(scored.labels)
    }
    defined = [values for values in result.values() if not np.isnan(values[0, 0])]
    return result | ({MACRO: np.mean(defined, axis=0)} if len(defined) > 1 else {})


def _averages(scored: Scored, matrices: Sequence[Confusion], columns: list[int]) -> dict[str, Estimate]:
    """Exact match, and F1 averaged in each of the ways that the papers use."""
    counts = np.stack([np.vstack([matrix.counts, matrix.replicates]) for matrix in matrices])
    positive, negative = f1(counts), f1(counts, positive=False)
    share = ratio(counts[..., TP] + counts[..., FN], counts.sum(-1))
    truth, flags = scored.truth[:, columns], scored.flags[:, columns]
    known = ~np.isnan(truth + flags).any(axis=1)
    right = np.where(known, (truth == flags).all(axis=1), np.nan)
    return {
        "exact_match": confusions(np.ones(len(right)), right, scored.weights, scored.bootstrap)[0].rate("sensitivity"),
        "f1_mean_positive": from_replicates(positive.mean(0)),
        "f1_micro": from_replicates(f1(counts.sum(0))),
        "f1_mean_of_both_classes": from_replicates((positive + negative).mean(0) / 2),
        "f1_weighted_by_class": from_replicates((share * positive + (1 - share) * negative).mean(0)),
    }


def calibration_of(scored: Scored, column: int, scores: Floats, mask: Array | None = None) -> dict[str, Estimate]:
    truth = scored.truth[:, column] if mask is None else np.where(mask, scored.truth[:, column], np.nan)
    return calibration_statistics(truth, scores[:, column], scored.weights, scored.bootstrap)


def evaluate(scored: Scored) -> Metrics:
    """Discrimination, rates at the threshold, and calibration, for the whole cohort."""
    scored = scored.reportable()
    found: dict[str, dict[str, Estimate]] = {
        label: {"auroc": from_replicates(values[:, 0]), "auprc": from_replicates(values[:, 1])}
        for label, values in ranking(scored).items()
    }
    matrices = {}
    for label, (truth, flags) in scored.outcomes().items():
        matrices[label] = confusions(truth, flags, scored.weights, scored.bootstrap)[0]
        found.setdefault(label, {}).update(_rates(matrices[label]))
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
    audits: dict[str, Audit]
    metrics: Metrics


def audit_bias(scored: Scored) -> Bias:
    """Rates, gaps, discrimination and calibration in every subgroup."""
    scored = scored.reportable()
    groupings, references = groupings_of(scored), scored.settings.fairness.reference
    audits = {
        label: audit(truth, flags, scored.weights, scored.bootstrap, groupings, references)
        for label, (truth, flags) in scored.outcomes().items()
    }
    metrics = evaluate(scored)
    for label, result in audits.items():
        for (by, group), confusion in result.groups.items():
            metrics |= {(label, by, group, name): value for name, value in _rates(confusion).items()}
        metrics |= {(label, gap.by, gap.group, f"{gap.rate}_difference"): gap.difference for gap in result.gaps}
    for grouping in groupings:
        for group in grouping.names:
            mask = grouping.of_row == group
            ranks = ranking(scored, mask)
            for i, label in enumerate(scored.labels):
                found = {
                    "auroc": from_replicates(ranks[label][:, 0]),
                    "auprc": from_replicates(ranks[label][:, 1]),
                }
                found |= calibration_of(scored, i, scored.scores, mask) if scored.probabilities else {}
                metrics |= {(label, grouping.by, group, name): value for name, value in found.items()}
    return Bias(audits, metrics)


def cutoff_rows(scored: Scored, column: int, cutoffs: Sequence[float]) -> list[dict[str, Estimate]]:
    truth, scores = scored.truth[:, column], scored.scores[:, column]
    flags = (np.where(np.isnan(scores), np.nan, scores >= cutoff) for cutoff in cutoffs)
    matrices = [confusions(truth, flagged, scored.weights, scored.bootstrap)[0] for flagged in flags]
    return [
        _rates(matrix)
        | {name: Estimate(matrix.rows[cell]) for name, cell in (("tp", TP), ("fp", FP), ("fn", FN), ("tn", TN))}
        for matrix in matrices
    ]
