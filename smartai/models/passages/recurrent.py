"""A bidirectional LSTM over words, optionally fed by a CNN over each word's characters."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from smartai.models.passages.pooling import PooledNetwork, States, best_device
from smartai.models.passages.splitter import words_of
from smartai.support.files import write_json

_WEIGHTS, _WORDS = "weights.safetensors", "tokens.json"
_LONGEST_WORD, _CHARACTER_WIDTH, _CHARACTER_FILTERS = 20, 30, 50


class Recurrent(PooledNetwork):
    """Words outside `words` share the last embedding, and differ only by their characters."""

    def __init__(
        self, words: list[str], labels: int, embedding: int, hidden: int, dropout: float, pooling: str, characters: bool
    ) -> None:
        super().__init__(2 * hidden, labels, pooling, dropout)
        self._shape = {"labels": labels, "embedding": embedding, "hidden": hidden, "dropout": dropout}
        self._options = {"pooling": pooling, "characters": characters}
        self._index = {word: number for number, word in enumerate(words)}
        self.embedding = nn.Embedding(len(words) + 1, embedding)
        nn.init.normal_(self.embedding.weight, std=0.1)
        self.letters = nn.Embedding(256, _CHARACTER_WIDTH, padding_idx=0) if characters else None
        self.spelling = nn.Conv1d(_CHARACTER_WIDTH, _CHARACTER_FILTERS, 3, padding=1) if characters else None
        self.lstm = nn.LSTM(embedding + characters * _CHARACTER_FILTERS, hidden, batch_first=True, bidirectional=True)

    def states(self, texts: list[str]) -> States:
        words, bounds, offsets = words_of([text if text.strip() else "." for text in texts])
        (codes, distinct), device = pd.factorize(np.array(words, object)), self.embedding.weight.device
        vectors = self.embedding(torch.tensor([self._index.get(w, len(self._index)) for w in distinct], device=device))
        if self.letters and self.spelling:
            spelled = np.array([word.encode() for word in distinct], f"S{_LONGEST_WORD}").view(np.uint8)
            letters = self.letters(torch.tensor(spelled.reshape(len(distinct), -1), dtype=torch.long, device=device))
            vectors = torch.cat([vectors, 0.1 * self.spelling(letters.transpose(1, 2)).amax(2)], 1)
        lengths = np.diff(bounds)
        mask = np.arange(lengths.max()) < lengths[:, None]
        padded, places = np.zeros(mask.shape, int), np.full(mask.shape, -1)
        padded[mask], places[mask] = codes, offsets
        inputs = self.dropout(nn.functional.embedding(torch.from_numpy(padded).to(device), vectors))
        packed = pack_padded_sequence(inputs, torch.from_numpy(lengths), batch_first=True, enforce_sorted=False)
        hidden = pad_packed_sequence(self.lstm(packed)[0], batch_first=True)[0]
        return States(hidden, torch.from_numpy(mask).to(device), np.arange(len(texts)), places.__getitem__)

    def save(self, folder: Path) -> dict[str, Any]:
        save_file({name: value.cpu().clone() for name, value in self.state_dict().items()}, folder / _WEIGHTS)
        write_json(folder / _WORDS, list(self._index))
        return self._shape | self._options

    @classmethod
    def load(cls, folder: Path, facts: dict[str, Any]) -> "Recurrent":
        network = cls(json.loads((folder / _WORDS).read_bytes()), **facts)
        network.load_state_dict(load_file(folder / _WEIGHTS))
        return network.to(best_device())
