"""Sentences, form fields, list items and sections."""

from typing import NamedTuple

import numpy as np

from smartai.concept_extraction.phrases import Spans
from smartai.concept_extraction.tokens import (
    ALL_CAPS,
    BANG,
    BLANK_LINE,
    BULLET,
    CAPITAL,
    CLOSE,
    CLOSE_QUOTE,
    COLON,
    COMMA,
    HYPHEN,
    NEWLINE,
    NUMBER,
    OPEN,
    PERIOD,
    QUESTION,
    SPACE,
    STAR,
    WIDE_SPACE,
    WORD,
    Tokens,
)
from smartai.schema import Array
from smartai.support.compiled import kernel

# The parts that a word can play in layout; the rules list the words.
ROLES = {"abbreviations": 1, "never_last": 2, "never_first": 4, "answers": 8, "sublabels": 16, "titles": 32}
_ABBREVIATION, _NEVER_LAST, _NEVER_FIRST, _ANSWER, _SUBLABEL, _TITLE = ROLES.values()
# How far a section runs when its text starts on the header's own line.
EXTENTS = {"next_header": 0, "line": 1, "sentence": 2}
_NEXT_HEADER, _LINE, _SENTENCE = EXTENTS.values()
_WRAPPED_LINE_BYTES = 50
_LONGEST_LABEL = 5


class Layout(NamedTuple):
    sentences: Array  # where each starts, and where the last ends
    sentence: Array  # by token
    block: Array  # by token; a new one starts with each text and header, and no cue leaves its own
    section: Array  # by token; 0 is none
    headers: Spans


@kernel
def _label_end(hashes: Array, forms: Array, first: int, stop: int) -> int:
    """The colon that ends a short label starting at `first`, else -1."""
    for token in range(first, min(stop, first + _LONGEST_LABEL + 1)):
        if hashes[token] == COLON:
            return token if token > first and forms[token - 1] & WORD else -1
        if (token > first and forms[token] & WIDE_SPACE) or hashes[token] in (PERIOD, COMMA):
            break
        if token > first and forms[token] & NEWLINE:
            break
    return -1


@kernel
def _ends_sentence(hashes: Array, forms: Array, roles: Array, mark: int, initial: bool) -> bool:
    """Whether the token `mark` closes a sentence. `initial` is as in `H. pylori`."""
    following = forms[mark + 1]
    if hashes[mark + 1] == CLOSE_QUOTE:
        return False
    if hashes[mark] == CLOSE_QUOTE:
        return hashes[mark - 1] in (PERIOD, BANG, QUESTION)
    if hashes[mark] == QUESTION:
        answered = roles[mark + 1] & _ANSWER or following & NUMBER
        return bool(following & SPACE) and not forms[mark] & SPACE and not answered
    if hashes[mark] != PERIOD:
        return bool(hashes[mark] == BANG)
    if initial or roles[mark - 1] & _ABBREVIATION:
        return bool(following & SPACE) and bool(following & CAPITAL)
    return not roles[mark - 1] & _TITLE


@kernel
def find_layout(tokens: Tokens, roles: Array, mentions: Spans, candidates: Spans, extents: Array) -> Layout:
    """`candidates` are phrases that could be headers. No sentence ends inside a mention."""
    hashes, forms, starts, ends, bounds = tokens.hash, tokens.form, tokens.start, tokens.end, tokens.bounds
    size = len(hashes)
    sentences, sentence = np.empty(size + 1, np.int32), np.empty(size, np.int32)
    block, section = np.empty(size, np.int32), np.empty(size, np.int8)
    mention_end = np.zeros(size, np.int32)
    for i in range(len(mentions.first)):
        mention_end[mentions.first[i]] = mentions.last[i]
    accepted = np.zeros(len(candidates.first), np.bool_)
    candidate_first, candidate_last, candidate_section = candidates
    count = blocks = candidate = 0
    for text in range(len(bounds) - 1):
        stop = bounds[text + 1]
        current = content = busy_until = depth = 0
        first = line_start = bounds[text]
        in_field = False
        for token in range(bounds[text], stop):
            form, mark = forms[token], hashes[token]
            opens = token == bounds[text]
            breaks = opens or form & BLANK_LINE != 0
            bullet = mark == BULLET or (form & (NEWLINE | WIDE_SPACE) != 0 and mark in (HYPHEN, STAR))
            if form & NUMBER and form & SPACE and token + 1 < stop and ends[token] - starts[token] < 3:
                numbered = hashes[token + 1] == PERIOD and form & (NEWLINE | WIDE_SPACE) != 0
                bullet = numbered or (hashes[token + 1] == CLOSE and depth == 0)
            plain = not opens and not form & (NEWLINE | WIDE_SPACE) and forms[token - 1] & (WORD | NUMBER)
            if not breaks and token >= busy_until and (bullet or in_field or not plain):
                previous = hashes[token - 1]
                joined = roles[token - 1] & _NEVER_LAST or roles[token] & (_NEVER_FIRST | _ANSWER)
                stopped = False
                if previous in (PERIOD, BANG, QUESTION, CLOSE_QUOTE) and token - 1 > first:
                    initial = forms[token - 2] & WORD != 0 and ends[token - 2] - starts[token - 2] == 1
                    stopped = _ends_sentence(hashes, forms, roles, token - 1, initial)
                if bullet or stopped or (form & (NEWLINE | WIDE_SPACE) and _label_end(hashes, forms, token, stop) >= 0):
                    breaks = True
                elif form & NEWLINE:
                    same_case = not form & CAPITAL or form & forms[token - 1] & ALL_CAPS
                    long_line = ends[token - 1] - starts[line_start] >= _WRAPPED_LINE_BYTES
                    breaks = not joined and not (same_case and long_line and form & (WORD | NUMBER))
                elif form & WIDE_SPACE:
                    breaks = not joined and previous != COLON and form & (CAPITAL | ALL_CAPS) == CAPITAL
                elif in_field and 0 < mention_end[token] < stop and hashes[mention_end[token]] == COLON:
                    breaks = previous != COLON
            while candidate < len(candidate_first) and candidate_first[candidate] < token:
                candidate += 1
            header = False
            if candidate < len(candidate_first) and candidate_first[candidate] == token and token >= content:
                last = candidate_last[candidate]
                after = forms[last] if last < stop else NEWLINE
                set_apart = breaks or form & (NEWLINE | WIDE_SPACE) != 0
                if last < stop and hashes[last] == COLON:
                    header = set_apart or form & CAPITAL != 0 or last - token > 1 or hashes[token - 1] == COMMA
                    last += 1
                elif set_apart:
                    spaced = after & WIDE_SPACE != 0 and form & CAPITAL != 0
                    header = after & NEWLINE != 0 or spaced or hashes[last] == HYPHEN
                if header:
                    accepted[candidate], current, content = True, candidate_section[candidate], last
            if breaks and not header and token > content and current:
                inline = not forms[content] & NEWLINE
                extent = extents[current]
                if extent != _NEXT_HEADER and (
                    form & BLANK_LINE or (inline and (extent == _SENTENCE or (form & NEWLINE and not bullet)))
                ):
                    current = 0
                elif extent != _NEXT_HEADER and form & ALL_CAPS and not roles[token] & _SUBLABEL:
                    # A header that the rules do not know still ends the section before it.
                    unknown = not mention_end[token] and _label_end(hashes, forms, token, stop) >= 0
                    current = 0 if unknown else current
            if breaks or header:
                sentences[count] = first = token
                count, in_field, depth = count + 1, False, 0
            blocks += opens or header
            line_start = token if form & NEWLINE else line_start
            in_field = in_field or mark == COLON
            depth = depth + 1 if mark == OPEN else max(depth - 1, 0) if mark == CLOSE else depth
            busy_until = max(busy_until, mention_end[token])
            sentence[token], block[token], section[token] = count - 1, blocks, current
    sentences[count] = size
    headers = Spans(candidate_first[accepted], candidate_last[accepted], candidate_section[accepted])
    return Layout(sentences[: count + 1], sentence, block, section, headers)
