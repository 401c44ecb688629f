"""Writing a table as CSV, Parquet or JSON Lines, with text that a spreadsheet will not run."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from smartai.errors import InputError, shown
from smartai.support.files import whole_file

if TYPE_CHECKING:
    import pandas as pd

TablePart: TypeAlias = "pa.Table | pd.DataFrame"

TABLE_FORMATS = (".csv", ".parquet", ".jsonl")
FORMULA_START = r"[=+\-@\t\r]"
_FORMULA_CHARACTERS = ["=", "+", "-", "@", "\t", "\r"]
# A sign with only a number after it, text that starts with no formula character, or nothing.
_HARMLESS = r"^([+\-][0-9.]*|[^=+\-@\t\r](?s:.*))?$"
_NEEDS_QUOTES = set(',"\r\n')


def check_table_path(path: Path, *inputs: Path | None) -> None:
    """Refuse an output that cannot be written, or that would replace an input, before any work is done."""
    if path.suffix.lower() not in TABLE_FORMATS:
        raise InputError(f"{shown(path)}: unknown output format. End the name with {', '.join(TABLE_FORMATS)}.")
    if any(source.resolve() == path.resolve() for source in inputs if source):
        raise InputError(f"{path}: is also an input. Choose another name for the output.")


def write_table(path: Path, parts: Iterable[TablePart]) -> int:
    """Stream parts of one schema to a file, and count the rows. There must be at least one part."""
    with table_writer(path) as write:
        return sum(map(write, parts))


@contextmanager
def table_writer(path: Path) -> Iterator[Callable[[TablePart], int]]:
    """Yield a function that writes a part and counts its rows, for a caller that gets its parts one by one."""
    check_table_path(path)
    with whole_file(path) as partial, ExitStack() as stack:
        append: Callable[[pa.Table], None] | None = None

        def write(part: TablePart) -> int:
            nonlocal append
            table = part if isinstance(part, pa.Table) else pa.Table.from_pandas(part, preserve_index=False)
            # The file is opened at the first part, which gives the schema.
            if append is None:
                append = stack.enter_context(_open_table(partial, path.suffix.lower(), table.schema))
            append(table)
            return len(table)

        yield write


@contextmanager
def _open_table(path: Path, suffix: str, schema: pa.Schema) -> Iterator[Callable[[pa.Table], None]]:
    """Yield a function that appends a table to the file, in the format of `suffix`."""
    if suffix == ".parquet":
        import pyarrow.parquet as pq

        with pq.ParquetWriter(path, schema) as parquet:
            yield lambda table: parquet.write_table(table.cast(schema))
    else:
        append = _append_csv if suffix == ".csv" else _append_json_lines
        with path.open("wb") as stream:
            yield lambda table: append(stream, table)


def _append_csv(stream: BinaryIO, table: pa.Table) -> None:
    import pyarrow.csv as csv

    names = table.column_names
    escaped = pa.table([_escape_formulas(column) for column in table.columns], names=names)
    needs_header = stream.tell() == 0
    # Arrow quotes every name, so a header that needs no quotes is written here.
    if needs_header and _NEEDS_QUOTES.isdisjoint("".join(names)):
        stream.write((",".join(names) + "\n").encode())
        needs_header = False
    csv.write_csv(escaped, stream, csv.WriteOptions(include_header=needs_header, batch_size=8192))


def _append_json_lines(stream: BinaryIO, table: pa.Table) -> None:
    if len(table):
        frame = table.to_pandas(integer_object_nulls=True)
        text = frame.to_json(orient="records", lines=True, double_precision=15, date_format="iso")
        stream.write(text.encode())


def _escape_formulas(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Prefix an apostrophe to text that a spreadsheet would run. The table reader takes it off ids again.

    >>> _escape_formulas(pa.chunked_array([["=1+1", "-2.5", "- gin", "gin"]])).to_pylist()
    ["'=1+1", '-2.5', "'- gin", 'gin']
    """
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return column
    # Most columns are cleared by their first characters, which is quicker than the pattern.
    first_characters = pc.utf8_slice_codeunits(column, 0, 1)
    if not pc.any(pc.is_in(first_characters, pa.array(_FORMULA_CHARACTERS))).as_py():
        return column
    prefixed = pc.utf8_replace_slice(column, 0, 0, "'")
    return pc.if_else(pc.match_substring_regex(column, _HARMLESS), column, prefixed)
