"""Whether live scores are spread as those of the cohort that the model was calibrated on."""

from typing import NamedTuple

import numpy as np
from scipy.special import logit
from scipy.stats import kstwo

from smartai.calibration.stored import Calibration
from smartai.config import ValidationSettings
from smartai.metrics.rates import effective_size
from smartai.schema import Array, Floats
from smartai.screening import calibration_groups
from smartai.validation.cross_fitted import GROUP, WEIGHT
from smartai.validation.run_scores import raw_on_own_cohort
from smartai.validation.runs import RunFolder, values_of

FEWEST_FOR_DRIFT = 30
# Many encounters tie, and rounding must not part them: log odds this close are the same score.
_SAME_SCORE = 0.01


class LabelReference(NamedTuple):
    """A cohort's scores in rising order, with their sampling weights, and the share of it that is flagged."""

    scores: Floats
    weights: Floats
    flag_rate: float


Reference = dict[str, LabelReference]


class Drift(NamedTuple):
    """The Kolmogorov-Smirnov distance between live scores and the reference, and its p."""

    distance: float
    p: float


NOT_ESTIMABLE = Drift(distance=np.nan, p=np.nan)


class _CalibrationCohort(NamedTuple):
    # One column for each label.
    raw_scores: Floats
    weights: Floats
    groups: Array


def _calibration_cohort(run: RunFolder, calibration: Calibration) -> _CalibrationCohort:
    rows = run.cross_fitted()
    if rows is not None and WEIGHT in rows:
        return _CalibrationCohort(
            raw_scores=values_of(rows, "raw", run.card.labels),
            weights=rows[WEIGHT].to_numpy(),
            groups=rows[GROUP].to_numpy(),
        )
    # A run from 0.1.0 stored no more than the cross-fitted scores.
    cohort = raw_on_own_cohort(run, ValidationSettings())
    groups = calibration_groups(calibration, cohort.encounters)
    return _CalibrationCohort(raw_scores=cohort.raw, weights=cohort.weights, groups=groups)


def reference_of(run: RunFolder, calibration: Calibration) -> Reference:
    """Score the cohort as the service itself would. Cross-fitted scores come from other calibrators, and differ."""
    cohort = _calibration_cohort(run, calibration)
    reference = {}
    for column, (label, decision) in enumerate(calibration.decisions.items()):
        scores, flags = decision.apply(cohort.raw_scores[:, column], cohort.groups)
        # Unscored encounters are NaN, which sorts last.
        scored_count = np.isfinite(scores).sum()
        order = np.argsort(scores)[:scored_count]
        weights = cohort.weights[order]
        flag_rate = float(np.average(flags[order], weights=weights))
        reference[label] = LabelReference(scores=scores[order], weights=weights, flag_rate=flag_rate)
    return reference


def _greatest_lead(values: Floats, shares: Floats, other_values: Floats, other_shares: Floats) -> float:
    """Return the most by which one cumulative distribution lies above another.

    Values are in rising order, and `shares[k]` is the share of the weight that the lowest `k` values hold. With values
    `[1, 2]` and other values `[2, 3]`, all weighted alike, both have the shares `[0, 0.5, 1]`. At 1 the first leads by
    0.5 - 0, and at 2 by 1 - 0.5, so the result is 0.5.
    """
    others_at_or_below = np.searchsorted(other_values, values + _SAME_SCORE, "right")
    return float((shares[1:] - other_shares[others_at_or_below]).max())


def drift_from(reference: LabelReference, scores: Floats) -> Drift:
    """Do a two-sample Kolmogorov-Smirnov test, with the reference at its effective size."""
    live = np.sort(logit(scores[~np.isnan(scores)]))
    if len(live) < FEWEST_FOR_DRIFT:
        return NOT_ESTIMABLE
    live_shares = np.arange(len(live) + 1) / len(live)
    known = logit(reference.scores)
    known_shares = np.r_[0, np.cumsum(reference.weights)] / reference.weights.sum()
    distance = max(
        0.0,
        _greatest_lead(live, live_shares, known, known_shares),
        _greatest_lead(known, known_shares, live, live_shares),
    )
    # Two samples of n and m are tested as one of nm / (n + m).
    known_size = effective_size(reference.weights)
    size = max(1, round(known_size * len(live) / (known_size + len(live))))
    return Drift(distance=distance, p=float(kstwo.sf(distance, size)))
