"""Notes as overlapping chunks, or as the sentences worth a model's attention."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from smartai.cohort.cohort import NoteBatch
from smartai.concept_extraction.extractor import Extractor
from smartai.concept_extraction.reading import Reading
from smartai.concept_extraction.tokens import token_texts, tokenize
from smartai.models.rules.findings import Finder
from smartai.models.rules.model import RuleModel
from smartai.models.rules.rule_files import Finding
from smartai.models.tokens.cleaning import cleaned
from smartai.schema import Array


class Passages(NamedTuple):
    """Each passage's text, its run of the engine's tokens, and its encounter's place in the batch."""

    texts: list[str]
    first: Array
    last: Array
    owner: Array
    leaking_notes: int
    reading: Reading


def words_of(texts: list[str]) -> tuple[list[str], Array, Array]:
    """The engine's words in lower case, where each text's begin, and each word's byte offset in its text."""
    tokens = tokenize(texts)
    offsets = tokens.start - np.repeat(tokens.text_bounds[:-1], np.diff(tokens.bounds))
    return [word.lower() for word in token_texts(tokens).to_pylist()], tokens.bounds, offsets


@dataclass(frozen=True)
class Splitter:
    """With `candidates`, a pattern, only the sentences that hold it or a finding of the task's rules are kept."""

    extractor: Extractor
    size: int
    overlap: int
    candidates: str = ""
    clean_posts: bool = False

    @cached_property
    def _gate(self) -> tuple[RuleModel, Finder]:
        finding = Finding(name="candidate", match=self.candidates)
        return RuleModel(self.extractor), Finder(self.extractor, [(finding, "candidates")], ())

    def _stretches(self, batch: NoteBatch) -> tuple[Reading, Array, Array]:
        if not self.candidates:
            reading = self.extractor.read(batch.texts)
            return reading, reading.tokens.bounds[:-1], reading.tokens.bounds[1:]
        rules, finder = self._gate
        verdicts = rules.apply(batch)
        reading = verdicts.reading
        chosen = np.unique(reading.layout.sentence[np.r_[verdicts.spans.first, finder.find(reading).first]])
        return reading, reading.layout.sentences[chosen], reading.layout.sentences[chosen + 1]

    def passages(self, batch: NoteBatch) -> Passages:
        """Screening scores written in a note are blanked, since labels are made from them."""
        reading, starts, ends = self._stretches(batch)
        step, tokens = self.size - self.overlap, reading.tokens
        counts = np.where(ends > starts, np.maximum(1, -(-(ends - starts - self.overlap) // step)), 0)
        stretch = np.repeat(np.arange(len(counts)), counts)
        first = (starts[stretch] + (np.arange(len(stretch)) - np.searchsorted(stretch, stretch)) * step).astype(
            np.int32
        )
        last = np.minimum(first + self.size, ends[stretch]).astype(np.int32)
        leaks, data = self.extractor.group_hits(reading, "screening_score"), tokens.data.copy()
        for start, end in zip(tokens.start[leaks.first], tokens.end[leaks.last - 1], strict=True):
            data[start:end] = ord(" ")
        texts = [data[a:b].tobytes().decode() for a, b in zip(tokens.start[first], tokens.end[last - 1], strict=True)]
        if self.clean_posts and texts:
            words, bounds, _ = words_of(texts)
            texts = [" ".join(filter(None, map(cleaned, words[bounds[i] : bounds[i + 1]]))) for i in range(len(texts))]
        owner = np.searchsorted(batch.bounds, reading.note_of(first), "right") - 1
        return Passages(texts, first, last, owner, len(np.unique(reading.note_of(leaks.first))), reading)
