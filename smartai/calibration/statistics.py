"""How well probabilities match outcomes, as R's `rms::val.prob` measures it."""

from typing import NamedTuple

import numpy as np
from scipy.special import logit

from smartai.calibration.logistic import deviance, fit_logistic
from smartai.metrics.rates import Z_95, clopper_pearson, ratio
from smartai.metrics.resampling import Bootstrap, Estimate, percentile_estimate
from smartai.schema import Floats

_COEFFICIENTS = ("calibration_intercept", "calibration_slope", "calibration_in_the_large")


def _coefficients(logits: Floats, truth: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The intercept and slope of a refit, the intercept with the slope held at 1, and their errors."""
    design = np.column_stack([np.ones(len(logits)), logits])
    both, covariance = fit_logistic(design, truth, weights)
    shift, variance = fit_logistic(design[:, :1], truth, weights, logits)
    return np.r_[both, shift], np.sqrt(np.r_[np.diag(covariance), variance[0]])


def calibration_statistics(
    truth: Floats, probabilities: Floats, weights: Floats, bootstrap: Bootstrap
) -> dict[str, Estimate]:
    """Probabilities of exactly 0 or 1 have no logit, so as in R they enter the Brier score only."""
    known = ~np.isnan(truth) & ~np.isnan(probabilities)
    errors = np.where(known, probabilities - truth, 0) ** 2
    parts = np.column_stack([weights * errors, weights * known])
    results = {"brier": percentile_estimate(float(ratio(*parts.sum(0))), ratio(*bootstrap.sums(parts).T))}
    rows = np.flatnonzero(known & (probabilities > 0) & (probabilities < 1))
    names = (*_COEFFICIENTS, "unreliability", "unreliability_chi2", "unreliability_p", "spiegelhalter_z")
    if len(np.unique(truth[rows])) < 2:
        return results | dict.fromkeys(names, Estimate(np.nan))
    y, p, w = truth[rows], probabilities[rows], weights[rows] / weights[rows].mean()
    logits = logit(p)
    values, spread = _coefficients(logits, y, w)
    refit = values[0] + values[1] * logits
    chi2 = np.nan if np.isnan(values[0]) else deviance(y, logits, w) - deviance(y, refit, w)
    estimates = [Estimate(v, v - Z_95 * s, v + Z_95 * s) for v, s in zip(values, spread, strict=True)]
    statistic = chi2
    if (weights != 1).any():
        # Under sampling weights a likelihood ratio is not chi-square, so the test is Wald's, from the bootstrap.
        draws = (counts[bootstrap.cluster[rows]] for block in bootstrap.draws() for counts in block)
        replicates = np.array([_coefficients(logits, y, w * counts)[0] for counts in draws])
        estimates = [percentile_estimate(v, column) for v, column in zip(values, replicates.T, strict=True)]
        usable, gap = replicates[np.isfinite(replicates[:, 0]), :2], values[:2] - (0, 1)
        statistic = float(gap @ np.linalg.pinv(np.cov(usable.T)) @ gap) if len(usable) > 2 else np.nan
    z = ratio(w @ ((y - p) * (1 - 2 * p)), np.sqrt(w**2 @ ((1 - 2 * p) ** 2 * p * (1 - p))))
    others = ((chi2 - 2) / len(rows), chi2, np.exp(-statistic / 2), z)
    return results | dict(zip(names, [*estimates, *(Estimate(float(v)) for v in others)], strict=True))


class Decile(NamedTuple):
    rows: int
    cases: int
    predicted: float
    observed: float
    low: float
    high: float


def deciles(truth: Floats, probabilities: Floats, weights: Floats) -> list[Decile]:
    """Tenths of the cohort by predicted risk. Tied rows stay together, so there may be fewer."""
    known = ~np.isnan(truth) & ~np.isnan(probabilities)
    y, p, w = truth[known], probabilities[known], weights[known]
    if not len(y):
        return []
    edges = np.quantile(p, np.arange(1, 10) / 10, weights=w, method="inverted_cdf")
    tenth = np.searchsorted(edges, p)
    result = []
    for rows in (tenth == number for number in np.unique(tenth)):
        observed, trials = np.average(y[rows], weights=w[rows]), w[rows].sum() ** 2 / (w[rows] ** 2).sum()
        predicted = float(np.average(p[rows], weights=w[rows]))
        interval = clopper_pearson(observed * trials, trials)
        result.append(Decile(int(rows.sum()), int(y[rows].sum()), predicted, float(observed), *interval))
    return result
