"""Agreement between two reviewers."""

from smartai.metrics.design import Design
from smartai.metrics.estimate import Estimate, percentile_estimate
from smartai.metrics.rates import FN, FP, TN, TP, confusion, ratio
from smartai.schema import Floats


def _kappa(counts: Floats) -> Floats:
    """Cohen's kappa from the four cells, which lie along the last axis.

    Reviewers who agree on 70 charts of 100, where chance alone would give 50, are 0.4 of the way to full agreement:

    >>> import numpy as np
    >>> float(_kappa(np.array([40.0, 20, 10, 30])))
    0.4
    """
    both = counts[..., TP]
    only_second = counts[..., FP]
    only_first = counts[..., FN]
    neither = counts[..., TN]
    chance_disagreement = (both + only_second) * (only_second + neither) + (both + only_first) * (only_first + neither)
    return ratio(2 * (both * neither - only_first * only_second), chance_disagreement)


def cohens_kappa(first: Floats, second: Floats, design: Design) -> Estimate:
    """Kappa on the rows that both reviewers labelled. The numerator counts their agreements."""
    matrix = confusion(first, second, design)
    kappa = percentile_estimate(float(_kappa(matrix.counts)), _kappa(matrix.replicates))
    return kappa._replace(numerator=matrix.counts[TP] + matrix.counts[TN], denominator=matrix.rows.sum())
