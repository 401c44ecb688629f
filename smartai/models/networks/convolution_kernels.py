"""The loops behind the fast convolution, which `convolution.py` explains.

A *window* is a token and its two neighbours, and a *block* is `BLOCK` filters.

A block's *table* has a row for each distinct token, in three parts of `BLOCK` numbers: what the token adds to each
filter when it is on the left of a window, in the middle, and on the right. Row 0 is zeros.

`rows` gives the table row of every token of a batch, with a 0 before and after each sequence. So the window at any
*place* in it is `rows[place - 1]`, `rows[place]` and `rows[place + 1]`, with no test for the end of a sequence.

The examples share a table of three tokens, in which every filter is alike:

    row   left   middle   right
     0      0       0       0
     1      1      10     100
     2      2      20     200
     3      3      30     300
"""

import numpy as np

from smartai.schema import Array
from smartai.support.compiled import kernel, parallel_kernel, prange

BLOCK = 64
WIDTH = 3
# Below any window's value. A parallel kernel is compiled on the promise that it meets no infinity.
_LOWEST = -1e30


@kernel
def framed_rows(ids: Array, bounds: Array, vocabulary_size: int) -> tuple[Array, Array]:
    """Return the distinct ids in the order of their table rows, from row 1, and the batch's `rows`.

    For the sequences [7, 4, 7] and [4, 9]:

    >>> distinct, rows = framed_rows(np.int32([7, 4, 7, 4, 9]), np.array([0, 3, 5]), 10)
    >>> distinct.tolist(), rows.tolist()
    ([7, 4, 9], [0, 1, 2, 1, 0, 2, 3, 0])
    """
    row_of = np.zeros(vocabulary_size, np.uint32)
    distinct = np.empty(min(len(ids), vocabulary_size), np.int64)
    rows = np.zeros(len(ids) + len(bounds), np.uint32)
    count = 0
    for sequence in range(len(bounds) - 1):
        zeros_before = sequence + 1
        for position in range(bounds[sequence], bounds[sequence + 1]):
            token = ids[position]
            if row_of[token] == 0:
                distinct[count] = token
                count += 1
                row_of[token] = count
            rows[position + zeros_before] = row_of[token]
    return distinct[:count], rows


@kernel
def _places(bounds: Array, sequence: int) -> tuple[int, int]:
    """Return where a sequence starts and ends in `rows`. With bounds [0, 3, 5], sequence 1 runs from 5 to 7."""
    zeros_before = sequence + 1
    return bounds[sequence] + zeros_before, bounds[sequence + 1] + zeros_before


@kernel
def _as_float32(stored: np.float32 | np.uint16) -> np.float32:
    """Read a table's entry. numba has no bfloat16, so one comes as the upper 16 bits of a float32: 0x3F80 is 1."""
    if isinstance(stored, np.uint16):
        return np.uint32(np.uint32(stored) << np.uint32(16)).view(np.float32)
    return stored


@kernel
def _window(table: Array, left: int, middle: int, right: int, unit: int) -> np.float32:
    """Return filter `unit`'s value for a window. In the example table, rows 1, 2 and 3 give 1 + 20 + 300."""
    return (
        _as_float32(table[left, unit])
        + _as_float32(table[middle, BLOCK + unit])
        + _as_float32(table[right, 2 * BLOCK + unit])
    )


@parallel_kernel
def pool(tables: Array, rows: Array, bounds: Array, shares: Array, maxima: Array) -> None:
    """Write each filter's highest window to `maxima[sequence, filter]`.

    Thread `i` takes the sequences from `shares[i]` to `shares[i + 1]`.

    Rows [1, 2, 1] have the windows 210, 121 and 12, and rows [2, 3] have 320 and 32:

    >>> table = np.float32(np.outer([0, 1, 2, 3], [1, 10, 100]).repeat(BLOCK, axis=1))
    >>> rows = np.uint32([0, 1, 2, 1, 0, 2, 3, 0])
    >>> maxima = np.empty((2, BLOCK), np.float32)
    >>> pool(table[None], rows, np.array([0, 3, 5]), np.array([0, 2]), maxima)
    >>> maxima[:, 0].tolist()
    [210.0, 320.0]
    """
    for thread in prange(len(shares) - 1):
        best = np.empty(BLOCK, np.float32)
        for block in range(len(tables)):
            table = tables[block]
            for sequence in range(shares[thread], shares[thread + 1]):
                best[:] = _LOWEST
                start, end = _places(bounds, sequence)
                # Two windows at a time halve the traffic to `best`. An odd one out is taken twice.
                for place in range(start, end, 2):
                    after = min(place + 1, end - 1)
                    left, middle, right = rows[place - 1], rows[place], rows[place + 1]
                    next_left, next_middle, next_right = rows[after - 1], rows[after], rows[after + 1]
                    for unit in range(BLOCK):
                        value = _window(table, left, middle, right, unit)
                        next_value = _window(table, next_left, next_middle, next_right, unit)
                        best[unit] = max(max(value, next_value), best[unit])
                for unit in range(BLOCK):
                    maxima[sequence, block * BLOCK + unit] = best[unit]


@parallel_kernel
def pool_with_winners(
    tables: Array, first_block: int, rows: Array, bounds: Array, shares: Array, maxima: Array, winners: Array
) -> None:
    """Do as `pool` does, and write the place of each highest window to `winners[filter, sequence]`, for training.

    `tables` may be only some of the blocks, from `first_block` on.

    In `pool`'s example, the first window of each sequence wins:

    >>> table = np.float32(np.outer([0, 1, 2, 3], [1, 10, 100]).repeat(BLOCK, axis=1))
    >>> rows = np.uint32([0, 1, 2, 1, 0, 2, 3, 0])
    >>> maxima = np.empty((2, BLOCK), np.float32)
    >>> winners = np.empty((BLOCK, 2), np.int32)
    >>> pool_with_winners(table[None], 0, rows, np.array([0, 3, 5]), np.array([0, 2]), maxima, winners)
    >>> maxima[:, 0].tolist(), winners[0].tolist()
    ([210.0, 320.0], [1, 5])
    """
    for thread in prange(len(shares) - 1):
        best = np.empty(BLOCK, np.float32)
        best_place = np.empty(BLOCK, np.int32)
        for block in range(len(tables)):
            table = tables[block]
            first_filter = (first_block + block) * BLOCK
            for sequence in range(shares[thread], shares[thread + 1]):
                best[:] = _LOWEST
                best_place[:] = 0
                start, end = _places(bounds, sequence)
                for place in range(start, end):
                    left, middle, right = rows[place - 1], rows[place], rows[place + 1]
                    # Both arrays are written every time, because a loop without a branch is vectorised.
                    for unit in range(BLOCK):
                        value = _window(table, left, middle, right, unit)
                        best_place[unit] = np.int32(place) if value > best[unit] else best_place[unit]
                        best[unit] = max(value, best[unit])
                for unit in range(BLOCK):
                    maxima[sequence, first_filter + unit] = best[unit]
                    winners[first_filter + unit, sequence] = best_place[unit]


@kernel
def repeated_lengths(ids: Array, bounds: Array) -> Array:
    """Return, for each sequence, the length of the one before it if it starts with all of that one, and else 0.

    A replay scores such sequences: a chart at each of its notes. For [1, 2], [1, 2, 3] and [1, 3]:

    >>> repeated_lengths(np.int32([1, 2, 1, 2, 3, 1, 3]), np.array([0, 2, 5, 7])).tolist()
    [0, 2, 0]
    """
    repeated = np.zeros(len(bounds) - 1, np.int64)
    for sequence in range(1, len(bounds) - 1):
        previous_start = bounds[sequence - 1]
        start = bounds[sequence]
        previous_length = start - previous_start
        if previous_length > bounds[sequence + 1] - start:
            continue
        same = 0
        while same < previous_length and ids[previous_start + same] == ids[start + same]:
            same += 1
        if same == previous_length:
            repeated[sequence] = previous_length
    return repeated


@parallel_kernel
def pool_growing(tables: Array, rows: Array, bounds: Array, repeated: Array, maxima: Array) -> None:
    """Do as `pool` does, but let a sequence go on from the one that it repeats, instead of starting again.

    The last window of a sequence changes when a token follows, so it is kept out of the `settled` maximum.

    Rows [1, 2] have the windows 210 and 21, of which 210 is settled. Rows [1, 2, 3] then need only 321 and 32:

    >>> table = np.float32(np.outer([0, 1, 2, 3], [1, 10, 100]).repeat(BLOCK, axis=1))
    >>> rows = np.uint32([0, 1, 2, 0, 1, 2, 3, 0])
    >>> maxima = np.empty((2, BLOCK), np.float32)
    >>> pool_growing(table[None], rows, np.array([0, 2, 5]), np.array([0, 2]), maxima)
    >>> maxima[:, 0].tolist()
    [210.0, 321.0]
    """
    for block in prange(len(tables)):
        table = tables[block]
        settled = np.empty(BLOCK, np.float32)
        for sequence in range(len(bounds) - 1):
            start, end = _places(bounds, sequence)
            if repeated[sequence] == 0:
                settled[:] = _LOWEST
            already_settled = max(repeated[sequence] - 1, 0)
            last = end - 1
            for place in range(start + already_settled, last):
                left, middle, right = rows[place - 1], rows[place], rows[place + 1]
                for unit in range(BLOCK):
                    settled[unit] = max(settled[unit], _window(table, left, middle, right, unit))
            for unit in range(BLOCK):
                best = settled[unit]
                if end > start:
                    best = max(best, _window(table, rows[last - 1], rows[last], rows[last + 1], unit))
                maxima[sequence, block * BLOCK + unit] = best


@parallel_kernel
def spread_gradient(
    gradient: Array,
    winners: Array,
    rows: Array,
    distinct: Array,
    embedding: Array,
    kernels: Array,
    embedding_gradient: Array,
    kernel_gradient: Array,
    threads: int,
) -> None:
    """Pass the gradient of the maxima back to the winning windows, which alone have one.

    A thread writes only to its own share of the filters and of the table rows, so no two add to the same number.

    Here embeddings have one number, and one filter with the kernel [1, 10, 100] wins at the first of two tokens. The
    kernel's gradient is that window's embeddings, and each token's is the kernel's weight where it stood:

    >>> embedding = np.float32([[5], [7]])
    >>> kernels = np.float32([[[1], [10], [100]]])
    >>> gradients = np.zeros_like(embedding), np.zeros_like(kernels)
    >>> windows = np.int32([[1]]), np.uint32([0, 1, 2, 0]), np.array([0, 1])
    >>> spread_gradient(np.float32([[1]]), *windows, embedding, kernels, *gradients, 1)
    >>> [gradient.ravel().tolist() for gradient in gradients]
    [[10.0, 100.0], [0.0, 5.0, 7.0]]
    """
    for thread in prange(threads):
        for unit in range(gradient.shape[1]):
            for sequence in range(len(gradient)):
                scale = gradient[sequence, unit]
                if scale == 0:
                    continue
                for offset in range(WIDTH):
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
