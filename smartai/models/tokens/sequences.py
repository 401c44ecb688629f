"""Many sequences of token ids, packed end to end, so that there is no padding to affect a score."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from smartai.cohort.text_store import bounds_of
from smartai.schema import Array
from smartai.support.compiled import kernel


@kernel
def _recoded(ids: Array, bounds: Array, rows: Array, codes: Array, limit: int) -> tuple[Array, Array]:
    size = 0
    for row in rows:
        size += min(bounds[row + 1] - bounds[row], limit)
    kept, new_bounds = np.empty(size + 1, np.int32), np.zeros(len(rows) + 1, np.int64)
    count = 0
    for i in range(len(rows)):
        for position in range(bounds[rows[i]], min(bounds[rows[i] + 1], bounds[rows[i]] + limit)):
            kept[count] = codes[ids[position]] if len(codes) else ids[position]
            count += kept[count] >= 0
        new_bounds[i + 1] = count
    return kept[:count], new_bounds


class Sequences(NamedTuple):
    """Sequence `i` is `ids[bounds[i]:bounds[i + 1]]`."""

    ids: Array
    bounds: Array

    @property
    def lengths(self) -> Array:
        return np.diff(self.bounds)

    def take(self, rows: Array | None = None, codes: Array | None = None, limit: int | None = None) -> "Sequences":
        """Some rows, cut at `limit`, with each id replaced by its code. An id whose code is -1 is dropped."""
        rows = np.arange(len(self.bounds) - 1) if rows is None else rows.astype(np.int64)
        codes = np.zeros(0, np.int32) if codes is None else codes.astype(np.int32)
        return Sequences(*_recoded(self.ids, self.bounds, rows, codes, limit or 1 << 60))

    def where(self, keep: Array) -> "Sequences":
        return Sequences(self.ids[keep], bounds_of(keep)[self.bounds])

    def pieces(self, tokens: int, rows: int = 4096) -> list["Sequences"]:
        """Consecutive pieces of about `tokens` ids at most, to bound memory."""
        size = self.bounds[:-1] // tokens + np.arange(len(self.bounds) - 1) // rows
        edges = np.r_[0, np.flatnonzero(np.diff(size)) + 1, len(size)]
        return [
            Sequences(self.ids[self.bounds[a] : self.bounds[b]], self.bounds[a : b + 1] - self.bounds[a])
            for a, b in pairwise(edges)
        ]


def joined(parts: Sequence[Sequences]) -> Sequences:
    lengths = np.concatenate([part.lengths for part in parts])
    return Sequences(np.concatenate([part.ids for part in parts]), bounds_of(lengths))


@kernel
def _counted(ids: Array, bounds: Array, size: int) -> tuple[Array, Array, Array]:
    distinct, counts = np.empty(len(ids), np.int32), np.empty(len(ids), np.float32)
    new_bounds, slot = np.zeros(len(bounds), np.int64), np.full(size, -1, np.int64)
    count = 0
    for row in range(len(bounds) - 1):
        for position in range(bounds[row], bounds[row + 1]):
            if slot[ids[position]] < new_bounds[row]:
                slot[ids[position]], distinct[count], counts[count] = count, ids[position], 0
                count += 1
            counts[slot[ids[position]]] += 1
        new_bounds[row + 1] = count
    return distinct[:count], new_bounds, counts[:count]


def bags(sequences: Sequences, vocabulary_size: int) -> tuple[Sequences, Array]:
    """Each sequence's distinct ids, and how often each occurs in it."""
    ids, bounds, counts = _counted(sequences.ids, sequences.bounds, vocabulary_size)
    return Sequences(ids, bounds), counts


@kernel
def _masked(ids: Array, feature: Array, masks: Array) -> tuple[Array, Array]:
    kept, bounds = np.empty(len(ids) * len(masks) + 1, np.int32), np.zeros(len(masks) + 1, np.int64)
    count = 0
    for row in range(len(masks)):
        for position in range(len(ids)):
            kept[count] = ids[position]
            count += masks[row, feature[position]]
        bounds[row + 1] = count
    return kept[:count], bounds


def masked(ids: Array, feature: Array, masks: Array) -> Sequences:
    """A copy of one sequence for each mask, without the tokens whose feature the mask leaves out."""
    return Sequences(*_masked(ids, feature, masks))
