"""A label's calibrator and threshold together, fitted so that they can be reported on honestly."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from smartai.calibration.calibrators import Calibrator, Method, fit_calibrator
from smartai.calibration.thresholds import LOWEST_RISK, choose_threshold, flag
from smartai.config import ThresholdPolicy
from smartai.schema import Array, Floats

FEWEST_CASES = 10
FEWEST_FOR_ISOTONIC = 50
FOLDS = 5


class Sample(NamedTuple):
    """Rows with a known label and a score, for one label.

    `peaks` are the highest scores that the rows reach while their notes arrive. A live service alerts on those.
    """

    scores: Floats
    peaks: Floats
    truth: Floats
    weights: Floats
    patients: Array
    groups: Array

    def take(self, rows: Array) -> "Sample":
        return Sample._make(column[rows] for column in self)

    @property
    def rarer(self) -> int:
        """The count of cases or of non-cases, whichever is smaller."""
        return int(min(self.truth.sum(), (1 - self.truth).sum()))


@dataclass(frozen=True)
class Decision:
    """Without a calibrator, scores pass through. `groups` overrides both parts for some subgroups."""

    calibrator: Calibrator | None
    threshold: float
    groups: dict[str, "Decision"] = field(default_factory=dict)

    def apply(self, scores: Floats, groups: Array | None = None) -> tuple[Floats, Floats]:
        """Probabilities and flags."""
        probabilities = self.calibrator(scores) if self.calibrator else scores.copy()
        flags = flag(probabilities, self.threshold)
        for name, own in self.groups.items():
            rows = groups == name
            probabilities[rows], flags[rows] = own.apply(scores[rows])
        return probabilities, flags

    def cutoffs(self, groups: Array) -> Floats:
        """For rows in these groups, the raw score from which they are flagged."""
        cutoff = self.calibrator.inverse(self.threshold) if self.calibrator else self.threshold
        result = np.full(len(groups), cutoff)
        for name, own in self.groups.items():
            result[groups == name] = own.cutoffs(np.array([name]))[0]
        return result

    def outcome(self, scores: Floats, groups: Array) -> Floats:
        """Three rows: probabilities, flags and cutoffs."""
        return np.array([*self.apply(scores, groups), self.cutoffs(groups)])

    def to_json(self) -> dict[str, Any]:
        return {
            "calibrator": self.calibrator and asdict(self.calibrator),
            "threshold": self.threshold if np.isfinite(self.threshold) else None,
            "groups": {name: own.to_json() for name, own in self.groups.items()},
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Decision":
        return cls(
            stored["calibrator"] and Calibrator(**stored["calibrator"]),
            np.inf if stored["threshold"] is None else float(stored["threshold"]),
            {name: cls.from_json(own) for name, own in stored["groups"].items()},
        )


def lowest_threshold(policy: ThresholdPolicy, calibrated: bool) -> float:
    """The default policy stays at or above the lowest risk worth an alert."""
    return LOWEST_RISK if policy.policy == "f1" and calibrated else -np.inf


def fit_threshold(policy: ThresholdPolicy, sample: Sample, calibrator: Calibrator | None) -> float:
    """On what a live service would flag."""
    peaks = calibrator(sample.peaks) if calibrator else sample.peaks
    threshold = choose_threshold(policy, sample.truth, peaks, sample.weights)
    if calibrator or policy.policy != "f1":
        return max(threshold, lowest_threshold(policy, calibrator is not None))
    # Uncalibrated scores have that floor too, if a line can say where it lies.
    if peaks.min() < 0 or peaks.max() > 1:
        return threshold
    risk = fit_calibrator("logistic", sample.scores, sample.truth, sample.weights)
    return max(threshold, min(risk.inverse(LOWEST_RISK), 1.0))


def fit_decision(sample: Sample, method: Method | None, policy: ThresholdPolicy) -> Decision:
    calibrator = method and fit_calibrator(method, sample.scores, sample.truth, sample.weights)
    return Decision(calibrator, fit_threshold(policy, sample, calibrator))


def patient_folds(sample: Sample, count: int, seed: int = 0) -> Array:
    """A fold for each row, with patients kept whole, and both cases and heavy weights spread evenly."""
    patient = pd.factorize(sample.patients, sort=True)[0]
    is_case = np.bincount(patient, sample.truth) > 0
    weight = np.bincount(patient, sample.weights) / np.bincount(patient)
    order = np.lexsort((np.random.default_rng(seed).random(len(is_case)), weight, is_case))
    return np.asarray(np.argsort(order)[patient] % count)


class HeldOut(NamedTuple):
    """Each row's fold, and for each fold the decision that the other folds fitted."""

    folds: Array
    decisions: list[Decision]

    def outcome(self, scores: Floats, groups: Array) -> Floats:
        outcome = np.full((3, len(scores)), np.nan)
        for fold, decision in enumerate(self.decisions):
            rows = self.folds == fold
            outcome[:, rows] = decision.outcome(scores[rows], groups[rows])
        return outcome


def cross_fit(sample: Sample, fit: Callable[[Sample], Decision]) -> HeldOut | None:
    """None where the cases or the non-cases are all one patient's, and so cannot be held out."""
    folds = patient_folds(sample, FOLDS)
    others = [sample.take(folds != fold) for fold in range(FOLDS)]
    return HeldOut(folds, list(map(fit, others))) if all(part.rarer for part in others) else None
