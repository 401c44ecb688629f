"""What a model of passages is trained with, where the user does not say."""

from dataclasses import dataclass
from typing import NamedTuple

from smartai.config import TrainSettings
from smartai.models.epochs.schedule import Schedule
from smartai.support.progress import log

_MOST_EPOCHS = 30
_WEIGHT_DECAY = 0.01


class RecurrentSizes(NamedTuple):
    embedding: int
    hidden: int
    dropout: float


@dataclass(frozen=True, kw_only=True)
class ScheduleDefaults:
    """A small cohort gets more epochs than `epochs`, so that it still has about `fewest_steps`."""

    epochs: int
    batch_size: int
    learning_rate: float
    fewest_steps: int

    def schedule(self, train: TrainSettings, rows: int) -> Schedule:
        batch_size = train.batch_size or self.batch_size
        epochs = min(_MOST_EPOCHS, max(self.epochs, self.fewest_steps * batch_size // rows))
        return Schedule(
            epochs=train.epochs or epochs,
            patience=train.patience,
            batch_size=batch_size,
            learning_rate=train.learning_rate or self.learning_rate,
            weight_decay=_WEIGHT_DECAY if train.weight_decay is None else train.weight_decay,
            seed=train.seed,
        )

    def described(self) -> dict[str, str]:
        return {
            "epochs": f"{self.epochs}, or up to {_MOST_EPOCHS} to reach {self.fewest_steps} steps",
            "batch_size": str(self.batch_size),
            "learning_rate": f"{self.learning_rate:g}",
            "weight_decay": f"{_WEIGHT_DECAY:g}",
        }


def base_or_default(train: TrainSettings, default: str) -> str:
    if train.base:
        return train.base
    log.warning(f"No --base was named, so {default} is used, from Hugging Face.")
    return default
