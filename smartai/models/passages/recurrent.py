"""A bidirectional LSTM over words, optionally fed by a CNN over each word's characters."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from smartai.config.training import Pooling
from smartai.models.passages.pooling import NOT_IN_TEXT, PooledNetwork, States, best_device
from smartai.models.passages.splitter import words_of
from smartai.schema import Array
from smartai.support.data_files import JsonObject, Strict, validated
from smartai.support.files import write_json

_WEIGHTS_FILE = "weights.safetensors"
_WORDS_FILE = "tokens.json"
_WORD_BYTES = 20
_CHARACTER_WIDTH = 30
_CHARACTER_FILTERS = 50


class _Description(Strict):
    """What a bundle's manifest says of the network: the constructor's arguments, except the words."""

    labels: int
    embedding: int
    hidden: int
    dropout: float
    pooling: Pooling
    characters: bool


def _spellings(words: Array) -> Array:
    """Return a row of bytes for each word, cut or filled with zeros to one length.

    >>> _spellings(np.array(["gin", "é"]))[:, :4].tolist()
    [[103, 105, 110, 0], [195, 169, 0, 0]]
    """
    fixed_width = np.array([word.encode() for word in words], f"S{_WORD_BYTES}")
    return fixed_width.view(np.uint8).reshape(len(words), -1)


class Recurrent(PooledNetwork):
    """Words outside `words` share the last embedding, and differ only by their characters."""

    def __init__(
        self,
        words: list[str],
        labels: int,
        embedding: int,
        hidden: int,
        dropout: float,
        pooling: Pooling,
        characters: bool,
    ) -> None:
        super().__init__(2 * hidden, labels, pooling, dropout)
        self._description = _Description(
            labels=labels, embedding=embedding, hidden=hidden, dropout=dropout, pooling=pooling, characters=characters
        )
        self._id_of = {word: number for number, word in enumerate(words)}
        self.embedding = nn.Embedding(len(words) + 1, embedding)
        nn.init.normal_(self.embedding.weight, std=0.1)
        word_width = embedding
        if characters:
            self.letters = nn.Embedding(256, _CHARACTER_WIDTH, padding_idx=0)
            self.spelling = nn.Conv1d(_CHARACTER_WIDTH, _CHARACTER_FILTERS, 3, padding=1)
            word_width += _CHARACTER_FILTERS
        self.lstm = nn.LSTM(word_width, hidden, batch_first=True, bidirectional=True)

    def _word_vectors(self, words: Array) -> Tensor:
        """Return each word's embedding, followed by the features of its spelling if the network reads characters."""
        device = self.embedding.weight.device
        unknown = len(self._id_of)
        ids = torch.tensor([self._id_of.get(word, unknown) for word in words], device=device)
        vectors: Tensor = self.embedding(ids)
        if not self._description.characters:
            return vectors
        letters = self.letters(torch.tensor(_spellings(words), dtype=torch.long, device=device))
        spelling = self.spelling(letters.transpose(1, 2)).amax(dim=2)
        return torch.cat([vectors, 0.1 * spelling], dim=1)

    def states(self, texts: list[str]) -> States:
        device = self.embedding.weight.device
        # The LSTM takes no empty sequence, so a blank text is read as a full stop.
        words, bounds, offsets = words_of([text if text.strip() else "." for text in texts])
        codes, distinct_words = pd.factorize(np.array(words, object))
        vectors = self._word_vectors(distinct_words)

        lengths = np.diff(bounds)
        is_word = np.arange(lengths.max()) < lengths[:, None]
        padded_codes = np.zeros(is_word.shape, int)
        padded_codes[is_word] = codes
        padded_offsets = np.full(is_word.shape, NOT_IN_TEXT)
        padded_offsets[is_word] = offsets

        inputs = self.dropout(nn.functional.embedding(torch.from_numpy(padded_codes).to(device), vectors))
        packed = pack_padded_sequence(inputs, torch.from_numpy(lengths), batch_first=True, enforce_sorted=False)
        outputs, _ = self.lstm(packed)
        hidden, _ = pad_packed_sequence(outputs, batch_first=True)
        return States(
            hidden=hidden,
            mask=torch.from_numpy(is_word).to(device),
            passage=np.arange(len(texts)),
            offsets=lambda row: padded_offsets[row],
        )

    def save(self, folder: Path) -> JsonObject:
        save_file({name: value.cpu().clone() for name, value in self.state_dict().items()}, folder / _WEIGHTS_FILE)
        write_json(folder / _WORDS_FILE, list(self._id_of))
        return self._description.model_dump()

    @classmethod
    def load(cls, folder: Path, description: JsonObject) -> "Recurrent":
        arguments = validated(_Description, description, str(folder))
        words = json.loads((folder / _WORDS_FILE).read_bytes())
        network = cls(words, **arguments.model_dump())
        network.load_state_dict(load_file(folder / _WEIGHTS_FILE))
        return network.to(best_device())
