"""A generated UMLS release of ten million rows, none filtered out: python -m benchmarks.vocabulary_build"""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.timing import command, seconds
from smartai import Extractor
from smartai.concept_extraction.vocabulary import Vocabulary
from tests.umls_files import mrconso_line, mrsty_line

ROWS = 10_000_000
ROWS_A_CONCEPT = 3
ROWS_A_CHUNK = 200_000
WORDS = 200_000
LONGEST_TERM = 8


def random_terms(random):
    """Terms of made-up words, a few of which are common and most rare."""
    letters = np.array(list("abcdefghilmnoprstu"))
    words = np.array(["".join(random.choice(letters, random.integers(3, 12))) for _ in range(WORDS)], object)
    for _ in range(ROWS // ROWS_A_CHUNK):
        ranks = (WORDS ** random.random((ROWS_A_CHUNK, LONGEST_TERM))).astype(int)
        lengths = random.integers(1, LONGEST_TERM + 1, ROWS_A_CHUNK)
        for drawn, length in zip(words[ranks].tolist(), lengths, strict=True):
            yield " ".join(drawn[:length])


def write_release(folder):
    with (folder / "MRCONSO.RRF").open("w") as terms, (folder / "MRSTY.RRF").open("w") as types:
        for row, term in enumerate(random_terms(np.random.default_rng(0))):
            cui = f"C{row // ROWS_A_CONCEPT:07d}"
            first_of_concept = row % ROWS_A_CONCEPT == 0
            terms.write(mrconso_line(cui, term, status="P" if first_of_concept else "S", number=row))
            if first_of_concept:
                types.write(mrsty_line(cui, "T047"))


def main(folder):
    write_release(folder)
    elapsed, megabytes = command("vocab", "build", "--umls", folder, "--out", folder / "built")
    print(f"build: {elapsed:.0f} s, {megabytes:.0f} MB")
    opening = seconds(lambda: Extractor(Vocabulary.load(folder / "built")))
    print(f"open and verify: {opening:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
