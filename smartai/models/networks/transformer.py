"""A transformer over stretches of an encounter, so that memory and time grow only in step with its length."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention as attention

from smartai.models.networks.products import Linear
from smartai.models.tokens.sequences import Sequences

STRETCH = 64
_TOKENS_AT_ONCE = 4096


class _Stretches(NamedTuple):
    """Rows of ids, each of the encounter `owner`. `real` is None without padding. Only `asked` tokens are pooled."""

    ids: Tensor
    owner: Tensor
    real: Tensor | None
    asked: Tensor | None = None


def _stretches(batch: Sequences, device: torch.device) -> list[_Stretches]:
    """In groups of similar length, which fit a CPU's cache."""
    counts = -(-batch.lengths // STRETCH)
    owner = np.repeat(np.arange(len(counts)), counts)
    starts = batch.bounds[owner] + (np.arange(len(owner)) - np.searchsorted(owner, owner)) * STRETCH
    sizes = np.minimum(batch.bounds[owner + 1] - starts, STRETCH)
    left, groups = np.argsort(-sizes, kind="stable"), []
    while len(left):
        steps = np.arange(sizes[left[0]])
        rows, left = np.split(left, [_TOKENS_AT_ONCE * (1 if device.type == "cpu" else 64) // len(steps)])
        real = steps < sizes[rows, None]
        arrays = batch.ids[(starts[rows, None] + steps) * real], owner[rows], real
        ids, owners, mask = (torch.from_numpy(array).to(device) for array in arrays)
        groups.append(_Stretches(ids, owners, None if real.all() else mask))
    return groups


def _picked(states: Tensor, positions: Tensor | None) -> Tensor:
    return states if positions is None else states.gather(1, positions[..., None].expand(-1, -1, states.shape[2]))


class _Layer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.before_attention, self.before_feed = nn.LayerNorm(width), nn.LayerNorm(width)
        self.project, self.mix = Linear(width, 3 * width), Linear(width, width)
        self.feed = nn.Sequential(Linear(width, 2 * width), nn.ReLU(), Linear(2 * width, width))

    def _attended(self, normed: Tensor, mask: Tensor | None) -> Tensor:
        query, key, value = self.project(normed).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        return attention(query, key, value, mask).transpose(1, 2).flatten(2)

    def _attended_by_few(self, normed: Tensor, mask: Tensor | None, asked: Tensor) -> Tensor:
        """The same for a few queries. They take the keys' and values' weights, so that no other token is projected."""
        weights, biases = (part.unflatten(0, (3, self.heads, -1)) for part in (self.project.weight, self.project.bias))
        query = torch.einsum("sqw,hdw->sqhd", _picked(normed, asked), weights[0]) + biases[0]
        probe = torch.einsum("sqhd,hdw->sqhw", query, weights[1]).flatten(1, 2)
        mixed = attention(probe[:, None], normed[:, None], normed[:, None], mask, scale=query.shape[3] ** -0.5)
        values = torch.einsum("sqhw,hdw->sqhd", mixed.reshape(*query.shape[:3], -1), weights[2])
        return torch.flatten(values + biases[2], 2)

    def forward(self, states: Tensor, real: Tensor | None, asked: Tensor | None) -> Tensor:
        normed, mask = self.before_attention(states), None if real is None else real[:, None, None, :]
        attended = self._attended(normed, mask) if asked is None else self._attended_by_few(normed, mask, asked)
        states = _picked(states, asked) + self.mix(attended)
        result: Tensor = states + self.feed(self.before_feed(states))
        return result


class Transformer(nn.Module):
    """Tokens attend within their stretch, and the encounter is the maximum over all its tokens."""

    def __init__(self, vocabulary_size: int, width: int, layers: int, heads: int) -> None:
        super().__init__()
        self.embedding = nn.Parameter(torch.randn(vocabulary_size, width) * 0.1)
        self.positions = nn.Parameter(torch.zeros(STRETCH, width))
        self.layers = nn.ModuleList(_Layer(width, heads) for _ in range(layers))

    def _maxima(self, groups: list[_Stretches], placed: bool = False) -> list[tuple[Any, ...]]:
        """Each stretch's highest value of each feature and, if `placed`, the token that has it."""
        look_up = partial(nn.functional.embedding, weight=self.embedding)
        vectors = map(look_up, (group.ids for group in groups))
        if torch.is_grad_enabled() and groups:
            # Each look-up's gradient is as large as the whole vocabulary, so there is only one.
            every = look_up(torch.cat([group.ids.flatten() for group in groups]))
            vectors = iter(every.split([group.ids.numel() for group in groups]))
        maxima = []
        for (ids, _, real, asked), embedded in zip(groups, vectors, strict=True):
            states = embedded.view(*ids.shape, -1) + self.positions[: ids.shape[1]]
            for layer in self.layers:
                states = layer(states, real, asked if layer is self.layers[-1] else None)
            if real is not None:
                states = states.masked_fill(~_picked(real[..., None], asked), -torch.inf)
            maxima.append(tuple(states.max(1)) if placed or states.requires_grad else (states.amax(1), None))
        return maxima

    def _pooled(self, groups: list[_Stretches], values: list[Tensor], encounters: int) -> Tensor:
        stretches = torch.cat([self.embedding[:0], *values])
        owner = torch.cat([stretches.new_zeros(0, dtype=torch.long), *(group.owner for group in groups)])
        floor = stretches.new_zeros(encounters, stretches.shape[1])
        return floor.scatter_reduce(0, owner[:, None].expand_as(stretches), stretches, "amax")

    @torch.no_grad()
    def _winning(self, groups: list[_Stretches], encounters: int) -> list[_Stretches]:
        """Only a token that holds a maximum has a gradient, so the last layer need answer for no other."""
        values, places = zip(*self._maxima(groups, placed=True), strict=True)
        best, winning = self._pooled(groups, list(values), encounters), []
        for (ids, owner, real, _), value, place in zip(groups, values, places, strict=True):
            wins = torch.zeros_like(ids).scatter_add(1, place, (value == best[owner]).to(ids.dtype))
            if len(rows := wins.any(1).nonzero()[:, 0]):
                asked = wins[rows].topk(int(wins.count_nonzero(1).max()), 1).indices
                winning.append(_Stretches(ids[rows], owner[rows], None if real is None else real[rows], asked))
        return winning

    def forward(self, batch: Sequences) -> Tensor:
        groups, encounters = _stretches(batch, self.embedding.device), len(batch.lengths)
        few_win = len(batch.ids) > 4 * encounters * self.embedding.shape[1]
        if torch.is_grad_enabled() and few_win and self.embedding.device.type == "cpu":
            groups = self._winning(groups, encounters)
        return self._pooled(groups, [values for values, _ in self._maxima(groups)], encounters)
