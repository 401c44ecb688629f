"""CSV and its relatives, as people save them."""

import atexit
import csv
import io
import time
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from weakref import WeakSet

import charset_normalizer
import pyarrow as pa
import pyarrow.csv

from smartai.cohort.raw_batch import HEADER_SEARCH_ROWS, HeaderScore, RawBatch
from smartai.errors import InputError

_HEAD_BYTES = 1 << 20
_TAIL_BYTES = 4096
_LONGEST_HEADER = 20_000
# Arrow reads many blocks ahead, so large ones are used only for a file with a row that needs them.
_SMALL_BLOCK_BYTES = 1 << 20
_LARGE_BLOCK_BYTES = 1 << 26
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_DELIMITERS = ",;\t|"

_RowHandler = Callable[[pyarrow.csv.InvalidRow], str]


class _Header(NamedTuple):
    row: int
    """The line of the file that it is on, counting from 1."""
    delimiter: str
    names: list[str]


def encoding_of(data: bytes, name: str) -> str:
    if data.isascii() and b"\0" not in data:
        return "utf_8"
    found = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=1.0).best()
    if found is None:
        raise InputError(f"{name}: not text in UTF-8, UTF-16 or Windows-1252. Set `encoding`.")
    return "utf_8" if found.encoding == "ascii" else found.encoding


def decoded(data: bytes, name: str, encoding: str | None) -> str:
    try:
        return data.decode(encoding or encoding_of(data, name)).removeprefix("\ufeff")
    except (UnicodeError, LookupError, ValueError):
        raise InputError(f"{name}: is not text in {encoding}. Correct the `encoding` setting.") from None


def read_delimited(path: Path, encoding: str | None, score: HeaderScore) -> Iterator[RawBatch]:
    """Yield tables of text columns. A file with no header gives one table with no columns."""
    head = _head(path)
    encoding = encoding or encoding_of(head, str(path))
    header = _find_header(_first_lines(head, encoding), score)
    if header is None:
        yield RawBatch(pa.table({}), first_row=1, from_spreadsheet=True)
        return

    # A row that is too long for a small block makes the file be read again, passing over the rows already yielded.
    yielded = 0
    for block_bytes in (_SMALL_BLOCK_BYTES, _LARGE_BLOCK_BYTES):
        try:
            read = 0
            for table in _tables(path, encoding, header, block_bytes):
                if read + len(table) > yielded or read == 0:
                    new_rows = table.slice(max(0, yielded - read))
                    yield RawBatch(new_rows, first_row=header.row + 1 + max(read, yielded), from_spreadsheet=True)
                read += len(table)
                yielded = max(yielded, read)
            return
        except (pa.ArrowInvalid, UnicodeError) as error:
            # Arrow tells its faults apart only in words. They quote the row, which is note text, so none is shown.
            fault = str(error)
            if isinstance(error, UnicodeError) or "UTF8" in fault:
                raise InputError(
                    f"{path}: not all of the file is {encoding}. Set `encoding`, or save it as UTF-8."
                ) from None
            if "Empty CSV" in fault or "Could not skip" in fault:
                no_rows = pa.table([pa.array([], pa.large_string())] * len(header.names), names=header.names)
                yield RawBatch(no_rows, first_row=2, from_spreadsheet=True)
                return
            row_is_too_long = "straddl" in fault
            if not row_is_too_long:
                raise _ragged_row_error(path, encoding, header) from None
    raise InputError(f"{path}: a row after row {yielded + 1} is over 64 MB. Look for an unclosed quote there.")


def _head(path: Path) -> bytes:
    """The start of the file, from which its encoding and header are found."""
    with pa.input_stream(path) as stream:
        head: bytes = stream.read(_HEAD_BYTES)
    if not head.strip():
        raise InputError(f"{path}: the file is empty. Give a table with a header row.")
    maybe_utf16 = b"\0" in head
    if len(head) == _HEAD_BYTES and not maybe_utf16 and b" " in head:
        # Ending at a space leaves no half of a character, which would hide that the file is UTF-8.
        return head[: head.rindex(b" ") + 1]
    return head


def _first_lines(head: bytes, encoding: str) -> list[str]:
    text = head.decode(encoding, errors="replace").removeprefix("\ufeff")
    *whole_lines, _ = text.replace("\r\n", "\n").replace("\r", "\n").split("\n", HEADER_SEARCH_ROWS)
    return whole_lines or [text]


def _find_header(lines: list[str], score: HeaderScore) -> _Header | None:
    """The first line that names a needed column, split by the delimiter under which it names most."""
    for row, line in enumerate(lines, 1):
        candidates = [_Header(row, delimiter, _cells(line, delimiter)) for delimiter in _DELIMITERS]
        best = max(candidates, key=lambda header: (score(header.names), len(header.names)))
        if score(best.names):
            return best
    return None


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[:_LONGEST_HEADER]], delimiter=delimiter), [])


_row_handlers: WeakSet[_RowHandler] = WeakSet()


@atexit.register
def _wait_for_arrow() -> None:
    """A thread of Arrow's lets go of a reader's handler, which aborts the process if Python is ending by then."""
    deadline = time.monotonic() + 0.5
    while _row_handlers and time.monotonic() < deadline:
        time.sleep(0.002)


def _skipping_blank_rows(delimiter: str) -> _RowHandler:
    def handler(row: pyarrow.csv.InvalidRow) -> str:
        return "error" if row.text.strip(delimiter + " \t\x1a") else "skip"

    _row_handlers.add(handler)
    return handler


def _open_csv(path: Path, encoding: str, header: _Header, block_bytes: int) -> pyarrow.csv.CSVStreamingReader:
    """Columns go by their position here, since the header's names may be blank or repeated."""
    positions = [str(position) for position in range(len(header.names))]
    return pyarrow.csv.open_csv(
        pa.input_stream(path),
        pyarrow.csv.ReadOptions(
            column_names=positions,
            skip_rows=header.row,
            block_size=block_bytes,
            use_threads=False,
            encoding="utf8" if encoding in ("utf_8", "utf-8") else encoding,
        ),
        pyarrow.csv.ParseOptions(
            delimiter=header.delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=_skipping_blank_rows(header.delimiter),
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(positions, pa.large_string())),
    )


def _tables(path: Path, encoding: str, header: _Header, block_bytes: int) -> Iterator[pa.Table]:
    last_row = header.row
    last_cell = ""
    with _open_csv(path, encoding, header, block_bytes) as reader:
        for batch in reader:
            if len(batch):
                last_row += len(batch)
                last_cell = batch.columns[-1][-1].as_py()
                yield pa.table(batch.columns, names=header.names)
    if last_row == header.row:
        raise pa.ArrowInvalid("Empty CSV")
    # After a quote that is never closed, Arrow takes the rest of the file for one cell.
    if "\n" in last_cell and not _ends_with_quote(path):
        raise InputError(f"{path}, row {last_row}: a quote is never closed. Close it, or double it inside text.")


def _ends_with_quote(path: Path) -> bool:
    with pa.input_stream(path) as stream:
        if stream.seekable():
            stream.seek(max(0, stream.size() - _TAIL_BYTES))
        tail = b""
        while block := stream.read(_HEAD_BYTES):
            tail = tail[-_TAIL_BYTES:] + block
    return b'"' in tail.rstrip(b"\r\n\t \0")[-2:]


def _ragged_row_error(path: Path, encoding: str, header: _Header) -> InputError:
    """Find the row that Arrow refused, without quoting it."""
    width = len(header.names)
    csv.field_size_limit(_LARGE_BLOCK_BYTES)
    with io.TextIOWrapper(pa.input_stream(path), encoding, errors="replace", newline="") as lines:
        rows = csv.reader(islice(lines, header.row - 1, None), delimiter=header.delimiter)
        for number, row in enumerate(rows, header.row):
            if len(row) != width and any(cell.strip() for cell in row):
                return InputError(
                    f"{path}, row {number}: has {len(row)} columns and the header has {width}. "
                    "Put quotes around text that holds the separator, and remove any footer."
                )
    return InputError(f"{path}: cannot be read as a table. Save it again as CSV.")
