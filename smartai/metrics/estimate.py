"""A figure with its 95% interval."""

from typing import NamedTuple

import numpy as np

from smartai.schema import Floats

# An interval is left blank where the figure is undefined in a larger share of the replicates than this.
_MOST_UNDEFINED = 0.5


class Rows(NamedTuple):
    """The rows behind a share, unweighted: the cells TP, FP, FN and TN, and which of them are its two parts.

    A sensitivity's `event_cells` are TP alone, and its `other_cells` FN. `repeats` is the most that returning
    patients could raise the share's variance. It does not depend on the events, and so gives none away.
    """

    cells: tuple[int, ...]
    event_cells: tuple[int, ...]
    other_cells: tuple[int, ...]
    weighted: bool
    repeats: float = 1.0

    @classmethod
    def of_two_counts(cls, events: int, others: int, weighted: bool) -> "Rows":
        """The rows of a prevalence where nobody is flagged, so that the events are FN and the others TN."""
        return cls(cells=(0, 0, events, others), event_cells=(0, 2), other_cells=(1, 3), weighted=weighted)

    @property
    def events(self) -> int:
        return sum(self.cells[cell] for cell in self.event_cells)

    @property
    def others(self) -> int:
        return sum(self.cells[cell] for cell in self.other_cells)


class Interval(NamedTuple):
    low: float
    high: float


class Estimate(NamedTuple):
    """NaN is undefined. Only a share has `rows`, from which a page that hides small counts can tell what to hide."""

    value: float
    low: float = np.nan
    high: float = np.nan
    numerator: float = np.nan
    denominator: float = np.nan
    rows: Rows | None = None

    @property
    def interval(self) -> Interval:
        return Interval(self.low, self.high)

    def times(self, factor: float) -> "Estimate":
        return self._replace(value=self.value * factor, low=self.low * factor, high=self.high * factor)

    def reciprocal(self) -> "Estimate":
        """One over the figure, which swaps the ends of its interval."""
        return Estimate(
            value=_one_over(self.value),
            low=_one_over(self.high),
            high=_one_over(self.low),
            numerator=self.denominator,
            denominator=self.numerator,
        )


UNDEFINED = Estimate(np.nan)


def _one_over(number: float) -> float:
    return 1 / number if number > 0 else np.nan


def percentile_estimate(value: float, replicates: Floats) -> Estimate:
    """The value with the middle 95% of its replicates, stretched if need be to hold the value itself."""
    defined = replicates[np.isfinite(replicates)]
    if np.isnan(value) or len(defined) < (1 - _MOST_UNDEFINED) * len(replicates):
        return Estimate(value)
    low, high = np.percentile(defined, [2.5, 97.5])
    return Estimate(value, low=min(low, value), high=max(high, value))


def from_replicates(values: Floats) -> Estimate:
    """The same, for an array that has the cohort's value first and the replicates' after it."""
    return percentile_estimate(float(values[0]), replicates=values[1:])
