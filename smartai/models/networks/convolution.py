"""Embedding, a convolution of width 3, ReLU and a global maximum, as one fast operation.

A convolution over embeddings is a sum of look-ups, so only a batch's distinct tokens are multiplied.
"""

import threading
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from smartai.models.networks.convolution_kernels import (
    BLOCK,
    WIDTH,
    framed_rows,
    pool,
    pool_growing,
    shared_starts,
    spread_gradient,
)
from smartai.models.networks.products import linear
from smartai.models.tokens.sequences import Sequences
from smartai.schema import Array

_TABLE_BYTES = 8 << 20
_NO_WINNERS = np.zeros((0, 0), np.int32)
# Some of numba's thread pools abort if two threads launch at once.
_LAUNCH = threading.Lock()


def cpu_has_bfloat16() -> bool:
    return bool(torch.cpu._is_avx512_bf16_supported())


def _blocks(kernels: Tensor) -> Tensor:
    """[filter, position, embedding] as [block, position and filter, embedding], filled up with zeros."""
    padded = nn.functional.pad(kernels, (0, 0, 0, 0, 0, -len(kernels) % BLOCK)) if len(kernels) % BLOCK else kernels
    return padded.reshape(-1, BLOCK, *kernels.shape[1:]).transpose(1, 2).flatten(1, 2)


def _tables(vectors: Tensor, blocks: Tensor) -> Tensor:
    tables = [linear(vectors, block) for block in blocks]
    return torch.stack(tables) if tables[1:] else tables[0][None]


def _pool(tables: Tensor, rows: Array, bounds: Array, first: int, maxima: Array, winners: Array) -> None:
    threads = torch.get_num_threads()
    parts = np.r_[0, np.searchsorted(bounds, np.arange(1, threads) * bounds[-1] / threads), len(bounds) - 1]
    stored = (tables.view(torch.uint16) if tables.dtype == torch.bfloat16 else tables).numpy()
    with _LAUNCH:
        pool(stored, rows, bounds, parts, first, maxima, winners)


class _PooledConvolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, embedding: Tensor, kernels: Tensor, batch: Sequences, dtype: torch.dtype) -> Tensor:
        distinct, rows = framed_rows(batch.ids, batch.bounds, len(embedding))
        # Rounding the height up lets the matrix library reuse the code that it generates for a shape.
        step = 1 << max(5, len(distinct).bit_length() - 5)
        vectors = torch.zeros((len(distinct) + step) // step * step, embedding.shape[1], dtype=dtype)
        vectors[1 : len(distinct) + 1] = embedding.index_select(0, torch.from_numpy(distinct))
        blocks = _blocks(kernels.to(dtype))
        at_once = max(1, _TABLE_BYTES // (len(vectors) * WIDTH * BLOCK * dtype.itemsize))
        maxima = np.empty((len(batch.bounds) - 1, len(blocks) * BLOCK), np.float32)
        winners = np.empty(maxima.shape[::-1], np.int32)
        for first in range(0, len(blocks), at_once):
            _pool(_tables(vectors, blocks[first : first + at_once]), rows, batch.bounds, first, maxima, winners)
        ctx.save_for_backward(embedding, kernels)
        ctx.windows = winners, rows, distinct
        return torch.from_numpy(maxima[:, : len(kernels)])

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        weights = [tensor.detach() for tensor in ctx.saved_tensors]
        # NumPy asks for huge pages, which are many times quicker to get than torch's small ones.
        results = [torch.from_numpy(np.zeros(tensor.shape, np.float32)) for tensor in weights]
        arrays: Any = [gradients[0].contiguous().numpy(), *ctx.windows, *(t.numpy() for t in (*weights, *results))]
        with _LAUNCH:
            spread_gradient(torch.get_num_threads(), *arrays)
        return (*results, None, None)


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
        """The same function from stock operations, without padding, for a GPU."""
        device, count = self.embedding.device, len(batch.bounds) - 1
        lengths = torch.from_numpy(batch.lengths).to(device)
        owner = torch.repeat_interleave(lengths, output_size=len(batch.ids))
        vectors = nn.functional.embedding(torch.from_numpy(batch.ids).to(device), self.embedding)
        same = (owner[1:] == owner[:-1]).unsqueeze(1)
        edge = vectors.new_zeros(min(1, len(vectors)), vectors.shape[1])
        windows = [torch.cat([edge, vectors[:-1] * same]), vectors, torch.cat([vectors[1:] * same, edge])]
        values = nn.functional.linear(torch.cat(windows, 1), self.kernels.flatten(1), self.bias)
        floor = values.new_zeros(count, values.shape[1])
        return floor.scatter_reduce(0, owner.unsqueeze(1).expand_as(values), values, "amax")


class FixedConvolution(nn.Module):
    """A trained convolution that keeps its table. A token's row is computed when it is first met."""

    def __init__(self, trained: Convolution) -> None:
        super().__init__()
        self._embedding, self._bias = trained.embedding.detach(), trained.bias.detach().numpy()
        self._blocks = _blocks(trained.kernels.detach())
        self._tables = torch.empty(len(self._blocks), len(self._embedding) + 1, WIDTH * BLOCK)
        self._tables[:, 0] = 0
        self._row_of, self._filled = np.zeros(len(self._embedding), np.uint32), 1
        self._lock = threading.Lock()

    def _rows(self, tokens: Array) -> Array:
        with self._lock:
            new = tokens[self._row_of[tokens] == 0]
            if len(new):
                # In double precision, so that a row does not depend on which others came with it.
                vectors = self._embedding[torch.from_numpy(new)].double()
                for table, block in zip(self._tables, self._blocks, strict=True):
                    table[self._filled : self._filled + len(new)] = vectors @ block.double().T
                self._row_of[new] = np.arange(self._filled, self._filled + len(new))
                self._filled += len(new)
            return np.insert(self._row_of[tokens], 0, 0)

    def forward(self, batch: Sequences) -> Tensor:
        distinct, rows = framed_rows(batch.ids, batch.bounds, len(self._embedding))
        maxima = np.empty((len(batch.bounds) - 1, len(self._blocks) * BLOCK), np.float32)
        rows, shared = self._rows(distinct).take(rows), shared_starts(batch.ids, batch.bounds)
        if shared.sum() > len(batch.ids) / 2:
            with _LAUNCH:
                pool_growing(self._tables.numpy(), rows, batch.bounds, shared, maxima)
        else:
            _pool(self._tables, rows, batch.bounds, 0, maxima, _NO_WINNERS)
        return torch.from_numpy(np.maximum(maxima[:, : len(self._bias)] + self._bias, 0))
