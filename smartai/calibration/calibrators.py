"""Maps from a model's score to a probability. Each rises strictly, and never gives 0, 1 or NaN."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import expit, logit

from smartai.calibration.logistic import fit_intercept, fit_line
from smartai.schema import Floats

Method = Literal["isotonic", "logistic"]
_LARGEST_LOGIT = 30.0
_LEAST_SLOPE = 1e-3


@dataclass(frozen=True)
class Calibrator:
    """A line through knots, from logit to logit, continued beyond them at `tail_slope`."""

    method: Method
    inputs: list[float]
    outputs: list[float]
    tail_slope: float

    def __call__(self, scores: Floats) -> Floats:
        logits = _logits(scores)
        beyond = logits - np.clip(logits, self.inputs[0], self.inputs[-1])
        mapped = np.interp(logits, self.inputs, self.outputs) + self.tail_slope * beyond
        # Extreme values are squeezed rather than cut, which would tie them.
        excess = np.maximum(np.abs(mapped) - _LARGEST_LOGIT / 2, 0)
        squeezed = excess / (1 + excess / (_LARGEST_LOGIT / 2))
        return np.asarray(expit(mapped - np.sign(mapped) * (excess - squeezed)))

    def inverse(self, probability: float) -> float:
        """The lowest score that reaches a probability, by bisection; infinite if none does."""
        low, high = -700.0, 37.0
        if self(np.ones(1))[0] < probability:
            return np.inf
        for _ in range(60):
            middle = (low + high) / 2
            low, high = (low, middle) if self(expit(np.array([middle])))[0] >= probability else (middle, high)
        return float(expit(high))


def _logits(scores: Floats) -> Floats:
    return np.asarray(logit(np.clip(scores, 1e-300, 1 - 1e-16)))


def _logistic(logits: Floats, truth: Floats, weights: Floats) -> Calibrator:
    # Platt's softened targets keep the fit finite when the scores separate the classes.
    cases, others = weights @ truth, weights @ (1 - truth)
    targets = np.where(truth == 1, (cases + 1) / (cases + 2), 1 / (others + 2))
    intercept, slope, *_ = fit_line(logits, targets, weights)
    if not slope >= _LEAST_SLOPE:
        slope = _LEAST_SLOPE
        intercept = fit_intercept(slope * logits, targets, weights).intercept
    return Calibrator("logistic", [0.0], [float(intercept)], float(slope))


def _isotonic(logits: Floats, truth: Floats, weights: Floats, tail_slope: float) -> Calibrator:
    """Centred isotonic regression: one knot for each pooled block, joined by lines so that ranking is kept."""
    from scipy.optimize import isotonic_regression

    values, tie = np.unique(logits, return_inverse=True)
    weight, cases = np.bincount(tie, weights), np.bincount(tie, weights * truth)
    starts = isotonic_regression(cases / weight, weights=weight).blocks[:-1]
    sums = [np.add.reduceat(part, starts) for part in (weight, cases, weight * values)]
    blocks: list[Floats] = []

    def rate(block: Floats) -> float:
        # Half a row of the missing kind keeps a pure block off 0 and 1.
        total, positive, _ = block
        return float(np.clip(positive / total, 0.5 / (total + 1), 1 - 0.5 / (total + 1)))

    for block in np.column_stack(sums):
        while blocks and rate(block) <= rate(blocks[-1]) * (1 + 1e-9):
            block = block + blocks.pop()
        blocks.append(block)
    inputs = [float(block[2] / block[0]) for block in blocks]
    return Calibrator("isotonic", inputs, [float(logit(rate(block))) for block in blocks], tail_slope)


def fit_calibrator(method: Method, scores: Floats, truth: Floats, weights: Floats) -> Calibrator:
    # Both methods imagine a row or so of each kind. It weighs what the lighter kind's rows do: one as heavy as a
    # review's unflagged charts would add hundreds of cases that nobody saw.
    row_weight = min(weights[truth == kind].mean() for kind in np.unique(truth))
    logits, weights = _logits(scores), weights / row_weight
    line = _logistic(logits, truth, weights)
    fitted = line if method == "logistic" else _isotonic(logits, truth, weights, line.tail_slope)
    # Those rows, and the lines between isotonic knots, move the mean risk off the share of cases. Shift it back.
    shift = np.nan_to_num(fit_intercept(_logits(fitted(scores)), truth, weights).intercept)
    return replace(fitted, outputs=[float(output + shift) for output in fitted.outputs])
