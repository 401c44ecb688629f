"""How much a proportion's rows say, and tests of whether two proportions differ."""

from typing import NamedTuple

import numpy as np

from smartai.metrics.estimate import Estimate
from smartai.schema import Array, Floats

Z_95 = 1.959963984540054
# Up to this design effect, Clopper-Pearson's own caution covers for patients who have several encounters.
_HARMLESS_DESIGN_EFFECT = 1.25


class Proportion(NamedTuple):
    """`trials` is the effective number, which need not be whole."""

    share: float
    trials: float

    @property
    def whole_counts(self) -> list[int]:
        """The events and the others, rounded."""
        return [round(self.share * self.trials), round((1 - self.share) * self.trials)]


def design_effect(events: Array, trials: Array) -> float:
    """How many rows say as much as one independent row, given each patient's `events` and `trials`.

    It is the proportion's variance between patients over its binomial variance. Two patients who each give the same
    answer three times say as much as two rows:

    >>> design_effect(events=np.array([3, 0]), trials=np.array([3, 3]))
    3.0
    """
    if not 0 < events.sum() < trials.sum():
        # With no event to compare, a patient's rows are taken to say the same thing.
        return largest_design_effect(trials)
    share = events.sum() / trials.sum()
    between_patients = ((events - share * trials) ** 2).sum()
    binomial = trials.sum() * share * (1 - share)
    return _unless_harmless(between_patients / binomial)


def largest_design_effect(trials: Array) -> float:
    """The design effect if all of each patient's rows say the same thing."""
    if not trials.any():
        return 1.0
    return _unless_harmless((trials**2).sum() / trials.sum())


def _unless_harmless(effect: float) -> float:
    return float(effect) if effect > _HARMLESS_DESIGN_EFFECT else 1.0


def wilson(proportion: Proportion) -> Estimate:
    """Wilson's score interval, from which Newcombe's for a difference is made.

    >>> np.round(wilson(Proportion(share=0.2, trials=10)).interval, 2).tolist()
    [0.06, 0.51]
    """
    share, trials = proportion
    centre = share + Z_95**2 / (2 * trials)
    spread = Z_95 * np.sqrt(share * (1 - share) / trials + Z_95**2 / (4 * trials**2))
    scale = 1 + Z_95**2 / trials
    return Estimate(share, low=(centre - spread) / scale, high=(centre + spread) / scale)


def fisher_p(ours: Proportion, theirs: Proportion) -> float:
    """The two-sided p of Fisher's exact test."""
    from scipy.stats import fisher_exact

    return float(fisher_exact([ours.whole_counts, theirs.whole_counts]).pvalue)


def replicate_p(ours: Floats, theirs: Floats) -> float:
    """A two-sided p for the difference of two independent figures, from their replicates.

    It takes every pair of one of ours and one of theirs, which resolves a far smaller p than the replicates alone.
    Here theirs is the higher in one pair of nine, so p is 2 (1 + 1) / (9 + 1):

    >>> replicate_p(ours=np.array([3.0, 5, 6]), theirs=np.array([1.0, 2, 4]))
    0.4
    """
    ours = ours[np.isfinite(ours)]
    theirs = np.sort(theirs[np.isfinite(theirs)])
    pairs = len(ours) * len(theirs)
    theirs_at_most = np.searchsorted(theirs, ours, "right").sum()
    theirs_at_least = pairs - np.searchsorted(theirs, ours, "left").sum()
    rarer_side = min(theirs_at_most, theirs_at_least)
    return float(min(1, 2 * (rarer_side + 1) / (pairs + 1)))
