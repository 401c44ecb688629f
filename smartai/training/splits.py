"""Training, selection and validation, split by patient."""

from collections.abc import Iterator
from datetime import date

import numpy as np
import pandas as pd

from smartai.cohort.labels import patient_keys
from smartai.cohort.sheet import Sheet
from smartai.cohort.times import local_days, read_times
from smartai.config import Settings, TrainSettings
from smartai.errors import InputError
from smartai.schema import Array, Floats
from smartai.validation.overlap import Overlap

TRAINING, SELECTION, VALIDATION = "training", "selection", "validation"
# Dealt in turn, so that even a label's first few cases reach every split.
_RANDOM = (TRAINING, VALIDATION, SELECTION, *[TRAINING] * 3, VALIDATION, *[TRAINING] * 3)
_NINE_TO_ONE = (TRAINING, TRAINING, SELECTION, *[TRAINING] * 7)


def _dealt(patients: Array, truth: Floats, turns: tuple[str | int, ...], seed: int) -> Array:
    """Shuffle patients within groups of their rarest label, and deal each group out."""
    patient = pd.factorize(patients, sort=True)[0]
    has = np.column_stack([np.bincount(patient, column == 1) > 0 for column in truth.T])
    labelled = np.bincount(patient, ~np.isnan(truth).all(axis=1)) > 0
    stratum = np.where(labelled, -1, -2)
    for label in np.argsort(-has.sum(axis=0), kind="stable"):
        stratum[has[:, label]] = label
    order = np.lexsort((np.random.default_rng(seed).random(len(stratum)), stratum))
    turn = np.arange(len(order)) - np.searchsorted(stratum[order], stratum[order])
    return np.asarray(np.array(turns, object)[turn % len(turns)][np.argsort(order)][patient])


def fold_splits(patients: Array, truth: Floats, folds: int, seed: int) -> Iterator[tuple[Array, Array]]:
    """For each fold, every encounter's split and the fold's own rows. The rest are split 90/10."""
    fold_of = _dealt(patients, truth, tuple(range(folds)), seed)
    for fold in range(folds):
        split, rest = np.full(len(patients), VALIDATION, object), fold_of != fold
        if rest.all():
            raise InputError(f"There are too few patients for {folds} folds. Choose fewer.")
        split[rest] = _dealt(patients[rest], truth[rest], _NINE_TO_ONE, seed)
        yield split, np.flatnonzero(~rest)


def admitted_from(encounters: Sheet, day: date, settings: Settings) -> Array:
    if "admit_time" not in encounters:
        raise InputError(f"{encounters.name}: no column 'admit_time', which a split by date needs. Add it.")
    days = local_days(read_times(encounters, "admit_time", settings), settings)
    encounters.refuse(np.isnat(days), "admit_time", "cannot be placed before or after the date", "Fill it in.")
    later: Array = days >= np.datetime64(day)
    if not later.any():
        raise InputError(
            f"{encounters.name}: the last admission is on {days.max()}. Choose an earlier date than {day}."
        )
    return later


def split_encounters(encounters: Sheet, truth: Floats, settings: Settings) -> tuple[Array, int]:
    """Each encounter's split, and how many validation patients are also in another."""
    patients, train = patient_keys(encounters), settings.train
    if train.validate_from is None:
        return _dealt(patients, truth, _RANDOM, train.seed), 0
    later = admitted_from(encounters, train.validate_from, settings)
    if later.all():
        raise InputError(f"{encounters.name}: no admission is before {train.validate_from}. Choose a later date.")
    split = np.full(len(patients), VALIDATION, object)
    split[~later] = _dealt(patients[~later], truth[~later], _NINE_TO_ONE, train.seed)
    return split, len(set(patients[later]) & set(patients[~later]))


def after_earlier_run(split: Array, earlier: Overlap, patients: Array, train: TrainSettings) -> Array:
    """What fitted the starting model cannot validate its successor, so patients keep the split that they had."""
    if train.folds and earlier.fitted_patients.any():
        fitted = earlier.fitted_patients.sum()
        raise InputError(f"{train.init}: was fitted on the patients of {fitted:,} encounters. Drop --folds or --init.")
    if train.validate_from:
        return np.where(earlier.fitted & (split == VALIDATION), TRAINING, split)
    kept = {patient: name for name in (VALIDATION, SELECTION, TRAINING) for patient in patients[earlier.splits == name]}
    split = np.array(list(map(kept.get, patients, split)), object)
    return np.where(earlier.fitted_patients & (split == VALIDATION), TRAINING, split)
