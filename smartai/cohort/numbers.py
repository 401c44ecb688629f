"""How a column writes its numbers. `1,250` is 1250 or 1.25, and only the rest of its column can say which."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from smartai.schema import Floats

Mask = NDArray[np.bool_]

# Not NFKC, which would turn 10² into 102.
_TO_ASCII = str.maketrans("０１２３４５６７８９．，＋－−’\u00a0\u2009\u202f", "0123456789.,+--'   ")


def _matching(cells: pd.Series, pattern: str) -> Mask:
    return np.asarray(cells.str.fullmatch(pattern, na=False), bool)


@dataclass(frozen=True)
class Notation:
    """Thousands may also be grouped by a space or an apostrophe."""

    name: str
    decimal_mark: str
    thousands_mark: str

    def fits_ungrouped(self, cells: pd.Series) -> Mask:
        decimal = f"[{self.decimal_mark}]"
        return _matching(cells, f"[+-]?([0-9]+{decimal}?[0-9]*|{decimal}[0-9]+)(e[+-]?[0-9]+)?")

    def fits(self, cells: pd.Series) -> Mask:
        thousands = "|".join(f"([{mark}][0-9]{{3}})+" for mark in (self.thousands_mark, " ", "'"))
        grouped = _matching(cells, f"[+-]?[1-9][0-9]{{0,2}}({thousands})([{self.decimal_mark}][0-9]*)?")
        return grouped | self.fits_ungrouped(cells)

    def read(self, cells: pd.Series) -> Floats:
        ungrouped = cells.str.replace(f"[{self.thousands_mark} ']", "", regex=True)
        return as_floats(ungrouped.str.replace(self.decimal_mark, "."))


DECIMAL_POINT = Notation("a decimal point", decimal_mark=".", thousands_mark=",")
DECIMAL_COMMA = Notation("a decimal comma", decimal_mark=",", thousands_mark=".")


def as_floats(cells: pd.Series) -> Floats:
    """For cells with a decimal point and no thousands marks. A missing cell is NaN."""
    values: Floats = pa.array(cells).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return values


def in_ascii(cells: pd.Series) -> pd.Series:
    """Full-width digits, typographic signs and no-break spaces, as their plain forms."""
    if cells.dropna().str.isascii().all():
        return cells
    return cells.str.translate(_TO_ASCII)


def likely_notation(cells: pd.Series, low: float, high: float) -> Notation | None:
    """For cells that all fit both notations, such as `1,250` and `40`. None if nothing settles it."""
    if not cells.str.contains(",").any():
        return DECIMAL_POINT

    # Decimals lose their trailing zeros (1,25 and 40) or all have them (1,250 and 40,000).
    has_trailing_zero = _matching(cells, ".*,[0-9][0-9]0").any()
    has_whole_number = _matching(cells, "[+-]?[0-9]+").any()
    if has_trailing_zero and has_whole_number and not cells.str.contains(".", regex=False).any():
        return DECIMAL_POINT

    marked = cells[cells.str.contains("[.,]")]
    in_range = []
    for notation in (DECIMAL_POINT, DECIMAL_COMMA):
        values = notation.read(marked)
        if ((low <= values) & (values <= high)).all():
            in_range.append(notation)
    return in_range[0] if len(in_range) == 1 else None
