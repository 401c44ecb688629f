"""A model of passages. An encounter scores as its highest passage does."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
from pydantic import BaseModel
from scipy.special import expit

from smartai.cohort.cohort import NoteBatch
from smartai.concept_extraction.extractor import Extractor
from smartai.models.base import Result, SavedModel
from smartai.models.evidence import evidence_table
from smartai.models.passages.judge import Judge, Judgement
from smartai.models.passages.splitter import Chunking, Passages, Splitter
from smartai.schema import Array, Floats
from smartai.support.data_files import JsonObject

# Evidence has at most this many passages for an encounter's label, and this many tokens of a passage.
_MOST_PASSAGES = 10
_MOST_TOKENS = 5
# Of the attention that the passage's first token of evidence has.
_WORTH_SHOWING = 0.25


class _Description(BaseModel):
    labels: list[str]
    splitter: Chunking
    judge: JsonObject


@dataclass(frozen=True)
class PassageModel:
    labels: list[str]
    splitter: Splitter
    judge: Judge
    reads_text = True
    scores_notes_apart = True

    @property
    def extractor(self) -> Extractor:
        return self.splitter.extractor

    def prepare(self, batch: NoteBatch, evidence: bool = False) -> "PassageBatch":
        return PassageBatch(self, batch, self.splitter.passages(batch), evidence)

    def save(self, folder: Path) -> JsonObject:
        judge = self.judge.save(folder)
        return _Description(labels=self.labels, splitter=self.splitter.chunking, judge=judge).model_dump()


class _Span(NamedTuple):
    """A run of the engine's tokens, and its share of its passage's score."""

    first: int
    last: int
    share: float


@dataclass(frozen=True)
class PassageBatch:
    model: PassageModel
    notes: NoteBatch
    passages: Passages
    wants_evidence: bool

    def finish(self, cutoffs: Floats) -> Result:
        judged = self.model.judge.judge(self.passages.texts, self.wants_evidence)
        by_passage = expit(judged.logits)
        evidence = self._evidence(judged, by_passage >= cutoffs) if self.wants_evidence else None
        return Result(self._encounter_scores(by_passage, cutoffs), evidence=evidence)

    def _encounter_scores(self, by_passage: Floats, cutoffs: Floats) -> Floats:
        scores = np.zeros((len(self.notes.bounds) - 1, len(self.model.labels)))
        np.fmax.at(scores, self.passages.owner, by_passage)
        unread = np.zeros(scores.shape, bool)
        np.logical_or.at(unread, self.passages.owner, np.isnan(by_passage))
        # An unread passage might have been positive, so only a positive elsewhere settles its label.
        positive = scores >= np.maximum(cutoffs, 0.5)
        scores[unread & ~positive] = np.nan
        # With no positive at all, the encounter is not scored, so that it cannot pass for a clean one.
        scores[unread.any(axis=1) & ~positive.any(axis=1)] = np.nan
        return scores

    def _spans(self, judged: Judgement, row: int) -> list[_Span]:
        """The tokens with most attention or, where there is none to place in the note, the whole passage."""
        first = self.passages.first[row]
        last = self.passages.last[row]
        if judged.attention is None or self.model.splitter.chunking.clean_posts:
            return [_Span(first, last, 1.0)]
        offsets, weights = judged.attention[row]
        starts = self.passages.reading.tokens.start[first:last]
        token_of_piece = np.searchsorted(starts, starts[0] + offsets, "right") - 1
        shares = np.bincount(token_of_piece, weights, len(starts))
        best = np.sort(np.argsort(-shares, kind="stable")[:_MOST_TOKENS])
        return [_Span(first + i, first + i + 1, shares[i]) for i in best if shares[i] >= _WORTH_SHOWING * shares.max()]

    def _highest_flagged(self, judged: Judgement, flagged: Array) -> tuple[Array, Array]:
        """The rows and columns of the highest few flagged passages, for each encounter and label."""
        rows, columns = np.nonzero(flagged)
        group = self.passages.owner[rows] * len(self.model.labels) + columns
        order = np.lexsort((-judged.logits[rows, columns], group))
        rank_in_group = np.arange(len(order)) - np.searchsorted(group[order], group[order])
        kept = order[rank_in_group < _MOST_PASSAGES]
        return rows[kept], columns[kept]

    def _evidence(self, judged: Judgement, flagged: Array) -> pa.Table:
        rows, columns = self._highest_flagged(judged, flagged)
        labels = [self.model.labels[column] for column in columns]
        reasons = self.model.judge.reasons([self.passages.texts[row] for row in rows], labels)
        scores = expit(judged.logits[rows, columns])
        spans = [(number, span) for number, row in enumerate(rows) for span in self._spans(judged, row)]
        return evidence_table(
            self.notes,
            self.passages.reading,
            np.array([span.first for _, span in spans], np.int32),
            np.array([span.last for _, span in spans], np.int32),
            label=[labels[number] for number, _ in spans],
            reason=[reasons[number] for number, _ in spans],
            weight=[span.share * scores[number] for number, span in spans],
        )


@dataclass(frozen=True)
class StoredPassageModel:
    """What a `PassageModel` saved. A method's `load` rebuilds its judge, and calls `with_judge`."""

    labels: list[str]
    splitter: Splitter
    judge_description: JsonObject

    @classmethod
    def read(cls, saved: SavedModel) -> Self:
        described = _Description.model_validate(saved.description)
        return cls(described.labels, Splitter(saved.extractor, described.splitter), described.judge)

    def with_judge(self, judge: Judge) -> PassageModel:
        return PassageModel(self.labels, self.splitter, judge)
