"""A transformer over stretches of an encounter, so that memory and time grow only in step with its length.

Tokens attend within their stretch, and each feature of the encounter is its maximum over all the tokens.

Only a token that holds a maximum has a gradient. With 64 features, an encounter has at most 64 such *winners*, though
it may have 12,000 tokens. So on a CPU, a training step on long encounters makes two passes:

1. Without gradients, run every stretch and note the winners.
2. With gradients, run only the stretches that have a winner, and ask the last layer only about the winners.

The output and the gradients are those of one full pass.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from smartai.models.networks.products import Linear
from smartai.models.tokens.sequences import Sequences
from smartai.schema import Array

STRETCH = 64
# A group of this size fits a CPU's cache.
_CPU_TOKENS_AT_ONCE = 4096
_GPU_TOKENS_AT_ONCE = 64 * _CPU_TOKENS_AT_ONCE
# Two passes are made where a batch has more than this many tokens for each one that could win.
_TOKENS_PER_WINNER = 4


class _Stretches(NamedTuple):
    """Each stretch's encounter, its start in the batch's ids, and its length."""

    encounter: Array
    start: Array
    length: Array


class _Group(NamedTuple):
    """Stretches that go through the layers together, one in each row."""

    ids: Tensor
    encounter: Tensor
    is_token: Tensor | None
    """False for padding. It is None if there is no padding."""
    asked: Tensor | None = None
    """The positions in each stretch for which the last layer gives an output. It is None for all of them."""


def _stretches(batch: Sequences) -> _Stretches:
    """Cut each encounter into stretches. For encounters of 150, 0 and 10 tokens:

    >>> _stretches(Sequences(np.zeros(160, np.int32), np.array([0, 150, 150, 160])))
    _Stretches(encounter=array([0, 0, 0, 2]), start=array([  0,  64, 128, 150]), length=array([64, 64, 22, 10]))
    """
    counts = (batch.lengths + STRETCH - 1) // STRETCH
    encounter = np.repeat(np.arange(len(counts)), counts)
    first_of_encounter = np.searchsorted(encounter, encounter)
    number_in_encounter = np.arange(len(encounter)) - first_of_encounter
    start = batch.bounds[encounter] + number_in_encounter * STRETCH
    length = np.minimum(batch.bounds[encounter + 1] - start, STRETCH)
    return _Stretches(encounter=encounter, start=start, length=length)


def _groups(batch: Sequences, device: torch.device) -> list[_Group]:
    """Group stretches of similar length, each padded to the longest in its group. For [5] and [6, 7, 8]:

    >>> (group,) = _groups(Sequences(np.int32([5, 6, 7, 8]), np.array([0, 1, 4])), torch.device("cpu"))
    >>> group.ids.tolist(), group.encounter.tolist(), group.is_token.tolist()
    ([[6, 7, 8], [5, 5, 5]], [1, 0], [[True, True, True], [True, False, False]])
    """
    stretches = _stretches(batch)
    tokens_at_once = _CPU_TOKENS_AT_ONCE if device.type == "cpu" else _GPU_TOKENS_AT_ONCE
    remaining = np.argsort(-stretches.length, kind="stable")
    groups = []
    while len(remaining):
        longest = stretches.length[remaining[0]]
        members, remaining = np.split(remaining, [tokens_at_once // longest])
        steps = np.arange(longest)
        is_token = steps < stretches.length[members, None]
        # Padding is masked, so any id will do for it. It takes the batch's first.
        positions = np.where(is_token, stretches.start[members, None] + steps, 0)
        group = _Group(
            ids=torch.from_numpy(batch.ids[positions]).to(device),
            encounter=torch.from_numpy(stretches.encounter[members]).to(device),
            is_token=None if is_token.all() else torch.from_numpy(is_token).to(device),
        )
        groups.append(group)
    return groups


def _only_winners(group: _Group, positions: Tensor, is_highest: Tensor) -> _Group | None:
    """Keep the stretches that have a winner, and ask only about the winners. Return None if there are none.

    For each stretch and feature, `positions` says which token has the stretch's maximum, and `is_highest` whether that
    is the encounter's maximum too. A stretch with fewer winners than another is asked about some losers as well, to
    fill its row.

    Here the first stretch wins nothing. In the second, token 2 wins two features and token 0 wins one:

    >>> group = _Group(ids=torch.tensor([[4, 5, 6], [7, 8, 9]]), encounter=torch.tensor([0, 0]), is_token=None)
    >>> positions = torch.tensor([[1, 1, 0], [2, 0, 2]])
    >>> is_highest = torch.tensor([[False, False, False], [True, True, True]])
    >>> winners = _only_winners(group, positions, is_highest)
    >>> winners.ids.tolist(), winners.asked.tolist()
    ([[7, 8, 9]], [[2, 0]])
    """
    features_won = torch.zeros_like(group.ids).scatter_add(1, positions, is_highest.to(group.ids.dtype))
    kept = features_won.any(dim=1).nonzero()[:, 0]
    if not len(kept):
        return None
    most_winners = int(features_won.count_nonzero(dim=1).max())
    return _Group(
        ids=group.ids[kept],
        encounter=group.encounter[kept],
        is_token=None if group.is_token is None else group.is_token[kept],
        asked=features_won[kept].topk(most_winners, dim=1).indices,
    )


def _at_positions(states: Tensor, positions: Tensor | None) -> Tensor:
    """Pick some tokens of each stretch from [stretch, token, feature], or all of them if `positions` is None."""
    if positions is None:
        return states
    return states.gather(1, positions[..., None].expand(-1, -1, states.shape[2]))


class _Layer(nn.Module):
    """A standard encoder layer, with normalisation first, that can give outputs for only some tokens."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.before_attention = nn.LayerNorm(width)
        self.before_feed = nn.LayerNorm(width)
        # The queries, keys and values of every head, in one product.
        self.project = Linear(width, 3 * width)
        self.mix = Linear(width, width)
        self.feed = nn.Sequential(Linear(width, 2 * width), nn.ReLU(), Linear(2 * width, width))

    def _attention(self, normed: Tensor, mask: Tensor | None) -> Tensor:
        projected = self.project(normed).unflatten(-1, (3, self.heads, -1))
        # Each of the three is [stretch, head, token, feature of the head].
        query, key, value = projected.permute(2, 0, 3, 1, 4)
        return scaled_dot_product_attention(query, key, value, mask).transpose(1, 2).flatten(2)

    def _attention_of_few(self, normed: Tensor, mask: Tensor | None, asked: Tensor) -> Tensor:
        """Compute `_attention` for the asked tokens, without projecting any other token to a key or a value.

        For a query q, tokens x, key weights K and value weights V:

        - q · Kx equals Kᵀq · x, so K is applied to the few queries. The keys' bias would add the same to every token's
          score, which softmax ignores.
        - A weighted mean of Vx equals V times the weighted mean of x, so V is applied to the few means.

        The subscripts are s for stretch, q for query, h for head, d for a head's feature and w for the full width.
        """
        weights = self.project.weight.unflatten(0, (3, self.heads, -1))
        biases = self.project.bias.unflatten(0, (3, self.heads, -1))
        query_weight, key_weight, value_weight = weights
        query_bias, _, value_bias = biases

        query = torch.einsum("sqw,hdw->sqhd", _at_positions(normed, asked), query_weight) + query_bias
        stretches, queries, heads, head_width = query.shape
        # Every head reads the same unprojected tokens, so all their queries can go through as those of one head.
        wide_query = torch.einsum("sqhd,hdw->sqhw", query, key_weight).flatten(1, 2)
        means = scaled_dot_product_attention(
            query=wide_query[:, None],
            key=normed[:, None],
            value=normed[:, None],
            attn_mask=mask,
            scale=head_width**-0.5,
        )
        values = torch.einsum("sqhw,hdw->sqhd", means.reshape(stretches, queries, heads, -1), value_weight)
        return torch.flatten(values + value_bias, 2)

    def forward(self, states: Tensor, is_token: Tensor | None, asked: Tensor | None) -> Tensor:
        normed = self.before_attention(states)
        mask = None if is_token is None else is_token[:, None, None, :]
        attended = self._attention(normed, mask) if asked is None else self._attention_of_few(normed, mask, asked)
        states = _at_positions(states, asked) + self.mix(attended)
        result: Tensor = states + self.feed(self.before_feed(states))
        return result


class Transformer(nn.Module):
    def __init__(self, vocabulary_size: int, width: int, layers: int, heads: int) -> None:
        super().__init__()
        self.embedding = nn.Parameter(torch.randn(vocabulary_size, width) * 0.1)
        self.positions = nn.Parameter(torch.zeros(STRETCH, width))
        self.layers = nn.ModuleList(_Layer(width, heads) for _ in range(layers))

    def _embedded(self, groups: list[_Group]) -> Iterator[Tensor]:
        """Yield the embeddings of each group's tokens."""
        if torch.is_grad_enabled() and groups:
            # Each look-up's gradient is as large as the whole vocabulary, so there is only one.
            all_ids = torch.cat([group.ids.flatten() for group in groups])
            sizes = [group.ids.numel() for group in groups]
            yield from nn.functional.embedding(all_ids, self.embedding).split(sizes)
        else:
            for group in groups:
                yield nn.functional.embedding(group.ids, self.embedding)

    def _outputs(self, groups: list[_Group]) -> Iterator[Tensor]:
        """Yield each group's [stretch, asked token, feature] from the last layer, with minus infinity for padding."""
        for group, vectors in zip(groups, self._embedded(groups), strict=True):
            stretches, length = group.ids.shape
            states = vectors.view(stretches, length, -1) + self.positions[:length]
            for layer in self.layers:
                is_last = layer is self.layers[-1]
                states = layer(states, group.is_token, group.asked if is_last else None)
            if group.is_token is not None:
                is_padding = ~_at_positions(group.is_token[..., None], group.asked)
                states = states.masked_fill(is_padding, -torch.inf)
            yield states

    def _encounter_maxima(self, groups: list[_Group], stretch_maxima: list[Tensor], encounters: int) -> Tensor:
        """Take the maximum over each encounter's stretches and zero."""
        # An empty first part lets a batch without tokens through, and still ties its output to a parameter.
        values = torch.cat([self.embedding[:0], *stretch_maxima])
        encounter = torch.cat([values.new_zeros(0, dtype=torch.long), *(group.encounter for group in groups)])
        zeros = values.new_zeros(encounters, values.shape[1])
        return zeros.scatter_reduce(0, encounter[:, None].expand_as(values), values, "amax")

    @torch.no_grad()
    def _find_winners(self, groups: list[_Group], encounters: int) -> list[_Group]:
        """Make the first pass, and return what is left of the groups for the second."""
        stretch_maxima = [states.max(dim=1) for states in self._outputs(groups)]
        highest = self._encounter_maxima(groups, [maxima.values for maxima in stretch_maxima], encounters)
        winning_groups = []
        for group, maxima in zip(groups, stretch_maxima, strict=True):
            winners = _only_winners(group, maxima.indices, is_highest=maxima.values == highest[group.encounter])
            if winners is not None:
                winning_groups.append(winners)
        return winning_groups

    def forward(self, batch: Sequences) -> Tensor:
        device = self.embedding.device
        groups = _groups(batch, device)
        encounters = len(batch.lengths)
        most_winners = encounters * self.embedding.shape[1]
        few_tokens_win = len(batch.ids) > _TOKENS_PER_WINNER * most_winners
        if torch.is_grad_enabled() and few_tokens_win and device.type == "cpu":
            groups = self._find_winners(groups, encounters)

        stretch_maxima = []
        for states in self._outputs(groups):
            # `max` also finds the positions, which costs time, but makes its backward pass cheaper than `amax`'s.
            stretch_maxima.append(states.max(dim=1).values if states.requires_grad else states.amax(dim=1))
        return self._encounter_maxima(groups, stretch_maxima, encounters)
