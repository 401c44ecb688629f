"""Running the automaton over sentences."""

import numpy as np

from smartai.concept_extraction.automaton import (
    ANY_MARK,
    ANY_WORD,
    CONTINUATION,
    FIRST_KIND,
    NO_PATTERN,
    SENTENCE_END,
    SENTENCE_START,
    Automaton,
)
from smartai.concept_extraction.phrases import Spans
from smartai.concept_extraction.tokens import BANG, PERIOD, WORD, Tokens
from smartai.schema import Array
from smartai.support.compiled import kernel

# No match is longer, so the time stays linear whatever the patterns and the text.
MAX_MATCH_TOKENS = 64

# The columns of what is scanned: a token's three symbols, and its number.
_WORD, _SHAPE, _MENTION, _TOKEN = range(4)
_SYMBOLS_A_TOKEN = 3
# The columns of what is found.
_FIRST, _LAST, _PATTERN = range(3)
_NO_MATCH = -1
_OUT_OF_ROOM = -1


@kernel
def _symbol_rows(
    automaton: Automaton, tokens: Tokens, words: Array, sentences: Array, mentions: Spans
) -> tuple[Array, Array]:
    """A row of symbols for each token, between rows that mark each sentence's ends; and the sentences' bounds.

    A closing `.` or `!` gets no row, so that `$` matches with or without it. For `Had 2 wine coolers.`:

    | Word | Shape | Mention | Token |
    |---|---|---|---|
    | | SENTENCE_START | | 0 |
    | `had` | ANY_WORD | | 0 |
    | `2` | The range that 2 is in | | 1 |
    | `wine` | ANY_WORD | The kind of `wine coolers` | 2 |
    | | ANY_WORD | CONTINUATION | 3 |
    | | SENTENCE_END | | 3 |
    """
    hashes = tokens.hash
    forms = tokens.form
    values = tokens.value
    word_numbers = automaton.word_numbers
    number_edges = automaton.number_edges
    mention_firsts, mention_lasts, mention_kinds = mentions
    rows = np.zeros((len(words) + 2 * len(sentences), _SYMBOLS_A_TOKEN + 1), np.int32)
    bounds = np.zeros(len(sentences), np.int64)
    row = 0
    mention = 0
    for sentence in range(len(sentences) - 1):
        first = sentences[sentence]
        last = sentences[sentence + 1]
        if hashes[last - 1] == PERIOD or hashes[last - 1] == BANG:
            last -= 1

        rows[row, _SHAPE] = SENTENCE_START
        rows[row, _TOKEN] = first
        row += 1
        for token in range(first, last):
            is_word = forms[token] & WORD
            shape = ANY_WORD if is_word else ANY_MARK
            value = word_numbers[words[token]] if is_word else values[token]
            if value >= 0:  # false of NaN, which is no number
                shape = automaton.first_number
                for edge in number_edges:
                    shape += value >= edge
            rows[row, _WORD] = words[token]
            rows[row, _SHAPE] = shape
            rows[row, _TOKEN] = token

            while mention < len(mention_firsts) and mention_lasts[mention] <= token:
                mention += 1
            if mention < len(mention_firsts) and mention_firsts[mention] <= token:
                starts_mention = mention_firsts[mention] == token
                rows[row, _MENTION] = FIRST_KIND + mention_kinds[mention] if starts_mention else CONTINUATION
            row += 1
        rows[row, _SHAPE] = SENTENCE_END
        rows[row, _TOKEN] = last - 1
        row += 1
        bounds[sentence + 1] = row
    return rows, bounds


@kernel
def _record_match(found: Array, count: int, latest_match: Array, pattern: int, first: int, last: int) -> int:
    """Add a match to the `count` in `found`, and return how many there are then.

    After a pattern's match of tokens 2 to 4, one of 2 to 5 lengthens it, and one of 3 to 4 is dropped as inside it.
    """
    previous = latest_match[pattern]
    if previous != _NO_MATCH and found[previous, _FIRST] == first:
        found[previous, _LAST] = max(found[previous, _LAST], last)
    elif previous == _NO_MATCH or found[previous, _LAST] < last:
        found[count, _FIRST] = first
        found[count, _LAST] = last
        found[count, _PATTERN] = pattern
        latest_match[pattern] = count
        count += 1
    return count


@kernel
def _scan(automaton: Automaton, rows: Array, bounds: Array, flags: Array, found: Array) -> int:
    """Fill `found` with each pattern's longest match from each token. Returns how many, or _OUT_OF_ROOM.

    From each row in turn, all the positions that the text keeps active advance together, until none is left. With
    `no [prior] use` and the text `no use`, `no` makes the first position active. `use` is then offered to the other
    two, and the one that takes it is final. `flags` is by token, and is empty while mentions have none.
    """
    accepts = automaton.accepts
    start_bounds = automaton.start_bounds
    starts = automaton.starts
    follow_bounds = automaton.follow_bounds
    follows = automaton.follows
    follow_class = automaton.follow_class
    final_for = automaton.final_for
    needs = automaton.needs
    forbids = automaton.forbids

    # The positions that are active at this row and at the next. The two lists swap at each step.
    active = np.empty((2, _SYMBOLS_A_TOKEN * len(final_for)), np.int32)
    entered_at_step = np.zeros(len(final_for), np.int64)  # so that no position is listed twice
    latest_match = np.full(automaton.pattern_count, _NO_MATCH, np.int64)
    count = 0
    step = 0
    for sentence in range(len(bounds) - 1):
        stop = bounds[sentence + 1]
        for origin in range(bounds[sentence], stop - 1):
            current = 0
            active_count = 0
            for column in range(_SYMBOLS_A_TOKEN):
                symbol = rows[origin, column]
                for i in range(start_bounds[symbol], start_bounds[symbol + 1]):
                    active[current, active_count] = starts[i]
                    active_count += 1

            first = rows[origin, _TOKEN]
            row = origin
            while active_count:
                step += 1
                token = rows[row, _TOKEN]
                can_advance = row + 1 < stop and row - origin < MAX_MATCH_TOKENS
                next_word = rows[row + 1, _WORD]
                next_shape = rows[row + 1, _SHAPE]
                next_mention = rows[row + 1, _MENTION]
                next_count = 0
                for i in range(active_count):
                    position = active[current, i]
                    if len(flags) and (needs[position] & ~flags[token] or forbids[position] & flags[token]):
                        continue
                    if final_for[position] != NO_PATTERN:
                        if count == len(found):
                            return _OUT_OF_ROOM
                        count = _record_match(found, count, latest_match, final_for[position], first, token + 1)
                    if not can_advance:
                        continue
                    for j in range(follow_bounds[position], follow_bounds[position + 1]):
                        # Does the class hold any of the token's symbols? Class 10 is bit 2 of byte 1.
                        # As a function of its own, this made the scan a tenth slower.
                        byte = follow_class[j] >> 3
                        bit = follow_class[j] & 7
                        classes = accepts[next_word, byte] | accepts[next_shape, byte] | accepts[next_mention, byte]
                        accepted = (classes >> bit) & 1
                        if accepted and entered_at_step[follows[j]] != step:
                            entered_at_step[follows[j]] = step
                            active[1 - current, next_count] = follows[j]
                            next_count += 1
                current = 1 - current
                active_count = next_count
                row += 1
    return count


def find_matches(
    automaton: Automaton,
    tokens: Tokens,
    words: Array,
    sentences: Array,
    mentions: Spans,
    mention_flags: Array | None = None,
) -> Spans:
    """Matches in order of their first token, less those inside an earlier match of the same pattern.

    `words` has the tokens' `word_symbols`. A match's `what` is the number of its pattern.

    >>> from smartai import Extractor
    >>> from smartai.concept_extraction.automaton import word_symbols
    >>> extractor = Extractor()
    >>> automaton = extractor.compile([("# @alcohol", "example"), ("[a] day $", "example")])
    >>> reading = extractor.read(["Has six beers a day."])
    >>> words = word_symbols(automaton, reading.tokens.hash)
    >>> found = find_matches(automaton, reading.tokens, words, reading.layout.sentences, reading.mentions)
    >>> found.first.tolist(), found.last.tolist(), found.what.tolist()
    ([1, 3], [3, 5], [0, 1])
    """
    rows, bounds = _symbol_rows(automaton, tokens, words, sentences, mentions)
    if mention_flags is None:
        flags = np.zeros(0, np.int64)
    else:
        flags = np.zeros(len(words), np.int64)
        flags[mentions.first] = mention_flags
    room = 2 * len(words) + 16
    while True:
        found = np.empty((room, 3), np.int32)
        count = _scan(automaton, rows, bounds, flags, found)
        if count != _OUT_OF_ROOM:
            return Spans(*found[:count].T.copy())
        room *= 4
