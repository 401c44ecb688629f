"""Recognising encounters that a model or a calibration has already seen, however they were exported again."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from smartai.cohort.cohort import Cohort
from smartai.cohort.labels import patient_keys
from smartai.cohort.sheet import BLANKS, Sheet
from smartai.cohort.text_prints import text_prints
from smartai.errors import InputError
from smartai.schema import Array, Floats
from smartai.validation.same_text import NO_ROW, rows_by_notes, rows_by_text

# The columns that are stored with a run's encounters, so that they can be recognised.
KEY = "_key"
SPLIT = "_split"
_PRINT = "_print"
_LETTERS = "_letters"
_NOTE_PRINTS = "_note_prints"
_TRUTH_PREFIX = "_truth_"
_IDENTITY = ("encounter_id", "patient_id", "admit_time", "age", KEY, SPLIT, _PRINT, _LETTERS, _NOTE_PRINTS)

FITTED_SPLITS = ("training", "selection")
# Fewer shared ids than this cannot show that they are another site's.
_FEWEST_TO_DOUBT_IDS = 20
# Agreement beyond chance, from 0 to 1, at which shared ids are the same encounters.
_AGREEING = 0.3
# It must also be this many standard errors above 0.
_AGREEING_ERRORS = 3
# Row numbers must agree almost wholly, since one deleted row shifts all those after it.
_IN_LINE = 0.95


def encounter_keys(cohort: Cohort) -> pd.Series:
    """An id with its exact text, for telling that nothing at all has changed."""
    return cohort.ids + "#" + pd.Series(cohort.text_checksums).astype("str")


def with_identities(cohort: Cohort, labels: Sequence[str] = (), truth: Floats | None = None) -> pd.DataFrame:
    """The encounters table, with the columns by which its rows can be recognised later."""
    prints = text_prints(cohort)
    columns = {
        KEY: encounter_keys(cohort),
        _PRINT: prints.hashes,
        _LETTERS: prints.letters,
        _NOTE_PRINTS: pd.Series(prints.note_hashes, dtype=object),
    }
    if truth is not None:
        columns |= {_TRUTH_PREFIX + label: truth[:, column] for column, label in enumerate(labels)}
    return cohort.encounters.frame.assign(**columns)


def identities(encounters: pd.DataFrame) -> pd.DataFrame:
    """Only the columns by which rows are recognised."""
    return encounters[[name for name in encounters if name in _IDENTITY or name.startswith(_TRUTH_PREFIX)]]


def has_text_prints(encounters: pd.DataFrame) -> bool:
    """False for what 0.1.0 stored, which knows only each encounter's exact text."""
    return _PRINT in encounters


class Overlap(NamedTuple):
    """For each new encounter: its split in a run or its ancestors, or a blank; and whether they fitted its patient.

    `foreign_ids` counts the unseen encounters that have the id of some other, known encounter.
    """

    splits: Array
    fitted_patients: Array
    foreign_ids: int

    @property
    def fitted(self) -> Array:
        return np.isin(self.splits, FITTED_SPLITS)


def overlap_with(lineage: Sequence[pd.DataFrame], new: pd.DataFrame) -> Overlap:
    """`lineage` has the encounters of a run, and of each run that it was fine-tuned from."""
    patients = pd.Series(_patients(new))
    splits = np.full(len(new), "", object)
    fitted_patients = np.zeros(len(new), bool)
    foreign_ids = np.zeros(len(new), bool)
    for known in lineage:
        match = match_encounters(known, new)
        found = match.rows != NO_ROW
        known_splits = np.full(len(new), "", object)
        known_splits[found] = known[SPLIT].to_numpy(object)[match.rows[found]]
        # A row that fitted one run stays fitted, whatever its split in another.
        updated = (known_splits != "") & ~np.isin(splits, FITTED_SPLITS)
        splits[updated] = known_splits[updated]
        foreign_ids |= match.foreign_ids
        if "patient_id" in known and "patient_id" in new and not match.foreign_ids.any():
            fitted_patients |= patients.isin(_patients(known[_was_fitted(known)])).to_numpy()
    # A patient is also known through a fitted encounter, although the patient's id may have changed.
    fitted_patients |= patients.isin(patients[np.isin(splits, FITTED_SPLITS)]).to_numpy()
    unseen = splits == ""
    return Overlap(splits=splits, fitted_patients=fitted_patients, foreign_ids=int((foreign_ids & unseen).sum()))


def _patients(encounters: pd.DataFrame) -> Array:
    return patient_keys(Sheet("", encounters))


def _was_fitted(known: pd.DataFrame) -> Array:
    """A calibration's record has no splits, since all its rows fitted it."""
    if SPLIT not in known:
        return np.ones(len(known), bool)
    return np.asarray(known[SPLIT].isin(FITTED_SPLITS))


class Match(NamedTuple):
    """For each new encounter, its row among the known ones, or -1. `foreign_ids` were shared by other encounters."""

    rows: Array
    foreign_ids: Array


def match_encounters(known: pd.DataFrame, new: pd.DataFrame) -> Match:
    """Match by id, unless the text is plainly another known encounter's; then by text; then by patient and time."""
    has_prints = has_text_prints(known) and has_text_prints(new)
    known_texts = _text_hashes(known, has_prints)
    new_texts = _text_hashes(new, has_prints)
    by_text = rows_by_text(known_texts, new_texts, _was_fitted(known))
    if has_prints:
        by_notes = rows_by_notes(known[_NOTE_PRINTS].to_list(), new[_NOTE_PRINTS].to_list())
        by_text = _first_found(by_text, by_notes)

    by_id = pd.Index(known["encounter_id"]).get_indexer(new["encounter_id"])
    has_known_id = by_id != NO_ROW
    unchanged = has_known_id & (known_texts[by_id] == new_texts)
    # These have a known id and an unknown text: either the text was changed, or the id is another site's.
    in_doubt = has_known_id & ~unchanged & (by_text == NO_ROW)
    row_numbers = _are_row_numbers(known["encounter_id"]) and _are_row_numbers(new["encounter_id"])
    # Unchanged rows vouch for real ids. They say nothing of the row numbers after them.
    evidence = np.flatnonzero(in_doubt if row_numbers else in_doubt | unchanged)
    no_rows = np.zeros(len(new), bool)

    if _ids_hold(known.iloc[by_id[evidence]], new.iloc[evidence], row_numbers):
        rows = np.where(unchanged | in_doubt, by_id, by_text)
        return Match(rows=_first_found(rows, _rows_by_admission(known, new)), foreign_ids=no_rows)
    # Where the encounters' ids are another site's, so are the patients'.
    return Match(rows=np.where(unchanged, by_id, by_text), foreign_ids=no_rows if row_numbers else in_doubt)


def _first_found(rows: Array, fallback: Array) -> Array:
    return np.where(rows != NO_ROW, rows, fallback)


def _text_hashes(encounters: pd.DataFrame, has_prints: bool) -> Array:
    """A number for each encounter's text, which is 0 for none. Without prints, it is the checksum in the key."""
    if has_prints:
        return np.asarray(encounters[_PRINT])
    checksums = encounters[KEY].str.rsplit("#", n=1).str.get(-1)
    return np.asarray(checksums.astype(np.int64))


def _are_row_numbers(ids: pd.Series) -> bool:
    return bool((ids.to_numpy() == np.arange(1, len(ids) + 1).astype(str)).all())


def _rows_by_admission(known: pd.DataFrame, new: pd.DataFrame) -> Array:
    """One patient, admitted at one time, is one encounter under any id."""
    columns = ["patient_id", "admit_time"]
    if not all(name in known and name in new for name in columns):
        return np.full(len(new), NO_ROW)
    admissions = known[columns].reset_index(drop=True)
    given = ~admissions["patient_id"].str.lower().isin(BLANKS) & (admissions["admit_time"] != "")
    unambiguous = admissions[given].drop_duplicates(keep=False).reset_index(names="row")
    return np.asarray(new[columns].merge(unambiguous, how="left")["row"].fillna(NO_ROW), int)


def _ids_hold(known: pd.DataFrame, new: pd.DataFrame, row_numbers: bool) -> bool:
    """Rows that share ids are the same encounters, unless all else that could agree is no closer than chance.

    The two tables have those rows only, in pairs.
    """
    if len(known) < _FEWEST_TO_DOUBT_IDS:
        return not row_numbers
    agreement = _best_agreement(known.reset_index(drop=True), new.reset_index(drop=True))
    beyond_chance = bool(agreement > max(_AGREEING, _AGREEING_ERRORS / np.sqrt(len(known))))
    if row_numbers and beyond_chance and agreement < _IN_LINE:
        raise InputError(
            "The rows have no ids and other text than in training, yet partly line up with the training rows, so it "
            "is unknown which were fitted. Give both files an encounter_id column."
        )
    return beyond_chance


def _best_agreement(known: pd.DataFrame, new: pd.DataFrame) -> float:
    """How well paired rows agree in whatever agrees best. It is 1 where nothing can tell, so that ids stand."""
    shared = known.columns.intersection(new.columns)
    facts = [name for name in shared if name in ("admit_time", "age") or name.startswith(_TRUTH_PREFIX)]
    agreements = [_agreement(known[name], new[name]) for name in facts]
    if _LETTERS in shared and known[_LETTERS].nunique() > 1 and new[_LETTERS].nunique() > 1:
        # An export may add to every text, so their lengths are compared by rank (Spearman's correlation).
        agreements.append(known[_LETTERS].rank().corr(new[_LETTERS].rank()))
    return max((value for value in agreements if not np.isnan(value)), default=1.0)


def _agreement(known: pd.Series, new: pd.Series) -> float:
    """Cohen's kappa on the rows where both are given; NaN where the column cannot tell."""
    given = known.notna() & new.notna() & (known != "") & (new != "")
    known = known[given]
    new = new[given]
    by_chance = (known.value_counts(normalize=True) * new.value_counts(normalize=True)).sum()
    if len(known) < _FEWEST_TO_DOUBT_IDS or by_chance == 1:
        return np.nan
    observed = (known == new).mean()
    return float((observed - by_chance) / (1 - by_chance))
