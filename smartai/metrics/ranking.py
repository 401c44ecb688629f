"""AUROC, AUPRC and the curves behind them. Rows with an unknown label or no score are left out."""

from typing import NamedTuple

import numpy as np

from smartai.compiled import kernel
from smartai.metrics.resampling import Bootstrap
from smartai.schema import Array, Floats


class Curve(NamedTuple):
    """At each distinct score, from the highest: the weight of cases and non-cases at or above it."""

    scores: Floats
    true_positives: Floats
    false_positives: Floats


def _descending(truth: Floats, scores: Floats) -> tuple[Array, Array]:
    """The usable rows by falling score, and which of them is the last of its tie."""
    known = np.flatnonzero(~np.isnan(truth) & ~np.isnan(scores))
    order = known[np.argsort(-scores[known])]
    return order, np.diff(scores[order], append=-np.inf) != 0


def curve(truth: Floats, scores: Floats, weights: Floats) -> Curve:
    order, last = _descending(truth, scores)
    cases = weights[order] * truth[order]
    return Curve(scores[order][last], np.cumsum(cases)[last], np.cumsum(weights[order] - cases)[last])


@kernel
def _areas(draws: Array, cluster: Array, cases: Floats, others: Floats, steps: Array) -> Floats:
    """`steps` bound runs of rows: a tie that holds a case, or all the non-cases between two such."""
    areas = np.full((len(draws), 2), np.nan)
    for replicate in range(len(draws)):
        counts = draws[replicate]
        true = false = roc = precision = 0.0
        for step in range(len(steps) - 1):
            new_true = new_false = 0.0
            for row in range(steps[step], steps[step + 1]):
                new_true += counts[cluster[row]] * cases[row]
                new_false += counts[cluster[row]] * others[row]
            roc += new_false * (true + new_true / 2)
            true, false = true + new_true, false + new_false
            if new_true:
                precision += new_true * true / (true + false)
        if true and false:
            areas[replicate, 0], areas[replicate, 1] = roc / (true * false), precision / true
    return areas


def areas(truth: Floats, scores: Floats, weights: Floats, bootstrap: Bootstrap | None = None) -> Floats:
    """Rows of (AUROC, AUPRC): first the cohort's, then each replicate's. AUPRC is average precision."""
    order, last = _descending(truth, scores)
    cases = weights[order] * truth[order]
    ties = np.r_[0, np.flatnonzero(last) + 1]
    has_case = np.diff(np.r_[0, np.cumsum(truth[order])][ties]) > 0
    steps = np.unique(np.r_[0, ties[:-1][has_case], ties[1:][has_case], len(order)])
    rest = cases, weights[order] - cases, steps
    parts = [_areas(np.ones((1, 1), np.uint8), np.zeros(len(order), np.uint32), *rest)]
    if bootstrap:
        cluster = bootstrap.cluster[order].astype(np.uint32)
        parts += [_areas(block, cluster, *rest) for block in bootstrap.draws()]
    return np.concatenate(parts)


def macro_auprc(truth: Floats, scores: Floats, weights: Floats) -> float:
    """The mean over the labels for which it is defined."""
    values = [areas(truth[:, i], scores[:, i], weights)[0, 1] for i in range(truth.shape[1])]
    defined = [value for value in values if not np.isnan(value)]
    return float(np.mean(defined)) if defined else np.nan
