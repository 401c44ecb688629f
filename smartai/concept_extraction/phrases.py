"""A table of phrases by hash, and the longest match against it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from smartai.concept_extraction.tokens import ALL_CAPS, BLANK_LINE, CAPITAL, NEWLINE, WORD, Tokens
from smartai.schema import Array
from smartai.support.compiled import kernel

MAX_PHRASE_TOKENS = 40

# Entries count from 0. These two stand in their place in arrays of entries.
NO_ENTRY = -1  # a word that is known, but is no phrase by itself
UNKNOWN_WORD = -2

# A slot's value is its entry plus one, shifted above two flags.
_CONTINUES = 1  # a longer phrase starts with this one
_CAPITALS_ONLY = 2  # it matches only in capitals, as `ALL` does
_ENTRY_SHIFT = 2

_EMPTY_SLOT = 0
_KEY_MULTIPLIER = np.uint64(0xD6E8FEB86659FD93)
# A table of more keys than this is packed tighter, which saves memory and costs some probes.
_LARGE_TABLE = 1 << 20


class PhraseTable(NamedTuple):
    """A hash table with open addressing. Every prefix of a phrase has a slot, so a scan stops at the first miss."""

    keys: Array
    values: Array


class PhraseKeys(NamedTuple):
    whole: Array  # by phrase
    prefixes: Array  # of all the phrases, each once


class Spans(NamedTuple):
    """Runs of tokens, from `first` up to `last`, in order, and what each one is."""

    first: Array
    last: Array
    what: Array

    def take(self, rows: Array) -> "Spans":
        return Spans(self.first[rows], self.last[rows], self.what[rows])


def concatenate_spans(parts: Sequence[Spans]) -> Spans:
    return Spans(
        first=np.concatenate([part.first for part in parts]),
        last=np.concatenate([part.last for part in parts]),
        what=np.concatenate([part.what for part in parts]),
    )


def read_only(array: Array) -> Array:
    """Tables may be memory-mapped; making them all read-only lets kernels compile once."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


@kernel
def _extend_key(key: np.uint64, token_hash: np.uint64) -> np.uint64:
    """The key of a phrase with one more token. Keys start from 0, and are odd so that none looks like an empty slot."""
    mixed = (key * np.uint64(31) + token_hash + np.uint64(1)) * _KEY_MULTIPLIER
    return (mixed ^ (mixed >> np.uint64(32))) | np.uint64(1)


@kernel
def _find_slot(slots: Array, key: np.uint64) -> int:
    """The slot that holds a key, or the empty one where it would go.

    The search starts as far through the table as the key is through all keys: 2**63 starts at slot 6 of 12.
    """
    slot = np.int64(((key >> np.uint64(32)) * np.uint64(len(slots))) >> np.uint64(32))
    while slots[slot] != _EMPTY_SLOT and slots[slot] != key:
        slot += 1
        if slot == len(slots):
            slot = np.int64(0)
    return int(slot)


@kernel
def _entry_of(value: int) -> int:
    """The entry in a slot's value: 7 for 0b1000_01, and NO_ENTRY for 0b0000_01, which is only a prefix."""
    return (value >> _ENTRY_SHIFT) - 1


@kernel
def _running_keys(hashes: Array, bounds: Array) -> Array:
    """For each token, the key of its phrase so far. `crack pipe` gives the keys of `crack` and of `crack pipe`."""
    keys = np.empty(len(hashes), np.uint64)
    for phrase in range(len(bounds) - 1):
        key = np.uint64(0)
        for token in range(bounds[phrase], bounds[phrase + 1]):
            key = _extend_key(key, hashes[token])
            keys[token] = key
    return keys


def starts_of_runs(values: Array) -> Array:
    """Whether each value differs from the one before. [3, 3, 5] gives [True, False, True]."""
    starts = np.ones(len(values), bool)
    starts[1:] = values[1:] != values[:-1]
    return starts


def distinct(keys: Array) -> Array:
    """Sorts in place, which for tens of millions of keys is far quicker and smaller than `np.unique`."""
    keys.sort()
    return keys[starts_of_runs(keys)]


def phrase_keys(hashes: Array, bounds: Array) -> PhraseKeys:
    """Phrase `i` is the tokens from `bounds[i]` to `bounds[i + 1]`, and must not be empty."""
    keys = _running_keys(hashes, bounds)
    last_tokens = bounds[1:] - 1
    return PhraseKeys(whole=keys[last_tokens], prefixes=distinct(np.delete(keys, last_tokens)))


@kernel
def _insert(table: PhraseTable, keys: Array, values: Array) -> None:
    """Add each value to its key's slot, unless that has an entry. A prefix's 0b01 and a phrase's 0b100 make 0b101."""
    slots, slot_values = table
    for i in range(len(keys)):
        slot = _find_slot(slots, keys[i])
        slots[slot] = keys[i]
        if _entry_of(slot_values[slot]) == NO_ENTRY:
            slot_values[slot] |= values[i]


def build_table(keys: PhraseKeys, entries: Array, capitals_only: Array | None = None) -> PhraseTable:
    """Give each phrase its entry, which may be NO_ENTRY. Of several phrases with one key the first wins."""
    count = len(keys.whole) + len(keys.prefixes)
    size = count + count // 2 if count > _LARGE_TABLE else 4 * count + 8
    table = PhraseTable(keys=np.zeros(size, np.uint64), values=np.zeros(size, np.int32))
    _insert(table, keys.prefixes, np.full(len(keys.prefixes), _CONTINUES, np.int32))
    values = (entries.astype(np.int32) + 1) << _ENTRY_SHIFT
    if capitals_only is not None:
        values[capitals_only] |= _CAPITALS_ONLY
    _insert(table, keys.whole, values)
    return PhraseTable(read_only(table.keys), read_only(table.values))


@kernel
def look_up(table: PhraseTable, hashes: Array) -> Array:
    """The entry of each token by itself.

    >>> from smartai.concept_extraction.tokens import tokenize
    >>> terms = tokenize(["beer", "crack pipe"])
    >>> table = build_table(phrase_keys(terms.hash, terms.bounds), np.array([7, 8]))
    >>> look_up(table, tokenize(["beer crack pipe"]).hash).tolist() == [7, NO_ENTRY, UNKNOWN_WORD]
    True
    """
    slots, slot_values = table
    entries = np.empty(len(hashes), np.int32)
    for token in range(len(hashes)):
        slot = _find_slot(slots, _extend_key(np.uint64(0), hashes[token]))
        entries[token] = UNKNOWN_WORD if slots[slot] == _EMPTY_SLOT else _entry_of(slot_values[slot])
    return entries


@kernel
def _starts_afresh(form: int, previous_form: int) -> bool:
    """Whether a line's first token starts something new. After `crack`, `Pipe` does and `pipe` does not."""
    if form & BLANK_LINE or not form & WORD:
        return True
    both_in_capitals = form & previous_form & ALL_CAPS
    return form & CAPITAL != 0 and not both_in_capitals


@kernel
def match_phrases(table: PhraseTable, tokens: Tokens) -> Spans:
    """Leftmost, longest matches and their entries. A phrase may wrap, but not onto a line that starts afresh.

    >>> from smartai.concept_extraction.tokens import tokenize
    >>> terms = tokenize(["crack", "crack pipe"])
    >>> table = build_table(phrase_keys(terms.hash, terms.bounds), np.array([7, 8]))
    >>> found = match_phrases(table, tokenize(["a crack pipe and crack"]))
    >>> found.first.tolist(), found.last.tolist(), found.what.tolist()
    ([1, 4], [3, 5], [8, 7])
    """
    slots, slot_values = table
    hashes = tokens.hash
    forms = tokens.form
    firsts = np.empty(len(hashes), np.int32)
    lasts = np.empty(len(hashes), np.int32)
    entries = np.empty(len(hashes), np.int32)
    count = 0
    for text in range(len(tokens.bounds) - 1):
        first = tokens.bounds[text]
        stop = tokens.bounds[text + 1]
        while first < stop:
            # Take tokens for as long as some phrase starts with them, and remember the longest whole one.
            key = np.uint64(0)
            last = first + 1
            entry = NO_ENTRY
            for token in range(first, stop):
                form = forms[token]
                if token > first and form & NEWLINE and _starts_afresh(form, forms[token - 1]):
                    break
                key = _extend_key(key, hashes[token])
                value = slot_values[_find_slot(slots, key)]
                if _entry_of(value) != NO_ENTRY and (form & ALL_CAPS or not value & _CAPITALS_ONLY):
                    last = token + 1
                    entry = _entry_of(value)
                if not value & _CONTINUES:
                    break
            if entry != NO_ENTRY:
                firsts[count] = first
                lasts[count] = last
                entries[count] = entry
                count += 1
            first = last
    return Spans(firsts[:count], lasts[:count], entries[:count])
