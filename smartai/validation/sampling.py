"""What a table's `weight` and `stratum` columns say about how its rows were drawn."""

import numpy as np
import pandas as pd

from smartai.cohort.labels import read_weights
from smartai.cohort.sheet import Sheet
from smartai.metrics.design import Strata
from smartai.schema import Array, Floats

# Without a `stratum` column, rows of equal weight are taken as a stratum if that leaves this many in each, on average.
_ROWS_FOR_EACH_WEIGHT = 5
# A spreadsheet may have rounded the weights.
SAME_TOTAL = 0.01
# With no cohort to count in, this many flagged and unflagged charts, all in strata of their own, show the design.
_FEWEST_TO_SHOW_THE_DESIGN = 30


def flaggable_rows(of_row: Array, weights: Floats, flagged: Array, cohort_flagged: Array | None) -> Array:
    """The rows whose stratum can hold a flagged encounter: all of them, unless the flags themselves made the strata.

    If they did, a stratum of unflagged charts hides no false alert, however heavy it is. `cohort_flagged` has the
    flags of every encounter that was scored, in the sample or not.
    """
    if _flags_made_the_strata(of_row, weights, flagged, cohort_flagged):
        return flagged
    return np.ones(len(flagged), bool)


def _flags_made_the_strata(of_row: Array, weights: Floats, flagged: Array, cohort_flagged: Array | None) -> bool:
    has_mixed_stratum = np.isin(of_row[flagged], of_row[~flagged]).any()
    if has_mixed_stratum or not flagged.any():
        return False
    if cohort_flagged is not None and _same_total(weights.sum(), len(cohort_flagged)):
        return _same_total(weights[flagged].sum(), cohort_flagged.sum())
    return bool(min(flagged.sum(), (~flagged).sum()) >= _FEWEST_TO_SHOW_THE_DESIGN)


def _same_total(weight: float, encounters: int) -> bool:
    return bool(np.isclose(weight, encounters, rtol=SAME_TOTAL))


def read_strata(encounters: Sheet, truth: Floats, whole: bool) -> Strata | None:
    """The strata, or None where every row counts once. `whole` says that no row of the sample has been left out."""
    weights = read_weights(encounters)
    named = "stratum" in encounters and "weight" in encounters
    # A review of every chart has weights of 1, and is a sample only in so far as answers are blank.
    blank = np.isnan(truth)
    partly_answered = blank.any(axis=0) & ~blank.all(axis=0)
    is_sample = (weights != 1).any() or (named and partly_answered.any())
    if not is_sample:
        return None
    if named:
        of_row, _ = pd.factorize(encounters.text("stratum").str.lower(), sort=True)
    else:
        of_row = _strata_by_weight(weights)
    return Strata(of_row, weights, totals_known=named and whole, flaggable=np.ones(len(weights), bool))


def _strata_by_weight(weights: Floats) -> Array:
    """A stratum for each distinct weight, or a single one where too few rows share their weights."""
    distinct_weights, of_row = np.unique(weights, return_inverse=True)
    if len(distinct_weights) * _ROWS_FOR_EACH_WEIGHT <= len(weights):
        return of_row
    return np.zeros(len(weights), int)
