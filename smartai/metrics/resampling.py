"""Rubin's Bayesian bootstrap: in each replicate, every patient counts a random, exponential number of times."""

from collections.abc import Iterator
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import xlogy

from smartai.schema import Array
from smartai.support.compiled import kernel

# A block has at most this many rows times replicates, which is 128 MiB.
_CELLS_AT_ONCE = 1 << 25
_TABLE_BITS = 12
_TABLE_SIZE = 1 << _TABLE_BITS


@cache
def _exponential_table() -> Array:
    """The means of equally likely slices of the exponential distribution. Looking one up is quicker than a log."""
    share_beyond = np.linspace(1, 0, _TABLE_SIZE + 1)
    # The integral of x exp(-x) over the tail that holds a share s is s - s log s.
    mass_beyond = share_beyond - xlogy(share_beyond, share_beyond)
    return np.asarray(-np.diff(mass_beyond) * _TABLE_SIZE, np.float32)


@kernel
def _fill(multipliers: Array, patient: Array, first: int, seed: int, table: Array) -> None:
    """Fill a column for each replicate, from the one numbered `first`, with entries of `table`.

    An entry is chosen by a hash (SplitMix64) of its seed, replicate and patient, and of nothing else. So a patient's
    rows are alike, and any block can be drawn again by itself:

    >>> patient = np.array([0, 1, 0])
    >>> three = np.empty((3, 3), np.float32)
    >>> _fill(three, patient, 0, 0, _exponential_table())
    >>> three.round(2)
    array([[2.15, 0.32, 1.37],
           [0.56, 2.37, 0.58],
           [2.15, 0.32, 1.37]], dtype=float32)
    >>> last = np.empty((3, 1), np.float32)
    >>> _fill(last, patient, 2, 0, _exponential_table())
    >>> np.array_equal(last, three[:, 2:])
    True
    """
    slots = np.empty(multipliers.shape[1], np.uint32)
    for row in range(len(patient)):
        start = np.uint64(seed) * np.uint64(0xD1342543DE82EF95) + np.uint64(patient[row] + 1)
        # Hashing apart from looking up lets the compiler hash several at once.
        for replicate in range(len(slots)):
            bits = (start + (np.uint64(first + replicate) << np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
            bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            slots[replicate] = bits >> np.uint64(64 - _TABLE_BITS)
        for replicate in range(len(slots)):
            multipliers[row, replicate] = table[slots[replicate]]


def _draw_block(patient: Array, first: int, count: int, seed: int) -> Array:
    """How much each row counts in `count` replicates, with a line for each replicate."""
    # A row's replicates lie together in memory, so that a kernel can work on all of them at once.
    by_row = np.empty((len(patient), count), np.float32)
    _fill(by_row, patient, first, seed, _exponential_table())
    return by_row.T


class Bootstrap:
    """The same replicates serve every figure, so differences between figures are paired.

    `patient` numbers each row's patient, from 0.
    """

    def __init__(self, patients: Array, replicates: int = 1000, seed: int = 0) -> None:
        patient_numbers, _ = pd.factorize(patients, sort=True)
        self.patient: Array = np.asarray(patient_numbers, np.intp)
        self.replicates = replicates
        self.seed = seed
        replicates_that_fit = max(1, _CELLS_AT_ONCE // max(len(patients), 1))
        self._block_size = min(replicates, replicates_that_fit)
        # Most cohorts fit in this one, which is kept.
        self._first_block = _draw_block(self.patient, 0, self._block_size, seed)

    def blocks(self) -> Iterator[Array]:
        """How much each row counts in each replicate, as many replicates at a time as fit in memory.

        Blocks are shared, so a caller must not change one.
        """
        yield self._first_block
        for first in range(self._block_size, self.replicates, self._block_size):
            count = min(self._block_size, self.replicates - first)
            yield _draw_block(self.patient, first, count, self.seed)
