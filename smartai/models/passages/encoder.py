"""A pretrained encoder under a pooling layer."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save_file

from smartai.models.passages.pooling import PooledNetwork, States, best_device
from smartai.models.passages.pretrained import pretrained
from smartai.schema import Array

_HEAD = "head.safetensors"
_MOST_PIECES = 512


class Encoder(PooledNetwork):
    def __init__(self, base: str, labels: int, pooling: str, dropout: float) -> None:
        body, self.tokenizer = pretrained("AutoModel", base, dtype=torch.float32)
        super().__init__(body.config.hidden_size, labels, pooling, dropout)
        self.body, self._facts = body, {"labels": labels, "pooling": pooling, "dropout": dropout}
        # RoBERTa spends two of its positions on padding.
        positions = getattr(body.config, "max_position_embeddings", _MOST_PIECES) - 2
        self._limit = min(self.tokenizer.model_max_length, positions, _MOST_PIECES)

    def states(self, texts: list[str]) -> States:
        pieces = self.tokenizer(
            texts,
            padding=True,
            truncation=True,
            max_length=self._limit,
            stride=self._limit // 8,
            return_overflowing_tokens=True,
            return_offsets_mapping=True,
        )
        device, passage = self.head.weight.device, np.array(pieces["overflow_to_sample_mapping"])
        ids, mask = (torch.tensor(pieces[name], device=device) for name in ("input_ids", "attention_mask"))

        def offsets(row: int) -> Array:
            text = texts[passage[row]]
            return np.array([len(text[:a].encode()) if b > a else -1 for a, b in pieces["offset_mapping"][row]])

        return States(self.body(input_ids=ids, attention_mask=mask).last_hidden_state, mask.bool(), passage, offsets)

    def save(self, folder: Path) -> dict[str, Any]:
        self.body.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)
        save_file({k: v.cpu() for k, v in self.state_dict().items() if not k.startswith("body.")}, folder / _HEAD)
        return self._facts

    @classmethod
    def load(cls, folder: Path, facts: dict[str, Any]) -> "Encoder":
        network = cls(str(folder), **facts)
        network.load_state_dict(network.state_dict() | load_file(folder / _HEAD))
        return network.to(best_device())
