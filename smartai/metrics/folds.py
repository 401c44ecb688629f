"""Dealing patients into folds or splits, so that each is kept whole and each fold gets its share of the cases."""

import numpy as np
import pandas as pd

from smartai.schema import Array, Floats

_UNLABELLED = -2
_NO_CASE = -1


def _strata(patient: Array, truth: Floats) -> Array:
    """For each patient, the column of the rarest label that they have."""
    has_label = np.column_stack([np.bincount(patient, column == 1) > 0 for column in truth.T])
    is_labelled = np.bincount(patient, ~np.isnan(truth).all(axis=1)) > 0
    stratum = np.where(is_labelled, _NO_CASE, _UNLABELLED)
    for label in np.argsort(-has_label.sum(axis=0), kind="stable"):
        stratum[has_label[:, label]] = label
    return stratum


def stratified_patient_folds(
    patients: Array, truth: Floats, folds: int, seed: int, *, weights: Floats | None = None, restart: bool = False
) -> Array:
    """A fold from 0 for each row. `truth` has a column for each label, in which NaN is unknown.

    Patients are shuffled within strata and dealt out in turn, like cards. With `weights`, they are dealt from the
    lightest up, which spreads the heavy ones too. Dealt into three folds, four non-cases and then two cases go to
    0, 1, 2, 0 and 1, 2. With `restart`, each stratum starts again from fold 0, so the two cases go to 0 and 1.
    """
    patient, _ = pd.factorize(patients, sort=True)
    stratum = _strata(patient, truth)
    shuffle = np.random.default_rng(seed).random(len(stratum))
    weight = np.zeros(len(stratum)) if weights is None else np.bincount(patient, weights) / np.bincount(patient)
    order = np.lexsort((shuffle, weight, stratum))
    turn = np.arange(len(order))
    if restart:
        turn -= np.searchsorted(stratum[order], stratum[order])
    fold_of_patient = np.empty(len(order), int)
    fold_of_patient[order] = turn % folds
    return np.asarray(fold_of_patient[patient])
