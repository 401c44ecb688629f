"""AUROC, AUPRC and the curves behind them. Rows with an unknown label or no score are left out."""

from typing import NamedTuple

import numpy as np

from smartai.metrics.design import Design
from smartai.schema import Array, Floats
from smartai.support.compiled import kernel

# The columns of a table of areas. AUPRC is average precision.
AUROC, AUPRC = range(2)
_FEWEST_STEPS = 200


class Curve(NamedTuple):
    """At each distinct score, from the highest: the weight of cases and non-cases at or above it."""

    scores: Floats
    true_positives: Floats
    false_positives: Floats


class _Ranked(NamedTuple):
    """The usable rows by falling score: their numbers, labels and scores, and whether each is the last of its tie."""

    rows: Array
    truth: Floats
    scores: Floats
    ends_tie: Array


def _ranked(truth: Floats, scores: Floats) -> _Ranked:
    usable = np.flatnonzero(~np.isnan(truth) & ~np.isnan(scores))
    rows = usable[np.argsort(-scores[usable])]
    falling = scores[rows]
    ends_tie = np.diff(falling, append=-np.inf) != 0
    # Unsigned numbers spare the kernel a check for a negative index.
    return _Ranked(rows=rows.astype(np.uint32), truth=truth[rows], scores=falling, ends_tie=ends_tie)


def curve(truth: Floats, scores: Floats, weights: Floats) -> Curve:
    """The points of the ROC and precision-recall curves, as counts.

    >>> curve(truth=np.array([1.0, 0, 1]), scores=np.array([0.9, 0.4, 0.4]), weights=np.array([1.0, 5, 2]))
    Curve(scores=array([0.9, 0.4]), true_positives=array([1., 3.]), false_positives=array([0., 5.]))
    """
    ranked = _ranked(truth, scores)
    row_weights = weights[ranked.rows]
    case_weights = row_weights * ranked.truth
    return Curve(
        scores=ranked.scores[ranked.ends_tie],
        true_positives=np.cumsum(case_weights)[ranked.ends_tie],
        false_positives=np.cumsum(row_weights - case_weights)[ranked.ends_tie],
    )


def _step_bounds(ranked: _Ranked) -> Array:
    """Cut the ranked rows into steps: each tie that holds a case, and the non-cases between, which need no ranking.

    Long runs of non-cases are still cut, so that an unseen case falls near its true rank. Of 1,000 distinct scores,
    every fifth starts a step, and a case that is ranked third has a step of its own:

    >>> truth = (np.arange(1000) == 2) * 1.0
    >>> _step_bounds(_ranked(truth, scores=np.linspace(1, 0, 1000)))[:6].tolist()
    [0, 2, 3, 5, 10, 15]
    """
    tie_bounds = np.r_[0, np.flatnonzero(ranked.ends_tie) + 1]
    cases_above = np.r_[0, np.cumsum(ranked.truth)]
    has_case = np.diff(cases_above[tie_bounds]) > 0
    case_starts = tie_bounds[:-1][has_case]
    case_ends = tie_bounds[1:][has_case]
    regular_cuts = tie_bounds[:: max(1, len(tie_bounds) // _FEWEST_STEPS)]
    return np.unique(np.r_[regular_cuts, case_starts, case_ends, len(ranked.rows)])


@kernel
def _areas(
    weights: Array,
    rows: Array,
    is_case: Array,
    step_bounds: Array,
    unseen_step: Array,
    unseen_truth: Floats,
    unseen_weights: Floats,
) -> Floats:
    """AUROC and AUPRC under each column of `weights`, which is a replicate, walking down `rows` a step at a time.

    The rows of a step count as tied, and a replicate's unseen rows join their steps. Every inner loop is over the
    replicates, so that the compiler can do several at once.

    Here a case is on top, and the next step has a case and a non-case. The first case outranks the non-case and the
    second ties with it, so AUROC is (1 + 1/2) / 2. Their precisions are 1 and 2/3, whose mean is AUPRC. The second
    replicate gives weight to an unseen non-case in the top step.

    >>> _areas(
    ...     weights=np.ones((3, 2)),
    ...     rows=np.arange(3, dtype=np.uint32),
    ...     is_case=np.array([1.0, 1, 0]),
    ...     step_bounds=np.array([0, 1, 3]),
    ...     unseen_step=np.array([[0], [0]]),
    ...     unseen_truth=np.array([[0.0], [0.0]]),
    ...     unseen_weights=np.array([[0.0], [1.0]]),
    ... ).round(2).tolist()
    [[0.75, 0.83], [0.5, 0.5]]
    """
    replicates = weights.shape[1]
    cases = np.zeros(replicates)
    non_cases = np.zeros(replicates)
    concordant_pairs = np.zeros(replicates)
    summed_precision = np.zeros(replicates)
    in_step = np.zeros((2, replicates))  # by label
    new_non_cases = in_step[0]
    new_cases = in_step[1]
    unseen_by_step = np.argsort(unseen_step.ravel())
    next_unseen = 0

    for step in range(len(step_bounds) - 1):
        # Weigh the step's own rows.
        in_step[:] = 0
        for rank in range(step_bounds[step], step_bounds[step + 1]):
            sums = in_step[int(is_case[rank])]
            row_weights = weights[rows[rank]]
            for r in range(replicates):
                sums[r] += row_weights[r]

        # Add the unseen rows that fall in it.
        while next_unseen < len(unseen_by_step):
            r, column = divmod(unseen_by_step[next_unseen], unseen_step.shape[1])
            if unseen_step[r, column] != step:
                break
            in_step[int(unseen_truth[r, column]), r] += unseen_weights[r, column]
            next_unseen += 1

        # Its non-cases rank below every case so far, and tie with its own. Its cases share one precision.
        for r in range(replicates):
            concordant_pairs[r] += new_non_cases[r] * (cases[r] + new_cases[r] / 2)
            cases[r] += new_cases[r]
            non_cases[r] += new_non_cases[r]
            summed_precision[r] += new_cases[r] * cases[r] / max(cases[r] + non_cases[r], 1e-300)

    areas = np.full((replicates, 2), np.nan)
    for r in range(replicates):
        if cases[r] and non_cases[r]:
            areas[r, AUROC] = concordant_pairs[r] / (cases[r] * non_cases[r])
            areas[r, AUPRC] = summed_precision[r] / cases[r]
    return areas


def _cohort_areas(ranked: _Ranked, step_bounds: Array, weights: Floats) -> Floats:
    """The two areas of the rows themselves, which are a single replicate with no unseen row."""
    no_unseen = np.zeros((1, 0))
    (areas,) = _areas(
        weights[:, None].copy(), ranked.rows, ranked.truth, step_bounds, no_unseen.astype(int), no_unseen, no_unseen
    )
    return np.asarray(areas)


def _step_of(scores: Floats, ranked: _Ranked, step_bounds: Array) -> Array:
    """The step that each score falls in, which is the last whose highest score is no lower."""
    highest_in_step = ranked.scores[step_bounds[:-1]]
    steps_no_lower = np.searchsorted(-highest_in_step, -scores, "right")
    return np.maximum(steps_no_lower - 1, 0)


def resampled_areas(truth: Floats, scores: Floats, design: Design) -> Floats:
    """A table with the columns `AUROC` and `AUPRC`. Its first line is the cohort's, and the replicates' follow."""
    ranked = _ranked(truth, scores)
    step_bounds = _step_bounds(ranked)
    cohort_areas = _cohort_areas(ranked, step_bounds, design.weights(truth))
    if np.isnan(cohort_areas[AUROC]):
        return np.full((1 + design.bootstrap.replicates, 2), np.nan)

    unseen = design.unseen(truth, scored=~np.isnan(scores))
    unseen_step = _step_of(scores[unseen.like], ranked, step_bounds)
    areas = [cohort_areas]
    first = 0
    for block in design.replicate_weights(truth):
        in_block = slice(first, first + len(block))
        block_areas = _areas(
            weights=np.ascontiguousarray(block.T),
            rows=ranked.rows,
            is_case=ranked.truth,
            step_bounds=step_bounds,
            unseen_step=np.ascontiguousarray(unseen_step[in_block]),
            unseen_truth=np.ascontiguousarray(unseen.truth[in_block]),
            unseen_weights=np.ascontiguousarray(unseen.weights[in_block]),
        )
        areas.append(block_areas)
        first += len(block)
    return np.vstack(areas)


def macro_auprc(truth: Floats, scores: Floats, weights: Floats) -> float:
    """The mean AUPRC of the labels for which it is defined. `truth` and `scores` have a column for each label."""
    defined = []
    for column in range(truth.shape[1]):
        ranked = _ranked(truth[:, column], scores[:, column])
        auprc = _cohort_areas(ranked, _step_bounds(ranked), weights)[AUPRC]
        if not np.isnan(auprc):
            defined.append(auprc)
    return float(np.mean(defined)) if defined else np.nan
