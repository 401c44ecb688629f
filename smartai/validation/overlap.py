"""Recognising encounters that a model or a calibration has already seen, however they were exported again."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from smartai.cohort.cohort import Cohort
from smartai.cohort.labels import patient_keys
from smartai.cohort.sheet import Sheet
from smartai.cohort.text_prints import text_prints
from smartai.schema import Array, Floats

KEY, SPLIT = "_key", "_split"
FITTED_SPLITS = ("training", "selection")
_PRINT, _LETTERS = "_print", "_letters"
_IDENTITY = f"^(encounter_id|patient_id|admit_time|age|{KEY}|{SPLIT}|{_PRINT}|{_LETTERS}|_truth_.*)$"
# Fewer shared ids than this cannot show that they are another site's.
_FEWEST_TO_DOUBT_IDS = 20
# Agreement beyond chance, from 0 to 1, at which shared ids are the same encounters.
_AGREEING = 0.3
# Where more encounters than this share their text with another, a text alone identifies no one.
_MOST_REPEATED = 0.05


def encounter_keys(cohort: Cohort) -> pd.Series:
    """An id with its exact text, for telling that nothing at all has changed."""
    return cohort.ids + "#" + pd.Series(cohort.text_checksums).astype("str")


def with_identities(cohort: Cohort, truth: Mapping[str, Floats]) -> pd.DataFrame:
    """The encounters table, with the columns by which its rows can be recognised later."""
    prints = text_prints(cohort)
    columns = {KEY: encounter_keys(cohort), _PRINT: prints.hashes, _LETTERS: prints.letters}
    columns |= {f"_truth_{label}": column for label, column in truth.items()}
    return cohort.encounters.frame.assign(**columns)


def identities(encounters: pd.DataFrame) -> pd.DataFrame:
    return encounters.filter(regex=_IDENTITY)


def _agreement(known: pd.Series, new: pd.Series) -> float:
    """Cohen's kappa on the rows where both are given; NaN where the column cannot tell."""
    given = known.notna() & new.notna() & (known != "") & (new != "")
    known, new = known[given], new[given]
    chance = known.value_counts(normalize=True).mul(new.value_counts(normalize=True)).sum()
    if len(known) < _FEWEST_TO_DOUBT_IDS or chance == 1:
        return np.nan
    return float(((known == new).mean() - chance) / (1 - chance))


def _same_encounters(known: pd.DataFrame, new: pd.DataFrame) -> bool:
    """Rows that share ids are the same encounters, unless all else that could agree is no closer than chance."""
    shared = known.columns.intersection(new.columns)
    facts = [name for name in shared if name in ("admit_time", "age") or name.startswith("_truth_")]
    agreements = [_agreement(known[name], new[name]) for name in facts]
    if _LETTERS in shared and min(known[_LETTERS].nunique(), new[_LETTERS].nunique()) > 1:
        agreements.append(known[_LETTERS].rank().corr(new[_LETTERS].rank()))
    telling = [value for value in agreements if not np.isnan(value)]
    return not telling or max(telling) > max(_AGREEING, 3 / np.sqrt(len(known)))


def _are_row_numbers(ids: pd.Series) -> bool:
    return bool((ids.to_numpy() == np.arange(1, len(ids) + 1).astype(str)).all())


def _rows_by_text(known: pd.DataFrame, new: pd.DataFrame) -> Array:
    """Short texts such as "Heroin toxicity" recur by themselves, and count only in what is plainly a copy."""
    none = np.full(len(new), -1)
    if _PRINT not in known or not (known[_LETTERS] > 0).any():
        return none
    with_text = known[_PRINT].reset_index(drop=True)[known[_LETTERS].to_numpy() > 0]
    repeated = with_text.duplicated(keep=False)
    texts = with_text[~repeated]
    if repeated.mean() > _MOST_REPEATED:
        found = texts.isin(new[_PRINT]).sum()
        if found <= 0.5 * min(len(texts), (~new[_PRINT].isin(with_text[repeated])).sum()):
            return none
        if SPLIT in known:
            # Of rows with the same text, one that was fitted stands for all.
            held_out = ~known[SPLIT].isin(FITTED_SPLITS).to_numpy()[with_text.index]
            with_text = with_text.iloc[np.argsort(held_out, kind="stable")]
        texts = with_text.drop_duplicates()
    return np.asarray(np.r_[texts.index, -1][pd.Index(texts).get_indexer(new[_PRINT])])


class Match(NamedTuple):
    """For each new encounter, its row among the known ones, or -1. `foreign_ids` were shared by other encounters."""

    rows: Array
    foreign_ids: int


def match_encounters(known: pd.DataFrame, new: pd.DataFrame) -> Match:
    """By id first, and then by text. Both tables come from `with_identities`."""
    if "encounter_id" not in known:  # a calibration that 0.1.0 stored has only the key
        known = known.assign(encounter_id=known[KEY].str.rpartition("#")[0])
    by_id = pd.Index(known["encounter_id"]).get_indexer(new["encounter_id"])
    shared = np.flatnonzero(by_id >= 0)
    theirs, ours = known.iloc[by_id[shared]].reset_index(drop=True), new.iloc[shared].reset_index(drop=True)
    if len(shared) >= _FEWEST_TO_DOUBT_IDS:
        ids_hold = _same_encounters(theirs, ours)
    else:
        ids_hold = not (_are_row_numbers(known["encounter_id"]) and _are_row_numbers(new["encounter_id"]))
    foreign = shared[:0] if ids_hold else shared[theirs[KEY].to_numpy() != ours[KEY].to_numpy()]
    by_id[foreign] = -1
    rows = np.where(by_id >= 0, by_id, _rows_by_text(known, new))
    return Match(rows, int((rows[foreign] < 0).sum()))


class Overlap(NamedTuple):
    """For each new encounter: its split in a run or its ancestors, or a blank; and whether they fitted its patient."""

    splits: Array
    fitted_patients: Array
    foreign_ids: int

    @property
    def fitted(self) -> Array:
        return np.isin(self.splits, FITTED_SPLITS)


def overlap_with(lineage: Sequence[pd.DataFrame], new: pd.DataFrame) -> Overlap:
    """`lineage` has the encounters of a run, and of each run that it was fine-tuned from."""
    splits, fitted_patients, foreign_ids = np.full(len(new), "", object), np.zeros(len(new), bool), 0
    patients = pd.Series(patient_keys(Sheet("", new)))
    for known in lineage:
        match = match_encounters(known, new)
        found = np.append(known[SPLIT].to_numpy(object), "")[match.rows]
        splits = np.where((found != "") & ~np.isin(splits, FITTED_SPLITS), found, splits)
        foreign_ids = max(foreign_ids, match.foreign_ids)
        if "patient_id" in known and "patient_id" in new and not match.foreign_ids:
            fitted = known[known[SPLIT].isin(FITTED_SPLITS)]
            fitted_patients |= patients.isin(patient_keys(Sheet("", fitted))).to_numpy()
    fitted_patients |= patients.isin(patients[np.isin(splits, FITTED_SPLITS)]).to_numpy()
    return Overlap(splits, fitted_patients, foreign_ids)
