"""What several sections need to know about a label: its figures, and how many patients they rest on."""

import numpy as np

from smartai.metrics.estimate import UNDEFINED, Estimate
from smartai.reports.group_names import WHOLE_COHORT, Group
from smartai.reports.number_format import NumberFormat
from smartai.validation.evaluation import MACRO, MetricKey, Metrics
from smartai.validation.replay import LIVE
from smartai.validation.scored import Scored

_FEW_DISTINCT_SCORES = 20


def in_group(metrics: Metrics, label: str, group: Group, name: str) -> Estimate:
    return metrics.get(MetricKey(label, group.by, group.name, name), UNDEFINED)


def overall(metrics: Metrics, label: str, name: str) -> Estimate:
    return in_group(metrics, label, WHOLE_COHORT, name)


def has_metric(metrics: Metrics, label: str, name: str, group: Group = WHOLE_COHORT) -> bool:
    return (label, group.by, group.name, name) in metrics


def has_mean_of_labels(metrics: Metrics) -> bool:
    return has_metric(metrics, MACRO, "auroc")


def is_replayed(metrics: Metrics) -> bool:
    return any(name.startswith(LIVE) for _label, _by, _group, name in metrics)


def patients_behind(scored: Scored, metrics: Metrics, label: str, group: Group = WHOLE_COHORT) -> int:
    """Return the smallest count that a figure made from a label's scores could give away.

    That is its cases or its non-cases. Where scores take few values, an AUROC or a Brier score is close to a function
    of the four cells, so it is the smallest of those.
    """
    sample = scored.sample(label)
    cases = in_group(metrics, label, group, "sensitivity").rows
    non_cases = in_group(metrics, label, group, "specificity").rows
    if cases is None or non_cases is None:
        return sample.rarer
    if len(np.unique(sample.scores)) <= _FEW_DISTINCT_SCORES:
        return min(cases.events, cases.others, non_cases.events, non_cases.others)
    return min(cases.events + cases.others, non_cases.events + non_cases.others)


def drawable_labels(scored: Scored, metrics: Metrics, numbers: NumberFormat) -> dict[str, int]:
    """Return the labels that have enough cases and non-cases for a plot, each with its column."""
    drawable = {}
    for column, label in enumerate(scored.labels):
        has_both_classes = scored.sample(label).rarer > 0
        if has_both_classes and patients_behind(scored, metrics, label) >= numbers.fewest:
            drawable[label] = column
    return drawable
