"""Numbers for a page that is passed around, from which no small count of patients can be worked out.

Hiding a count is not enough. A rate with its exact interval gives both of its counts, and a total less the other rows
gives the hidden one. So a share is worked out anew from rounded counts, and says nothing that they do not.

Counts are hidden a little past the smallest that may be known: up to 12 for the default of 11. A reader who narrows
a hidden count to the top of its range then learns a 12, and not a 10.
"""

import numpy as np

from smartai.metrics.estimate import Estimate
from smartai.metrics.ranking import Curve, curve
from smartai.metrics.rates import clopper_pearson
from smartai.reports.numbers import Bound, Numbers, Shown
from smartai.schema import Floats

ROUNDED_TO = 5
_SLACK = ROUNDED_TO // 2
# So far apart that the step which a weighted interval ends on cannot single out a count.
_LADDER = (0.001, 0.01, 0.05, 0.2, 0.5)
_MOST_CURVE_POINTS = 25


def rounded(count: float) -> int:
    return round(count / ROUNDED_TO) * ROUNDED_TO


def _odds(part: float, total: float) -> float:
    return part / (total - part)


def _with_odds_times(share: float, factor: float) -> float:
    return share * factor / (share * factor + 1 - share)


def _mirrored(estimate: Estimate) -> Estimate:
    return Estimate(1 - estimate.value, 1 - estimate.high, 1 - estimate.low)


class SmallCellSuppression(Numbers):
    exact = False

    def __init__(self, smallest: int) -> None:
        self.smallest = smallest
        # The lowest count that rounds as a shown one does: 13 for 11, as 13 to 17 are all written 15.
        self.fewest = rounded(smallest) + _SLACK + 1

    def count(self, count: float) -> str:
        return f"<{self.fewest}" if count < self.fewest else f"{rounded(count):,}"

    def share(self, estimate: Estimate) -> Shown:
        """This tells a reader the rounded total and the rounded smaller part. 31 of 203 is shown as 30 of 205 is."""
        if estimate.rows is None:
            return None
        events, others, binomial = estimate.rows
        if events <= others:
            return self._smaller_share(estimate, events, events + others, binomial)
        shown = self._smaller_share(_mirrored(estimate), others, events + others, binomial)
        if isinstance(shown, Bound):
            return Bound("over", round(1 - shown.limit, 6))
        return shown and _mirrored(shown)

    def _smaller_share(self, estimate: Estimate, part: int, total: int, binomial: bool) -> Shown:
        shown_part, shown_total = rounded(part), rounded(total)
        if part < self.fewest:
            return self._upper_bound(estimate, shown_total - _SLACK, binomial)
        # The interval holds that of every pair of counts that round as these do.
        lowest, highest = (shown_part - _SLACK, shown_total + _SLACK), (shown_part + _SLACK, shown_total - _SLACK)
        if binomial:
            return Estimate(shown_part / shown_total, clopper_pearson(*lowest)[0], clopper_pearson(*highest)[1])
        factors = [_odds(*counts) / _odds(part, total) for counts in ((shown_part, shown_total), lowest, highest)]
        value, low, high = map(_with_odds_times, estimate[:3], factors)
        return Estimate(value, low, high)

    def _upper_bound(self, estimate: Estimate, least_total: int, binomial: bool) -> Bound | None:
        if least_total < 2 * self.fewest:
            return None
        if not binomial:
            return next((Bound("under", step) for step in _LADDER if estimate.high <= step), None)
        high = clopper_pearson(self.fewest - 1, least_total)[1]
        step = min(0.01, 10 ** np.floor(np.log10(high)))
        return Bound("under", round(float(np.ceil(high / step) * step), 6))

    def test_of_counts(self, p: float) -> str:
        """An exact p would pick out one table from those that fit the rounded counts."""
        return "" if np.isnan(p) else "<0.05" if p < 0.05 else "≥0.05"

    def curve(self, truth: Floats, scores: Floats, weights: Floats) -> Curve:
        """A few points from rounded counts. Each step of a whole curve is one patient."""
        weighted, rows = curve(truth, scores, weights), curve(truth, scores, np.ones(len(truth)))
        cases, others = rows.true_positives, rows.false_positives
        shown = np.minimum.reduce([cases, cases[-1] - cases, others, others[-1] - others]) >= self.fewest
        apart = max(self.fewest, cases[-1] / _MOST_CURVE_POINTS)
        points: list[int] = []
        for point in np.flatnonzero(shown).tolist():
            if not points or cases[point] - cases[points[-1]] >= apart:
                points.append(point)
        points.append(len(cases) - 1)
        true, false = (
            totals[points] / counts[points] * [rounded(count) for count in counts[points]]
            for totals, counts in ((weighted.true_positives, cases), (weighted.false_positives, others))
        )
        return Curve(weighted.scores[points], true, false)


def numbers_to_share(smallest: int) -> Numbers:
    return SmallCellSuppression(smallest) if smallest > 1 else Numbers()
