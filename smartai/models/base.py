"""What the `Screener` needs from a way of scoring."""

from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from smartai.cohort.cohort import NoteBatch
from smartai.schema import Floats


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
