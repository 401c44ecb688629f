"""A labelled cohort with scores that are fit to report on: none comes from a fit that saw its row."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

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
from smartai.screening import Screener, decide
from smartai.validation.runs import KEY, SPLIT, Run, encounter_keys, values_of

ANY = "any"


@dataclass(frozen=True)
class Scored:
    """One column for each label; NaN is unknown or not scored.

    `raw` ranks. `scores` are what `flags` come from, and are probabilities unless `probabilities` is false.
    """

    name: str
    encounters: Sheet
    labels: list[str]
    truth: Floats
    raw: Floats
    scores: Floats
    flags: Floats
    settings: Settings
    thresholds: dict[str, float] = field(default_factory=dict)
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
        arrays: dict[str, Any] = {name: getattr(self, name)[rows] for name in ("truth", "raw", "scores", "flags")}
        return replace(self, encounters=self.encounters.take(rows), cohort=self.cohort and self.cohort.take(rows), **arrays)

    def reportable(self) -> "Scored":
        """The rows with a score and a known label."""
        rows = np.flatnonzero((~np.isnan(self.truth) & ~np.isnan(self.raw)).any(axis=1))
        if not len(rows):
            raise InputError(f"{self.encounters.name}: no encounter has both a score and a label. Check the ids.")
        return self.take(rows)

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
            result[ANY] = _any(truth), _any(flags)
        return result


def _any(columns: Floats) -> Floats:
    return np.where((columns == 1).any(axis=1), 1.0, columns.max(axis=1))


def _truth(encounters: Sheet, labels: list[str], settings: Settings) -> Floats:
    """An outside cohort may have labelled only some of the labels."""
    weak = settings.weak_labels == "icd"
    present = [label for label in labels if weak or has_label(encounters, label)] or labels
    truth = np.full((len(encounters), len(labels)), np.nan)
    truth[:, [labels.index(label) for label in present]] = read_labels(encounters, present, weak)
    return truth


def raw_of_run(run: Run, settings: Settings, new_data: bool) -> Scored:
    """The run's validation cohort, or the tables in `settings`, with the selection split's thresholds."""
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
        truth, raw = _truth(encounters, labels, settings), screener.raw_scores(cohort)
    else:
        encounters = run.predictions.take(np.flatnonzero(run.predictions.frame[SPLIT] == "validation"))
        truth, raw = values_of(encounters.frame, "truth", labels), values_of(encounters.frame, "raw", labels)
        weak = run.card.weak_labels
        if overlap := run.card.training.get("patients_in_both"):
            notices.append(f"{overlap:,} patients of the validation cohort also have an earlier, fitted encounter.")
    if weak:
        notices.append("The labels are weak ones, from ICD codes, so every figure measures agreement with coding.")
    scores, flags = decide(run.bundle.uncalibrated, raw, encounters)
    name = f"{run.name} on {Path(encounters.name).name if new_data else 'its validation cohort'}"
    return Scored(
        name, encounters, labels, truth, raw, scores, flags, settings, run.card.thresholds, notices=tuple(notices), cohort=cohort
    )


def of_run(run: Run, settings: Settings, new_data: bool) -> Scored:
    """The same under the run's calibration. Rows that fitted it get their cross-fitted scores and flags."""
    scored, calibration = raw_of_run(run, settings, new_data), run.bundle.calibration
    if calibration is None:
        notice = "Scores are uncalibrated, and thresholds come from the selection split."
        return replace(scored, notices=(*scored.notices, notice))
    scores, flags = decide(calibration, scored.raw, scored.encounters)
    notices = list(scored.notices)
    if (held_out := run.cross_fitted()) is not None:
        source = pd.Index(held_out[KEY]).get_indexer(scored.encounters.frame[KEY])
        rows = np.flatnonzero(source >= 0)
        scores[rows] = values_of(held_out, "score", scored.labels)[source[rows]]
        flags[rows] = values_of(held_out, "flag", scored.labels)[source[rows]]
        if len(rows):
            notices.append("Rows that fitted the calibration are reported under five-fold cross-fitting by patient.")
    calibrated = tuple(label for label, decision in calibration.decisions.items() if decision.calibrator)
    notices += [f"{label}: too few cases to calibrate." for label in scored.labels if label not in calibrated]
    thresholds = {label: decision.threshold for label, decision in calibration.decisions.items()}
    return replace(scored, scores=scores, flags=flags, thresholds=thresholds, calibrated=calibrated, notices=tuple(notices))


def _joined(path: Path, settings: Settings) -> tuple[Sheet, Sheet, list[str]]:
    """The scores, and the same rows with the encounters' columns. Each error still names its own file."""
    needs = "encounter_id" if settings.encounters else "*_score"
    scores = Sheet.read(path, needs, settings, "scores")
    if "encounter_id" not in scores:
        scores = replace(scores, frame=scores.frame.assign(encounter_id=scores.frame[ROW].astype("str")))
    scores.require_unique("encounter_id")
    if settings.encounters is None:
        return scores, scores, []
    encounters = Sheet.read(settings.encounters, "encounter_id", settings, "encounters")
    encounters.require_unique("encounter_id")
    rows = pd.Index(encounters.frame["encounter_id"]).get_indexer(scores.frame["encounter_id"])
    if (rows < 0).all():
        raise InputError(f"{path}: no encounter_id is in {encounters.name}. Ids are text, so check leading zeros.")
    unmatched = {"scores have no encounter": (rows < 0).sum(), "encounters have no score": len(encounters) - (rows >= 0).sum()}
    scores, encounters = scores.take(np.flatnonzero(rows >= 0)), encounters.take(rows[rows >= 0])
    extra = scores.frame.columns.difference(encounters.frame.columns)
    both = replace(encounters, frame=encounters.frame.join(scores.frame[extra]))
    return scores, both, [f"{count:,} {what}, and are left out." for what, count in unmatched.items() if count]


def of_scores(path: Path, settings: Settings, threshold: float | None) -> Scored:
    """Any model's scores. Flags come from `threshold`, else the file, else a cross-fitted threshold."""
    scores, encounters, notices = _joined(path, settings)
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
    flags, truth = np.full(raw.shape, np.nan), _truth(encounters, labels, settings)
    scored = Scored(path.name, encounters, labels, truth, raw, raw, flags, settings, probabilities=probabilities)
    for i, label in enumerate(labels):
        if threshold is not None:
            flags[:, i], scored.thresholds[label] = flag(raw[:, i], threshold), threshold
        elif f"{label}_flag" in scores:
            flags[:, i] = np.where(np.isnan(raw[:, i]), np.nan, scores.binary(f"{label}_flag"))
        elif (sample := scored.sample(label))[1].rarer:
            fit = partial(fit_decision, method=None, policy=ThresholdPolicy())
            decision = fit(sample[1])
            flags[:, i], scored.thresholds[label] = decision.apply(raw[:, i])[1], decision.threshold
            flags[sample[0], i] = cross_fit(sample[1], fit)[1]
            notices.append(f"{label}: no threshold was given, so flags come from Youden's J, cross-fitted by patient.")
    return replace(scored, notices=tuple(notices))
