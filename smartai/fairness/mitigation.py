"""Recalibration or thresholds for each subgroup. A group with few cases keeps the cohort's."""

from dataclasses import replace
from typing import Literal

import numpy as np

from smartai.calibration.calibrators import Method
from smartai.calibration.decision import FEWEST_CASES, Decision, Sample, fit_decision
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
    if mitigation == "recalibrate":
        groups = {name: fit_decision(own, "logistic", ThresholdPolicy()) for name, own in samples.items()}
        pooled = fit_decision(sample, method or "logistic", ThresholdPolicy())
        probabilities, _ = replace(pooled, groups=groups).apply(sample.scores, sample.groups)
        threshold = choose_threshold(policy, sample.truth, probabilities, sample.weights)
        return Decision(pooled.calibrator, threshold, {n: replace(g, threshold=threshold) for n, g in groups.items()})
    sensitivity = np.average(pooled.apply(sample.scores)[1], weights=sample.weights * sample.truth)
    same = ThresholdPolicy(policy="sensitivity", value=max(float(sensitivity), 1e-9))
    groups = {
        name: replace(pooled, threshold=choose_threshold(same, own.truth, pooled.apply(own.scores)[0], own.weights))
        for name, own in samples.items()
    }
    return replace(pooled, groups=groups)
