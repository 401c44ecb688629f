"""Notes as Python callers give them, and results that come back with the caller's own ids."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeAlias

import pandas as pd

from smartai.cohort.sheet import Sheet
from smartai.cohort.tables import ID_COLUMNS, Source, our_names
from smartai.config import ReadingSettings
from smartai.errors import InputError, as_path

# A table, as a DataFrame or as the path of a file, folder or pattern.
Table: TypeAlias = pd.DataFrame | Path | str
# A table of notes, or their texts alone. A single string is a path, and never a note.
Notes: TypeAlias = Table | pd.Series | Iterable[str | None]


def _frame_of_texts(texts: Iterable[object]) -> pd.DataFrame:
    """A Series keeps its index, which holds the encounters' ids if it has a name."""
    series = texts if isinstance(texts, pd.Series) else pd.Series(list(texts), dtype=object)
    if series.dtype != "str":
        for number, text in enumerate(series.dropna(), 1):
            if not isinstance(text, str):
                raise InputError(f"The notes: item {number} is of the type {type(text).__name__}. Give texts.")
    try:
        frame = series.astype("str").to_frame("text")
    except UnicodeEncodeError:
        raise InputError("The notes: one is not valid Unicode. Decode it again, with its own encoding.") from None
    if series.index.name is not None:
        frame["encounter_id"] = series.index
    return frame


def as_table(table: Table, role: str, reading: ReadingSettings, remedy: str = "") -> Source:
    """A DataFrame's index counts as a column if it is named as one of the ids."""
    if not isinstance(table, pd.DataFrame):
        return as_path(table, role, remedy)
    # A copy costs nothing until the caller changes theirs.
    frame = table.copy(deep=False)
    for level, name in zip(frame.index.names, our_names(frame.index.names, reading), strict=True):
        if name in ID_COLUMNS and name not in our_names(list(frame.columns), reading):
            frame[level] = frame.index.get_level_values(level)
    return frame


def as_notes(notes: Notes, reading: ReadingSettings) -> Source:
    if isinstance(notes, pd.DataFrame | Path | str) or hasattr(notes, "__fspath__"):
        return as_table(notes, "The notes", reading, " To score one note, put it in a list.")
    # These can be iterated, but not for texts in an order that the results could be matched to.
    if isinstance(notes, Mapping | Set | bytes) or not isinstance(notes, Iterable):
        kind = type(notes).__name__
        raise InputError(f"The notes: a value of the type {kind} cannot be read. Give a DataFrame, a path or texts.")
    return _frame_of_texts(notes)


def _in_given_type(ids: pd.Series, given: pd.Series) -> pd.Series:
    """Ids as they were read, which is as text, back in the form that they had in `given`."""
    distinct = given.drop_duplicates()
    as_read = Sheet.read(pd.DataFrame({"note_id": distinct}), "note_id", ReadingSettings(), "ids").text("note_id")
    first = ~as_read.duplicated().to_numpy()
    positions = pd.Index(as_read[first]).get_indexer(ids)
    if (positions >= 0).all():
        return distinct[first].take(positions).set_axis(ids.index)
    # An encounters file has ids that the notes lack. They take the notes' type if that changes none of them.
    try:
        converted = ids.astype(given.dtype)
    except (ValueError, TypeError, OverflowError):
        return ids
    return converted if (converted.astype("str") == ids).all() else ids


@dataclass(frozen=True)
class Tables:
    """Notes, the encounters that go with them, and how both are read."""

    notes: Source
    encounters: Source | None
    reading: ReadingSettings

    @classmethod
    def given(cls, notes: Notes, encounters: Table | None, reading: ReadingSettings) -> Self:
        return cls(
            notes=as_notes(notes, reading),
            encounters=None if encounters is None else as_table(encounters, "The encounters", reading),
            reading=reading,
        )

    @property
    def files(self) -> list[Path]:
        return [table for table in (self.notes, self.encounters) if isinstance(table, Path)]

    @property
    def are_in_memory(self) -> bool:
        return any(isinstance(table, pd.DataFrame) for table in (self.notes, self.encounters))

    def _given_column(self, name: str) -> pd.Series | None:
        """The notes' ids if they have them, since those are what results are most often merged with."""
        for table in (self.notes, self.encounters):
            if isinstance(table, pd.DataFrame):
                names = our_names(list(table.columns), self.reading)
                if name in names:
                    return table.iloc[:, names.index(name)]
        return None

    def with_given_ids(self, results: pd.DataFrame) -> pd.DataFrame:
        """A table of results, with its ids in the type that a DataFrame gave them, so that the two can be merged."""
        for name in ("encounter_id", "note_id"):
            given = self._given_column(name) if name in results else None
            if given is not None:
                results = results.assign(**{name: _in_given_type(results[name], given)})
        return results

    def with_given_ids_and_index(self, scores: pd.DataFrame) -> pd.DataFrame:
        """Notes with no ids are scored row for row, so the scores take their index, and can be joined by it."""
        if isinstance(self.notes, pd.DataFrame) and self._given_column("encounter_id") is None:
            scores = scores.set_axis(self.notes.index)
        return self.with_given_ids(scores)
