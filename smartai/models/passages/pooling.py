"""From the vectors of a passage to log odds, by the attention pooling of the opioid risk paper or a mean."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from smartai.config.training import Pooling
from smartai.models.passages.judge import Attention, Judgement
from smartai.schema import Array

# The offset of a piece that is no part of the text, such as padding or [CLS].
NOT_IN_TEXT = -1
_ATTENTION_WIDTH = 512
_CHARACTERS_AT_ONCE = 6_000


class States(NamedTuple):
    """A vector for each piece of some passages. A passage takes several rows where it outruns the encoder."""

    hidden: Tensor
    """The vectors, as [row, piece, feature]."""
    mask: Tensor
    """False for padding."""
    passage: Array
    """Which passage each row is of."""
    offsets: Callable[[int], Array]
    """Gives the byte in its passage at which each piece of a row starts. Only evidence needs that worked out."""


class Pooled(NamedTuple):
    """Each row's vector, and the weight that each of its pieces has in it."""

    vectors: Tensor
    weights: Tensor


def groups_by_length(texts: list[str]) -> list[Array]:
    """Group the positions of texts of similar length, which waste little on padding.

    >>> [group.tolist() for group in groups_by_length(["x" * 5900, "x" * 200, "x" * 100])]
    [[2, 1], [0]]
    """
    lengths = np.array([len(text) + 1 for text in texts], int)
    shortest_first = np.argsort(lengths, kind="stable")
    group_number = np.cumsum(lengths[shortest_first]) // _CHARACTERS_AT_ONCE
    cuts = np.flatnonzero(np.diff(group_number)) + 1
    return [group for group in np.split(shortest_first, cuts) if len(group)]


def _passage_attention(states: States, weights: Array, passage: int) -> Attention:
    """Join the weights of a passage's rows, each of which has an equal share."""
    rows = np.flatnonzero(states.passage == passage)
    offsets = np.concatenate([states.offsets(int(row)) for row in rows])
    in_text = offsets != NOT_IN_TEXT
    return Attention(offsets=offsets[in_text], weights=weights[rows].ravel()[in_text] / len(rows))


class PooledNetwork(nn.Module):
    """A judge that pools a passage's vectors and scores the result. A subclass gives the vectors, in `states`."""

    def __init__(self, width: int, labels: int, pooling: Pooling, dropout: float) -> None:
        super().__init__()
        self.attention = None
        if pooling == "attention":
            self.attention = nn.Sequential(
                nn.Linear(width, _ATTENTION_WIDTH), nn.Tanh(), nn.Linear(_ATTENTION_WIDTH, 1)
            )
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(width, labels)

    def states(self, texts: list[str]) -> States:
        raise NotImplementedError

    def pooled(self, states: States) -> Pooled:
        if self.attention is None:
            # Equal scores give equal weights, and so the mean.
            scores = torch.zeros_like(states.hidden[..., 0])
        else:
            scores = self.attention(states.hidden)[..., 0]
        weights = scores.float().masked_fill(~states.mask, -torch.inf).softmax(dim=1)
        vectors = (weights[..., None] * states.hidden).sum(dim=1)
        return Pooled(vectors=vectors, weights=weights)

    def _passage_logits(self, states: States, vectors: Tensor, passages: int) -> Tensor:
        """Score each row's vector, and give a passage the log odds of its highest row."""
        row_logits: Tensor = self.head(self.dropout(vectors)).float()
        passage = torch.as_tensor(states.passage, device=row_logits.device)[:, None].expand_as(row_logits)
        logits = row_logits.new_zeros(passages, row_logits.shape[1])
        return logits.scatter_reduce(0, passage, row_logits, "amax", include_self=False)

    def forward(self, texts: list[str]) -> Tensor:
        states = self.states(texts)
        return self._passage_logits(states, self.pooled(states).vectors, len(texts))

    @torch.no_grad()
    def judge(self, texts: list[str], evidence: bool = False) -> Judgement:
        self.eval()
        gives_attention = evidence and self.attention is not None
        logits = np.zeros((len(texts), self.head.out_features))
        attention: dict[int, Attention] = {}
        for group in groups_by_length(texts):
            states = self.states([texts[position] for position in group])
            pooled = self.pooled(states)
            logits[group] = self._passage_logits(states, pooled.vectors, len(group)).cpu().numpy()
            if gives_attention:
                weights = pooled.weights.cpu().numpy()
                for passage, position in enumerate(group):
                    attention[position] = _passage_attention(states, weights, passage)
        if not gives_attention:
            return Judgement(logits)
        return Judgement(logits, [attention[position] for position in range(len(texts))])

    def reasons(self, texts: list[str], labels: list[str]) -> list[str]:
        reason = "This passage raises the score" if self.attention is None else "The model attends to this word"
        return [reason] * len(texts)


def best_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"
