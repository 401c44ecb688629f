"""Misspelt drug names and stretched words, read as the word that was meant.

This is no similarity search. A word is corrected only if it is unknown, starts like the name, and
differs from it by one edit (two in a very long name) or by two vowels.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from smartai.concept_extraction.phrases import UNKNOWN_WORD, PhraseTable, look_up
from smartai.concept_extraction.tokens import STRETCHED, WORD, Tokens, hashes_of
from smartai.schema import Array
from smartai.support.compiled import kernel

# The longer a name is, the more may be wrong with it. These count its letters.
SHORTEST_NAME = 6
_ANY_EDIT_FROM = 7
_TWO_VOWELS_FROM = 8
_TWO_EDITS_FROM = 13
_TOO_LONG = 30

_REMEMBERED_WORDS = 1 << 14
_STRETCH = re.compile(r"(.)\1{2,}")
_SHORTEST_STRETCHED = 5
_MOST_SPELLINGS = 8


def _letter_set(letters: Iterable[str]) -> int:
    """A set of letters as bits, from `a` at the lowest. That of `cab` is 0b111."""
    return sum(1 << (ord(letter) - ord("a")) for letter in set(letters))


_VOWELS = _letter_set("aeiouy")


class Names(NamedTuple):
    """Sorted names, with `a` to `z` as 0 to 25. Those with initial `i` are rows `initials[i]` to `initials[i + 1]`."""

    letters: Array
    lengths: Array
    letter_sets: Array
    hashes: Array
    initials: Array


def prepare_names(words: Sequence[str]) -> Names:
    names = sorted(word for word in words if len(word) < _TOO_LONG)
    letters = np.zeros((len(names), _TOO_LONG), np.int64)
    for row, name in enumerate(names):
        letters[row, : len(name)] = [ord(letter) - ord("a") for letter in name]
    return Names(
        letters=letters,
        lengths=np.array([len(name) for name in names], np.int64),
        letter_sets=np.array([_letter_set(name) for name in names], np.int64),
        hashes=np.array([hashes_of(name)[0] for name in names], np.uint64),
        initials=np.searchsorted(letters[:, 0], np.arange(27)),
    )


@kernel
def _edit_distance(word: Array, name: Array, cost: Array) -> int:
    """Exact up to 2. A swap of neighbours is one edit, so `herion` is 1 from `heroin`.

    `cost` is scratch space, whose first row and column count up from 0.
    """
    for i in range(1, len(word) + 1):
        lowest = i
        for j in range(1, len(name) + 1):
            substitution = cost[i - 1, j - 1] + (word[i - 1] != name[j - 1])
            best = min(cost[i - 1, j] + 1, cost[i, j - 1] + 1, substitution)
            if i > 1 and j > 1 and word[i - 1] == name[j - 2] and word[i - 2] == name[j - 1]:
                best = min(best, cost[i - 2, j - 2] + 1)
            cost[i, j] = best
            lowest = min(lowest, best)
        if lowest > 2:
            return lowest
    return int(cost[len(word), len(name)])


@kernel
def _edits_allowed(name_length: int) -> int:
    return 2 if name_length >= _TWO_EDITS_FROM else 1


@kernel
def _differ_only_in_vowels(word: Array, name: Array) -> bool:
    """True of `fentinol` and `fentanyl`."""
    if len(word) != len(name):
        return False
    for i in range(len(name)):
        both_vowels = _VOWELS & (1 << word[i]) and _VOWELS & (1 << name[i])
        if word[i] != name[i] and not both_vowels:
            return False
    return True


@kernel
def _is_misspelling(word: Array, name: Array, same_letters: bool, cost: Array) -> bool:
    """A short name must keep its letters, so `herion` is a misspelling of `heroin`, and `heroic` is not."""
    edits = _edit_distance(word, name, cost)
    if len(name) < _ANY_EDIT_FROM:
        return edits <= 1 and same_letters
    if edits <= _edits_allowed(len(name)):
        return True
    return edits == 2 and len(name) >= _TWO_VOWELS_FROM and _differ_only_in_vowels(word, name)


@kernel
def _consonants_are_close(word_set: int, name_set: int) -> bool:
    """Whether at most two consonants are in only one of the sets. `heroic` and `heroin` differ in `c` and `n`."""
    differing = (word_set ^ name_set) & ~_VOWELS
    for _ in range(2):
        differing &= differing - 1  # clears the lowest bit that is set
    return differing == 0


@kernel
def _misspelt_tokens(tokens: Tokens, names: Names) -> tuple[Array, Array]:
    """The tokens that could be misspelt names, and those names' hashes. In `uses herion`, token 1 is `heroin`."""
    data = tokens.data
    starts = tokens.start
    hashes = tokens.hash
    letters, lengths, letter_sets, name_hashes, initials = names
    found = np.empty(len(hashes), np.int64)
    meant = np.empty(len(hashes), np.uint64)
    count = 0
    word = np.empty(_TOO_LONG, np.int64)
    cost = np.arange(_TOO_LONG).reshape(-1, 1) + np.arange(_TOO_LONG)
    # Most words come again, so the hashes of those that need no correction are remembered.
    cleared = np.zeros(_REMEMBERED_WORDS, np.uint64)
    for token in range(len(hashes)):
        slot = hashes[token] % np.uint64(_REMEMBERED_WORDS)
        if cleared[slot] == hashes[token]:
            continue
        cleared[slot] = hashes[token]

        length = tokens.end[token] - starts[token]
        starts_in_ascii = data[starts[token]] < 0x80
        if not (SHORTEST_NAME <= length < _TOO_LONG and tokens.form[token] & WORD and starts_in_ascii):
            continue
        letter_set = 0
        for i in range(length):
            # The low five bits of an ASCII letter count from 1 for `a` or `A`.
            word[i] = (data[starts[token] + i] - 1) & 0b11111
            letter_set |= 1 << word[i]

        for row in range(initials[word[0]], initials[word[0] + 1]):
            # These two checks are quick, and nearly every word fails the first.
            if not _consonants_are_close(letter_set, letter_sets[row]):
                continue
            if abs(length - lengths[row]) > _edits_allowed(lengths[row]):
                continue
            if hashes[token] == name_hashes[row]:
                break
            if _is_misspelling(word[:length], letters[row, : lengths[row]], letter_set == letter_sets[row], cost):
                found[count] = token
                meant[count] = name_hashes[row]
                count += 1
                cleared[slot] = 0
                break
    return found[:count], meant[:count]


def correct_names(tokens: Tokens, names: Names, known: PhraseTable) -> None:
    """Give each misspelt name the hash of the name, in place.

    >>> from smartai.concept_extraction.phrases import build_table, phrase_keys
    >>> from smartai.concept_extraction.tokens import tokenize
    >>> terms = tokenize(["heroin", "fentanyl"])
    >>> known = build_table(phrase_keys(terms.hash, terms.bounds), np.arange(2))
    >>> tokens = tokenize(["herion heroic fentinol"])
    >>> correct_names(tokens, prepare_names(["heroin", "fentanyl"]), known)
    >>> tuple(tokens.hash.tolist()) == hashes_of("heroin heroic fentanyl")
    True
    """
    found, meant = _misspelt_tokens(tokens, names)
    unknown = look_up(known, tokens.hash[found]) == UNKNOWN_WORD
    tokens.hash[found[unknown]] = meant[unknown]


def _unstretched_spellings(word: str) -> list[str]:
    """The first few spellings in which each stretch is one letter or two.

    >>> _unstretched_spellings("weeeed")
    ['wed', 'weed']
    """
    choices: list[tuple[str, ...]] = []
    for number, piece in enumerate(_STRETCH.split(word)):
        is_stretched_letter = number % 2 == 1
        choices.append((piece, piece * 2) if is_stretched_letter else (piece,))
    return ["".join(pieces) for pieces in islice(product(*choices), _MOST_SPELLINGS)]


def shrink_stretched(tokens: Tokens, is_known: Callable[[Array], Array]) -> None:
    """Give `hiiiigh` the hash of `high`, in place."""
    stretched = np.flatnonzero(tokens.form & STRETCHED)
    lengths = tokens.end[stretched] - tokens.start[stretched]
    meant: dict[int, int] = {}
    for token in stretched[(lengths >= _SHORTEST_STRETCHED) & (lengths < 2 * _TOO_LONG)].tolist():
        written = int(tokens.hash[token])
        if written not in meant:
            word = tokens.data[tokens.start[token] : tokens.end[token]].tobytes().decode().lower()
            spellings = np.array([hashes_of(spelling)[0] for spelling in _unstretched_spellings(word)], np.uint64)
            known = spellings[is_known(spellings)]
            meant[written] = int(known[0]) if len(known) else written
        tokens.hash[token] = meant[written]
