"""A generated UMLS release of ten million rows, none filtered out: python -m benchmarks.vocabulary_build"""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.timing import command, seconds
from smartai import Extractor
from smartai.concept_extraction.vocabulary import Vocabulary

ROWS, ROWS_A_CONCEPT, CHUNK = 10_000_000, 3, 200_000


def write_release(folder):
    random = np.random.default_rng(0)
    letters = np.array(list("abcdefghilmnoprstu"))
    words = np.array(["".join(random.choice(letters, random.integers(3, 12))) for _ in range(200_000)], object)
    with (folder / "MRCONSO.RRF").open("w") as terms, (folder / "MRSTY.RRF").open("w") as types:
        for first in range(0, ROWS, CHUNK):
            drawn = words[(len(words) ** random.random((CHUNK, 8))).astype(int)].tolist()
            for row, (some, length) in enumerate(zip(drawn, random.integers(1, 9, CHUNK), strict=True), first):
                cui, status = f"C{row // ROWS_A_CONCEPT:07d}", "S" if row % ROWS_A_CONCEPT else "P"
                terms.write(
                    f"{cui}|ENG|{status}|L{row}|PF|S{row}|Y|A{row}||||MSH|PT|D1|{' '.join(some[:length])}|0|N||\n"
                )
                if status == "P":
                    types.write(f"{cui}|T047|B2|Disease or Syndrome|AT1||\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_release(folder)
        print(
            "build: {:.0f} s, {:.0f} MB".format(*command("vocab", "build", "--umls", folder, "--out", folder / "built"))
        )
        print(f"open and verify: {seconds(lambda: Extractor(Vocabulary.load(folder / 'built'))):.2f} s")
