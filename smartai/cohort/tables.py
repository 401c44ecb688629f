"""One reader for every table: files or DataFrames in, batches of text columns under our names out."""

import fnmatch
import glob
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from smartai.cohort.formats import raw_batches
from smartai.config import ReadingSettings
from smartai.errors import InputError
from smartai.schema import NOTE_COLUMNS
from smartai.support.progress import log
from smartai.support.table_files import FORMULA_START

ROW = "_row"
# Why a source leaves a row out; blank for a row that it keeps.
SKIPPED = "_skipped"
Source = Any  # a path, a glob or a DataFrame
_ID_COLUMNS = ("encounter_id", "patient_id", "note_id")


def column_key(name: object) -> str:
    """`Encounter ID`, `encounter-id` and `ENCOUNTER_ID` are one column."""
    return re.sub(r"[\s\-]+", "_", str(name).strip('\ufeff \t\u00a0"').lower())


def our_names(names: Sequence[str], settings: ReadingSettings) -> list[str]:
    ours = {column_key(theirs): column_key(name) for name, theirs in settings.columns.items()}
    keys = [column_key(name) for name in names]
    # A column that merely has our name gives way to the one that the site mapped to it.
    mapped = {ours[key] for key in keys if key in ours}
    return [ours.get(key, f"unmapped_{key}" if key in mapped else key) for key in keys]


def source_name(source: Source, role: str) -> str:
    return f"the {role} DataFrame" if isinstance(source, pd.DataFrame) else str(source)


def read_batches(source: Source, needs: Sequence[str], settings: ReadingSettings, role: str) -> Iterator[Any]:
    """Yield Arrow tables of text, never null, with a `_row` column. `needs` are names or patterns."""

    def score(names: Sequence[str]) -> int:
        found = set(our_names(names, settings))
        return len(found & {*needs, *NOTE_COLUMNS, *_ID_COLUMNS}) + 1 if fnmatch.filter(found, needs[0]) else 0

    rows = 0
    for part in _parts(source):
        name = source_name(part, role)
        for table, first_row, from_sheet in raw_batches(part, settings, score):
            table = _named(table, our_names(table.column_names, settings), needs, name, first_row)
            if from_sheet:
                table = _without_total(_without_empty_rows(table), name)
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


def _without_total(table: Any, origin: str) -> Any:
    """A spreadsheet's closing row of sums, which has `Total` for an id."""
    first = table.column_names[0]
    if not len(table) or first not in _ID_COLUMNS:
        return table
    named_so = re.fullmatch(r"(grand )?totals?:?|sum:?", table[first][-1].as_py(), re.I)
    if not named_so or ("text" in table.column_names and table["text"][-1].as_py()):
        return table
    log.info(f"Left out: {origin}, row {table[ROW][-1]}, which holds totals.")
    return table[:-1]
