"""The SMART-AI architectures: an encoder from packed tokens to one vector, and a head."""

import copy
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor, nn

from smartai.errors import InputError
from smartai.models.networks.convolution import Convolution, FixedConvolution
from smartai.models.networks.plan import Shape
from smartai.models.networks.transformer import Transformer
from smartai.models.tokens.sequences import Sequences, bags
from smartai.schema import Floats

_TOKENS_AT_ONCE = 1 << 20


class Bag(nn.Module):
    """The sum of each distinct token's vector times log(1 + count), or the mean over all tokens."""

    def __init__(self, vocabulary_size: int, width: int, scale: float, mean: bool = False) -> None:
        super().__init__()
        self.embedding = nn.Parameter(torch.randn(vocabulary_size, width) * scale)
        self.mean = mean

    def forward(self, batch: Sequences) -> Tensor:
        bag, counts = bags(batch, len(self.embedding))
        if self.mean:
            weights = counts / np.repeat(batch.lengths, bag.lengths).astype(np.float32)
        else:
            weights = np.log1p(counts)
        device = self.embedding.device
        return nn.functional.embedding_bag(
            torch.from_numpy(bag.ids).to(device),
            self.embedding,
            offsets=torch.from_numpy(bag.bounds[:-1].astype(np.int32)).to(device),
            mode="sum",
            per_sample_weights=torch.from_numpy(weights).to(device),
        )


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


class Parts(NamedTuple):
    """`encoder` and then `body` give each encounter a vector of `width`. `head` turns that into log odds."""

    encoder: nn.Module
    body: list[nn.Module]
    width: int
    head: list[nn.Module]


# Layers draw their first weights as they are made, so the order of these lines is part of what a seed means.


def _logreg(shape: Shape) -> Parts:
    encoder = Bag(shape.vocabulary_size, shape.labels, scale=0.0)
    return Parts(encoder, body=[], width=shape.labels, head=[Bias(shape.labels)])


def _bow(shape: Shape) -> Parts:
    body = [Bias(shape.hidden), nn.ReLU(), *_feed_forward(shape.hidden, shape, shape.layers - 1)]
    output = nn.Linear(shape.hidden, shape.labels)
    encoder = Bag(shape.vocabulary_size, shape.hidden, scale=0.02)
    return Parts(encoder, body, width=shape.hidden, head=[output])


def _dan(shape: Shape) -> Parts:
    # A mean over many tokens is tiny, and normalising it lets long encounters train as short ones do.
    body = [nn.LayerNorm(shape.embedding), *_feed_forward(shape.embedding, shape, shape.layers)]
    output = nn.Linear(shape.hidden, shape.labels)
    encoder = Bag(shape.vocabulary_size, shape.embedding, scale=0.1, mean=True)
    return Parts(encoder, body, width=shape.hidden, head=[output])


def _cnn(shape: Shape) -> Parts:
    hidden = nn.Linear(shape.filters, shape.hidden)
    output = nn.Linear(shape.hidden, shape.labels)
    encoder = Convolution(shape.vocabulary_size, shape.embedding, shape.filters)
    return Parts(encoder, body=[], width=shape.filters, head=[hidden, output])


def _transformer(shape: Shape) -> Parts:
    if shape.embedding % shape.heads:
        raise InputError(f"An embedding of {shape.embedding} does not divide among {shape.heads} heads. Change one.")
    encoder = Transformer(shape.vocabulary_size, shape.embedding, shape.layers, shape.heads)
    return Parts(encoder, body=[], width=shape.embedding, head=[nn.Linear(shape.embedding, shape.labels)])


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
        parts = ARCHITECTURES[shape.arch](shape)
        self.shape = shape
        self.width = parts.width
        self.encoder = parts.encoder
        self.body = nn.Sequential(*parts.body, nn.Dropout(shape.dropout))
        self.head = nn.Sequential(*parts.head)

    @property
    def output_layer(self) -> str:
        """The name, in the state dict, of the layer that has a row for each label."""
        return f"head.{len(self.head) - 1}"

    def features(self, batch: Sequences) -> Tensor:
        features: Tensor = self.body(self.encoder(batch))
        return features

    def forward(self, batch: Sequences) -> Tensor:
        logits: Tensor = self.head(self.features(batch))
        return logits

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
