"""A model of passages. An encounter scores as its highest passage does."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
from pydantic import BaseModel
from scipy.special import expit

from smartai.cohort.cohort import NoteBatch
from smartai.concept_extraction.extractor import Extractor
from smartai.models.base import Result, SavedModel
from smartai.models.passages.evidence import passage_evidence
from smartai.models.passages.judge import Judge, Judgement
from smartai.models.passages.splitter import Chunking, Passages, Splitter
from smartai.schema import Floats
from smartai.support.data_files import JsonObject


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


@dataclass(frozen=True)
class PassageBatch:
    """Notes that a thread has cut into passages. They are judged in `finish`, since a judge uses every core itself."""

    model: PassageModel
    notes: NoteBatch
    passages: Passages
    wants_evidence: bool

    def finish(self, cutoffs: Floats) -> Result:
        judged = self.model.judge.judge(self.passages.texts, self.wants_evidence)
        evidence = self._evidence(judged, cutoffs) if self.wants_evidence else None
        return Result(self._encounter_scores(expit(judged.logits), cutoffs), evidence=evidence)

    def _encounter_scores(self, by_passage: Floats, cutoffs: Floats) -> Floats:
        """Each encounter's highest passage. A passage is NaN, or unread, where a language model gave no answer."""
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

    def _evidence(self, judged: Judgement, cutoffs: Floats) -> pa.Table:
        model = self.model
        if model.splitter.chunking.clean_posts:
            judged = judged._replace(attention=None)  # a cleaned text's offsets are not the note's
        return passage_evidence(self.notes, self.passages, model.judge, judged, model.labels, cutoffs)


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
