"""A figure with its 95% interval."""

from typing import NamedTuple

import numpy as np

from smartai.schema import Floats

# An interval is left blank where the figure is undefined in more replicates than this.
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
        """As a prevalence: the events are cases, and nobody is flagged."""
        return cls((0, 0, events, others), (0, 2), (1, 3), weighted)

    @property
    def events(self) -> int:
        return sum(self.cells[cell] for cell in self.event_cells)

    @property
    def others(self) -> int:
        return sum(self.cells[cell] for cell in self.other_cells)


class Estimate(NamedTuple):
    """NaN is undefined. Only a share has `rows`, from which a page that hides small counts can tell what to hide."""

    value: float
    low: float = np.nan
    high: float = np.nan
    numerator: float = np.nan
    denominator: float = np.nan
    rows: Rows | None = None

    def times(self, factor: float) -> "Estimate":
        return self._replace(value=self.value * factor, low=self.low * factor, high=self.high * factor)

    def reciprocal(self) -> "Estimate":
        value, low, high = (1 / number if number > 0 else np.nan for number in (self.value, self.high, self.low))
        return Estimate(value, low, high, self.denominator, self.numerator)


UNDEFINED = Estimate(np.nan)


def percentile_estimate(value: float, replicates: Floats) -> Estimate:
    """The middle 95% of the replicates, stretched if need be to hold the value itself."""
    defined = replicates[np.isfinite(replicates)]
    if np.isnan(value) or len(defined) < (1 - _MOST_UNDEFINED) * len(replicates):
        return Estimate(value)
    low, high = np.percentile(defined, [2.5, 97.5])
    return Estimate(value, min(low, value), max(high, value))


def from_replicates(values: Floats) -> Estimate:
    """From the cohort's value followed by the replicates'."""
    return percentile_estimate(float(values[0]), values[1:])
