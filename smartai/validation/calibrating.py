"""Fitting a run's calibration, and the cross-fitted scores that report on it."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from smartai.bundle import Calibration
from smartai.calibration.calibrators import Method
from smartai.calibration.decision import FEWEST_CASES, FEWEST_FOR_ISOTONIC, Decision, HeldOut, cross_fit
from smartai.config import ThresholdPolicy
from smartai.errors import InputError, suggestion
from smartai.fairness.groups import group_of
from smartai.fairness.mitigation import Mitigation, fit_mitigated
from smartai.screening import calibration_groups
from smartai.validation.cross_fitted import calibration_record
from smartai.validation.evaluation import Bias, audit_bias
from smartai.validation.runs import Run
from smartai.validation.scored import OUTCOME, Scored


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
    groups = (
        group_of(scored.encounters, fairness.mitigate_by, fairness.age_bands)
        if mitigation
        else np.zeros(len(scored.raw))
    )
    outcome, decisions, held_out = np.array([getattr(scored, part) for part in OUTCOME]), {}, {}
    for i, label in enumerate(scored.labels):
        rows, sample = scored.sample(label, groups)
        if sample.rarer < FEWEST_CASES:
            continue
        used: Method | None = "logistic" if method and sample.rarer < FEWEST_FOR_ISOTONIC else method
        fit = partial(fit_mitigated, method=used, policy=policies[label], mitigation=mitigation)
        try:
            decisions[label], crossed = fit(sample), cross_fit(sample, fit)
        except InputError as error:
            raise InputError(f"{label}: {error}") from None
        if crossed is None:
            raise InputError(
                f"{label}: the cases are all one patient's, so none can be held out. Give more with --notes."
            )
        outcome[:, :, i] = decisions[label].outcome(scored.raw[:, i], groups)
        outcome[:, rows, i] = crossed.outcome(sample.scores, sample.groups)
        folds = np.full(len(scored.raw), -1)
        folds[rows] = crossed.folds
        held_out[label] = crossed._replace(folds=folds)
    return Refit(scored.under(decisions).with_outcome(outcome), decisions, held_out)


def policies_of(scored: Scored) -> dict[str, ThresholdPolicy]:
    chosen = scored.settings.calibration
    for label in chosen.labels.keys() - set(scored.labels):
        raise InputError(f"The model has no label '{label}' to set a threshold for. {suggestion(label, scored.labels)}")
    return {label: chosen.labels.get(label, chosen.threshold) for label in scored.labels}


def calibrate(run: Run, scored: Scored, mitigation: Mitigation | None) -> Scored:
    """Fit and store the run's calibration. Returns the cross-fitted cohort."""
    settings, policies = scored.settings, policies_of(scored)
    result, fitted, held_out = refit(scored, policies, settings.calibration.method, mitigation)
    cases = {label: scored.sample(label)[1].rarer for label in scored.labels}
    if not fitted:
        counts = ", ".join(f"{label} has {count}" for label, count in cases.items())
        raise InputError(
            f"{scored.name}: calibration needs {FEWEST_CASES} cases, and {counts}. Give more with --notes."
        )
    decisions, remarks = dict(run.bundle.uncalibrated.decisions), []
    for i, label in enumerate(scored.labels):
        decisions[label] = fitted.get(label, decisions[label])
        calibrator = decisions[label].calibrator
        if calibrator is None:
            remarks.append(f"{label}: not calibrated, as it has {cases[label]} cases and needs {FEWEST_CASES}.")
            if policies[label].policy == "off":
                decisions[label], result.thresholds[label] = Decision(None, np.inf), np.inf
                result.flags[:, i], result.cutoffs[:, i] = result.flags[:, i] * 0, np.inf
            else:
                remarks[-1] += " It keeps the selection split's threshold."
                policies[label] = run.card.selection_policy
        elif calibrator.method != settings.calibration.method:
            remarks.append(
                f"{label}: logistic, as it has {cases[label]} cases and isotonic needs {FEWEST_FOR_ISOTONIC}."
            )
    facts = {
        "cohort": scored.name,
        "encounters": int(scored.screened.sum()),
        "policies": {label: policy.model_dump() for label, policy in policies.items()},
        "mitigation": mitigation,
        "replayed": scored.peaks is not None,
    }
    by = settings.fairness.mitigate_by if mitigation else None
    calibration = Calibration(decisions, by, settings.fairness.age_bands, facts)
    groups = calibration_groups(calibration, scored.encounters)
    run.save_calibration(calibration, calibration_record(scored, groups, held_out))
    return replace(result, description=run.bundle.description).noting(*remarks)


def try_mitigation(scored: Scored) -> tuple[Bias, Bias] | None:
    """If the settings ask for it, the audit without and with mitigation, both cross-fitted."""
    if (mitigation := scored.settings.fairness.mitigate) is None:
        return None
    policies = policies_of(scored) | scored.policies
    if mitigation == "recalibrate" and not scored.probabilities:
        raise InputError(f"{scored.name}: the scores are not probabilities. Use --mitigate thresholds.")
    method = scored.settings.calibration.method if scored.probabilities else None
    before, after = (audit_bias(refit(scored, policies, method, kind).scored) for kind in (None, mitigation))
    return before, after
