"""Many sequences of token ids, packed end to end, so that there is no padding to affect a score."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from smartai.cohort.text_store import bounds_of
from smartai.schema import Array
from smartai.support.compiled import kernel

_NO_LIMIT = 1 << 60


class Sequences(NamedTuple):
    """Sequence `i` is `ids[bounds[i]:bounds[i + 1]]`.

    These are [4, 2, 4], [] and [1, 3]:

    >>> example = Sequences(ids=np.int32([4, 2, 4, 1, 3]), bounds=np.array([0, 3, 3, 5]))
    >>> example.lengths.tolist()
    [3, 0, 2]
    """

    ids: Array
    bounds: Array

    @property
    def lengths(self) -> Array:
        return np.diff(self.bounds)

    def take(self, rows: Array | None = None, codes: Array | None = None, limit: int | None = None) -> "Sequences":
        """Take some rows, cut them at `limit`, and replace each id by its code. An id whose code is -1 is dropped.

        Rows 2 and 0, cut at two ids, are [1, 3] and [4, 2]. These codes make them [10] and [40, 20]:

        >>> example = Sequences(ids=np.int32([4, 2, 4, 1, 3]), bounds=np.array([0, 3, 3, 5]))
        >>> example.take(rows=np.array([2, 0]), codes=np.array([0, 10, 20, -1, 40]), limit=2)
        Sequences(ids=array([10, 40, 20], dtype=int32), bounds=array([0, 1, 3]))
        """
        rows = np.arange(len(self.bounds) - 1) if rows is None else rows.astype(np.int64)
        codes = np.zeros(0, np.int32) if codes is None else codes.astype(np.int32)
        ids, bounds = _take(self.ids, self.bounds, rows, codes, limit or _NO_LIMIT)
        return Sequences(ids, bounds)

    def where(self, keep: Array) -> "Sequences":
        """Keep the ids for which `keep` is true.

        >>> example = Sequences(ids=np.int32([4, 2, 4, 1, 3]), bounds=np.array([0, 3, 3, 5]))
        >>> example.where(example.ids != 4)
        Sequences(ids=array([2, 1, 3], dtype=int32), bounds=array([0, 1, 1, 3]))
        """
        kept_before = bounds_of(keep)
        return Sequences(self.ids[keep], kept_before[self.bounds])

    def pieces(self, tokens: int, rows: int = 4096) -> list["Sequences"]:
        """Cut between sequences, into pieces of at most `rows` sequences and about `tokens` ids, to bound memory.

        >>> example = Sequences(ids=np.int32([4, 2, 4, 1, 3]), bounds=np.array([0, 3, 3, 5]))
        >>> [piece.lengths.tolist() for piece in example.pieces(tokens=3)]
        [[3], [0, 2]]
        """
        count = len(self.bounds) - 1
        # This rises, and a piece begins, wherever the ids or the rows so far pass a multiple of their limit.
        limits_passed = self.bounds[:-1] // tokens + np.arange(count) // rows
        cuts = np.flatnonzero(np.diff(limits_passed)) + 1
        pieces = []
        for first, end in pairwise([0, *cuts, count]):
            bounds = self.bounds[first : end + 1]
            pieces.append(Sequences(self.ids[bounds[0] : bounds[-1]], bounds - bounds[0]))
        return pieces


@kernel
def _take(ids: Array, bounds: Array, rows: Array, codes: Array, limit: int) -> tuple[Array, Array]:
    """Return the ids and bounds of `Sequences.take`, which has an example. Without codes, ids stay as they are."""
    most_kept = 0
    for row in rows:
        most_kept += min(bounds[row + 1] - bounds[row], limit)
    kept = np.empty(most_kept + 1, np.int32)
    new_bounds = np.zeros(len(rows) + 1, np.int64)
    count = 0
    for new_row in range(len(rows)):
        start = bounds[rows[new_row]]
        end = min(bounds[rows[new_row] + 1], start + limit)
        for position in range(start, end):
            # Every code is written, and a dropped one is then overwritten, which saves an unpredictable branch.
            kept[count] = codes[ids[position]] if len(codes) else ids[position]
            count += kept[count] >= 0
        new_bounds[new_row + 1] = count
    return kept[:count], new_bounds


def joined(parts: Sequence[Sequences]) -> Sequences:
    ids = np.concatenate([part.ids for part in parts])
    lengths = np.concatenate([part.lengths for part in parts])
    return Sequences(ids, bounds_of(lengths))


def bags(sequences: Sequences, vocabulary_size: int) -> tuple[Sequences, Array]:
    """Return each sequence's distinct ids, and how often each occurs in it.

    >>> example = Sequences(ids=np.int32([4, 2, 4, 1, 3]), bounds=np.array([0, 3, 3, 5]))
    >>> distinct, counts = bags(example, vocabulary_size=5)
    >>> distinct.ids.tolist(), distinct.bounds.tolist(), counts.tolist()
    ([4, 2, 1, 3], [0, 2, 2, 4], [2.0, 1.0, 1.0, 1.0])
    """
    ids, bounds, counts = _bags(sequences.ids, sequences.bounds, vocabulary_size)
    return Sequences(ids, bounds), counts


@kernel
def _bags(ids: Array, bounds: Array, vocabulary_size: int) -> tuple[Array, Array, Array]:
    """Return the ids, bounds and counts of `bags`, which has an example."""
    distinct = np.empty(len(ids), np.int32)
    counts = np.empty(len(ids), np.float32)
    new_bounds = np.zeros(len(bounds), np.int64)
    # Where each id was last put in `distinct`. A slot before the row's start is stale, so none needs clearing.
    slot_of = np.full(vocabulary_size, -1, np.int64)
    filled = 0
    for row in range(len(bounds) - 1):
        for position in range(bounds[row], bounds[row + 1]):
            token = ids[position]
            if slot_of[token] < new_bounds[row]:
                slot_of[token] = filled
                distinct[filled] = token
                counts[filled] = 0
                filled += 1
            counts[slot_of[token]] += 1
        new_bounds[row + 1] = filled
    return distinct[:filled], new_bounds, counts[:filled]


def masked(ids: Array, feature: Array, masks: Array) -> Sequences:
    """Copy one sequence for each mask, without the tokens whose feature the mask leaves out.

    In [4, 2, 4], both 4s are feature 0. The two masks leave [4, 4] and [2]:

    >>> masked(np.int32([4, 2, 4]), feature=np.array([0, 1, 0]), masks=np.array([[True, False], [False, True]]))
    Sequences(ids=array([4, 4, 2], dtype=int32), bounds=array([0, 2, 3]))
    """
    kept, bounds = _masked(ids, feature, masks)
    return Sequences(kept, bounds)


@kernel
def _masked(ids: Array, feature: Array, masks: Array) -> tuple[Array, Array]:
    """Return the ids and bounds of `masked`, which has an example."""
    kept = np.empty(len(ids) * len(masks) + 1, np.int32)
    bounds = np.zeros(len(masks) + 1, np.int64)
    count = 0
    for row in range(len(masks)):
        for position in range(len(ids)):
            # As in `_take`, a dropped id is overwritten.
            kept[count] = ids[position]
            count += masks[row, feature[position]]
        bounds[row + 1] = count
    return kept[:count], bounds
