"""Many patterns as one position automaton, held in arrays. `pattern_compiler` makes it, and `scan` runs it.

A *position* is a place in a pattern that takes one token. The tokens that it takes are given by its *class*, which
is a set of *symbols*. The pattern `no [prior] (use | abuse)` has three positions:

| Position | Class | Followed by | Final |
|---|---|---|---|
| 0, where matches start | `no` | 1, 2 | No |
| 1 | `prior` | 2 | No |
| 2 | `use`, `abuse` | | Yes |

A token has up to three symbols: its word, its shape, and the kind of mention that it starts or continues. A position
takes the token if any of them is in its class.
"""

from typing import NamedTuple

import numpy as np

from smartai.concept_extraction.phrases import PhraseTable, look_up
from smartai.schema import Array

# From FIRST_KIND on there is a symbol for each kind of mention, then for each range of numbers, then for each word.
NOTHING, SENTENCE_START, SENTENCE_END, ANY_WORD, ANY_MARK, CONTINUATION, FIRST_KIND = range(7)
NO_PATTERN = -1


class Automaton(NamedTuple):
    word_keys: Array  # with `word_values`, a `PhraseTable` whose entries are the words' symbols
    word_values: Array
    word_numbers: Array  # by symbol: the value of `six`, else NaN
    number_edges: Array  # the values at which one range of numbers ends and the next starts
    first_number: int  # the symbol of the lowest range
    accepts: Array  # [symbol, class], with eight classes to a byte
    start_bounds: Array  # by symbol: its part of `starts`
    starts: Array  # the positions at which a match can start
    follow_bounds: Array  # by position: its part of `follows` and `follow_class`
    follows: Array  # the positions that can come next
    follow_class: Array
    final_for: Array  # by position: the pattern that may end here, else NO_PATTERN
    needs: Array  # by position: flags that its mention must have
    forbids: Array  # and flags that it must not
    pattern_count: int


def word_symbols(automaton: Automaton, hashes: Array) -> Array:
    """The symbol of each token's word, which is NOTHING for a word that the automaton does not name."""
    entries = look_up(PhraseTable(automaton.word_keys, automaton.word_values), hashes)
    return np.asarray(np.maximum(entries, NOTHING))
