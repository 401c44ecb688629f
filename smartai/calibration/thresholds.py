"""Choosing the score at which an encounter is flagged."""

import numpy as np
from scipy.special import expit, logit

from smartai.config import ThresholdPolicy
from smartai.errors import InputError
from smartai.metrics.ranking import Curve, curve
from smartai.metrics.rates import effective_size
from smartai.schema import Array, Floats

# The SMART-AI paper's cut-off. The default policy never flags a lower calibrated risk.
LOWEST_RISK = 0.05
# Scores closer than this, as a share of their odds, differ by rounding alone, and no threshold goes between.
_SAME_SCORE = 1e-5
# A sensitivity this far under its target misses it by rounding alone.
_SAME_SENSITIVITY = 1e-12
# How many evenly spaced thresholds are tried on the blurred scores.
_CANDIDATES = 60
# The width of the blur, in standard deviations of the cases' scores, before it narrows with their number.
_BLUR = 0.3
_SMALLEST_ODDS = 1e-9


def choose_threshold(policy: ThresholdPolicy, truth: Floats, scores: Floats, weights: Floats) -> float:
    target = policy.value or 0.0
    if policy.policy == "off":
        return np.inf
    if policy.policy == "fixed":
        return target
    cuts = _cuts(truth, scores, weights)
    if policy.policy == "f1":
        return _near_best_f1(cuts, truth, scores, weights)

    sensitivity = cuts.true_positives / cuts.true_positives[-1]
    specificity = 1 - cuts.false_positives / cuts.false_positives[-1]
    alerts = cuts.true_positives + cuts.false_positives
    if policy.policy == "youden":
        return float(cuts.scores[np.argmax(sensitivity + specificity)])
    if policy.policy == "balanced":
        return float(cuts.scores[np.argmin(np.abs(sensitivity - specificity))])
    if policy.policy == "sensitivity":
        first_to_reach = np.argmax(sensitivity >= target - _SAME_SENSITIVITY)
        return float(cuts.scores[first_to_reach])
    if policy.policy == "ppv":
        ppv = cuts.true_positives / alerts
        return _lowest_allowed(cuts, policy, allowed=ppv >= target, nearest=ppv.max())
    alerts_per_1000 = 1000 * alerts / alerts[-1]
    return _lowest_allowed(cuts, policy, allowed=alerts_per_1000 <= target, nearest=alerts_per_1000[0])


def flag(scores: Floats, thresholds: Floats | float) -> Floats:
    """A flag is 1 at or above the threshold, 0 below it, and NaN with no score."""
    return np.where(np.isnan(scores), np.nan, scores >= thresholds)


def _cuts(truth: Floats, scores: Floats, weights: Floats) -> Curve:
    """A curve whose `scores` are every threshold worth trying, from the highest. The last flags every row.

    Each is halfway between two scores, so that rounding cannot change a flag:

    >>> _cuts(np.array([1.0, 0, 0]), np.array([0.9, 0.5, 0.1]), np.ones(3)).scores.round(6).tolist()
    [0.7, 0.3, 0.099999]
    """
    points = curve(truth, scores, weights)
    gap_to_next = -np.diff(points.scores, append=-np.inf)
    halfway = points.scores[:-1] - gap_to_next[:-1] / 2
    lowest = points.scores[-1]
    thresholds = np.append(halfway, lowest - abs(lowest) * _SAME_SCORE)
    from_0_or_1 = np.minimum(np.abs(points.scores), np.abs(1 - points.scores))
    distinct = gap_to_next > _SAME_SCORE * from_0_or_1
    return Curve(thresholds[distinct], points.true_positives[distinct], points.false_positives[distinct])


def _lowest_allowed(cuts: Curve, policy: ThresholdPolicy, allowed: Array, nearest: float) -> float:
    """`nearest` is the closest that any threshold comes to the policy's target, for when none is `allowed`."""
    if not allowed.any():
        raise InputError(
            f"No threshold meets the policy {policy.policy} = {policy.value:g}; the nearest is {nearest:.3g}. "
            "Choose an easier target."
        )
    return float(cuts.scores[allowed][-1])


def _near_best_f1(cuts: Curve, truth: Floats, scores: Floats, weights: Floats) -> float:
    """Of the thresholds within about a standard error of the best F1, the best once every score is blurred.

    The very best threshold follows single rows, and on a weighted sample one row can stand for hundreds.
    """
    known = ~np.isnan(truth) & ~np.isnan(scores)
    truth = truth[known]
    scores = scores[known]
    weights = weights[known]

    all_cases = cuts.true_positives[-1]
    f1 = 2 * cuts.true_positives / (cuts.true_positives + cuts.false_positives + all_cases)
    best_f1 = f1.max()
    standard_error = np.sqrt(best_f1 * (1 - best_f1) / effective_size(weights[truth == 1]))
    near_best = cuts.scores[f1 >= best_f1 - standard_error]

    # Probabilities crowd at 0 and 1, so they are blurred as log odds.
    are_probabilities = scores.min() >= 0 and scores.max() <= 1
    if are_probabilities:
        scores = _log_odds(scores)
        near_best = _log_odds(near_best)
    # As a kernel density's bandwidth does, the blur narrows with the fifth root of the count.
    blur = _BLUR * scores[truth == 1].std() * truth.sum() ** -0.2
    can_blur = blur > _SAME_SCORE
    if len(near_best) == 1 or not can_blur:
        return float(cuts.scores[np.argmax(f1)])

    candidates = np.linspace(near_best.min(), near_best.max(), _CANDIDATES)
    best = candidates[np.argmax(_blurred_f1(candidates, truth, scores, weights, blur))]
    return float(expit(best) if are_probabilities else best)


def _log_odds(probabilities: Floats) -> Floats:
    return np.asarray(logit(np.clip(probabilities, _SMALLEST_ODDS, 1 - _SMALLEST_ODDS)))


def _blurred_f1(thresholds: Floats, truth: Floats, scores: Floats, weights: Floats, blur: float) -> Floats:
    """The F1 at each threshold, where a row near it is partly flagged, along a logistic curve as wide as `blur`.

    A case at 1 and a non-case at 0 are told apart by any threshold between them. Once they are blurred, a threshold
    that touches either is worse than one in the middle:

    >>> truth = scores = np.array([1.0, 0])
    >>> _blurred_f1(np.array([0, 0.5, 1]), truth, scores, np.ones(2), blur=0.1).round(2).tolist()
    [0.8, 0.99, 0.67]
    """
    flagged = expit((scores - thresholds[:, None]) / blur)
    true_positives = flagged @ (weights * truth)
    alerts = flagged @ weights
    cases = weights @ truth
    return np.asarray(2 * true_positives / (alerts + cases))
