"""Recalibration or thresholds for each subgroup. A group with few cases keeps the cohort's."""

from dataclasses import replace
from typing import Literal

import numpy as np

from smartai.calibration.calibrators import Method, fit_calibrator
from smartai.calibration.decision import FEWEST_CASES, Decision, Sample, fit_decision, fit_threshold, lowest_threshold
from smartai.calibration.thresholds import choose_threshold
from smartai.config import ThresholdPolicy

Mitigation = Literal["recalibrate", "thresholds"]


def fit_mitigated(
    sample: Sample, method: Method | None, policy: ThresholdPolicy, mitigation: Mitigation | None
) -> Decision:
    """`recalibrate` refits each group under one threshold; `thresholds` gives each the cohort's sensitivity."""
    pooled = fit_decision(sample, method, policy)
    if mitigation is None or policy.policy == "off":
        return pooled
    samples = {name: sample.take(sample.groups == name) for name in sorted(set(sample.groups))}
    samples = {name: own for name, own in samples.items() if own.rarer >= FEWEST_CASES}
    lowest = lowest_threshold(policy, calibrated=method is not None)
    if mitigation == "recalibrate":
        calibrator = pooled.calibrator or fit_calibrator("logistic", sample.scores, sample.truth, sample.weights)
        own_calibrators = {
            name: fit_calibrator("logistic", own.scores, own.truth, own.weights) for name, own in samples.items()
        }
        peaks = calibrator(sample.peaks)
        for name, own_calibrator in own_calibrators.items():
            peaks[sample.groups == name] = own_calibrator(samples[name].peaks)
        threshold = max(lowest, choose_threshold(policy, sample.truth, peaks, sample.weights))
        return Decision(
            calibrator, threshold, {name: Decision(own, threshold) for name, own in own_calibrators.items()}
        )
    sensitivity = np.average(pooled.apply(sample.peaks)[1], weights=sample.weights * sample.truth)
    same = ThresholdPolicy(policy="sensitivity", value=max(float(sensitivity), 1e-9))
    groups = {
        name: replace(pooled, threshold=max(lowest, fit_threshold(same, own, pooled.calibrator)))
        for name, own in samples.items()
    }
    return replace(pooled, groups=groups)
