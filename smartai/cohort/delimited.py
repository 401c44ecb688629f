"""CSV and its relatives, as people save them."""

import atexit
import csv
import io
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any
from weakref import WeakSet

import charset_normalizer
import pyarrow as pa
import pyarrow.csv

from smartai.errors import InputError

HEADER_SEARCH_ROWS = 30
_HEAD_BYTES = 1 << 20
# Arrow reads many blocks ahead, so large ones are used only for a file with a row that needs them.
_BLOCK_BYTES = (1 << 20, 1 << 26)
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]

HeaderScore = Callable[[Sequence[str]], int]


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


def _find_header(lines: list[str], score: HeaderScore) -> tuple[int, str, list[str]]:
    """The first line that names a needed column, and the separator under which it names most."""
    for number, line in enumerate(lines):
        options = [(next(csv.reader([line[:20_000]], delimiter=d), []), d) for d in ",;\t|"]
        names, delimiter = max(options, key=lambda option: (score(option[0]), len(option[0])))
        if score(names):
            return number, delimiter, names
    return 0, ",", []


def read_delimited(path: Path, encoding: str | None, score: HeaderScore) -> Iterator[tuple[Any, int]]:
    """Yield tables of text columns, each with the spreadsheet row number of its first row."""
    with pa.input_stream(path) as stream:
        head = stream.read(_HEAD_BYTES)
    if not head.strip():
        raise InputError(f"{path}: the file is empty. Give a table with a header row.")
    if len(head) == _HEAD_BYTES and b"\0" not in head:
        head = head[: head.rfind(b" ") + 1] or head
    encoding = encoding or encoding_of(head, str(path))
    text = head.decode(encoding, errors="replace").removeprefix("\ufeff")
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n", HEADER_SEARCH_ROWS)[:-1] or [text]
    skipped, delimiter, names = _find_header(lines, score)
    if not names:
        yield pa.table({}), 1
        return
    done = 0
    for block_bytes in _BLOCK_BYTES:
        try:
            seen = 0
            for table in _tables(path, encoding, delimiter, names, skipped + 1, block_bytes):
                if seen + len(table) > done or not seen:
                    yield table.slice(max(0, done - seen)), skipped + 2 + max(seen, done)
                seen += len(table)
                done = max(done, seen)
            return
        except (pa.ArrowInvalid, UnicodeError) as error:
            # Arrow's own message quotes the row, which is note text.
            if isinstance(error, UnicodeError) or "UTF8" in str(error):
                raise InputError(
                    f"{path}: not all of the file is {encoding}. Set `encoding`, or save it as UTF-8."
                ) from None
            if "Empty CSV" in str(error) or "Could not skip" in str(error):
                yield pa.table([pa.array([], pa.large_string())] * len(names), names=names), 2
                return
            if "straddl" not in str(error):
                raise InputError(_ragged_row(path, encoding, delimiter, skipped, len(names))) from None
    raise InputError(f"{path}: a row after row {done + 1} is over 64 MB. Look for an unclosed quote there.")


_row_handlers: WeakSet[Any] = WeakSet()


@atexit.register
def _wait_for_arrow() -> None:
    """A thread of Arrow's lets go of a reader's handler, which aborts the process if Python is ending by then."""
    deadline = time.monotonic() + 0.5
    while _row_handlers and time.monotonic() < deadline:
        time.sleep(0.002)


def _skipping_blank_rows(delimiter: str) -> Any:
    def handler(row: Any) -> str:
        return "error" if row.text.strip(delimiter + " \t\x1a") else "skip"

    _row_handlers.add(handler)
    return handler


def _tables(
    path: Path, encoding: str, delimiter: str, names: list[str], skipped: int, block_bytes: int
) -> Iterator[Any]:
    positions = [str(i) for i in range(len(names))]
    reader = pyarrow.csv.open_csv(
        pa.input_stream(path),
        pyarrow.csv.ReadOptions(
            column_names=positions,
            skip_rows=skipped,
            block_size=block_bytes,
            use_threads=False,
            encoding="utf8" if encoding in ("utf_8", "utf-8") else encoding,
        ),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=_skipping_blank_rows(delimiter),
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(positions, pa.large_string())),
    )
    last_value, rows = "", skipped
    with reader:
        for batch in reader:
            if len(batch):
                last_value, rows = batch.column(len(names) - 1)[-1].as_py(), rows + len(batch)
                yield pa.table(batch.columns, names=names)
    if rows == skipped:
        raise pa.ArrowInvalid("Empty CSV")
    if "\n" in last_value and b'"' not in _last_bytes(path).rstrip(b"\r\n\t \0")[-2:]:
        raise InputError(f"{path}, row {rows}: a quote is never closed. Close it, or double it inside text.")


def _last_bytes(path: Path) -> bytes:
    with pa.input_stream(path) as stream:
        if stream.seekable():
            stream.seek(max(0, stream.size() - 4096))
        tail = b""
        while block := stream.read(_HEAD_BYTES):
            tail = tail[-4096:] + block
    return tail


def _ragged_row(path: Path, encoding: str, delimiter: str, skipped: int, width: int) -> str:
    """Find the row that Arrow refused, without quoting it."""
    csv.field_size_limit(_BLOCK_BYTES[-1])
    with io.TextIOWrapper(pa.input_stream(path), encoding, errors="replace", newline="") as lines:
        for number, row in enumerate(csv.reader(islice(lines, skipped, None), delimiter=delimiter)):
            if len(row) != width and any(cell.strip() for cell in row):
                return (
                    f"{path}, row {number + skipped + 1}: has {len(row)} columns and the header has {width}. "
                    "Put quotes around text that holds the separator, and remove any footer."
                )
    return f"{path}: cannot be read as a table. Save it again as CSV."
