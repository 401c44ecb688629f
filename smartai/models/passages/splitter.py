"""Notes as overlapping chunks, or as the sentences worth a model's attention."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from smartai.cohort.cohort import NoteBatch
from smartai.concept_extraction.extractor import Extractor
from smartai.concept_extraction.reading import Reading
from smartai.concept_extraction.tokens import token_texts, tokenize
from smartai.models.rules.findings import Finder
from smartai.models.rules.model import RuleModel
from smartai.models.rules.rule_files import Finding
from smartai.models.screening_scores import ScreeningScores
from smartai.models.tokens.cleaning import cleaned
from smartai.schema import Array
from smartai.support.data_files import Strict


class Passages(NamedTuple):
    """Each passage's text, its run of the engine's tokens, and its encounter's place in the batch."""

    texts: list[str]
    first: Array
    last: Array
    owner: Array
    leaking_notes: int
    reading: Reading


class Words(NamedTuple):
    """The engine's words in lower case, where each text's words begin, and each word's byte offset in its text."""

    words: list[str]
    bounds: Array
    offsets: Array


def words_of(texts: list[str]) -> Words:
    tokens = tokenize(texts)
    offsets = tokens.start - np.repeat(tokens.text_bounds[:-1], np.diff(tokens.bounds))
    return Words([word.lower() for word in token_texts(tokens).to_pylist()], tokens.bounds, offsets)


def _cleaned_texts(texts: list[str]) -> list[str]:
    words, bounds, _ = words_of(texts)
    return [" ".join(filter(None, map(cleaned, words[start:end]))) for start, end in pairwise(bounds)]


def overlapping_chunks(starts: Array, ends: Array, size: int, overlap: int) -> tuple[Array, Array]:
    """Where each chunk starts and ends, for stretches of tokens that run from `starts` up to `ends`.

    With a size of 20 and an overlap of 2, the stretch from 0 to 39 has the chunks 0-20, 18-38 and 36-39.
    """
    step = size - overlap
    counts = np.maximum(1, np.ceil((ends - starts - overlap) / step).astype(int))
    counts[ends == starts] = 0
    stretch = np.repeat(np.arange(len(counts)), counts)
    number_in_stretch = np.arange(len(stretch)) - np.searchsorted(stretch, stretch)
    first = starts[stretch] + number_in_stretch * step
    last = np.minimum(first + size, ends[stretch])
    return first.astype(np.int32), last.astype(np.int32)


class Chunking(Strict):
    """With `candidates`, a pattern, only the sentences that hold it or a finding of the task's rules are kept."""

    size: int
    overlap: int
    candidates: str = ""
    clean_posts: bool = False

    @classmethod
    def of_size(cls, size: int, candidates: str = "", clean_posts: bool = False) -> "Chunking":
        return cls(size=size, overlap=size // 10, candidates=candidates, clean_posts=clean_posts)


@dataclass(frozen=True)
class Splitter:
    extractor: Extractor
    chunking: Chunking

    @cached_property
    def _rules(self) -> RuleModel:
        return RuleModel(self.extractor)

    @cached_property
    def _candidate_finder(self) -> Finder:
        finding = Finding(name="candidate", match=self.chunking.candidates)
        return Finder(self.extractor, [(finding, "candidates")], ())

    def _stretches(self, batch: NoteBatch) -> tuple[Reading, Array, Array]:
        """The reading, and where each whole note or candidate sentence starts and ends in its tokens."""
        if not self.chunking.candidates:
            reading = self.extractor.read(batch.texts)
            return reading, reading.tokens.bounds[:-1], reading.tokens.bounds[1:]
        verdicts = self._rules.apply(batch)
        reading = verdicts.reading
        hits = np.concatenate([verdicts.spans.first, self._candidate_finder.find(reading).first])
        chosen = np.unique(reading.layout.sentence[hits])
        return reading, reading.layout.sentences[chosen], reading.layout.sentences[chosen + 1]

    def passages(self, batch: NoteBatch) -> Passages:
        reading, starts, ends = self._stretches(batch)
        first, last = overlapping_chunks(starts, ends, self.chunking.size, self.chunking.overlap)
        scores = ScreeningScores.find(self.extractor, reading)
        text = scores.blanked_text()
        byte_ranges = zip(reading.tokens.start[first], reading.tokens.end[last - 1], strict=True)
        texts = [text[start:end].tobytes().decode() for start, end in byte_ranges]
        if self.chunking.clean_posts and texts:
            texts = _cleaned_texts(texts)
        owner = np.searchsorted(batch.bounds, reading.note_of(first), "right") - 1
        return Passages(texts, first, last, owner, scores.note_count, reading)
