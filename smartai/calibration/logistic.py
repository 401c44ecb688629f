"""Weighted logistic regression of outcomes on one column of log odds."""

from typing import NamedTuple

import numpy as np

from smartai.schema import Floats
from smartai.support.compiled import kernel

_MAX_STEPS = 60
_CONVERGED = 1e-9
_SINGULAR = 1e-13
# A step may raise the deviance by this share, which is rounding.
_ROUNDING = 1e-12


class Line(NamedTuple):
    """Log odds as `intercept + slope * logit`, with standard errors. All are NaN where no line fits best."""

    intercept: float
    slope: float
    intercept_error: float
    slope_error: float


class _Derivatives(NamedTuple):
    """The log likelihood's gradient, and its information matrix: [[intercept, cross], [cross, slope]]."""

    intercept_gradient: float
    slope_gradient: float
    intercept_information: float
    cross_information: float
    slope_information: float


@kernel
def deviance(truth: Floats, logits: Floats, weights: Floats) -> float:
    """Minus twice the log likelihood. One row at even odds gives 2 log 2:

    >>> round(deviance(truth=np.ones(1), logits=np.zeros(1), weights=np.ones(1)), 3)
    1.386
    """
    return float(2 * (weights * (np.logaddexp(0, logits) - truth * logits)).sum())


@kernel
def _derivatives(
    logits: Floats, truth: Floats, weights: Floats, intercept: float, slope: float, free_slope: bool
) -> _Derivatives:
    """The derivatives at one line. A case that is given even odds has an error of 1/2 and a variance of 1/4:

    >>> tuple(_derivatives(np.array([2.0]), np.ones(1), np.ones(1), intercept=0.0, slope=0.0, free_slope=True))
    (0.5, 1.0, 0.25, 0.5, 1.0)
    """
    fitted = 1 / (1 + np.exp(-intercept - slope * logits))
    errors = weights * (truth - fitted)
    variances = weights * fitted * (1 - fitted)
    intercept_information = variances.sum()
    # A fixed slope has no gradient and no cross term, so its step is 0. Its own term keeps the matrix invertible.
    return _Derivatives(
        intercept_gradient=errors.sum(),
        slope_gradient=(errors * logits).sum() if free_slope else 0.0,
        intercept_information=intercept_information,
        cross_information=(variances * logits).sum() if free_slope else 0.0,
        slope_information=(variances * logits**2).sum() if free_slope else intercept_information,
    )


@kernel
def _newton(logits: Floats, truth: Floats, weights: Floats, slope: float, free_slope: bool) -> Line:
    """Newton's method from an intercept of 0 and the given slope. A step that raises the deviance is halved.

    If half are cases at a logit of 0, and three quarters at 1, the line rises from 0 to log 3:

    >>> line = _newton(np.array([0.0, 1]), np.array([0.5, 0.75]), np.ones(2), slope=0.0, free_slope=True)
    >>> round(abs(line.intercept), 3), round(line.slope, 3)
    (0.0, 1.099)
    """
    intercept = 0.0
    loss = deviance(truth, slope * logits, weights)
    for _ in range(_MAX_STEPS):
        here = _derivatives(logits, truth, weights, intercept, slope, free_slope)
        determinant = here.intercept_information * here.slope_information - here.cross_information**2
        trace = here.intercept_information + here.slope_information
        if not determinant > _SINGULAR * trace**2:  # singular, or NaN
            break

        # The step is the inverse of the information matrix times the gradient.
        intercept_step = (
            here.slope_information * here.intercept_gradient - here.cross_information * here.slope_gradient
        ) / determinant
        slope_step = (
            here.intercept_information * here.slope_gradient - here.cross_information * here.intercept_gradient
        ) / determinant
        if max(abs(intercept_step), abs(slope_step)) < _CONVERGED:
            return Line(
                intercept=intercept + intercept_step,
                slope=slope + slope_step,
                intercept_error=np.sqrt(here.slope_information / determinant),
                slope_error=np.sqrt(here.intercept_information / determinant),
            )

        new_loss = loss
        for _ in range(_MAX_STEPS):
            new_loss = deviance(truth, intercept + intercept_step + (slope + slope_step) * logits, weights)
            if new_loss <= loss * (1 + _ROUNDING):
                break
            intercept_step /= 2
            slope_step /= 2
        intercept += intercept_step
        slope += slope_step
        loss = new_loss
    return Line(np.nan, np.nan, np.nan, np.nan)


def fit_line(logits: Floats, truth: Floats, weights: Floats) -> Line:
    return _newton(logits, truth, weights, slope=0.0, free_slope=True)


def fit_intercept(logits: Floats, truth: Floats, weights: Floats) -> Line:
    """The line with its slope held at 1. Its intercept is the shift that makes expected cases equal those observed."""
    return _newton(logits, truth, weights, slope=1.0, free_slope=False)._replace(slope_error=0.0)
