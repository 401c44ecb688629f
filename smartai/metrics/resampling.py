"""Rubin's Bayesian bootstrap: in each replicate, every patient counts a random, exponential number of times."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import xlogy

from smartai.schema import Array
from smartai.support.compiled import kernel

_CELLS_AT_ONCE = 1 << 25
_TABLE_BITS = 12


def _exponential_table() -> Array:
    """The means of equally likely slices of the exponential distribution. Looking one up is quicker than a log."""
    tail = np.linspace(1, 0, (1 << _TABLE_BITS) + 1)
    mass_beyond = tail - xlogy(tail, tail)
    return np.asarray(-np.diff(mass_beyond) * (1 << _TABLE_BITS), np.float32)


@kernel
def _fill(multipliers: Array, patient: Array, first: int, seed: int, table: Array) -> None:
    """A column for each replicate. An entry hashes its replicate and patient (SplitMix64), so blocks can be redrawn."""
    slots = np.empty(multipliers.shape[1], np.uint32)
    for row in range(len(patient)):
        start = np.uint64(seed) * np.uint64(0xD1342543DE82EF95) + np.uint64(patient[row] + 1)
        # Hashing apart from looking up lets the compiler hash several at once.
        for replicate in range(len(slots)):
            bits = (start + (np.uint64(first + replicate) << np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
            bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
            bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
            slots[replicate] = bits >> np.uint64(64 - _TABLE_BITS)
        for replicate in range(len(slots)):
            multipliers[row, replicate] = table[slots[replicate]]


class Bootstrap:
    """The same replicates serve every figure, so differences between figures are paired."""

    def __init__(self, patients: Array, replicates: int = 1000, seed: int = 0) -> None:
        self.patient: Array = pd.factorize(patients, sort=True)[0]
        self.replicates = replicates
        self.seed = seed
        self._table = _exponential_table()
        self._block_size = max(1, _CELLS_AT_ONCE // max(len(patients), 1))
        self._first_block = self._block(0)

    def _block(self, first: int) -> Array:
        count = min(self._block_size, self.replicates - first)
        # A row's replicates lie together in memory, so that a kernel can work on all of them at once.
        by_row = np.empty((len(self.patient), count), np.float32)
        _fill(by_row, self.patient, first, self.seed, self._table)
        return by_row.T

    def blocks(self) -> Iterator[Array]:
        """How much each row counts in each replicate, as many replicates at a time as fit in memory."""
        yield self._first_block
        for first in range(self._block_size, self.replicates, self._block_size):
            yield self._block(first)
