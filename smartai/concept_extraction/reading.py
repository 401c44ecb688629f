"""What the engine found in a batch of notes, as arrays, and as the mentions table."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from smartai.cohort.text_store import text_array
from smartai.concept_extraction.layout import Layout
from smartai.concept_extraction.phrases import Spans
from smartai.concept_extraction.scopes import NO_CUE, REPORTED_FLAGS, Barriers
from smartai.concept_extraction.tokens import Tokens, character_spans, span_texts
from smartai.schema import ASSERTIONS, MEDICATION_CONTEXTS, Array
from smartai.support.compiled import kernel

_SEPARATOR = (ord(";"), ord(" "))


class Located(TypedDict):
    """The columns that place spans in their notes. Offsets count characters."""

    start: Array
    end: Array
    text: pa.Array


@dataclass(frozen=True)
class Reading:
    tokens: Tokens
    words: Array  # by token: its symbol in the cues' automaton
    layout: Layout
    hits: Spans  # the headers and live cues; `what` is the rule
    barriers: Barriers
    mentions: Spans  # `what` is the kind
    entries: Array  # by mention: its row of `concepts`
    flags: Array  # by mention
    cues: Array  # [mention, reported flag]: the hit that set it, else NO_CUE
    concepts: pa.Table

    def note_of(self, tokens: Array) -> Array:
        return np.searchsorted(self.tokens.bounds, tokens, "right") - 1

    @cached_property
    def mention_bounds(self) -> Array:
        """Note `i` has mentions `mention_bounds[i]` to `mention_bounds[i + 1]`."""
        return np.searchsorted(self.mentions.first, self.tokens.bounds)

    def located(self, first: Array, last: Array, note: Array) -> Located:
        start, end = character_spans(self.tokens, note, first, last)
        return Located(start=start, end=end, text=span_texts(self.tokens, first, last))


@kernel
def _without_repeats(cues: Array) -> Array:
    """A cue that sets two flags is listed once. The row [4, 4, 7] becomes [4, NO_CUE, 7]."""
    once = cues.copy()
    for mention in range(len(cues)):
        for flag in range(cues.shape[1]):
            if cues[mention, flag] == NO_CUE:
                continue
            for earlier in range(flag):
                if cues[mention, earlier] == cues[mention, flag]:
                    once[mention, flag] = NO_CUE
    return once


@kernel
def _joined_cues(tokens: Tokens, hits: Spans, cues: Array) -> tuple[Array, Array]:
    """Each mention's cues as one text, in bytes and bounds.

    In `Mother used to smoke crack`, the text for `crack` is `used to; Mother used`.
    """
    data = tokens.data
    starts = tokens.start
    ends = tokens.end
    firsts, lasts, _ = hits
    cues = _without_repeats(cues)
    room = 0
    for hit in cues.flat:
        if hit != NO_CUE:
            room += len(_SEPARATOR) + ends[lasts[hit] - 1] - starts[firsts[hit]]

    joined = np.empty(room, np.uint8)
    bounds = np.zeros(len(cues) + 1, np.int64)
    size = 0
    for mention in range(len(cues)):
        for flag in range(cues.shape[1]):
            hit = cues[mention, flag]
            if hit == NO_CUE:
                continue
            if size > bounds[mention]:
                for byte in _SEPARATOR:
                    joined[size] = byte
                    size += 1
            for at in range(starts[firsts[hit]], ends[lasts[hit] - 1]):
                joined[size] = data[at]
                size += 1
        bounds[mention + 1] = size
    return joined[:size], bounds


def _has_flag(flags: Array, name: str) -> Array:
    return np.asarray(flags & (1 << REPORTED_FLAGS.index(name)) != 0)


def _medication_contexts(flags: Array) -> pa.Array:
    """The first context that each mention has, or a blank."""
    names = ["", *MEDICATION_CONTEXTS]
    numbers = np.zeros(len(flags), np.int8)
    for name in reversed(MEDICATION_CONTEXTS):
        numbers[_has_flag(flags, name)] = names.index(name)
    return pc.take(pa.array(names), numbers)


def mention_table(reading: Reading, ids: pa.Table, substances: list[str], sections: list[str]) -> pa.Table:
    """The mentions table. `ids` has the `encounter_id` and `note_id` of each note."""
    first, last, kinds = reading.mentions
    note = np.repeat(np.arange(len(ids)), np.diff(reading.mention_bounds))
    concepts = reading.concepts.take(reading.entries)
    return pa.table(
        {
            "encounter_id": ids["encounter_id"].take(note),
            "note_id": ids["note_id"].take(note),
            **reading.located(first, last, note),
            "cui": concepts["cui"],
            "name": concepts["name"],
            "substance": pc.take(pa.array(substances), kinds),
            "section": pc.take(pa.array(sections), reading.layout.section[first]),
            **{name: _has_flag(reading.flags, name) for name in ASSERTIONS},
            "medication_context": _medication_contexts(reading.flags),
            "cue": text_array(*_joined_cues(reading.tokens, reading.hits, reading.cues)),
        }
    )
