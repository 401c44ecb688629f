"""AUDIT and DAST scores that are written in notes. Labels are made from them, so no trained model may see them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from smartai.concept_extraction.extractor import Extractor
from smartai.concept_extraction.phrases import Spans
from smartai.concept_extraction.reading import Reading
from smartai.schema import Array
from smartai.support.progress import log


@dataclass(frozen=True)
class ScreeningScores:
    """Where they stand in a reading. "AUDIT score 14 recorded" has one, over its first three tokens."""

    reading: Reading
    spans: Spans

    @classmethod
    def find(cls, extractor: Extractor, reading: Reading) -> Self:
        return cls(reading, extractor.cues_of_group(reading, "screening_score"))

    @property
    def note_count(self) -> int:
        return len(np.unique(self.reading.note_of(self.spans.first)))

    def cover(self, tokens: Array) -> Array:
        """Which of these tokens are part of a score."""
        hidden = np.zeros(len(self.reading.tokens.hash), bool)
        for first, last in zip(self.spans.first.tolist(), self.spans.last.tolist(), strict=True):
            hidden[first:last] = True
        return np.asarray(hidden[tokens])

    def blanked_text(self) -> Array:
        """The notes' bytes with spaces in place of the scores, so that every offset still holds."""
        tokens = self.reading.tokens
        text = tokens.data.copy()
        for start, end in zip(tokens.start[self.spans.first], tokens.end[self.spans.last - 1], strict=True):
            text[start:end] = ord(" ")
        return text


def warn_of_leaks(notes: int) -> None:
    if notes:
        log.warning(
            f"{notes:,} notes hold an AUDIT or DAST score, so the label has leaked into the text. "
            "Those words are kept from the model, now and when it screens."
        )
