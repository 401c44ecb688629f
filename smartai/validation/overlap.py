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

KEY, SPLIT = "_key", "_split"
FITTED_SPLITS = ("training", "selection")
_PRINT, _LETTERS, _NOTE_PRINTS = "_print", "_letters", "_note_prints"
_IDENTITY = f"^(encounter_id|patient_id|admit_time|age|{KEY}|{SPLIT}|{_PRINT}|{_LETTERS}|{_NOTE_PRINTS}|_truth_.*)$"
# Fewer shared ids than this cannot show that they are another site's.
_FEWEST_TO_DOUBT_IDS = 20
# Agreement beyond chance, from 0 to 1, at which shared ids are the same encounters.
_AGREEING = 0.3
# Row numbers must agree almost wholly, since one deleted row shifts all those after it.
_IN_LINE = 0.95
# Where more encounters than this share their text with another, a text alone identifies no one.
_MOST_REPEATED = 0.05
# Unless more than this share of one table's unrepeated texts is in the other, which makes it a copy.
_COPIED = 0.5
# Standard errors by which matching texts may outnumber what recurring texts predict, and still be chance.
_CHANCE_ERRORS = 4


def encounter_keys(cohort: Cohort) -> pd.Series:
    """An id with its exact text, for telling that nothing at all has changed."""
    return cohort.ids + "#" + pd.Series(cohort.text_checksums).astype("str")


def with_identities(cohort: Cohort, labels: Sequence[str] = (), truth: Floats | None = None) -> pd.DataFrame:
    """The encounters table, with the columns by which its rows can be recognised later."""
    prints = text_prints(cohort)
    columns = {KEY: encounter_keys(cohort), _PRINT: prints.hashes, _LETTERS: prints.letters}
    columns[_NOTE_PRINTS] = pd.Series(prints.note_hashes, dtype=object)
    if truth is not None:
        columns |= {f"_truth_{label}": truth[:, i] for i, label in enumerate(labels)}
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


def _best_agreement(known: pd.DataFrame, new: pd.DataFrame) -> float:
    """How well paired rows agree in whatever agrees best. It is 1 where nothing can tell, so that ids stand."""
    shared = known.columns.intersection(new.columns)
    facts = [name for name in shared if name in ("admit_time", "age") or name.startswith("_truth_")]
    agreements = [_agreement(known[name], new[name]) for name in facts]
    if _LETTERS in shared and min(known[_LETTERS].nunique(), new[_LETTERS].nunique()) > 1:
        agreements.append(known[_LETTERS].rank().corr(new[_LETTERS].rank()))
    return max((value for value in agreements if not np.isnan(value)), default=1.0)


def _ids_hold(known: pd.DataFrame, new: pd.DataFrame, row_numbers: bool) -> bool:
    """Rows that share ids are the same encounters, unless all else that could agree is no closer than chance."""
    if len(known) < _FEWEST_TO_DOUBT_IDS:
        return not row_numbers
    agreement = _best_agreement(known.reset_index(drop=True), new.reset_index(drop=True))
    beyond_chance = bool(agreement > max(_AGREEING, 3 / np.sqrt(len(known))))
    if row_numbers and beyond_chance and agreement < _IN_LINE:
        raise InputError(
            "The rows have no ids and other text than in training, yet partly line up with the training rows, so it "
            "is unknown which were fitted. Give both files an encounter_id column."
        )
    return beyond_chance


def _are_row_numbers(ids: pd.Series) -> bool:
    return bool((ids.to_numpy() == np.arange(1, len(ids) + 1).astype(str)).all())


def has_text_prints(encounters: pd.DataFrame) -> bool:
    """False for what 0.1.0 stored, which knows only each encounter's exact text."""
    return _PRINT in encounters


def _texts(encounters: pd.DataFrame, exact: bool) -> Array:
    """A number for each encounter's text, which is 0 for none."""
    return np.asarray(encounters[KEY].str.rpartition("#")[2].astype(np.int64) if exact else encounters[_PRINT])


def _rows_by_text(known_texts: Array, new_texts: Array, fitted: Array) -> Array:
    """For each new text, the known row that has it, or -1.

    Among whole charts, no two patients share a text, so one match is enough. Among short narratives a few do, and
    matches count only if there are more than that explains. Among lines such as "Heroin toxicity" many do, and they
    count only if the new table is plainly a copy.
    """
    texts = pd.Series(known_texts)[known_texts != 0]
    repeated = texts.duplicated(keep=False)
    identifying = texts[~repeated]
    if repeated.mean() > _MOST_REPEATED:
        could_match = min(len(identifying), (~np.isin(new_texts, texts[repeated])).sum())
        if identifying.isin(new_texts).sum() <= _COPIED * could_match:
            return np.full(len(new_texts), -1)
        # Of rows with the same text, one that was fitted stands for all.
        identifying = texts.iloc[np.argsort(~fitted[texts.index], kind="stable")].drop_duplicates()
    elif repeated.any():
        by_chance = repeated.mean() * len(new_texts)
        if np.isin(new_texts, identifying).sum() <= by_chance + _CHANCE_ERRORS * np.sqrt(by_chance + 1):
            return np.full(len(new_texts), -1)
    row_of_text = pd.Series(identifying.index, identifying.to_numpy())
    return np.asarray(row_of_text.reindex(new_texts, fill_value=-1))


def _own_notes(encounters: pd.DataFrame) -> pd.DataFrame:
    """The notes that only one encounter has, each with its `row`."""
    prints = encounters[_NOTE_PRINTS].to_list()
    rows = np.repeat(np.arange(len(prints)), [len(own) for own in prints])
    return (
        pd.DataFrame({"row": rows, "note": np.concatenate(prints)})
        .drop_duplicates()
        .drop_duplicates("note", keep=False)
    )


def _rows_by_notes(known: pd.DataFrame, new: pd.DataFrame) -> Array:
    """Another window gives an encounter more notes or fewer. It is the same if half of one side's are in the other."""
    theirs, ours = _own_notes(known), _own_notes(new)
    shared = ours.merge(theirs, on="note", suffixes=("", "_known")).value_counts(["row", "row_known"])
    new_rows, known_rows = (shared.index.get_level_values(level).to_numpy() for level in (0, 1))
    sizes = np.bincount(ours["row"])[new_rows], np.bincount(theirs["row"])[known_rows]
    same = (2 * shared.to_numpy() >= np.minimum(*sizes)) & (np.maximum(*sizes) > 1)
    rows = np.full(len(new), -1)
    rows[new_rows[same]] = known_rows[same]
    return rows


def _rows_by_admission(known: pd.DataFrame, new: pd.DataFrame) -> Array:
    """One patient, admitted at one time, is one encounter under any id."""
    columns = ["patient_id", "admit_time"]
    if not set(columns) <= set(known.columns) & set(new.columns):
        return np.full(len(new), -1)
    given = known[columns].reset_index(drop=True)
    given = given[~given["patient_id"].str.lower().isin(BLANKS) & (given["admit_time"] != "")]
    given = given.drop_duplicates(keep=False).reset_index(names="row")
    return np.asarray(new[columns].merge(given, how="left")["row"].fillna(-1), int)


class Match(NamedTuple):
    """For each new encounter, its row among the known ones, or -1. `foreign_ids` were shared by other encounters."""

    rows: Array
    foreign_ids: Array


def match_encounters(known: pd.DataFrame, new: pd.DataFrame) -> Match:
    """By id, unless the text is plainly another known encounter's; then by text; then by patient and time."""
    exact = not (has_text_prints(known) and has_text_prints(new))
    known_texts, new_texts = _texts(known, exact), _texts(new, exact)
    fitted = known[SPLIT].isin(FITTED_SPLITS).to_numpy() if SPLIT in known else np.ones(len(known), bool)
    by_text = _rows_by_text(known_texts, new_texts, fitted)
    if not exact:
        by_text = np.where(by_text >= 0, by_text, _rows_by_notes(known, new))
    by_id = pd.Index(known["encounter_id"]).get_indexer(new["encounter_id"])
    unchanged = (by_id >= 0) & (known_texts[by_id] == new_texts)
    in_doubt = (by_id >= 0) & ~unchanged & (by_text < 0)
    row_numbers = _are_row_numbers(known["encounter_id"]) and _are_row_numbers(new["encounter_id"])
    # Unchanged rows vouch for real ids. They say nothing of the row numbers after them.
    evidence = np.flatnonzero(in_doubt if row_numbers else in_doubt | unchanged)
    if _ids_hold(known.iloc[by_id[evidence]], new.iloc[evidence], row_numbers):
        rows = np.where(unchanged | in_doubt, by_id, by_text)
        return Match(np.where(rows >= 0, rows, _rows_by_admission(known, new)), np.zeros(len(new), bool))
    # Where the encounters' ids are another site's, so are the patients'.
    return Match(np.where(unchanged, by_id, by_text), in_doubt & (not row_numbers))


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
    splits = np.full(len(new), "", object)
    fitted_patients, foreign_ids = np.zeros(len(new), bool), np.zeros(len(new), bool)
    patients = pd.Series(patient_keys(Sheet("", new)))
    for known in lineage:
        match = match_encounters(known, new)
        found = np.append(known[SPLIT].to_numpy(object), "")[match.rows]
        splits = np.where((found != "") & ~np.isin(splits, FITTED_SPLITS), found, splits)
        foreign_ids |= match.foreign_ids
        if "patient_id" in known and "patient_id" in new and not match.foreign_ids.any():
            fitted = known[known[SPLIT].isin(FITTED_SPLITS)]
            fitted_patients |= patients.isin(patient_keys(Sheet("", fitted))).to_numpy()
    fitted_patients |= patients.isin(patients[np.isin(splits, FITTED_SPLITS)]).to_numpy()
    return Overlap(splits, fitted_patients, int((foreign_ids & (splits == "")).sum()))
