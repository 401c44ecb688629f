"""Fitting a run's calibration, and the cross-fitted scores that report on it."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from smartai.calibration.calibrators import Method
from smartai.calibration.decision import FEWEST_CASES, FEWEST_FOR_ISOTONIC, Decision, HeldOut, cross_fit
from smartai.calibration.stored import Calibration, CalibrationFacts
from smartai.config import ThresholdPolicy
from smartai.errors import InputError, quoted, suggestion
from smartai.fairness.groups import group_of
from smartai.fairness.mitigation import Mitigation, fit_mitigated
from smartai.screening import calibration_groups
from smartai.validation.cross_fitted import calibration_record
from smartai.validation.evaluation import Bias, audit_bias
from smartai.validation.runs import RunFolder
from smartai.validation.scored import Scored

_OFF = Decision(calibrator=None, threshold=np.inf)


class Refit(NamedTuple):
    """The cohort with cross-fitted scores and flags, and for each label that had enough cases, its decisions."""

    scored: Scored
    decisions: dict[str, Decision]
    held_out: dict[str, HeldOut]


def refit(
    scored: Scored, policies: dict[str, ThresholdPolicy], method: Method | None, mitigation: Mitigation | None
) -> Refit:
    """A label with too few cases is left as it was."""
    fairness = scored.settings.fairness
    groups = np.zeros(len(scored.raw))
    if mitigation:
        groups = group_of(scored.encounters, fairness.mitigate_by, fairness.age_bands)
    outcome = scored.outcome.copy()
    decisions = {}
    held_out = {}
    for column, label in enumerate(scored.labels):
        sample = scored.sample(label, groups)
        if sample.rarer < FEWEST_CASES:
            continue
        used: Method | None = "logistic" if method and sample.rarer < FEWEST_FOR_ISOTONIC else method
        fit = partial(fit_mitigated, method=used, policy=policies[label], mitigation=mitigation)
        try:
            decisions[label] = fit(sample)
            crossed = cross_fit(sample, fit)
        except InputError as error:
            raise InputError(f"{label}: {error}") from None
        if crossed is None:
            raise InputError(
                f"{label}: the cases are all one patient's, so none can be held out. Give more with --notes."
            )
        # Rows with no answer fitted nothing, and so keep the whole sample's decision.
        rows = scored.rows_with(label)
        outcome.column(column).put(decisions[label].outcome(scored.raw[:, column], groups))
        outcome.column(column).put(crossed.outcome(sample.scores, sample.groups), rows)
        folds = np.full(len(scored.raw), -1)
        folds[rows] = crossed.folds
        held_out[label] = HeldOut(folds, crossed.decisions)
    return Refit(scored.under(decisions).with_outcome(outcome), decisions, held_out)


def policies_of(scored: Scored) -> dict[str, ThresholdPolicy]:
    chosen = scored.settings.calibration
    for label in chosen.labels:
        if label not in scored.labels:
            remedy = suggestion(label, scored.labels)
            raise InputError(f"The model has no label {quoted(label)} to set a threshold for. {remedy}")
    return {label: chosen.labels.get(label, chosen.threshold) for label in scored.labels}


def _switched_off(scored: Scored, label: str) -> Scored:
    outcome = scored.outcome.copy()
    column = scored.labels.index(label)
    outcome.column(column).put(_OFF.outcome(scored.raw[:, column], np.zeros(len(scored.raw))))
    return replace(scored.with_outcome(outcome), thresholds=scored.thresholds | {label: _OFF.threshold})


def calibrate(run: RunFolder, scored: Scored, mitigation: Mitigation | None) -> Scored:
    """Fit and store the run's calibration. Returns the cross-fitted cohort."""
    settings = scored.settings
    policies = policies_of(scored)
    result, fitted, held_out = refit(scored, policies, settings.calibration.method, mitigation)
    cases = {label: scored.sample(label).rarer for label in scored.labels}
    if not fitted:
        counts = ", ".join(f"{label} has {count}" for label, count in cases.items())
        raise InputError(
            f"{scored.name}: calibration needs {FEWEST_CASES} cases, and {counts}. Give more with --notes."
        )

    decisions = run.bundle.uncalibrated.decisions | fitted
    for label in scored.labels:
        calibrator = decisions[label].calibrator
        too_few = f"{label}: not calibrated, as it has {cases[label]} cases and needs {FEWEST_CASES}."
        if calibrator is None and policies[label].policy == "off":
            decisions[label] = _OFF
            result = _switched_off(result, label).noting(too_few)
        elif calibrator is None:
            policies[label] = run.card.selection_policy
            result = result.noting(f"{too_few} It keeps the selection split's threshold.")
        elif calibrator.method != settings.calibration.method:
            result = result.noting(
                f"{label}: logistic, as it has {cases[label]} cases and isotonic needs {FEWEST_FOR_ISOTONIC}."
            )

    facts = CalibrationFacts(
        cohort=scored.name,
        encounters=int(scored.screened.sum()),
        policies=policies,
        mitigation=mitigation,
        replayed=scored.peaks is not None,
    )
    by = settings.fairness.mitigate_by if mitigation else None
    calibration = Calibration(decisions, by, settings.fairness.age_bands, facts)
    groups = calibration_groups(calibration, scored.encounters)
    run.save_calibration(calibration, calibration_record(scored, groups, held_out))
    return replace(result, description=run.bundle.description)


def try_mitigation(scored: Scored) -> tuple[Bias, Bias] | None:
    """If the settings ask for it, the audit without and with mitigation, both cross-fitted."""
    mitigation = scored.settings.fairness.mitigate
    if mitigation is None:
        return None
    policies = policies_of(scored) | scored.policies
    if mitigation == "recalibrate" and not scored.probabilities:
        raise InputError(f"{scored.name}: the scores are not probabilities. Use --mitigate thresholds.")
    method = scored.settings.calibration.method if scored.probabilities else None
    before = audit_bias(refit(scored, policies, method, None).scored)
    after = audit_bias(refit(scored, policies, method, mitigation).scored)
    return before, after
