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

from smartai.calibration.statistics import DECILES
from smartai.metrics.estimate import Estimate, Rows
from smartai.metrics.ranking import Curve, curve
from smartai.metrics.rates import clopper_pearson, newcombe_difference
from smartai.reports.number_format import Limits, NumberFormat, Shown
from smartai.schema import Array, Floats

ROUNDED_TO = 5
# The furthest that a count can be from its rounded value.
_SLACK = ROUNDED_TO // 2

# The four counts that a page publishes, as sums of the cells TP, FP, FN and TN.
PUBLISHED_FROM_CELLS = np.array(
    [
        [1, 1, 1, 1],  # encounters
        [1, 0, 1, 0],  # cases
        [1, 1, 0, 0],  # alerts
        [1, 0, 0, 0],  # true positives
    ]
)
# Its inverse: each cell, from encounters, cases, alerts and true positives.
_CELLS_FROM_PUBLISHED = np.array(
    [
        [0, 0, 0, 1],  # TP
        [0, 0, 1, -1],  # FP
        [0, 1, 0, -1],  # FN
        [1, -1, -1, 1],  # TN
    ]
)

# These are so far apart that the step which a weighted interval ends on cannot single out a count.
_COARSE_STEPS = (0.001, 0.01, 0.05, 0.2, 0.5)
_WIDEST_WORTH_SHOWING = 0.7
_MOST_CURVE_POINTS = 25


class _CountRange(NamedTuple):
    """What the page tells of a count. It has no `nearest` if it takes in a hidden one."""

    least: int
    nearest: int | None
    most: int


def _rounded(count: float) -> int:
    return round(count / ROUNDED_TO) * ROUNDED_TO


def _each_rounded(counts: Array) -> Array:
    return np.array([_rounded(count) for count in counts])


def _rounded_up(share: float) -> float:
    """Round up to a whole percent, or to one digit below that: 0.123 becomes 0.13, and 0.0023 becomes 0.003."""
    step = min(0.01, 10 ** np.floor(np.log10(share)))
    return round(float(np.ceil(share / step) * step), 9)


def _widest_interval(events: _CountRange, others: _CountRange, design_effect: float) -> tuple[float, float]:
    """Return an interval that holds the Clopper-Pearson interval of every pair of counts that the page allows."""
    low, _ = clopper_pearson(events.least / design_effect, (events.least + others.most) / design_effect)
    _, high = clopper_pearson(events.most / design_effect, (events.most + others.least) / design_effect)
    return low, high


def _with_odds_times(share: float, factor: float) -> float:
    return share * factor / (share * factor + 1 - share)


def _coarse_limit(estimate: Estimate) -> Limits | None:
    """Return the nearest coarse step that the whole interval is under, or over."""
    for step in _COARSE_STEPS:
        if estimate.high <= step:
            return Limits(low=None, high=step)
        if estimate.low >= 1 - step:
            return Limits(low=1 - step, high=None)
    return None


def _share_from_f1(f1: float) -> float:
    return f1 / (2 - f1)


def _f1_from_share(share: float) -> float:
    return 2 * share / (1 + share)


class SmallCellSuppression(NumberFormat):
    """`smallest` is the smallest count of patients that a reader may learn."""

    exact = False
    quartile_digits = 0
    # Deciles with few cases are joined, which leaves little but the top one. It holds most cases, so it is split.
    risk_percentiles = (*DECILES, 95, 96, 97, 98, 99)

    def __init__(self, smallest: int) -> None:
        self.smallest = smallest
        # The lowest count that rounds as a shown one does: 13 for 11, as 13 to 17 are all written 15.
        self.fewest = _rounded(smallest) + _SLACK + 1

    def notices(self) -> list[str]:
        return [
            "This page holds no note text or ids. So that no small count of patients can be worked out, counts under "
            f"{self.fewest} are hidden, others are rounded to {ROUNDED_TO}, and rates come from the rounded counts. "
            "A rate that may rest on a small count is given by limits, such as “over 0.9”, which hold its whole "
            "interval, or as “too few”."
        ]

    def count(self, count: float) -> str:
        if count < self.fewest:
            return f"<{self.fewest}"
        return f"{_rounded(count):,}"

    def rate_and_counts(self, estimate: Estimate, digits: int = 2) -> str:
        """Write the rate alone."""
        return self.rate(estimate, digits)

    def share_of_alerts(self, estimate: Estimate) -> str:
        """Write a count, since the share would round the alerts a second way, and the two would narrow each other."""
        if estimate.rows is None:
            return self.rate(estimate)
        return self.count(estimate.rows.events)

    def _count_range(self, rows: Rows, cells: tuple[int, ...]) -> _CountRange:
        """Work out what follows for a sum of cells from the four published counts, each rounded or hidden.

        FN is cases less true positives. 203 cases are published as 205, which is 203 to 207, and 172 true positives
        as 170, which is 168 to 172. So FN is at least 203 - 172 = 31, nearest to 35, and at most 207 - 168 = 39.
        """
        published = PUBLISHED_FROM_CELLS @ rows.cells
        hidden = published < self.fewest
        nearest = _each_rounded(published)
        least = np.where(hidden, 0, nearest - _SLACK)
        most = np.where(hidden, self.fewest - 1, nearest + _SLACK)

        signs = _CELLS_FROM_PUBLISHED[list(cells)].sum(axis=0)
        needs_hidden_count = (hidden & (signs != 0)).any()
        return _CountRange(
            least=max(0, int(signs @ np.where(signs > 0, least, most))),
            nearest=None if needs_hidden_count else int(signs @ nearest),
            most=int(signs @ np.where(signs > 0, most, least)),
        )

    def share(self, estimate: Estimate) -> Shown:
        rows = estimate.rows
        if rows is None:
            return None
        total = self._count_range(rows, rows.event_cells + rows.other_cells)
        if total.least < self.fewest:
            return None

        events = self._count_range(rows, rows.event_cells)
        others = self._count_range(rows, rows.other_cells)
        # Rounded up to a half, the effect says nothing of who returned.
        design_effect = np.ceil(2 * rows.repeats) / 2
        may_be_small = min(events.least, others.least) < self.smallest
        if events.nearest is None or others.nearest is None or may_be_small:
            if rows.weighted:
                return _coarse_limit(estimate)
            return self._limits(events, others, design_effect)

        if rows.weighted:
            # Weights shape this interval, so it is moved as far as the rounding moves the counts' odds.
            true_odds = rows.events / rows.others
            return Estimate(
                value=_with_odds_times(estimate.value, events.nearest / others.nearest / true_odds),
                low=_with_odds_times(estimate.low, events.least / others.most / true_odds),
                high=_with_odds_times(estimate.high, events.most / others.least / true_odds),
            )
        low, high = _widest_interval(events, others, design_effect)
        return Estimate(value=events.nearest / (events.nearest + others.nearest), low=low, high=high)

    def _limits(self, events: _CountRange, others: _CountRange, design_effect: float) -> Limits | None:
        low, high = _widest_interval(events, others, design_effect)
        if high - low > _WIDEST_WORTH_SHOWING:
            return None
        shown_low = round(1 - _rounded_up(1 - low), 9)
        shown_high = _rounded_up(high)
        # An end that rests on a small count says only that the count is small, so it is left off.
        nearer_zero = low < 1 - high
        if nearer_zero and events.least < self.smallest:
            return Limits(low=None, high=shown_high)
        if not nearer_zero and others.least < self.smallest:
            return Limits(low=shown_low, high=None)
        return Limits(low=shown_low, high=shown_high)

    def f1(self, estimate: Estimate) -> Shown:
        """Go by way of the share TP / (TP + FP + FN), which is F1 / (2 - F1)."""
        as_share = estimate._replace(
            value=_share_from_f1(estimate.value),
            low=_share_from_f1(estimate.low),
            high=_share_from_f1(estimate.high),
        )
        shown = self.share(as_share)
        if shown is None:
            return None
        if isinstance(shown, Limits):
            return shown.transformed(_f1_from_share, digits=2)
        return Estimate(
            value=_f1_from_share(shown.value),
            low=_f1_from_share(shown.low),
            high=_f1_from_share(shown.high),
        )

    def difference(self, difference: Estimate, ours: Estimate, theirs: Estimate) -> Shown:
        """Work it out anew from the two shares as the page shows them."""
        our_share = self.share(ours)
        their_share = self.share(theirs)
        if isinstance(our_share, Estimate) and isinstance(their_share, Estimate):
            return newcombe_difference(our_share, their_share)
        return None

    def _curve_points(self, cases: Floats) -> list[int]:
        """Choose points of a curve with many cases above, below and between them. Its last point is added to those.

        `cases` counts those at or above each point. For 1, 2, ... 50, the points chosen have 13, 26 and 50 cases.
        """
        # Where the points stop must not tell more of the total than its rounded value does.
        least_total = _rounded(cases[-1]) - _SLACK
        spacing = max(self.fewest, least_total / _MOST_CURVE_POINTS)
        far_from_both_ends = np.minimum(cases, least_total - cases) >= self.fewest
        points: list[int] = []
        for point in np.flatnonzero(far_from_both_ends).tolist():
            if not points or cases[point] - cases[points[-1]] >= spacing:
                points.append(point)
        return [*points, len(cases) - 1]

    def curve(self, truth: Floats, scores: Floats, weights: Floats) -> Curve:
        """Return a few points from rounded counts, since each step of a whole curve is one patient."""
        weighted = curve(truth, scores, weights)
        unweighted = curve(truth, scores, np.ones(len(truth)))
        points = self._curve_points(unweighted.true_positives)
        cases = unweighted.true_positives[points]
        others = unweighted.false_positives[points]
        # As at a threshold, the alerts are rounded, and the false positives follow from them.
        published_cases = _each_rounded(cases)
        published_others = _each_rounded(cases + others) - published_cases

        # Each row counts at the mean weight of its kind above the point, or at the lightest if there is none.
        case_weights = weighted.true_positives[points] / cases
        lightest = weights[weights > 0].min()
        other_weights = np.where(others > 0, weighted.false_positives[points] / np.maximum(others, 1), lightest)
        return Curve(
            scores=weighted.scores[points],
            true_positives=case_weights * published_cases,
            false_positives=other_weights * published_others,
        )

    def can_draw(self, points: Curve) -> bool:
        """The last point, where everyone is flagged, is never drawn, so there must be another."""
        return len(points.scores) > 1


def numbers_to_share(smallest: int) -> NumberFormat:
    """Return the format of a page that is passed around."""
    return SmallCellSuppression(smallest) if smallest > 1 else NumberFormat()
