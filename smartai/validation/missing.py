"""Blank scores and blank answers: counted before any figure, since every figure leaves them out."""

from dataclasses import replace

import numpy as np

from smartai.errors import InputError
from smartai.metrics.design import unanswered_rows
from smartai.validation.notices import Notice
from smartai.validation.scored import ANY, Scored

# Past this share of the cohort, or of its flags, in strata with no answer, a label's figures would be guesses.
_MOST_UNANSWERED = 0.1


def _unscored_notices(scored: Scored) -> list[Notice]:
    labels, truth, raw = scored.labels, scored.truth, scored.raw
    unscored = np.isnan(raw)
    if not unscored.any():
        return []
    rows = int(unscored.any(axis=1).sum())
    which = "have no score" if (unscored == unscored[:, :1]).all() else "lack a score for some label"
    notices = [Notice(rows, " of ", len(raw), f" encounters {which}, and the figures leave them out.")]
    share = np.average(unscored.any(axis=1), weights=scored.weights)
    if scored.strata is not None and share > _MOST_UNANSWERED:
        notices.append(Notice(f"By weight, they are about {round(share, 1):.0%} of the cohort."))
    for i, label in enumerate(labels):
        cases = truth[:, i] == 1
        if lost := int((cases & unscored[:, i]).sum()):
            warning = " cases are among them. Counted as missed, they would make the sensitivity lower than is shown."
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
    counted = replace(scored, notices=()).noting(*_unscored_notices(scored))
    if scored.strata is not None:
        counted = _with_blank_answers_counted(counted)
    return counted.noting(*scored.notices)


def with_scope_stated(scored: Scored) -> Scored:
    """The cohort, with what `any` leaves out and why a sample's intervals may be wide."""
    outcomes = scored.outcomes()
    left_out = [label for label in scored.labels if label not in outcomes or np.isnan(outcomes[label][0]).all()]
    if left_out and ANY in outcomes and ANY not in scored.labels:
        scored = scored.noting(f"“Any” leaves out the labels that are off or have no answers: {', '.join(left_out)}.")
    strata = scored.strata
    if strata and strata.flaggable.all() and strata.totals_known:
        return scored.noting(
            "Nothing shows that these flags drew the sample, so the intervals of PPV and workload allow for alerts "
            "that it missed. If they did, `evaluate --scores` on the whole cohort's scores narrows them."
        )
    return scored
