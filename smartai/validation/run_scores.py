"""A run's scores, on its own validation cohort or on new tables."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from smartai.bundle import Calibration
from smartai.cohort.cohort import Cohort
from smartai.cohort.sheet import Sheet
from smartai.config import Settings, ThresholdPolicy
from smartai.errors import InputError
from smartai.schema import SYNTHETIC_NOTICE, Floats
from smartai.screening import Screener, calibration_groups
from smartai.validation.runs import KEY, SPLIT, Run, encounter_keys, values_of
from smartai.validation.scored import OUTCOME, Scored, known_truth


def _outcome(calibration: Calibration, raw: Floats, encounters: Sheet) -> Floats:
    groups = calibration_groups(calibration, encounters)
    return np.stack([d.outcome(raw[:, i], groups) for i, d in enumerate(calibration.decisions.values())], axis=-1)


def raw_of_run(run: Run, settings: Settings, new_data: bool, folds: bool = False) -> Scored:
    """The run's validation cohort, its folds, or the tables in `settings`, with the selection split's thresholds."""
    labels, notices, cohort = run.card.labels, [SYNTHETIC_NOTICE] * run.card.synthetic, None
    if new_data:
        screener = Screener.load(run.bundle, settings)
        cohort = screener.read(settings.notes, settings.encounters, labels)
        encounters = replace(cohort.encounters, frame=cohort.encounters.frame.assign(**{KEY: encounter_keys(cohort)}))
        cohort, weak = replace(cohort, encounters=encounters), settings.weak_labels is not None
        if run.has_predictions:
            fitted = np.isin(run.splits_of(cohort), ["training", "selection"])
            if fitted.all():
                raise InputError(f"{encounters.name}: the model was fitted on all these encounters. Give others.")
            if fitted.any():
                notices.append(f"{fitted.sum():,} encounters that the model was fitted on are left out.")
                cohort = cohort.take(np.flatnonzero(~fitted))
        else:
            notices.append("The bundle came without its run, so overlap with the rows that fitted it is unchecked.")
        encounters = cohort.encounters
        truth, raw = known_truth(encounters, labels, settings), screener.raw_scores(cohort)
    else:
        validation = np.flatnonzero(run.predictions.frame[SPLIT] == "validation")
        encounters = run.out_of_fold if folds else run.predictions.take(validation)
        truth, raw = values_of(encounters.frame, "truth", labels), values_of(encounters.frame, "raw", labels)
        weak = run.card.weak_labels or settings.weak_labels is not None
        truth = known_truth(encounters, labels, settings) if weak != run.card.weak_labels else truth
        if (overlap := run.card.training.get("patients_in_both")) and not folds:
            notices.append(f"{overlap:,} patients of the validation cohort also have an earlier, fitted encounter.")
    if weak:
        notices.append("The labels are weak ones, from ICD codes, so every figure measures agreement with coding.")
    outcome = _outcome(run.bundle.uncalibrated, raw, encounters)
    name = f"{run.name} on {Path(encounters.name).name if new_data else 'its validation cohort'}"
    scored = Scored(name, encounters, labels, truth, raw, raw, raw, raw, settings, run.card.thresholds, cohort=cohort)
    return scored.with_outcome(outcome).noting(*notices)


def of_run(run: Run, settings: Settings, new_data: bool) -> Scored:
    """The same under the run's calibration. Rows that fitted it get their cross-fitted scores and flags."""
    scored, calibration = raw_of_run(run, settings, new_data), run.bundle.calibration
    if calibration is None:
        return scored.noting("Scores are uncalibrated, and thresholds come from the selection split.")
    outcome, notices = _outcome(calibration, scored.raw, scored.encounters), []
    if (held_out := run.cross_fitted()) is not None:
        source = pd.Index(held_out[KEY]).get_indexer(scored.encounters.frame[KEY])
        rows = np.flatnonzero(source >= 0)
        outcome[:, rows] = [values_of(held_out, part, scored.labels)[source[rows]] for part in OUTCOME]
        if len(rows):
            notices.append("Rows that fitted the calibration are reported under five-fold cross-fitting by patient.")
    calibrated = tuple(label for label, decision in calibration.decisions.items() if decision.calibrator)
    notices += [f"{label}: too few cases to calibrate." for label in scored.labels if label not in calibrated]
    thresholds = {label: decision.threshold for label, decision in calibration.decisions.items()}
    policies = {label: ThresholdPolicy(**policy) for label, policy in calibration.facts["policies"].items()}
    return (
        replace(scored, thresholds=thresholds, policies=policies, calibrated=calibrated)
        .with_outcome(outcome)
        .noting(*notices)
    )


@dataclass(frozen=True)
class RunNotes:
    """The notes behind a scored cohort, row for row, read when first needed. A run's own must not have changed."""

    run: Run
    scored: Scored

    @cached_property
    def screener(self) -> Screener:
        settings = self.scored.settings
        return Screener.load(self.run.bundle, settings if self.scored.cohort else self.run.source_settings(settings))

    @cached_property
    def every_version(self) -> Cohort:
        settings, encounters = self.screener.settings, self.scored.encounters.frame
        whole = self.screener.read(settings.notes, settings.encounters, every_version=True)
        rows = pd.Index(whole.ids).get_indexer(encounters["encounter_id"])
        cohort = whole.take(rows) if (rows >= 0).all() and (np.diff(rows) > 0).all() else None
        if cohort is None or (encounter_keys(cohort.latest_versions()) != encounters[KEY]).any():
            raise InputError(f"{settings.notes}: has changed since the run was trained. Name it with --notes.")
        return cohort

    @property
    def latest(self) -> Cohort:
        return self.scored.cohort or self.every_version.latest_versions()
