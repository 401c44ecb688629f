"""The rules as the `Screener` uses them."""

from dataclasses import dataclass

import numpy as np

from smartai.cohort.cohort import NoteBatch
from smartai.models.base import Result
from smartai.models.rules.model import RuleModel
from smartai.schema import Floats


@dataclass(frozen=True)
class Rules:
    model: RuleModel
    reads_text = True
    scores_notes_apart = False

    def prepare(self, batch: NoteBatch, evidence: bool) -> Result:
        model, columns = self.model, {}
        verdicts = model.apply(batch)
        if model.unclear_from is not None:
            label, scores = model.task.labels[0], verdicts.scores[:, 0]
            names = np.array([item.name for item in model.items], object)
            fired = np.full(len(scores), "", object)
            for row in np.flatnonzero(verdicts.fired.any(axis=1)):
                fired[row] = "; ".join(names[verdicts.fired[row]])
            levels = [scores >= model.threshold, scores >= model.unclear_from]
            columns = {
                f"{label}_verdict": np.select(levels, ["positive", "unclear"], "negative"),
                f"{label}_rules": fired,
            }
        return Result(verdicts.scores, columns, model.evidence(batch, verdicts) if evidence else None)

    def finish(self, prepared: Result, cutoffs: Floats) -> Result:
        return prepared
