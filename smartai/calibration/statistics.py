"""How well probabilities match outcomes, as R's `rms::val.prob` measures it."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from smartai.calibration.logistic import deviance, fit_intercept, fit_line
from smartai.metrics.design import Design
from smartai.metrics.estimate import UNDEFINED, Estimate, Rows, percentile_estimate
from smartai.metrics.proportions import Z_95
from smartai.metrics.rates import clopper_pearson, effective_size, ratio
from smartai.schema import Array, Floats

# Of cases and of non-cases. A smaller sample has a slope only when it happens to be too shallow.
_FEWEST_FOR_A_WEIGHTED_SLOPE = 15
DECILES = tuple(range(10, 100, 10))


class _Coefficients(NamedTuple):
    """A regression of the outcomes on the predicted log odds. Perfect calibration has 0, 1 and 0.

    `in_the_large` is the intercept with the slope held at 1. Each part has a value for every replicate.
    """

    intercept: Floats
    slope: Floats
    in_the_large: Floats


class _LogitStatistics(NamedTuple):
    """The statistics that are made from the predicted log odds, under the names that `metrics.csv` gives them."""

    calibration_intercept: Estimate = UNDEFINED
    calibration_slope: Estimate = UNDEFINED
    calibration_in_the_large: Estimate = UNDEFINED
    unreliability: Estimate = UNDEFINED
    unreliability_chi2: Estimate = UNDEFINED
    unreliability_p: Estimate = UNDEFINED
    spiegelhalter_z: Estimate = UNDEFINED


def calibration_statistics(truth: Floats, probabilities: Floats, design: Design) -> dict[str, Estimate]:
    """Probabilities of exactly 0 or 1 have no logit, so as in R they enter the Brier score only."""
    brier = brier_score(truth, probabilities, design)
    return {"brier": brier, **_logit_statistics(truth, probabilities, design)._asdict()}


def brier_score(truth: Floats, probabilities: Floats, design: Design) -> Estimate:
    """The mean squared error of the probabilities."""
    known = ~np.isnan(truth) & ~np.isnan(probabilities)
    if not known.any():
        return UNDEFINED
    squared_errors = np.where(known, probabilities - truth, 0) ** 2
    # The second column sums to the weight of the rows that count, so one pass gives both parts of the mean.
    columns = np.column_stack([squared_errors, known])
    total_error, total_weight = design.weights(truth) @ columns
    replicate_errors, replicate_weights = design.sums(columns, truth).T

    unseen = design.unseen(truth, scored=~np.isnan(probabilities))
    unseen_errors = (probabilities[unseen.like] - unseen.truth) ** 2
    replicate_errors += (unseen.weights * unseen_errors).sum(axis=1)
    replicate_weights += unseen.weights.sum(axis=1)
    return percentile_estimate(float(ratio(total_error, total_weight)), replicate_errors / replicate_weights)


def _logit_statistics(truth: Floats, probabilities: Floats, design: Design) -> _LogitStatistics:
    """The refitted line, and tests of whether it differs from perfect calibration.

    `unreliability_chi2` is the deviance that refitting saves, which has 2 degrees of freedom. `unreliability` is
    Harrell's U index: what is saved beyond those 2, for each row.
    """
    every_logit = logit(probabilities)
    rows = np.flatnonzero(~np.isnan(truth) & np.isfinite(every_logit))
    observed = truth[rows]
    if not _rarer_count(observed):
        return _LogitStatistics()
    logits = every_logit[rows]
    weights = design.weights(truth)[rows]
    weights /= weights.mean()

    line = fit_line(logits, observed, weights)
    shift = fit_intercept(logits, observed, weights)
    if design.strata is not None and _rarer_count(observed) < _FEWEST_FOR_A_WEIGHTED_SLOPE:
        line = line._replace(intercept=np.nan, slope=np.nan)
    refitted_logits = line.intercept + line.slope * logits
    deviance_saved = deviance(observed, logits, weights) - deviance(observed, refitted_logits, weights)

    if design.strata is None:
        intercept = _wald_estimate(line.intercept, line.intercept_error)
        slope = _wald_estimate(line.slope, line.slope_error)
        in_the_large = _wald_estimate(shift.intercept, shift.intercept_error)
        chi2 = deviance_saved
    else:
        replicates = _resampled_coefficients(every_logit, truth, rows, design)
        intercept = percentile_estimate(line.intercept, replicates.intercept)
        slope = percentile_estimate(line.slope, replicates.slope)
        in_the_large = percentile_estimate(shift.intercept, replicates.in_the_large)
        # Under sampling weights a likelihood ratio is not chi-square, so the test is Wald's, from the replicates.
        chi2 = _wald_chi2(line.intercept, line.slope, replicates)

    return _LogitStatistics(
        calibration_intercept=intercept,
        calibration_slope=slope,
        calibration_in_the_large=in_the_large,
        unreliability=Estimate((deviance_saved - 2) / len(rows)),
        unreliability_chi2=Estimate(chi2),
        unreliability_p=Estimate(float(np.exp(-chi2 / 2))),  # the chi-square tail at 2 degrees of freedom
        spiegelhalter_z=Estimate(_spiegelhalter_z(observed, probabilities[rows], weights)),
    )


def _rarer_count(truth: Floats) -> int:
    """The count of cases or of non-cases, whichever is smaller."""
    return int(min(truth.sum(), (1 - truth).sum()))


def _wald_estimate(value: float, standard_error: float) -> Estimate:
    return Estimate(value, low=value - Z_95 * standard_error, high=value + Z_95 * standard_error)


def _resampled_coefficients(logits: Floats, truth: Floats, rows: Array, design: Design) -> _Coefficients:
    """Refit each replicate, which is these `rows` under its own weights, and its unseen rows."""
    unseen = design.unseen(truth, scored=np.isfinite(logits))
    lines = []
    shifts = []
    for replicate, row_weights in enumerate(chain.from_iterable(design.replicate_weights(truth))):
        replicate_logits = np.concatenate([logits[rows], logits[unseen.like[replicate]]])
        replicate_truth = np.concatenate([truth[rows], unseen.truth[replicate]])
        replicate_weights = np.concatenate([row_weights[rows], unseen.weights[replicate]])
        lines.append(fit_line(replicate_logits, replicate_truth, replicate_weights))
        shifts.append(fit_intercept(replicate_logits, replicate_truth, replicate_weights))
    return _Coefficients(
        intercept=np.array([line.intercept for line in lines]),
        slope=np.array([line.slope for line in lines]),
        in_the_large=np.array([shift.intercept for shift in shifts]),
    )


def _wald_chi2(intercept: float, slope: float, replicates: _Coefficients) -> float:
    """The squared distance from an intercept of 0 and a slope of 1, measured by the replicates' covariance."""
    fitted = np.isfinite(replicates.intercept)
    if fitted.sum() <= 2:
        return np.nan
    lines = np.column_stack([replicates.intercept[fitted], replicates.slope[fitted]])
    covariance = np.cov(lines, rowvar=False)
    from_perfect = np.array([intercept, slope - 1])
    return float(from_perfect @ np.linalg.pinv(covariance) @ from_perfect)


def _spiegelhalter_z(truth: Floats, probabilities: Floats, weights: Floats) -> float:
    """Spiegelhalter's test: by how many standard errors the Brier score is above what true probabilities would give.

    Of 100 patients at a risk of 10%, 10 should be cases, give or take 3. If 19 are:

    >>> truth = (np.arange(100) < 19) * 1.0
    >>> round(_spiegelhalter_z(truth, probabilities=np.full(100, 0.1), weights=np.ones(100)), 2)
    3.0
    """
    # Being a case adds this much to a row's squared error.
    cost_of_a_case = 1 - 2 * probabilities
    excess = weights @ ((truth - probabilities) * cost_of_a_case)
    variance = weights**2 @ (cost_of_a_case**2 * probabilities * (1 - probabilities))
    return float(ratio(float(excess), float(np.sqrt(variance))))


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
    at the bottom, with fewer, is in no band. Here the top quarter has only cases, and the lowest has none:

    >>> truth = np.array([0.0, 0, 0, 1, 0, 0, 1, 1])
    >>> bands = risk_bands(truth, np.linspace(0.1, 0.8, 8), np.ones(8), percentiles=[25, 50, 75], fewest=1)
    >>> [(band.from_percentile, band.to_percentile, band.cases) for band in bands]
    [(25, 50, 1), (50, 100, 2)]
    """
    known = ~np.isnan(truth) & ~np.isnan(probabilities)
    if not known.any():
        return []
    truth = truth[known]
    probabilities = probabilities[known]
    weights = weights[known]
    edges = np.quantile(probabilities, np.array(percentiles) / 100, weights=weights, method="inverted_cdf")
    # A row in slot i lies between the percentiles bounds[i] and bounds[i + 1].
    slot = np.searchsorted(edges, probabilities)
    bounds = [0, *percentiles, 100]

    from_the_top = []
    top = len(bounds) - 1
    for bottom in reversed(np.unique(slot).tolist()):
        rows = (slot >= bottom) & (slot < top)
        if _rarer_count(truth[rows]) < fewest:
            continue
        band = RiskBand(
            from_percentile=0 if bottom == slot.min() else bounds[bottom],
            to_percentile=bounds[top],
            rows=int(rows.sum()),
            cases=int(truth[rows].sum()),
            predicted=float(np.average(probabilities[rows], weights=weights[rows])),
            observed=_observed_risk(truth[rows], weights[rows]),
        )
        from_the_top.append(band)
        top = bottom
    return from_the_top[::-1]


def _observed_risk(truth: Floats, weights: Floats) -> Estimate:
    """The share of cases, with Korn and Graubard's interval: Clopper-Pearson's at the effective number of rows."""
    share = float(np.average(truth, weights=weights))
    trials = effective_size(weights)
    low, high = clopper_pearson(share * trials, trials)
    cases = int(truth.sum())
    rows = Rows.of_two_counts(events=cases, others=len(truth) - cases, weighted=bool(np.ptp(weights) > 0))
    return Estimate(share, low, high, rows=rows)
