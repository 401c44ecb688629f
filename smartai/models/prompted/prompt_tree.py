"""Packing prompts as a tree, so that a causal model computes no shared token twice.

The prompts for a batch start with the same instructions, and those for one passage differ only in the question. A
causal model's state at a token depends only on the tokens before it. So the prompts can go through as one sequence,
with each shared start written once, if every token keeps its own position and sees only its own prompt:

    prompts       tree           packed ids    7  8  1  2  9  3
    7 8 1         7 ─ 8 ─ 1      positions     0  1  2  2  1  2
    7 8 2         │   └── 2      prompt ends         ^  ^     ^
    7 9 3         └── 9 ─ 3

Each prompt is compared only with the one before it, so sorted prompts share the most.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

Ids = list[int]


class PromptTree(NamedTuple):
    ids: Ids
    positions: list[int]
    """Each token's position in its own prompt."""
    ends: list[int]
    """Where each prompt's last token is in `ids`."""
    visible: Tensor
    """Whether the token of a row may attend to the token of a column."""


class _Branch(NamedTuple):
    """Where a prompt's own tokens are in the packed ids, and where those are that it shares with earlier prompts."""

    own: slice
    shared: list[int]


def shared_length(prompts: Sequence[Ids]) -> int:
    """Count the tokens at the start that all the prompts share.

    >>> shared_length([[7, 8, 1], [7, 8], [7, 8, 2]])
    2
    """
    # What the first and last in sorted order share, all between them share too.
    first = min(prompts)
    last = max(prompts)
    for position, token in enumerate(first):
        if token != last[position]:
            return position
    return len(first)


def pack(prompts: Sequence[Ids]) -> PromptTree:
    """Write the prompts as one sequence, in which each leaves out what it shares with the one before it.

    >>> tree = pack([[7, 8, 1], [7, 8, 2], [7, 9, 3]])
    >>> tree.ids, tree.positions, tree.ends
    ([7, 8, 1, 2, 9, 3], [0, 1, 2, 2, 1, 2], [2, 3, 5])
    >>> print(tree.visible.int().numpy())
    [[1 0 0 0 0 0]
     [1 1 0 0 0 0]
     [1 1 1 0 0 0]
     [1 1 0 1 0 0]
     [1 0 0 0 1 0]
     [1 0 0 0 1 1]]
    """
    ids: Ids = []
    positions: list[int] = []
    ends = []
    branches = []
    previous: Ids = []
    # Where each token of the latest prompt is in `ids`.
    path: list[int] = []
    for prompt in prompts:
        shared = shared_length([previous, prompt])
        start = len(ids)
        ids.extend(prompt[shared:])
        positions.extend(range(shared, len(prompt)))
        branch = _Branch(own=slice(start, len(ids)), shared=path[:shared])
        branches.append(branch)
        path = [*branch.shared, *range(start, len(ids))]
        ends.append(path[-1])
        previous = prompt

    visible = torch.zeros(len(ids), len(ids), dtype=torch.bool)
    for branch in branches:
        visible[branch.own, branch.own] = True
        visible[branch.own, branch.shared] = True
    # No token sees one that comes after it.
    return PromptTree(ids=ids, positions=positions, ends=ends, visible=visible.tril())


def tree_slices(prompts: Sequence[Ids], tokens: int) -> Iterator[slice]:
    """Cut the prompts into runs, each of which ends as soon as its tree has `tokens` tokens.

    The first two prompts here pack into four tokens:

    >>> list(tree_slices([[7, 8, 1], [7, 8, 2], [7, 9, 3]], tokens=4))
    [slice(0, 2, None), slice(2, 3, None)]
    """
    start = 0
    size = 0
    for index, prompt in enumerate(prompts):
        size += len(prompt)
        if index > start:
            size -= shared_length([prompts[index - 1], prompt])
        end = index + 1
        if size >= tokens or end == len(prompts):
            yield slice(start, end)
            start = end
            size = 0
