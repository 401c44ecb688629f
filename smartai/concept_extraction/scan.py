"""Running the automaton over sentences."""

import numpy as np

from smartai.concept_extraction.automaton import (
    ANY_MARK,
    ANY_WORD,
    CONTINUATION,
    FIRST_KIND,
    NOTHING,
    SENTENCE_END,
    SENTENCE_START,
    Automaton,
)
from smartai.concept_extraction.phrases import PhraseTable, Spans, look_up
from smartai.concept_extraction.tokens import BANG, PERIOD, WORD, Tokens
from smartai.schema import Array
from smartai.support.compiled import kernel

# No match is longer, so the time stays linear whatever the patterns and the text.
MAX_MATCH_TOKENS = 64


def word_symbols(automaton: Automaton, hashes: Array) -> Array:
    return np.maximum(look_up(PhraseTable(automaton.word_keys, automaton.word_values), hashes), NOTHING)


@kernel
def _symbol_rows(
    automaton: Automaton, tokens: Tokens, words: Array, sentences: Array, mentions: Spans
) -> tuple[Array, Array]:
    """A row of (word, shape, mention, token) for each token, between rows that mark each sentence's ends."""
    hashes, forms, values = tokens.hash, tokens.form, tokens.value
    word_numbers, edges = automaton.word_numbers, automaton.number_edges
    rows = np.zeros((len(words) + 2 * len(sentences), 4), np.int32)
    bounds = np.zeros(len(sentences), np.int64)
    firsts, lasts, kinds = mentions
    row = mention = 0
    for sentence in range(len(sentences) - 1):
        first, last = sentences[sentence], sentences[sentence + 1]
        rows[row, 1], rows[row, 3] = SENTENCE_START, first
        row += 1
        if hashes[last - 1] == PERIOD or hashes[last - 1] == BANG:
            last -= 1
        for token in range(first, last):
            value = word_numbers[words[token]] if forms[token] & WORD else values[token]
            shape = ANY_WORD if forms[token] & WORD else ANY_MARK
            if value >= 0:
                shape = automaton.first_number
                for edge in edges:
                    shape += value >= edge
            rows[row, 0], rows[row, 1], rows[row, 3] = words[token], shape, token
            while mention < len(firsts) and lasts[mention] <= token:
                mention += 1
            if mention < len(firsts) and firsts[mention] <= token:
                rows[row, 2] = FIRST_KIND + kinds[mention] if firsts[mention] == token else CONTINUATION
            row += 1
        rows[row, 1], rows[row, 3] = SENTENCE_END, last - 1
        row += 1
        bounds[sentence + 1] = row
    return rows, bounds


@kernel
def _scan(automaton: Automaton, rows: Array, bounds: Array, flags: Array, found: Array) -> int:
    """Fill `found` with each pattern's longest match from each token. Returns -1 if it is too small."""
    accepts, final_for, needs, forbids = (
        automaton.accepts,
        automaton.final_for,
        automaton.needs,
        automaton.forbids,
    )
    start_bounds, starts = automaton.start_bounds, automaton.starts
    follow_bounds, follows, follow_class = automaton.follow_bounds, automaton.follows, automaton.follow_class
    active = np.empty((2, 3 * len(final_for)), np.int32)
    entered = np.zeros(len(final_for), np.int64)
    latest = np.full(automaton.pattern_count, -1, np.int64)
    count = step = 0
    for sentence in range(len(bounds) - 1):
        stop = bounds[sentence + 1]
        for origin in range(bounds[sentence], stop - 1):
            size = side = 0
            for column in range(3):
                symbol = rows[origin, column]
                for i in range(start_bounds[symbol], start_bounds[symbol + 1]):
                    active[0, size] = starts[i]
                    size += 1
            first, row = rows[origin, 3], origin
            while size:
                step += 1
                token, more = rows[row, 3], row + 1 < stop and row - origin < MAX_MATCH_TOKENS
                word, shape, kind = rows[row + 1, 0], rows[row + 1, 1], rows[row + 1, 2]
                next_size = 0
                for i in range(size):
                    position = active[side, i]
                    if len(flags) and (needs[position] & ~flags[token] or forbids[position] & flags[token]):
                        continue
                    pattern = final_for[position]
                    if pattern >= 0:
                        previous = latest[pattern]
                        if previous >= 0 and found[previous, 0] == first:
                            found[previous, 1] = max(found[previous, 1], token + 1)
                        elif previous < 0 or found[previous, 1] <= token:
                            if count == len(found):
                                return -1
                            found[count, 0], found[count, 1], found[count, 2] = first, token + 1, pattern
                            latest[pattern] = count
                            count += 1
                    for j in range(follow_bounds[position], follow_bounds[position + 1] if more else 0):
                        byte, bit = follow_class[j] >> 3, follow_class[j] & 7
                        accepted = accepts[word, byte] | accepts[shape, byte] | accepts[kind, byte]
                        if accepted >> bit & 1 and entered[follows[j]] != step:
                            entered[follows[j]] = step
                            active[1 - side, next_size] = follows[j]
                            next_size += 1
                size, side, row = next_size, 1 - side, row + 1
    return count


def find_matches(
    automaton: Automaton,
    tokens: Tokens,
    words: Array,
    sentences: Array,
    mentions: Spans,
    mention_flags: Array | None = None,
) -> Spans:
    """Matches in order of their first token, less those inside an earlier match of the same pattern."""
    rows, bounds = _symbol_rows(automaton, tokens, words, sentences, mentions)
    flags = np.zeros(0 if mention_flags is None else len(words), np.int64)
    if mention_flags is not None:
        flags[mentions.first] = mention_flags
    found = np.empty((2 * len(words) + 16, 3), np.int32)
    while (count := _scan(automaton, rows, bounds, flags, found)) < 0:
        found = np.empty((4 * len(found), 3), np.int32)
    return Spans(*found[:count].T.copy())
