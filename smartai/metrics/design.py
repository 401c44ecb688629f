"""How a cohort's rows were drawn, and so how far a figure made from them can be from the truth.

Resampling alone cannot show what a sample did not see. If 70 charts stand for 13,000 encounters and none of them is a
case, no replicate has a case there either, although the 13,000 may hold 500. So each replicate also gets rows that
the sample may have missed, each as heavy as such a row could be. In half of the replicates they make the figure
better, and in the others worse. For a plain proportion this gives Lancaster's mid-p interval, and for a weighted sum
the mid-p form of Fay and Feuer's gamma interval.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from scipy import sparse

from smartai.metrics.resampling import Bootstrap
from smartai.schema import Array, Floats

# Holding a small stratum's total fixed understates its spread. The unseen rows make up for a few such, not for many.
_SMALL_STRATUM = 10
_MOST_SMALL_STRATA = 12
# What holds for the rows of each cell, in the order TP, FP, FN, TN.
CELL_TRUTH = (1.0, 0.0, 1.0, 0.0)
CELL_FLAGS = (1.0, 1.0, 0.0, 0.0)
_CELL_IS_RIGHT = np.equal(CELL_TRUTH, CELL_FLAGS)


class _Stream(IntEnum):
    """Each use of chance has a stream of its own, so that asking for one figure changes no other."""

    STRATUM_SIZES = 0
    UNSEEN_WEIGHTS = 1
    UNANSWERED_LABELS = 2
    UNSEEN_SCORES = 3


class Strata(NamedTuple):
    """A stratified sample. A row stands for `weights` encounters of the stratum numbered `of_row`.

    `totals_known` is false for a part of a sample, whose weights no longer add up to the strata's true sizes.
    `flaggable` marks the rows whose stratum can hold a flagged encounter.
    """

    of_row: Array
    weights: Floats
    totals_known: bool
    flaggable: Array


class UnseenCells(NamedTuple):
    """For each replicate, the weight of a missed true positive, false positive, false negative and true negative.

    `heaviest` is, for each of those cells, the weight of the heaviest row that could fall in it. A figure takes the
    rows that raise it in the replicates that are `raised`, and those that lower it in the others.
    """

    weights: Floats
    heaviest: Floats
    raised: Array

    @property
    def right_or_wrong(self) -> Floats:
        """The weights of the two rows that a model gets right, or else of the two that it gets wrong."""
        taken = self.raised[:, None] == _CELL_IS_RIGHT
        return np.where(taken, self.weights, 0.0)

    def heaviest_of(self, cells: list[int]) -> Floats:
        """For each replicate, the missed weight in whichever of these cells could hide the heaviest row."""
        cell = cells[np.argmax(self.heaviest[cells])]
        return self.weights[:, cell]


class Unseen(NamedTuple):
    """Rows that a sample may have missed, a line for each replicate. Each scores as the row `like` does."""

    like: Array
    truth: Floats
    weights: Floats


@dataclass(frozen=True)
class Design:
    """Without `strata`, every row counts once and a blank label leaves its row out."""

    bootstrap: Bootstrap
    strata: Strata | None = None

    def for_other_flags(self) -> "Design":
        """The design for flags that played no part in drawing the sample, and so may fall in any stratum."""
        if self.strata is None:
            return self
        every_row = np.ones(len(self.strata.weights), bool)
        return replace(self, strata=self.strata._replace(flaggable=every_row))

    def weights(self, truth: Floats) -> Floats:
        return answer_weights(self.strata, truth)

    def replicate_weights(self, truth: Floats) -> Iterator[Array]:
        """Blocks of replicates, each with a weight for every row. Callers leave out the rows with a blank label."""
        if self.strata is None:
            return self.bootstrap.blocks()
        return self._stratified_blocks(self.strata, self.weights(truth))

    def _stratified_blocks(self, strata: Strata, weights: Floats) -> Iterator[Array]:
        """The bootstrap's multipliers times the weights, with each stratum of known size scaled back to that size.

        A stratum's size was counted, not sampled. It varies only as it would in another cohort as large, which for
        10,000 encounters is by about 100. Its two charts share that total in any way at all:

        >>> strata = Strata(np.array([0, 0]), np.array([5000.0, 5000]), True, np.ones(2, bool))
        >>> design = Design(Bootstrap(np.arange(2), replicates=3), strata)
        >>> next(design.replicate_weights(truth=np.ones(2))).round().tolist()
        [[7929.0, 2084.0], [1198.0, 8866.0], [6975.0, 2971.0]]
        """
        known = _strata_of_known_size(strata, weights)
        rows = np.arange(len(weights))
        weights_by_stratum = sparse.csr_array((weights, (strata.of_row, rows)), dtype=np.float32)[known]
        # Weights that were scaled down still stand for one encounter each, or more.
        encounter_weight = weights[weights > 0].min(initial=1)
        encounters = weights_by_stratum.sum(axis=1) / encounter_weight
        random = self._random(_Stream.STRATUM_SIZES)
        for block in self.bootstrap.blocks():
            wanted_sizes = encounter_weight * random.gamma(encounters, size=(len(block), len(known)))
            drawn_sizes = (weights_by_stratum @ block.T).T
            scales = np.ones((len(block), strata.of_row.max() + 1), np.float32)
            scales[:, known] = wanted_sizes / drawn_sizes
            replicates = np.ascontiguousarray(scales.T)[strata.of_row].T  # laid out in memory as the block is
            replicates *= block
            replicates *= weights.astype(np.float32)
            yield replicates

    def sums(self, values: Floats, truth: Floats) -> Floats:
        """The weighted sum of each column of `values` in each replicate."""
        columns = values.astype(np.float32)
        return np.concatenate([block @ columns for block in self.replicate_weights(truth)]).astype(float)

    def unseen_cells(self, truth: Floats, flagged: Array, stream: int = 0) -> UnseenCells:
        """The rows that the sample may have missed, for a figure that is made from a confusion matrix.

        Figures that are to be independent of each other, as two subgroups' are, take different streams.
        """
        weights = self.weights(truth)
        heaviest_row = weights.max(initial=0)
        heaviest_flagged = heaviest_row
        if self.strata is not None:
            heaviest_flagged = weights[self.strata.flaggable | flagged].max(initial=0)
        heaviest = np.where(CELL_FLAGS, heaviest_flagged, heaviest_row)
        random = self._random(_Stream.UNSEEN_WEIGHTS, stream)
        multipliers = random.standard_exponential((self.bootstrap.replicates, len(heaviest)))
        raised = random.random(self.bootstrap.replicates) < 0.5
        return UnseenCells(weights=multipliers * heaviest, heaviest=heaviest, raised=raised)

    def unanswered(self, truth: Floats, scored: Array) -> Unseen:
        """The `scored` rows of strata with no answer at all. In a replicate, they are all cases or none is."""
        rows = np.flatnonzero(unanswered_rows(self.strata, truth) & scored)
        weights = np.zeros(0) if self.strata is None else self.strata.weights[rows]
        all_cases = self._random(_Stream.UNANSWERED_LABELS).integers(2, size=(self.bootstrap.replicates, 1))
        shape = (self.bootstrap.replicates, len(rows))
        return Unseen(
            like=np.broadcast_to(rows, shape),
            truth=np.broadcast_to(all_cases.astype(float), shape),
            weights=np.broadcast_to(weights, shape),
        )

    def unseen(self, truth: Floats, scored: Array) -> Unseen:
        """The rows that the sample may have missed, for a figure that is made from scores.

        There is one for each cell: a case and a non-case that score like a case, and then a case and a non-case that
        score like a non-case. The unanswered rows follow.
        """
        missed_truth = np.tile(CELL_TRUTH, (self.bootstrap.replicates, 1))
        missed_weights = self.unseen_cells(truth, flagged=np.zeros(len(truth), bool)).right_or_wrong
        unanswered = self.unanswered(truth, scored)
        return Unseen(
            like=np.hstack([self._rows_to_score_like(truth, scored), unanswered.like]),
            truth=np.hstack([missed_truth, unanswered.truth]),
            weights=np.hstack([missed_weights, unanswered.weights]),
        )

    def _rows_to_score_like(self, truth: Floats, scored: Array) -> Array:
        """For each replicate, a row drawn by weight for each cell: a case for TP and FP, and a non-case otherwise."""
        random = self._random(_Stream.UNSEEN_SCORES)
        weights = self.weights(truth)
        usable = scored & ~np.isnan(truth)
        # Rows are taken in their patients' order, so that the order of a file changes nothing.
        order = np.argsort(self.bootstrap.patient, kind="stable")
        answered = order[usable[order]]
        drawn = []
        for flag in CELL_FLAGS:
            rows = answered[truth[answered] == flag]
            if not len(rows):
                rows = answered
            drawn.append(random.choice(rows, self.bootstrap.replicates, p=weights[rows] / weights[rows].sum()))
        return np.column_stack(drawn)

    def _random(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self.bootstrap.seed, *stream])


def answer_weights(strata: Strata | None, truth: Floats) -> Floats:
    """Each row's weight for one label. The answered rows of a stratum share the weight of its blank ones.

    >>> strata = Strata(np.array([0, 0, 0, 1]), np.array([10.0, 10, 10, 2]), True, np.ones(4, bool))
    >>> answer_weights(strata, truth=np.array([1, 0, np.nan, 1])).tolist()
    [15.0, 15.0, 0.0, 2.0]
    """
    answered = ~np.isnan(truth)
    if strata is None:
        return answered.astype(float)
    answered_weights = np.where(answered, strata.weights, 0.0)
    whole = np.bincount(strata.of_row, strata.weights)
    with_answer = np.bincount(strata.of_row, answered_weights)
    growth = np.divide(whole, with_answer, out=np.zeros(len(whole)), where=with_answer > 0)
    return np.asarray(answered_weights * growth[strata.of_row])


def unanswered_rows(strata: Strata | None, truth: Floats) -> Array:
    """The rows of strata in which every answer is blank. A label that nobody answered has none."""
    answered = ~np.isnan(truth)
    if strata is None or not answered.any():
        return np.zeros(len(truth), bool)
    answers = np.bincount(strata.of_row, answered)
    return np.asarray(answers[strata.of_row] == 0)


def _strata_of_known_size(strata: Strata, weights: Floats) -> Array:
    """The numbers of the strata whose totals the replicates keep."""
    if not strata.totals_known:
        return np.zeros(0, int)
    answers = np.bincount(strata.of_row, weights > 0)
    small_strata = (answers < _SMALL_STRATUM).sum()
    fewest_answers = 2 if small_strata <= _MOST_SMALL_STRATA else _SMALL_STRATUM
    return np.flatnonzero(answers >= fewest_answers)
