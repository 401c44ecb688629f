"""Any model's scores, from a file."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from smartai.calibration.decision import cross_fit, fit_decision
from smartai.calibration.thresholds import flag
from smartai.cohort.labels import has_label
from smartai.cohort.sheet import Sheet
from smartai.cohort.tables import ROW, Source, column_key
from smartai.config import ReadingSettings, ThresholdPolicy, ValidationSettings
from smartai.errors import InputError
from smartai.schema import SYNTHETIC_NOTICE, Array, Floats
from smartai.support.digests import array_digest
from smartai.validation.notices import Notice
from smartai.validation.sampling import SAME_TOTAL, flaggable_rows
from smartai.validation.scored import Scored, known_truth

# What `screen` writes in `score_type` for a model.
_TRAINED_SCORE_TYPES = {"uncalibrated", "partly_calibrated", "calibrated"}


class ScoreTables(NamedTuple):
    """Encounters that are only the project's, and were not named for this, give way to labels beside the scores."""

    scores: Source
    encounters: Source | None
    reading: ReadingSettings
    encounters_named: bool = True


class _Joined(NamedTuple):
    """`rows` has each encounter's row in `scores`, or -1."""

    scores: Sheet
    rows: Array
    encounters: Sheet

    def of_encounters(self, column: Floats) -> Floats:
        """A column of the scores file, in the encounters' order."""
        return np.where(self.rows >= 0, column[self.rows], np.nan)


def _joined(tables: ScoreTables) -> _Joined:
    """The two tables stay apart, so that each error names its own."""
    scores = Sheet.read(tables.scores, "*_score", tables.reading, "scores")
    labelled = any(has_label(scores, name.removesuffix("_score")) for name in scores.frame.filter(regex="_score$"))
    alone = tables.encounters is None or (labelled and not tables.encounters_named)
    if "encounter_id" not in scores:
        if not alone:
            raise InputError(f"{scores.name}: no column 'encounter_id' to join the encounters by. Add it.")
        scores = replace(scores, frame=scores.frame.assign(encounter_id=scores.frame[ROW].astype("str")))
    scores.require_unique("encounter_id")
    if alone:
        return _Joined(scores, np.arange(len(scores)), scores)
    encounters = Sheet.read(tables.encounters, "encounter_id", tables.reading, "encounters")
    encounters.require_unique("encounter_id")
    rows = pd.Index(scores.frame["encounter_id"]).get_indexer(encounters.frame["encounter_id"])
    if (rows < 0).all():
        raise InputError(
            f"{scores.name}: no encounter_id is in {encounters.name}. Ids are text, so check leading zeros."
        )
    extra = scores.frame[scores.frame.columns.difference(encounters.frame.columns)].reindex(rows, fill_value="")
    return _Joined(scores, rows, replace(encounters, frame=encounters.frame.join(extra.reset_index(drop=True))))


def _unmatched_notices(joined: _Joined, scored: Scored) -> list[Notice]:
    unlabelled = len(joined.scores) - int((joined.rows >= 0).sum())
    if not unlabelled:
        return []
    if scored.strata is None:
        return [Notice(unlabelled, " scores have no encounter, and are left out.")]
    if np.isclose(scored.weights.sum(), len(joined.scores), rtol=SAME_TOTAL):
        return []
    remedy = ". If rows were deleted from the sheet, every figure is wrong: put them back, with blank answers."
    stands_for = round(scored.weights.sum())
    return [
        Notice(
            "The sample's weights stand for ",
            stands_for,
            " encounters, and the scores are of ",
            len(joined.scores),
            remedy,
        )
    ]


def _given_flags(scores: Sheet, label: str, threshold: float | None) -> Floats | None:
    raw = scores.number(f"{label}_score")
    if threshold is not None:
        return flag(raw, threshold)
    if f"{label}_flag" not in scores:
        return None
    flags = scores.binary(f"{label}_flag")
    if np.isnan(flags).all():
        return None
    scores.refuse(np.isnan(flags) & ~np.isnan(raw), f"{label}_flag", "has a score", "Fill it in, or give --threshold.")
    return np.where(np.isnan(raw), np.nan, flags)


def _with_fitted_threshold(scored: Scored, label: str) -> Scored:
    """Flags from a threshold that other patients' rows chose."""
    rows = scored.rows_with(label)
    if not len(rows):
        return scored
    chosen = scored.settings.calibration
    policy = chosen.labels.get(label, chosen.threshold)
    if policy.policy in ("fixed", "off"):
        policy = ThresholdPolicy()  # those two were set for a run's calibrated risks
    fit = partial(fit_decision, method=None, policy=policy)
    sample = scored.sample(label)
    held_out = cross_fit(sample, fit)
    if held_out is None:
        return scored.noting(f"{label}: too few cases to choose a threshold, so it has no rates. Give --threshold.")
    decision = fit(sample)
    column = scored.labels.index(label)
    flags = scored.flags.copy()
    _, flags[:, column] = decision.apply(scored.raw[:, column])
    flags[rows, column] = held_out.outcome(sample.scores, sample.groups).flags
    scored = replace(scored, flags=flags, thresholds=scored.thresholds | {label: decision.threshold})
    return scored.noting(
        f"{label}: no threshold was given, so flags come from the policy '{policy.policy}', cross-fitted by patient."
    )


def _scored_labels(scores: Sheet) -> list[str]:
    names = [column.removesuffix("_score") for column in scores.frame.columns if column.endswith("_score")]
    return [name for name in names if name not in ("audit", "dast")]


def _labels_to_judge(joined: _Joined, wanted: Sequence[str], weak: bool) -> list[str]:
    """Those of the wanted labels that have scores or, if none has, all that have both scores and answers."""
    scored = _scored_labels(joined.scores)
    labels = [column_key(label) for label in wanted if column_key(label) in scored]
    labels = labels or [label for label in scored if weak or has_label(joined.encounters, label)]
    if not labels:
        missing = f"'{scored[0]}' to go with '{scored[0]}_score'" if scored else "named <label>_score"
        raise InputError(f"{joined.scores.name}: no column {missing}. Add it, or give the labels with --encounters.")
    return labels


def _flags_by_label(scores: Sheet, labels: list[str], threshold: float | None) -> dict[str, Floats]:
    """A sample's strata come from every label's flags, so this includes those that nobody went on to answer."""
    given = {}
    for label in _scored_labels(scores):
        if label in labels or f"{label}_flag" in scores:
            flags = _given_flags(scores, label, threshold)
            if flags is not None:
                given[label] = flags
    return given


def _with_fixed_threshold(scored: Scored, threshold: float) -> Scored:
    scored = replace(scored, thresholds=dict.fromkeys(scored.labels, threshold))
    if not 0 < threshold <= 1:
        return scored
    return replace(scored, policies=dict.fromkeys(scored.labels, ThresholdPolicy(policy="fixed", value=threshold)))


def _with_flaggable_rows(scored: Scored, joined: _Joined, given: dict[str, Floats]) -> Scored:
    """The whole cohort's flags can show that they drew the sample."""
    if scored.strata is None or not given.keys() >= set(scored.labels):
        return scored
    flags = np.column_stack(list(given.values()))
    flagged = (flags == 1).any(axis=1)
    has_score = ~np.isnan(flags).all(axis=1)
    in_sample = joined.of_encounters(flagged.astype(float)) == 1
    flaggable = flaggable_rows(scored.strata.of_row, scored.strata.weights, in_sample, flagged[has_score])
    return replace(scored, flaggable=flaggable)


def of_scores(
    tables: ScoreTables, settings: ValidationSettings, threshold: float | None = None, labels: Sequence[str] = ()
) -> Scored:
    """Any model's scores. Flags come from `threshold`, else the table, else a cross-fitted threshold."""
    joined = _joined(tables)
    scores = joined.scores
    weak = settings.weak_labels is not None
    labels = _labels_to_judge(joined, labels, weak)
    raw = np.column_stack([joined.of_encounters(scores.number(f"{label}_score")) for label in labels])
    if np.isnan(raw).all():
        raise InputError(
            f"{scores.name}: every {labels[0]}_score of the labelled encounters is blank. Export the scores again."
        )
    given = _flags_by_label(scores, labels, threshold)
    no_flags = np.full(len(scores), np.nan)
    name = Path(scores.name).name
    digest = array_digest(np.sort(raw, axis=0))[:12]
    score_types = set(scores.text("score_type"))
    scored = Scored(
        name=name,
        description=f"Scores {digest} from {name}, as its own model and calibration gave them.",
        encounters=joined.encounters,
        labels=labels,
        truth=known_truth(joined.encounters, labels, weak),
        raw=raw,
        scores=raw,
        flags=np.column_stack([joined.of_encounters(given.get(label, no_flags)) for label in labels]),
        cutoffs=np.full(raw.shape, np.nan),
        settings=settings,
        probabilities="rule" not in score_types and not ((raw < 0) | (raw > 1)).any(),
    )
    scored = scored.noting(*_unmatched_notices(joined, scored))
    if threshold is not None:
        scored = _with_fixed_threshold(scored, threshold)
    if "synthetic" in set(scores.text("trained_on")):
        scored = scored.noting(SYNTHETIC_NOTICE)
    if _TRAINED_SCORE_TYPES & score_types:
        scored = scored.noting(
            "If the model was trained on any of these encounters, the figures are too good. "
            "Evaluating its run leaves those out."
        )
    if not scored.probabilities:
        scored = scored.noting("These scores are not probabilities, so calibration is not assessed.")
    for label in labels:
        if label not in given:
            scored = _with_fitted_threshold(scored, label)
    return _with_flaggable_rows(scored, joined, given)
