"""The loops behind the fast convolution.

A table holds, for a block of filters and each token, its product with each of the kernel's three positions.
Row 0 is zeros, and stands beyond both ends of a sequence.
"""

import numpy as np

from smartai.schema import Array
from smartai.support.compiled import kernel, parallel_kernel, prange

BLOCK = 64
WIDTH = 3


@kernel
def framed_rows(ids: Array, bounds: Array, vocabulary_size: int) -> tuple[Array, Array]:
    """The distinct ids, and each position's row of their table, with a 0 before and after each sequence."""
    row_of = np.zeros(vocabulary_size, np.uint32)
    distinct, rows = (
        np.empty(min(len(ids), vocabulary_size), np.int64),
        np.zeros(len(ids) + len(bounds), np.uint32),
    )
    count = 0
    for sequence in range(len(bounds) - 1):
        for position in range(bounds[sequence], bounds[sequence + 1]):
            if row_of[ids[position]] == 0:
                distinct[count] = ids[position]
                count += 1
                row_of[ids[position]] = count
            rows[position + sequence + 1] = row_of[ids[position]]
    return distinct[:count], rows


@kernel
def _number(stored: np.float32 | np.uint16) -> np.float32:
    """A float32 as it is, or a bfloat16 from its bits."""
    if isinstance(stored, np.uint16):
        return np.uint32(np.uint32(stored) << np.uint32(16)).view(np.float32)
    return stored


@kernel
def _window(table: Array, left: int, middle: int, right: int, i: int) -> np.float32:
    return _number(table[left, i]) + _number(table[middle, BLOCK + i]) + _number(table[right, 2 * BLOCK + i])


@parallel_kernel
def pool(tables: Array, rows: Array, bounds: Array, parts: Array, first: int, maxima: Array, winners: Array) -> None:
    """Each filter's highest window in each sequence, and where it is if `winners` has room.

    `tables` are blocks `first` onwards. `parts` bounds runs of sequences of about equal work.
    """
    for part in prange(len(parts) - 1):
        best, where = np.empty(BLOCK, np.float32), np.empty(BLOCK, np.int32)
        for block in range(len(tables)):
            table = tables[block]
            for sequence in range(parts[part], parts[part + 1]):
                best[:], where[:] = -1e30, 0
                end = bounds[sequence + 1] + sequence + 1
                for at in range(bounds[sequence] + sequence + 1, end, 1 if len(winners) else 2):
                    left, middle, right = rows[at - 1], rows[at], rows[at + 1]
                    if len(winners):
                        for i in range(BLOCK):
                            value = _window(table, left, middle, right, i)
                            where[i] = np.int32(at) if value > best[i] else where[i]
                            best[i] = max(value, best[i])
                    else:
                        # Two windows at a time halve the traffic to `best`. An odd one out is taken twice.
                        after = min(at + 1, end - 1)
                        left2, middle2, right2 = rows[after - 1], rows[after], rows[after + 1]
                        for i in range(BLOCK):
                            value = _window(table, left, middle, right, i)
                            best[i] = max(max(value, _window(table, left2, middle2, right2, i)), best[i])
                for i in range(BLOCK):
                    maxima[sequence, (first + block) * BLOCK + i] = best[i]
                    if len(winners):
                        winners[(first + block) * BLOCK + i, sequence] = where[i]


@kernel
def shared_starts(ids: Array, bounds: Array) -> Array:
    """For each sequence, the length of the one before it if it starts with all of that one, and else 0.

    For [1, 2], [1, 2, 3] and [1, 3] that is 0, 2 and 0. A replay scores such sequences: a chart at each of its notes.
    """
    shared = np.zeros(len(bounds) - 1, np.int64)
    for sequence in range(1, len(bounds) - 1):
        before, start, end = bounds[sequence - 1], bounds[sequence], bounds[sequence + 1]
        length, same = start - before, 0
        if length <= end - start:
            while same < length and ids[before + same] == ids[start + same]:
                same += 1
        shared[sequence] = length if same == length else 0
    return shared


@parallel_kernel
def pool_growing(tables: Array, rows: Array, bounds: Array, shared: Array, maxima: Array) -> None:
    """The maxima of `pool`, where a sequence goes on from the one before it instead of starting again.

    The last window of a sequence is kept apart, since it changes when a token follows.
    """
    for block in prange(len(tables)):
        table, settled = tables[block], np.empty(BLOCK, np.float32)
        for sequence in range(len(bounds) - 1):
            start, end = bounds[sequence] + sequence + 1, bounds[sequence + 1] + sequence + 1
            if not shared[sequence]:
                settled[:] = -1e30
            for at in range(start + max(shared[sequence] - 1, 0), end - 1):
                left, middle, right = rows[at - 1], rows[at], rows[at + 1]
                for i in range(BLOCK):
                    settled[i] = max(settled[i], _window(table, left, middle, right, i))
            for i in range(BLOCK):
                last = _window(table, rows[end - 2], rows[end - 1], rows[end], i) if end > start else settled[i]
                maxima[sequence, block * BLOCK + i] = max(settled[i], last)


@parallel_kernel
def spread_gradient(
    threads: int, gradient: Array, winners: Array, rows: Array, distinct: Array, embedding: Array, kernels: Array,
    embedding_gradient: Array, kernel_gradient: Array,
) -> None:  # fmt: skip
    """Only each filter's winning window has a gradient. A thread owns a share of the filters and of the rows."""
    for thread in prange(threads):
        for unit in range(gradient.shape[1]):
            for sequence in range(len(gradient)):
                scale = gradient[sequence, unit]
                for offset in range(WIDTH if scale else 0):
                    row = rows[winners[unit, sequence] + offset - 1]
                    if row == 0:
                        continue
                    token = distinct[row - 1]
                    if unit % threads == thread:
                        for i in range(embedding.shape[1]):
                            kernel_gradient[unit, offset, i] += scale * embedding[token, i]
                    if row % threads == thread:
                        for i in range(embedding.shape[1]):
                            embedding_gradient[token, i] += scale * kernels[unit, offset, i]
