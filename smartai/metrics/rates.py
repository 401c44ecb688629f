"""Rates from a confusion matrix, with their intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, overload

import numpy as np
from scipy.special import betaincinv

from smartai.metrics.design import CELL_FLAGS, CELL_TRUTH, Design, UnseenCells
from smartai.metrics.estimate import UNDEFINED, Estimate, Interval, Rows, percentile_estimate
from smartai.metrics.proportions import Proportion, design_effect, fisher_p, largest_design_effect, replicate_p, wilson
from smartai.schema import Array, Floats

TP, FP, FN, TN = range(4)


class Rate(NamedTuple):
    """A rate's two parts, as cells of the matrix."""

    numerator: list[int]
    denominator: list[int]

    @property
    def others(self) -> list[int]:
        """The cells that are in the denominator only."""
        return [cell for cell in self.denominator if cell not in self.numerator]


RATES = {
    "prevalence": Rate([TP, FN], [TP, FP, FN, TN]),
    "alert_rate": Rate([TP, FP], [TP, FP, FN, TN]),
    "accuracy": Rate([TP, TN], [TP, FP, FN, TN]),
    "sensitivity": Rate([TP], [TP, FN]),
    "specificity": Rate([TN], [TN, FP]),
    "ppv": Rate([TP], [TP, FP]),
    "npv": Rate([TN], [TN, FN]),
    "fdr": Rate([FP], [TP, FP]),
    "fpr": Rate([FP], [TN, FP]),
    "for": Rate([FN], [TN, FN]),
    "fnr": Rate([FN], [TP, FN]),
}
# F1 is no share of rows, but it rises and falls with this one.
_BEHIND_F1 = Rate([TP], [TP, FP, FN])


@overload
def ratio(numerator: float, denominator: float) -> float: ...
@overload
def ratio(numerator: Floats, denominator: Floats) -> Floats: ...
def ratio(numerator: Floats | float, denominator: Floats | float) -> Floats | float:
    """The quotient, which is NaN where the denominator is 0."""
    with np.errstate(divide="ignore", invalid="ignore"):
        quotient = np.where(np.asarray(denominator) > 0, np.divide(numerator, denominator), np.nan)
    return quotient[()]  # a plain number, unless arrays were given


def effective_size(weights: Floats) -> float:
    """How many equally weighted rows would say as much as these (Kish's formula).

    >>> effective_size(np.array([1.0, 1, 4]))
    2.0
    """
    return float(weights.sum() ** 2 / (weights**2).sum())


def clopper_pearson(events: float, trials: float) -> Interval:
    """Clopper and Pearson's exact interval. With no event in 70 trials, the true share may still be 5%:

    >>> round(clopper_pearson(0, 70).high, 3)
    0.051
    """
    if not trials:
        return Interval(np.nan, np.nan)
    low = betaincinv(events, trials - events + 1, 0.025) if events > 0 else 0.0
    high = betaincinv(events + 1, trials - events, 0.975) if events < trials else 1.0
    return Interval(float(low), float(high))


def newcombe_difference(ours: Estimate, theirs: Estimate) -> Estimate:
    """The difference of two independent figures, with an interval recovered from theirs (Newcombe's method).

    It is lowest when ours is low and theirs is high. Those distances, here 3 and 4, add as the sides of a right angle:

    >>> float(newcombe_difference(Estimate(50, low=47, high=56), Estimate(30, low=22, high=34)).low)
    15.0
    """
    gap = ours.value - theirs.value
    below = np.hypot(ours.value - ours.low, theirs.high - theirs.value)
    above = np.hypot(ours.high - ours.value, theirs.value - theirs.low)
    return Estimate(gap, low=gap - below, high=gap + above)


def f1(counts: Floats, positive: bool = True) -> Floats:
    """The F1 of the positive class, or else of the negative. The four cells lie along the last axis."""
    hits = counts[..., TP if positive else TN]
    return ratio(2 * hits, 2 * hits + counts[..., FP] + counts[..., FN])


class Difference(NamedTuple):
    """One group's rate less another's, with a two-sided p."""

    estimate: Estimate
    p: float


@dataclass(frozen=True)
class Confusion:
    """A confusion matrix. The last axis of each array has the cells TP, FP, FN and TN.

    `counts` are weighted, and `resampled` has them for each replicate. `by_patient` counts each patient's rows.
    """

    counts: Floats
    resampled: Floats
    unseen: UnseenCells
    by_patient: Array
    weighted: bool

    @cached_property
    def rows(self) -> Array:
        """The unweighted count in each cell."""
        return np.asarray(self.by_patient.sum(axis=0))

    @property
    def case_rows(self) -> int:
        return int(self.rows[TP] + self.rows[FN])

    @property
    def replicates(self) -> Floats:
        """The counts in each replicate, for a figure that rises with right answers and falls with wrong ones."""
        return self.resampled + self.unseen.right_or_wrong

    def patients(self, name: str) -> int:
        """How many patients are in a rate's denominator."""
        return int(np.count_nonzero(self._rows_by_patient(RATES[name].denominator)))

    def rate(self, name: str) -> Estimate:
        """One of `RATES`, with Clopper-Pearson's interval or, under sampling weights, that of the replicates."""
        rate = RATES[name]
        events = float(self.counts[rate.numerator].sum())
        trials = float(self.counts[rate.denominator].sum())
        value = float(ratio(events, trials))
        if self.weighted:
            low, high = percentile_estimate(value, self._rate_replicates(rate)).interval
        else:
            effect = self._design_effect(rate)
            low, high = clopper_pearson(events / effect, trials / effect)
        return Estimate(value, low, high, numerator=events, denominator=trials, rows=self._rows_behind(rate))

    def f1(self) -> Estimate:
        estimate = percentile_estimate(float(f1(self.counts)), f1(self.replicates))
        return estimate._replace(rows=self._rows_behind(_BEHIND_F1))

    def difference(self, reference: "Confusion", name: str) -> Difference:
        """This group's rate less the reference's.

        It has Newcombe's interval and Fisher's test or, under sampling weights, those of the replicates.
        """
        rate = RATES[name]
        ours = self.rate(name)
        theirs = reference.rate(name)
        gap = ours.value - theirs.value
        if np.isnan(gap):
            return Difference(UNDEFINED, p=np.nan)
        if self.weighted:
            our_replicates = self._rate_replicates(rate)
            their_replicates = reference._rate_replicates(rate)
            estimate = percentile_estimate(gap, our_replicates - their_replicates)
            return Difference(estimate, p=replicate_p(our_replicates, their_replicates))
        our_share = Proportion(ours.value, trials=ours.denominator / self._design_effect(rate))
        their_share = Proportion(theirs.value, trials=theirs.denominator / reference._design_effect(rate))
        estimate = newcombe_difference(wilson(our_share), wilson(their_share))
        return Difference(estimate, p=fisher_p(our_share, their_share))

    def _rows_by_patient(self, cells: list[int]) -> Array:
        return np.asarray(self.by_patient[:, cells].sum(axis=1))

    def _design_effect(self, rate: Rate) -> float:
        return design_effect(self._rows_by_patient(rate.numerator), self._rows_by_patient(rate.denominator))

    def _rate_replicates(self, rate: Rate) -> Floats:
        """The rate in each replicate, with one unseen row that either raises or lowers it."""
        unseen_event = np.where(self.unseen.raised, self.unseen.heaviest_of(rate.numerator), 0)
        unseen_other = np.where(self.unseen.raised, 0, self.unseen.heaviest_of(rate.others))
        events: Floats = self.resampled[:, rate.numerator].sum(axis=1) + unseen_event
        others: Floats = self.resampled[:, rate.others].sum(axis=1) + unseen_other
        return ratio(events, events + others)

    def _rows_behind(self, rate: Rate) -> Rows:
        return Rows(
            cells=tuple(self.rows.tolist()),
            event_cells=tuple(rate.numerator),
            other_cells=tuple(rate.others),
            weighted=self.weighted,
            repeats=largest_design_effect(self._rows_by_patient(rate.denominator)),
        )


def _in_cells(truth: Floats, flags: Floats) -> Array:
    """For each row, whether it is in each of the four cells. A row with a NaN is in none."""
    cells = zip(CELL_TRUTH, CELL_FLAGS, strict=True)
    return np.stack([(truth == cell_truth) & (flags == cell_flag) for cell_truth, cell_flag in cells], axis=-1)


def _unanswered_counts(truth: Floats, flags: Floats, design: Design, group: Array) -> Floats:
    """For each replicate, what the group's rows in strata with no answer add to each cell."""
    unanswered = design.unanswered(truth, group)
    in_cells = _in_cells(unanswered.truth, flags[unanswered.like])
    return np.asarray((in_cells * unanswered.weights[..., None]).sum(axis=1))


def _counts_by_patient(in_cells: Array, patient: Array) -> Array:
    """A line for each patient who has a row in some cell."""
    counts = np.column_stack([np.bincount(patient, in_cell) for in_cell in in_cells.T]).astype(int)
    return np.asarray(counts[counts.any(axis=1)])


def confusions(truth: Floats, flags: Floats, design: Design, groups: Sequence[Array]) -> list[Confusion]:
    """A matrix for each group of rows, which is given as a mask."""
    weights = design.weights(truth)
    in_cells = _in_cells(truth, flags)
    cells_by_group = [in_cells & group[:, None] for group in groups]
    # One pass over the replicates serves every group.
    sums_by_group = np.split(design.sums(np.hstack(cells_by_group), truth), len(groups), axis=1)
    return [
        Confusion(
            counts=weights @ cells_by_group[number],
            resampled=sums_by_group[number] + _unanswered_counts(truth, flags, design, group),
            unseen=design.unseen_cells(truth, flagged=flags == 1, stream=number),
            by_patient=_counts_by_patient(cells_by_group[number], design.bootstrap.patient),
            weighted=design.strata is not None,
        )
        for number, group in enumerate(groups)
    ]


def confusion(truth: Floats, flags: Floats, design: Design) -> Confusion:
    """The matrix of all the rows."""
    (matrix,) = confusions(truth, flags, design, groups=[np.ones(len(truth), bool)])
    return matrix
