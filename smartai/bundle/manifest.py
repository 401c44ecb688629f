"""What a bundle says about itself, and how that is sealed against damage."""

import json
from pathlib import Path

from pydantic import ValidationError

from smartai.config import ThresholdPolicy
from smartai.config.validation import PolicyName
from smartai.errors import InputError
from smartai.models.spec import FitFacts
from smartai.support.data_files import JsonObject, Strict
from smartai.support.digests import value_digest
from smartai.support.files import write_json

FORMAT_VERSION = 2


class TrainingRecord(FitFacts):
    """How a model was made: what its method reports, and what the job knows."""

    # The release that trained it, and its `[train]` settings as that release named them.
    smartai: str
    settings: JsonObject
    fine_tuned: bool
    # Labelled encounters by split, and training cases by label.
    encounters: dict[str, int]
    cases: dict[str, int]
    # Validation patients who also have an earlier, fitted encounter.
    patients_in_both: int
    # Whether a window was computed, and whether any encounter has notes filed at different times.
    timed: bool
    notes_arrive_over_time: bool
    # Whether, in a split by date, no row saw its patient's later notes.
    rows_in_their_own_time: bool
    threshold_policy: PolicyName
    # What was read and left out, in sentences.
    reading: list[str]
    # From `tune`: the search's name, and each trial's settings, state and value.
    study: str | None = None
    trials: list[JsonObject] = []

    @property
    def is_split_by_date(self) -> bool:
        return bool(self.settings["validate_from"])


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
    training: TrainingRecord

    @property
    def selection_policy(self) -> ThresholdPolicy:
        return ThresholdPolicy(policy=self.training.threshold_policy)


class Manifest(Strict):
    """`model` is the description that the model returned when it was saved. Only its method, `card.arch`, reads it."""

    format_version: int
    engine_version: int
    extractor_fingerprint: str
    holds_umls_content: bool
    model_files: dict[str, str]
    model: JsonObject
    card: Card

    @property
    def weights_digest(self) -> str:
        return value_digest([self.model_files, self.model, self.extractor_fingerprint])


def write_sealed(path: Path, content: JsonObject) -> None:
    write_json(path, {**content, "digest": value_digest(content)})


def read_sealed(path: Path) -> JsonObject:
    damaged = InputError(f"{path}: is damaged or was edited. Copy the bundle again, or retrain.")
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError):
        raise damaged from None
    if not isinstance(content, dict) or not isinstance(content.get("format_version"), int):
        raise damaged
    if content["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path}: has format {content['format_version']}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade smartai."
        )
    if content.pop("digest", None) != value_digest(content):
        raise damaged
    return content


def _table_in(content: JsonObject, key: str) -> JsonObject:
    table = content.get(key)
    return table if isinstance(table, dict) else {}


def _upgraded_from_format_1(manifest: JsonObject) -> JsonObject:
    """The same manifest as format 2 would have it. `model` stays as it is, since calibrations are bound to it."""
    card = _table_in(manifest, "card")
    arch = card.get("arch")
    # Format 1 had one name for two methods.
    if arch == "logreg" and "estimator" in _table_in(manifest, "model"):
        arch = "sklearn-logreg"
    unrecorded: JsonObject = {
        "threshold_policy": "youden",
        "notes_arrive_over_time": False,
        "rows_in_their_own_time": False,
        "balanced_sampling": arch == "setfit",
    }
    return manifest | {"card": card | {"arch": arch, "training": unrecorded | _table_in(card, "training")}}


def read_manifest(path: Path) -> Manifest:
    content = read_sealed(path)
    if content["format_version"] == 1:
        content = _upgraded_from_format_1(content)
    try:
        return Manifest.model_validate(content)
    except ValidationError:
        raise InputError(f"{path}: is not a smartai manifest. Retrain.") from None
