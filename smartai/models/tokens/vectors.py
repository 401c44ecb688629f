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
    """The positions in `words` that the file has, and their vectors, with a standard deviation of `scale`."""
    wanted, found, width = {word: i for i, word in enumerate(words)}, dict[int, Array](), 0
    with io.TextIOWrapper(pa.input_stream(path), "utf-8-sig", errors="replace") as stream:
        for number, line in enumerate(stream, 1):
            word, _, rest = line.rstrip().partition(" ")
            if not rest or (number == 1 and word.isdigit() and rest.isdigit()):
                continue
            width = width or rest.count(" ") + 1
            # GloVe has a few words with spaces in them, which no token can equal.
            if (row := wanted.get(word.lower())) is None or row in found or rest.count(" ") >= width:
                continue
            try:
                found[row] = np.asarray_chkfinite(rest.split(" "), np.float32).reshape(width)
            except ValueError:
                raise InputError(
                    f"{path}, line {number}: is not a word and {width} numbers. Give a .txt or .vec file."
                ) from None
    if not found:
        raise InputError(f"{path}: has none of the notes' words. Give a GloVe .txt or fastText .vec file.")
    log.info(f"{path} has vectors for {len(found):,} of {len(words):,} tokens.")
    vectors = np.stack(list(found.values()))
    return np.array(list(found)), vectors * (scale / (vectors.std() or 1))
