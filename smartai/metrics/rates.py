"""Rates from a confusion matrix, with their intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import betaincinv

from smartai.metrics.design import Design, UnseenCells
from smartai.metrics.estimate import UNDEFINED, Estimate, Rows, percentile_estimate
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
# Up to this design effect, Clopper-Pearson's own caution covers for patients who have several encounters.
_HARMLESS_DESIGN_EFFECT = 1.25


def ratio(numerator: Any, denominator: Any) -> Any:
    """NaN where the denominator is 0."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(np.asarray(denominator) > 0, np.divide(numerator, denominator), np.nan)[()]


def effective_size(weights: Floats) -> float:
    """How many equally weighted rows would say as much as these (Kish's formula)."""
    return float(weights.sum() ** 2 / (weights**2).sum())


def clopper_pearson(events: float, trials: float) -> tuple[float, float]:
    if not trials:
        return np.nan, np.nan
    low = betaincinv(events, trials - events + 1, 0.025) if events > 0 else 0.0
    high = betaincinv(events + 1, trials - events, 0.975) if events < trials else 1.0
    return float(low), float(high)


def _wilson(share: float, trials: float) -> Estimate:
    centre = share + Z_95**2 / (2 * trials)
    spread = Z_95 * np.sqrt(share * (1 - share) / trials + Z_95**2 / (4 * trials**2))
    scale = 1 + Z_95**2 / trials
    return Estimate(share, (centre - spread) / scale, (centre + spread) / scale)


def difference_of(ours: Estimate, theirs: Estimate) -> Estimate:
    """The difference of two independent figures, with an interval recovered from theirs (Newcombe's method)."""
    gap = ours.value - theirs.value
    below = np.hypot(ours.value - ours.low, theirs.high - theirs.value)
    above = np.hypot(ours.high - ours.value, theirs.value - theirs.low)
    return Estimate(gap, gap - below, gap + above)


def cells(truth: Floats, flags: Floats) -> Array:
    """For each row, which of the four cells it is in. A row with a NaN is in none."""
    return np.stack([(truth == t) & (flags == f) for t, f in ((1, 1), (0, 1), (1, 0), (0, 0))], axis=-1)


def f1(counts: Floats, positive: bool = True) -> Any:
    hits = counts[..., TP if positive else TN]
    return ratio(2 * hits, 2 * hits + counts[..., FP] + counts[..., FN])


def _two_sided_p(ours: Floats, theirs: Floats) -> float:
    """From every pair of one replicate of ours and one of theirs, which resolves far smaller p than the replicates."""
    ours, theirs = ours[np.isfinite(ours)], np.sort(theirs[np.isfinite(theirs)])
    pairs = len(ours) * len(theirs)
    theirs_at_most = np.searchsorted(theirs, ours, "right").sum()
    theirs_at_least = pairs - np.searchsorted(theirs, ours, "left").sum()
    return float(min(1, 2 * (min(theirs_at_most, theirs_at_least) + 1) / (pairs + 1)))


@dataclass(frozen=True)
class Confusion:
    """`counts` are weighted, and `resampled` are the same in each replicate. `by_patient` counts each one's rows."""

    counts: Floats
    resampled: Floats
    unseen: UnseenCells
    by_patient: Array
    weighted: bool

    @cached_property
    def rows(self) -> Array:
        return np.asarray(self.by_patient.sum(axis=0))

    @property
    def replicates(self) -> Floats:
        """The counts in each replicate, for a figure that rises with right answers and falls with wrong ones."""
        return self.resampled + self.unseen.right_or_wrong

    def patients(self, name: str) -> int:
        """How many patients are in a rate's denominator."""
        return int(self.by_patient[:, RATES[name][1]].any(axis=1).sum())

    def _design_effect(self, above: list[int], below: list[int]) -> float:
        """How many of a rate's rows say as much as one independent row, where patients have several."""
        events, trials = (self.by_patient[:, part].sum(axis=1) for part in (above, below))
        if not trials.any():
            return 1.0
        share = events.sum() / trials.sum()
        if 0 < share < 1:
            effect = ((events - share * trials) ** 2).sum() / (trials.sum() * share * (1 - share))
        else:
            # With no event to compare, a patient's rows are taken to say the same thing.
            effect = (trials**2).sum() / trials.sum()
        return float(effect) if effect > _HARMLESS_DESIGN_EFFECT else 1.0

    def _resampled(self, name: str) -> Floats:
        above, below = RATES[name]
        rest = [cell for cell in below if cell not in above]
        weights, heaviest, heads = self.unseen
        raising, lowering = (weights[:, part[np.argmax(heaviest[part])]] for part in (above, rest))
        events = self.resampled[:, above].sum(axis=1) + np.where(heads, raising, 0)
        others = self.resampled[:, rest].sum(axis=1) + np.where(heads, 0, lowering)
        return np.asarray(ratio(events, events + others))

    def _rows(self, events: list[int], all_cells: list[int]) -> Rows:
        others = tuple(cell for cell in all_cells if cell not in events)
        return Rows(tuple(self.rows.tolist()), tuple(events), others, self.weighted, self._design_effect([], all_cells))

    def rate(self, name: str) -> Estimate:
        """With Clopper-Pearson's interval or, under sampling weights, that of the replicates."""
        above, below = (float(self.counts[part].sum()) for part in RATES[name])
        value = float(ratio(above, below))
        if self.weighted:
            low, high = percentile_estimate(value, self._resampled(name))[1:3]
        else:
            effect = self._design_effect(*RATES[name])
            low, high = clopper_pearson(above / effect, below / effect)
        return Estimate(value, low, high, above, below, self._rows(*RATES[name]))

    def f1(self) -> Estimate:
        estimate = percentile_estimate(float(f1(self.counts)), f1(self.replicates))
        return estimate._replace(rows=self._rows([TP], [TP, FP, FN]))

    def difference(self, reference: "Confusion", name: str) -> tuple[Estimate, float]:
        """This group's rate less the reference's, and a two-sided p.

        Newcombe's interval and Fisher's test; under sampling weights, those of the replicates.
        """
        ours, theirs = self.rate(name), reference.rate(name)
        gap = ours.value - theirs.value
        if np.isnan(gap):
            return UNDEFINED, np.nan
        if self.weighted:
            our_replicates, their_replicates = self._resampled(name), reference._resampled(name)
            estimate = percentile_estimate(gap, our_replicates - their_replicates)
            return estimate, _two_sided_p(our_replicates, their_replicates)
        from scipy.stats import fisher_exact

        our_trials = ours.denominator / self._design_effect(*RATES[name])
        their_trials = theirs.denominator / reference._design_effect(*RATES[name])
        table = [
            [round(share * trials), round((1 - share) * trials)]
            for share, trials in ((ours.value, our_trials), (theirs.value, their_trials))
        ]
        estimate = difference_of(_wilson(ours.value, our_trials), _wilson(theirs.value, their_trials))
        return estimate, float(fisher_exact(table).pvalue)


def confusions(truth: Floats, flags: Floats, design: Design, groups: Sequence[Array]) -> list[Confusion]:
    """One for each group of rows, given as masks."""
    weights = design.weights(truth)
    cell_of_row = cells(truth, flags)
    members = [cell_of_row & mask[:, None] for mask in groups]
    resampled = np.split(design.sums(np.hstack(members), truth), len(groups), axis=1)
    patient = design.bootstrap.patient
    result = []
    for number, (mask, member) in enumerate(zip(groups, members, strict=True)):
        blank = design.unanswered(truth, mask)
        sums = resampled[number] + (cells(blank.truth, flags[blank.like]) * blank.weights[..., None]).sum(axis=1)
        unseen = design.unseen_cells(truth, flags == 1, stream=number)
        by_patient = np.column_stack([np.bincount(patient, column) for column in member.T]).astype(int)
        by_patient = by_patient[by_patient.any(axis=1)]
        result.append(Confusion(weights @ member, sums, unseen, by_patient, weighted=design.strata is not None))
    return result


def confusion(truth: Floats, flags: Floats, design: Design) -> Confusion:
    """Of all the rows."""
    return confusions(truth, flags, design, [np.ones(len(truth), bool)])[0]
