"""What a model of passages must do."""

from pathlib import Path
from typing import NamedTuple, Protocol

from smartai.schema import Array, Floats
from smartai.support.data_files import JsonObject


class Attention(NamedTuple):
    """For one passage: the byte at which each of its pieces starts, and the piece's weight."""

    offsets: Array
    weights: Array


class Judgement(NamedTuple):
    """Log odds by passage and label, NaN where no answer could be read. `attention` is for evidence."""

    logits: Floats
    attention: list[Attention] | None = None


class Judge(Protocol):
    def judge(self, texts: list[str], evidence: bool = False) -> Judgement: ...

    def reasons(self, texts: list[str], labels: list[str]) -> list[str]:
        """For the evidence table, why each passage counts towards the label beside it."""

    def save(self, folder: Path) -> JsonObject:
        """Write the judge's files, and return what the manifest must say to load them."""
