"""One reader for every table: files or DataFrames in, batches of text columns under our names out."""

import fnmatch
import glob
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from smartai.cohort.formats import raw_batches
from smartai.cohort.raw_batch import RawBatch
from smartai.config import ReadingSettings
from smartai.errors import InputError
from smartai.schema import NOTE_COLUMNS
from smartai.support.progress import log
from smartai.support.table_files import FORMULA_START

# The number by which a user finds a row in their file.
ROW = "_row"
# Why a source leaves a row out; blank for a row that it keeps.
SKIPPED = "_skipped"
# A table, or the path of a file or folder, or a glob pattern.
Source: TypeAlias = pd.DataFrame | Path | str

ID_COLUMNS = ("encounter_id", "patient_id", "note_id")
# Offsets index a note as it was given, so its white space stays.
_UNTRIMMED_COLUMNS = ("text", "note_text")
_LARGEST_EXACT_FLOAT = 2.0**53


def column_key(name: object) -> str:
    """`Encounter ID`, `encounter-id` and `ENCOUNTER_ID` are one column."""
    return re.sub(r"[\s\-]+", "_", str(name).strip('\ufeff \t\u00a0"').lower())


def label_columns(labels: Iterable[str]) -> list[str]:
    """Labels as a user wrote them, as the names of their columns."""
    return list(dict.fromkeys(map(column_key, labels)))


def our_names(names: Sequence[str], settings: ReadingSettings) -> list[str]:
    """Our name for each of a table's columns, after the site's `columns` setting."""
    mapping = {column_key(theirs): column_key(ours) for ours, theirs in settings.columns.items()}
    keys = [column_key(name) for name in names]
    taken = {mapping[key] for key in keys if key in mapping}
    result = []
    for key in keys:
        if key in mapping:
            result.append(mapping[key])
        elif key in taken:
            # A column that merely has our name gives way to the one that the site mapped to it.
            result.append(f"unmapped_{key}")
        else:
            result.append(key)
    return result


def source_name(source: Source, role: str) -> str:
    return f"the {role} DataFrame" if isinstance(source, pd.DataFrame) else str(source)


def matching_files(path: Path | str) -> list[Path]:
    """The path itself if it exists, or else the files that it matches as a pattern."""
    if Path(path).exists():
        return [Path(path)]
    matches = sorted(glob.glob(str(path)))  # noqa: PTH207 - the pattern may be absolute
    if not matches:
        raise InputError(f"{path}: no such file. Check the path.")
    return [Path(match) for match in matches]


def read_batches(source: Source, needs: Sequence[str], settings: ReadingSettings, role: str) -> Iterator[pa.Table]:
    """Yield Arrow tables of text, never null, with a `_row` column.

    `needs` are the names or patterns of the columns that must be there. The header is found by the first of them.
    """

    def header_score(names: Sequence[str]) -> int:
        found = set(our_names(names, settings))
        if not fnmatch.filter(found, needs[0]):
            return 0
        return 1 + len(found & {*needs, *NOTE_COLUMNS, *ID_COLUMNS})

    parts = [source] if isinstance(source, pd.DataFrame) else matching_files(source)
    rows = 0
    for part in parts:
        origin = source_name(part, role)
        for batch in raw_batches(part, settings, header_score):
            names = our_names(batch.table.column_names, settings)
            _require_columns(names, needs, origin)
            table = _text_table(batch, names, origin)
            if batch.from_spreadsheet:
                table = _without_total(_without_empty_rows(table), origin)
            rows += len(table)
            if len(table):
                yield table
    if not rows:
        raise InputError(f"{source_name(source, role)}: has no rows. Give a table with at least one.")


def _require_columns(names: Sequence[str], needs: Sequence[str], origin: str) -> None:
    for need in needs:
        if not fnmatch.filter(names, need):
            raise InputError(
                f"{origin}: no column '{need}'. Rename yours, or map it in smartai.toml under [columns]: "
                f'{need} = "YOUR_NAME".'
            )


def _as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column of any type as text, with blanks for nulls. Lists are joined by `;`, and other nesting is blank."""
    if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        column = pc.binary_join(column.cast(pa.list_(pa.string())), ";")
    elif pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
        whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), _LARGEST_EXACT_FLOAT))
        if pc.all(whole).as_py():
            column = column.cast(pa.int64())  # ids beside blanks arrive as floats
    elif isinstance(column.type, pa.BaseExtensionType):
        column = pa.array([None if value is None else str(value) for value in column.to_pylist()], pa.string())
    elif pa.types.is_nested(column.type):
        column = pa.nulls(len(column))
    return pc.fill_null(column.cast(pa.large_string()), "")


def _text_table(batch: RawBatch, names: Sequence[str], origin: str) -> pa.Table:
    """The batch as text under `names`, with its rows numbered. A column with no name is left out."""
    columns = {}
    for name, column in zip(names, batch.table.columns, strict=True):
        if not name:
            continue
        if name in columns:
            raise InputError(f"{origin}: two columns are named '{name}'. Remove or rename one.")
        try:
            column = _as_text(column)
        except pa.ArrowInvalid:
            raise InputError(f"{origin}: the column '{name}' is not UTF-8 text. Decode it, or drop it.") from None
        if name not in _UNTRIMMED_COLUMNS:
            column = pc.utf8_trim_whitespace(column)
        if name in ID_COLUMNS and pc.any(pc.starts_with(column, "'")).as_py():
            # Our own files put an apostrophe before what a spreadsheet would run as a formula.
            column = pc.replace_substring_regex(column, f"^'({FORMULA_START})", r"\1")
        columns[name] = column
    return pa.table({**columns, ROW: np.arange(batch.first_row, batch.first_row + len(batch.table))})


def _without_empty_rows(table: pa.Table) -> pa.Table:
    empty = np.ones(len(table), bool)
    for column in table.drop_columns(ROW).columns:
        empty &= pc.binary_length(column).to_numpy() == 0
    return table.filter(~empty) if empty.any() else table


def _without_total(table: pa.Table, origin: str) -> pa.Table:
    """Drop a spreadsheet's closing row of sums, which has `Total` for an id and no note."""
    first_column = table.column_names[0]
    if not len(table) or first_column not in ID_COLUMNS:
        return table
    if not re.fullmatch(r"(grand )?totals?:?|sum:?", table[first_column][-1].as_py(), re.I):
        return table
    if "text" in table.column_names and table["text"][-1].as_py():
        return table
    log.info(f"Left out: {origin}, row {table[ROW][-1]}, which holds totals.")
    return table[:-1]
