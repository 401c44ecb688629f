"""AUROC, AUPRC and the curves behind them. Rows with an unknown label or no score are left out."""

from typing import NamedTuple

import numpy as np

from smartai.metrics.design import Design
from smartai.schema import Array, Floats
from smartai.support.compiled import kernel

_FEWEST_STEPS = 200


class Curve(NamedTuple):
    """At each distinct score, from the highest: the weight of cases and non-cases at or above it."""

    scores: Floats
    true_positives: Floats
    false_positives: Floats


def _descending(truth: Floats, scores: Floats) -> tuple[Array, Array]:
    """The usable rows by falling score, and which of them is the last of its tie."""
    known = np.flatnonzero(~np.isnan(truth) & ~np.isnan(scores))
    order = known[np.argsort(-scores[known])]
    return order, np.diff(scores[order], append=-np.inf) != 0


def curve(truth: Floats, scores: Floats, weights: Floats) -> Curve:
    order, last = _descending(truth, scores)
    cases = weights[order] * truth[order]
    return Curve(scores[order][last], np.cumsum(cases)[last], np.cumsum(weights[order] - cases)[last])


@kernel
def _areas(
    weights: Array,
    order: Array,
    is_case: Array,
    steps: Array,
    unseen_step: Array,
    unseen_truth: Floats,
    unseen_weights: Floats,
) -> Floats:
    """AUROC and AUPRC under each column of `weights`, walking down the rows of `order` a step at a time.

    With steps [0, 1, 3], the top row is one step and the next two are another, whose rows count as tied.
    A replicate's unseen rows are added to their steps. Every inner loop is over the replicates.
    """
    replicates = weights.shape[1]
    true, false = np.zeros(replicates), np.zeros(replicates)
    roc, precision = np.zeros(replicates), np.zeros(replicates)
    in_step = np.zeros((2, replicates))
    new_false, new_true = in_step[0], in_step[1]
    unseen_in_order, next_unseen = np.argsort(unseen_step.ravel()), 0
    for step in range(len(steps) - 1):
        in_step[:] = 0
        for place in range(steps[step], steps[step + 1]):
            sums, row_weights = in_step[int(is_case[place])], weights[order[place]]
            for r in range(replicates):
                sums[r] += row_weights[r]
        while next_unseen < len(unseen_in_order):
            r, i = divmod(unseen_in_order[next_unseen], unseen_step.shape[1])
            if unseen_step[r, i] != step:
                break
            in_step[int(unseen_truth[r, i]), r] += unseen_weights[r, i]
            next_unseen += 1
        for r in range(replicates):
            roc[r] += new_false[r] * (true[r] + new_true[r] / 2)
            true[r] += new_true[r]
            false[r] += new_false[r]
            precision[r] += new_true[r] * true[r] / max(true[r] + false[r], 1e-300)
    areas = np.full((replicates, 2), np.nan)
    for r in range(replicates):
        if true[r] and false[r]:
            areas[r, 0] = roc[r] / (true[r] * false[r])
            areas[r, 1] = precision[r] / true[r]
    return areas


def _steps(is_case: Floats, last_of_tie: Array) -> Array:
    """Where runs of rows start: each tie that holds a case, and the non-cases between, which need no ranking.

    Long runs of non-cases are still cut, so that an unseen case falls near its true rank.
    """
    ties = np.r_[0, np.flatnonzero(last_of_tie) + 1]
    has_case = np.diff(np.r_[0, np.cumsum(is_case)][ties]) > 0
    cuts = ties[:: max(1, len(ties) // _FEWEST_STEPS)]
    return np.unique(np.r_[cuts, ties[:-1][has_case], ties[1:][has_case], len(is_case)])


def areas(truth: Floats, scores: Floats, weights: Floats) -> tuple[float, float]:
    """AUROC, and AUPRC as average precision."""
    order, last_of_tie = _descending(truth, scores)
    none = np.zeros((1, 0))
    steps = _steps(truth[order], last_of_tie)
    auroc, auprc = _areas(
        weights[:, None].copy(), order.astype(np.uint32), truth[order], steps, none.astype(int), none, none
    )[0]
    return float(auroc), float(auprc)


def resampled_areas(truth: Floats, scores: Floats, design: Design) -> Floats:
    """Rows of (AUROC, AUPRC): first the cohort's, then each replicate's."""
    result = np.full((1 + design.bootstrap.replicates, 2), np.nan)
    result[0] = areas(truth, scores, design.weights(truth))
    if np.isnan(result[0, 0]):
        return result
    order, last_of_tie = _descending(truth, scores)
    steps = _steps(truth[order], last_of_tie)
    unseen = design.unseen(truth, ~np.isnan(scores))
    highest_in_step = scores[order][steps[:-1]]
    unseen_step = np.maximum(np.searchsorted(-highest_in_step, -scores[unseen.like], "right") - 1, 0)
    done = 0
    for block in design.replicate_weights(truth):
        part = slice(done, done + len(block))
        unseen_rows = (np.ascontiguousarray(each[part]) for each in (unseen_step, unseen.truth, unseen.weights))
        result[1:][part] = _areas(
            np.ascontiguousarray(block.T), order.astype(np.uint32), truth[order], steps, *unseen_rows
        )
        done += len(block)
    return result


def macro_auprc(truth: Floats, scores: Floats, weights: Floats) -> float:
    """The mean over the labels for which it is defined."""
    values = [areas(truth[:, i], scores[:, i], weights)[1] for i in range(truth.shape[1])]
    defined = [value for value in values if not np.isnan(value)]
    return float(np.mean(defined)) if defined else np.nan
