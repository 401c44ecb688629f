"""Each kind of table file, as Arrow tables under its own column names."""

import io
import zipfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyarrow as pa

from smartai.cohort.database import query_frames
from smartai.cohort.delimited import read_delimited
from smartai.cohort.limits import MAX_RECORD_BYTES, check_expansion, check_record, json_object
from smartai.cohort.raw_batch import HEADER_SEARCH_ROWS, HeaderScore, RawBatch
from smartai.config import ReadingSettings
from smartai.errors import InputError, quoted
from smartai.support.data_files import JsonObject

_COMPRESSED = (".gz", ".bz2", ".zst", ".lz4")
_BATCH_ROWS = 2048


class JsonLine(NamedTuple):
    number: int
    record: JsonObject


def raw_batches(part: pd.DataFrame | Path, settings: ReadingSettings, score: HeaderScore) -> Iterator[RawBatch]:
    """Read a DataFrame, or a file in the format that its name gives. Any other name is delimited text."""
    if isinstance(part, pd.DataFrame):
        yield from _read_frame(part)
        return
    if part.is_dir():
        raise InputError(f"{part}: is a folder. Name a file, or a pattern such as '{part}/*.csv'.")
    suffix = _format_suffix(part)
    try:
        if suffix in (".parquet", ".pq"):
            yield from _read_parquet(part)
        elif suffix in (".jsonl", ".ndjson", ".json"):
            yield from _read_json_lines(part, settings.encoding)
        elif suffix == ".sql":
            yield from _read_query(part, settings.database)
        elif suffix in (".xlsx", ".xls", ".xlsm", ".ods"):
            yield _read_workbook(part, score)
        else:
            size = 0
            for batch in read_delimited(part, settings.encoding, score):
                size += batch.table.nbytes
                check_expansion(part, size)
                yield batch
    except PermissionError:
        raise InputError(f"{part}: cannot be read. Check its permissions.") from None
    except (pa.ArrowInvalid, OSError, UnicodeError, zipfile.BadZipFile):
        raise InputError(f"{part}: is damaged, or is not what its name says. Export it again.") from None


def _format_suffix(path: Path) -> str:
    """The suffix that names the format: `.csv` for `notes.CSV.gz`."""
    suffixes = [suffix.lower() for suffix in path.suffixes if suffix.lower() not in _COMPRESSED]
    return suffixes[-1] if suffixes else ""


def _from_series(values: pd.Series) -> pa.Array | pa.ChunkedArray:
    """A column that has no one Arrow type becomes text. So do months and durations, which Arrow holds as numbers."""
    if isinstance(values.dtype, pd.CategoricalDtype | pd.SparseDtype):
        values = values.astype(object)
    try:
        column = pa.array(values, from_pandas=True)
        if not isinstance(column.type, pa.BaseExtensionType | pa.DurationType):
            return column
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
        pass
    return pa.array(values.astype(object).map(str, na_action="ignore"), pa.large_string(), from_pandas=True)


def _from_frame(frame: pd.DataFrame) -> pa.Table:
    columns = []
    for name, values in frame.items():
        try:
            columns.append(_from_series(values))
        except UnicodeEncodeError:
            raise InputError(f"The column {quoted(name)} is not valid Unicode. Decode it again, or drop it.") from None
    return pa.table(columns, names=[str(name) for name in frame.columns])


def _read_frame(frame: pd.DataFrame) -> Iterator[RawBatch]:
    # An empty frame still gives one batch, so that its columns are checked.
    for start in range(0, max(len(frame), 1), _BATCH_ROWS):
        yield RawBatch(_from_frame(frame.iloc[start : start + _BATCH_ROWS]), first_row=start + 1)


def _read_query(path: Path, database: str | None) -> Iterator[RawBatch]:
    row = 1
    for frame in query_frames(path, database):
        yield RawBatch(_from_frame(frame), first_row=row)
        row += len(frame)


def _read_parquet(path: Path) -> Iterator[RawBatch]:
    import pyarrow.parquet as pq

    row = 1
    with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
        for batch in file.iter_batches(_BATCH_ROWS):
            yield RawBatch(pa.Table.from_batches([batch]), first_row=row)
            row += len(batch)


def json_lines(path: Path, encoding: str | None) -> Iterator[JsonLine]:
    """Yield the object on each line that is not blank. Lines are numbered from 1."""
    number = 0
    size = 0
    try:
        with io.TextIOWrapper(pa.input_stream(path), encoding or "utf-8-sig") as stream:
            while line := stream.readline(MAX_RECORD_BYTES + 1):
                number += 1
                size += len(line)
                place = f"{path}, line {number}"
                check_record(len(line), place)
                check_expansion(path, size)
                if not line.isspace():
                    yield JsonLine(number, json_object(line, place))
    except (OSError, UnicodeError):
        raise InputError(f"{path}: is damaged, or is not UTF-8. Export it again, or set `encoding`.") from None


def _json_text(value: object) -> str | None:
    if isinstance(value, list):
        return ";".join(map(str, value))
    return None if value is None else _cell_text(value)


def _read_json_lines(path: Path, encoding: str | None) -> Iterator[RawBatch]:
    keys: dict[str, None] = {}  # every key so far, in the order first seen
    lines = json_lines(path, encoding)
    while chunk := list(islice(lines, _BATCH_ROWS)):
        records = [line.record for line in chunk]
        keys.update(dict.fromkeys(key for record in records for key in record))
        columns = {key: [_json_text(record.get(key)) for record in records] for key in keys}
        yield RawBatch(pa.table(columns), first_row=chunk[0].number)


def _cell_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def _read_workbook(path: Path, score: HeaderScore) -> RawBatch:
    """Read the first sheet that has a header. If none has, the table has no columns."""
    from python_calamine import CalamineError, CalamineWorkbook

    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            check_expansion(path, sum(member.file_size for member in archive.infolist()))
    try:
        with CalamineWorkbook.from_path(path) as book:
            sheets = [
                book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
                for name in book.sheet_names
            ]
    except CalamineError:
        raise InputError(f"{path}: is not a workbook that can be read. Save it again.") from None
    for rows in sheets:
        for header_row, header in enumerate(rows[:HEADER_SEARCH_ROWS], 1):
            names = [str(cell) for cell in header]
            if score(names):
                body = rows[header_row:]
                columns = [[_cell_text(row[column]) for row in body] for column in range(len(names))]
                return RawBatch(pa.table(columns, names=names), first_row=header_row + 1, from_spreadsheet=True)
    return RawBatch(pa.table({}), first_row=1, from_spreadsheet=True)
