"""Weighted logistic regression with a handful of coefficients."""

import numpy as np
from scipy.special import expit

from smartai.schema import Floats

_MAX_STEPS = 60


def deviance(truth: Floats, logits: Floats, weights: Floats) -> float:
    return float(2 * weights @ (np.logaddexp(0, logits) - truth * logits))


def fit_logistic(
    design: Floats, truth: Floats, weights: Floats, offset: Floats | float = 0.0, start: Floats | None = None
) -> tuple[Floats, Floats]:
    """The coefficients and their covariance, by Newton's method. NaN where they do not exist."""
    size = design.shape[1]
    coefficients = np.zeros(size) if start is None else start
    logits = design @ coefficients + offset
    loss = deviance(truth, logits, weights)
    for _ in range(_MAX_STEPS):
        fitted = expit(logits)
        information = design.T @ (design * (weights * fitted * (1 - fitted))[:, None])
        if not information.any() or np.linalg.cond(information) > 1e13:
            break
        step = np.linalg.solve(information, design.T @ (weights * (truth - fitted)))
        if np.abs(step).max() < 1e-9:
            return coefficients + step, np.linalg.inv(information).astype(float)
        for _ in range(_MAX_STEPS):
            logits = design @ (coefficients + step) + offset
            if (new_loss := deviance(truth, logits, weights)) <= loss * (1 + 1e-12):
                break
            step /= 2
        coefficients, loss = coefficients + step, new_loss
    return np.full(size, np.nan), np.full((size, size), np.nan)
