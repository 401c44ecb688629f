"""Blank scores and blank answers: counted before any figure, since every figure leaves them out."""

from dataclasses import replace

import numpy as np

from smartai.cohort.sheet import Sheet
from smartai.errors import InputError
from smartai.metrics.design import unanswered_rows
from smartai.schema import Array
from smartai.validation.notices import Notice
from smartai.validation.scored import ANY, Scored

# Past this share of the cohort, or of its flags, in strata with no answer, a label's figures would be guesses.
_MOST_UNANSWERED = 0.1


def with_missing_counted(scored: Scored) -> Scored:
    """The cohort, with the counts of blank scores and blank answers ahead of its other notices."""
    counted = replace(scored, notices=()).noting(*_unscored_notices(scored))
    if scored.strata is not None:
        counted = _with_blank_answers_counted(counted)
    return counted.noting(*scored.notices)


def _unscored_notices(scored: Scored) -> list[Notice]:
    unscored = np.isnan(scored.raw)
    if not unscored.any():
        return []
    lacks_some = unscored.any(axis=1)
    lacks_all = unscored.all(axis=1)
    lack = "have no score" if np.array_equal(lacks_some, lacks_all) else "lack a score for some label"
    notices = [
        Notice(int(lacks_some.sum()), " of ", len(unscored), f" encounters {lack}, and the figures leave them out.")
    ]
    share = np.average(lacks_some, weights=scored.weights)
    if scored.strata is not None and share > _MOST_UNANSWERED:
        notices.append(Notice(f"By weight, they are about {round(share, 1):.0%} of the cohort."))
    for column, label in enumerate(scored.labels):
        cases = scored.truth[:, column] == 1
        unscored_cases = int((cases & unscored[:, column]).sum())
        if unscored_cases:
            warning = " cases are among them. Counted as missed, they would make the sensitivity lower than is shown."
            notices.append(Notice(f"{label}: ", unscored_cases, " of the ", int(cases.sum()), warning))
    return notices


def _with_blank_answers_counted(scored: Scored) -> Scored:
    """A label that cannot be estimated loses all its answers. If no label is left, the sheet is refused."""
    truth = scored.truth.copy()
    notices = []
    for column, label in enumerate(scored.labels):
        blank = np.isnan(truth[:, column])
        if not blank.any() or blank.all():
            continue
        handling = " answers are blank. The answered charts of each stratum stand in for its blank ones."
        notices.append(Notice(f"{label}: ", int(blank.sum()), " of ", len(blank), handling))

        unanswered = unanswered_rows(scored.strata, truth[:, column])
        if not unanswered.any():
            continue
        if _is_small_part(scored, column, unanswered):
            widened = f"{label}: a small stratum has no answer. The intervals allow for any answers there."
            notices.append(Notice(widened))
            continue

        stratum = _first_stratum(scored.encounters, unanswered)
        problem = f"{label}: every answer is blank for the charts of {stratum}, so nothing can be estimated."
        truth[:, column] = np.nan
        if np.isnan(truth).all():
            raise InputError(f"{scored.encounters.name}, {problem} Answer at least one of those charts.")
        notices.append(Notice(problem))
    return replace(scored, truth=truth).noting(*notices)


def _is_small_part(scored: Scored, column: int, rows: Array) -> bool:
    """Whether these rows stand for little of the cohort, and for few of one label's flags."""
    flag_weights = np.where(scored.flags[:, column] == 1, scored.weights, 0.0)
    return all(weights[rows].sum() <= _MOST_UNANSWERED * weights.sum() for weights in (scored.weights, flag_weights))


def _first_stratum(encounters: Sheet, rows: Array) -> str:
    """What a message calls the stratum of the first of these rows."""
    if "stratum" not in encounters:
        return "one weight"
    return f"stratum '{encounters.text('stratum')[rows].iloc[0]}'"


def with_scope_stated(scored: Scored) -> Scored:
    """The cohort, with what `any` leaves out and why a sample's intervals may be wide."""
    outcomes = scored.outcomes()
    answered = {label for label, (truth, _) in outcomes.items() if not np.isnan(truth).all()}
    left_out = [label for label in scored.labels if label not in answered]
    if left_out and ANY in outcomes and ANY not in scored.labels:
        scored = scored.noting(f"“Any” leaves out the labels that are off or have no answers: {', '.join(left_out)}.")
    strata = scored.strata
    if strata is not None and strata.flaggable.all() and strata.totals_known:
        return scored.noting(
            "Nothing shows that these flags drew the sample, so the intervals of PPV and workload allow for alerts "
            "that it missed. If they did, `evaluate --scores` on the whole cohort's scores narrows them."
        )
    return scored
