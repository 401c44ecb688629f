"""Maps from a model's score to a probability. Each rises strictly, and never gives 0, 1 or NaN."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import expit, logit

from smartai.calibration.logistic import fit_intercept, fit_line
from smartai.schema import Floats

Method = Literal["isotonic", "logistic"]
# Log odds further from 0 than this are squeezed, so that they never reach twice as far.
_SQUEEZED_FROM = 15.0
_LEAST_SLOPE = 1e-3
# Between these logits lie all the scores that a float can tell from 0 and 1.
_LOWEST_LOGIT = -700.0
_HIGHEST_LOGIT = 37.0
_BISECTIONS = 60
# Risks that differ by a smaller share than this differ by rounding alone.
_SAME_RISK = 1e-9


@dataclass(frozen=True)
class Calibrator:
    """A line through knots, from logit to logit, continued beyond them at `tail_slope`.

    With one knot it is a straight line. This one takes the square root of the odds, so 9 to 1 becomes 3 to 1:

    >>> calibrator = Calibrator("logistic", inputs=[0.0], outputs=[0.0], tail_slope=0.5)
    >>> calibrator(np.array([0.1, 0.5, 0.9])).round(2).tolist()
    [0.25, 0.5, 0.75]
    """

    method: Method
    inputs: list[float]
    outputs: list[float]
    tail_slope: float

    def __call__(self, scores: Floats) -> Floats:
        logits = _logits(scores)
        beyond_knots = logits - np.clip(logits, self.inputs[0], self.inputs[-1])
        mapped = np.interp(logits, self.inputs, self.outputs) + self.tail_slope * beyond_knots
        return np.asarray(expit(_squeezed(mapped)))

    def inverse(self, probability: float) -> float:
        """The lowest score that reaches a probability, found by bisection. It is infinite if none does."""
        if self._of_score(1.0) < probability:
            return np.inf
        low = _LOWEST_LOGIT
        high = _HIGHEST_LOGIT
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            if self._of_score(expit(middle)) >= probability:
                high = middle
            else:
                low = middle
        return float(expit(high))

    def _of_score(self, score: float) -> float:
        return float(self(np.array([score])).item())


def _logits(scores: Floats) -> Floats:
    return np.asarray(logit(np.clip(scores, 1e-300, 1 - 1e-16)))


def _squeezed(logits: Floats) -> Floats:
    """Extreme values are squeezed rather than cut, which would tie them.

    >>> _squeezed(np.array([-30.0, 15, 30, 1000])).round(1).tolist()
    [-22.5, 15.0, 22.5, 29.8]
    """
    excess = np.maximum(np.abs(logits) - _SQUEEZED_FROM, 0)
    kept = excess / (1 + excess / _SQUEEZED_FROM)
    return np.asarray(logits - np.sign(logits) * (excess - kept))


def _fit_logistic(logits: Floats, truth: Floats, weights: Floats) -> Calibrator:
    """Platt scaling. His softened targets keep the fit finite when the scores separate the classes."""
    cases = weights @ truth
    non_cases = weights @ (1 - truth)
    targets = np.where(truth == 1, (cases + 1) / (cases + 2), 1 / (non_cases + 2))
    line = fit_line(logits, targets, weights)
    if line.slope >= _LEAST_SLOPE:
        return Calibrator("logistic", inputs=[0.0], outputs=[line.intercept], tail_slope=line.slope)
    # The best line falls, is flat or does not exist. One that barely rises keeps the ranking.
    intercept = fit_intercept(_LEAST_SLOPE * logits, targets, weights).intercept
    return Calibrator("logistic", inputs=[0.0], outputs=[intercept], tail_slope=_LEAST_SLOPE)


class _Block(NamedTuple):
    """Weighted sums over neighbouring scores that are given one risk."""

    weight: float
    cases: float
    logit_sum: float

    @property
    def mean_logit(self) -> float:
        return float(self.logit_sum / self.weight)

    @property
    def risk(self) -> float:
        """The share of cases. Half a row of the missing kind keeps a pure block off 0 and 1."""
        half_a_row = 0.5 / (self.weight + 1)
        return float(np.clip(self.cases / self.weight, half_a_row, 1 - half_a_row))

    def joined(self, other: "_Block") -> "_Block":
        return _Block(self.weight + other.weight, self.cases + other.cases, self.logit_sum + other.logit_sum)


def _isotonic_blocks(logits: Floats, truth: Floats, weights: Floats) -> list[_Block]:
    """Pool neighbouring scores until the risk rises strictly from each block to the next (pool adjacent violators).

    Here the second and third scores are out of order, so they share a block:

    >>> blocks = _isotonic_blocks(np.arange(4.0), truth=np.array([0.0, 1, 0, 1]), weights=np.ones(4))
    >>> [(block.mean_logit, block.risk) for block in blocks]
    [(0.0, 0.25), (1.5, 0.5), (3.0, 0.75)]
    """
    from scipy.optimize import isotonic_regression

    distinct_logits, tie = np.unique(logits, return_inverse=True)
    tie_weights = np.bincount(tie, weights)
    tie_cases = np.bincount(tie, weights * truth)
    starts = isotonic_regression(tie_cases / tie_weights, weights=tie_weights).blocks[:-1]
    block_weights = np.add.reduceat(tie_weights, starts)
    block_cases = np.add.reduceat(tie_cases, starts)
    block_logit_sums = np.add.reduceat(tie_weights * distinct_logits, starts)

    # Keeping pure blocks off 0 and 1 can put them out of order, so they are pooled once more.
    blocks: list[_Block] = []
    for block in map(_Block, block_weights, block_cases, block_logit_sums):
        while blocks and block.risk <= blocks[-1].risk * (1 + _SAME_RISK):
            block = block.joined(blocks.pop())
        blocks.append(block)
    return blocks


def _fit_isotonic(logits: Floats, truth: Floats, weights: Floats, tail_slope: float) -> Calibrator:
    """Centred isotonic regression: one knot for each pooled block, joined by lines so that ranking is kept."""
    blocks = _isotonic_blocks(logits, truth, weights)
    return Calibrator(
        "isotonic",
        inputs=[block.mean_logit for block in blocks],
        outputs=[float(logit(block.risk)) for block in blocks],
        tail_slope=tail_slope,
    )


def fit_calibrator(method: Method, scores: Floats, truth: Floats, weights: Floats) -> Calibrator:
    """A calibrator whose mean risk on these rows is their weighted share of cases."""
    # Both methods imagine a row or so of each kind. It weighs what the lighter kind's rows do: one as heavy as a
    # review's unflagged charts would add hundreds of cases that nobody saw.
    imagined_row_weight = min(weights[truth == kind].mean() for kind in np.unique(truth))
    weights = weights / imagined_row_weight
    logits = _logits(scores)
    calibrator = _fit_logistic(logits, truth, weights)
    if method != "logistic":
        calibrator = _fit_isotonic(logits, truth, weights, tail_slope=calibrator.tail_slope)
    # Those rows, and the lines between isotonic knots, move the mean risk off the share of cases. Shift it back.
    shift = np.nan_to_num(fit_intercept(_logits(calibrator(scores)), truth, weights).intercept)
    return replace(calibrator, outputs=[float(output + shift) for output in calibrator.outputs])
