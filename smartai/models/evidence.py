"""The evidence table, whichever method fills it."""

from typing import Any

import pyarrow as pa

from smartai.cohort.cohort import NoteBatch
from smartai.concept_extraction.reading import Reading
from smartai.schema import Array

SCHEMA = pa.schema(
    {
        **dict.fromkeys(("encounter_id", "note_id", "label"), pa.large_string()),
        **dict.fromkeys(("start", "end"), pa.int64()),
        **dict.fromkeys(("text", "reason"), pa.large_string()),
        "weight": pa.float64(),
        **dict.fromkeys(("suggestion", "rule"), pa.large_string()),
        "sentence": pa.int64(),
    }
)


def evidence_table(batch: NoteBatch, reading: Reading, first: Array, last: Array, **columns: Any) -> Any:
    """Rows for spans of tokens. A text column that is not given is blank."""
    note, sentence = reading.note_of(first), reading.layout.sentence
    columns |= {name: pa.array(batch.notes[name]).take(note) for name in ("encounter_id", "note_id")}
    columns |= reading.located(first, last, note)
    columns["sentence"] = sentence[first] - sentence[reading.tokens.bounds[note]] + 1
    return pa.table({name: columns.get(name, pa.repeat("", len(first))) for name in SCHEMA.names}, schema=SCHEMA)
