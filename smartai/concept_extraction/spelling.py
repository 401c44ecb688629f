"""Misspelt drug names and stretched words, read as the word that was meant.

This is no similarity search. A word is corrected only if it is unknown, starts like the name, and
differs from it by one slip (two in a very long name) or by two vowels.
"""

import re
from collections.abc import Callable, Sequence
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from smartai.concept_extraction.phrases import PhraseTable, look_up
from smartai.concept_extraction.tokens import STRETCHED, WORD, Tokens, hashes_of
from smartai.schema import Array
from smartai.support.compiled import kernel

SHORTEST_NAME = 6
_ANY_SLIP_FROM, _TWO_VOWELS_FROM, _TWO_SLIPS_FROM, _LONGEST_NAME = 7, 8, 13, 30
_VOWELS = sum(1 << ord(vowel) - ord("a") for vowel in "aeiouy")
_REMEMBERED = 1 << 14
_STRETCH = re.compile(r"(.)\1{2,}")


class Names(NamedTuple):
    """Sorted names. Those with initial `i` are rows `initials[i]` to `initials[i + 1]`."""

    letters: Array
    lengths: Array
    letter_sets: Array
    hashes: Array
    initials: Array


def prepare_names(words: Sequence[str]) -> Names:
    names = sorted(word for word in words if len(word) < _LONGEST_NAME)
    letters = np.zeros((len(names), _LONGEST_NAME), np.int64)
    for row, name in enumerate(names):
        letters[row, : len(name)] = [ord(letter) - ord("a") for letter in name]
    return Names(
        letters,
        np.array([len(name) for name in names], np.int64),
        np.array([sum(1 << ord(letter) - ord("a") for letter in set(name)) for name in names], np.int64),
        np.array([hashes_of(name)[0] for name in names], np.uint64),
        np.searchsorted(letters[:, 0], np.arange(27)),
    )


@kernel
def _slips(word: Array, name: Array, cost: Array) -> int:
    """Edit distance, with a swap of neighbours as one edit; exact up to 2. `cost` is scratch space."""
    for i in range(1, len(word) + 1):
        lowest = i
        for j in range(1, len(name) + 1):
            best = min(cost[i - 1, j] + 1, cost[i, j - 1] + 1, cost[i - 1, j - 1] + (word[i - 1] != name[j - 1]))
            if i > 1 and j > 1 and word[i - 1] == name[j - 2] and word[i - 2] == name[j - 1]:
                best = min(best, cost[i - 2, j - 2] + 1)
            cost[i, j], lowest = best, min(lowest, best)
        if lowest > 2:
            return lowest
    return int(cost[len(word), len(name)])


@kernel
def _means(word: Array, name: Array, same_letters: bool, cost: Array) -> bool:
    slips = _slips(word, name, cost)
    if len(name) < _ANY_SLIP_FROM:
        return slips <= 1 and same_letters
    if slips <= (2 if len(name) >= _TWO_SLIPS_FROM else 1):
        return True
    if slips > 2 or len(name) < _TWO_VOWELS_FROM or len(word) != len(name):
        return False
    other_changes = 0
    for i in range(len(name)):
        other_changes += word[i] != name[i] and not (_VOWELS >> word[i]) & (_VOWELS >> name[i]) & 1
    return other_changes == 0


@kernel
def _near_names(tokens: Tokens, names: Names) -> tuple[Array, Array]:
    data, starts, ends, forms, hashes = tokens.data, tokens.start, tokens.end, tokens.form, tokens.hash
    letters, lengths, letter_sets, name_hashes, initials = names
    found, meant = np.empty(len(starts), np.int64), np.empty(len(starts), np.uint64)
    word = np.empty(_LONGEST_NAME, np.int64)
    cost = np.arange(_LONGEST_NAME).reshape(-1, 1) + np.arange(_LONGEST_NAME)
    cleared = np.zeros(_REMEMBERED, np.uint64)  # most words come again
    count = 0
    for token in range(len(starts)):
        slot = hashes[token] % np.uint64(_REMEMBERED)
        if cleared[slot] == hashes[token]:
            continue
        cleared[slot] = hashes[token]
        length = ends[token] - starts[token]
        if length < SHORTEST_NAME or length >= _LONGEST_NAME or not forms[token] & WORD:
            continue
        letter_set = 0
        for i in range(length):
            word[i] = ((data[starts[token] + i] & 31) - 1) & 31
            letter_set |= 1 << word[i]
        if data[starts[token]] >= 0x80:
            continue
        for row in range(initials[word[0]], initials[word[0] + 1]):
            # Nearly every word fails here: too many of its consonants are not the name's.
            odd = (letter_set ^ letter_sets[row]) & ~_VOWELS
            odd &= odd - 1
            if odd & (odd - 1) or abs(length - lengths[row]) > 1 + (lengths[row] >= _TWO_SLIPS_FROM):
                continue
            if hashes[token] == name_hashes[row]:
                break
            if _means(word[:length], letters[row, : lengths[row]], letter_set == letter_sets[row], cost):
                found[count], meant[count] = token, name_hashes[row]
                count, cleared[slot] = count + 1, 0
                break
    return found[:count], meant[:count]


def correct_names(tokens: Tokens, names: Names, known: PhraseTable) -> None:
    found, meant = _near_names(tokens, names)
    unknown = look_up(known, tokens.hash[found]) == -2
    tokens.hash[found[unknown]] = meant[unknown]


def shrink_stretched(tokens: Tokens, is_known: Callable[[Array], Array]) -> None:
    """Read `hiiiigh` as `high`."""
    stretched = np.flatnonzero(tokens.form & STRETCHED)
    lengths = tokens.end[stretched] - tokens.start[stretched]
    meant: dict[int, int] = {}
    for token in stretched[(lengths > 4) & (lengths < 2 * _LONGEST_NAME)].tolist():
        written = int(tokens.hash[token])
        if written not in meant:
            word = tokens.data[tokens.start[token] : tokens.end[token]].tobytes().decode().lower()
            pieces = [(p, p * 2) if i % 2 else (p,) for i, p in enumerate(_STRETCH.split(word))]
            forms = np.array([hashes_of("".join(f))[0] for f in islice(product(*pieces), 8)], np.uint64)
            meant[written] = int(next(iter(forms[is_known(forms)]), written))
        tokens.hash[token] = meant[written]
