"""A label's calibrator and threshold together, fitted so that they can be reported on honestly."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from smartai.calibration.calibrators import Calibrator, Method, fit_calibrator
from smartai.calibration.thresholds import LOWEST_RISK, choose_threshold, flag
from smartai.config import ThresholdPolicy
from smartai.metrics.folds import stratified_patient_folds
from smartai.schema import Array, Floats
from smartai.support.data_files import JsonObject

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


class Outcome(NamedTuple):
    """What decisions make of raw scores: final scores, flags, and the raw score from which each row is flagged.

    The three arrays have the same shape, which is a row for each encounter, with or without a column for each label.
    """

    scores: Floats
    flags: Floats
    cutoffs: Floats

    @classmethod
    def blank(cls, shape: tuple[int, ...]) -> "Outcome":
        return cls(np.full(shape, np.nan), np.full(shape, np.nan), np.full(shape, np.nan))

    def copy(self) -> "Outcome":
        return Outcome(self.scores.copy(), self.flags.copy(), self.cutoffs.copy())

    def column(self, label: int) -> "Outcome":
        """A view of one label, through which it can be written."""
        return Outcome(self.scores[:, label], self.flags[:, label], self.cutoffs[:, label])

    def put(self, values: "Outcome", rows: Array | slice = slice(None)) -> None:
        self.scores[rows] = values.scores
        self.flags[rows] = values.flags
        self.cutoffs[rows] = values.cutoffs


class _StoredDecision(BaseModel):
    """JSON has no infinity, so a label that is switched off has no threshold."""

    calibrator: Calibrator | None
    threshold: float | None
    groups: dict[str, JsonObject]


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

    def outcome(self, scores: Floats, groups: Array) -> Outcome:
        probabilities, flags = self.apply(scores, groups)
        return Outcome(probabilities, flags, self.cutoffs(groups))

    def to_json(self) -> JsonObject:
        stored = _StoredDecision(
            calibrator=self.calibrator,
            threshold=self.threshold if np.isfinite(self.threshold) else None,
            groups={name: own.to_json() for name, own in self.groups.items()},
        )
        return stored.model_dump()

    @classmethod
    def from_json(cls, content: JsonObject) -> "Decision":
        stored = _StoredDecision.model_validate(content)
        return cls(
            calibrator=stored.calibrator,
            threshold=np.inf if stored.threshold is None else stored.threshold,
            groups={name: cls.from_json(own) for name, own in stored.groups.items()},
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
    calibrator = fit_calibrator(method, sample.scores, sample.truth, sample.weights) if method else None
    return Decision(calibrator, fit_threshold(policy, sample, calibrator))


class HeldOut(NamedTuple):
    """Each row's fold, and for each fold the decision that the other folds fitted."""

    folds: Array
    decisions: list[Decision]

    def outcome(self, scores: Floats, groups: Array) -> Outcome:
        outcome = Outcome.blank(scores.shape)
        for fold, decision in enumerate(self.decisions):
            rows = self.folds == fold
            outcome.put(decision.outcome(scores[rows], groups[rows]), rows)
        return outcome


def cross_fit(sample: Sample, fit: Callable[[Sample], Decision]) -> HeldOut | None:
    """None where the cases or the non-cases are all one patient's, and so cannot be held out."""
    folds = stratified_patient_folds(sample.patients, sample.truth[:, None], FOLDS, seed=0, weights=sample.weights)
    without_each_fold = [sample.take(folds != fold) for fold in range(FOLDS)]
    if not all(part.rarer for part in without_each_fold):
        return None
    return HeldOut(folds, [fit(part) for part in without_each_fold])
