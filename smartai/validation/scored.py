"""A labelled cohort with scores that are fit to report on: none comes from a fit that saw its row."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from smartai.bundle import Calibration
from smartai.calibration.decision import Sample, cross_fit, fit_decision
from smartai.calibration.thresholds import flag
from smartai.cohort.cohort import Cohort
from smartai.cohort.labels import has_label, patient_keys, read_labels, read_weights
from smartai.cohort.sheet import Sheet
from smartai.cohort.tables import ROW, column_key
from smartai.config import Settings, ThresholdPolicy
from smartai.errors import InputError
from smartai.metrics.resampling import Bootstrap
from smartai.schema import SYNTHETIC_NOTICE, Array, Floats
from smartai.screening import Screener, calibration_groups
from smartai.validation.runs import KEY, SPLIT, Run, encounter_keys, values_of

ANY = "any"
OUTCOME = ("scores", "flags", "cutoffs")


@dataclass(frozen=True)
class Scored:
    """One column for each label; NaN is unknown or not scored.

    `raw` ranks. `scores` are what `flags` come from, and are probabilities unless `probabilities` is false.
    `cutoffs` are the raw scores from which each row is flagged.
    """

    name: str
    encounters: Sheet
    labels: list[str]
    truth: Floats
    raw: Floats
    scores: Floats
    flags: Floats
    cutoffs: Floats
    settings: Settings
    thresholds: dict[str, float] = field(default_factory=dict)
    policies: dict[str, ThresholdPolicy] = field(default_factory=dict)
    probabilities: bool = True
    calibrated: tuple[str, ...] = ()
    notices: tuple[str, ...] = ()
    cohort: Cohort | None = None

    @cached_property
    def weights(self) -> Floats:
        return read_weights(self.encounters)

    @cached_property
    def patients(self) -> Array:
        return patient_keys(self.encounters)

    @cached_property
    def bootstrap(self) -> Bootstrap:
        strata = self.encounters.text("stratum").to_numpy() if "stratum" in self.encounters else None
        return Bootstrap(self.patients, strata, self.settings.bootstrap)

    @property
    def screened(self) -> Array:
        """Rows with at least one known label."""
        return np.asarray(~np.isnan(self.truth).all(axis=1))

    def take(self, rows: Array) -> "Scored":
        arrays: dict[str, Any] = {
            name: getattr(self, name)[rows] for name in ("truth", "raw", "scores", "flags", "cutoffs")
        }
        return replace(
            self,
            encounters=self.encounters.take(rows),
            cohort=self.cohort and self.cohort.take(rows),
            **arrays,
        )

    def with_outcome(self, outcome: Floats) -> "Scored":
        return replace(self, scores=outcome[0], flags=outcome[1], cutoffs=outcome[2])

    def noting(self, *notices: str) -> "Scored":
        return replace(self, notices=(*self.notices, *notices))

    def reportable(self) -> "Scored":
        """The rows with a score and a known label."""
        rows = np.flatnonzero((~np.isnan(self.truth) & ~np.isnan(self.raw)).any(axis=1))
        if not len(rows):
            raise InputError(f"{self.encounters.name}: no encounter has both a score and a label. Check the ids.")
        return self if len(rows) == len(self.raw) else replace(self, cohort=None).take(rows)

    def sample(self, label: str, groups: Array | None = None) -> tuple[Array, Sample]:
        """The rows that can fit or test a label's decision."""
        column = self.labels.index(label)
        rows = np.flatnonzero(~np.isnan(self.truth[:, column]) & ~np.isnan(self.raw[:, column]))
        groups = np.zeros(len(self.raw)) if groups is None else groups
        return rows, Sample(self.raw[:, column], self.truth[:, column], self.weights, self.patients, groups).take(rows)

    def outcomes(self) -> dict[str, tuple[Floats, Floats]]:
        """The truth and flags of each label that is switched on, and of `any` of them."""
        on = [i for i, label in enumerate(self.labels) if self.thresholds.get(label) != np.inf]
        result = {self.labels[i]: (self.truth[:, i], self.flags[:, i]) for i in on}
        labelled = [i for i in on if not np.isnan(self.truth[:, i]).all()]
        if len(labelled) > 1 and ANY not in result:
            truth, flags = self.truth[:, labelled], self.flags[:, labelled]
            result[ANY] = any_of(truth), any_of(flags)
        return result


def any_of(columns: Floats) -> Floats:
    return np.where((columns == 1).any(axis=1), 1.0, columns.max(axis=1))


def _outcome(calibration: Calibration, raw: Floats, encounters: Sheet) -> Floats:
    groups = calibration_groups(calibration, encounters)
    return np.stack([d.outcome(raw[:, i], groups) for i, d in enumerate(calibration.decisions.values())], axis=-1)


def known_truth(encounters: Sheet, labels: list[str], settings: Settings) -> Floats:
    """An outside cohort may have labelled only some of the labels."""
    weak = settings.weak_labels == "icd"
    present = [label for label in labels if weak or has_label(encounters, label)] or labels
    truth = np.full((len(encounters), len(labels)), np.nan)
    truth[:, [labels.index(label) for label in present]] = read_labels(encounters, present, weak)
    return truth


def raw_of_run(run: Run, settings: Settings, new_data: bool, folds: bool = False) -> Scored:
    """The run's validation cohort, its folds, or the tables in `settings`, with the selection split's thresholds."""
    labels, notices, cohort = run.card.labels, [SYNTHETIC_NOTICE] * run.card.synthetic, None
    if new_data:
        screener = Screener.load(run.bundle, settings)
        cohort = screener.read(settings.notes, settings.encounters, labels)
        encounters = replace(cohort.encounters, frame=cohort.encounters.frame.assign(**{KEY: encounter_keys(cohort)}))
        cohort, weak = replace(cohort, encounters=encounters), settings.weak_labels is not None
        if run.has_predictions:
            known = run.predictions.frame
            fitted = encounters.frame[KEY].isin(known[KEY][known[SPLIT].isin(["training", "selection"])]).to_numpy()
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
        weak = run.card.weak_labels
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


def _joined(path: Path, settings: Settings, encounters_given: bool) -> tuple[Sheet, Sheet, list[str]]:
    """The scores, and the same rows with the encounters' columns. Each error still names its own file."""
    scores = Sheet.read(path, "*_score", settings, "scores")
    labelled = any(has_label(scores, name.removesuffix("_score")) for name in scores.frame.filter(regex="_score$"))
    alone = settings.encounters is None or (labelled and not encounters_given)
    if "encounter_id" not in scores:
        if not alone:
            raise InputError(f"{path}: no column 'encounter_id' to join the encounters by. Add it.")
        scores = replace(scores, frame=scores.frame.assign(encounter_id=scores.frame[ROW].astype("str")))
    scores.require_unique("encounter_id")
    if alone:
        return scores, scores, []
    encounters = Sheet.read(settings.encounters, "encounter_id", settings, "encounters")
    encounters.require_unique("encounter_id")
    rows = pd.Index(encounters.frame["encounter_id"]).get_indexer(scores.frame["encounter_id"])
    if (rows < 0).all():
        raise InputError(f"{path}: no encounter_id is in {encounters.name}. Ids are text, so check leading zeros.")
    unmatched = {
        "scores have no encounter": (rows < 0).sum(),
        "encounters have no score": len(encounters) - (rows >= 0).sum(),
    }
    scores, encounters = scores.take(np.flatnonzero(rows >= 0)), encounters.take(rows[rows >= 0])
    extra = scores.frame.columns.difference(encounters.frame.columns)
    both = replace(encounters, frame=encounters.frame.join(scores.frame[extra]))
    return (
        scores,
        both,
        [f"{count:,} {what}, and are left out." for what, count in unmatched.items() if count],
    )


def of_scores(path: Path, settings: Settings, threshold: float | None, encounters_given: bool = True) -> Scored:
    """Any model's scores. Flags come from `threshold`, else the file, else a cross-fitted threshold."""
    scores, encounters, notices = _joined(path, settings, encounters_given)
    named = [c.removesuffix("_score") for c in scores.frame.columns if c.endswith("_score")]
    named = [label for label in named if label not in ("audit", "dast")]
    labels = [column_key(label) for label in settings.labels if column_key(label) in named]
    labels = labels or [label for label in named if settings.weak_labels or has_label(encounters, label)]
    if not labels:
        wanted = f"'{named[0]}' to go with '{named[0]}_score'" if named else "named <label>_score"
        raise InputError(f"{path}: no column {wanted}. Add it, or give the labels with --encounters.")
    raw = np.column_stack([scores.number(f"{label}_score") for label in labels])
    kinds = set(scores.text("score_type"))
    probabilities = "rule" not in kinds and not ((raw < 0) | (raw > 1)).any()
    notices += [SYNTHETIC_NOTICE] * ("synthetic" in set(scores.text("trained_on")))
    notices += ["These scores are not probabilities, so calibration is not assessed."] * (not probabilities)
    flags, truth = np.full(raw.shape, np.nan), known_truth(encounters, labels, settings)
    scored = Scored(
        path.name,
        encounters,
        labels,
        truth,
        raw,
        raw,
        flags,
        raw * np.nan,
        settings,
        probabilities=probabilities,
    )
    for i, label in enumerate(labels):
        if threshold is not None:
            flags[:, i], scored.thresholds[label] = flag(raw[:, i], threshold), threshold
            if 0 < threshold <= 1:
                scored.policies[label] = ThresholdPolicy(policy="fixed", value=threshold)
        elif f"{label}_flag" in scores:
            flags[:, i] = np.where(np.isnan(raw[:, i]), np.nan, scores.binary(f"{label}_flag"))
        elif (sample := scored.sample(label))[1].rarer:
            fit = partial(fit_decision, method=None, policy=ThresholdPolicy())
            decision = fit(sample[1])
            flags[:, i], scored.thresholds[label] = decision.apply(raw[:, i])[1], decision.threshold
            flags[sample[0], i] = cross_fit(sample[1], fit)[1]
            notices.append(f"{label}: no threshold was given, so flags come from Youden's J, cross-fitted by patient.")
    return scored.noting(*notices)


def notes_of(run: Run, scored: Scored, every_version: bool = False) -> tuple[Screener, Cohort]:
    """The notes behind a scored cohort, row for row. A run's own are read again, and must not have changed."""
    settings = scored.settings if scored.cohort else run.source_settings(scored.settings)
    screener = Screener.load(run.bundle, settings)
    cohort = scored.cohort
    if cohort is None or every_version:
        whole = screener.read(settings.notes, settings.encounters, every_version=True)
        rows = pd.Index(whole.ids).get_indexer(scored.encounters.frame["encounter_id"])
        cohort = whole.take(rows) if (rows >= 0).all() and (np.diff(rows) > 0).all() else None
        if cohort is None or (encounter_keys(cohort.latest_versions()) != scored.encounters.frame[KEY]).any():
            raise InputError(f"{settings.notes}: has changed since the run was trained. Name it with --notes.")
    return screener, cohort if every_version else cohort.latest_versions()
