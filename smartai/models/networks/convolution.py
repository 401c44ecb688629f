"""Embedding, a convolution of width 3, ReLU and a global maximum, as one fast operation.

A filter's value for three neighbouring tokens is a sum of three products, each of one token's embedding with one
position of the kernel. A batch repeats its tokens many times, so on a CPU the work is done in this order:

1. Find the batch's distinct tokens.
2. Multiply each of them by the kernels once, which gives tables.
3. For each window, add three rows of a table, and keep each filter's highest sum.
4. Add the bias and apply ReLU. Neither changes which window is highest, so both can wait until the end.

`convolution_kernels.py` has the loops, the layout of the tables, and worked examples.
"""

import threading
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from smartai.models.networks.convolution_kernels import (
    BLOCK,
    WIDTH,
    framed_rows,
    pool,
    pool_growing,
    pool_with_winners,
    repeated_lengths,
    spread_gradient,
)
from smartai.models.networks.products import linear
from smartai.models.tokens.sequences import Sequences
from smartai.schema import Array

_TABLE_BYTES_AT_ONCE = 8 << 20
# Some of numba's thread pools abort if two threads launch at once.
_LAUNCH = threading.Lock()


def _kernel_blocks(kernels: Tensor) -> Tensor:
    """Lay the kernels out so that a block times an embedding is a table row. Filters of zeros fill the last block.

    [filter, position, embedding] becomes [block, position and filter, embedding]:

    >>> _kernel_blocks(torch.ones(100, WIDTH, 8)).shape
    torch.Size([2, 192, 8])
    """
    missing_filters = -len(kernels) % BLOCK
    if missing_filters:
        kernels = nn.functional.pad(kernels, (0, 0, 0, 0, 0, missing_filters))
    by_block = kernels.reshape(-1, BLOCK, *kernels.shape[1:])
    return by_block.transpose(1, 2).flatten(1, 2)


def _table_height(tokens: int) -> int:
    """Count a row for each token and the row of zeros, rounded up to one of a few heights.

    The matrix library generates code for each shape, and can then reuse it.

    >>> [_table_height(tokens) for tokens in (31, 32, 5000, 5100)]
    [32, 64, 5120, 5120]
    """
    step = 1 << max(5, tokens.bit_length() - 5)
    return (tokens + step) // step * step


def _row_vectors(embedding: Tensor, distinct: Array, dtype: torch.dtype) -> Tensor:
    """Return the embedding of each table row, with zeros in row 0 and in the spare rows."""
    vectors = torch.zeros(_table_height(len(distinct)), embedding.shape[1], dtype=dtype)
    vectors[1 : len(distinct) + 1] = embedding.index_select(0, torch.from_numpy(distinct))
    return vectors


def _tables(vectors: Tensor, blocks: Tensor) -> Array:
    """Return a table for each block. NumPy has no bfloat16, so such tables are given as their bits."""
    products = [linear(vectors, block) for block in blocks]
    # Stacking copies, which a lone table is spared.
    tables = products[0][None] if len(products) == 1 else torch.stack(products)
    if tables.dtype == torch.bfloat16:
        tables = tables.view(torch.uint16)
    return tables.numpy()


def _thread_shares(bounds: Array, threads: int) -> Array:
    """Divide the sequences into a run for each thread, with about as many tokens in each.

    One sequence of 90 tokens is as much work as three of 30:

    >>> _thread_shares(np.array([0, 90, 120, 150, 180]), threads=2).tolist()
    [0, 1, 4]
    """
    even_cuts = np.arange(1, threads) * bounds[-1] / threads
    return np.concatenate([[0], np.searchsorted(bounds, even_cuts), [len(bounds) - 1]])


class _WinningWindows(NamedTuple):
    """Each filter's winning place in each sequence, and what it takes to find the tokens there."""

    places: Array
    rows: Array
    distinct: Array


class _Context(Protocol):
    """What autograd carries from the forward pass to the backward pass."""

    windows: _WinningWindows
    saved_tensors: tuple[Tensor, ...]

    def save_for_backward(self, *tensors: Tensor) -> None: ...


class _PooledConvolution(torch.autograd.Function):
    """Each filter's highest window in each sequence, before the bias."""

    @staticmethod
    def forward(ctx: _Context, embedding: Tensor, kernels: Tensor, batch: Sequences, dtype: torch.dtype) -> Tensor:
        distinct, rows = framed_rows(batch.ids, batch.bounds, len(embedding))
        vectors = _row_vectors(embedding, distinct, dtype)
        blocks = _kernel_blocks(kernels.to(dtype))
        shares = _thread_shares(batch.bounds, torch.get_num_threads())

        sequences = len(batch.bounds) - 1
        maxima = np.empty((sequences, len(blocks) * BLOCK), np.float32)
        winners = np.empty((len(blocks) * BLOCK, sequences), np.int32)
        table_bytes = len(vectors) * WIDTH * BLOCK * dtype.itemsize
        blocks_at_once = max(1, _TABLE_BYTES_AT_ONCE // table_bytes)
        for first in range(0, len(blocks), blocks_at_once):
            tables = _tables(vectors, blocks[first : first + blocks_at_once])
            with _LAUNCH:
                pool_with_winners(tables, first, rows, batch.bounds, shares, maxima, winners)
            # The next tables can then take the same memory.
            del tables

        ctx.save_for_backward(embedding, kernels)
        ctx.windows = _WinningWindows(places=winners, rows=rows, distinct=distinct)
        return torch.from_numpy(maxima[:, : len(kernels)])

    @staticmethod
    def backward(ctx: _Context, *gradients: Tensor) -> tuple[Tensor, Tensor, None, None]:
        (maxima_gradient,) = gradients
        embedding, kernels = ctx.saved_tensors
        # NumPy asks for huge pages, which are many times quicker to get than torch's small ones.
        embedding_gradient = np.zeros(embedding.shape, np.float32)
        kernel_gradient = np.zeros(kernels.shape, np.float32)
        with _LAUNCH:
            spread_gradient(
                gradient=maxima_gradient.contiguous().numpy(),
                winners=ctx.windows.places,
                rows=ctx.windows.rows,
                distinct=ctx.windows.distinct,
                embedding=embedding.detach().numpy(),
                kernels=kernels.detach().numpy(),
                embedding_gradient=embedding_gradient,
                kernel_gradient=kernel_gradient,
                threads=torch.get_num_threads(),
            )
        return torch.from_numpy(embedding_gradient), torch.from_numpy(kernel_gradient), None, None


class Convolution(nn.Module):
    """Each token centres one window, with zeros beyond the ends. An empty sequence gives zeros."""

    def __init__(self, vocabulary_size: int, embedding: int, filters: int) -> None:
        super().__init__()
        self.embedding = nn.Parameter(torch.randn(vocabulary_size, embedding) * 0.1)
        bound = (WIDTH * embedding) ** -0.5
        self.kernels = nn.Parameter(torch.empty(filters, WIDTH, embedding).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(filters))
        self.table_dtype = torch.float32

    def forward(self, batch: Sequences) -> Tensor:
        if self.embedding.device.type != "cpu":
            return self.plain(batch)
        dtype = self.table_dtype if self.training else torch.float32
        maxima = _PooledConvolution.apply(self.embedding, self.kernels, batch, dtype)  # type: ignore[no-untyped-call]
        return torch.relu(maxima + self.bias)

    def plain(self, batch: Sequences) -> Tensor:
        """Compute the same function from stock operations, without padding, for a GPU."""
        device = self.embedding.device
        lengths = torch.from_numpy(batch.lengths).to(device)
        sequence_of = torch.repeat_interleave(lengths, output_size=len(batch.ids))
        vectors = nn.functional.embedding(torch.from_numpy(batch.ids).to(device), self.embedding)

        # A token's neighbours are the vectors shifted by one, and zeros where they are of another sequence.
        same_sequence = (sequence_of[1:] == sequence_of[:-1]).unsqueeze(1)
        edge = vectors.new_zeros(min(1, len(vectors)), vectors.shape[1])
        left = torch.cat([edge, vectors[:-1] * same_sequence])
        right = torch.cat([vectors[1:] * same_sequence, edge])
        windows = torch.cat([left, vectors, right], dim=1)
        values = nn.functional.linear(windows, self.kernels.flatten(1), self.bias)

        # A maximum that starts from zero is also the ReLU.
        zeros = values.new_zeros(len(lengths), values.shape[1])
        return zeros.scatter_reduce(0, sequence_of.unsqueeze(1).expand_as(values), values, "amax")


class FixedConvolution(nn.Module):
    """A trained convolution that keeps its tables. A token's row is computed when it is first met."""

    def __init__(self, trained: Convolution) -> None:
        super().__init__()
        self._embedding = trained.embedding.detach()
        self._bias = trained.bias.detach().numpy()
        self._blocks = _kernel_blocks(trained.kernels.detach())
        self._tables = torch.empty(len(self._blocks), len(self._embedding) + 1, WIDTH * BLOCK)
        self._tables[:, 0] = 0
        self._rows_filled = 1
        # No token has row 0, so that marks those not yet met.
        self._row_of = np.zeros(len(self._embedding), np.uint32)
        self._lock = threading.Lock()

    def _add_rows(self, tokens: Array) -> None:
        start = self._rows_filled
        end = start + len(tokens)
        # In double precision, so that a row does not depend on which others came with it.
        vectors = self._embedding[torch.from_numpy(tokens)].double()
        for table, block in zip(self._tables, self._blocks, strict=True):
            table[start:end] = vectors @ block.double().T
        self._row_of[tokens] = np.arange(start, end)
        self._rows_filled = end

    def _framed_rows(self, batch: Sequences) -> Array:
        """Return the batch's `rows`, numbered as in the kept tables."""
        distinct, batch_rows = framed_rows(batch.ids, batch.bounds, len(self._embedding))
        with self._lock:
            unmet = distinct[self._row_of[distinct] == 0]
            if len(unmet):
                self._add_rows(unmet)
            kept_row_of_batch_row = np.insert(self._row_of[distinct], 0, 0)
        return kept_row_of_batch_row.take(batch_rows)

    def forward(self, batch: Sequences) -> Tensor:
        rows = self._framed_rows(batch)
        tables = self._tables.numpy()
        repeated = repeated_lengths(batch.ids, batch.bounds)
        mostly_repeats = repeated.sum() > len(batch.ids) / 2
        maxima = np.empty((len(batch.bounds) - 1, len(tables) * BLOCK), np.float32)
        with _LAUNCH:
            if mostly_repeats:
                pool_growing(tables, rows, batch.bounds, repeated, maxima)
            else:
                pool(tables, rows, batch.bounds, _thread_shares(batch.bounds, torch.get_num_threads()), maxima)
        filters = len(self._bias)
        return torch.from_numpy(np.maximum(maxima[:, :filters] + self._bias, 0))
