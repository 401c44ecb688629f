"""What the tokenizer takes each character for, in tables indexed by code point."""

import unicodedata
from typing import NamedTuple

import numpy as np

from smartai.schema import Array

# The kinds of character. The order matters: those from BLANK on are never the start of a token.
MARK, LOWER, UPPER, DIGIT, BLANK, TAB, LINE_BREAK, CARRIAGE_RETURN, INVISIBLE = range(9)

_TABLE_SIZE = 0x10000
# Latin, Greek and Cyrillic.
_CASED_SCRIPTS = (*range(0x41, 0x530), *range(0x1E00, 0x1F00))
# Control characters, and spaces of any width.
_BLANKS = [*range(0x21), 0x7F, 0xA0, *range(0x2000, 0x200B), 0x202F, 0x3000]
# The soft hyphen, combining accents, characters of no width, a variation selector and the byte order mark.
_INVISIBLES = [0xAD, *range(0x300, 0x370), *range(0x200B, 0x2010), 0x2060, 0xFE0F, 0xFEFF]
_LINE_BREAKS = [0x0A, 0x0B, 0x0C, 0x85, 0x2028, 0x2029]
_VARIANTS_OF_MARKS = {
    "-": "‐‑‒–—―",
    "'": "’ʼ`´",
    "•": "·▪●◦■○➢►",
    "☒": "☑✓✔✗✘",
    "☐": "□",
    ">": "≥",
    "<": "≤",
}


class CharacterTables(NamedTuple):
    """`folded` has the code point that a character is read as: `e` for `É`, and `-` for any dash."""

    kinds: Array
    folded: Array


def _character_tables() -> CharacterTables:
    kinds = np.full(_TABLE_SIZE, MARK, np.uint8)
    folded = np.arange(_TABLE_SIZE, dtype=np.int32)

    # The letters of other scripts count as lower case.
    kinds[0x530:0x1E00] = LOWER
    kinds[0x3040:0xD800] = LOWER
    for code in _CASED_SCRIPTS:
        letter = chr(code)
        if letter.isalpha():
            kinds[code] = UPPER if letter.isupper() else LOWER
            unaccented = unicodedata.normalize("NFD", letter.lower())[0]
            folded[code] = ord(unaccented)

    kinds[ord("0") : ord("9") + 1] = DIGIT
    kinds[_BLANKS] = BLANK
    kinds[_INVISIBLES] = INVISIBLE
    kinds[_LINE_BREAKS] = LINE_BREAK
    kinds[ord("\r")] = CARRIAGE_RETURN
    kinds[ord("\t")] = TAB
    for mark, variants in _VARIANTS_OF_MARKS.items():
        for variant in variants:
            kinds[ord(variant)] = MARK
            folded[ord(variant)] = ord(mark)
    return CharacterTables(kinds, folded)


CHARACTERS = _character_tables()
