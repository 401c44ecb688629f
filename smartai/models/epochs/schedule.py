"""How long and how fast a model trains."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Schedule:
    epochs: int
    patience: int
    batch_size: int
    learning_rate: float
    weight_decay: float
    seed: int
