"""Lines of a UMLS release, and a QuickUMLS index of them.

The benchmarks' peers import this in environments of their own, so it uses only the standard library.
"""

import os
import subprocess
import sys

STOP_WORDS = "a an and are as at be by for from has he in is it of on or she that the to was were with"
FINDING = "T033"


def mrconso_line(cui, term, *, language="ENG", status="P", source="MSH", suppress="N", number=1):
    return f"{cui}|{language}|{status}|L{number}|PF|S{number}|Y|A{number}||||{source}|PT|D1|{term}|0|{suppress}||\n"


def mrsty_line(cui, semantic_type):
    return f"{cui}|{semantic_type}|A|Type|AT1||\n"


def quickumls_index(terms, folder):
    """Build a real index in `folder/index` from (term, CUI, type) rows. Returns the variables that QuickUMLS needs."""
    (folder / "nltk/corpora/stopwords").mkdir(parents=True)
    (folder / "nltk/corpora/stopwords/english").write_text("\n".join(STOP_WORDS.split()))
    (folder / "index").mkdir()
    (folder / "MRCONSO.RRF").write_text("".join(mrconso_line(cui, term) for term, cui, _ in terms), "utf-8")
    (folder / "MRSTY.RRF").write_text("".join({mrsty_line(cui, tui or FINDING) for _, cui, tui in terms}))
    variables = {"NLTK_DATA": str(folder / "nltk")}
    line = [sys.executable, "-m", "quickumls.install", "-L", "-d", "unqlite", folder, folder / "index"]
    subprocess.run(line, env=os.environ | variables, check=True, capture_output=True, input=b"y\n")
    return variables
