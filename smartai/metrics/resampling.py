"""The bootstrap. Patients are drawn with replacement, within strata, and rows are weighted by the draws."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from smartai.compiled import kernel
from smartai.schema import Array, Floats

_CELLS_AT_ONCE = 1 << 25
# An interval is left blank where the figure is undefined in more replicates than this.
_MOST_UNDEFINED = 0.5


class Estimate(NamedTuple):
    """NaN is undefined."""

    value: float
    low: float = np.nan
    high: float = np.nan
    numerator: float = np.nan
    denominator: float = np.nan


@kernel
def _draw(bounds: Array, first: int, count: int, seed: int) -> Array:
    draws = np.zeros((count, bounds[-1]), np.uint8)
    for replicate in range(count):
        state = np.uint64(seed) * np.uint64(0xD1342543DE82EF95) + (np.uint64(first + replicate) << np.uint64(32))
        for stratum in range(len(bounds) - 1):
            start, size = bounds[stratum], np.uint64(bounds[stratum + 1] - bounds[stratum])
            for _ in range(size):
                state += np.uint64(1)  # SplitMix64 over a counter
                bits = state * np.uint64(0x9E3779B97F4A7C15)
                bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
                bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
                draws[replicate, start + np.int64((bits >> np.uint64(32)) * size >> np.uint64(32))] += 1
    return draws


class Bootstrap:
    """The same replicates serve every figure, so differences between figures are paired."""

    def __init__(self, patients: Array, strata: Array | None = None, replicates: int = 1000, seed: int = 0) -> None:
        patient = pd.factorize(patients, sort=True)[0]
        stratum = np.zeros_like(patient) if strata is None else pd.factorize(strata, sort=True)[0]
        keys, self.cluster = np.unique(stratum * len(patient) + patient, return_inverse=True)
        self._bounds = np.r_[0, np.cumsum(np.bincount(keys // max(len(patient), 1)))]
        self.replicates, self._seed = replicates, seed
        self._block = max(1, _CELLS_AT_ONCE // max(len(keys), 1))
        self._first_block = _draw(self._bounds, 0, min(self._block, replicates), seed)

    def draws(self) -> Iterator[Array]:
        """Blocks of replicates: how often each cluster was drawn in each."""
        yield self._first_block
        for first in range(self._block, self.replicates, self._block):
            yield _draw(self._bounds, first, min(self._block, self.replicates - first), self._seed)

    def sums(self, values: Floats) -> Floats:
        """The sum of each column of `values` in each replicate."""
        rows = np.arange(len(self.cluster))
        by_cluster = sparse.csr_array((np.ones(len(rows)), (self.cluster, rows))) @ values
        parts = [block[i : i + 64] @ by_cluster for block in self.draws() for i in range(0, len(block), 64)]
        return np.concatenate(parts)


def percentile_estimate(value: float, replicates: Floats) -> Estimate:
    defined = replicates[np.isfinite(replicates)]
    if np.isnan(value) or len(defined) < (1 - _MOST_UNDEFINED) * len(replicates):
        return Estimate(value)
    low, high = np.percentile(defined, [2.5, 97.5])
    return Estimate(value, low, high)
