"""Tests of whether something differs between groups of weighted rows. Each gives a p, or NaN with nothing to test."""

import numpy as np

from smartai.metrics.rates import effective_size
from smartai.schema import Array, Floats


def chi_square(levels: Array, groups: Array, weights: Floats) -> float:
    """Pearson's test without continuity correction. Weighted counts are scaled to the effective sample size.

    So rows that all weigh 100 say no more than rows that weigh 1:

    >>> levels = groups = np.array([0, 0, 1, 1])
    >>> [round(chi_square(levels, groups, np.full(4, weight)), 3) for weight in (1.0, 100.0)]
    [0.046, 0.046]
    """
    from scipy.stats import chi2_contingency

    distinct_levels, level_of_row = np.unique(levels, return_inverse=True)
    distinct_groups, group_of_row = np.unique(groups, return_inverse=True)
    if len(distinct_levels) < 2 or len(distinct_groups) < 2:
        return np.nan
    effective_weights = weights * weights.sum() / (weights**2).sum()
    table = np.zeros((len(distinct_levels), len(distinct_groups)))
    np.add.at(table, (level_of_row, group_of_row), effective_weights)
    return float(chi2_contingency(table, correction=False).pvalue)


def kruskal_wallis(values: Floats, groups: Array, weights: Floats) -> float:
    """The Kruskal-Wallis test with tie correction. Ranks are weighted, and the sample size is the effective one.

    Its statistic is one less than that size, times the share of the ranks' variance that lies between the groups.
    Here that is 3 times 4/5:

    >>> round(kruskal_wallis(np.array([1.0, 2, 30, 40]), groups=np.array([0, 0, 1, 1]), weights=np.ones(4)), 3)
    0.121
    """
    from scipy.stats import chi2

    distinct_values, tie_of_row = np.unique(values, return_inverse=True)
    distinct_groups, group_of_row = np.unique(groups, return_inverse=True)
    if len(distinct_values) < 2 or len(distinct_groups) < 2:
        return np.nan
    tie_weights = np.bincount(tie_of_row, weights)
    midranks = np.cumsum(tie_weights) - tie_weights / 2
    centred_ranks = midranks[tie_of_row] - weights.sum() / 2
    rank_sums = np.bincount(group_of_row, weights * centred_ranks)
    between_groups = (rank_sums**2 / np.bincount(group_of_row, weights)).sum()
    total = weights @ centred_ranks**2
    statistic = (effective_size(weights) - 1) * between_groups / total
    return float(chi2.sf(statistic, df=len(distinct_groups) - 1))
