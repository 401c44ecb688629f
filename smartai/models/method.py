"""What the `Screener` needs from a way of scoring."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from smartai.cohort.cohort import NoteBatch
from smartai.schema import Floats
from smartai.tasks.rule_model import RuleModel


class Result(NamedTuple):
    """For a batch's encounters: raw scores, further columns of the scores table, and an Arrow table of evidence."""

    scores: Floats
    columns: dict[str, Any]
    evidence: Any = None
    truncated: int = 0

    def tables(self) -> list[Any]:
        columns = {**{str(i): column for i, column in enumerate(self.scores.T)}, **self.columns}
        return [
            pa.table(columns, metadata={"truncated": str(self.truncated)}),
            *([] if self.evidence is None else [self.evidence]),
        ]

    @classmethod
    def of_tables(cls, tables: list[Any]) -> "Result":
        main = tables[0]
        scores = np.column_stack([main[name] for name in main.column_names if name.isdigit()])
        columns = {name: main[name].to_numpy() for name in main.column_names if not name.isdigit()}
        return cls(scores, columns, tables[1] if tables[1:] else None, int(main.schema.metadata[b"truncated"]))


class Method(Protocol):
    @property
    def reads_text(self) -> bool:
        """False for a model of concepts that another tool extracted."""

    @property
    def scores_notes_apart(self) -> bool:
        """True if an encounter scores as its highest note does, so that a score never falls as notes arrive."""

    def prepare(self, batch: NoteBatch, evidence: bool) -> Any:
        """The part of the work that several threads can do at once."""

    def finish(self, prepared: Any, cutoffs: Floats) -> Result:
        """The rest, which runs in order on the caller's thread. Scores under `cutoffs` need no evidence."""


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
