"""How a page writes its numbers."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from smartai.metrics.estimate import Estimate
from smartai.metrics.ranking import Curve, curve
from smartai.schema import Floats

NOT_ESTIMABLE, WITHHELD = "not estimable", "too few"
_MOST_EXTRA_DIGITS = 3


class Limits(NamedTuple):
    """All that may be said of a share: its whole 95% interval lies between these. None is no limit."""

    low: float | None
    high: float | None

    def through(self, function: Callable[[float], float], digits: int) -> "Limits":
        """The limits of a rising function of the share, rounded outwards."""
        scale = 10**digits
        return Limits(
            None if self.low is None else math.floor(round(function(self.low) * scale, 6)) / scale,
            None if self.high is None else math.ceil(round(function(self.high) * scale, 6)) / scale,
        )

    def worded(self, unit: str = "") -> str:
        if self.low is None:
            return f"under {self.high:g}{unit}"
        if self.high is None:
            return f"over {self.low:g}{unit}"
        return f"between {self.low:g}{unit} and {self.high:g}{unit}"


# What may be shown of a figure. None is nothing.
Shown = Estimate | Limits | None


def _decimal(number: float, digits: int) -> str:
    return f"{number:z.{digits}f}".replace("-", "−")


def written(shown: Shown, digits: int = 2) -> str:
    if shown is None:
        return WITHHELD
    if isinstance(shown, Limits):
        return shown.worded()
    if not np.isfinite(shown.value):
        return NOT_ESTIMABLE
    if not np.isfinite([shown.low, shown.high]).all():
        return _decimal(shown.value, digits)
    # An interval whose ends round alike would claim certainty, so it gets the digits that part them.
    most = digits + _MOST_EXTRA_DIGITS
    while shown.low < shown.high and digits < most and _decimal(shown.low, digits) == _decimal(shown.high, digits):
        digits += 1
    value, low, high = (_decimal(number, digits) for number in shown[:3])
    return f"{value} ({low} to {high})"


class NumberFormat:
    """Everything exactly, for a page that stays with the data. `SmallCellSuppression` is for one that travels."""

    exact = True
    # The fewest patients that a count, or a figure made from scores, must rest on to be shown.
    fewest = 0

    def count(self, count: float) -> str:
        return f"{round(count):,}"

    def share(self, estimate: Estimate) -> Shown:
        return estimate

    def f1(self, estimate: Estimate) -> Shown:
        return estimate

    def rate(self, estimate: Estimate, digits: int = 2) -> str:
        return written(self.share(estimate), digits)

    def rate_and_counts(self, estimate: Estimate, digits: int = 2) -> str:
        """With its counts on a second line, where counts are exact."""
        if not self.exact:
            return self.rate(estimate, digits)
        return f"{self.rate(estimate, digits)}\n{estimate.numerator:,.0f} / {estimate.denominator:,.0f}"

    def per_thousand(self, estimate: Estimate) -> str:
        shown = self.share(estimate.times(1 / 1000))
        if isinstance(shown, Limits):
            return shown.through(lambda share: 1000 * share, digits=0).worded()
        return written(shown and shown.times(1000), 0)

    def one_in(self, estimate: Estimate) -> str:
        """A share of 0.25 as 4."""
        shown = self.share(estimate)
        if isinstance(shown, Limits):
            return Limits(shown.high, shown.low or None).through(lambda share: 1 / share, digits=1).worded()
        return written(shown and shown.reciprocal(), 1)

    def statistic(self, estimate: Estimate, digits: int, rests_on: float) -> str:
        """A figure that is not a share of two counts, such as an AUROC."""
        return written(estimate if rests_on >= self.fewest else None, digits)

    def curve(self, truth: Floats, scores: Floats, weights: Floats) -> Curve:
        return curve(truth, scores, weights)


def p_value(p: float) -> str:
    return "" if np.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"
