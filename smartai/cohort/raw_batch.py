"""What the reader of each file format gives to `tables.read_batches`."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import pyarrow as pa

# Titles and blank lines may come before a header.
HEADER_SEARCH_ROWS = 30

# How much a row of names looks like the header that is wanted. Zero means that it is not.
HeaderScore = Callable[[Sequence[str]], int]


class RawBatch(NamedTuple):
    """Consecutive rows of a table, under its own column names and types."""

    table: pa.Table
    first_row: int
    """The number by which a user would find the first of the rows in their file."""
    from_spreadsheet: bool = False
    """A CSV file or a workbook may have empty rows, and a row of totals."""
