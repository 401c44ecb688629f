"""From a fitted model to a run: held-out scores, first thresholds and the model card."""

from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from smartai.bundle.manifest import Card, TrainingRecord
from smartai.calibration.decision import Sample, fit_threshold
from smartai.config import ThresholdPolicy
from smartai.errors import InputError
from smartai.metrics.design import answer_weights
from smartai.models.spec import Fit
from smartai.models.tokens.features import RULE_PREFIX
from smartai.models.tokens.model import TokenModel
from smartai.schema import Floats
from smartai.support.data_files import JsonObject
from smartai.training.job import Job
from smartai.training.splits import SELECTION, TRAINING, VALIDATION
from smartai.validation.overlap import SPLIT
from smartai.validation.runs import RunContents, columns_of, save_run
from smartai.validation.sampling import read_strata

_FIRST_POLICY = ThresholdPolicy()


class Search(NamedTuple):
    """The name of the search that chose a model, and each of its trials."""

    study: str
    trials: list[JsonObject]


def held_out_scores(job: Job, fit: Fit) -> Floats:
    """For every encounter; NaN for those that the model learnt from."""
    rows = np.flatnonzero((job.split != TRAINING) & job.has_text)
    raw = np.full(job.truth.shape, np.nan)
    raw[rows] = job.raw_scores(fit.model, rows)
    return raw


def _first_thresholds(job: Job, raw: Floats) -> dict[str, float]:
    """From the selection split, so that the validation cohort stays untouched until `calibrate`."""
    selection = job.rows(SELECTION)
    selection = selection[~np.isnan(raw[selection]).any(axis=1)]
    if not len(selection):
        raise InputError("The model gave no readable answer on the selection split. Try another model.")
    strata = read_strata(job.cohort.encounters, job.truth, whole=True)
    thresholds = {}
    for label, truth, scores in zip(job.labels, job.truth.T, raw.T, strict=True):
        sample = Sample(
            scores=scores,
            peaks=scores,
            truth=truth,
            weights=answer_weights(strata, truth),
            patients=job.patients,
            groups=np.zeros(len(truth)),
        )
        known = selection[~np.isnan(truth[selection])]
        thresholds[label] = fit_threshold(_FIRST_POLICY, sample.take(known), calibrator=None)
    return thresholds


def _training_record(job: Job, fit: Fit, search: Search | None) -> TrainingRecord:
    facts = fit.facts.model_dump()
    if isinstance(fit.model, TokenModel):
        tokens = job.data.tokens
        facts |= {"tokens": len(tokens.names), "truncated": tokens.truncated, "leaking_notes": tokens.leaking_notes}
    cases = np.nansum(job.data.training.truth, axis=0)
    return TrainingRecord(
        **facts,
        smartai=version("smartai-screen"),
        # Paths on this machine are no business of whoever is given the bundle.
        settings=job.train.model_dump(mode="json", exclude={"init", "vectors"}),
        fine_tuned=job.earlier is not None,
        encounters={split: len(job.rows(split)) for split in (TRAINING, SELECTION, VALIDATION)},
        cases={label: int(count) for label, count in zip(job.labels, cases, strict=True)},
        patients_in_both=job.patients_in_both,
        timed=bool(job.cohort.notes["hours"].notna().any()),
        notes_arrive_over_time=bool(job.data.units.ends_a_partial_chart.any()),
        rows_in_their_own_time=job.train.validate_from is not None,
        threshold_policy=_FIRST_POLICY.policy,
        reading=job.cohort.summary(),
        study=search.study if search else None,
        trials=search.trials if search else [],
    )


def make_card(job: Job, fit: Fit, raw: Floats, search: Search | None = None) -> Card:
    """`raw` are the fit's held-out scores."""
    return Card(
        task=job.task.name,
        labels=job.labels,
        arch=job.method.name,
        window_hours=job.cohort.window_hours,
        thresholds=_first_thresholds(job, raw),
        synthetic=job.cohort.synthetic or (job.earlier is not None and job.earlier.card.synthetic),
        weak_labels=job.request.weak_labels,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        training=_training_record(job, fit, search),
    )


def _feature_ranking(job: Job, fit: Fit) -> pd.DataFrame | None:
    """Each label's features, from the highest weight down."""
    if not fit.token_weights:
        return None
    names = [name.removeprefix(RULE_PREFIX) for name in job.data.featurizer.display_names(job.data.tokens.names)]
    rankings = []
    for label, weights in fit.token_weights.items():
        features = pd.DataFrame({"label": label, "feature": names, "weight": weights})
        rankings.append(features.sort_values("weight", ascending=False, kind="stable"))
    return pd.concat(rankings)


def save_fit(
    job: Job, fit: Fit, folder: Path, *, out_of_fold: pd.DataFrame | None = None, search: Search | None = None
) -> None:
    raw = held_out_scores(job, fit)
    predictions = job.identities.assign(**{SPLIT: job.split}, **columns_of("raw", job.labels, raw))
    contents = RunContents(
        card=make_card(job, fit, raw, search),
        model=fit.model,
        tables=job.request.tables,
        predictions=replace(job.cohort.encounters, frame=predictions),
        out_of_fold=out_of_fold,
        feature_weights=_feature_ranking(job, fit),
        start=job.earlier,
    )
    save_run(folder, contents)
