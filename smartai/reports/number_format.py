"""How a page writes its numbers."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from smartai.calibration.statistics import DECILES
from smartai.metrics.estimate import Estimate
from smartai.metrics.ranking import Curve, curve
from smartai.schema import Floats

NOT_ESTIMABLE = "not estimable"
WITHHELD = "too few"
_MOST_EXTRA_DIGITS = 3


class Limits(NamedTuple):
    """All that may be said of a share: its whole 95% interval lies between these. None is no limit."""

    low: float | None
    high: float | None

    def transformed(self, function: Callable[[float], float], digits: int) -> "Limits":
        """Return the limits of a rising function of the share, rounded outwards."""
        scale = 10**digits
        # The inner rounding keeps a floating-point error from moving a limit by a whole step.
        return Limits(
            low=None if self.low is None else math.floor(round(function(self.low) * scale, 6)) / scale,
            high=None if self.high is None else math.ceil(round(function(self.high) * scale, 6)) / scale,
        )

    def worded(self, unit: str = "") -> str:
        if self.low is None:
            return f"under {self.high:g}{unit}"
        if self.high is None:
            return f"over {self.low:g}{unit}"
        return f"between {self.low:g}{unit} and {self.high:g}{unit}"


# What may be shown of a figure. None is nothing.
Shown = Estimate | Limits | None


def lowest(share: Estimate | Limits) -> float:
    """Return the lower end of a share's interval, which is 0 where it has no limit."""
    return 0 if share.low is None else share.low


def highest(share: Estimate | Limits) -> float:
    """Return the upper end of a share's interval, which is 1 where it has no limit."""
    return 1 if share.high is None else share.high


class WrittenParts(NamedTuple):
    value: str
    interval: str = ""


def _decimal(number: float, digits: int) -> str:
    return f"{number:z.{digits}f}".replace("-", "−")


def written_parts(shown: Shown, digits: int) -> WrittenParts:
    if shown is None:
        return WrittenParts(WITHHELD)
    if isinstance(shown, Limits):
        return WrittenParts(shown.worded())
    if not np.isfinite(shown.value):
        return WrittenParts(NOT_ESTIMABLE)
    if not np.isfinite([shown.low, shown.high]).all():
        return WrittenParts(_decimal(shown.value, digits))
    # An interval whose ends round alike would claim certainty, so it gets the digits that part them.
    most = digits + _MOST_EXTRA_DIGITS
    while shown.low < shown.high and digits < most and _decimal(shown.low, digits) == _decimal(shown.high, digits):
        digits += 1
    return WrittenParts(
        value=_decimal(shown.value, digits),
        interval=f"{_decimal(shown.low, digits)} to {_decimal(shown.high, digits)}",
    )


def written(shown: Shown, digits: int = 2) -> str:
    """Write a figure as in "0.84 (0.79 to 0.89)", "over 0.9" or "too few"."""
    value, interval = written_parts(shown, digits)
    return f"{value} ({interval})" if interval else value


def p_value(p: float) -> str:
    if np.isnan(p):
        return ""
    if p < 0.001:
        return "<0.001"
    return f"{p:.3f}"


class NumberFormat:
    """Shows everything exactly, for a page that stays with the data. `SmallCellSuppression` is for one that travels.

    A page asks its format how to show each number. It reads `exact` only to choose which parts and remarks it has.
    """

    exact = True
    # The fewest patients that a count, or a figure made from scores, must rest on to be shown.
    fewest = 0
    quartile_digits = 1
    # The percentiles of risk at which a calibration plot cuts the cohort.
    risk_percentiles: tuple[int, ...] = DECILES

    def notices(self) -> list[str]:
        """Return what the top of a page must say about its numbers."""
        return []

    # These decide what may be shown of a figure.

    def share(self, estimate: Estimate) -> Shown:
        return estimate

    def share_in_thousand(self, estimate: Estimate) -> Shown:
        """Treat a count per 1,000 as the share that it is."""
        shown = self.share(estimate.times(1 / 1000))
        if shown is None:
            return None
        if isinstance(shown, Limits):
            return shown.transformed(lambda share: 1000 * share, digits=0)
        return shown.times(1000)

    def f1(self, estimate: Estimate) -> Shown:
        return estimate

    def difference(self, difference: Estimate, ours: Estimate, theirs: Estimate) -> Shown:
        """`difference` is the share `ours` less the share `theirs`."""
        return difference

    def statistic(self, estimate: Estimate, rests_on: float) -> Shown:
        """This is for a figure that is not a share of two counts, such as an AUROC."""
        return estimate if rests_on >= self.fewest else None

    def curve(self, truth: Floats, scores: Floats, weights: Floats) -> Curve:
        return curve(truth, scores, weights)

    def can_draw(self, points: Curve) -> bool:
        return True

    # These write a table's cell.

    def count(self, count: float) -> str:
        return f"{round(count):,}"

    def rate(self, estimate: Estimate, digits: int = 2) -> str:
        return written(self.share(estimate), digits)

    def rate_and_counts(self, estimate: Estimate, digits: int = 2) -> str:
        """Write a rate with its counts on a second line."""
        return f"{self.rate(estimate, digits)}\n{estimate.numerator:,.0f} / {estimate.denominator:,.0f}"

    def share_of_alerts(self, estimate: Estimate) -> str:
        """Write a rate whose denominator is the alerts, which the page also gives elsewhere."""
        return self.rate(estimate)

    def per_thousand(self, estimate: Estimate) -> str:
        return written(self.share_in_thousand(estimate), digits=0)

    def one_in(self, estimate: Estimate) -> str:
        """Write a share of 0.25 as 4."""
        shown = self.share(estimate)
        if shown is None:
            return WITHHELD
        if isinstance(shown, Limits):
            # A reciprocal falls as the share rises, so the limits change places. That of 0 is no limit.
            swapped = Limits(low=shown.high, high=shown.low or None)
            return swapped.transformed(lambda share: 1 / share, digits=1).worded()
        return written(shown.reciprocal(), digits=1)
