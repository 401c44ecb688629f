"""Everything that training needs, read, checked and split once."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from smartai.calibration.stored import Calibration
from smartai.cohort.cohort import Cohort
from smartai.cohort.given import Tables
from smartai.cohort.icd import code_groups, coded
from smartai.cohort.labels import has_label, patient_keys, read_labels, read_weights
from smartai.cohort.loading import read_cohort
from smartai.cohort.tables import label_columns
from smartai.config import ExtractionSettings, TrainSettings
from smartai.config.settings import DEFAULT_TASK
from smartai.errors import InputError
from smartai.models.base import TrainedModel
from smartai.models.methods import method_named
from smartai.models.spec import Fit, FitOptions, MethodSpec
from smartai.models.tokens.model import TokenModel
from smartai.models.training_data import Split, TrainingData
from smartai.schema import Array, Floats
from smartai.screening import Screener, in_their_own_time, require_form, units_of
from smartai.support.progress import log
from smartai.tasks import Task, task_named
from smartai.training.applicability import check_settings, inherited, starting_model
from smartai.training.splits import (
    SELECTION,
    TRAINING,
    VALIDATION,
    after_earlier_run,
    patients_in_both,
    split_around,
    split_encounters,
)
from smartai.validation.overlap import with_identities
from smartai.validation.runs import RunFolder

CACHE = ".smartai-cache"


@dataclass(frozen=True, kw_only=True)
class TrainingRequest:
    """What a user asked for. An unset task, labels or window is the starting model's, or else the default."""

    tables: Tables
    options: FitOptions
    site: ExtractionSettings
    cache: Path
    task: str | None = None
    labels: list[str]
    window_hours: float | None = None
    weak_labels: bool = False
    workers: int | None = None
    # False where the caller holds out rows of its own, as scikit-learn's cross-validation does.
    keeps_validation_split: bool = True


@dataclass(frozen=True, kw_only=True)
class Job:
    """`truth`, `auxiliary` and `split` have a row for each of the cohort's encounters."""

    request: TrainingRequest
    method: MethodSpec
    task: Task
    labels: list[str]
    cohort: Cohort
    # The encounters table, with the columns by which later runs recognise its rows.
    identities: pd.DataFrame
    truth: Floats
    auxiliary: Floats
    split: Array
    patients_in_both: int
    # The run that `--init` names.
    earlier: RunFolder | None

    @property
    def train(self) -> TrainSettings:
        return self.request.options.train

    @cached_property
    def weights(self) -> Floats:
        return read_weights(self.cohort.encounters)

    @cached_property
    def patients(self) -> Array:
        return patient_keys(self.cohort.encounters)

    @cached_property
    def _units(self) -> tuple[Cohort, Array]:
        cohort = self.cohort
        if self.train.validate_from:
            cohort = in_their_own_time(cohort, self.task, self.request.tables.reading)
        return units_of(cohort, self.task)

    @cached_property
    def has_text(self) -> Array:
        units, unit_of = self._units
        return np.asarray(units.note_counts[unit_of] > 0)

    def rows(self, split: str) -> Array:
        """A split's rows with text and a label, by id, so that the order of the files changes nothing."""
        rows = np.flatnonzero((self.split == split) & self.has_text & ~np.isnan(self.truth).all(axis=1))
        return np.asarray(rows[self.cohort.ids.iloc[rows].argsort().to_numpy()])

    def _split(self, name: str) -> Split:
        rows = self.rows(name)
        return Split(
            rows=rows,
            truth=self.truth[rows],
            auxiliary=self.auxiliary[rows],
            weights=self.weights[rows],
            patients=self.patients[rows],
        )

    @cached_property
    def data(self) -> TrainingData:
        units, unit_of = self._units
        start = self.earlier.bundle if self.earlier else None
        return TrainingData(
            task=self.task,
            labels=self.labels,
            training=self._split(TRAINING),
            selection=self._split(SELECTION),
            units=units,
            unit_of=unit_of,
            site=self.request.site,
            tokenizing=self.train.tokens,
            start=starting_model(start) if start else None,
            start_digest=start.manifest.weights_digest if start else None,
            cache=self.request.cache,
            workers=self.request.workers,
        )

    def fit(self) -> Fit:
        return self.method.fit(self.data, self.request.options)

    def screener(self, model: TrainedModel) -> Screener:
        """For raw scores only, since no threshold has been chosen yet."""
        undecided = Calibration.of_thresholds(dict.fromkeys(self.labels, 0.5))
        return Screener(task=self.task, method=model, calibration=undecided, workers=self.request.workers)

    def _require_probabilities(self, scores: Floats, rows: int) -> None:
        """A new method's mistake is named here, before it can become a run that fails in `calibrate`."""
        expected = (rows, len(self.labels))
        if scores.shape != expected:
            raise InputError(f"{self.method.name} gave scores of the shape {scores.shape}, and must give {expected}.")
        if ((scores < 0) | (scores > 1)).any():
            raise InputError(f"{self.method.name} gave scores outside 0 to 1. It must give probabilities.")

    def raw_scores(self, model: TrainedModel, rows: Array) -> Floats:
        if isinstance(model, TokenModel):  # whose tokens are at hand, so that no note need be read again
            scores = model.scores(self.data.tokens.sequences.take(rows))
            self._require_probabilities(scores, len(rows))
            return np.where(self.has_text[rows, None], scores, np.nan)
        units, unit_of_row = np.unique(self.data.unit_of[rows], return_inverse=True)
        return self.screener(model).raw_scores(self.data.units.take(units))[unit_of_row]


def require_cases(job: Job) -> None:
    """Each label needs cases and non-cases both to learn from and to choose by."""
    name = job.cohort.encounters.name
    rows_of = {split: job.rows(split) for split in (TRAINING, SELECTION)}
    for label, truth in zip(job.labels, job.truth.T, strict=True):
        for value, kind in ((1, "cases"), (0, "non-cases")):
            total = int((truth[job.has_text] == value).sum())
            if not total:
                raise InputError(f"{name}, label '{label}': has no {kind}. Leave it out with --labels, or add some.")
            for split, rows in rows_of.items():
                if not (truth[rows] == value).any():
                    raise InputError(
                        f"{name}, label '{label}': none of its {total} {kind} is in the {split} split. "
                        "Leave it out with --labels, or add more."
                    )


def _continuing(request: TrainingRequest, earlier: RunFolder) -> TrainingRequest:
    """The request, with the settings that it leaves unset taken from the run that it fine-tunes."""
    card = earlier.card
    return replace(
        request,
        options=replace(request.options, train=inherited(request.options.train, earlier.bundle)),
        task=request.task or card.task,
        window_hours=request.window_hours or card.window_hours,
    )


def _default_labels(task: Task, earlier: RunFolder | None) -> list[str]:
    return earlier.card.labels if earlier else list(task.labels)


def _read(request: TrainingRequest, method: MethodSpec, task: Task, earlier: RunFolder | None) -> Cohort:
    if earlier:
        needs_text = starting_model(earlier.bundle).reads_text
        window_hours = request.window_hours
    else:
        needs_text = method.reads == "passages" or request.options.train.features != "cuis"
        window_hours = request.window_hours or task.window_hours
    tables = request.tables
    note_labels = task.note_labels(label_columns(request.labels or _default_labels(task, earlier)))
    cohort = read_cohort(
        tables.notes, tables.encounters, tables.reading, window_hours, note_labels=note_labels, text=needs_text
    )
    # A new model over concepts takes either text or another tool's CUIs.
    if earlier or needs_text:
        require_form(cohort, needs_text)
    return cohort


def _labels_to_learn(request: TrainingRequest, task: Task, earlier: RunFolder | None, cohort: Cohort) -> list[str]:
    if request.labels:
        return label_columns(request.labels)
    labels = _default_labels(task, earlier)
    present = [label for label in labels if has_label(cohort.encounters, label)]
    return present if present and task.labels_are_optional else labels


def describe_job(job: Job) -> None:
    job.cohort.log_summary()
    sizes = ", ".join(f"{len(job.rows(name)):,} {name}" for name in (TRAINING, SELECTION, VALIDATION))
    log.info(f"Labelled encounters: {sizes}; {np.isnan(job.truth).all(axis=1).sum():,} have no label.")
    if job.patients_in_both:
        log.info(f"{job.patients_in_both:,} validation patients also have an encounter before the date.")
    if "patient_id" not in job.cohort.encounters:
        log.warning(
            "There is no patient_id column, so each encounter is taken as another patient, in the split and in "
            "counting who shares a word. Add it if anyone has several."
        )


def prepare_job(request: TrainingRequest) -> Job:
    check_settings(method_named(request.options.train.arch), request.options.train)
    earlier = RunFolder(request.options.train.init) if request.options.train.init else None
    if earlier:
        request = _continuing(request, earlier)
    train = request.options.train
    method = method_named(train.arch)
    task = task_named(request.task or DEFAULT_TASK)
    cohort = _read(request, method, task, earlier)

    encounters = cohort.encounters
    labels = _labels_to_learn(request, task, earlier, cohort)
    truth = read_labels(encounters, labels, request.weak_labels)
    patients = patient_keys(encounters)
    if request.keeps_validation_split:
        split = split_encounters(encounters, truth, train, request.tables.reading)
    else:
        split = split_around(np.zeros(len(patients), bool), patients, truth, train.seed)
    in_both = patients_in_both(split, patients)
    identities = with_identities(cohort, labels, truth)
    if earlier:
        split = after_earlier_run(split, earlier.overlap(identities), patients, train)

    job = Job(
        request=request,
        method=method,
        task=task,
        labels=labels,
        cohort=cohort,
        identities=identities,
        truth=truth,
        auxiliary=coded(encounters, code_groups("auxiliary")) if train.aux else np.zeros((len(truth), 0)),
        split=split,
        patients_in_both=in_both,
        earlier=earlier,
    )
    require_cases(job)
    return job
