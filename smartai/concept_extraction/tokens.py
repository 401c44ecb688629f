"""The tokenizer. A token is a run of letters, a number or a mark, known by a hash of its folded form.

Case, accents and apostrophes fold away, and a hyphen inside a word is a space. Offsets count bytes.
"""

import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from smartai.cohort.text_store import text_array, text_buffers
from smartai.schema import Array
from smartai.support.compiled import kernel

# What comes before a token, and how it is written.
SPACE, WIDE_SPACE, NEWLINE, BLANK_LINE = 1, 2, 4, 8
WORD, NUMBER, CAPITAL, ALL_CAPS, STRETCHED = 16, 32, 64, 128, 256

# A mark's hash is its code point, plus RUN where it repeats and a repeat means something else (`***`).
RUN = 1 << 24
PERIOD, COMMA, COLON, QUESTION, BANG, HYPHEN, STAR, UNDERSCORE, OPEN, CLOSE = map(ord, ".,:?!-*_()")
MINUS, BULLET, OPEN_QUOTE, CLOSE_QUOTE, OPEN_SINGLE, CLOSE_SINGLE = map(ord, "−•“”‘’")
_QUOTE, _APOSTROPHE = ord('"'), ord("'")

_MARK, _LOWER, _UPPER, _DIGIT, _BLANK, _TAB, _BREAK, _RETURN, _INVISIBLE = range(9)
_SEED, _PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x9E3779B97F4A7C15)
_SAME_MARK = {"‐‑‒–—―": "-", "’ʼ`´": "'", "·▪●◦■○➢►": "•", "☑✓✔✗✘": "☒", "□": "☐", "≥": ">", "≤": "<"}


def _character_tables() -> tuple[Array, Array]:
    kinds, folded = np.zeros(0x10000, np.uint8), np.arange(0x10000, dtype=np.int32)
    kinds[0x530:0x1E00] = kinds[0x3040:0xD800] = _LOWER
    for code in (*range(0x41, 0x530), *range(0x1E00, 0x1F00)):
        if (letter := chr(code)).isalpha():
            kinds[code] = _UPPER if letter.isupper() else _LOWER
            folded[code] = ord(unicodedata.normalize("NFD", letter.lower())[0])
    kinds[ord("0") : ord("9") + 1] = _DIGIT
    kinds[[*range(0x21), 0x7F, 0xA0, *range(0x2000, 0x200B), 0x202F, 0x3000]] = _BLANK
    kinds[[0xAD, *range(0x300, 0x370), *range(0x200B, 0x2010), 0x2060, 0xFE0F, 0xFEFF]] = _INVISIBLE
    kinds[[0x0A, 0x0B, 0x0C, 0x85, 0x2028, 0x2029]], kinds[0x0D], kinds[0x09] = _BREAK, _RETURN, _TAB
    for marks, same in _SAME_MARK.items():
        for mark in marks:
            kinds[ord(mark)], folded[ord(mark)] = _MARK, ord(same)
    return kinds, folded


_KINDS, _FOLDED = _character_tables()


class Tokens(NamedTuple):
    """The tokens of many texts. Text `i` has tokens `bounds[i]` to `bounds[i + 1]`."""

    start: Array
    end: Array
    hash: Array
    form: Array
    value: Array
    bounds: Array
    data: Array
    text_bounds: Array


@kernel
def _character(data: Array, at: int) -> tuple[int, int]:
    """The code point at `at` and its width. Those beyond the tables, such as emoji, are all one mark."""
    lead = np.int64(data[at])
    if lead < 0x80:
        return int(lead), 1
    if lead < 0xE0:
        return (lead & 0x1F) << 6 | data[at + 1] & 0x3F, 2
    if lead < 0xF0:
        return (lead & 0x0F) << 12 | (data[at + 1] & 0x3F) << 6 | data[at + 2] & 0x3F, 3
    return 0xFFFD, 4


@kernel
def _tokenize(data: Array, text_bounds: Array, kinds: Array, folded: Array) -> tuple[Array, ...]:
    size = len(data)
    starts, ends = np.empty(size, np.int32), np.empty(size, np.int32)
    hashes, forms, values = np.empty(size, np.uint64), np.empty(size, np.int16), np.empty(size, np.float32)
    bounds = np.zeros(len(text_bounds), np.int64)
    count = 0
    for text in range(len(text_bounds) - 1):
        at, stop = text_bounds[text], text_bounds[text + 1]
        form = SPACE | NEWLINE
        while at < stop:
            code, width = int(data[at]), 1
            if code >= 0x80:
                code, width = _character(data, at)
            kind = kinds[code]
            if kind >= _BLANK:
                at += width
                if kind == _BREAK or (kind == _RETURN and (at == stop or data[at] != 10)):
                    form |= SPACE | NEWLINE | (BLANK_LINE if form & NEWLINE else 0)
                elif kind <= _TAB:
                    form |= SPACE | (WIDE_SPACE if form & SPACE or kind == _TAB else 0)
                continue
            start, digest, value = at, _SEED, np.nan
            if kind in (_LOWER, _UPPER):
                form |= WORD | (CAPITAL if kind == _UPPER else 0)
                seen, previous, before = 0, 0, -1
                while True:
                    letter = folded[code]
                    digest = (digest ^ np.uint64(letter)) * _PRIME
                    digest ^= digest >> np.uint64(29)
                    if letter == previous and letter == before:
                        form |= STRETCHED
                    seen, before, previous = seen | kind, previous, letter
                    at += width
                    ahead, skipped = at, False
                    kind = _BLANK
                    while ahead < stop:
                        code, width = int(data[ahead]), 1
                        if code >= 0x80:
                            code, width = _character(data, ahead)
                        kind = kinds[code]
                        if kind != _INVISIBLE and (skipped or folded[code] != _APOSTROPHE):
                            break
                        ahead, skipped, kind = ahead + width, True, _BLANK
                    if kind != _LOWER and kind != _UPPER:
                        break
                    at = ahead
                form |= ALL_CAPS if seen == _UPPER else 0
            elif kind == _DIGIT or (code == PERIOD and form & SPACE and at + 1 < stop and 47 < data[at + 1] < 58):
                form |= NUMBER
                value, scale = 0.0, 0.0
                while at < stop:
                    if 47 < data[at] < 58:
                        value = value + scale * (data[at] - 48) if scale else value * 10 + (data[at] - 48)
                        scale /= 10
                    elif data[at] == PERIOD and scale == 0 and at + 1 < stop and 47 < data[at + 1] < 58:
                        scale = 0.1
                    else:
                        break
                    digest = (digest ^ np.uint64(data[at])) * _PRIME
                    at += 1
            else:
                mark = folded[code]
                at += width
                while at < stop and data[at] == code and code in (STAR, UNDERSCORE, HYPHEN, PERIOD, BANG):
                    at += 1
                if at - start > width and mark != BANG:
                    mark += RUN
                following = kinds[_character(data, at)[0]] if at < stop else _BLANK
                after_word = not form & SPACE and forms[count - 1] & (WORD | NUMBER) != 0
                if mark == HYPHEN and after_word and _LOWER <= following <= _DIGIT:
                    form = 0
                    continue
                if mark == HYPHEN and not after_word and not form & NEWLINE and _LOWER <= following <= _UPPER:
                    mark = MINUS
                elif mark in (_QUOTE, _APOSTROPHE):
                    opens = following < _BLANK and (form & SPACE != 0 or hashes[count - 1] in (OPEN, COLON))
                    if mark == _QUOTE:
                        mark = OPEN_QUOTE if opens else CLOSE_QUOTE
                    else:
                        mark = OPEN_SINGLE if opens else CLOSE_SINGLE
                digest = np.uint64(mark)
            starts[count], ends[count], hashes[count] = start, at, digest
            forms[count], values[count] = form, value
            count, form = count + 1, 0
        bounds[text + 1] = count
    return starts[:count], ends[:count], hashes[:count], forms[:count], values[:count], bounds


def tokenize(texts: Any | Sequence[str]) -> Tokens:
    arrow = texts if isinstance(texts, pa.Array | pa.ChunkedArray) else pa.array(texts, pa.large_string())
    data, text_bounds = text_buffers(arrow)
    start, end, hashes, form, value, bounds = _tokenize(data, text_bounds, _KINDS, _FOLDED)
    return Tokens(start, end, hashes, form, value, bounds, data, text_bounds)


@lru_cache(1 << 16)
def hashes_of(text: str) -> tuple[int, ...]:
    return tuple(tokenize([text]).hash.tolist())


@kernel
def _gather(data: Array, starts: Array, ends: Array) -> tuple[Array, Array]:
    bounds = np.zeros(len(starts) + 1, np.int64)
    for i in range(len(starts)):
        bounds[i + 1] = bounds[i] + ends[i] - starts[i]
    gathered = np.empty(bounds[-1], np.uint8)
    for i in range(len(starts)):
        for offset in range(ends[i] - starts[i]):
            gathered[bounds[i] + offset] = data[starts[i] + offset]
    return gathered, bounds


def span_texts(tokens: Tokens, first: Array, last: Array) -> Any:
    """The text from token `first` up to token `last`, for each pair, as Arrow strings."""
    return text_array(*_gather(tokens.data, tokens.start[first], tokens.end[last - 1]))


def token_texts(tokens: Tokens) -> Any:
    """The text of every token, as Arrow strings."""
    return text_array(*_gather(tokens.data, tokens.start, tokens.end))


def character_spans(tokens: Tokens, text: Array, first: Array, last: Array) -> tuple[Array, Array]:
    """Where spans of tokens start and end, in characters from the start of their `text`."""
    continuations = np.flatnonzero(tokens.data.view(np.int8) < -64)

    def characters(offsets: Array) -> Array:
        return offsets - np.searchsorted(continuations, offsets) if len(continuations) else offsets

    origin = characters(tokens.text_bounds)[text]
    return characters(tokens.start[first]) - origin, characters(tokens.end[last - 1]) - origin
