"""Word vectors from a GloVe or fastText text file."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from smartai.errors import InputError
from smartai.schema import Array
from smartai.support.progress import log


def word_vectors(path: Path, words: Sequence[str], scale: float) -> tuple[Array, Array]:
    """Return the positions in `words` that the file has, and their vectors, with a standard deviation of `scale`."""
    found = _read_vectors(path, words)
    if not found:
        raise InputError(f"{path}: has none of the notes' words. Give a GloVe .txt or fastText .vec file.")
    log.info(f"{path} has vectors for {len(found):,} of {len(words):,} tokens.")
    positions = np.array(list(found))
    vectors = np.stack(list(found.values()))
    spread = vectors.std() or 1
    return positions, vectors * (scale / spread)


def _read_vectors(path: Path, words: Sequence[str]) -> dict[int, Array]:
    """Map positions in `words` to vectors. Where the file has a word in several cases, the first is taken."""
    position_of = {word: position for position, word in enumerate(words)}
    found: dict[int, Array] = {}
    width = None
    with io.TextIOWrapper(pa.input_stream(path), "utf-8-sig", errors="replace") as stream:
        for line_number, line in enumerate(stream, 1):
            word, _, numbers = line.rstrip().partition(" ")
            is_fasttext_header = line_number == 1 and word.isdigit() and numbers.isdigit()
            if not numbers or is_fasttext_header:
                continue
            if width is None:
                width = numbers.count(" ") + 1
            position = position_of.get(word.lower())
            if position is None or position in found:
                continue
            fields = numbers.split(" ")
            if len(fields) > width:
                # GloVe has a few words with spaces in them, which no token can equal.
                continue
            try:
                found[position] = np.asarray_chkfinite(fields, np.float32).reshape(width)
            except ValueError:
                raise InputError(
                    f"{path}, line {line_number}: is not a word and {width} numbers. Give a .txt or .vec file."
                ) from None
    return found
