"""A run folder: the bundle, which can be shared, and beside it the patient-level files, which cannot."""

import os
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import BaseModel, ValidationError

from smartai.bundle import FOLDER, MANIFEST, Bundle, save_bundle
from smartai.bundle.manifest import Card
from smartai.calibration.stored import Calibration
from smartai.cohort.given import Tables
from smartai.cohort.sheet import Sheet
from smartai.config import ReadingSettings, with_changes
from smartai.config.fields import part_of
from smartai.errors import InputError
from smartai.models.base import TrainedModel
from smartai.schema import Floats
from smartai.support.files import Anchored, whole_folder, write_text
from smartai.support.progress import log
from smartai.support.table_files import write_table
from smartai.validation.overlap import Overlap, identities, overlap_with

FOLD = "_fold"
FEATURE_WEIGHTS = "weights.csv"
_FOLDS = "folds.parquet"
_PREDICTIONS = "predictions.parquet"
_SOURCE = "source.json"
_REPLAY = "replay.parquet"
_CROSS_FITTED = "cross-fitted"
_ANCESTOR = "ancestor"
_SUPERSEDED = "superseded"
# What commands write into a run by default. Each describes the calibration that the run had at the time.
_PAGES = ("report.html", "evaluation", "bias-report", "explanation", "calibration")


def columns_of(prefix: str, labels: Sequence[str], values: Floats) -> dict[str, Floats]:
    """A matrix with a column for each label, as a run's tables hold it: `_raw_alcohol`, `_raw_opioid` and so on."""
    return {f"_{prefix}_{label}": values[:, i] for i, label in enumerate(labels)}


def values_of(frame: pd.DataFrame, prefix: str, labels: Sequence[str]) -> Floats:
    """That matrix again."""
    return np.array(frame[[f"_{prefix}_{label}" for label in labels]], float)


class _SourceTables(ReadingSettings):
    """Where the run's tables are, and how they were read. Tables that were DataFrames have no path."""

    notes: Path | None = None
    encounters: Path | None = None


class _Source(BaseModel):
    settings: _SourceTables
    # The encounters table's name, for messages.
    encounters: str
    ancestors_known: bool = False


@dataclass(frozen=True, kw_only=True)
class RunContents:
    """`start` is the run that this one was fine-tuned from, whose encounters it must go on recognising."""

    card: Card
    model: TrainedModel
    tables: Tables
    predictions: Sheet
    out_of_fold: pd.DataFrame | None
    feature_weights: pd.DataFrame | None
    start: "RunFolder | None"


def _source_of(run: RunContents) -> _Source:
    tables = run.tables
    # A database's URL may hold a password.
    stored = tables.reading.model_dump(exclude_unset=True, exclude={"database"})
    if not tables.are_in_memory:
        stored["notes"] = Path(tables.notes).resolve()
        if tables.encounters is not None:
            stored["encounters"] = Path(tables.encounters).resolve()
    return _Source(
        settings=_SourceTables(**stored),
        encounters=run.predictions.name,
        ancestors_known=run.start is not None and run.start.lineage_is_whole,
    )


def save_run(folder: Path, run: RunContents) -> None:
    with whole_folder(folder) as partial:
        save_bundle(partial / FOLDER, run.card, run.model)
        write_table(partial / _PREDICTIONS, [run.predictions.frame.drop(columns=list(run.predictions.faults))])
        if run.out_of_fold is not None:
            write_table(partial / _FOLDS, [run.out_of_fold])
        if run.feature_weights is not None:
            write_table(partial / FEATURE_WEIGHTS, [run.feature_weights])
        if run.start is not None:
            for number, encounters in enumerate(run.start.lineage, 1):
                write_table(partial / f"{_ANCESTOR}-{number}.parquet", [identities(encounters)])
        write_text(partial / _SOURCE, _source_of(run).model_dump_json(indent=1, exclude_unset=True))


def newest_run(runs: Path) -> Path:
    manifests = list(runs.glob(f"[!.]*/{FOLDER}/{MANIFEST}"))
    if not manifests:
        raise InputError(f"{runs}: holds no run. Run `smartai train`, or name one with --model.")
    path = max(manifests, key=lambda manifest: manifest.stat().st_mtime_ns).parent.parent
    log.info(f"Using the newest run: {path}")
    return path


class RunFolder:
    """The files of a run, or of a bundle that came without its run."""

    def __init__(self, path: os.PathLike[str] | str) -> None:
        self.bundle = Bundle(path)
        self.location = Anchored(self.bundle.folder.parent if self.bundle.folder.name == FOLDER else self.bundle.folder)
        self.name = self.folder.resolve().name
        self.card = self.bundle.card

    @property
    def folder(self) -> Path:
        return self.location.path

    @property
    def is_bare_bundle(self) -> bool:
        """True where the folder is the bundle itself, into which no patient's data may be written."""
        return self.folder == self.bundle.folder

    @property
    def has_predictions(self) -> bool:
        return (self.folder / _PREDICTIONS).is_file()

    def _read(self, path: Path) -> pd.DataFrame:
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
        return Sheet(self._source.encounters, frame)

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
        return not self.card.training.fine_tuned or self._source.ancestors_known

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
        if not (self.folder / _FOLDS).exists():
            raise InputError(f"{self.folder}: was not cross-validated. Train it with --folds.")
        return Sheet(self.predictions.name, self.predictions.frame.assign(**self._read(self.folder / _FOLDS)))

    @cached_property
    def _source(self) -> _Source:
        try:
            return _Source.model_validate_json((self.folder / _SOURCE).read_bytes())
        except (OSError, ValidationError):
            raise InputError(f"{self.folder / _SOURCE}: is missing or damaged. Give --notes, or retrain.") from None

    def own_tables(self, database: str | None) -> Tables:
        """The tables that the run was trained on, to be read as they were then."""
        stored = self._source.settings
        if stored.notes is None:
            raise InputError(f"{self.folder}: was trained on DataFrames, which it does not keep. Give the notes again.")
        reading = with_changes(part_of(stored, ReadingSettings), {"database": database})
        return Tables(stored.notes, stored.encounters, reading)

    def _cross_fitted_path(self, calibration: Calibration) -> Path:
        return self.folder / f"{_CROSS_FITTED}-{calibration.digest}.parquet"

    def cross_fitted(self) -> pd.DataFrame | None:
        """For the rows that fitted the calibration, the calibrations that were fitted without them."""
        calibration = self.bundle.calibration
        if calibration is None:
            return None
        path = self._cross_fitted_path(calibration)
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

    def save_calibration(self, calibration: Calibration, cross_fitted: pd.DataFrame) -> None:
        if self.bundle.stored_calibration_digest != calibration.digest:
            self._set_pages_aside()
        # The rows go first, under a name of their own, so that a kill leaves the earlier pair whole.
        path = self._cross_fitted_path(calibration)
        if not self.is_bare_bundle:
            write_table(path, [cross_fitted])
        self.bundle.save_calibration(calibration)
        for earlier in set(self.folder.glob(f"{_CROSS_FITTED}-*.parquet")) - {path}:
            earlier.unlink()
