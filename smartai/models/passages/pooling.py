"""From the vectors of a passage to log odds, by the attention pooling of the opioid risk paper or a mean."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from smartai.models.passages.judge import Judgement

_ATTENTION_WIDTH = 512
_CHARACTERS_AT_ONCE = 6_000


class States(NamedTuple):
    """A passage takes several rows where it outruns the encoder. `offsets` gives a row's pieces' places, in bytes."""

    hidden: Tensor
    mask: Tensor
    passage: Any
    offsets: Any


def by_length(texts: list[str]) -> list[Any]:
    """Groups of texts of similar length, which waste little on padding."""
    lengths = np.array([len(text) + 1 for text in texts], int)
    order = np.argsort(lengths, kind="stable")
    edges = np.flatnonzero(np.diff(np.cumsum(lengths[order]) // _CHARACTERS_AT_ONCE)) + 1
    return [group for group in np.split(order, edges) if len(group)]


class PooledNetwork(nn.Module):
    def __init__(self, width: int, labels: int, pooling: str, dropout: float) -> None:
        super().__init__()
        self.attention = None
        if pooling == "attention":
            self.attention = nn.Sequential(
                nn.Linear(width, _ATTENTION_WIDTH), nn.Tanh(), nn.Linear(_ATTENTION_WIDTH, 1)
            )
        self.dropout, self.head = nn.Dropout(dropout), nn.Linear(width, labels)

    def states(self, texts: list[str]) -> States:
        raise NotImplementedError

    def pooled(self, states: States) -> tuple[Tensor, Tensor]:
        """Each row's vector, and the weights of its pieces."""
        energy = self.attention(states.hidden)[..., 0] if self.attention else torch.zeros_like(states.hidden[..., 0])
        weights = energy.float().masked_fill(~states.mask, -torch.inf).softmax(1)
        return (weights[..., None] * states.hidden).sum(1), weights

    def _read(self, texts: list[str]) -> tuple[Tensor, States, Tensor]:
        states = self.states(texts)
        vectors, weights = self.pooled(states)
        logits = self.head(self.dropout(vectors)).float()
        index = torch.as_tensor(states.passage, device=logits.device)[:, None].expand_as(logits)
        return (
            logits.new_zeros(len(texts), logits.shape[1]).scatter_reduce(0, index, logits, "amax", include_self=False),
            states,
            weights,
        )

    def forward(self, texts: list[str]) -> Tensor:
        return self._read(texts)[0]

    @torch.no_grad()
    def judge(self, texts: list[str], evidence: bool = False) -> Judgement:
        self.eval()
        attends = evidence and self.attention is not None
        logits, attention = (
            np.zeros((len(texts), self.head.out_features)),
            list[tuple[Any, Any]]([(None, None)]) * len(texts),
        )
        for group in by_length(texts):
            some, states, weights = self._read([texts[i] for i in group])
            logits[group], shares = some.cpu().numpy(), weights.cpu().numpy()
            for number, position in enumerate(group if attends else ()):
                rows = np.flatnonzero(states.passage == number)
                offsets = np.concatenate([states.offsets(row) for row in rows])
                attention[position] = offsets[offsets >= 0], shares[rows].ravel()[offsets >= 0] / len(rows)
        return Judgement(logits, attention if attends else None)

    def reasons(self, texts: list[str], labels: list[str]) -> list[str]:
        return ["The model attends to this word" if self.attention else "This passage raises the score"] * len(texts)


def best_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"
