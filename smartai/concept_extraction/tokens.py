"""The tokenizer. A token is a run of letters, a number or a mark, known by a hash of its folded form.

Case, accents and apostrophes fold away, and a hyphen inside a word is a space. Offsets count bytes.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from smartai.cohort.text_store import text_array, text_buffers
from smartai.concept_extraction.characters import (
    BLANK,
    CARRIAGE_RETURN,
    CHARACTERS,
    DIGIT,
    INVISIBLE,
    LINE_BREAK,
    LOWER,
    TAB,
    UPPER,
)
from smartai.schema import Array
from smartai.support.compiled import kernel

# The bits of a token's form that say what comes before it.
SPACE = 1
WIDE_SPACE = 2  # a tab, or more than one space
NEWLINE = 4
BLANK_LINE = 8
# The bits that say how it is written.
WORD = 16
NUMBER = 32
CAPITAL = 64
ALL_CAPS = 128
STRETCHED = 256  # a letter comes three times running

# A mark's hash is its code point, plus RUN where it repeats and a repeat means something else (`***`).
RUN = 1 << 24
PERIOD, COMMA, COLON, QUESTION, BANG = map(ord, ".,:?!")
HYPHEN, MINUS, STAR, UNDERSCORE, BULLET = map(ord, "-−*_•")
OPEN, CLOSE, OPEN_QUOTE, CLOSE_QUOTE, OPEN_SINGLE, CLOSE_SINGLE = map(ord, "()“”‘’")
_QUOTE, _APOSTROPHE, _LINE_FEED, _ZERO, _NINE = map(ord, "\"'\n09")
_REPLACEMENT_CHARACTER = 0xFFFD

# Stored vocabularies hold hashes made with these.
_HASH_SEED = np.uint64(0xCBF29CE484222325)
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Tokens(NamedTuple):
    """The tokens of many texts. Text `i` has tokens `bounds[i]` to `bounds[i + 1]`."""

    start: Array  # by token: where it starts in `data`
    end: Array
    hash: Array
    form: Array
    value: Array  # of a number, else NaN
    bounds: Array
    data: Array  # the texts end to end, in UTF-8
    text_bounds: Array  # where each text starts in `data`, and where the last ends


@kernel
def _decode(data: Array, at: int) -> tuple[int, int]:
    """The code point at `at` and its width in bytes: (233, 2) for `é`.

    Those beyond the character tables, such as emoji, are all one mark.
    """
    lead = np.int64(data[at])
    if lead < 0x80:
        return int(lead), 1
    if lead < 0xE0:
        return ((lead & 0x1F) << 6) | (data[at + 1] & 0x3F), 2
    if lead < 0xF0:
        return ((lead & 0x0F) << 12) | ((data[at + 1] & 0x3F) << 6) | (data[at + 2] & 0x3F), 3
    return _REPLACEMENT_CHARACTER, 4


@kernel
def _is_digit(data: Array, at: int, stop: int) -> bool:
    return at < stop and bool(_ZERO <= data[at] <= _NINE)


@kernel
def _after_blank(form: int, kind: int, line_feed_follows: bool) -> int:
    """The next token's form after one more blank character. A second space makes SPACE into SPACE | WIDE_SPACE."""
    if kind == LINE_BREAK or (kind == CARRIAGE_RETURN and not line_feed_follows):
        if form & NEWLINE:
            form |= BLANK_LINE
        return form | SPACE | NEWLINE
    if kind == TAB or (kind == BLANK and form & SPACE):
        return form | SPACE | WIDE_SPACE
    if kind == BLANK:
        return form | SPACE
    return form


@kernel
def _read_word(data: Array, start: int, stop: int, kinds: Array, folded: Array) -> tuple[int, np.uint64, int]:
    """The end, hash and form of the word at `start`. In `DON'T go` it ends at 5, and has the hash of `dont`."""
    digest = _HASH_SEED
    form = WORD | ALL_CAPS
    previous = before_previous = -1
    at = end = start
    # The loop has one exit, because with two numba counts references to the arrays at every word, which is slow.
    while True:
        code, width = _decode(data, at) if at < stop else (_LINE_FEED, 1)
        kind = kinds[code]
        letter = folded[code]
        if kind in (LOWER, UPPER):
            digest = (digest ^ np.uint64(letter)) * _HASH_MULTIPLIER
            digest ^= digest >> np.uint64(29)
            if kind == LOWER:
                form &= ~ALL_CAPS
            if letter == previous and letter == before_previous:
                form |= STRETCHED
            before_previous = previous
            previous = letter
            end = at + width
        elif kind != INVISIBLE and not (letter == _APOSTROPHE and at == end):
            break
        # An apostrophe or an invisible character is part of the word only if a further letter moves `end` past it.
        at += width
    return end, digest, form


@kernel
def _read_number(data: Array, start: int, stop: int) -> tuple[int, np.uint64, float]:
    """The end, hash and value of the number at `start`. In `2.5.1` it ends at 3, and is 2.5."""
    digest = _HASH_SEED
    value = 0.0
    place = 0.0  # what the next digit is worth, once the decimal point has been passed
    at = start
    while at < stop:
        if _is_digit(data, at, stop):
            digit = data[at] - _ZERO
            value = value + place * digit if place else value * 10 + digit
            place /= 10
        elif data[at] == PERIOD and place == 0 and _is_digit(data, at + 1, stop):
            place = 0.1
        else:
            break
        digest = (digest ^ np.uint64(data[at])) * _HASH_MULTIPLIER
        at += 1
    return at, digest, value


@kernel
def _read_mark(data: Array, start: int, stop: int, folded: Array) -> tuple[int, int]:
    """The end and hash of the mark at `start`. `***` is STAR + RUN, but `!!!` is plain BANG."""
    code, width = _decode(data, start)
    end = start + width
    if code in (STAR, UNDERSCORE, HYPHEN, PERIOD, BANG):
        while end < stop and data[end] == code:
            end += 1
    if end > start + width and code != BANG:
        return end, folded[code] + RUN
    return end, folded[code]


@kernel
def _mark_in_context(mark: int, form: int, previous_hash: np.uint64, next_kind: int) -> int:
    """Tell a minus from a hyphen, and an opening quote from a closing one. `Has -etoh` has a MINUS."""
    if mark == HYPHEN and not form & NEWLINE and next_kind in (LOWER, UPPER):
        return MINUS
    if mark in (_QUOTE, _APOSTROPHE):
        opens = next_kind < BLANK and (form & SPACE != 0 or previous_hash in (OPEN, COLON))
        if mark == _QUOTE:
            return OPEN_QUOTE if opens else CLOSE_QUOTE
        return OPEN_SINGLE if opens else CLOSE_SINGLE
    return mark


@kernel
def _tokenize(data: Array, text_bounds: Array, kinds: Array, folded: Array) -> tuple[Array, ...]:
    """The first six fields of `Tokens`. `tokenize` has an example."""
    starts = np.empty(len(data), np.int32)
    ends = np.empty(len(data), np.int32)
    hashes = np.empty(len(data), np.uint64)
    forms = np.empty(len(data), np.int16)
    values = np.empty(len(data), np.float32)
    bounds = np.zeros(len(text_bounds), np.int64)
    count = 0
    for text in range(len(text_bounds) - 1):
        at = text_bounds[text]
        stop = text_bounds[text + 1]
        form = SPACE | NEWLINE
        while at < stop:
            code, width = _decode(data, at)
            kind = kinds[code]
            if kind >= BLANK:
                at += width
                form = _after_blank(form, kind, at < stop and data[at] == _LINE_FEED)
                continue

            start = at
            value = np.nan
            if kind in (LOWER, UPPER):
                at, digest, word_form = _read_word(data, start, stop, kinds, folded)
                form |= word_form
                if kind == UPPER:
                    form |= CAPITAL
            elif kind == DIGIT or (code == PERIOD and form & SPACE and _is_digit(data, at + 1, stop)):
                at, digest, value = _read_number(data, start, stop)
                form |= NUMBER
            else:
                at, mark = _read_mark(data, start, stop, folded)
                next_code, _ = _decode(data, at) if at < stop else (_LINE_FEED, 1)
                # A text's first token has SPACE, and with SPACE the token before is never consulted.
                follows_word = not form & SPACE and forms[count - 1] & (WORD | NUMBER) != 0
                if mark == HYPHEN and follows_word and kinds[next_code] in (LOWER, UPPER, DIGIT):
                    continue  # a hyphen inside a word is no token
                digest = np.uint64(_mark_in_context(mark, form, hashes[count - 1], kinds[next_code]))

            starts[count] = start
            ends[count] = at
            hashes[count] = digest
            forms[count] = form
            values[count] = value
            count += 1
            form = 0
        bounds[text + 1] = count
    return starts[:count], ends[:count], hashes[:count], forms[:count], values[:count], bounds


def tokenize(texts: pa.Array | pa.ChunkedArray | Sequence[str]) -> Tokens:
    """Cut texts into tokens.

    >>> tokens = tokenize(["Ex-smoker, 1.5 ppd", "SMOKER"])
    >>> token_texts(tokens).to_pylist()
    ['Ex', 'smoker', ',', '1.5', 'ppd', 'SMOKER']
    >>> tokens.bounds.tolist()
    [0, 5, 6]
    >>> bool(tokens.hash[1] == tokens.hash[5]), float(tokens.value[3]), int(tokens.form[3]) == SPACE | NUMBER
    (True, 1.5, True)
    """
    if not isinstance(texts, pa.Array | pa.ChunkedArray):
        texts = pa.array(texts, pa.large_string())
    data, text_bounds = text_buffers(texts)
    start, end, hashes, form, value, bounds = _tokenize(data, text_bounds, CHARACTERS.kinds, CHARACTERS.folded)
    return Tokens(start, end, hashes, form, value, bounds, data, text_bounds)


@lru_cache(1 << 16)
def hashes_of(text: str) -> tuple[int, ...]:
    return tuple(tokenize([text]).hash.tolist())


@kernel
def _gather(data: Array, starts: Array, ends: Array) -> tuple[Array, Array]:
    """Slices of `data` end to end, and their bounds. 0:2 and 3:6 of `no use` give `nouse` and [0, 2, 5]."""
    bounds = np.zeros(len(starts) + 1, np.int64)
    for i in range(len(starts)):
        bounds[i + 1] = bounds[i] + ends[i] - starts[i]
    gathered = np.empty(bounds[-1], np.uint8)
    for i in range(len(starts)):
        for offset in range(ends[i] - starts[i]):
            gathered[bounds[i] + offset] = data[starts[i] + offset]
    return gathered, bounds


def span_texts(tokens: Tokens, first: Array, last: Array) -> pa.Array:
    """The text from token `first` up to token `last`, for each pair."""
    return text_array(*_gather(tokens.data, tokens.start[first], tokens.end[last - 1]))


def token_texts(tokens: Tokens) -> pa.Array:
    """The text of every token."""
    return text_array(*_gather(tokens.data, tokens.start, tokens.end))


def character_spans(tokens: Tokens, text: Array, first: Array, last: Array) -> tuple[Array, Array]:
    """Where spans of tokens start and end, in characters from the start of their `text`.

    In `café au lait`, the token `au` is bytes 6 to 8 and characters 5 to 7.
    """
    # In UTF-8, each byte of a character after its first is 0b10xxxxxx, which as a signed number is below -64.
    continuation_bytes = np.flatnonzero(tokens.data.view(np.int8) < -64)

    def in_characters(offsets: Array) -> Array:
        if len(continuation_bytes) == 0:
            return offsets
        return offsets - np.searchsorted(continuation_bytes, offsets)

    text_start = in_characters(tokens.text_bounds)[text]
    return in_characters(tokens.start[first]) - text_start, in_characters(tokens.end[last - 1]) - text_start
