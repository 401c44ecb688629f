"""Choosing the score at which an encounter is flagged."""

import numpy as np
from scipy.special import expit, logit

from smartai.config import ThresholdPolicy
from smartai.errors import InputError
from smartai.metrics.ranking import Curve, curve
from smartai.metrics.rates import effective_size
from smartai.schema import Floats

# The SMART-AI paper's cut-off. The default policy never flags a lower calibrated risk.
LOWEST_RISK = 0.05
# Scores closer than this, as a share of their odds, differ by rounding alone, and no threshold goes between.
_SAME_SCORE = 1e-5
_CANDIDATES = 60
# The width of the blur, in standard deviations of the cases' scores, before it narrows with their number.
_BLUR = 0.3
_SMALLEST_ODDS = 1e-9


def _cuts(truth: Floats, scores: Floats, weights: Floats) -> Curve:
    """Every threshold worth trying, halfway between two scores so that rounding cannot change a flag."""
    values, true, false = curve(truth, scores, weights)
    gaps = -np.diff(values, append=-np.inf)
    distinct = gaps > _SAME_SCORE * np.minimum(np.abs(values), np.abs(1 - values))
    thresholds = np.r_[values[:-1] - gaps[:-1] / 2, values[-1] - abs(values[-1]) * _SAME_SCORE]
    return Curve(thresholds[distinct], true[distinct], false[distinct])


def _near_best_f1(cuts: Curve, truth: Floats, scores: Floats, weights: Floats) -> float:
    """Of the thresholds within about a standard error of the best F1, the best once every score is blurred.

    The very best threshold follows single rows, and on a weighted sample one row can stand for hundreds.
    """
    thresholds, true, false = cuts
    known = ~np.isnan(truth) & ~np.isnan(scores)
    truth, scores, weights = truth[known], scores[known], weights[known]
    f1 = 2 * true / (true + false + true[-1])
    cases = weights @ truth
    effective_cases = effective_size(weights[truth == 1])
    near = thresholds[f1 >= f1.max() - np.sqrt(f1.max() * (1 - f1.max()) / effective_cases)]
    on_logits = scores.min() >= 0 and scores.max() <= 1
    if on_logits:
        scores, near = (logit(np.clip(part, _SMALLEST_ODDS, 1 - _SMALLEST_ODDS)) for part in (scores, near))
    blur = _BLUR * scores[truth == 1].std() * truth.sum() ** -0.2
    if len(near) == 1 or not blur > _SAME_SCORE:
        return float(thresholds[np.argmax(f1)])
    candidates = np.linspace(near.min(), near.max(), _CANDIDATES)
    flagged = expit((scores - candidates[:, None]) / blur)
    best = candidates[np.argmax((flagged @ (weights * truth)) / (flagged @ weights + cases))]
    return float(expit(best) if on_logits else best)


def choose_threshold(policy: ThresholdPolicy, truth: Floats, scores: Floats, weights: Floats) -> float:
    if policy.policy == "off":
        return np.inf
    target = policy.value or 0.0
    if policy.policy == "fixed":
        return target
    cuts = _cuts(truth, scores, weights)
    if policy.policy == "f1":
        return _near_best_f1(cuts, truth, scores, weights)
    thresholds, true, false = cuts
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
        nearest = (
            (true / (true + false)).max() if policy.policy == "ppv" else 1000 * (true + false)[0] / (true + false)[-1]
        )
        raise InputError(
            f"No threshold meets the policy {policy.policy} = {target:g}; the nearest is {nearest:.3g}. "
            "Choose an easier target."
        )
    return float(thresholds[np.flatnonzero(allowed)[-1]])


def flag(scores: Floats, thresholds: Floats | float) -> Floats:
    """1 at or above the threshold, 0 below, and NaN with no score."""
    return np.where(np.isnan(scores), np.nan, scores >= thresholds)
