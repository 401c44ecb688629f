"""Agreement between two reviewers."""

import numpy as np

from smartai.metrics.rates import FN, FP, TN, TP, confusions, ratio
from smartai.metrics.resampling import Bootstrap, Estimate, percentile_estimate
from smartai.schema import Floats


def cohens_kappa(first: Floats, second: Floats, bootstrap: Bootstrap) -> Estimate:
    """On the rows that both labelled. The numerator counts agreements."""
    matrix = confusions(first, second, np.ones(len(first)), bootstrap)[0]
    both, only_second, only_first, neither = np.vstack([matrix.counts, matrix.replicates])[:, [TP, FP, FN, TN]].T
    chance = (both + only_second) * (only_second + neither) + (both + only_first) * (only_first + neither)
    kappas = ratio(2 * (both * neither - only_first * only_second), chance)
    estimate = percentile_estimate(float(kappas[0]), kappas[1:])
    return estimate._replace(numerator=both[0] + neither[0], denominator=matrix.rows.sum())
