"""The record of the rows that fitted a calibration, each with the decision that was fitted without its patient."""

import json
from collections.abc import Mapping

import numpy as np
import pandas as pd

from smartai.calibration.decision import Decision, HeldOut, Outcome
from smartai.schema import Array
from smartai.validation.overlap import KEY, SPLIT, identities, match_encounters
from smartai.validation.runs import columns_of, values_of
from smartai.validation.scored import Scored

# With these and the raw scores, the service can tell how the cohort scores under the calibration itself.
WEIGHT = "_weight"
GROUP = "_group"


def calibration_record(scored: Scored, groups: Array, held_out: Mapping[str, HeldOut]) -> pd.DataFrame:
    """`held_out` has a fold for every row of the cohort, which is -1 for one that fitted nothing."""
    record = identities(scored.encounters.frame).drop(columns=SPLIT, errors="ignore")
    record = record.assign(**columns_of("raw", scored.labels, scored.raw), **{WEIGHT: scored.weights, GROUP: groups})
    for label, (folds, decisions) in held_out.items():
        stored = [json.dumps({"fold": fold, **decision.to_json()}) for fold, decision in enumerate(decisions)]
        record[f"_decision_{label}"] = pd.Categorical.from_codes(folds, stored)
    return record


def _put_stored_outcomes(record: pd.DataFrame, scored: Scored, outcome: Outcome) -> int:
    """A record from 0.1.0 has no decisions, only their outcomes, which hold for the very same notes alone."""
    source = pd.Index(record[KEY]).get_indexer(scored.encounters.frame[KEY])
    rows = np.flatnonzero(source >= 0)
    stored = Outcome._make(values_of(record, part, scored.labels)[source[rows]] for part in Outcome._fields)
    outcome.put(stored, rows)
    return len(rows)


def put_held_out(record: pd.DataFrame, scored: Scored, outcome: Outcome, groups: Array) -> int:
    """Put the recorded rows under their own decisions in `outcome`, and count them.

    A decision is applied to today's score, since the row's notes may have changed.
    """
    if WEIGHT not in record:
        return _put_stored_outcomes(record, scored, outcome)
    source = match_encounters(record, scored.encounters.frame).rows
    for column, label in enumerate(scored.labels):
        stored = record.get(f"_decision_{label}")
        if stored is None:
            continue
        folds = np.where(source >= 0, stored.cat.codes.to_numpy()[source], -1)
        rows = np.flatnonzero(folds >= 0)
        held_out = HeldOut(folds[rows], [Decision.from_json(json.loads(text)) for text in stored.cat.categories])
        outcome.column(column).put(held_out.outcome(scored.raw[rows, column], groups[rows]), rows)
    return int((source >= 0).sum())
