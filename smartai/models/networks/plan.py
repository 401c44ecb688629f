"""The sizes and rates that a network is trained with: the user's, else ones that suit the data."""

from dataclasses import dataclass, field, replace

from smartai.config import NetworkSettings, TrainSettings
from smartai.models.epochs.schedule import Schedule

# From this many training tokens, a cohort can feed a network of the paper's size.
LARGE_COHORT_TOKENS = 20_000_000


@dataclass(frozen=True)
class Shape:
    """What it takes to rebuild a network. An architecture ignores the sizes that it has no use for."""

    arch: str
    vocabulary_size: int
    labels: int
    embedding: int = 0
    filters: int = 0
    hidden: int = 0
    layers: int = 1
    heads: int = 1
    dropout: float = 0.0

    def with_sizes(self, sizes: NetworkSettings) -> "Shape":
        return replace(self, **sizes.model_dump(exclude_none=True))


@dataclass(frozen=True, kw_only=True)
class NetworkDefaults:
    sizes: NetworkSettings
    # In place of some of those, for a large cohort.
    large_sizes: NetworkSettings = field(default_factory=NetworkSettings)
    learning_rate: float = 0.002
    # An L2 penalty for each training row, which a linear model needs. The others have dropout.
    penalty: float = 0.0
    # True if its embedding is simply each token's weight for each label.
    is_linear: bool = False


@dataclass(frozen=True, kw_only=True)
class Plan(Schedule):
    shape: Shape
    token_dropout: float
    primary_weight: float
    average_weights: bool


def choose_shape(empty: Shape, defaults: NetworkDefaults, train: TrainSettings, tokens: int) -> Shape:
    """`empty` has no sizes yet, and `tokens` is the length of the training split."""
    shape = empty.with_sizes(defaults.sizes)
    if tokens >= LARGE_COHORT_TOKENS:
        shape = shape.with_sizes(defaults.large_sizes)
    return shape.with_sizes(train.network)


def make_plan(shape: Shape, defaults: NetworkDefaults, train: TrainSettings, rows: int, tokens: int) -> Plan:
    """`rows` and `tokens` are the size of the training split."""
    is_large = tokens >= LARGE_COHORT_TOKENS
    learning_rate = defaults.learning_rate
    if is_large:
        learning_rate /= 2
    if train.init:
        learning_rate /= 4
    # A concept and its words say the same thing twice, so more of them can go.
    token_dropout = 0.2 if train.features == "cuis+words" else 0.1
    return Plan(
        epochs=train.epochs or (10 if is_large else 30),
        patience=train.patience,
        batch_size=train.batch_size or min(64, max(8, rows // 50)),
        learning_rate=train.learning_rate or learning_rate,
        weight_decay=defaults.penalty / rows if train.weight_decay is None else train.weight_decay,
        seed=train.seed,
        shape=shape,
        token_dropout=token_dropout if train.token_dropout is None else train.token_dropout,
        primary_weight=train.primary_weight,
        average_weights=train.average_weights,
    )
