"""Agreement between two reviewers."""

import numpy as np

from smartai.metrics.design import Design
from smartai.metrics.estimate import Estimate, from_replicates
from smartai.metrics.rates import FN, FP, TN, TP, confusion, ratio
from smartai.schema import Floats


def cohens_kappa(first: Floats, second: Floats, design: Design) -> Estimate:
    """On the rows that both labelled. The numerator counts agreements."""
    matrix = confusion(first, second, design)
    both, only_second, only_first, neither = np.vstack([matrix.counts, matrix.replicates])[:, [TP, FP, FN, TN]].T
    chance = (both + only_second) * (only_second + neither) + (both + only_first) * (only_first + neither)
    kappas = ratio(2 * (both * neither - only_first * only_second), chance)
    return from_replicates(kappas)._replace(numerator=both[0] + neither[0], denominator=matrix.rows.sum())
