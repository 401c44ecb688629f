"""What message-shaped sources have in common: rows as dicts, and attachments."""

import base64
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from smartai.cohort.delimited import decoded
from smartai.cohort.markup import html_text
from smartai.cohort.tables import ROW, SKIPPED
from smartai.errors import InputError

Record = dict[str, str]
NOTE_FIELDS = ("encounter_id", "note_id", "time", "type", "text", "replaces", "cancelled", SKIPPED)
# Marks a note that stands in for its version of the same time.
CORRECTS = "corrects"
NOT_TEXT = "attachments that hold no text, such as PDFs and links"
_BATCH_CHARACTERS = 1 << 20


def record_tables(records: Iterable[Record], fields: Sequence[str]) -> Iterator[Any]:
    """Batches of text columns. `_row` counts the records from 1."""
    batch: list[Record] = []
    size = done = 0

    def table() -> Any:
        columns = {name: pa.array([record.get(name, "") for record in batch], pa.large_string()) for name in fields}
        return pa.table({**columns, ROW: range(done + 1, done + len(batch) + 1)})

    for record in records:
        batch.append(record)
        size += len(record.get("text", "")) + 200
        if size >= _BATCH_CHARACTERS:
            yield table()
            batch, size, done = [], 0, done + len(batch)
    if batch:
        yield table()


def attachment_text(encoded: str, media_type: str, place: str) -> str | None:
    """The text of base64 data, or None if it is not text."""
    try:
        data = base64.b64decode("".join(encoded.split()), validate=True)
    except ValueError:
        raise InputError(f"{place}: an attachment is not valid base64. Export it again.") from None
    kind, _, charset = media_type.lower().partition("charset=")
    is_text = any(word in kind for word in ("text", "plain", "rtf", "html")) and "pdf" not in kind
    if not data or data.startswith(b"%PDF") or not (is_text or data.startswith(b"{\\rtf")):
        return None
    text = decoded(data, place, charset.split(";")[0].strip('" ') or None)
    return html_text(text) if "html" in kind else text
