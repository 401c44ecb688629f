"""A cohort's encounters table: the user's, the export's own, or the one within the notes."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from smartai.cohort.note_index import TEXT_COLUMNS
from smartai.cohort.sheet import Sheet
from smartai.cohort.sources import NoteSource
from smartai.cohort.tables import ROW, Source
from smartai.errors import InputError
from smartai.schema import NOTE_COLUMNS


def given_encounters(encounters: Source | None, source: NoteSource) -> Sheet | None:
    """The export's own table, or the user's. Given both, the user's rows take the columns that they lack."""
    exported = source.reader.encounters()
    if exported is not None:
        exported.require_unique("encounter_id")
    if encounters is None:
        return exported
    given = Sheet.read(encounters, "encounter_id", source.settings, "encounters")
    given.require_unique("encounter_id")
    if exported is None:
        return given
    return _with_columns_of(given, exported, list(exported.frame.columns.difference(given.frame.columns)))


def encounters_within(notes: Sheet, note_labels: Sequence[str]) -> Sheet:
    """One row for each encounter of a file that is both tables. A value may stand on any of its rows.

    An encounter has one of the `note_labels` if any of its notes has. In other columns its rows must agree.
    """
    frame = notes.frame.drop(columns=[*NOTE_COLUMNS, *TEXT_COLUMNS], errors="ignore")
    encounter, ids = pd.factorize(frame["encounter_id"])
    if len(ids) == len(frame):
        return Sheet(notes.name, frame)
    result = frame.drop_duplicates("encounter_id").reset_index(drop=True)
    faults = {}
    for column in frame.columns.difference(["encounter_id", ROW]):
        if column in note_labels:
            highest = pd.Series(notes.binary(column)).groupby(encounter).max()
            result[column] = highest.map({0.0: "0", 1.0: "1"}).fillna("").astype("str")
            continue
        given = frame[column].where(frame[column] != "")
        result[column] = given.groupby(encounter).first().fillna("")
        differs = given.notna().to_numpy() & (given.to_numpy() != result[column].to_numpy()[encounter])
        try:
            notes.refuse(differs, column, "differs from the encounter's earlier row", "Make them agree.")
        except InputError as fault:
            faults[column] = fault
    return Sheet(notes.name, result, faults)


def with_note_labels(encounters: Sheet, notes: Sheet, note_labels: Sequence[str]) -> Sheet:
    """Add the labels that only the notes have, rolled up to their encounters."""
    lacking = [label for label in note_labels if label in notes and label not in encounters]
    if not lacking:
        return encounters
    return _with_columns_of(encounters, encounters_within(notes, lacking), lacking)


def _with_columns_of(encounters: Sheet, other: Sheet, columns: Sequence[str]) -> Sheet:
    joined = encounters.frame.merge(other.frame[["encounter_id", *columns]], how="left", on="encounter_id")
    return replace(encounters, frame=joined.fillna(""))
