"""Choosing the score at which an encounter is flagged."""

import numpy as np

from smartai.config import ThresholdPolicy
from smartai.errors import InputError
from smartai.metrics.ranking import curve
from smartai.schema import Floats

# Scores closer than this, as a share of their odds, differ by rounding alone, and no threshold goes between.
_SAME_SCORE = 1e-5


def choose_threshold(policy: ThresholdPolicy, truth: Floats, scores: Floats, weights: Floats) -> float:
    """Halfway between the last score flagged and the next, so that rounding cannot change a flag."""
    if policy.policy == "off":
        return np.inf
    target = policy.value or 0.0
    if policy.policy == "fixed":
        return target
    values, true, false = curve(truth, scores, weights)
    gaps = -np.diff(values, append=-np.inf)
    cuts = gaps > _SAME_SCORE * np.minimum(np.abs(values), np.abs(1 - values))
    thresholds = np.r_[values[:-1] - gaps[:-1] / 2, values[-1] - abs(values[-1]) * _SAME_SCORE][cuts]
    true, false = true[cuts], false[cuts]
    sensitivity, specificity = true / true[-1], 1 - false / false[-1]
    if policy.policy == "youden":
        return float(thresholds[np.argmax(sensitivity + specificity)])
    if policy.policy == "balanced":
        return float(thresholds[np.argmin(np.abs(sensitivity - specificity))])
    if policy.policy == "sensitivity":
        return float(thresholds[np.argmax(sensitivity >= target - 1e-12)])
    if policy.policy == "ppv":
        allowed = true / (true + false) >= target
    else:
        allowed = 1000 * (true + false) / (true[-1] + false[-1]) <= target
    if not allowed.any():
        raise InputError(f"No threshold meets the policy {policy.policy} = {target:g}. Choose an easier target.")
    return float(thresholds[np.flatnonzero(allowed)[-1]])


def flag(scores: Floats, thresholds: Floats | float) -> Floats:
    """1 at or above the threshold, 0 below, and NaN with no score."""
    return np.where(np.isnan(scores), np.nan, scores >= thresholds)
