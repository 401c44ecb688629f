"""A run's scores, on its own validation cohort or on new tables."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from smartai.calibration.decision import Outcome
from smartai.calibration.stored import Calibration
from smartai.cohort.cohort import Cohort
from smartai.cohort.sheet import Sheet
from smartai.config import ValidationSettings
from smartai.errors import InputError
from smartai.schema import SYNTHETIC_NOTICE, Floats
from smartai.screening import calibration_groups, in_their_own_time
from smartai.tasks import task_named
from smartai.validation.cross_fitted import put_held_out
from smartai.validation.notices import Notice
from smartai.validation.overlap import SPLIT, has_text_prints, with_identities
from smartai.validation.run_notes import RunNotes
from smartai.validation.runs import RunFolder, values_of
from smartai.validation.scored import Scored, known_truth

_WEAK_LABELS = "The labels are weak ones, from ICD codes, so every figure measures agreement with coding."


def _outcome_under(calibration: Calibration, raw: Floats, encounters: Sheet) -> Outcome:
    groups = calibration_groups(calibration, encounters)
    outcome = Outcome.blank(raw.shape)
    for column, decision in enumerate(calibration.decisions.values()):
        outcome.column(column).put(decision.outcome(raw[:, column], groups))
    return outcome


def _uncalibrated(
    run: RunFolder, settings: ValidationSettings, encounters: Sheet, truth: Floats, raw: Floats, cohort_name: str
) -> Scored:
    outcome = _outcome_under(run.bundle.uncalibrated, raw, encounters)
    scored = Scored(
        name=f"{run.name} on {cohort_name}",
        description=run.bundle.description,
        encounters=encounters,
        labels=run.card.labels,
        truth=truth,
        raw=raw,
        scores=outcome.scores,
        flags=outcome.flags,
        cutoffs=outcome.cutoffs,
        settings=settings,
        thresholds=run.card.thresholds,
    )
    return scored.noting(SYNTHETIC_NOTICE) if run.card.synthetic else scored


def _with_doubts(scored: Scored, run: RunFolder, weak_labels: bool) -> Scored:
    """With what any cohort of this run leaves unchecked."""
    if not run.has_predictions:
        scored = scored.noting("The bundle came without its run, so overlap with the rows that fitted it is unchecked.")
    elif not run.lineage_is_whole:
        scored = scored.noting(
            "The run has no record of the rows that fitted its start, so overlap with them is unchecked."
        )
    return scored.noting(_WEAK_LABELS) if weak_labels else scored


def _unseen_part(run: RunFolder, cohort: Cohort, by_patient: bool) -> tuple[Cohort, list[Notice]]:
    """Without the encounters that fitted the model or, if `by_patient`, any encounter of their patients."""
    overlap = run.overlap(cohort.encounters.frame)
    fitted = overlap.fitted_patients if by_patient else overlap.fitted
    if fitted.all():
        raise InputError(f"{cohort.encounters.name}: the model was fitted on all these encounters. Give others.")
    notices = []
    if fitted.any():
        notices.append(Notice(int(fitted.sum()), " encounters that the model was fitted on are left out."))
    returning = int((overlap.fitted_patients & ~fitted).sum())
    if returning:
        notices.append(Notice(returning, " encounters are of patients who also have a fitted encounter."))
    if not all(map(has_text_prints, run.lineage)):
        notices.append(Notice("The run is from 0.1.0, so it knows its rows only by their ids and their exact text."))
    if overlap.foreign_ids:
        reason = " ids also occur in the training data, with other notes, dates and labels, so they count as new."
        notices.append(Notice(overlap.foreign_ids, reason))
    return cohort.take(np.flatnonzero(~fitted)), notices


def raw_on_new_tables(notes: RunNotes, settings: ValidationSettings, by_date: bool) -> Scored:
    """With the selection split's thresholds. `by_date` says that the cohort is about to be cut at a date."""
    run = notes.run
    screener = notes.screener
    labels = run.card.labels
    weak_labels = settings.weak_labels is not None
    whole = notes.whole_cohort()
    identified = with_identities(whole, labels, known_truth(whole.encounters, labels, weak_labels))
    whole = replace(whole, encounters=replace(whole.encounters, frame=identified))
    if (by_date or run.card.training.is_split_by_date) and "admit_time" in whole.encounters:
        whole = in_their_own_time(whole, screener.task, screener.reading)
    cohort, notices = _unseen_part(run, whole, by_patient=screener.task.unit == "patient" and not whole.pooled)
    encounters = cohort.encounters
    truth = values_of(encounters.frame, "truth", labels)
    scored = _uncalibrated(run, settings, encounters, truth, screener.raw_scores(cohort), Path(encounters.name).name)
    scored = replace(scored, cohort=cohort, whole_sample=len(encounters) == len(identified))
    return _with_doubts(scored.noting(*notices), run, weak_labels)


def raw_on_own_cohort(run: RunFolder, settings: ValidationSettings, folds: bool = False) -> Scored:
    """The validation cohort or, with `folds`, every encounter as cross-validation scored it."""
    if folds:
        encounters = run.out_of_fold
    else:
        encounters = run.predictions.take(np.flatnonzero(run.predictions.frame[SPLIT] == "validation"))
    card = run.card
    if settings.weak_labels and not card.weak_labels:
        truth = known_truth(encounters, card.labels, weak=True)
    else:
        truth = values_of(encounters.frame, "truth", card.labels)
    raw = values_of(encounters.frame, "raw", card.labels)
    scored = replace(_uncalibrated(run, settings, encounters, truth, raw, "its validation cohort"), whole_sample=folds)
    pools_notes = task_named(card.task).unit == "patient"
    if pools_notes and card.training.is_split_by_date and not card.training.rows_in_their_own_time:
        scored = scored.noting(
            "This run's rows saw their patients' later notes, so its figures are too good. Retrain it."
        )
    if card.training.patients_in_both and not folds:
        reason = " patients of the validation cohort also have an earlier, fitted encounter."
        scored = scored.noting(Notice(card.training.patients_in_both, reason))
    return _with_doubts(scored, run, weak_labels=settings.weak_labels is not None or card.weak_labels)


def under_calibration(scored: Scored, run: RunFolder) -> Scored:
    """Raw scores under the run's calibration. Rows that fitted it get their cross-fitted scores and flags."""
    calibration = run.bundle.calibration
    if calibration is None:
        return scored.noting("Scores are uncalibrated, and thresholds come from the selection split.")
    outcome = _outcome_under(calibration, scored.raw, scored.encounters)
    record = run.cross_fitted()
    if record is not None and put_held_out(record, scored, outcome, calibration_groups(calibration, scored.encounters)):
        scored = scored.noting(
            "Rows that fitted the calibration are reported under five-fold cross-fitting by patient."
        )
    scored = scored.under(calibration.decisions).with_outcome(outcome)
    for label in scored.labels:
        if label not in scored.calibrated:
            scored = scored.noting(f"{label}: too few cases to calibrate.")
    if calibration.by:
        scored = scored.noting(f"Calibration or thresholds differ by {calibration.by}.")
    return replace(scored, policies=calibration.facts.policies)
