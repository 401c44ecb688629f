"""A method, such as `cnn` or `svm`, is one `MethodSpec`. Nothing outside its folder knows its name."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from smartai.config import LanguageSettings, TrainSettings
from smartai.config.training import SearchSpace
from smartai.models.base import SavedModel, TrainedModel
from smartai.models.training_data import TrainingData
from smartai.schema import Floats
from smartai.support.data_files import JsonObject, Strict
from smartai.support.digests import value_digest

# The options of every method that reads `TrainingData.tokens`.
TOKEN_OPTIONS = frozenset({"features", "vocab", "assertion_in_token", "clean_posts", "max_tokens", "min_patients"})
# The options of every method that trains epoch by epoch.
EPOCH_OPTIONS = frozenset(
    {"epochs", "patience", "batch_size", "learning_rate", "weight_decay", "accelerator", "precision"}
)


@dataclass(frozen=True)
class FitOptions:
    """`after_epoch` is set in a trial of `tune`. It takes an epoch's number and AUPRC, and raises to stop the trial."""

    train: TrainSettings
    llm: LanguageSettings
    chunk_tokens: int | None = None
    after_epoch: Callable[[int, float], None] | None = None

    @property
    def digest(self) -> str:
        """Of all here that can change a model."""
        return value_digest([self.train.model_dump(), self.llm.model_dump(exclude={"cache"}), self.chunk_tokens])


class FitFacts(Strict):
    """What the model card says about a fit. A method gives those that apply to it."""

    # The sizes and rates that were used, by name.
    plan: JsonObject = {}
    parameters: int | None = None
    best_epoch: int | None = None
    # The selection split's macro AUPRC: at the best epoch, and after each.
    selection_auprc: float | None = None
    history: list[float] = []
    # Whether charts were cut off at earlier notes, and whether rare labels were drawn as often as common ones.
    partial_charts: bool = False
    balanced_sampling: bool = False
    # How many tokens the model knows, encounters were cut short, and notes held a screening score.
    tokens: int = 0
    truncated: int = 0
    leaking_notes: int = 0


@dataclass(frozen=True)
class Fit:
    """`token_weights` has, for each label, a weight for each of a `TokenModel`'s tokens. They go to `weights.csv`."""

    model: TrainedModel
    facts: FitFacts = field(default_factory=FitFacts)
    token_weights: Mapping[str, Floats] = field(default_factory=dict)


@dataclass(frozen=True)
class Parameter:
    """A number that only one method has, which users set under `[train.parameters]`.

    Where a user sets none, a method takes the first of `candidates`, or lets the selection split choose among them.
    """

    meaning: str
    candidates: tuple[int | float, ...]


@dataclass(frozen=True, kw_only=True)
class MethodSpec(ABC):
    """A family subclasses this with `fit` and `load`, and lists an instance for each method in its `SPECS`.

    Those two import torch and other heavy libraries when they run, so that listing the methods stays quick.
    """

    # Concepts from cTAKES can stand in for tokens, and LIME explains them. Passages need the notes' text.
    reads: ClassVar[Literal["tokens", "passages"]] = "tokens"

    # The value of `--arch`, which also names the method in its bundles, and so can never change.
    name: str
    summary: str
    # The options of `train` that it reads. A user who gives another is told that it does not apply.
    options: frozenset[str] = TOKEN_OPTIONS
    parameters: Mapping[str, Parameter] = field(default_factory=dict)
    # What `tune` varies: some of `parameters`, or sizes and rates among `options`.
    search_space: SearchSpace = field(default_factory=dict)

    @abstractmethod
    def fit(self, data: TrainingData, options: FitOptions) -> Fit:
        """Learn from `data.training`, and choose among epochs or settings by `data.selection`."""

    @abstractmethod
    def load(self, saved: SavedModel) -> TrainedModel:
        """The model that saved this. It must go on working for what every earlier release saved."""

    def defaults(self) -> dict[str, str]:
        """For the manual: what the method takes for each of its options that is unset by default."""
        return {}

    def candidates(self, name: str, train: TrainSettings) -> tuple[int | float, ...]:
        """A parameter's value as the user or a trial of `tune` set it, or else its own candidates."""
        if name in train.parameters:
            return (train.parameters[name],)
        return self.parameters[name].candidates
