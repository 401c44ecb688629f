"""A trained model over named tokens: how notes become its tokens, and a `Predictor` from those to scores."""

import json
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from pathlib import Path
from typing import Protocol, Self

import numpy as np
import pyarrow as pa
from pydantic import BaseModel
from safetensors.numpy import load_file, save_file

from smartai.cohort.cohort import NoteBatch
from smartai.concept_extraction.extractor import Extractor
from smartai.models.base import Result, SavedModel
from smartai.models.evidence import evidence_table
from smartai.models.tokens.features import GIVEN_CUIS, Featurizer, NoteTokens
from smartai.models.tokens.occlusion import strongest_tokens
from smartai.models.tokens.sequences import Sequences
from smartai.schema import Array, Floats
from smartai.support.data_files import JsonObject
from smartai.support.files import write_json

_WEIGHTS = "weights.safetensors"
_TOKENS = "tokens.json"
_MOST_SPANS_FOR_A_TOKEN = 10


class Predictor(Protocol):
    """The part of a `TokenModel` that a method fits."""

    def scores(self, sequences: Sequences) -> Floats:
        """A row for each sequence of token ids, and a column for each label, from 0 to 1."""

    def arrays(self) -> dict[str, Array]:
        """The numbers that it learnt, to be saved."""

    def description(self) -> JsonObject:
        """Whatever else it takes to rebuild it, under keys of its own. It may be empty."""


class _Description(BaseModel):
    """What the manifest says of every token model, beside its predictor's own keys."""

    labels: list[str]
    features: str
    assertion_in_token: bool
    clean_posts: bool
    max_tokens: int | None


@dataclass(frozen=True)
class TokenModel:
    """Tokens outside `tokens` are dropped, after an encounter is cut at `max_tokens`."""

    labels: list[str]
    featurizer: Featurizer
    tokens: list[str]
    max_tokens: int | None
    predictor: Predictor
    scores_notes_apart = False

    @property
    def extractor(self) -> Extractor:
        return self.featurizer.extractor

    @property
    def reads_text(self) -> bool:
        return self.featurizer.kind != GIVEN_CUIS

    @cached_property
    def _id_of(self) -> dict[str, int]:
        return {token: number for number, token in enumerate(self.tokens)}

    def codes(self, names: list[str]) -> Array:
        """Each name's id in this model, or -1."""
        return np.fromiter(map(self._id_of.get, names, repeat(-1)), np.int32, len(names))

    def scores(self, sequences: Sequences) -> Floats:
        return self.predictor.scores(sequences)

    def prepare(self, batch: NoteBatch, evidence: bool = False) -> "TokenBatch":
        found = None
        if evidence:
            found = self.featurizer.tokens(batch)
            sequences = found.by_encounter(batch.bounds)
            names = found.names
        else:
            sequences, names = self.featurizer.sequences(batch)
        return TokenBatch(
            model=self,
            notes=batch,
            sequences=sequences.take(codes=self.codes(names), limit=self.max_tokens),
            truncated=int((sequences.lengths > (self.max_tokens or np.inf)).sum()),
            found=found,
        )

    def save(self, folder: Path) -> JsonObject:
        arrays = {name: np.ascontiguousarray(array) for name, array in self.predictor.arrays().items()}
        save_file(arrays, folder / _WEIGHTS)
        write_json(folder / _TOKENS, self.tokens)
        description = _Description(
            labels=self.labels,
            features=self.featurizer.kind,
            assertion_in_token=self.featurizer.assertion_in_token,
            clean_posts=self.featurizer.clean_posts,
            max_tokens=self.max_tokens,
        )
        return self.predictor.description() | description.model_dump()


@dataclass(frozen=True)
class TokenBatch:
    """Each encounter's ids in the model. `found` says where they stand in the notes, if evidence is wanted."""

    model: TokenModel
    notes: NoteBatch
    sequences: Sequences
    truncated: int
    found: NoteTokens | None

    def finish(self, cutoffs: Floats) -> Result:
        scores = self.model.scores(self.sequences)
        evidence = None if self.found is None else self._evidence(self.found, scores >= cutoffs)
        return Result(scores, evidence=evidence, truncated=self.truncated)

    def _evidence(self, found: NoteTokens, flagged: Array) -> pa.Table:
        model = self.model
        by_encounter = found.by_encounter(self.notes.bounds)
        codes = model.codes(found.names)[by_encounter.ids]
        positions: list[int] = []
        labels: list[str] = []
        falls: list[float] = []
        has_tokens = self.sequences.lengths > 0
        for encounter, label in np.argwhere(flagged & has_tokens[:, None]):
            start, end = by_encounter.bounds[encounter : encounter + 2]
            for effect in strongest_tokens(model.scores, self.sequences.take(np.array([encounter])).ids, label):
                for position in start + np.flatnonzero(codes[start:end] == effect.token)[:_MOST_SPANS_FOR_A_TOKEN]:
                    positions.append(position)
                    labels.append(model.labels[label])
                    falls.append(effect.fall)
        names = model.featurizer.display_names([model.tokens[code] for code in codes[positions]])
        return evidence_table(
            self.notes,
            found.read(),
            found.first[positions],
            found.last[positions],
            label=labels,
            reason=[f"{name} raises the model's log odds" for name in names],
            weight=falls,
        )


@dataclass(frozen=True)
class StoredTokenModel:
    """What a `TokenModel` saved. A method's `load` rebuilds its predictor from `arrays`, and calls `with_predictor`."""

    arrays: dict[str, Array]
    labels: list[str]
    tokens: list[str]
    featurizer: Featurizer
    max_tokens: int | None

    @classmethod
    def read(cls, saved: SavedModel) -> Self:
        described = _Description.model_validate(saved.description)
        return cls(
            arrays=load_file(saved.folder / _WEIGHTS),
            labels=described.labels,
            tokens=json.loads((saved.folder / _TOKENS).read_bytes()),
            featurizer=Featurizer(
                saved.extractor, described.features, described.assertion_in_token, described.clean_posts
            ),
            max_tokens=described.max_tokens,
        )

    def with_predictor(self, predictor: Predictor) -> TokenModel:
        return TokenModel(self.labels, self.featurizer, self.tokens, self.max_tokens, predictor)
