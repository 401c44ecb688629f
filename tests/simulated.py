"""Simulated cohorts and chart reviews, for the tests of statistics."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from smartai.calibration.decision import Sample
from smartai.metrics.design import Design, Strata
from smartai.metrics.resampling import Bootstrap


class Outcomes(NamedTuple):
    truth: np.ndarray
    flags: np.ndarray


def outcomes(tp, fp, fn, tn):
    """Rows with these counts in the four cells."""
    counts = [tp, fp, fn, tn]
    return Outcomes(truth=np.repeat([1.0, 0, 1, 0], counts), flags=np.repeat([1.0, 1, 0, 0], counts))


def miscalibrated(size, mean_logit, seed=0):
    """The truth, and scores that rank it as well as can be but are not its probabilities."""
    random = np.random.default_rng(seed)
    logits = random.normal(mean_logit, 2, size)
    truth = random.random(size) < expit(logits)
    return truth.astype(float), expit(logits * 0.7 + 1)


def sample_of(truth, scores, weights=None, patients=None, groups=None):
    """Unless more is said, every row weighs 1, is a patient of its own, and is in the same group."""
    size = len(truth)
    return Sample(
        scores=scores,
        peaks=scores,
        truth=truth,
        weights=np.ones(size) if weights is None else weights,
        patients=np.arange(size) if patients is None else patients,
        groups=np.zeros(size) if groups is None else groups,
    )


def unweighted_design(size, replicates=200):
    return Design(Bootstrap(np.arange(size), replicates))


def weighted_design(weights, patients=None, replicates=200, seed=0):
    """One stratum of unknown size."""
    size = len(weights)
    strata = Strata(np.zeros(size, int), weights.astype(float), totals_known=False, flaggable=np.ones(size, bool))
    if patients is None:
        patients = np.arange(size)
    return Design(Bootstrap(patients, replicates, seed), strata)


def hospital(size, seed):
    """Encounters with the label `x`, its score and its flag. 3% are cases, of which the notes miss a fifth."""
    random = np.random.default_rng(seed)
    truth = random.random(size) < 0.03
    documented = truth & (random.random(size) > 0.2)
    scores = expit(np.where(documented, 2.5, -4) + random.normal(0, 1.5, size))
    return pd.DataFrame(
        {
            "encounter_id": np.arange(size),
            "x": truth.astype(float),
            "x_score": scores,
            "sex": random.choice(["F", "M"], size),
            "x_flag": (scores >= 0.5).astype(int),
        }
    )


def review(cohort, charts, seed):
    """A sheet of a hospital's charts, half flagged and half not."""
    in_each_stratum = charts // 2
    sheet = cohort.groupby("x_flag").sample(in_each_stratum, random_state=seed)
    stratum_sizes = sheet.x_flag.map(cohort.x_flag.value_counts())
    return sheet.assign(stratum=sheet.x_flag, weight=stratum_sizes / in_each_stratum)


def review_design(sheet, replicates=500):
    flags = sheet.x_flag.to_numpy()
    strata = Strata(of_row=flags, weights=sheet.weight.to_numpy(), totals_known=True, flaggable=flags == 1)
    return Design(Bootstrap(np.arange(len(sheet)), replicates), strata)


def review_sample(sheet):
    return sample_of(sheet.x.to_numpy(), sheet.x_score.to_numpy(), weights=sheet.weight.to_numpy())
