"""A pretrained encoder under a pooling layer."""

from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file

from smartai.config.training import Pooling
from smartai.models.passages.pooling import NOT_IN_TEXT, PooledNetwork, States, best_device
from smartai.models.passages.pretrained import load_pretrained
from smartai.schema import Array
from smartai.support.data_files import JsonObject, Strict, validated

_HEAD_FILE = "head.safetensors"
_MOST_PIECES = 512


class _Description(Strict):
    """What a bundle's manifest says of the network: the constructor's arguments, except the base."""

    labels: int
    pooling: Pooling
    dropout: float


def _byte_offsets(text: str, spans: list[tuple[int, int]]) -> Array:
    """Return the byte at which each piece starts, given its span of characters. A special token's span is empty.

    >>> _byte_offsets("é gin", [(0, 0), (0, 1), (2, 5)]).tolist()
    [-1, 0, 3]
    """
    return np.array([len(text[:start].encode()) if end > start else NOT_IN_TEXT for start, end in spans])


class Encoder(PooledNetwork):
    def __init__(self, base: str, labels: int, pooling: Pooling, dropout: float) -> None:
        body, tokenizer = load_pretrained("AutoModel", base, dtype=torch.float32)
        super().__init__(body.config.hidden_size, labels, pooling, dropout)
        self.body = body
        self.tokenizer = tokenizer
        self._description = _Description(labels=labels, pooling=pooling, dropout=dropout)
        # RoBERTa spends two of its positions on padding.
        positions = getattr(body.config, "max_position_embeddings", _MOST_PIECES) - 2
        self._pieces_in_row = min(tokenizer.model_max_length, positions, _MOST_PIECES)

    def states(self, texts: list[str]) -> States:
        # A text that is too long for one row goes on in further rows, which overlap by an eighth.
        pieces = self.tokenizer(
            texts,
            padding=True,
            truncation=True,
            max_length=self._pieces_in_row,
            stride=self._pieces_in_row // 8,
            return_overflowing_tokens=True,
            return_offsets_mapping=True,
        )
        device = self.head.weight.device
        ids = torch.tensor(pieces["input_ids"], device=device)
        mask = torch.tensor(pieces["attention_mask"], device=device)
        passage = np.array(pieces["overflow_to_sample_mapping"])
        return States(
            hidden=self.body(input_ids=ids, attention_mask=mask).last_hidden_state,
            mask=mask.bool(),
            passage=passage,
            offsets=lambda row: _byte_offsets(texts[passage[row]], pieces["offset_mapping"][row]),
        )

    def save(self, folder: Path) -> JsonObject:
        self.body.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)
        head = {name: value.cpu() for name, value in self.state_dict().items() if not name.startswith("body.")}
        save_file(head, folder / _HEAD_FILE)
        return self._description.model_dump()

    @classmethod
    def load(cls, folder: Path, description: JsonObject) -> "Encoder":
        arguments = validated(_Description, description, str(folder))
        network = cls(str(folder), **arguments.model_dump())
        network.load_state_dict(network.state_dict() | load_file(folder / _HEAD_FILE))
        return network.to(best_device())
