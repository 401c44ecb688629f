"""Words that a site's notes use as they use the lexicon's, by fastText vectors trained on those notes."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from smartai.concept_extraction.extractor import Extractor
from smartai.concept_extraction.tokens import token_texts
from smartai.errors import InputError, extra

# A rarer word has no reliable vector, and could be someone's name.
FEWEST_USES = 5
_WORDS_TO_LEARN_FROM = 20_000_000


def _write_corpus(batches: Iterable[Any], extractor: Extractor, path: Path) -> tuple[dict[str, str], set[str], int]:
    """Write a sentence to a line. Returns the substance of each one-word mention, all matched words, and the size."""
    seeds, matched, size = Counter[tuple[str, str]](), set[str](), 0
    with path.open("w", encoding="utf-8") as corpus:
        for batch in batches:
            reading = extractor.read(batch["text"])
            words = pc.utf8_lower(token_texts(reading.tokens))
            lines = pa.LargeListArray.from_arrays(reading.layout.sentences, words)
            corpus.writelines(f"{line}\n" for line in pc.binary_join(lines, pa.scalar(" ", words.type)).to_pylist())
            first, _, kinds = reading.mentions.take(reading.mentions.last - reading.mentions.first == 1)
            found = words.take(first).to_pylist()
            matched.update(found)
            seeds.update(zip(found, (extractor.vocabulary.substances[kind] for kind in kinds), strict=True))
            size += len(words)
    return {word: substance for word, substance in seeds if substance}, matched, size


def suggest_terms(batches: Iterable[Any], extractor: Extractor, count: int) -> tuple[pd.DataFrame, Any]:
    """The unmatched words nearest to a substance term, for a person to review; and the vectors."""
    with extra("vectors"):
        from gensim.models import FastText

    with TemporaryDirectory() as folder:
        seeds, matched, size = _write_corpus(batches, extractor, corpus := Path(folder) / "corpus.txt")
        model = FastText(
            sg=1, min_count=FEWEST_USES, bucket=200_000, epochs=int(np.clip(_WORDS_TO_LEARN_FROM // (size + 1), 1, 8))
        )
        model.build_vocab(corpus_file=str(corpus))
        known = [word for word in seeds if word in model.wv.key_to_index]
        others = [word for word in model.wv.index_to_key if word.isalpha() and word not in matched]
        if not known or not others:
            raise InputError(f"No substance term occurs {FEWEST_USES} times in these notes. Give more notes.")
        model.train(corpus_file=str(corpus), total_words=model.corpus_total_words, epochs=model.epochs)
    unit, index = model.wv.get_normed_vectors(), model.wv.key_to_index
    similarity = unit[[index[word] for word in others]] @ unit[[index[word] for word in known]].T
    nearest = [known[i] for i in similarity.argmax(1)]
    table = {
        "term": others,
        "uses": [model.wv.get_vecattr(word, "count") for word in others],
        "nearest_term": nearest,
        "substance": [seeds[word] for word in nearest],
        "similarity": similarity.max(1).astype(float).round(3),
    }
    return pd.DataFrame(table).nlargest(count, "similarity"), model.wv
