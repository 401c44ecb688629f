"""Other extractors, timed on the same notes and terms. Run as a script, in a peer's own environment."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

STOP_WORDS = "a an and are as at be by for from has he in is it of on or she that the to was were with"


def quickumls_index(terms, folder):
    """Build a real index in `folder/index` from (term, CUI, type) rows. Returns the variables that QuickUMLS needs."""
    (folder / "nltk/corpora/stopwords").mkdir(parents=True)
    (folder / "nltk/corpora/stopwords/english").write_text("\n".join(STOP_WORDS.split()))
    (folder / "index").mkdir()
    rows = (f"{cui}|ENG|P|L1|PF|S1|Y|A1||||MSH|PT|D1|{term}|0|N||\n" for term, cui, _ in terms)
    (folder / "MRCONSO.RRF").write_text("".join(rows), "utf-8")
    (folder / "MRSTY.RRF").write_text("".join({f"{cui}|{tui or 'T033'}|A|Type|AT1||\n" for _, cui, tui in terms}))
    variables = {"NLTK_DATA": str(folder / "nltk")}
    line = [sys.executable, "-m", "quickumls.install", "-L", "-d", "unqlite", folder, folder / "index"]
    subprocess.run(line, env=os.environ | variables, check=True, capture_output=True, input=b"y\n")
    return variables


def phrase_matcher(terms, folder):
    import spacy
    from spacy.matcher import PhraseMatcher

    nlp = spacy.blank("en")
    matcher = PhraseMatcher(nlp.vocab, attr="LOWER")
    matcher.add("term", list(nlp.tokenizer.pipe(term for term, _, _ in terms)))
    return lambda text: matcher(nlp.make_doc(text))


def quickumls(terms, folder):
    os.environ.update(quickumls_index(terms, folder))
    from quickumls import QuickUMLS

    return QuickUMLS(str(folder / "index"), accepted_semtypes=None).match


def medspacy(terms, folder):
    import medspacy
    from loguru import logger
    from medspacy.ner import TargetRule

    logger.remove()
    nlp = medspacy.load(
        medspacy_enable=["medspacy_pyrush", "medspacy_target_matcher", "medspacy_context", "medspacy_sectionizer"]
    )
    nlp.get_pipe("medspacy_target_matcher").add([TargetRule(term, cui) for term, cui, _ in terms])
    return nlp


if __name__ == "__main__":
    name, folder, count = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
    terms, texts = json.loads((folder / "input.json").read_text())
    run, texts = globals()[name](terms, folder), texts[:: max(1, len(texts) // count)]
    run(texts[0])
    start = time.perf_counter()
    for text in texts:
        run(text)
    print(sum(len(text.encode()) for text in texts) / 1e6 / (time.perf_counter() - start))
