"""The rules as the `Screener` uses them."""

from dataclasses import dataclass

import numpy as np

from smartai.cohort.cohort import NoteBatch
from smartai.models.base import Result
from smartai.models.rules.model import RuleModel, Verdicts
from smartai.schema import Array, Floats


@dataclass(frozen=True)
class ScoredBatch:
    """Threads can do all of the rules' work, so none is left to finish."""

    result: Result

    def finish(self, cutoffs: Floats) -> Result:
        return self.result


@dataclass(frozen=True)
class Rules:
    model: RuleModel
    reads_text = True
    scores_notes_apart = False

    def _verdict_columns(self, verdicts: Verdicts) -> dict[str, Array]:
        """Rules with an `unclear_from` also give a verdict on the task's first label, and name those that fired."""
        book = self.model.book
        if book.unclear_from is None:
            return {}
        scores = verdicts.scores[:, 0]
        verdict = np.select(
            [scores >= book.threshold, scores >= book.unclear_from], ["positive", "unclear"], "negative"
        )
        names = np.array([item.name for item in book.items], object)
        fired = np.full(len(scores), "", object)
        for row in np.flatnonzero(verdicts.fired.any(axis=1)):
            fired[row] = "; ".join(names[verdicts.fired[row]])
        label = book.task.labels[0]
        return {f"{label}_verdict": verdict, f"{label}_rules": fired}

    def prepare(self, batch: NoteBatch, evidence: bool) -> ScoredBatch:
        verdicts = self.model.apply(batch)
        table = self.model.evidence(batch, verdicts) if evidence else None
        return ScoredBatch(Result(verdicts.scores, self._verdict_columns(verdicts), table))
