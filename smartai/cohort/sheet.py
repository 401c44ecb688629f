"""A table held as text, whose columns are parsed when asked for, with errors that name the cell."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from smartai.cohort.numbers import DECIMAL_COMMA, DECIMAL_POINT, Notation, as_floats, in_ascii, likely_notation
from smartai.cohort.tables import ROW, Source, column_key, read_batches, source_name
from smartai.config import ReadingSettings
from smartai.errors import InputError
from smartai.schema import Array, Floats

BLANKS = ("", "na", "n/a", "nan", "nat", "null", "#n/a", "<na>", "\\n", ".", "-", "?", "unknown")
_BINARY = {
    **dict.fromkeys(("1", "1.0", "1,0", "1.00", "true", "t", "yes", "y", "positive", "pos"), 1.0),
    **dict.fromkeys(("0", "0.0", "0,0", "0.00", "false", "f", "no", "n", "negative", "neg"), 0.0),
}
_LONGEST_QUOTED = 32
_TWO_WORDS = re.compile(r"[^\W\d]{2}\W*\s[^\W\d]{2}")


def _quoted(cell: str) -> str:
    """A cell as a message shows it. A long one, or a phrase, may be note text that slipped into the wrong column."""
    if not cell:
        return "a blank"
    if len(cell) > _LONGEST_QUOTED or _TWO_WORDS.search(cell):
        return "the value"
    return repr(cell)


@dataclass(frozen=True)
class Sheet:
    """`faults` are raised when their column is read, so that a column nobody uses can do no harm.

    Rows remember the sheet that they were `taken_from`, so that they read its numbers as it does.
    """

    name: str
    frame: pd.DataFrame
    faults: Mapping[str, InputError] = field(default_factory=dict)
    taken_from: "Sheet | None" = field(default=None, repr=False)

    @classmethod
    def of(cls, name: str, tables: Iterable[pa.Table]) -> Self:
        """Join batches of text columns. A column that a batch lacks is blank in its rows."""
        frame = pa.concat_tables(tables, promote_options="default").to_pandas()
        return cls(name, frame.fillna(""))

    @classmethod
    def read(cls, source: Source, needs: str, settings: ReadingSettings, role: str) -> Self:
        return cls.of(source_name(source, role), read_batches(source, [needs], settings, role))

    def __len__(self) -> int:
        return len(self.frame)

    def __contains__(self, column: str) -> bool:
        return column in self.frame.columns

    def take(self, rows: Array) -> "Sheet":
        whole_sheet = self if self.taken_from is None else self.taken_from
        return Sheet(self.name, self.frame.iloc[rows].reset_index(drop=True), self.faults, whole_sheet)

    def text(self, column: str) -> pd.Series:
        """The column, or blanks where the table lacks it."""
        if column in self.faults:
            raise self.faults[column]
        return self.frame[column] if column in self else pd.Series("", self.frame.index, dtype="str")

    def refuse(self, bad: Array | pd.Series, column: str, problem: str, remedy: str) -> None:
        """Raise for the first row where `bad` holds, if there is one."""
        rows = np.flatnonzero(bad)
        if not len(rows):
            return
        cell = _quoted(self.text(column).iloc[rows[0]])
        others = f" ({len(rows) - 1:,} more rows too)" if len(rows) > 1 else ""
        place = f"{self.name}, row {self.frame[ROW].iloc[rows[0]]}, column '{column}'"
        raise InputError(f"{place}: {cell} {problem}{others}. {remedy}")

    def require_unique(self, column: str) -> None:
        self.refuse(self.frame[column] == "", column, "is not an id", "Fill it in or remove the row.")
        self.refuse(self.frame[column].duplicated(), column, "appears twice", "Keep one row for each.")

    def choice(self, column: str, meanings: Mapping[str, float], remedy: str) -> Floats:
        """What each cell's word means, or NaN for a blank."""
        codes, words = pd.factorize(self.text(column))
        known = {**dict.fromkeys(BLANKS, np.nan), **meanings}
        # A lone dash is a blank, which `column_key` would turn into an underscore.
        keys = [word if word == "-" else column_key(word) for word in words]
        understood = np.array([key in known for key in keys], bool)
        self.refuse(~understood[codes], column, "is not understood", remedy)
        values: Floats = np.array([known[key] for key in keys])[codes]
        return values

    def binary(self, column: str) -> Floats:
        return self.choice(column, _BINARY, "Use 0 or 1, or leave it blank for unknown.")

    def number(self, column: str, low: float = -np.inf, high: float = np.inf, ignore: str = "") -> Floats:
        """Numbers in the notation of their column, less whatever matches `ignore`; NaN for a blank."""
        cells = self._number_cells(column, ignore)
        whole_sheet = self
        whole_column = cells
        if self.taken_from is not None and column in self.taken_from:
            whole_sheet = self.taken_from
            whole_column = whole_sheet._number_cells(column, ignore)

        if (DECIMAL_POINT.fits_ungrouped(whole_column) | whole_column.isna()).all():
            values = as_floats(cells)
        else:
            notation = whole_sheet._notation(column, in_ascii(whole_column), low, high)
            cells = in_ascii(cells)
            unreadable = cells.notna() & ~notation.fits(cells)
            self.refuse(unreadable, column, "is not a number", "Correct it, or leave it blank.")
            values = notation.read(cells)
        self.refuse((values < low) | (values > high), column, f"is outside {low:g} to {high:g}", "Correct it.")
        return values

    def _number_cells(self, column: str, ignore: str) -> pd.Series:
        text = self.text(column).astype("str").str.lower()
        cells = text.mask(text.isin(BLANKS))
        return cells.str.replace(ignore, "", regex=True) if ignore else cells

    def _notation(self, column: str, cells: pd.Series, low: float, high: float) -> Notation:
        """The one notation that the column shows. Cells that are no number in either are passed over."""
        fits_point = DECIMAL_POINT.fits(cells)
        fits_comma = DECIMAL_COMMA.fits(cells)
        only_point = fits_point & ~fits_comma
        only_comma = fits_comma & ~fits_point
        remedy = "Write the whole column with decimal points and no thousands separators."
        if only_point.any() or only_comma.any():
            usual = DECIMAL_POINT if only_point.sum() >= only_comma.sum() else DECIMAL_COMMA
            exceptions = only_comma if usual is DECIMAL_POINT else only_point
            self.refuse(exceptions, column, f"does not fit other rows, which are written for {usual.name}", remedy)
            return usual

        likely = likely_notation(cells[fits_point], low, high)
        if likely is None:
            problem = "is ambiguous, since its comma may mark decimals or thousands"
            self.refuse(fits_point & cells.str.contains(","), column, problem, remedy)
        return likely or DECIMAL_POINT
