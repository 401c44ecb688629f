"""Weighted logistic regression of outcomes on one column of log odds."""

from typing import NamedTuple

import numpy as np

from smartai.schema import Floats
from smartai.support.compiled import kernel

_MAX_STEPS = 60
_CONVERGED = 1e-9
_SINGULAR = 1e-13


class Line(NamedTuple):
    """Log odds as `intercept + slope * logit`, with standard errors. All are NaN where no line fits best."""

    intercept: float
    slope: float
    intercept_error: float
    slope_error: float


@kernel
def deviance(truth: Floats, logits: Floats, weights: Floats) -> float:
    return float(2 * (weights * (np.logaddexp(0, logits) - truth * logits)).sum())


@kernel
def _newton(
    logits: Floats, truth: Floats, weights: Floats, slope: float, free_slope: bool
) -> tuple[float, float, float, float]:
    """Newton's method from an intercept of 0 and the given slope. A step that raises the deviance is halved."""
    intercept = 0.0
    loss = deviance(truth, slope * logits, weights)
    for _ in range(_MAX_STEPS):
        fitted = 1 / (1 + np.exp(-intercept - slope * logits))
        errors = weights * (truth - fitted)
        variances = weights * fitted * (1 - fitted)
        # The information matrix is [[first, cross], [cross, second]]. A fixed slope has no gradient and no cross term.
        first = variances.sum()
        cross, second, slope_gradient = 0.0, first, 0.0
        if free_slope:
            cross = (variances * logits).sum()
            second = (variances * logits**2).sum()
            slope_gradient = (errors * logits).sum()
        determinant = first * second - cross**2
        if not determinant > _SINGULAR * (first + second) ** 2:
            break
        intercept_step = (second * errors.sum() - cross * slope_gradient) / determinant
        slope_step = (first * slope_gradient - cross * errors.sum()) / determinant
        if max(abs(intercept_step), abs(slope_step)) < _CONVERGED:
            spread = np.sqrt(second / determinant), np.sqrt(first / determinant)
            return intercept + intercept_step, slope + slope_step, spread[0], spread[1]
        new_loss = loss
        for _ in range(_MAX_STEPS):
            new_loss = deviance(truth, intercept + intercept_step + (slope + slope_step) * logits, weights)
            if new_loss <= loss * (1 + 1e-12):
                break
            intercept_step /= 2
            slope_step /= 2
        intercept += intercept_step
        slope += slope_step
        loss = new_loss
    return np.nan, np.nan, np.nan, np.nan


def fit_line(logits: Floats, truth: Floats, weights: Floats) -> Line:
    return Line(*_newton(logits, truth, weights, 0.0, True))


def fit_intercept(logits: Floats, truth: Floats, weights: Floats) -> Line:
    """With the slope held at 1: the shift in log odds that makes the expected cases equal those observed."""
    return Line(*_newton(logits, truth, weights, 1.0, False))._replace(slope_error=0.0)
