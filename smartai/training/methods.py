"""From `--arch` to a fitted model, and cross-validation. Each family imports its own heavy libraries."""

import gc
from dataclasses import replace

import numpy as np
import pandas as pd

from smartai.cohort.labels import patient_keys
from smartai.config import NETWORKS
from smartai.metrics.ranking import macro_auprc
from smartai.support.progress import log
from smartai.training.applicability import is_estimator
from smartai.training.job import Fit, Job, base_model, require_cases
from smartai.training.splits import fold_splits
from smartai.validation.runs import FOLD, columns_of


def fit(job: Job) -> Fit:
    train = job.settings.train
    if is_estimator(train):
        from smartai.models.classical.fitting import fit_estimators

        return fit_estimators(job)
    if train.arch in NETWORKS:
        from smartai.models.networks.fitting import fit_network

        return fit_network(job, train)
    if train.arch == "prompt":
        from smartai.models.prompted.answers import prompted_model

        return Fit(prompted_model(base_model(train), job.task, job.labels, job.settings), {"plan": {}})
    from smartai.models.passages.fitting import fit_text_model

    return fit_text_model(job)


def cross_validate(job: Job, folds: int) -> pd.DataFrame:
    """Each encounter's fold, and its raw scores from a model that saw none of its patient's notes."""
    raw, fold_of = np.full(job.truth.shape, np.nan), np.zeros(len(job.truth), int)
    splits = list(fold_splits(patient_keys(job.cohort.encounters), job.truth, folds, job.settings.train.seed))
    for split, _ in splits:
        require_cases(replace(job, split=split))
    for number, (split, rows) in enumerate(splits, 1):
        gc.collect()  # Lightning's cycles hold the last fold's tensors
        part = replace(job, split=split)
        raw[rows], fold_of[rows] = part.raw_scores(fit(part).model, rows), number
        log.info(
            f"Fold {number} of {folds}: macro AUPRC {macro_auprc(job.truth[rows], raw[rows], job.weights[rows]):.4f}"
        )
    return pd.DataFrame({FOLD: fold_of, **columns_of("raw", job.labels, raw)})
