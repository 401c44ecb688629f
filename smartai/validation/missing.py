"""Blank scores and blank answers: counted before any figure, since every figure leaves them out."""

from dataclasses import replace

import numpy as np

from smartai.errors import InputError
from smartai.metrics.design import unanswered_rows
from smartai.schema import Floats
from smartai.validation.notices import Notice
from smartai.validation.scored import Scored

# Past this share of the cohort, or of its flags, in strata with no answer, a label's figures would be guesses.
_MOST_UNANSWERED = 0.1


def unscored_notices(labels: list[str], truth: Floats, raw: Floats) -> list[Notice]:
    unscored = np.isnan(raw)
    if not unscored.any():
        return []
    rows = int(unscored.any(axis=1).sum())
    which = "have no score" if (unscored == unscored[:, :1]).all() else "lack a score for some label"
    notices = [Notice(rows, " of ", len(raw), f" encounters {which}, and the figures leave them out.")]
    for i, label in enumerate(labels):
        cases = truth[:, i] == 1
        if lost := int((cases & unscored[:, i]).sum()):
            warning = " cases are among them. No flag finds those, so the true sensitivity is lower than is shown."
            notices.append(Notice(f"{label}: ", lost, " of the ", int(cases.sum()), warning))
    return notices


def _with_blank_answers_counted(scored: Scored) -> Scored:
    truth, notices = scored.truth.copy(), []
    for i, label in enumerate(scored.labels):
        blank = np.isnan(truth[:, i])
        if not blank.any() or blank.all():
            continue
        handling = " answers are blank. The answered charts of each stratum stand in for its blank ones."
        notices.append(Notice(f"{label}: ", int(blank.sum()), " of ", len(blank), handling))
        unanswered = unanswered_rows(scored.strata, truth[:, i])
        if not unanswered.any():
            continue
        flag_weights = scored.weights * (scored.flags[:, i] == 1)
        if any(
            weights[unanswered].sum() > _MOST_UNANSWERED * weights.sum() for weights in (scored.weights, flag_weights)
        ):
            row = scored.encounters.take(np.flatnonzero(unanswered)[:1])
            stratum = f"stratum '{row.text('stratum').iloc[0]}'" if "stratum" in row else "one weight"
            problem = f"{label}: every answer is blank for the charts of {stratum}, so nothing can be estimated."
            truth[:, i] = np.nan
            if np.isnan(truth).all():
                raise InputError(f"{scored.encounters.name}, {problem} Answer at least one of those charts.")
            notices.append(Notice(problem))
        else:
            notices.append(
                Notice(f"{label}: a small stratum has no answer. The intervals allow for any answers there.")
            )
    return replace(scored, truth=truth).noting(*notices)


def with_missing_counted(scored: Scored) -> Scored:
    """The cohort, with these counts ahead of its other notices."""
    counted = replace(scored, notices=()).noting(*unscored_notices(scored.labels, scored.truth, scored.raw))
    if scored.strata is not None:
        counted = _with_blank_answers_counted(counted)
    return counted.noting(*scored.notices)
