"""What the `Screener` needs from a way of scoring, and what a bundle needs from a trained one."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, Self

import numpy as np
import pyarrow as pa

from smartai.cohort.cohort import NoteBatch
from smartai.concept_extraction.extractor import Extractor
from smartai.config import LanguageSettings
from smartai.schema import Array, Floats
from smartai.support.data_files import JsonObject


@dataclass(frozen=True)
class Result:
    """For a batch's encounters: raw scores by label, further columns of the scores table, and the evidence table.

    `truncated` counts the encounters that were too long for the model to read whole.
    """

    scores: Floats
    columns: dict[str, Array] = field(default_factory=dict)
    evidence: pa.Table | None = None
    truncated: int = 0

    def to_tables(self) -> list[pa.Table]:
        """As the journal of a resumable job keeps it. A column of scores is named by its label's number."""
        scores = {str(number): column for number, column in enumerate(self.scores.T)}
        tables = [pa.table(scores | self.columns, metadata={"truncated": str(self.truncated)})]
        if self.evidence is not None:
            tables.append(self.evidence)
        return tables

    @classmethod
    def from_tables(cls, tables: list[pa.Table]) -> Self:
        main, *evidence = tables
        return cls(
            scores=np.column_stack([main[name] for name in main.column_names if name.isdigit()]),
            columns={name: main[name].to_numpy() for name in main.column_names if not name.isdigit()},
            evidence=evidence[0] if evidence else None,
            truncated=int(main.schema.metadata[b"truncated"]),
        )


class PreparedBatch(Protocol):
    def finish(self, cutoffs: Floats) -> Result:
        """The rest of the work, which runs in order on the caller's thread. Scores under `cutoffs` need no evidence."""


class Scorer(Protocol):
    @property
    def reads_text(self) -> bool:
        """False for a model of concepts that another tool extracted."""

    @property
    def scores_notes_apart(self) -> bool:
        """True if an encounter scores as its highest note does, so that a score never falls as notes arrive."""

    def prepare(self, batch: NoteBatch, evidence: bool) -> PreparedBatch:
        """The part of the work that several threads can do at once."""


class TrainedModel(Scorer, Protocol):
    @property
    def extractor(self) -> Extractor:
        """The vocabulary and rules that it reads by, which its bundle carries."""

    def save(self, folder: Path) -> JsonObject:
        """Write the model's files, which must hold no pickle and no patient's data, and describe them."""


@dataclass(frozen=True)
class SavedModel:
    """The `folder` that a model saved into, and the `description` that it returned."""

    folder: Path
    description: JsonObject
    extractor: Extractor
    llm: LanguageSettings
