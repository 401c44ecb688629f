"""Writing a table as CSV, Parquet or JSON Lines, with text that a spreadsheet will not run."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from smartai.errors import InputError
from smartai.support.files import whole_file

TABLE_FORMATS = (".csv", ".parquet", ".jsonl")
FORMULA_START = r"[=+\-@\t\r]"
_HARMLESS = r"^([+\-][0-9.]*|[^=+\-@\t\r](?s:.*))?$"


def check_table_path(path: Path, *inputs: Path | None) -> None:
    """Refuse an output that cannot be written, or that would replace an input, before any work is done."""
    if path.suffix.lower() not in TABLE_FORMATS:
        raise InputError(f"{path}: unknown output format. End the name with {', '.join(TABLE_FORMATS)}.")
    if any(source and source.resolve() == path.resolve() for source in inputs):
        raise InputError(f"{path}: is also an input. Choose another name for the output.")


def _inert(column: Any) -> Any:
    """Prefix an apostrophe to text that a spreadsheet would run. The table reader takes it off ids again."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return column
    if not pc.any(pc.is_in(pc.utf8_slice_codeunits(column, 0, 1), pa.array(list("=+-@\t\r")))).as_py():
        return column
    guarded = pc.utf8_replace_slice(column, 0, 0, "'")
    return pc.if_else(pc.match_substring_regex(column, _HARMLESS), column, guarded)


def write_table(path: Path, parts: Iterable[Any]) -> int:
    """Stream Arrow tables or DataFrames of one schema to a file, and count the rows. Needs one part."""
    with table_writer(path) as write:
        return sum(map(write, parts))


@contextmanager
def table_writer(path: Path) -> Iterator[Callable[[Any], int]]:
    """The same for a caller that has parts to hand over one by one."""
    check_table_path(path)
    with whole_file(path) as partial, ExitStack() as stack:
        writers: list[Callable[[Any], None]] = []

        def write(part: Any) -> int:
            table = part if isinstance(part, pa.Table) else pa.Table.from_pandas(part, preserve_index=False)
            if not writers:
                writers.append(stack.enter_context(_writer(partial, path.suffix.lower(), table.schema)))
            writers[0](table)
            return len(table)

        yield write


@contextmanager
def _writer(path: Path, suffix: str, schema: Any) -> Iterator[Any]:
    if suffix == ".parquet":
        import pyarrow.parquet as pq

        with pq.ParquetWriter(path, schema) as parquet:
            yield lambda table: parquet.write_table(table.cast(schema))
        return
    import pyarrow.csv as csv

    with path.open("wb") as stream:

        def write_csv(table: Any) -> None:
            safe = pa.table([_inert(column) for column in table.columns], names=table.column_names)
            plain = not any(character in name for name in table.column_names for character in ',"\r\n')
            options = csv.WriteOptions(include_header=not plain and stream.tell() == 0, batch_size=8192)
            if plain and stream.tell() == 0:
                stream.write((",".join(table.column_names) + "\n").encode())
            csv.write_csv(safe, stream, options)

        def write_lines(table: Any) -> None:
            if len(table):
                frame = table.to_pandas(integer_object_nulls=True)
                text = frame.to_json(orient="records", lines=True, double_precision=15, date_format="iso")
                stream.write(text.encode())

        yield write_csv if suffix == ".csv" else write_lines
