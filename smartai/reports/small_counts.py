"""Numbers for a page that is passed around, from which no small count of patients can be worked out.

Hiding a count is not enough. A rate with its exact interval gives both of its counts, and a total less the other rows
gives the hidden one. Rounding every count is not enough either, as rounded sums of the same cells narrow each other.

So at a threshold, the page tells four things about a group, each rounded: encounters, cases, alerts and true positives.
None is a sum of the others, and every rate is worked out anew from them. With 203 cases and 172 true positives, the
page knows 205 and 170: from 31 to 39 were missed, and its sensitivity is 170 / 205, with an interval that holds for
all of those.

Counts are hidden a little past the smallest that may be known: up to 12 for the default of 11. A reader who narrows
a hidden count to the top of its range then learns a 12, and not a 10.
"""

from typing import NamedTuple

import numpy as np

from smartai.metrics.estimate import Estimate, Rows
from smartai.metrics.ranking import Curve, curve
from smartai.metrics.rates import clopper_pearson
from smartai.reports.number_format import Limits, NumberFormat, Shown
from smartai.schema import Floats

ROUNDED_TO = 5
_SLACK = ROUNDED_TO // 2
# Encounters, cases, alerts and true positives, as sums of the cells TP, FP, FN and TN; and the cells from those.
TOLD = np.array([[1, 1, 1, 1], [1, 0, 1, 0], [1, 1, 0, 0], [1, 0, 0, 0]])
_CELLS_FROM_TOLD = np.array([[0, 0, 0, 1], [0, 0, 1, -1], [0, 1, 0, -1], [1, -1, -1, 1]])
# So far apart that the step which a weighted interval ends on cannot single out a count.
_LADDER = (0.001, 0.01, 0.05, 0.2, 0.5)
_WIDEST_WORTH_SHOWING = 0.7
_MOST_CURVE_POINTS = 25


class _Known(NamedTuple):
    """What the page tells of a count. It has no `nearest` if it takes in a hidden one."""

    least: int
    nearest: int | None
    most: int


def rounded(count: float) -> int:
    return round(count / ROUNDED_TO) * ROUNDED_TO


def _rounded_up(share: float) -> float:
    """To a whole percent, or to one digit where it is less."""
    step = min(0.01, 10 ** np.floor(np.log10(share)))
    return round(float(np.ceil(share / step) * step), 9)


def _widest_interval(events: _Known, others: _Known, repeats: float) -> tuple[float, float]:
    """It holds the Clopper-Pearson interval of every pair of counts that the page allows."""
    low, _ = clopper_pearson(events.least / repeats, (events.least + others.most) / repeats)
    _, high = clopper_pearson(events.most / repeats, (events.most + others.least) / repeats)
    return low, high


def _with_odds_times(share: float, factor: float) -> float:
    return share * factor / (share * factor + 1 - share)


def _step_beyond(estimate: Estimate) -> Limits | None:
    for step in _LADDER:
        if estimate.high <= step:
            return Limits(None, step)
        if estimate.low >= 1 - step:
            return Limits(1 - step, None)
    return None


class SmallCellSuppression(NumberFormat):
    exact = False

    def __init__(self, smallest: int) -> None:
        self.smallest = smallest
        # The lowest count that rounds as a shown one does: 13 for 11, as 13 to 17 are all written 15.
        self.fewest = rounded(smallest) + _SLACK + 1

    def count(self, count: float) -> str:
        return f"<{self.fewest}" if count < self.fewest else f"{rounded(count):,}"

    def _known(self, rows: Rows, cells: tuple[int, ...]) -> _Known:
        """What follows for a sum of cells from the four counts, each rounded or hidden."""
        signs = _CELLS_FROM_TOLD[list(cells)].sum(axis=0)
        told = TOLD @ rows.cells
        hidden, nearest = told < self.fewest, np.array([rounded(count) for count in told])
        least, most = np.where(hidden, 0, nearest - _SLACK), np.where(hidden, self.fewest - 1, nearest + _SLACK)
        return _Known(
            least=max(0, int(signs @ np.where(signs > 0, least, most))),
            nearest=None if (hidden & (signs != 0)).any() else int(signs @ nearest),
            most=int(signs @ np.where(signs > 0, most, least)),
        )

    def share(self, estimate: Estimate) -> Shown:
        if (rows := estimate.rows) is None:
            return None
        events, others = self._known(rows, rows.event_cells), self._known(rows, rows.other_cells)
        if self._known(rows, rows.event_cells + rows.other_cells).least < self.fewest:
            return None
        # Rounded up to a half, the effect says nothing of who returned.
        repeats = np.ceil(2 * rows.repeats) / 2
        if events.nearest is None or others.nearest is None or min(events.least, others.least) < self.smallest:
            return _step_beyond(estimate) if rows.weighted else self._limits(events, others, repeats)
        if not rows.weighted:
            value = events.nearest / (events.nearest + others.nearest)
            return Estimate(value, *_widest_interval(events, others, repeats))
        # Weights shape this interval, so it is moved as far as the rounding moves the counts' odds.
        true_odds = rows.events / rows.others
        return Estimate(
            _with_odds_times(estimate.value, events.nearest / others.nearest / true_odds),
            _with_odds_times(estimate.low, events.least / others.most / true_odds),
            _with_odds_times(estimate.high, events.most / others.least / true_odds),
        )

    def _limits(self, events: _Known, others: _Known, repeats: float) -> Limits | None:
        low, high = _widest_interval(events, others, repeats)
        if high - low > _WIDEST_WORTH_SHOWING:
            return None
        limits = Limits(round(1 - _rounded_up(1 - low), 9), _rounded_up(high))
        # An end that rests on a small count says only that the count is small, so it is left off.
        if low < 1 - high:
            return limits._replace(low=None) if events.least < self.smallest else limits
        return limits._replace(high=None) if others.least < self.smallest else limits

    def f1(self, estimate: Estimate) -> Shown:
        """By way of the share TP / (TP + FP + FN), which is F1 / (2 - F1)."""
        value, low, high = (f1 / (2 - f1) for f1 in estimate[:3])
        shown = self.share(estimate._replace(value=value, low=low, high=high))
        if isinstance(shown, Limits):
            return shown.through(lambda share: 2 * share / (1 + share), digits=2)
        if shown is None:
            return None
        value, low, high = (2 * share / (1 + share) for share in shown[:3])
        return Estimate(value, low, high)

    def curve(self, truth: Floats, scores: Floats, weights: Floats) -> Curve:
        """A few points from rounded counts. Each step of a whole curve is one patient."""
        weighted, rows = curve(truth, scores, weights), curve(truth, scores, np.ones(len(truth)))
        cases, others = rows.true_positives, rows.false_positives
        least_cases = rounded(cases[-1]) - _SLACK  # where the points stop must not tell more of the total
        apart = max(self.fewest, least_cases / _MOST_CURVE_POINTS)
        points: list[int] = []
        for point in np.flatnonzero(np.minimum(cases, least_cases - cases) >= self.fewest).tolist():
            if not points or cases[point] - cases[points[-1]] >= apart:
                points.append(point)
        points.append(len(cases) - 1)
        cases, others = cases[points], others[points]
        told_cases = np.array([rounded(count) for count in cases])
        told_others = np.array([rounded(count) for count in cases + others]) - told_cases
        # Each row counts at the mean weight of its kind above the point, or at the lightest if there is none.
        false_weights = np.where(
            others > 0, weighted.false_positives[points] / np.maximum(others, 1), weights[weights > 0].min()
        )
        return Curve(
            weighted.scores[points], weighted.true_positives[points] / cases * told_cases, false_weights * told_others
        )


def numbers_to_share(smallest: int) -> NumberFormat:
    return SmallCellSuppression(smallest) if smallest > 1 else NumberFormat()
