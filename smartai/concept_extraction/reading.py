"""What the engine found in a batch of notes, as arrays, and as the mentions table."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from smartai.cohort.text_store import text_array
from smartai.concept_extraction.layout import Layout
from smartai.concept_extraction.phrases import Spans
from smartai.concept_extraction.scopes import Barriers
from smartai.concept_extraction.tokens import Tokens, character_spans, span_texts
from smartai.schema import ASSERTIONS, MEDICATION_CONTEXTS, Array
from smartai.support.compiled import kernel

_SEPARATOR = (ord(";"), ord(" "))


@dataclass(frozen=True)
class Reading:
    """`mentions.what` is each mention's kind, and `entries` its row of `concepts`. `hits` are live cues."""

    tokens: Tokens
    words: Array
    layout: Layout
    hits: Spans
    barriers: Barriers
    mentions: Spans
    entries: Array
    flags: Array
    cues: Array
    concepts: Any

    def note_of(self, tokens: Array) -> Array:
        return np.searchsorted(self.tokens.bounds, tokens, "right") - 1

    @cached_property
    def mention_bounds(self) -> Array:
        """Note `i` has mentions `mention_bounds[i]` to `mention_bounds[i + 1]`."""
        return np.searchsorted(self.mentions.first, self.tokens.bounds)

    def located(self, first: Array, last: Array, note: Array) -> dict[str, Any]:
        """The `start`, `end` and `text` columns for spans of tokens."""
        start, end = character_spans(self.tokens, note, first, last)
        return {"start": start, "end": end, "text": span_texts(self.tokens, first, last)}


@kernel
def _joined_cues(tokens: Tokens, hits: Spans, cues: Array) -> tuple[Array, Array]:
    data, starts, ends, firsts, lasts = tokens.data, tokens.start, tokens.end, hits.first, hits.last
    bounds = np.zeros(len(cues) + 1, np.int64)
    joined = np.empty(0, np.uint8)
    for writing in (False, True):
        size = 0
        for mention in range(len(cues)):
            for flag in range(cues.shape[1]):
                hit = cues[mention, flag]
                for earlier in range(flag if hit >= 0 else 0):
                    hit = -1 if cues[mention, earlier] == hit else hit
                if hit < 0:
                    continue
                if size > bounds[mention]:
                    if writing:
                        joined[size], joined[size + 1] = _SEPARATOR
                    size += 2
                start, end = starts[firsts[hit]], ends[lasts[hit] - 1]
                for offset in range(end - start if writing else 0):
                    joined[size + offset] = data[start + offset]
                size += end - start
            bounds[mention + 1] = size
        if not writing:
            joined = np.empty(size, np.uint8)
    return joined, bounds


def mention_table(reading: Reading, ids: Any, substances: list[str], sections: list[str]) -> Any:
    """The mentions table. `ids` has the `encounter_id` and `note_id` of each note."""
    first, last, kinds = reading.mentions
    note = np.repeat(np.arange(len(ids)), np.diff(reading.mention_bounds))
    concepts = reading.concepts.take(reading.entries)
    context = np.zeros(len(note), np.int8)
    for number in range(len(MEDICATION_CONTEXTS), 0, -1):
        context[reading.flags & 1 << len(ASSERTIONS) + number - 1 != 0] = number
    return pa.table(
        {
            "encounter_id": ids["encounter_id"].take(note),
            "note_id": ids["note_id"].take(note),
            **reading.located(first, last, note),
            "cui": concepts["cui"],
            "name": concepts["name"],
            "substance": pc.take(pa.array(substances), kinds),
            "section": pc.take(pa.array(sections), reading.layout.section[first]),
            **{name: reading.flags & 1 << bit != 0 for bit, name in enumerate(ASSERTIONS)},
            "medication_context": pc.take(pa.array(["", *MEDICATION_CONTEXTS]), context),
            "cue": text_array(*_joined_cues(reading.tokens, reading.hits, reading.cues)),
        }
    )
