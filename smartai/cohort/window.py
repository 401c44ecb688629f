"""Which notes count: those filed by the cut-off, each in its latest version."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from smartai.cohort.sheet import Sheet
from smartai.cohort.times import Times, read_times
from smartai.config import ReadingSettings
from smartai.schema import ADDENDUM, Array, Floats

_HOUR = np.timedelta64(1, "h")
_TO_END_OF_DAY = np.timedelta64(86_399, "s")


class TimeColumn(NamedTuple):
    """Times with the column that they were read from, so that a fault can name its cell."""

    sheet: Sheet
    name: str
    times: Times

    @classmethod
    def read(cls, sheet: Sheet, name: str, settings: ReadingSettings) -> "TimeColumn":
        return cls(sheet, name, read_times(sheet, name, settings))


def _instants(column: TimeColumn, used: Array, settings: ReadingSettings) -> Array:
    """The instants by which the window is measured. Only a row that is `used` can be refused."""
    sheet, name, times = column
    if settings.blank_time == "refuse":
        remedy = 'Fill it in, or set blank_time = "include" or "exclude".'
        sheet.refuse(used & np.isnat(times.written), name, "leaves the window unknown", remedy)
    if settings.date_only == "refuse":
        remedy = 'Export the time too, or set date_only = "start-of-day" or "end-of-day".'
        sheet.refuse(used & times.date_only, name, "has no time of day, so the window is unknown", remedy)
    if settings.date_only == "end-of-day":
        return np.where(times.date_only, times.instant + _TO_END_OF_DAY, times.instant)
    return times.instant


def refuse_mixed_offsets(settings: ReadingSettings, *columns: TimeColumn) -> None:
    """A time with a UTC offset can be compared with one that has none only if the site's zone is set."""
    if settings.timezone or not any(column.times.has_offset.any() for column in columns):
        return
    remedy = 'Set the site\'s zone in smartai.toml, such as timezone = "America/Chicago".'
    for sheet, name, times in columns:
        bare = ~times.has_offset & ~np.isnat(times.written)
        sheet.refuse(bare, name, "has no UTC offset, and other times have one", remedy)


def hours_after_admission(filed: TimeColumn, encounters: Sheet, encounter: Array, settings: ReadingSettings) -> Floats:
    """Real hours from admission to filing for each note; NaN where a blank time is allowed.

    `encounter` is each note's row in `encounters`.
    """
    admitted = TimeColumn.read(encounters, "admit_time", settings)
    has_text = ~filed.sheet.frame["_blank"].to_numpy()
    has_notes = np.bincount(encounter[has_text], minlength=len(encounters)) > 0
    start = _instants(admitted, has_notes, settings)
    end = _instants(filed, has_text, settings)
    refuse_mixed_offsets(settings, filed, admitted)
    hours: Floats = (end - start[encounter]) / _HOUR
    return hours


def _rows_among(rows: pd.DataFrame, others: pd.DataFrame) -> Array:
    """Whether each row equals a row of `others`. Columns are matched by their position."""
    return np.asarray(pd.MultiIndex.from_frame(rows).isin(pd.MultiIndex.from_frame(others)))


def cancellations(notes: Sheet) -> pd.DataFrame:
    """The `encounter_id` and `note_id` of the notes that these rows cancel."""
    cancels = (notes.binary("cancelled") == 1) & (notes.frame["note_id"] != "")
    return notes.frame.loc[cancels, ["encounter_id", "note_id"]]


def cancelled(notes: Sheet, withdrawn: pd.DataFrame) -> Array:
    """Mark every version and addendum of a cancelled note, whenever it was cancelled: it may be another patient's.

    `withdrawn` holds the `cancellations` of the whole source.
    """
    marked: Array = notes.binary("cancelled") == 1
    if withdrawn.empty:
        return marked
    ids = notes.frame[["encounter_id", "note_id"]]
    parent_ids = ids.assign(note_id=ids["note_id"].str.split(ADDENDUM, n=1, regex=False).str[0])
    return np.asarray(marked | _rows_among(ids, withdrawn) | _rows_among(parent_ids, withdrawn))


def superseded(notes: pd.DataFrame) -> Array:
    """Mark the earlier versions and exact repeats in a note index, and the notes that another replaces.

    Different texts under one id and time are parts of one version, and all stay. Here a note has a draft, two parts,
    and a repeat of the second part:

    >>> notes = pd.DataFrame({"encounter": 0, "note_id": "n", "filed": [1, 2, 2, 2], "checksum": [7, 8, 9, 9]})
    >>> superseded(notes).tolist()
    [True, False, False, True]
    """
    result = np.zeros(len(notes), bool)
    note_key = ["encounter", "note_id"]
    repeated = (notes.duplicated(note_key, keep=False) & (notes["note_id"] != "")).to_numpy()
    if repeated.any():
        versions = notes[repeated]
        latest = versions.groupby(note_key)["filed"].transform("max")
        copies = versions.duplicated([*note_key, "filed", "checksum"])
        result[repeated] = (versions["filed"] < latest) | copies
    if "replaces" in notes:
        replacements = notes[notes["replaces"] != ""]
        if not replacements.empty:
            result |= _rows_among(notes[note_key], replacements[["encounter", "replaces"]])
    return result
