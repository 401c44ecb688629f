"""A run folder: the bundle, which can be shared, and beside it the patient-level files, which cannot."""

import json
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from smartai.bundle import FOLDER, MANIFEST, Bundle, Calibration, Card, save_bundle
from smartai.cohort.sheet import Sheet
from smartai.config import Settings
from smartai.errors import InputError
from smartai.schema import Floats
from smartai.support.files import whole_folder, write_json
from smartai.support.progress import log
from smartai.support.table_files import write_table
from smartai.validation.overlap import Overlap, identities, overlap_with

if TYPE_CHECKING:
    from smartai.bundle import Trained

FOLDS, WEIGHTS = "folds.parquet", "weights.csv"
_PREDICTIONS, _SOURCE, _CROSS_FITTED = "predictions.parquet", "source.json", "cross-fitted"
_ANCESTOR, _REPLAY, _SUPERSEDED = "ancestor", "replay.parquet", "superseded"
# What commands write into a run by default. Each describes the calibration that the run had at the time.
_PAGES = ("report.html", "evaluation", "bias-report", "explanation", "calibration")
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
FOLD = "_fold"


def columns_of(prefix: str, labels: Sequence[str], values: Floats) -> dict[str, Floats]:
    return {f"_{prefix}_{label}": values[:, i] for i, label in enumerate(labels)}


def values_of(frame: Any, prefix: str, labels: Sequence[str]) -> Floats:
    return np.array(frame[[f"_{prefix}_{label}" for label in labels]], float)


def save_run(
    folder: Path,
    card: Card,
    model: "Trained",
    predictions: Sheet,
    settings: Settings,
    tables: dict[str, pd.DataFrame | None],
    start: "Run | None",
) -> None:
    """`start` is the run that this one was fine-tuned from, whose encounters it must go on recognising."""
    source = settings.model_dump(mode="json", include=_READING_SETTINGS, exclude_unset=True)
    source |= {name: str(path.resolve()) for name in ("notes", "encounters") if (path := getattr(settings, name))}
    facts = {"settings": source, "encounters": predictions.name}
    with whole_folder(folder) as partial:
        save_bundle(partial / FOLDER, card, model)
        write_table(partial / _PREDICTIONS, [predictions.frame.drop(columns=list(predictions.faults))])
        for name, table in tables.items():
            if table is not None:
                write_table(partial / name, [table])
        for number, encounters in enumerate(start.lineage if start else (), 1):
            write_table(partial / f"{_ANCESTOR}-{number}.parquet", [identities(encounters)])
        write_json(partial / _SOURCE, facts | {"ancestors_known": bool(start and start.lineage_is_whole)})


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

    @property
    def is_split_by_date(self) -> bool:
        return bool(self.card.training["settings"]["validate_from"])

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

    @cached_property
    def lineage(self) -> list[pd.DataFrame]:
        """The encounters of this run, and of every run that it descends from by `--init`."""
        if not self.has_predictions:
            return []
        ancestors = sorted(self.folder.glob(f"{_ANCESTOR}-*.parquet"))
        return [self.predictions.frame, *map(self._read, ancestors)]

    @property
    def lineage_is_whole(self) -> bool:
        """False where this model, or one that it started from, came as a bundle without its run."""
        if not self.has_predictions:
            return False
        return not self.card.training["fine_tuned"] or bool(self._source.get("ancestors_known"))

    def overlap(self, encounters: pd.DataFrame) -> Overlap:
        return overlap_with(self.lineage, encounters)

    def replayed(self, replay: Callable[[], pd.DataFrame]) -> pd.DataFrame:
        """The replay of the validation cohort. No calibration changes its raw scores, so it is made once."""
        path = self.folder / _REPLAY
        if path.exists():
            return self._read(path)
        moments = replay()
        with suppress(OSError):  # a run may be read-only
            write_table(path, [moments])
        return moments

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
        return self.folder / f"{_CROSS_FITTED}-{calibration.digest}.parquet"

    def cross_fitted(self) -> Any | None:
        """For the rows that fitted the calibration, the calibrations that were fitted without them."""
        if self.bundle.calibration is None:
            return None
        path = self._cross_fitted_path(self.bundle.calibration)
        return self._read(path) if path.exists() or self.has_predictions else None

    def _set_pages_aside(self) -> None:
        pages = [self.folder / name for name in _PAGES if (self.folder / name).exists()]
        if not pages:
            return
        (self.folder / _SUPERSEDED).mkdir(exist_ok=True, mode=0o700)
        archive = Path(tempfile.mkdtemp(prefix=f"{datetime.now():%Y-%m-%d-%H%M}-", dir=self.folder / _SUPERSEDED))
        for page in pages:
            page.rename(archive / page.name)
        moved = ", ".join(page.name for page in pages)
        log.warning(f"Moved to {archive}, as they describe the earlier thresholds: {moved}.")

    def save_calibration(self, calibration: Calibration, cross_fitted: Any) -> None:
        if self.bundle.stored_calibration_digest != calibration.digest:
            self._set_pages_aside()
        # The rows go first, under a name of their own, so that a kill leaves the earlier pair whole.
        path = self._cross_fitted_path(calibration)
        if self.folder != self.bundle.folder:
            write_table(path, [cross_fitted])
        self.bundle.save_calibration(calibration)
        for earlier in set(self.folder.glob(f"{_CROSS_FITTED}-*.parquet")) - {path}:
            earlier.unlink()
