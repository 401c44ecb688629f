"""From a fitted model to a run: held-out scores, first thresholds and the model card."""

from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd

from smartai.bundle import Card
from smartai.calibration.decision import Sample, fit_threshold
from smartai.cohort.labels import patient_keys
from smartai.config import ThresholdPolicy
from smartai.errors import InputError
from smartai.metrics.design import answer_weights
from smartai.models.tokens.features import RULE_PREFIX
from smartai.schema import Floats
from smartai.training.job import Fit, Job
from smartai.training.splits import SELECTION, TRAINING, VALIDATION
from smartai.validation.overlap import SPLIT, with_identities
from smartai.validation.runs import FOLDS, WEIGHTS, columns_of, save_run
from smartai.validation.sampling import read_strata


def feature_ranking(job: Job, weights: dict[str, Floats]) -> pd.DataFrame:
    """Each label's features, from the highest weight down."""
    names = [name.removeprefix(RULE_PREFIX) for name in job.featurizer.display_names(job.data.tokens)]
    frames = [pd.DataFrame({"label": label, "feature": names, "weight": w}) for label, w in weights.items()]
    return pd.concat([frame.sort_values("weight", ascending=False, kind="stable") for frame in frames])


def save_fit(job: Job, fit: Fit, folder: Path, folds: pd.DataFrame | None = None) -> None:
    """Score the held-out rows, choose thresholds on the selection split, and write the run."""
    held_out = np.flatnonzero((job.split != TRAINING) & job.has_text)
    raw = np.full(job.truth.shape, np.nan)
    raw[held_out] = job.raw_scores(fit.model, held_out)
    selection = job.rows(SELECTION)
    if not len(selection := selection[~np.isnan(raw[selection]).any(axis=1)]):
        raise InputError("The model gave no readable answer on the selection split. Try another model.")
    thresholds, policy, patients = {}, ThresholdPolicy(), patient_keys(job.cohort.encounters)
    strata = read_strata(job.cohort.encounters, job.truth, whole=True)
    for i, label in enumerate(job.labels):
        rows = selection[~np.isnan(job.truth[selection, i])]
        scores, weights = raw[rows, i], answer_weights(strata, job.truth[:, i])[rows]
        sample = Sample(
            scores=scores,
            peaks=scores,
            truth=job.truth[rows, i],
            weights=weights,
            patients=patients[rows],
            groups=np.zeros(len(rows)),
        )
        thresholds[label] = fit_threshold(policy, sample, calibrator=None)
    train = job.settings.train
    training = {
        "smartai": version("smartai-screen"),
        "settings": train.model_dump(mode="json", exclude={"init", "vectors"}),
        "fine_tuned": job.start is not None,
        "encounters": {split: len(job.rows(split)) for split in (TRAINING, SELECTION, VALIDATION)},
        "cases": {label: int(np.nansum(job.truth[job.rows(TRAINING), i])) for i, label in enumerate(job.labels)},
        "patients_in_both": job.patients_in_both,
        **dict.fromkeys(("tokens", "truncated", "leaking_notes"), 0),
        "timed": bool(job.cohort.notes["hours"].notna().any()),
        "notes_arrive_over_time": bool(job.units[0].ends_a_partial_chart.any()),
        "rows_in_their_own_time": train.validate_from is not None,
        "threshold_policy": policy.policy,
        "reading": job.cohort.summary(),
        **fit.facts,
    }
    card = Card(
        task=job.task.name,
        labels=job.labels,
        arch=fit.model.arch,
        window_hours=job.window_hours,
        thresholds=thresholds,
        synthetic=job.cohort.synthetic or bool(job.start and job.start.card.synthetic),
        weak_labels=job.settings.weak_labels is not None,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        training=training,
    )
    tables = {FOLDS: folds, WEIGHTS: feature_ranking(job, fit.weights) if fit.weights else None}
    encounters = with_identities(job.cohort, job.labels, job.truth)
    encounters = encounters.assign(**{SPLIT: job.split}, **columns_of("raw", job.labels, raw))
    predictions = replace(job.cohort.encounters, frame=encounters)
    save_run(folder, card, fit.model, predictions, job.settings, tables, job.earlier)
