"""A table of phrases by hash, and the longest match against it."""

from typing import NamedTuple

import numpy as np

from smartai.concept_extraction.tokens import ALL_CAPS, BLANK_LINE, CAPITAL, NEWLINE, WORD, Tokens
from smartai.schema import Array
from smartai.support.compiled import kernel

MAX_PHRASE_TOKENS = 40
_CONTINUES, _CAPITALS_ONLY, _ENTRY_SHIFT = 1, 2, 2
_MIX = np.uint64(0xD6E8FEB86659FD93)


class PhraseTable(NamedTuple):
    """Open addressing. Every prefix of a phrase has a slot, so a scan stops at the first miss."""

    keys: Array
    values: Array


class Spans(NamedTuple):
    """Runs of tokens, from `first` up to `last`, in order, and what each one is."""

    first: Array
    last: Array
    what: Array

    def take(self, rows: Array) -> "Spans":
        return Spans(self.first[rows], self.last[rows], self.what[rows])


def read_only(array: Array) -> Array:
    """Tables may be memory-mapped; making them all read-only lets kernels compile once."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


@kernel
def _extend(key: np.uint64, token: np.uint64) -> np.uint64:
    mixed = (key * np.uint64(31) + token + np.uint64(1)) * _MIX
    return (mixed ^ mixed >> np.uint64(32)) | np.uint64(1)


@kernel
def _home(key: np.uint64, size: int) -> int:
    return int(np.int64((key >> np.uint64(32)) * np.uint64(size) >> np.uint64(32)))


@kernel
def phrase_keys(hashes: Array, bounds: Array) -> Array:
    """For each token, the key of its phrase up to and including it."""
    keys = np.empty(len(hashes), np.uint64)
    for phrase in range(len(bounds) - 1):
        key = np.uint64(0)
        for token in range(bounds[phrase], bounds[phrase + 1]):
            keys[token] = key = _extend(key, hashes[token])
    return keys


@kernel
def _fill(table: PhraseTable, keys: Array, values: Array) -> None:
    slots, stored = table
    for i in range(len(keys)):
        slot = _home(keys[i], len(slots))
        while slots[slot] != 0 and slots[slot] != keys[i]:
            slot = slot + 1 if slot + 1 < len(slots) else 0
        slots[slot] = keys[i]
        if stored[slot] >> _ENTRY_SHIFT == 0:
            stored[slot] |= values[i]


def build_table(keys: Array, entries: Array, prefixes: Array, capitals_only: Array | None = None) -> PhraseTable:
    """Of several phrases with one key the first wins. An entry of -1 marks a known word that is no phrase."""
    count = len(keys) + len(prefixes)
    size = count + count // 2 if count > 1 << 20 else 4 * count + 8
    table = PhraseTable(np.zeros(size, np.uint64), np.zeros(size, np.int32))
    _fill(table, prefixes, np.full(len(prefixes), _CONTINUES, np.int32))
    values = (entries.astype(np.int32) + 1) << _ENTRY_SHIFT
    if capitals_only is not None:
        values[capitals_only] |= _CAPITALS_ONLY
    _fill(table, keys, values)
    return PhraseTable(read_only(table.keys), read_only(table.values))


def distinct(keys: Array) -> Array:
    """Sorts in place, which for tens of millions of keys is far quicker and smaller than `np.unique`."""
    keys.sort()
    return np.asarray(keys[np.r_[True, keys[1:] != keys[:-1]][: len(keys)]])


def split_keys(hashes: Array, bounds: Array) -> tuple[Array, Array]:
    """The keys of whole phrases, none of which may be empty, and of their prefixes."""
    keys = phrase_keys(hashes, bounds)
    return keys[bounds[1:] - 1], distinct(np.delete(keys, bounds[1:] - 1))


@kernel
def look_up(table: PhraseTable, hashes: Array) -> Array:
    """Each single token's entry: -1 for a known word with none, and -2 for an unknown one."""
    slots, stored = table
    entries = np.empty(len(hashes), np.int32)
    for token in range(len(hashes)):
        key = _extend(np.uint64(0), hashes[token])
        slot = _home(key, len(slots))
        while slots[slot] != 0 and slots[slot] != key:
            slot = slot + 1 if slot + 1 < len(slots) else 0
        entries[token] = (stored[slot] >> _ENTRY_SHIFT) - 1 if slots[slot] else -2
    return entries


@kernel
def match_phrases(table: PhraseTable, tokens: Tokens) -> Spans:
    """Leftmost, longest matches. A phrase may wrap, but not onto a line that starts afresh."""
    slots, stored = table
    hashes, forms, bounds = tokens.hash, tokens.form, tokens.bounds
    firsts, lasts = np.empty(len(hashes), np.int32), np.empty(len(hashes), np.int32)
    entries = np.empty(len(hashes), np.int32)
    count = 0
    for text in range(len(bounds) - 1):
        first, stop = bounds[text], bounds[text + 1]
        while first < stop:
            key, last, entry = np.uint64(0), first + 1, -1
            for token in range(first, stop):
                form = forms[token]
                if token > first and form & NEWLINE:
                    fresh = form & CAPITAL and not form & forms[token - 1] & ALL_CAPS
                    if fresh or form & BLANK_LINE or not form & WORD:
                        break
                key = _extend(key, hashes[token])
                slot = _home(key, len(slots))
                while slots[slot] != 0 and slots[slot] != key:
                    slot = slot + 1 if slot + 1 < len(slots) else 0
                value = stored[slot]
                if value >> _ENTRY_SHIFT and (form & ALL_CAPS or not value & _CAPITALS_ONLY):
                    last, entry = token + 1, (value >> _ENTRY_SHIFT) - 1
                if not value & _CONTINUES:
                    break
            if entry >= 0:
                firsts[count], lasts[count], entries[count] = first, last, entry
                count += 1
            first = last
    return Spans(firsts[:count], lasts[:count], entries[:count])
