"""A trained model over named tokens."""

import json
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from safetensors.numpy import load_file, save_file

from smartai.cohort.cohort import NoteBatch
from smartai.concept_extraction.extractor import Extractor
from smartai.errors import InputError
from smartai.models.base import Result
from smartai.models.tokens.features import GIVEN_CUIS, Featurizer, NoteTokens
from smartai.models.tokens.occlusion import occlusion_evidence
from smartai.models.tokens.sequences import Sequences
from smartai.schema import Array, Floats
from smartai.support.files import write_json

if TYPE_CHECKING:
    from smartai.models.classical.estimators import Estimators
    from smartai.models.networks.architectures import Network

_WEIGHTS, _TOKENS = "weights.safetensors", "tokens.json"


class Prepared(NamedTuple):
    sequences: Sequences
    truncated: int
    source: tuple[NoteBatch, NoteTokens] | None


@dataclass(frozen=True)
class TokenModel:
    """Tokens outside `tokens` are dropped, after an encounter is cut at `max_tokens`."""

    labels: list[str]
    featurizer: Featurizer
    tokens: list[str]
    max_tokens: int | None
    scorer: "Network | Estimators"
    scores_notes_apart = False

    @cached_property
    def _index(self) -> dict[str, int]:
        return {token: number for number, token in enumerate(self.tokens)}

    @cached_property
    def _scorer(self) -> "Network | Estimators":
        return self.scorer.for_scoring()

    @property
    def arch(self) -> str:
        return self.scorer.arch

    @property
    def extractor(self) -> Extractor:
        return self.featurizer.extractor

    @property
    def network(self) -> "Network":
        from smartai.models.networks.architectures import Network

        if not isinstance(self.scorer, Network):
            raise InputError(f"A model of the kind {self.arch} cannot be fine-tuned. Train a new one.")
        return self.scorer

    @property
    def reads_text(self) -> bool:
        return self.featurizer.kind != GIVEN_CUIS

    def codes(self, names: list[str]) -> Array:
        """Each name's id in this model, or -1."""
        return np.fromiter(map(self._index.get, names, repeat(-1)), np.int32, len(names))

    def prepare(self, batch: NoteBatch, evidence: bool = False) -> Prepared:
        source = None
        if evidence:
            found = self.featurizer.tokens(batch)
            sequences, names, source = found.by_encounter(batch.bounds), found.names, (batch, found)
        else:
            sequences, names = self.featurizer.sequences(batch)
        truncated = int((sequences.lengths > (self.max_tokens or np.inf)).sum())
        return Prepared(sequences.take(codes=self.codes(names), limit=self.max_tokens), truncated, source)

    def finish(self, prepared: Prepared, cutoffs: Floats) -> Result:
        scores = self.scores(prepared.sequences)
        evidence = prepared.source and occlusion_evidence(self, *prepared.source, prepared.sequences, scores >= cutoffs)
        return Result(scores, {}, evidence, prepared.truncated)

    def scores(self, sequences: Sequences) -> Floats:
        return self._scorer.scores(sequences)

    def save(self, folder: Path) -> dict[str, Any]:
        """Write the model's files, and return what the manifest must say to load them."""
        arrays, facts = self.scorer.stored()
        save_file({name: np.ascontiguousarray(array) for name, array in arrays.items()}, folder / _WEIGHTS)
        write_json(folder / _TOKENS, self.tokens)
        return facts | {
            "labels": self.labels,
            "features": self.featurizer.kind,
            "assertion_in_token": self.featurizer.assertion_in_token,
            "clean_posts": self.featurizer.clean_posts,
            "max_tokens": self.max_tokens,
        }

    @classmethod
    def load(cls, folder: Path, facts: dict[str, Any], extractor: Extractor) -> "TokenModel":
        arrays, tokens = load_file(folder / _WEIGHTS), json.loads((folder / _TOKENS).read_bytes())
        if "network" in facts:
            from smartai.models.networks.architectures import Network

            scorer: Any = Network.restored(facts["network"], arrays)
        else:
            from smartai.models.classical.estimators import Estimators

            scorer = Estimators.restored(facts["estimator"], len(tokens), len(facts["labels"]), arrays)
        featurizer = Featurizer(extractor, facts["features"], facts["assertion_in_token"], facts["clean_posts"])
        return cls(facts["labels"], featurizer, tokens, facts["max_tokens"], scorer)
