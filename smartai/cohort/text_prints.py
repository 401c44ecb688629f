"""Fingerprints of an encounter's text that survive another export: white space, marks and case play no part."""

from typing import NamedTuple

import numpy as np

from smartai.cohort.cohort import Cohort
from smartai.cohort.text_store import bounds_of, text_buffers
from smartai.schema import Array
from smartai.support.compiled import kernel

_FNV_PRIME = 1099511628211
# A shorter note is too likely to be written again, word for word, for another patient.
_FEWEST_LETTERS = 80
# For each byte, the ASCII letter or digit that it is, in lower case, or else 0. Other bytes differ by encoding.
_FOLDED = np.array([ord(chr(byte).lower()) if bytes([byte]).isalnum() else 0 for byte in range(256)], np.uint64)


class TextPrints(NamedTuple):
    """For each encounter: a hash of its letters and digits, how many there are, and the hashes of its longer notes."""

    hashes: Array
    letters: Array
    note_hashes: list[Array]


@kernel
def _note_prints(data: Array, bounds: Array, folded: Array) -> tuple[Array, Array]:
    """The notes "No  EtOH." and "no etoh" get the same hash, and both have 6 letters."""
    hashes, letters = np.zeros(len(bounds) - 1, np.uint64), np.zeros(len(bounds) - 1, np.int64)
    for note in range(len(bounds) - 1):
        value, count = np.uint64(0), 0
        for byte in data[bounds[note] : bounds[note + 1]]:
            letter = folded[byte]
            value = (value ^ letter) * np.uint64(_FNV_PRIME if letter else 1)
            count += letter > 0
        hashes[note], letters[note] = value, count
    return hashes, letters


def text_prints(cohort: Cohort) -> TextPrints:
    """The notes' hashes are added up, so their order plays no part either."""
    hashes, letters = np.zeros(len(cohort.encounters), np.int64), np.zeros(len(cohort.encounters), np.int64)
    by_encounter = []
    for batch in cohort.batches():
        note_hashes, note_letters = _note_prints(*text_buffers(batch.texts), _FOLDED)
        encounter = batch.notes["encounter"].to_numpy()
        np.add.at(hashes, encounter, note_hashes.view(np.int64))
        np.add.at(letters, encounter, note_letters)
        long = note_letters >= _FEWEST_LETTERS
        by_encounter += np.split(note_hashes.view(np.int64)[long], bounds_of(long)[batch.bounds[1:-1]])
    return TextPrints(hashes, letters, by_encounter)
