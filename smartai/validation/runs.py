"""A run folder: the bundle, which can be shared, and beside it the patient-level files, which cannot."""

import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from smartai.bundle import FOLDER, MANIFEST, Bundle, Calibration, Card, save_bundle
from smartai.cohort.cohort import Cohort
from smartai.cohort.sheet import Sheet
from smartai.config import Settings
from smartai.digests import value_digest
from smartai.errors import InputError
from smartai.files import whole_folder, write_json
from smartai.progress import log
from smartai.schema import Array, Floats
from smartai.table_files import write_table

if TYPE_CHECKING:
    from smartai.bundle import Trained

FOLDS, WEIGHTS = "folds.parquet", "weights.csv"
_PREDICTIONS, _SOURCE, _CROSS_FITTED = "predictions.parquet", "source.json", "cross-fitted"
_READING_SETTINGS = {
    "notes",
    "encounters",
    "source",
    "chunk_separator",
    "columns",
    "encoding",
    "timezone",
    "date_order",
    "blank_time",
    "date_only",
}
SPLIT, KEY, FOLD = "_split", "_key", "_fold"


def encounter_keys(cohort: Cohort) -> Any:
    """An id alone could be another site's, so an encounter is known by its id and its text."""
    return cohort.ids + "#" + pd.Series(cohort.text_checksums).astype("str")


def columns_of(prefix: str, labels: Sequence[str], values: Floats) -> dict[str, Floats]:
    return {f"_{prefix}_{label}": values[:, i] for i, label in enumerate(labels)}


def values_of(frame: Any, prefix: str, labels: Sequence[str]) -> Floats:
    return np.array(frame[[f"_{prefix}_{label}" for label in labels]], float)


def save_run(
    folder: Path,
    card: Card,
    model: "Trained",
    cohort: Cohort,
    split: Array,
    truth: Floats,
    raw: Floats,
    settings: Settings,
    tables: dict[str, Any],
) -> None:
    usable = cohort.encounters.frame.drop(columns=list(cohort.encounters.faults))
    columns = {SPLIT: split, KEY: encounter_keys(cohort)}
    columns |= columns_of("truth", card.labels, truth) | columns_of("raw", card.labels, raw)
    source = settings.model_dump(mode="json", include=_READING_SETTINGS, exclude_unset=True)
    source |= {name: str(path.resolve()) for name in ("notes", "encounters") if (path := getattr(settings, name))}
    with whole_folder(folder) as partial:
        save_bundle(partial / FOLDER, card, model)
        write_table(partial / _PREDICTIONS, [usable.assign(**columns)])
        for name in (name for name, table in tables.items() if table is not None):
            write_table(partial / name, [tables[name]])
        write_json(partial / _SOURCE, {"settings": source, "encounters": cohort.encounters.name})


class Run:
    def __init__(self, path: Path) -> None:
        self.bundle = Bundle(path)
        self.folder = self.bundle.folder.parent if self.bundle.folder.name == FOLDER else self.bundle.folder
        self.name = self.folder.resolve().name
        self.card = self.bundle.card

    @classmethod
    def named_or_newest(cls, path: Path | None, settings: Settings) -> "Run":
        if path is None:
            manifests = list(settings.runs.glob(f"[!.]*/{FOLDER}/{MANIFEST}"))
            if not manifests:
                raise InputError(f"{settings.runs}: holds no run. Run `smartai train`, or name one with --model.")
            path = max(manifests, key=lambda manifest: manifest.stat().st_mtime_ns).parent.parent
            log.info(f"Using the newest run: {path}")
        return cls(path)

    @property
    def has_predictions(self) -> bool:
        return (self.folder / _PREDICTIONS).is_file()

    def _read(self, path: Path) -> Any:
        try:
            return pd.read_parquet(path)
        except FileNotFoundError:
            raise InputError(f"{path}: is missing. Give --notes with labels, or use the whole run folder.") from None
        except (OSError, pa.ArrowException):
            raise InputError(f"{path}: is damaged. Copy the run again, or retrain.") from None

    @cached_property
    def predictions(self) -> Sheet:
        """Every encounter that `train` read, with its split, its labels and, if held out, its raw scores."""
        frame = self._read(self.folder / _PREDICTIONS)
        return Sheet(self._source["encounters"], frame)

    def splits_of(self, cohort: Cohort) -> Array:
        """The split that each of a cohort's encounters had in this run, or a blank."""
        known = self.predictions.frame.set_index(KEY)[SPLIT]
        return np.asarray(known.reindex(encounter_keys(cohort), fill_value=""), object)

    @cached_property
    def out_of_fold(self) -> Sheet:
        """The same encounters, with the scores that `train --folds` gave them."""
        if not (self.folder / FOLDS).exists():
            raise InputError(f"{self.folder}: was not cross-validated. Train it with --folds.")
        return Sheet(self.predictions.name, self.predictions.frame.assign(**self._read(self.folder / FOLDS)))

    @cached_property
    def _source(self) -> Any:
        try:
            return json.loads((self.folder / _SOURCE).read_bytes())
        except (OSError, ValueError):
            raise InputError(f"{self.folder / _SOURCE}: is missing or damaged. Give --notes, or retrain.") from None

    def source_settings(self, settings: Settings) -> Settings:
        """Settings that read the run's own tables again."""
        given = settings.model_dump(exclude=_READING_SETTINGS, exclude_unset=True)
        return Settings.model_validate(given | self._source["settings"])

    def _cross_fitted_path(self, calibration: Calibration) -> Path:
        return self.folder / f"{_CROSS_FITTED}-{value_digest(calibration.to_json())[:12]}.parquet"

    def cross_fitted(self) -> Any | None:
        """For the rows that fitted the calibration, what a calibration fitted without them said."""
        if self.bundle.calibration is None:
            return None
        path = self._cross_fitted_path(self.bundle.calibration)
        return self._read(path) if path.exists() or self.has_predictions else None

    def save_calibration(self, calibration: Calibration, cross_fitted: Any) -> None:
        # The rows go first, under a name of their own, so that a kill leaves the earlier pair whole.
        path = self._cross_fitted_path(calibration)
        if self.folder != self.bundle.folder:
            write_table(path, [cross_fitted])
        self.bundle.save_calibration(calibration)
        for earlier in set(self.folder.glob(f"{_CROSS_FITTED}-*.parquet")) - {path}:
            earlier.unlink()
