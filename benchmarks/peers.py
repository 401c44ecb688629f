"""Other extractors, timed on the same notes and terms. Each runs in its own environment.

python -m benchmarks.peers NAME FOLDER NOTE_COUNT reads FOLDER/input.json, and prints megabytes a second.
"""

import json
import os
import sys
import time
from pathlib import Path

from tests.umls_files import quickumls_index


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


PEERS = {"phrase_matcher": phrase_matcher, "quickumls": quickumls, "medspacy": medspacy}


def main(name, folder, note_count):
    terms, texts = json.loads((folder / "input.json").read_text())
    extract = PEERS[name](terms, folder)
    sample = texts[:: max(1, len(texts) // note_count)]
    extract(sample[0])  # warms up
    start = time.perf_counter()
    for text in sample:
        extract(text)
    elapsed = time.perf_counter() - start
    megabytes = sum(len(text.encode()) for text in sample) / 1e6
    print(megabytes / elapsed)


if __name__ == "__main__":
    main(name=sys.argv[1], folder=Path(sys.argv[2]), note_count=int(sys.argv[3]))
