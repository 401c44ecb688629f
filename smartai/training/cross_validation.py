"""Scoring every encounter with a model that saw none of its patient's notes."""

import gc
from dataclasses import replace

import numpy as np
import pandas as pd

from smartai.metrics.ranking import macro_auprc
from smartai.support.progress import log
from smartai.training.job import Job, require_cases
from smartai.training.splits import VALIDATION, fold_splits
from smartai.validation.runs import FOLD, columns_of


def cross_validate(job: Job, folds: int) -> pd.DataFrame:
    """Each encounter's fold, from 1, and its raw scores."""
    splits = list(fold_splits(job.patients, job.truth, folds, job.train.seed))
    for split in splits:
        require_cases(replace(job, split=split))
    raw = np.full(job.truth.shape, np.nan)
    fold_of = np.zeros(len(job.truth), int)
    for number, split in enumerate(splits, 1):
        gc.collect()  # Lightning's cycles hold the last fold's tensors
        fold = replace(job, split=split)
        rows = np.flatnonzero(split == VALIDATION)
        raw[rows] = fold.raw_scores(fold.fit().model, rows)
        fold_of[rows] = number
        auprc = macro_auprc(job.truth[rows], raw[rows], job.weights[rows])
        log.info(f"Fold {number} of {folds}: macro AUPRC {auprc:.4f}")
    return pd.DataFrame({FOLD: fold_of, **columns_of("raw", job.labels, raw)})
