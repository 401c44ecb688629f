"""The note index: a DataFrame with a row for each note, which says all about it but its text.

`Cohort.notes` and `NoteBatch.notes` have these columns. Rows are in order of encounter, and then of filing.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from smartai.schema import Array

# `filed` for a note whose time is blank. It is NumPy's NaT, and sorts before every time.
BLANK_TIME = np.iinfo(np.int64).min
# `filed` for every note of a source that has no `time` column.
NO_TIME_COLUMN = 0


class Column(NamedTuple):
    dtype: str
    meaning: str
    optional: bool = False


NOTE_INDEX = {
    "encounter_id": Column("str", "The encounter in which the note was written, even where another borrows it."),
    "note_id": Column("str", "Shared by the versions of a note, and may be blank. Without the column, a row number."),
    "replaces": Column(
        "str", "The id of a note that this one supersedes, or blank. Present if the source has it.", optional=True
    ),
    "position": Column("int64", "The byte at which the text starts in the cohort's `TextStore`."),
    "size": Column("int64", "The length of the text in bytes of UTF-8."),
    "checksum": Column("int64", "The CRC-32 of the text."),
    "_blank": Column("bool", "Whether the text is empty or only white space."),
    "encounter": Column("int64", "The row of the cohort's `encounters` for which the note counts."),
    "filed": Column("int64", "`Times.instant` in microseconds since 1970, or BLANK_TIME, or NO_TIME_COLUMN."),
    "hours": Column("float64", "From admission to filing. NaN if no window applies, or if either time is blank."),
    "borrowed": Column(
        "bool", "Whether the note is an earlier admission's. Present after `Cohort.with_history`.", optional=True
    ),
}
# The columns that describe the text, which are made as it is stored.
TEXT_COLUMNS = ("position", "size", "checksum", "_blank")


def note_index(columns: Mapping[str, pd.Series | Array] | pd.DataFrame) -> pd.DataFrame:
    """Build an index with the schema's columns, order and types. Only an optional column may be missing."""
    typed = {}
    for name, column in NOTE_INDEX.items():
        if name in columns or not column.optional:
            typed[name] = columns[name].astype(column.dtype)
    return pd.DataFrame(typed, copy=False)
