"""A transformer over stretches of an encounter, so that memory and time grow only in step with its length."""

import numpy as np
import torch
from torch import Tensor, nn

from smartai.models.sequences import Sequences

STRETCH = 64
_TOKENS_AT_ONCE = 4096


class _Layer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.before_attention, self.before_feed = nn.LayerNorm(width), nn.LayerNorm(width)
        self.project, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.feed = nn.Sequential(nn.Linear(width, 2 * width), nn.ReLU(inplace=True), nn.Linear(2 * width, width))

    def forward(self, states: Tensor, real: Tensor | None) -> Tensor:
        projected = self.project(self.before_attention(states)).unflatten(-1, (3, self.heads, -1))
        query, key, value = projected.permute(2, 0, 3, 1, 4)
        mask = None if real is None else real[:, None, None, :]
        attended = nn.functional.scaled_dot_product_attention(query, key, value, mask)
        states = states + self.mix(attended.transpose(1, 2).flatten(2))
        result: Tensor = states + self.feed(self.before_feed(states))
        return result


class Transformer(nn.Module):
    """Tokens attend within their stretch, and the encounter is the maximum over all its tokens."""

    def __init__(self, vocabulary_size: int, width: int, layers: int, heads: int) -> None:
        super().__init__()
        self.embedding = nn.Parameter(torch.randn(vocabulary_size, width) * 0.1)
        self.positions = nn.Parameter(torch.zeros(STRETCH, width))
        self.layers = nn.ModuleList(_Layer(width, heads) for _ in range(layers))

    def _pooled(self, ids: Tensor, starts: Tensor, sizes: Tensor, longest: int, ragged: bool) -> Tensor:
        steps = torch.arange(longest, device=ids.device)
        real = steps < sizes[:, None]
        states = nn.functional.embedding(ids[(starts[:, None] + steps) * real], self.embedding)
        states = states + self.positions[:longest]
        for layer in self.layers:
            states = layer(states, real if ragged else None)
        return (states.masked_fill(~real[..., None], -torch.inf) if ragged else states).max(1).values.float()

    def forward(self, batch: Sequences) -> Tensor:
        device, lengths = self.embedding.device, batch.lengths
        counts = -(-lengths // STRETCH)
        owner = np.repeat(np.arange(len(lengths)), counts)
        offsets = (np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]) * STRETCH
        sizes = np.minimum(lengths[owner] - offsets, STRETCH)
        order = np.argsort(-sizes, kind="stable")
        sizes = sizes[order]
        ids, starts, on_device, owners = (
            torch.from_numpy(array).to(device)
            for array in (batch.ids, (batch.bounds[owner] + offsets)[order], sizes, owner[order])
        )
        parts, done = [self.embedding[:0]], 0
        at_once = _TOKENS_AT_ONCE if device.type == "cpu" else 64 * _TOKENS_AT_ONCE
        while done < len(sizes):
            rows = slice(done, done + at_once // sizes[done])
            ragged = bool(sizes[rows][-1] < sizes[done])
            parts.append(self._pooled(ids, starts[rows], on_device[rows], int(sizes[done]), ragged))
            done = rows.stop
        stretches = torch.cat(parts)
        pooled = stretches.new_zeros(len(lengths), stretches.shape[1])
        return pooled.scatter_reduce(0, owners[:, None].expand_as(stretches), stretches, "amax")
