"""How well probabilities match outcomes, as R's `rms::val.prob` measures it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from smartai.calibration.logistic import deviance, fit_intercept, fit_line
from smartai.metrics.design import Design
from smartai.metrics.estimate import UNDEFINED, Estimate, Rows, percentile_estimate
from smartai.metrics.rates import Z_95, clopper_pearson, effective_size, ratio
from smartai.schema import Array, Floats

_COEFFICIENTS = ("calibration_intercept", "calibration_slope", "calibration_in_the_large")
_TESTS = ("unreliability", "unreliability_chi2", "unreliability_p", "spiegelhalter_z")
# Of cases and of non-cases. A smaller sample has a slope only when it happens to be too shallow.
_FEWEST_FOR_A_WEIGHTED_SLOPE = 15
DECILES = tuple(range(10, 100, 10))


def _coefficients(logits: Floats, truth: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The intercept and slope of a refit, the intercept with the slope held at 1, and their errors."""
    line, shift = fit_line(logits, truth, weights), fit_intercept(logits, truth, weights)
    values = np.array([line.intercept, line.slope, shift.intercept])
    return values, np.array([line.intercept_error, line.slope_error, shift.intercept_error])


def _resampled_coefficients(logits: Floats, truth: Floats, rows: Array, design: Design) -> Floats:
    unseen = design.unseen(truth, np.isfinite(logits))
    row_weights = (weights[rows] for block in design.replicate_weights(truth) for weights in block)
    replicates = []
    for weights, like, unseen_truth, unseen_weights in zip(row_weights, *unseen, strict=True):
        values, _ = _coefficients(
            np.concatenate([logits[rows], logits[like]]),
            np.concatenate([truth[rows], unseen_truth]),
            np.concatenate([weights, unseen_weights]),
        )
        replicates.append(values)
    return np.array(replicates)


def brier_score(truth: Floats, probabilities: Floats, design: Design) -> Estimate:
    known = ~np.isnan(truth) & ~np.isnan(probabilities)
    if not known.any():
        return UNDEFINED
    errors_and_rows = np.column_stack([np.where(known, probabilities - truth, 0) ** 2, known])
    errors, rows = design.sums(errors_and_rows, truth).T
    unseen = design.unseen(truth, ~np.isnan(probabilities))
    errors += (unseen.weights * (probabilities[unseen.like] - unseen.truth) ** 2).sum(axis=1)
    rows += unseen.weights.sum(axis=1)
    return percentile_estimate(float(ratio(*design.weights(truth) @ errors_and_rows)), errors / rows)


def calibration_statistics(truth: Floats, probabilities: Floats, design: Design) -> dict[str, Estimate]:
    """Probabilities of exactly 0 or 1 have no logit, so as in R they enter the Brier score only."""
    results = {"brier": brier_score(truth, probabilities, design)}
    every_logit = logit(probabilities)
    rows = np.flatnonzero(~np.isnan(truth) & np.isfinite(every_logit))
    if len(np.unique(truth[rows])) < 2:
        return results | dict.fromkeys((*_COEFFICIENTS, *_TESTS), UNDEFINED)
    observed, predicted, logits = truth[rows], probabilities[rows], every_logit[rows]
    weights = design.weights(truth)[rows]
    weights /= weights.mean()
    values, errors = _coefficients(logits, observed, weights)
    if design.strata is not None and min(observed.sum(), (1 - observed).sum()) < _FEWEST_FOR_A_WEIGHTED_SLOPE:
        values[:2] = np.nan
    chi2 = deviance(observed, logits, weights) - deviance(observed, values[0] + values[1] * logits, weights)
    unreliability = (chi2 - 2) / len(rows)
    if design.strata is None:
        estimates = [Estimate(v, v - Z_95 * error, v + Z_95 * error) for v, error in zip(values, errors, strict=True)]
    else:
        replicates = _resampled_coefficients(every_logit, truth, rows, design)
        estimates = [percentile_estimate(v, column) for v, column in zip(values, replicates.T, strict=True)]
        # Under sampling weights a likelihood ratio is not chi-square, so the test is Wald's, from the replicates.
        usable, gap = replicates[np.isfinite(replicates[:, 0]), :2], values[:2] - (0, 1)
        chi2 = float(gap @ np.linalg.pinv(np.cov(usable.T)) @ gap) if len(usable) > 2 else np.nan
    lean = 1 - 2 * predicted
    z = ratio(weights @ ((observed - predicted) * lean), np.sqrt(weights**2 @ (lean**2 * predicted * (1 - predicted))))
    tests = [Estimate(float(value)) for value in (unreliability, chi2, np.exp(-chi2 / 2), z)]
    return results | dict(zip((*_COEFFICIENTS, *_TESTS), [*estimates, *tests], strict=True))


class RiskBand(NamedTuple):
    """The encounters between two percentiles of predicted risk."""

    from_percentile: int
    to_percentile: int
    rows: int
    cases: int
    predicted: float
    observed: Estimate


def risk_bands(
    truth: Floats, probabilities: Floats, weights: Floats, percentiles: Sequence[int] = DECILES, fewest: int = 0
) -> list[RiskBand]:
    """The cohort cut at percentiles of predicted risk. Tied rows stay together, so there may be fewer bands.

    From the top down, a band takes in the next until it has `fewest` cases and as many non-cases. What is left
    at the bottom, with fewer, is in no band.
    """
    known = ~np.isnan(truth) & ~np.isnan(probabilities)
    truth, probabilities, weights = truth[known], probabilities[known], weights[known]
    if not len(truth):
        return []
    edges = np.quantile(probabilities, np.array(percentiles) / 100, weights=weights, method="inverted_cdf")
    slot = np.searchsorted(edges, probabilities)

    def enough(rows: Array) -> bool:
        return bool(min(truth[rows].sum(), (1 - truth[rows]).sum()) >= fewest)

    bounds = [0, *percentiles, 100]
    bands: list[RiskBand] = []
    top = len(bounds) - 1
    for bottom in np.unique(slot)[::-1].tolist():
        rows, below = (slot >= bottom) & (slot < top), slot < bottom
        if enough(rows):
            predicted = float(np.average(probabilities[rows], weights=weights[rows]))
            observed = _observed_risk(truth[rows], weights[rows])
            start = bounds[bottom] if below.any() else 0
            bands.append(RiskBand(start, bounds[top], int(rows.sum()), int(truth[rows].sum()), predicted, observed))
            top = bottom
    return bands[::-1]


def _observed_risk(truth: Floats, weights: Floats) -> Estimate:
    """Clopper-Pearson at the effective number of rows (Korn and Graubard's interval)."""
    share = float(np.average(truth, weights=weights))
    trials = effective_size(weights)
    rows = Rows.of_two_counts(int(truth.sum()), int((1 - truth).sum()), weighted=bool(np.ptp(weights) > 0))
    return Estimate(share, *clopper_pearson(share * trials, trials), rows=rows)
