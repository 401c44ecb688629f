"""Rates from a confusion matrix, with their intervals."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betaincinv, ndtr

from smartai.metrics.resampling import Bootstrap, Estimate, percentile_estimate
from smartai.schema import Array, Floats

TP, FP, FN, TN = range(4)
Z_95 = 1.959963984540054
# Each rate's numerator and denominator, as cells of the matrix.
RATES = {
    "prevalence": ([TP, FN], [TP, FP, FN, TN]),
    "alert_rate": ([TP, FP], [TP, FP, FN, TN]),
    "accuracy": ([TP, TN], [TP, FP, FN, TN]),
    "sensitivity": ([TP], [TP, FN]),
    "specificity": ([TN], [TN, FP]),
    "ppv": ([TP], [TP, FP]),
    "npv": ([TN], [TN, FN]),
    "fdr": ([FP], [TP, FP]),
    "fpr": ([FP], [TN, FP]),
    "for": ([FN], [TN, FN]),
    "fnr": ([FN], [TP, FN]),
}


def ratio(numerator: Any, denominator: Any) -> Any:
    """NaN where the denominator is 0."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(np.asarray(denominator) > 0, np.divide(numerator, denominator), np.nan)[()]


def clopper_pearson(events: float, trials: float) -> tuple[float, float]:
    if not trials:
        return np.nan, np.nan
    low = betaincinv(events, trials - events + 1, 0.025) if events > 0 else 0.0
    high = betaincinv(events + 1, trials - events, 0.975) if events < trials else 1.0
    return float(low), float(high)


def _wilson(share: float, trials: float) -> tuple[float, float]:
    centre = share + Z_95**2 / (2 * trials)
    spread = Z_95 * np.sqrt(share * (1 - share) / trials + Z_95**2 / (4 * trials**2))
    return (centre - spread) / (1 + Z_95**2 / trials), (centre + spread) / (1 + Z_95**2 / trials)


def cells(truth: Floats, flags: Floats) -> Array:
    """For each row, which of the four cells it is in. A row with a NaN is in none."""
    return np.column_stack([(truth == t) & (flags == f) for t, f in ((1, 1), (0, 1), (1, 0), (0, 0))])


def f1(counts: Floats, positive: bool = True) -> Any:
    hits = counts[..., TP if positive else TN]
    return ratio(2 * hits, 2 * hits + counts[..., FP] + counts[..., FN])


@dataclass(frozen=True)
class Confusion:
    """`counts` are weighted and `rows` are not. `replicates` are the counts in each bootstrap replicate."""

    counts: Floats
    rows: Floats
    squared_weights: Floats
    replicates: Floats
    weighted: bool

    def trials(self, name: str) -> float:
        """The effective number of rows in a rate's denominator (Kish's)."""
        below = RATES[name][1]
        return float(np.nan_to_num(ratio(self.counts[below].sum() ** 2, self.squared_weights[below].sum())))

    def _resampled(self, name: str) -> Floats:
        above, below = RATES[name]
        return np.asarray(ratio(self.replicates[:, above].sum(1), self.replicates[:, below].sum(1)))

    def rate(self, name: str) -> Estimate:
        """Clopper-Pearson; with sampling weights, the bootstrap, unless every replicate agrees."""
        above, below = (float(self.counts[part].sum()) for part in RATES[name])
        value = float(ratio(above, below))
        if not self.weighted:
            return Estimate(value, *clopper_pearson(above, below), above, below)
        _, low, high, *_ = percentile_estimate(value, self._resampled(name))
        if not low < high:
            low, high = clopper_pearson(value * self.trials(name), self.trials(name))
        return Estimate(value, low, high, above, below)

    def difference(self, reference: "Confusion", name: str) -> tuple[Estimate, float]:
        """This group's rate less the reference's, and a two-sided p.

        Newcombe's interval and Fisher's test; with sampling weights, the bootstrap.
        """
        ours, theirs = self.rate(name), reference.rate(name)
        gap = ours.value - theirs.value
        if np.isnan(gap):
            return Estimate(np.nan), np.nan
        resampled = self._resampled(name) - reference._resampled(name)
        if self.weighted and 0 < ours.value < 1 and 0 < theirs.value < 1:
            return percentile_estimate(gap, resampled), float(2 * ndtr(-ratio(abs(gap), np.nanstd(resampled))))
        from scipy.stats import fisher_exact

        sizes = self.trials(name), reference.trials(name)
        (low, high), (their_low, their_high) = _wilson(ours.value, sizes[0]), _wilson(theirs.value, sizes[1])
        below = np.hypot(ours.value - low, their_high - theirs.value)
        above = np.hypot(high - ours.value, theirs.value - their_low)
        table = [np.round([r.value * n, (1 - r.value) * n]) for r, n in zip((ours, theirs), sizes, strict=True)]
        return Estimate(gap, gap - below, gap + above), float(fisher_exact(np.array(table, int)).pvalue)


def confusions(
    truth: Floats, flags: Floats, weights: Floats, bootstrap: Bootstrap, groups: list[Array] | None = None
) -> list[Confusion]:
    """One for each group of rows, given as masks; by default, one for all the rows."""
    member = cells(truth, flags)
    member = np.hstack([member & mask[:, None] for mask in groups]) if groups else member
    weighted = member * weights[:, None]
    totals = weighted.sum(0), member.sum(0).astype(float), weights @ weighted, bootstrap.sums(weighted)
    return [
        Confusion(counts, rows, squares, replicates, bool((weights != 1).any()))
        for counts, rows, squares, replicates in zip(
            *(np.split(total, member.shape[1] // 4, axis=-1) for total in totals), strict=True
        )
    ]
