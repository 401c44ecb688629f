"""The evidence table, whichever method fills it."""

from collections.abc import Sequence

import pyarrow as pa

from smartai.cohort.cohort import NoteBatch
from smartai.concept_extraction.reading import Reading
from smartai.schema import Array

SCHEMA = pa.schema(
    {
        "encounter_id": pa.large_string(),
        "note_id": pa.large_string(),
        "label": pa.large_string(),
        "start": pa.int64(),
        "end": pa.int64(),
        "text": pa.large_string(),
        "reason": pa.large_string(),
        "weight": pa.float64(),
        "suggestion": pa.large_string(),
        "rule": pa.large_string(),
        "sentence": pa.int64(),  # counted from 1 in each note
    }
)


def evidence_table(
    batch: NoteBatch,
    reading: Reading,
    first: Array,
    last: Array,
    *,
    label: pa.Array | Sequence[str],
    reason: pa.Array | Sequence[str],
    weight: Array | Sequence[float],
    suggestion: pa.Array | Sequence[str] | None = None,
    rule: pa.Array | Sequence[str] | None = None,
) -> pa.Table:
    """Rows for spans of tokens. A column that is not given is blank."""
    note = reading.note_of(first)
    sentence = reading.layout.sentence
    first_sentence_of_note = sentence[reading.tokens.bounds[note]]
    blank = pa.repeat("", len(first))
    columns = {
        "encounter_id": pa.array(batch.notes["encounter_id"]).take(note),
        "note_id": pa.array(batch.notes["note_id"]).take(note),
        "label": label,
        **reading.located(first, last, note),
        "reason": reason,
        "weight": weight,
        "suggestion": blank if suggestion is None else suggestion,
        "rule": blank if rule is None else rule,
        "sentence": sentence[first] - first_sentence_of_note + 1,
    }
    return pa.table(columns, schema=SCHEMA)
