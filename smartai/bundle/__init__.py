"""A trained model on disk, with the vocabulary and rules that it reads by. It holds no patient's data."""

import json
import os
from functools import cached_property
from pathlib import Path

from smartai.bundle.manifest import FORMAT_VERSION, Card, Manifest, read_manifest, read_sealed, write_sealed
from smartai.calibration.stored import Calibration
from smartai.concept_extraction.extractor import ENGINE_VERSION, Extractor
from smartai.concept_extraction.vocabulary import Vocabulary
from smartai.config import LanguageSettings
from smartai.errors import InputError, as_path
from smartai.models.base import SavedModel, TrainedModel
from smartai.models.methods import method_named
from smartai.models.spec import MethodSpec
from smartai.support.data_files import JsonObject
from smartai.support.digests import file_digest
from smartai.support.files import Anchored, write_json

FOLDER = "bundle"
MANIFEST = "manifest.json"
_CALIBRATION = "calibration.json"
_RULES = "rules.json"
_VOCABULARY = "vocabulary"
_MODEL = "model"


def save_bundle(folder: Path, card: Card, model: TrainedModel) -> None:
    """Write into a folder that the caller then renames into place."""
    extractor = model.extractor
    (folder / _MODEL).mkdir(parents=True)
    description = model.save(folder / _MODEL)
    extractor.vocabulary.save(folder / _VOCABULARY)
    write_json(folder / _RULES, extractor.rules.sources)
    manifest = Manifest(
        format_version=FORMAT_VERSION,
        engine_version=ENGINE_VERSION,
        extractor_fingerprint=extractor.fingerprint,
        holds_umls_content=extractor.vocabulary.licensed,
        model_files={path.name: file_digest(path) for path in sorted((folder / _MODEL).iterdir())},
        model=description,
        card=card,
    )
    write_sealed(folder / MANIFEST, manifest.model_dump(mode="json"))


class Bundle:
    """Opening one verifies its files. The model itself, and torch, load when first used."""

    def __init__(self, path: os.PathLike[str] | str) -> None:
        path = as_path(path, "The model")
        self._location = Anchored(path / FOLDER if (path / FOLDER).is_dir() else path)
        if not (self.folder / MANIFEST).is_file():
            raise InputError(f"{path}: not a run or a bundle, as it has no {MANIFEST}. Name what `train` wrote.")
        self.manifest = read_manifest(self.folder / MANIFEST)
        self.card = self.manifest.card
        for name, expected in self.manifest.model_files.items():
            file = self.folder / _MODEL / name
            found = file_digest(file) if file.is_file() else "missing"
            if found != expected:
                raise InputError(
                    f"{file}: is damaged (its hash is {found[:12]}, and the manifest has {expected[:12]}). "
                    "Copy the bundle again, or retrain."
                )
        self._loaded: tuple[LanguageSettings, TrainedModel] | None = None

    @property
    def folder(self) -> Path:
        return self._location.path

    @property
    def method(self) -> MethodSpec:
        return method_named(self.card.arch)

    @cached_property
    def extractor(self) -> Extractor:
        vocabulary = Vocabulary.load(self.folder / _VOCABULARY)
        try:
            rules = json.loads((self.folder / _RULES).read_bytes())
        except (OSError, ValueError):
            rules = None
        found = Extractor.fingerprint_of(vocabulary, rules)
        expected = self.manifest.extractor_fingerprint
        if found != expected:
            raise InputError(
                f"{self.folder}: its vocabulary and {_RULES} have fingerprint {found[:12]}, and the model was "
                f"trained with {expected[:12]}. Copy the bundle again, or retrain."
            )
        return Extractor(vocabulary, rules)

    def model(self, llm: LanguageSettings | None = None) -> TrainedModel:
        """`llm` says how a language model is reached. The model is kept for as long as that stays the same."""
        llm = llm or LanguageSettings()
        if self._loaded is not None:
            loaded_with, model = self._loaded
            if loaded_with == llm or self.method.reads == "tokens":
                return model
        model = self.method.load(SavedModel(self.folder / _MODEL, self.manifest.model, self.extractor, llm))
        self._loaded = (llm, model)
        return model

    @property
    def calibration(self) -> Calibration | None:
        """As it is on disk now, since another process may have calibrated the run."""
        path = self.folder / _CALIBRATION
        if not path.exists():
            return None
        stored = read_sealed(path)
        theirs = str(stored["weights"])
        ours = self.manifest.weights_digest
        if theirs != ours:
            raise InputError(
                f"{path}: was fitted for weights {theirs[:12]}, and these are {ours[:12]}. "
                "Run `smartai calibrate` again."
            )
        return Calibration.from_json(stored)

    @property
    def stored_calibration_digest(self) -> str | None:
        """None where there is no calibration, or a damaged one that `calibrate` is about to replace."""
        try:
            calibration = self.calibration
        except InputError:
            return None
        return calibration.digest if calibration else None

    @property
    def uncalibrated(self) -> Calibration:
        return Calibration.of_thresholds(self.card.thresholds)

    @property
    def description(self) -> str:
        """Which model and calibration these are, for the top of a page."""
        model = f"Model {self.manifest.weights_digest[:12]} ({self.card.arch}, trained {self.card.created[:10]})"
        calibration = self.stored_calibration_digest
        if calibration is None:
            return f"{model}, not calibrated."
        return f"{model}, with calibration {calibration}."

    def save_calibration(self, calibration: Calibration) -> None:
        header: JsonObject = {"format_version": FORMAT_VERSION, "weights": self.manifest.weights_digest}
        write_sealed(self.folder / _CALIBRATION, header | calibration.to_json())
