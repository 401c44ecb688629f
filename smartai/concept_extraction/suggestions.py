"""Words that a site's notes use as they use the lexicon's, by fastText vectors trained on those notes."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from smartai.concept_extraction.extractor import Extractor
from smartai.concept_extraction.tokens import token_texts
from smartai.errors import InputError, extra
from smartai.schema import Array

if TYPE_CHECKING:
    from gensim.models import KeyedVectors

# A rarer word has no reliable vector, and could be someone's name.
FEWEST_USES = 5
# A small corpus is read several times, to come nearer to this.
_WORDS_TO_LEARN_FROM = 20_000_000
_MOST_EPOCHS = 8


@dataclass
class _CorpusSummary:
    size: int = 0  # in tokens
    matched: set[str] = field(default_factory=set)  # the words that were mentions by themselves
    substances: dict[str, str] = field(default_factory=dict)  # of those that have one


def _write_corpus(batches: Iterable[pa.Table], extractor: Extractor, path: Path) -> _CorpusSummary:
    """Write the notes in lower case, a sentence to a line."""
    summary = _CorpusSummary()
    senses: dict[tuple[str, str], None] = {}  # each word and substance, in the order in which they were first seen
    with path.open("w", encoding="utf-8") as corpus:
        for batch in batches:
            reading = extractor.read(batch["text"])
            words = pc.utf8_lower(token_texts(reading.tokens))
            sentences = pa.LargeListArray.from_arrays(reading.layout.sentences, words)
            lines = pc.binary_join(sentences, pa.scalar(" ", words.type))
            corpus.writelines(f"{line}\n" for line in lines.to_pylist())
            summary.size += len(words)

            one_word = reading.mentions.take(reading.mentions.last - reading.mentions.first == 1)
            matched = words.take(one_word.first).to_pylist()
            substances = [extractor.vocabulary.substances[kind] for kind in one_word.what]
            summary.matched.update(matched)
            senses.update(dict.fromkeys(zip(matched, substances, strict=True)))
    summary.substances = {word: substance for word, substance in senses if substance}
    return summary


def _similarities(vectors: "KeyedVectors", words: list[str], terms: list[str]) -> Array:
    """The cosine of each word with each term."""
    unit_vectors = vectors.get_normed_vectors()
    of_words = unit_vectors[[vectors.key_to_index[word] for word in words]]
    of_terms = unit_vectors[[vectors.key_to_index[term] for term in terms]]
    return np.asarray(of_words @ of_terms.T)


def suggest_terms(batches: Iterable[pa.Table], extractor: Extractor, count: int) -> tuple[pd.DataFrame, "KeyedVectors"]:
    """The unmatched words nearest to a substance term, for a person to review; and the vectors."""
    with extra("vectors"):
        from gensim.models import FastText

    with TemporaryDirectory() as folder:
        path = Path(folder) / "corpus.txt"
        corpus = _write_corpus(batches, extractor, path)
        epochs = int(np.clip(_WORDS_TO_LEARN_FROM // (corpus.size + 1), 1, _MOST_EPOCHS))
        model = FastText(sg=1, min_count=FEWEST_USES, bucket=200_000, epochs=epochs)
        model.build_vocab(corpus_file=str(path))
        terms = [word for word in corpus.substances if word in model.wv.key_to_index]
        unmatched = [word for word in model.wv.index_to_key if word.isalpha() and word not in corpus.matched]
        if not terms or not unmatched:
            raise InputError(f"No substance term occurs {FEWEST_USES} times in these notes. Give more notes.")
        model.train(corpus_file=str(path), total_words=model.corpus_total_words, epochs=epochs)

    similarity = _similarities(model.wv, unmatched, terms)
    nearest = [terms[column] for column in similarity.argmax(axis=1)]
    table = {
        "term": unmatched,
        "uses": [model.wv.get_vecattr(word, "count") for word in unmatched],
        "nearest_term": nearest,
        "substance": [corpus.substances[term] for term in nearest],
        "similarity": similarity.max(axis=1).astype(float).round(3),
    }
    return pd.DataFrame(table).nlargest(count, "similarity"), model.wv
