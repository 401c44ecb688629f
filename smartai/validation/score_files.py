"""Any model's scores, from a file."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from smartai.calibration.decision import cross_fit, fit_decision
from smartai.calibration.thresholds import flag
from smartai.cohort.labels import has_label
from smartai.cohort.sheet import Sheet
from smartai.cohort.tables import ROW, column_key
from smartai.config import Settings, ThresholdPolicy
from smartai.errors import InputError
from smartai.schema import SYNTHETIC_NOTICE
from smartai.validation.scored import Scored, known_truth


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
