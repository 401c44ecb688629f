"""Each kind of table file, as Arrow tables under its own column names."""

import io
import zipfile
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from smartai.cohort.database import query_frames
from smartai.cohort.delimited import HEADER_SEARCH_ROWS, HeaderScore, read_delimited
from smartai.cohort.limits import MAX_RECORD_BYTES, check_expansion, check_record, json_object
from smartai.config import ReadingSettings
from smartai.errors import InputError

_COMPRESSED = (".gz", ".bz2", ".zst", ".lz4")
_BATCH_ROWS = 2048


def raw_batches(part: Any, settings: ReadingSettings, score: HeaderScore) -> Iterator[tuple[Any, int, bool]]:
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
