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
    share_flagged = np.bincount(of_row, flagged)[of_row] / np.bincount(of_row)[of_row]
    if not np.isin(share_flagged, (0, 1)).all() or not flagged.any():
        made_the_strata = False
    elif cohort_flagged is not None and np.isclose(weights.sum(), len(cohort_flagged), rtol=SAME_TOTAL):
        made_the_strata = bool(np.isclose(weights[flagged].sum(), cohort_flagged.sum(), rtol=SAME_TOTAL))
    else:
        made_the_strata = min(flagged.sum(), (~flagged).sum()) >= _FEWEST_TO_SHOW_THE_DESIGN
    return flagged if made_the_strata else np.ones(len(flagged), bool)


def read_strata(encounters: Sheet, truth: Floats, whole: bool) -> Strata | None:
    """None where every row counts once. `whole` says that no row of the sample has been left out."""
    weights = read_weights(encounters)
    named = "stratum" in encounters and "weight" in encounters
    # A review of every chart has weights of 1, and is a sample only in so far as answers are blank.
    partly_answered = np.isnan(truth).any(axis=0) & ~np.isnan(truth).all(axis=0)
    if (weights == 1).all() and not (named and partly_answered.any()):
        return None
    if named:
        of_row = pd.factorize(encounters.text("stratum").str.lower(), sort=True)[0]
    elif len(np.unique(weights)) * _ROWS_FOR_EACH_WEIGHT <= len(weights):
        of_row = np.unique(weights, return_inverse=True)[1]
    else:
        of_row = np.zeros(len(weights), int)
    return Strata(of_row, weights, totals_known=named and whole, flaggable=np.ones(len(weights), bool))
