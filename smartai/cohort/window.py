"""Which notes count: those filed by the cut-off, each in its latest version."""

import numpy as np
import pandas as pd

from smartai.cohort.sheet import Sheet
from smartai.cohort.times import Times, read_times
from smartai.config import ReadingSettings
from smartai.schema import ADDENDUM, Array, Floats

_HOUR = np.timedelta64(1, "h")
_TO_END_OF_DAY = np.timedelta64(86_399, "s")


def _instants(sheet: Sheet, column: str, times: Times, used: Array, settings: ReadingSettings) -> Array:
    if settings.blank_time == "refuse":
        remedy = 'Fill it in, or set blank_time = "include" or "exclude".'
        sheet.refuse(used & np.isnat(times.written), column, "leaves the window unknown", remedy)
    if settings.date_only == "refuse":
        remedy = 'Export the time too, or set date_only = "start-of-day" or "end-of-day".'
        sheet.refuse(used & times.date_only, column, "has no time of day, so the window is unknown", remedy)
    if settings.date_only == "end-of-day":
        return np.where(times.date_only, times.instant + _TO_END_OF_DAY, times.instant)
    return times.instant


def refuse_mixed_offsets(settings: ReadingSettings, *columns: tuple[Sheet, str, Times]) -> None:
    if not settings.timezone and any(times.has_offset.any() for _, _, times in columns):
        for sheet, column, times in columns:
            bare = ~times.has_offset & ~np.isnat(times.written)
            remedy = 'Set the site\'s zone in smartai.toml, such as timezone = "America/Chicago".'
            sheet.refuse(bare, column, "has no UTC offset, and other times have one", remedy)


def hours_after_admission(
    notes: Sheet, filed: Times, encounters: Sheet, encounter: Array, settings: ReadingSettings
) -> Floats:
    """Real hours from admission to filing for each note; NaN where a blank time is allowed."""
    admitted = read_times(encounters, "admit_time", settings)
    has_text = ~notes.frame["_blank"].to_numpy()
    has_notes = np.bincount(encounter[has_text], minlength=len(encounters)) > 0
    start = _instants(encounters, "admit_time", admitted, has_notes, settings)
    end = _instants(notes, "time", filed, has_text, settings)
    refuse_mixed_offsets(settings, (notes, "time", filed), (encounters, "admit_time", admitted))
    hours: Floats = (end - start[encounter]) / _HOUR
    return hours


def _among(rows: pd.DataFrame, column: str, others: pd.DataFrame, their_column: str, owner: str) -> Array:
    ours, theirs = (pd.MultiIndex.from_frame(f) for f in (rows[[owner, column]], others[[owner, their_column]]))
    return np.asarray(ours.isin(theirs))


def cancellations(notes: Sheet) -> pd.DataFrame:
    """The ids of the notes that these rows cancel."""
    return notes.frame.loc[
        (notes.binary("cancelled") == 1) & (notes.frame["note_id"] != ""), ["encounter_id", "note_id"]
    ]


def cancelled(notes: Sheet, withdrawn: pd.DataFrame) -> Array:
    """Every version and addendum of a cancelled note, whenever it was cancelled: it may be another patient's."""
    marked: Array = notes.binary("cancelled") == 1
    if withdrawn.empty:
        return marked
    frame = notes.frame.assign(parent=notes.frame["note_id"].str.split(ADDENDUM, n=1, regex=False).str[0])
    return np.asarray(
        marked
        | _among(frame, "note_id", withdrawn, "note_id", "encounter_id")
        | _among(frame, "parent", withdrawn, "note_id", "encounter_id")
    )


def superseded(notes: pd.DataFrame) -> Array:
    """Earlier versions and exact repeats. Different texts under one id and time are parts, and all stay."""
    result = np.zeros(len(notes), bool)
    repeated = (notes.duplicated(["encounter", "note_id"], keep=False) & (notes["note_id"] != "")).to_numpy()
    if repeated.any():
        versions = notes[repeated]
        latest = versions.groupby(["encounter", "note_id"])["filed"].transform("max")
        copies = versions.duplicated(["encounter", "note_id", "filed", "checksum"])
        result[repeated] = (versions["filed"] < latest) | copies
    if "replaces" in notes and (replacing := notes[notes["replaces"] != ""]).size:
        result |= _among(notes, "note_id", replacing, "replaces", "encounter")
    return result
