"""An encounter scores as its highest passage does."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

from smartai.cohort.cohort import NoteBatch
from smartai.concept_extraction.extractor import Extractor
from smartai.config import LanguageSettings
from smartai.models.base import Result
from smartai.models.evidence import evidence_table
from smartai.models.passages.judge import Judge, Judgement
from smartai.models.passages.splitter import Passages, Splitter
from smartai.schema import Floats

_MOST_PASSAGES, _MOST_TOKENS, _WORTH_SHOWING = 10, 5, 0.25


@dataclass(frozen=True)
class TextModel:
    arch: str
    labels: list[str]
    splitter: Splitter
    judge: Judge
    reads_text = True
    scores_notes_apart = True

    @property
    def extractor(self) -> Extractor:
        return self.splitter.extractor

    def prepare(self, batch: NoteBatch, evidence: bool = False) -> tuple[NoteBatch, Passages, bool]:
        return batch, self.splitter.passages(batch), evidence

    def finish(self, prepared: tuple[NoteBatch, Passages, bool], cutoffs: Floats) -> Result:
        batch, passages, evidence = prepared
        judged = self.judge.judge(passages.texts, evidence)
        each, scores = expit(judged.logits), np.zeros((len(batch.bounds) - 1, len(self.labels)))
        np.fmax.at(scores, passages.owner, each)
        # An unread passage might have been positive, so only a positive elsewhere settles its label.
        unread = np.zeros(scores.shape, bool)
        np.logical_or.at(unread, passages.owner, np.isnan(each))
        positive = scores >= np.maximum(cutoffs, 0.5)
        scores[(unread & ~positive) | (unread.any(1, keepdims=True) & ~positive.any(1, keepdims=True))] = np.nan
        return Result(scores, {}, self._evidence(batch, passages, judged, each >= cutoffs) if evidence else None)

    def _spans(self, passages: Passages, judged: Judgement, row: int) -> list[tuple[int, int, float]]:
        """The tokens with most attention or, without any, the whole passage; each with its share."""
        first, last = passages.first[row], passages.last[row]
        if judged.attention is None or self.splitter.clean_posts:
            return [(first, last, 1.0)]
        (offsets, weights), starts = judged.attention[row], passages.reading.tokens.start[first:last]
        shares = np.bincount(np.searchsorted(starts, starts[0] + offsets, "right") - 1, weights, len(starts))
        best = np.sort(np.argsort(-shares, kind="stable")[:_MOST_TOKENS])
        return [(first + i, first + i + 1, shares[i]) for i in best if shares[i] >= _WORTH_SHOWING * shares.max()]

    def _evidence(self, batch: NoteBatch, passages: Passages, judged: Judgement, flagged: Any) -> Any:
        rows, columns = np.nonzero(flagged)
        group = passages.owner[rows] * len(self.labels) + columns
        order = np.lexsort((-judged.logits[rows, columns], group))
        order = order[np.arange(len(order)) - np.searchsorted(group[order], group[order]) < _MOST_PASSAGES]
        rows, columns = rows[order], columns[order]
        labels = [self.labels[column] for column in columns]
        reasons = self.judge.reasons([passages.texts[row] for row in rows], labels)
        spans = [
            (first, last, label, reason, share * expit(judged.logits[row, column]))
            for row, column, label, reason in zip(rows, columns, labels, reasons, strict=True)
            for first, last, share in self._spans(passages, judged, row)
        ]
        first, last, label, reason, weight = ([span[i] for span in spans] for i in range(5))
        bounds = np.array(first, np.int32), np.array(last, np.int32)
        return evidence_table(batch, passages.reading, *bounds, label=label, reason=reason, weight=weight)

    def save(self, folder: Path) -> dict[str, Any]:
        splitter = {name: getattr(self.splitter, name) for name in ("size", "overlap", "candidates", "clean_posts")}
        return {"arch": self.arch, "labels": self.labels, "splitter": splitter, "judge": self.judge.save(folder)}

    @classmethod
    def load(cls, folder: Path, facts: dict[str, Any], extractor: Extractor, settings: LanguageSettings) -> "TextModel":
        judge: Judge
        if facts["arch"] in ("llm", "prompt"):
            from smartai.models.prompted.answers import Prompted

            judge = Prompted.load(folder, facts["judge"], settings)
        elif facts["arch"] in ("encoder", "setfit"):
            from smartai.models.passages.encoder import Encoder

            judge = Encoder.load(folder, facts["judge"])
        else:
            from smartai.models.passages.recurrent import Recurrent

            judge = Recurrent.load(folder, facts["judge"])
        return cls(facts["arch"], facts["labels"], Splitter(extractor, **facts["splitter"]), judge)
