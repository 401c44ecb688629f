"""Training, selection and validation, split by patient."""

from collections.abc import Iterator
from datetime import date

import numpy as np

from smartai.cohort.labels import patient_keys
from smartai.cohort.sheet import Sheet
from smartai.cohort.times import local_days, read_times
from smartai.config import ReadingSettings, TrainSettings
from smartai.errors import InputError
from smartai.metrics.folds import stratified_patient_folds
from smartai.schema import Array, Floats
from smartai.validation.overlap import Overlap

TRAINING = "training"
SELECTION = "selection"
VALIDATION = "validation"

# Patients are dealt to these ten places in turn, so that even a label's first few cases reach every split.
_70_10_20 = (TRAINING, VALIDATION, SELECTION, TRAINING, TRAINING, TRAINING, VALIDATION, TRAINING, TRAINING, TRAINING)
_90_10 = (TRAINING, TRAINING, SELECTION, TRAINING, TRAINING, TRAINING, TRAINING, TRAINING, TRAINING, TRAINING)


def _stratified_split(patients: Array, truth: Floats, places: tuple[str, ...], seed: int) -> Array:
    place = stratified_patient_folds(patients, truth, len(places), seed, restart=True)
    return np.asarray(np.array(places, object)[place])


def split_around(validates: Array, patients: Array, truth: Floats, seed: int) -> Array:
    """Each encounter's split, where those that validate are already chosen. The rest are split 90/10."""
    split = np.full(len(patients), VALIDATION, object)
    split[~validates] = _stratified_split(patients[~validates], truth[~validates], _90_10, seed)
    return split


def fold_splits(patients: Array, truth: Floats, folds: int, seed: int) -> Iterator[Array]:
    """For each fold, every encounter's split. The fold's own are those that validate."""
    fold_of = stratified_patient_folds(patients, truth, folds, seed, restart=True)
    for fold in range(folds):
        if not (fold_of == fold).any():
            raise InputError(f"There are too few patients for {folds} folds. Choose fewer.")
        yield split_around(fold_of == fold, patients, truth, seed)


def admitted_from(encounters: Sheet, day: date, reading: ReadingSettings) -> Array:
    if "admit_time" not in encounters:
        raise InputError(f"{encounters.name}: no column 'admit_time', which a split by date needs. Add it.")
    days = local_days(read_times(encounters, "admit_time", reading), reading)
    encounters.refuse(np.isnat(days), "admit_time", "cannot be placed before or after the date", "Fill it in.")
    later: Array = days >= np.datetime64(day)
    if not later.any():
        raise InputError(
            f"{encounters.name}: the last admission is on {days.max()}. Choose an earlier date than {day}."
        )
    return later


def split_encounters(encounters: Sheet, truth: Floats, train: TrainSettings, reading: ReadingSettings) -> Array:
    """Each encounter's split: at random, or by the date `validate_from`."""
    patients = patient_keys(encounters)
    if train.validate_from is None:
        return _stratified_split(patients, truth, _70_10_20, train.seed)
    later = admitted_from(encounters, train.validate_from, reading)
    if later.all():
        raise InputError(f"{encounters.name}: no admission is before {train.validate_from}. Choose a later date.")
    return split_around(later, patients, truth, train.seed)


def patients_in_both(split: Array, patients: Array) -> int:
    """How many validation patients also have an encounter in another split, as a split by date allows."""
    return len(set(patients[split == VALIDATION]) & set(patients[split != VALIDATION]))


def after_earlier_run(split: Array, earlier: Overlap, patients: Array, train: TrainSettings) -> Array:
    """What fitted the starting model cannot validate its successor, so patients keep the split that they had."""
    if train.folds and earlier.fitted_patients.any():
        fitted = earlier.fitted_patients.sum()
        raise InputError(f"{train.init}: was fitted on the patients of {fitted:,} encounters. Drop --folds or --init.")
    if train.validate_from:
        return np.where(earlier.fitted & (split == VALIDATION), TRAINING, split)
    earlier_split: dict[str, str] = {}
    # Where a patient was in several, the later of these wins.
    for name in (VALIDATION, SELECTION, TRAINING):
        earlier_split |= dict.fromkeys(patients[earlier.splits == name], name)
    split = np.array([earlier_split.get(patient, new) for patient, new in zip(patients, split, strict=True)], object)
    return np.where(earlier.fitted_patients & (split == VALIDATION), TRAINING, split)
