"""How a cohort's rows were drawn, and so how far a figure made from them can be from the truth.

Resampling alone cannot show what a sample did not see. If 70 charts stand for 13,000 encounters and none of them is a
case, no replicate has a case there either, although the 13,000 may hold 500. So each replicate also gets rows that
the sample may have missed, each as heavy as such a row could be. In half of the replicates they make the figure
better, and in the others worse. For a plain proportion this gives Lancaster's mid-p interval, and for a weighted sum
the mid-p form of Fay and Feuer's gamma interval.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from smartai.metrics.resampling import Bootstrap
from smartai.schema import Array, Floats

# Holding a small stratum's total fixed understates its spread. The unseen rows make up for a few such, not for many.
_SMALL_STRATUM, _MOST_SMALL_STRATA = 10, 12
# Each use of chance has a stream of its own, so that asking for one figure changes no other.
_STRATUM_SIZES, _UNSEEN_WEIGHTS, _UNANSWERED_LABELS, _UNSEEN_SCORES = range(4)
# Of the cells TP, FP, FN and TN, those that a model gets right.
_RIGHT = (True, False, False, True)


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

    A figure takes the rows that raise it where `heads` is true, and those that lower it elsewhere.
    """

    weights: Floats
    heaviest: Floats
    heads: Array

    @property
    def right_or_wrong(self) -> Floats:
        """The two rows that a model gets right, or else the two that it gets wrong."""
        return np.asarray(self.weights * (self.heads[:, None] == _RIGHT))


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
        return replace(self, strata=self.strata._replace(flaggable=np.ones(len(self.strata.weights), bool)))

    def weights(self, truth: Floats) -> Floats:
        return answer_weights(self.strata, truth)

    def replicate_weights(self, truth: Floats) -> Iterator[Array]:
        """Blocks of replicates, each with a weight for every row. Callers leave out the rows with a blank label."""
        if self.strata is None:
            yield from self.bootstrap.blocks()
            return
        weights = self.weights(truth)
        of_row = self.strata.of_row
        fixed = _strata_of_known_size(self.strata, weights)
        by_stratum = sparse.csr_array((weights, (of_row, np.arange(len(of_row)))), dtype=np.float32)[fixed]
        # Weights that were scaled down still stand for one encounter each, or more.
        lightest = weights[weights > 0].min(initial=1)
        random = self._random(_STRATUM_SIZES)
        for block in self.bootstrap.blocks():
            # A stratum's size was counted, not sampled. It varies only as it would in another cohort as large.
            sizes = lightest * random.gamma(by_stratum.sum(axis=1) / lightest, size=(len(block), len(fixed)))
            scales = np.ones((len(block), of_row.max() + 1), np.float32)
            scales[:, fixed] = sizes / (by_stratum @ block.T).T
            replicates = np.ascontiguousarray(scales.T)[of_row].T  # laid out in memory as the block is
            replicates *= block
            replicates *= weights.astype(np.float32)
            yield replicates

    def sums(self, values: Floats, truth: Floats) -> Floats:
        """The weighted sum of each column of `values` in each replicate."""
        columns = values.astype(np.float32)
        return np.concatenate([block @ columns for block in self.replicate_weights(truth)]).astype(float)

    def unseen_cells(self, truth: Floats, flagged: Array, stream: int = 0) -> UnseenCells:
        """Figures that are to be independent of each other, as two subgroups' are, take different streams."""
        weights = self.weights(truth)
        heaviest = weights.max(initial=0)
        heaviest_flagged = heaviest
        if self.strata is not None:
            heaviest_flagged = weights[self.strata.flaggable | flagged].max(initial=0)
        random = self._random(_UNSEEN_WEIGHTS, stream)
        by_cell = np.array([heaviest_flagged, heaviest_flagged, heaviest, heaviest])
        sizes = random.standard_exponential((self.bootstrap.replicates, 4))
        return UnseenCells(sizes * by_cell, by_cell, random.random(len(sizes)) < 0.5)

    def unanswered(self, truth: Floats, scored: Array) -> Unseen:
        """The `scored` rows of strata with no answer at all. In a replicate, they are all cases or none is."""
        rows = np.flatnonzero(unanswered_rows(self.strata, truth) & scored)
        shape = (self.bootstrap.replicates, len(rows))
        weights = self.strata.weights[rows] if self.strata else np.zeros(0)
        all_cases = self._random(_UNANSWERED_LABELS).integers(2, size=(shape[0], 1)).astype(float)
        return Unseen(*(np.broadcast_to(part, shape) for part in (rows, all_cases, weights)))

    def unseen(self, truth: Floats, scored: Array) -> Unseen:
        """For figures made from scores: a row of either label that scores like a case, and like a non-case."""
        random = self._random(_UNSEEN_SCORES)
        weights = self.weights(truth)
        # Rows are taken in their patients' order, so that the order of a file changes nothing.
        order = np.argsort(self.bootstrap.patient, kind="stable")
        answered = order[(scored & ~np.isnan(truth))[order]]
        # In the order TP, FP, FN, TN: the first two score like a case, and the first and third are one.
        like = []
        for label in (1, 1, 0, 0):
            rows = answered[truth[answered] == label]
            rows = rows if len(rows) else answered
            like.append(random.choice(rows, self.bootstrap.replicates, p=weights[rows] / weights[rows].sum()))
        missed = Unseen(
            np.column_stack(like),
            np.tile([1.0, 0.0, 1.0, 0.0], (self.bootstrap.replicates, 1)),
            self.unseen_cells(truth, np.zeros(len(truth), bool)).right_or_wrong,
        )
        return Unseen(*map(np.hstack, zip(missed, self.unanswered(truth, scored), strict=True)))

    def _random(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self.bootstrap.seed, *stream])


def answer_weights(strata: Strata | None, truth: Floats) -> Floats:
    """Each row's weight for one label. The answered rows of a stratum share the weight of its blank ones."""
    answered = ~np.isnan(truth)
    if strata is None:
        return answered.astype(float)
    whole = np.bincount(strata.of_row, strata.weights)
    with_answer = np.bincount(strata.of_row, strata.weights * answered)
    growth = np.divide(whole, with_answer, out=np.zeros(len(whole)), where=with_answer > 0)
    return np.asarray(strata.weights * answered * growth[strata.of_row])


def unanswered_rows(strata: Strata | None, truth: Floats) -> Array:
    """The rows of strata in which every answer is blank. A label that nobody answered has none."""
    answered = ~np.isnan(truth)
    if strata is None or not answered.any():
        return np.zeros(len(truth), bool)
    return np.asarray(np.bincount(strata.of_row, answered)[strata.of_row] == 0)


def _strata_of_known_size(strata: Strata, weights: Floats) -> Array:
    answers = np.bincount(strata.of_row, weights > 0)
    fewest = 2 if (answers < _SMALL_STRATUM).sum() <= _MOST_SMALL_STRATA else _SMALL_STRATUM
    return np.flatnonzero((answers >= fewest) & strata.totals_known)
