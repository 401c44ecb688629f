"""Whether live scores are spread as those of the cohort that the model was calibrated on."""

from typing import NamedTuple

import numpy as np
from scipy.special import logit
from scipy.stats import kstwo

from smartai.bundle import Calibration
from smartai.config import Settings
from smartai.metrics.rates import effective_size
from smartai.schema import Floats
from smartai.screening import calibration_groups
from smartai.validation.cross_fitted import GROUP, WEIGHT
from smartai.validation.run_scores import raw_of_run
from smartai.validation.runs import Run, values_of

FEWEST_FOR_DRIFT = 30
# Many encounters tie, and rounding must not part them: log odds this close are the same score.
_SAME_SCORE = 0.01


class LabelReference(NamedTuple):
    """A cohort's scores in rising order, with their sampling weights, and the share of it that is flagged."""

    scores: Floats
    weights: Floats
    flag_rate: float


Reference = dict[str, LabelReference]


def reference_of(run: Run, calibration: Calibration, settings: Settings) -> Reference:
    """Scores as the service itself would give them. Cross-fitted ones come from other calibrators, and differ."""
    rows = run.cross_fitted()
    if rows is not None and WEIGHT in rows:
        raw, weights, groups = values_of(rows, "raw", run.card.labels), rows[WEIGHT].to_numpy(), rows[GROUP].to_numpy()
    else:  # 0.1.0 stored no more than the cross-fitted scores
        cohort = raw_of_run(run, settings, new_data=False)
        raw, weights, groups = cohort.raw, cohort.weights, calibration_groups(calibration, cohort.encounters)
    reference = {}
    for i, (label, decision) in enumerate(calibration.decisions.items()):
        scores, flags = decision.apply(raw[:, i], groups)
        order = np.argsort(scores)[: np.isfinite(scores).sum()]
        flag_rate = float(np.average(flags[order], weights=weights[order]))
        reference[label] = LabelReference(scores[order], weights[order], flag_rate)
    return reference


def drift_from(reference: LabelReference, scores: Floats) -> tuple[float, float]:
    """The Kolmogorov-Smirnov distance and its p, with the reference at its effective size."""
    live = np.sort(logit(scores[~np.isnan(scores)]))
    if len(live) < FEWEST_FOR_DRIFT:
        return np.nan, np.nan
    known, weights = logit(reference.scores), reference.weights
    known_share = np.r_[0, np.cumsum(weights)] / weights.sum()
    live_share = np.arange(len(live) + 1) / len(live)
    live_ahead = live_share[1:] - known_share[np.searchsorted(known, live + _SAME_SCORE, "right")]
    known_ahead = known_share[1:] - live_share[np.searchsorted(live, known + _SAME_SCORE, "right")]
    distance = max(0.0, float(live_ahead.max()), float(known_ahead.max()))
    size = effective_size(weights)
    return distance, float(kstwo.sf(distance, max(1, round(size * len(live) / (size + len(live))))))
