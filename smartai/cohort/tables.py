"""One reader for every table: files or DataFrames in, batches of text columns under our names out."""

import fnmatch
import glob
import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from smartai.cohort.database import query_frames
from smartai.cohort.delimited import HEADER_SEARCH_ROWS, HeaderScore, read_delimited
from smartai.cohort.limits import MAX_RECORD_BYTES, check_expansion, check_record, json_object
from smartai.config import Settings
from smartai.errors import InputError
from smartai.files import FORMULA_START
from smartai.schema import NOTE_COLUMNS

ROW = "_row"
# Why a source leaves a row out; blank for a row that it keeps.
SKIPPED = "_skipped"
Source = Any  # a path, a glob or a DataFrame
_COMPRESSED = (".gz", ".bz2", ".zst", ".lz4")
_BATCH_ROWS = 2048
_ID_COLUMNS = ("encounter_id", "patient_id", "note_id")


def column_key(name: object) -> str:
    """`Encounter ID`, `encounter-id` and `ENCOUNTER_ID` are one column."""
    return re.sub(r"[\s\-]+", "_", str(name).strip('\ufeff \t\u00a0"').lower())


def our_names(names: Sequence[str], settings: Settings) -> list[str]:
    ours = {column_key(theirs): column_key(name) for name, theirs in settings.columns.items()}
    keys = [column_key(name) for name in names]
    # A column that merely has our name gives way to the one that the site mapped to it.
    mapped = {ours[key] for key in keys if key in ours}
    return [ours.get(key, f"unmapped_{key}" if key in mapped else key) for key in keys]


def source_name(source: Source, role: str) -> str:
    return f"the {role} DataFrame" if isinstance(source, pd.DataFrame) else str(source)


def read_batches(source: Source, needs: Sequence[str], settings: Settings, role: str) -> Iterator[Any]:
    """Yield Arrow tables of text, never null, with a `_row` column. `needs` are names or patterns."""

    def score(names: Sequence[str]) -> int:
        found = set(our_names(names, settings))
        return len(found & {*needs, *NOTE_COLUMNS, *_ID_COLUMNS}) + 1 if fnmatch.filter(found, needs[0]) else 0

    rows = 0
    for part in _parts(source):
        name = source_name(part, role)
        for table, first_row, from_sheet in _raw_batches(part, settings, score):
            table = _named(table, our_names(table.column_names, settings), needs, name, first_row)
            if from_sheet:
                table = _without_empty_rows(table)
            rows += len(table)
            if len(table):
                yield table
    if not rows:
        raise InputError(f"{source_name(source, role)}: has no rows. Give a table with at least one.")


def _parts(source: Source) -> list[Any]:
    if isinstance(source, pd.DataFrame):
        return [source]
    if Path(source).exists():
        return [Path(source)]
    matches = sorted(glob.glob(str(source)))  # noqa: PTH207 - the pattern may be absolute
    if not matches:
        raise InputError(f"{source}: no such file. Check the path.")
    return [Path(match) for match in matches]


def _raw_batches(part: Any, settings: Settings, score: HeaderScore) -> Iterator[tuple[Any, int, bool]]:
    if isinstance(part, pd.DataFrame):
        for start in range(0, max(len(part), 1), _BATCH_ROWS):
            yield _from_frame(part.iloc[start : start + _BATCH_ROWS]), start + 1, False
        return
    suffixes = [suffix for suffix in map(str.lower, part.suffixes) if suffix not in _COMPRESSED]
    kind = suffixes[-1] if suffixes else ""
    if part.is_dir():
        raise InputError(f"{part}: is a folder. Name a file, or a pattern such as '{part}/*.csv'.")
    try:
        if kind in (".parquet", ".pq"):
            yield from ((table, row, False) for table, row in _read_parquet(part))
        elif kind in (".jsonl", ".ndjson", ".json"):
            yield from ((table, row, False) for table, row in _read_json_lines(part, settings.encoding))
        elif kind == ".sql":
            row = 1
            for frame in query_frames(part, settings):
                yield _from_frame(frame), row, False
                row += len(frame)
        elif kind in (".xlsx", ".xls", ".xlsm", ".ods"):
            yield *_read_workbook(part, score), True
        else:
            size = 0
            for table, row in read_delimited(part, settings.encoding, score):
                check_expansion(part, size := size + table.nbytes)
                yield table, row, True
    except PermissionError:
        raise InputError(f"{part}: cannot be read. Check its permissions.") from None
    except (pa.ArrowInvalid, OSError, UnicodeError, zipfile.BadZipFile):
        raise InputError(f"{part}: is damaged, or is not what its name says. Export it again.") from None


def _from_frame(frame: Any) -> Any:
    columns = []
    for _, values in frame.items():
        try:
            columns.append(pa.array(values, from_pandas=True))
        except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
            columns.append(pa.array(values.map(str, na_action="ignore"), from_pandas=True))
    return pa.table(columns, names=[str(name) for name in frame.columns])


def _read_parquet(path: Path) -> Iterator[tuple[Any, int]]:
    import pyarrow.parquet as pq

    row = 1
    with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
        for batch in file.iter_batches(_BATCH_ROWS):
            yield pa.Table.from_batches([batch]), row
            row += len(batch)


def json_lines(path: Path, encoding: str | None) -> Iterator[tuple[int, dict[str, Any]]]:
    size = 0
    try:
        with io.TextIOWrapper(pa.input_stream(path), encoding or "utf-8-sig") as stream:
            for number, line in enumerate(iter(partial(stream.readline, MAX_RECORD_BYTES + 1), ""), 1):
                check_record(len(line), place := f"{path}, line {number}")
                check_expansion(path, size := size + len(line))
                if not line.isspace():
                    yield number, json_object(line, place)
    except (OSError, UnicodeError):
        raise InputError(f"{path}: is damaged, or is not UTF-8. Export it again, or set `encoding`.") from None


def _json_text(value: Any) -> str | None:
    if isinstance(value, list):
        return ";".join(map(str, value))
    return None if value is None else _cell_text(value)


def _read_json_lines(path: Path, encoding: str | None) -> Iterator[tuple[Any, int]]:
    keys: dict[str, None] = {}
    lines = json_lines(path, encoding)
    while chunk := list(islice(lines, _BATCH_ROWS)):
        keys.update(dict.fromkeys(key for _, record in chunk for key in record))
        yield pa.table({key: [_json_text(record.get(key)) for _, record in chunk] for key in keys}), chunk[0][0]


def _cell_text(value: Any) -> str:
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def _read_workbook(path: Path, score: HeaderScore) -> tuple[Any, int]:
    from python_calamine import CalamineError, CalamineWorkbook

    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            check_expansion(path, sum(member.file_size for member in archive.infolist()))
    try:
        with CalamineWorkbook.from_path(path) as book:
            sheets = [
                book.get_sheet_by_name(n, load_merged_cells=False).to_python(skip_empty_area=False)
                for n in book.sheet_names
            ]
    except CalamineError:
        raise InputError(f"{path}: is not a workbook that can be read. Save it again.") from None
    for rows in sheets:
        for number, header in enumerate(rows[:HEADER_SEARCH_ROWS]):
            names = [str(cell) for cell in header]
            if score(names):
                body = rows[number + 1 :]
                columns = [[_cell_text(row[i]) for row in body] for i in range(len(names))]
                return pa.table(columns, names=names), number + 2
    return pa.table({}), 1


def _as_text(column: Any) -> Any:
    if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        column = pc.binary_join(column.cast(pa.list_(pa.string())), ";")
    elif pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
        if pc.all(pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**53))).as_py():
            column = column.cast(pa.int64())  # ids beside blanks arrive as floats
    elif isinstance(column.type, pa.BaseExtensionType):
        column = pa.array([None if value is None else str(value) for value in column.to_pylist()], pa.string())
    elif pa.types.is_nested(column.type):
        column = pa.nulls(len(column))
    return pc.fill_null(column.cast(pa.large_string()), "")


def _named(table: Any, names: list[str], needs: Sequence[str], origin: str, first_row: int) -> Any:
    for need in needs:
        if not fnmatch.filter(names, need):
            raise InputError(
                f"{origin}: no column '{need}'. Rename yours, or map it in smartai.toml under [columns]: "
                f'{need} = "YOUR_NAME".'
            )
    columns = {}
    for name, column in zip(names, table.columns, strict=True):
        if name in columns:
            raise InputError(f"{origin}: two columns are named '{name}'. Remove or rename one.")
        if name:
            column = _as_text(column)
            if name not in ("text", "note_text"):
                column = pc.utf8_trim_whitespace(column)
            if name in _ID_COLUMNS and pc.any(pc.starts_with(column, "'")).as_py():
                column = pc.replace_substring_regex(column, f"^'({FORMULA_START})", r"\1")
            columns[name] = column
    return pa.table({**columns, ROW: np.arange(first_row, first_row + len(table))})


def _without_empty_rows(table: Any) -> Any:
    empty = np.ones(len(table), bool)
    for name in table.column_names[:-1]:
        empty &= pc.binary_length(table[name]).to_numpy() == 0
    return table.filter(~empty) if empty.any() else table
