"""Any model's scores, from a file."""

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
from smartai.cohort.tables import ROW, column_key
from smartai.config import Settings, ThresholdPolicy
from smartai.errors import InputError
from smartai.schema import SYNTHETIC_NOTICE, Array, Floats
from smartai.support.digests import array_digest
from smartai.validation.notices import Notice
from smartai.validation.sampling import SAME_TOTAL, flaggable_rows
from smartai.validation.scored import Scored, known_truth


class _Joined(NamedTuple):
    """`rows` has each encounter's row in `scores`, or -1."""

    scores: Sheet
    rows: Array
    encounters: Sheet

    def of_encounters(self, column: Floats) -> Floats:
        """A column of the scores file, in the encounters' order."""
        return np.where(self.rows >= 0, column[self.rows], np.nan)


def _joined(path: Path, settings: Settings, encounters_given: bool) -> _Joined:
    """The two files stay apart, so that each error names its own."""
    scores = Sheet.read(path, "*_score", settings, "scores")
    labelled = any(has_label(scores, name.removesuffix("_score")) for name in scores.frame.filter(regex="_score$"))
    alone = settings.encounters is None or (labelled and not encounters_given)
    if "encounter_id" not in scores:
        if not alone:
            raise InputError(f"{path}: no column 'encounter_id' to join the encounters by. Add it.")
        scores = replace(scores, frame=scores.frame.assign(encounter_id=scores.frame[ROW].astype("str")))
    scores.require_unique("encounter_id")
    if alone:
        return _Joined(scores, np.arange(len(scores)), scores)
    encounters = Sheet.read(settings.encounters, "encounter_id", settings, "encounters")
    encounters.require_unique("encounter_id")
    rows = pd.Index(scores.frame["encounter_id"]).get_indexer(encounters.frame["encounter_id"])
    if (rows < 0).all():
        raise InputError(f"{path}: no encounter_id is in {encounters.name}. Ids are text, so check leading zeros.")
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
    rows, sample = scored.sample(label)
    if not len(rows):
        return scored
    chosen = scored.settings.calibration
    policy = chosen.labels.get(label, chosen.threshold)
    if policy.policy in ("fixed", "off"):
        policy = ThresholdPolicy()  # those two were set for a run's calibrated risks
    fit = partial(fit_decision, method=None, policy=policy)
    if (held_out := cross_fit(sample, fit)) is None:
        return scored.noting(f"{label}: too few cases to choose a threshold, so it has no rates. Give --threshold.")
    decision, column, flags = fit(sample), scored.labels.index(label), scored.flags.copy()
    _, flags[:, column] = decision.apply(scored.raw[:, column])
    _, flags[rows, column], _ = held_out.outcome(sample.scores, sample.groups)
    scored = replace(scored, flags=flags, thresholds=scored.thresholds | {label: decision.threshold})
    return scored.noting(
        f"{label}: no threshold was given, so flags come from the policy '{policy.policy}', cross-fitted by patient."
    )


def of_scores(path: Path, settings: Settings, threshold: float | None, encounters_given: bool = True) -> Scored:
    """Any model's scores. Flags come from `threshold`, else the file, else a cross-fitted threshold."""
    joined = _joined(path, settings, encounters_given)
    scores, _, encounters = joined
    named = [c.removesuffix("_score") for c in scores.frame.columns if c.endswith("_score")]
    named = [label for label in named if label not in ("audit", "dast")]
    labels = [column_key(label) for label in settings.labels if column_key(label) in named]
    labels = labels or [label for label in named if settings.weak_labels or has_label(encounters, label)]
    if not labels:
        wanted = f"'{named[0]}' to go with '{named[0]}_score'" if named else "named <label>_score"
        raise InputError(f"{path}: no column {wanted}. Add it, or give the labels with --encounters.")
    raw = np.column_stack([joined.of_encounters(scores.number(f"{label}_score")) for label in labels])
    if np.isnan(raw).all():
        raise InputError(
            f"{path}: every {labels[0]}_score of the labelled encounters is blank. Export the scores again."
        )
    # A sample's strata come from every label's flags, also those that nobody went on to answer.
    flagging = [label for label in named if label in labels or f"{label}_flag" in scores]
    given = {label: flags for label in flagging if (flags := _given_flags(scores, label, threshold)) is not None}
    blank = np.full(len(scores), np.nan)
    digest = array_digest(np.sort(raw, axis=0))[:12]
    scored = Scored(
        name=path.name,
        description=f"Scores {digest} from {path.name}, as its own model and calibration gave them.",
        encounters=encounters,
        labels=labels,
        truth=known_truth(encounters, labels, settings),
        raw=raw,
        scores=raw,
        flags=np.column_stack([joined.of_encounters(given.get(label, blank)) for label in labels]),
        cutoffs=np.full(raw.shape, np.nan),
        settings=settings,
        probabilities="rule" not in set(scores.text("score_type")) and not ((raw < 0) | (raw > 1)).any(),
    )
    scored = scored.noting(*_unmatched_notices(joined, scored))
    if threshold is not None:
        scored = replace(scored, thresholds=dict.fromkeys(labels, threshold))
        if 0 < threshold <= 1:
            scored = replace(scored, policies=dict.fromkeys(labels, ThresholdPolicy(policy="fixed", value=threshold)))
    if "synthetic" in set(scores.text("trained_on")):
        scored = scored.noting(SYNTHETIC_NOTICE)
    if not scored.probabilities:
        scored = scored.noting("These scores are not probabilities, so calibration is not assessed.")
    for label in labels:
        if label not in given:
            scored = _with_fitted_threshold(scored, label)
    if scored.strata is not None and given.keys() >= set(labels):
        flagged = (np.column_stack(list(given.values())) == 1).any(axis=1)
        has_score = ~np.isnan(np.column_stack(list(given.values()))).all(axis=1)
        flaggable = flaggable_rows(
            scored.strata.of_row, scored.strata.weights, joined.of_encounters(flagged * 1.0) == 1, flagged[has_score]
        )
        scored = replace(scored, flaggable=flaggable)
    return scored
