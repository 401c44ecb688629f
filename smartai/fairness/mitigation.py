"""Recalibration or thresholds for each subgroup. A group with few cases keeps the cohort's."""

from dataclasses import replace
from typing import Literal

import numpy as np

from smartai.calibration.calibrators import Calibrator, Method, fit_calibrator
from smartai.calibration.decision import FEWEST_CASES, Decision, Sample, fit_decision, fit_threshold, lowest_threshold
from smartai.calibration.thresholds import choose_threshold
from smartai.config import ThresholdPolicy

Mitigation = Literal["recalibrate", "thresholds"]
# A policy's target must be above 0, even where the cohort's threshold finds no case.
_LEAST_SENSITIVITY = 1e-9


def fit_mitigated(
    sample: Sample, method: Method | None, policy: ThresholdPolicy, mitigation: Mitigation | None
) -> Decision:
    """`recalibrate` refits each group under one threshold; `thresholds` gives each the cohort's sensitivity."""
    pooled = fit_decision(sample, method, policy)
    if mitigation is None or policy.policy == "off":
        return pooled
    lowest = lowest_threshold(policy, calibrated=method is not None)
    if mitigation == "recalibrate":
        return _with_group_calibrators(pooled, sample, policy, lowest)
    return _with_group_thresholds(pooled, sample, lowest)


def _large_groups(sample: Sample) -> dict[str, Sample]:
    """The rows of each group that has enough cases and non-cases for a fit of its own."""
    samples = {name: sample.take(sample.groups == name) for name in sorted(set(sample.groups))}
    return {name: own for name, own in samples.items() if own.rarer >= FEWEST_CASES}


def _logistic_calibrator(sample: Sample) -> Calibrator:
    return fit_calibrator("logistic", sample.scores, sample.truth, sample.weights)


def _with_group_calibrators(pooled: Decision, sample: Sample, policy: ThresholdPolicy, lowest: float) -> Decision:
    """The shared threshold is chosen again, on the risks that the groups' own calibrators give."""
    cohort_calibrator = pooled.calibrator or _logistic_calibrator(sample)
    peak_risks = cohort_calibrator(sample.peaks)
    calibrators = {}
    for name, own in _large_groups(sample).items():
        calibrators[name] = _logistic_calibrator(own)
        peak_risks[sample.groups == name] = calibrators[name](own.peaks)
    threshold = max(lowest, choose_threshold(policy, sample.truth, peak_risks, sample.weights))
    groups = {name: Decision(calibrator, threshold) for name, calibrator in calibrators.items()}
    return Decision(cohort_calibrator, threshold, groups)


def _with_group_thresholds(pooled: Decision, sample: Sample, lowest: float) -> Decision:
    _, flags = pooled.apply(sample.peaks)
    sensitivity = float(np.average(flags, weights=sample.weights * sample.truth))
    same_sensitivity = ThresholdPolicy(policy="sensitivity", value=max(sensitivity, _LEAST_SENSITIVITY))
    groups = {}
    for name, own in _large_groups(sample).items():
        threshold = fit_threshold(same_sensitivity, own, pooled.calibrator)
        groups[name] = replace(pooled, threshold=max(lowest, threshold))
    return replace(pooled, groups=groups)
