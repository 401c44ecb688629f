"""The sizes and rates that a network is trained with: the user's, else ones that suit the data."""

from dataclasses import dataclass
from typing import Any

from smartai.config import TrainSettings
from smartai.models.networks.architectures import Shape

# From this many training tokens, a cohort can feed a network of the paper's size.
_LARGE_COHORT_TOKENS = 20_000_000
_SIZES: dict[str, dict[str, Any]] = {
    "logreg": {},
    "bow": {"hidden": 128, "dropout": 0.4},
    "dan": {"embedding": 128, "hidden": 128, "dropout": 0.2},
    "cnn": {"embedding": 128, "filters": 256, "hidden": 32, "dropout": 0.4},
    "transformer": {"embedding": 64, "heads": 2, "dropout": 0.2},
}
_LARGE_SIZES = {
    "bow": {"hidden": 256},
    "dan": {"embedding": 300, "hidden": 256},
    "cnn": {"embedding": 300, "filters": 1024},
}
# A linear model needs an L2 penalty, here per training row. The others have dropout.
_PENALTIES = {"logreg": 0.3}
# A concept and its words say the same thing twice, so more of them can go.
_TOKEN_DROPOUT = {"cuis+words": 0.2}
_LEARNING_RATES = {"logreg": 0.02, "bow": 0.002, "dan": 0.002, "cnn": 0.002, "transformer": 0.002}


# Epochs, batch size and learning rate, and the fewest steps that a small cohort is given.
_TEXT_SCHEDULES = {
    "bilstm": (8, 32, 3e-3, 300),
    "char-lstm": (8, 32, 3e-3, 300),
    "encoder": (4, 16, 5e-5, 200),
    "setfit": (1, 16, 2e-5, 60),
    "llm": (2, 8, 3e-4, 100),
}


@dataclass(frozen=True)
class Schedule:
    epochs: int
    patience: int
    batch_size: int
    learning_rate: float
    weight_decay: float
    seed: int


@dataclass(frozen=True)
class Plan(Schedule):
    shape: Shape
    token_dropout: float
    primary_weight: float
    average_weights: bool


def text_schedule(train: TrainSettings, rows: int) -> Schedule:
    epochs, size, rate, steps = _TEXT_SCHEDULES[train.arch]
    size, decay = train.batch_size or size, 0.01 if train.weight_decay is None else train.weight_decay
    epochs = train.epochs or min(30, max(epochs, steps * size // rows))
    return Schedule(epochs, train.patience, size, train.learning_rate or rate, decay, train.seed)


def make_plan(train: TrainSettings, vocabulary: int, labels: int, rows: int, tokens: int, start: Shape | None) -> Plan:
    large = tokens >= _LARGE_COHORT_TOKENS
    sizes = _SIZES[train.arch] | (_LARGE_SIZES.get(train.arch, {}) if large else {})
    sizes |= train.network.model_dump(exclude_none=True)
    shape = Shape(
        **{**vars(start or Shape(train.arch, 0, 0, **sizes)), "vocabulary_size": vocabulary, "labels": labels}
    )
    rate = _LEARNING_RATES[shape.arch] * (0.5 if large else 1) * (0.25 if start else 1)
    return Plan(
        train.epochs or (10 if large else 30),
        train.patience,
        train.batch_size or min(64, max(8, rows // 50)),
        train.learning_rate or rate,
        _PENALTIES.get(shape.arch, 0.0) / rows if train.weight_decay is None else train.weight_decay,
        train.seed,
        shape,
        _TOKEN_DROPOUT.get(train.features, 0.1) if train.token_dropout is None else train.token_dropout,
        train.primary_weight,
        train.average_weights,
    )
