"""A run's scores, on its own validation cohort or on new tables."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from smartai.bundle import Calibration
from smartai.cohort.cohort import Cohort
from smartai.cohort.sheet import Sheet
from smartai.config import Settings, ThresholdPolicy
from smartai.errors import InputError
from smartai.schema import SYNTHETIC_NOTICE, Floats
from smartai.screening import Screener, calibration_groups, in_their_own_time
from smartai.tasks import task_named
from smartai.validation.cross_fitted import held_out_outcome
from smartai.validation.notices import Notice
from smartai.validation.overlap import SPLIT, has_text_prints, with_identities
from smartai.validation.runs import Run, values_of
from smartai.validation.scored import Scored, known_truth


def outcome_under(calibration: Calibration, raw: Floats, encounters: Sheet) -> Floats:
    groups = calibration_groups(calibration, encounters)
    return np.stack([d.outcome(raw[:, i], groups) for i, d in enumerate(calibration.decisions.values())], axis=-1)


def _uncalibrated(run: Run, settings: Settings, encounters: Sheet, truth: Floats, raw: Floats, on: str) -> Scored:
    scores, flags, cutoffs = outcome_under(run.bundle.uncalibrated, raw, encounters)
    scored = Scored(
        name=f"{run.name} on {on}",
        description=run.bundle.description,
        encounters=encounters,
        labels=run.card.labels,
        truth=truth,
        raw=raw,
        scores=scores,
        flags=flags,
        cutoffs=cutoffs,
        settings=settings,
        thresholds=run.card.thresholds,
    )
    return scored.noting(SYNTHETIC_NOTICE) if run.card.synthetic else scored


def _unseen_part(run: Run, cohort: Cohort, by_patient: bool) -> tuple[Cohort, list[Notice]]:
    """Without the encounters that fitted the model or, if `by_patient`, any encounter of their patients."""
    overlap, notices = run.overlap(cohort.encounters.frame), []
    fitted = overlap.fitted_patients if by_patient else overlap.fitted
    if fitted.all():
        raise InputError(f"{cohort.encounters.name}: the model was fitted on all these encounters. Give others.")
    if fitted.any():
        notices.append(Notice(int(fitted.sum()), " encounters that the model was fitted on are left out."))
    if returning := int((overlap.fitted_patients & ~fitted).sum()):
        notices.append(Notice(returning, " encounters are of patients who also have a fitted encounter."))
    if not all(map(has_text_prints, run.lineage)):
        notices.append(Notice("The run is from 0.1.0, so it knows its rows only by their ids and their exact text."))
    if overlap.foreign_ids:
        reason = " ids also occur in the training data, with other notes, dates and labels, so they count as new."
        notices.append(Notice(overlap.foreign_ids, reason))
    return cohort.take(np.flatnonzero(~fitted)), notices


def _on_new_tables(run: Run, settings: Settings) -> Scored:
    screener, labels = Screener.load(run.bundle, settings), run.card.labels
    whole = screener.read(settings.notes, settings.encounters, labels)
    frame = with_identities(whole, labels, known_truth(whole.encounters, labels, settings))
    whole = replace(whole, encounters=replace(whole.encounters, frame=frame))
    if (run.is_split_by_date or settings.train.validate_from) and "admit_time" in whole.encounters:
        whole = in_their_own_time(whole, screener.task, settings)
    cohort, notices = _unseen_part(run, whole, by_patient=screener.task.unit == "patient" and not whole.pooled)
    encounters = cohort.encounters
    truth, raw = values_of(encounters.frame, "truth", labels), screener.raw_scores(cohort)
    scored = _uncalibrated(run, settings, encounters, truth, raw, Path(encounters.name).name)
    return replace(scored, cohort=cohort, whole_sample=len(encounters) == len(frame)).noting(*notices)


def _on_own_cohort(run: Run, settings: Settings, folds: bool) -> Scored:
    validation = np.flatnonzero(run.predictions.frame[SPLIT] == "validation")
    encounters, labels = run.out_of_fold if folds else run.predictions.take(validation), run.card.labels
    truth, raw = values_of(encounters.frame, "truth", labels), values_of(encounters.frame, "raw", labels)
    if settings.weak_labels and not run.card.weak_labels:
        truth = known_truth(encounters, labels, settings)
    scored = replace(_uncalibrated(run, settings, encounters, truth, raw, "its validation cohort"), whole_sample=folds)
    pools_notes = task_named(run.card.task).unit == "patient"
    if pools_notes and run.is_split_by_date and not run.card.training.get("rows_in_their_own_time"):
        scored = scored.noting(
            "This run's rows saw their patients' later notes, so its figures are too good. Retrain it."
        )
    if (overlap := run.card.training.get("patients_in_both")) and not folds:
        return scored.noting(
            Notice(overlap, " patients of the validation cohort also have an earlier, fitted encounter.")
        )
    return scored


def raw_of_run(run: Run, settings: Settings, new_data: bool, folds: bool = False) -> Scored:
    """The run's validation cohort, its folds, or the tables in `settings`, with the selection split's thresholds."""
    scored = _on_new_tables(run, settings) if new_data else _on_own_cohort(run, settings, folds)
    if not run.has_predictions:
        scored = scored.noting("The bundle came without its run, so overlap with the rows that fitted it is unchecked.")
    elif not run.lineage_is_whole:
        scored = scored.noting(
            "The run has no record of the rows that fitted its start, so overlap with them is unchecked."
        )
    if settings.weak_labels or (run.card.weak_labels and not new_data):
        return scored.noting(
            "The labels are weak ones, from ICD codes, so every figure measures agreement with coding."
        )
    return scored


def of_run(run: Run, settings: Settings, new_data: bool) -> Scored:
    """The same under the run's calibration. Rows that fitted it get their cross-fitted scores and flags."""
    scored, calibration = raw_of_run(run, settings, new_data), run.bundle.calibration
    if calibration is None:
        return scored.noting("Scores are uncalibrated, and thresholds come from the selection split.")
    outcome, notices = outcome_under(calibration, scored.raw, scored.encounters), []
    if (held_out := run.cross_fitted()) is not None:
        outcome, rows = held_out_outcome(held_out, scored, outcome, calibration_groups(calibration, scored.encounters))
        if rows:
            notices.append("Rows that fitted the calibration are reported under five-fold cross-fitting by patient.")
    scored = scored.under(calibration.decisions).with_outcome(outcome)
    notices += [f"{label}: too few cases to calibrate." for label in scored.labels if label not in scored.calibrated]
    if calibration.by:
        notices.append(f"Calibration or thresholds differ by {calibration.by}.")
    policies = {label: ThresholdPolicy(**policy) for label, policy in calibration.facts["policies"].items()}
    return replace(scored, policies=policies).noting(*notices)
