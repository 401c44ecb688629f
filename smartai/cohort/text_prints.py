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
    """For each note, an FNV hash of its letters and digits, and how many there are.

    The notes "No  EtOH." and "no etoh" get the same hash, and both have 6 letters.
    """
    note_count = len(bounds) - 1
    hashes = np.zeros(note_count, np.uint64)
    letters = np.zeros(note_count, np.int64)
    for note in range(note_count):
        value = np.uint64(0)
        count = 0
        for byte in data[bounds[note] : bounds[note + 1]]:
            # Every other byte is folded to 0 and leaves the hash as it is, so the loop needs no branch.
            letter = folded[byte]
            value = (value ^ letter) * np.uint64(_FNV_PRIME if letter else 1)
            count += letter > 0
        hashes[note] = value
        letters[note] = count
    return hashes, letters


def text_prints(cohort: Cohort) -> TextPrints:
    """The notes' hashes are added up, so their order plays no part either."""
    hashes = np.zeros(len(cohort.encounters), np.int64)
    letters = np.zeros(len(cohort.encounters), np.int64)
    long_note_hashes = []
    for batch in cohort.batches():
        data, bounds = text_buffers(batch.texts)
        unsigned_hashes, note_letters = _note_prints(data, bounds, _FOLDED)
        note_hashes = unsigned_hashes.view(np.int64)
        encounter = batch.notes["encounter"].to_numpy()
        np.add.at(hashes, encounter, note_hashes)
        np.add.at(letters, encounter, note_letters)

        is_long = note_letters >= _FEWEST_LETTERS
        long_notes_before_encounter = bounds_of(is_long)[batch.bounds]
        long_note_hashes += np.split(note_hashes[is_long], long_notes_before_encounter[1:-1])
    return TextPrints(hashes=hashes, letters=letters, note_hashes=long_note_hashes)
