"""The SMART-AI architectures: an encoder from packed tokens to one vector, and a head."""

import copy
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor, nn

from smartai.errors import InputError
from smartai.models.networks.convolution import Convolution, FixedConvolution
from smartai.models.networks.transformer import Transformer
from smartai.models.tokens.sequences import Sequences, bags
from smartai.schema import Array, Floats

_TOKENS_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Shape:
    """What it takes to rebuild a network. An architecture ignores the sizes that it has no use for."""

    arch: str
    vocabulary_size: int
    labels: int
    embedding: int = 0
    filters: int = 0
    hidden: int = 0
    layers: int = 1
    heads: int = 1
    dropout: float = 0.0


class Bag(nn.Module):
    """The sum of each distinct token's vector times log(1 + count), or the mean over all tokens."""

    def __init__(self, vocabulary_size: int, width: int, scale: float, mean: bool = False) -> None:
        super().__init__()
        self.embedding = nn.Parameter(torch.randn(vocabulary_size, width) * scale)
        self.mean = mean

    def forward(self, batch: Sequences) -> Tensor:
        bag, counts = bags(batch, len(self.embedding))
        weights = counts / np.repeat(batch.lengths, bag.lengths).astype(np.float32) if self.mean else np.log1p(counts)
        arrays = bag.ids, bag.bounds[:-1].astype(np.int32), weights
        ids, offsets, scales = (torch.from_numpy(array).to(self.embedding.device) for array in arrays)
        return nn.functional.embedding_bag(ids, self.embedding, offsets, mode="sum", per_sample_weights=scales)


class Bias(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(size))

    def forward(self, values: Tensor) -> Tensor:
        return values + self.bias


def _feed_forward(width: int, shape: Shape, layers: int) -> list[nn.Module]:
    modules: list[nn.Module] = []
    for _ in range(layers):
        modules += [nn.Linear(width, shape.hidden), nn.ReLU()]
        width = shape.hidden
    return modules


# Each gives the encoder, the layers after it, the width of their output, and the head.
Parts = tuple[nn.Module, list[nn.Module], int, list[nn.Module]]


def _logreg(shape: Shape) -> Parts:
    return Bag(shape.vocabulary_size, shape.labels, 0.0), [], shape.labels, [Bias(shape.labels)]


def _bow(shape: Shape) -> Parts:
    body = [Bias(shape.hidden), nn.ReLU(), *_feed_forward(shape.hidden, shape, shape.layers - 1)]
    head: list[nn.Module] = [nn.Linear(shape.hidden, shape.labels)]
    return Bag(shape.vocabulary_size, shape.hidden, 0.02), body, shape.hidden, head


def _dan(shape: Shape) -> Parts:
    # A mean over many tokens is tiny, and normalising it lets long encounters train as short ones do.
    body = [nn.LayerNorm(shape.embedding), *_feed_forward(shape.embedding, shape, shape.layers)]
    head: list[nn.Module] = [nn.Linear(shape.hidden, shape.labels)]
    return Bag(shape.vocabulary_size, shape.embedding, 0.1, mean=True), body, shape.hidden, head


def _cnn(shape: Shape) -> Parts:
    head: list[nn.Module] = [nn.Linear(shape.filters, shape.hidden), nn.Linear(shape.hidden, shape.labels)]
    return Convolution(shape.vocabulary_size, shape.embedding, shape.filters), [], shape.filters, head


def _transformer(shape: Shape) -> Parts:
    if shape.embedding % shape.heads:
        raise InputError(f"An embedding of {shape.embedding} does not divide among {shape.heads} heads. Change one.")
    encoder = Transformer(shape.vocabulary_size, shape.embedding, shape.layers, shape.heads)
    return encoder, [], shape.embedding, [nn.Linear(shape.embedding, shape.labels)]


ARCHITECTURES: dict[str, Callable[[Shape], Parts]] = {
    "logreg": _logreg,
    "bow": _bow,
    "dan": _dan,
    "cnn": _cnn,
    "transformer": _transformer,
}


class Network(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape, self.arch = shape, shape.arch
        self.encoder, body, self.width, head = ARCHITECTURES[shape.arch](shape)
        self.body = nn.Sequential(*body, nn.Dropout(shape.dropout))
        self.head = nn.Sequential(*head)

    def features(self, batch: Sequences) -> Tensor:
        features: Tensor = self.body(self.encoder(batch))
        return features

    def forward(self, batch: Sequences) -> Tensor:
        logits: Tensor = self.head(self.features(batch))
        return logits

    def stored(self) -> tuple[dict[str, Array], dict[str, Any]]:
        return {name: value.cpu().numpy() for name, value in self.state_dict().items()}, {"network": asdict(self.shape)}

    @classmethod
    def restored(cls, shape: dict[str, Any], arrays: dict[str, Array]) -> "Network":
        network = cls(Shape(**shape))
        network.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
        return network

    def for_scoring(self) -> "Network":
        """A view for many calls to `scores`, valid until the weights change."""
        fixed = copy.copy(self)
        fixed._modules = dict(self._modules)
        if isinstance(self.encoder, Convolution) and self.encoder.embedding.device.type == "cpu":
            fixed.encoder = FixedConvolution(self.encoder)
        return fixed.eval()

    def scores(self, sequences: Sequences) -> Floats:
        with torch.no_grad():
            logits = torch.cat([self(piece).float().cpu() for piece in sequences.pieces(_TOKENS_AT_ONCE)])
        return np.asarray(expit(logits.numpy().astype(np.float64)))
