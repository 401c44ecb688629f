"""A trained model over named tokens."""

import json
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from smartai.cohort.cohort import NoteBatch
from smartai.concept_extraction.extractor import Extractor
from smartai.files import write_json
from smartai.models.features import GIVEN_CUIS, Featurizer, NoteTokens
from smartai.models.method import Result
from smartai.models.occlusion import occlusion_evidence
from smartai.models.sequences import Sequences
from smartai.schema import Array, Floats

if TYPE_CHECKING:
    from smartai.models.networks import Network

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
    network: "Network"

    @cached_property
    def _index(self) -> dict[str, int]:
        return {token: number for number, token in enumerate(self.tokens)}

    @cached_property
    def _scorer(self) -> "Network":
        return self.network.for_scoring()

    @property
    def reads_text(self) -> bool:
        return self.featurizer.kind != GIVEN_CUIS

    def codes(self, names: list[str]) -> Array:
        """Each name's id in this model, or -1."""
        return np.array([self._index.get(name, -1) for name in names], np.int32)

    def prepare(self, batch: NoteBatch, evidence: bool = False) -> Prepared:
        found = self.featurizer.tokens(batch)
        sequences, codes = found.by_encounter(batch.bounds), self.codes(found.names)
        truncated = int((sequences.lengths > (self.max_tokens or np.inf)).sum())
        return Prepared(
            sequences.take(codes=codes, limit=self.max_tokens), truncated, (batch, found) if evidence else None
        )

    def finish(self, prepared: Prepared, cutoffs: Floats) -> Result:
        scores = self.scores(prepared.sequences)
        evidence = prepared.source and occlusion_evidence(self, *prepared.source, prepared.sequences, scores >= cutoffs)
        return Result(scores, {}, evidence, prepared.truncated)

    def scores(self, sequences: Sequences) -> Floats:
        return self._scorer.scores(sequences)

    def save(self, folder: Path) -> dict[str, Any]:
        """Write the model's files, and return what the manifest must say to load them."""
        from safetensors.torch import save_file

        save_file({k: v.contiguous() for k, v in self.network.state_dict().items()}, folder / _WEIGHTS)
        write_json(folder / _TOKENS, self.tokens)
        return {
            "network": asdict(self.network.shape),
            "labels": self.labels,
            "features": self.featurizer.kind,
            "assertion_in_token": self.featurizer.assertion_in_token,
            "max_tokens": self.max_tokens,
        }

    @classmethod
    def load(cls, folder: Path, facts: dict[str, Any], extractor: Extractor) -> "TokenModel":
        from safetensors.torch import load_file

        from smartai.models.networks import Network, Shape

        network = Network(Shape(**facts["network"]))
        network.load_state_dict(load_file(folder / _WEIGHTS))
        featurizer = Featurizer(extractor, facts["features"], facts["assertion_in_token"])
        tokens = json.loads((folder / _TOKENS).read_bytes())
        return cls(facts["labels"], featurizer, tokens, facts["max_tokens"], network)
