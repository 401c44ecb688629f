"""What message-shaped sources have in common: rows as dicts, and attachments."""

import base64
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

from smartai.cohort.delimited import decoded
from smartai.cohort.markup import html_text
from smartai.cohort.tables import ROW, SKIPPED
from smartai.errors import InputError

# A row of the notes or the encounters table. A field that is missing is blank.
Record = dict[str, str]
NOTE_FIELDS = ("encounter_id", "note_id", "time", "type", "text", "replaces", "cancelled", SKIPPED)
# Marks a note that stands in for its version of the same time.
CORRECTS = "corrects"
NOT_TEXT = "attachments that hold no text, such as PDFs and links"
_BATCH_CHARACTERS = 1 << 20
# An allowance for the fields beside the text, so that records with little text fill a batch too.
_OTHER_FIELDS_CHARACTERS = 200


def flag(holds: bool) -> str:
    """A yes or no, as a record's field holds it."""
    return "1" if holds else ""


def record_tables(records: Iterable[Record], fields: Sequence[str]) -> Iterator[pa.Table]:
    """Yield batches of text columns. `_row` counts the records from 1."""
    batch: list[Record] = []
    size = 0
    first_row = 1
    for record in records:
        batch.append(record)
        size += len(record.get("text", "")) + _OTHER_FIELDS_CHARACTERS
        if size >= _BATCH_CHARACTERS:
            yield _table(batch, fields, first_row)
            first_row += len(batch)
            batch = []
            size = 0
    if batch:
        yield _table(batch, fields, first_row)


def _table(records: list[Record], fields: Sequence[str], first_row: int) -> pa.Table:
    columns = {name: pa.array([record.get(name, "") for record in records], pa.large_string()) for name in fields}
    return pa.table({**columns, ROW: range(first_row, first_row + len(records))})


def attachment_text(encoded: str, media_type: str, place: str) -> str | None:
    """The text of base64 data, or None if it is not text. `media_type` is like `text/plain; charset=utf-8`."""
    try:
        data = base64.b64decode("".join(encoded.split()), validate=True)
    except ValueError:
        raise InputError(f"{place}: an attachment is not valid base64. Export it again.") from None
    if not data or data.startswith(b"%PDF"):
        return None
    kind, _, after_charset = media_type.lower().partition("charset=")
    labelled_as_text = any(word in kind for word in ("text", "plain", "rtf", "html")) and "pdf" not in kind
    if not labelled_as_text and not data.startswith(b"{\\rtf"):
        return None
    charset = after_charset.partition(";")[0].strip('" ')
    text = decoded(data, place, charset or None)
    return html_text(text) if "html" in kind else text
