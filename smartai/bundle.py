"""A trained model on disk, with the vocabulary and rules that it reads by. It holds no patient's data."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from smartai.calibration.decision import Decision
from smartai.concept_extraction.extractor import ENGINE_VERSION, Extractor
from smartai.concept_extraction.vocabulary import Vocabulary
from smartai.config import LanguageSettings, ThresholdPolicy
from smartai.errors import InputError
from smartai.models.tokens.model import TokenModel
from smartai.support.data_files import Strict
from smartai.support.digests import file_digest, value_digest
from smartai.support.files import write_json

if TYPE_CHECKING:
    from smartai.models.passages.model import TextModel

    Trained = TokenModel | TextModel

FORMAT_VERSION = 1
FOLDER, MANIFEST = "bundle", "manifest.json"
_CALIBRATION, _RULES, _VOCABULARY, _MODEL = "calibration.json", "rules.json", "vocabulary", "model"


class Card(Strict):
    """What a model is for and how it was made. `thresholds` are the selection split's, used until calibration."""

    task: str
    labels: list[str]
    arch: str
    window_hours: float | None
    thresholds: dict[str, float]
    synthetic: bool
    weak_labels: bool
    created: str
    training: dict[str, Any]

    @property
    def selection_policy(self) -> ThresholdPolicy:
        """How `thresholds` were chosen. A bundle that does not say used Youden's J."""
        return ThresholdPolicy(policy=self.training.get("threshold_policy", "youden"))


class Manifest(Strict):
    format_version: int
    engine_version: int
    extractor_fingerprint: str
    holds_umls_content: bool
    model_files: dict[str, str]
    model: dict[str, Any]
    card: Card

    @property
    def weights_digest(self) -> str:
        return value_digest([self.model_files, self.model, self.extractor_fingerprint])


@dataclass(frozen=True)
class Calibration:
    """A label that had too few cases has a decision with no calibrator."""

    decisions: dict[str, Decision]
    by: str | None = None
    age_bands: list[int] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        decisions = {label: decision.to_json() for label, decision in self.decisions.items()}
        return {"decisions": decisions, "by": self.by, "age_bands": self.age_bands, "facts": self.facts}

    @property
    def digest(self) -> str:
        return value_digest(self.to_json())[:12]


def _sealed(content: dict[str, Any]) -> dict[str, Any]:
    return {**content, "digest": value_digest(content)}


def _unsealed(path: Path) -> dict[str, Any]:
    try:
        content: dict[str, Any] = json.loads(path.read_bytes())
        if content["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{path}: has format {content['format_version']}, and this release reads up to {FORMAT_VERSION}. "
                "Upgrade smartai."
            )
        if content.pop("digest") == value_digest(content):
            return content
    except (OSError, ValueError, KeyError, TypeError):
        pass
    raise InputError(f"{path}: is damaged or was edited. Copy the bundle again, or retrain.")


def save_bundle(folder: Path, card: Card, model: "Trained") -> None:
    """Write into a folder that the caller then renames into place."""
    extractor = model.extractor
    (folder / _MODEL).mkdir(parents=True)
    facts = model.save(folder / _MODEL)
    extractor.vocabulary.save(folder / _VOCABULARY)
    write_json(folder / _RULES, extractor.rules.sources)
    manifest = Manifest(
        format_version=FORMAT_VERSION,
        engine_version=ENGINE_VERSION,
        extractor_fingerprint=extractor.fingerprint,
        holds_umls_content=extractor.vocabulary.licensed,
        model_files={path.name: file_digest(path) for path in sorted((folder / _MODEL).iterdir())},
        model=facts,
        card=card,
    )
    write_json(folder / MANIFEST, _sealed(manifest.model_dump(mode="json")))


class Bundle:
    """Opening one verifies its files. The model itself, and torch, load when first used."""

    def __init__(self, path: Path | str) -> None:
        path = Path(path)
        self.folder = path / FOLDER if (path / FOLDER).is_dir() else path
        if not (self.folder / MANIFEST).is_file():
            raise InputError(f"{path}: not a run or a bundle, as it has no {MANIFEST}. Name what `train` wrote.")
        try:
            self.manifest = Manifest.model_validate(_unsealed(self.folder / MANIFEST))
        except ValidationError:
            raise InputError(f"{self.folder / MANIFEST}: is not a smartai manifest. Retrain.") from None
        self.card = self.manifest.card
        for name, expected in self.manifest.model_files.items():
            file = self.folder / _MODEL / name
            if (found := file_digest(file) if file.is_file() else "missing") != expected:
                raise InputError(
                    f"{file}: is damaged (its hash is {found[:12]}, and the manifest has {expected[:12]}). "
                    "Copy the bundle again, or retrain."
                )

    @cached_property
    def extractor(self) -> Extractor:
        vocabulary = Vocabulary.load(self.folder / _VOCABULARY)
        try:
            rules = json.loads((self.folder / _RULES).read_bytes())
        except (OSError, ValueError):
            rules = None
        found, expected = Extractor.fingerprint_of(vocabulary, rules), self.manifest.extractor_fingerprint
        if found != expected:
            raise InputError(
                f"{self.folder}: its vocabulary and {_RULES} have fingerprint {found[:12]}, and the model was "
                f"trained with {expected[:12]}. Copy the bundle again, or retrain."
            )
        return Extractor(vocabulary, rules)

    @property
    def reads_passages(self) -> bool:
        return "judge" in self.manifest.model

    @cached_property
    def model(self) -> TokenModel:
        if self.reads_passages:
            raise InputError(
                f"{self.folder}: a model of the kind {self.card.arch} cannot be fine-tuned. Train a new one."
            )
        return TokenModel.load(self.folder / _MODEL, self.manifest.model, self.extractor)

    def method(self, settings: LanguageSettings) -> "Trained":
        if not self.reads_passages:
            return self.model
        from smartai.models.passages.model import TextModel

        return TextModel.load(self.folder / _MODEL, self.manifest.model, self.extractor, settings)

    @cached_property
    def calibration(self) -> Calibration | None:
        path = self.folder / _CALIBRATION
        if not path.exists():
            return None
        stored, ours = _unsealed(path), self.manifest.weights_digest
        if stored["weights"] != ours:
            raise InputError(
                f"{path}: was fitted for weights {stored['weights'][:12]}, and these are {ours[:12]}. "
                "Run `smartai calibrate` again."
            )
        decisions = {label: Decision.from_json(decision) for label, decision in stored["decisions"].items()}
        return Calibration(decisions, stored["by"], stored["age_bands"], stored["facts"])

    @property
    def stored_calibration_digest(self) -> str | None:
        """None where there is no calibration, or a damaged one that `calibrate` is about to replace."""
        try:
            return self.calibration.digest if self.calibration else None
        except InputError:
            return None

    @property
    def uncalibrated(self) -> Calibration:
        return Calibration({label: Decision(None, value) for label, value in self.card.thresholds.items()})

    @property
    def description(self) -> str:
        """Which model and calibration these are, for the top of a page."""
        card, calibration = self.card, self.stored_calibration_digest
        model = f"Model {self.manifest.weights_digest[:12]} ({card.arch}, trained {card.created[:10]})"
        if calibration is None:
            return f"{model}, not calibrated."
        return f"{model}, with calibration {calibration}."

    def save_calibration(self, calibration: Calibration) -> None:
        content = {"format_version": FORMAT_VERSION, "weights": self.manifest.weights_digest}
        write_json(self.folder / _CALIBRATION, _sealed(content | calibration.to_json()))
        self.calibration = calibration
