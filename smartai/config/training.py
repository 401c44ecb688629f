"""Settings for training, tuning and prompting."""

from datetime import date
from typing import Annotated, Literal

from pydantic import Field

from smartai.config.fields import Count, Dropout, Location, Positive, Share, part_of
from smartai.support.data_files import Strict

Features = Literal["cuis", "words", "cuis+words", "rules"]
Pooling = Literal["attention", "mean"]
Prompting = Literal["zero-shot", "few-shot", "guideline", "retrieval"]


class NetworkSettings(Strict):
    """The sizes of a network. Those left unset are the method's own."""

    embedding: Count | None = None
    """How many numbers stand for each token."""
    filters: Count | None = None
    """How many filters the convolution has."""
    hidden: Count | None = None
    """The width of each hidden layer, or of each direction of an LSTM."""
    layers: Count | None = None
    """How many hidden or transformer layers there are."""
    heads: Count | None = None
    """How many attention heads the transformer has. It must divide `embedding`."""
    dropout: Dropout | None = None
    """The share of a network's features that is dropped at random in each training step."""


class TokenSettings(Strict):
    """How notes become a model's tokens."""

    features: Features = "cuis"
    """What the tokens are: concepts, words, both in the order written, or the task's rules that fired."""
    assertion_in_token: bool = True
    """Give a concept another token when it is negated, historical, someone else's and so on."""
    clean_posts: bool = False
    """Drop numbers, marks and stop words, and strip common endings. This loses doses and negation."""
    max_tokens: Count | None = None
    """Cut each encounter after this many tokens. Unset, nothing is cut."""
    min_patients: Count = 10
    """A word enters a model only if this many training patients share it, since a rare word could name someone."""
    partial_charts: bool = True
    """Where notes are timed, cut half of the charts in each step at an earlier note, as a live service sees them."""


class TrainSettings(TokenSettings):
    """What `train` fits, and how."""

    arch: str = "cnn"
    """The method."""
    base: str | None = None
    """The pretrained model: a Hugging Face name, its folder or, for `prompt`, a server's URL."""
    vectors: Location | None = None
    """A GloVe or fastText text file, from which word embeddings start."""
    pooling: Pooling = "attention"
    """How the vectors of a passage's words become one."""
    folds: Annotated[int, Field(ge=2, le=100)] | None = None
    """Also cross-validate by patient in this many folds, for `compare --folds`."""
    aux: Literal["icd"] | None = None
    """Also learn groups of ICD codes, as extra outputs. Codes are never inputs."""
    primary_weight: Share = 0.8
    """With `aux`, the labels' share of the loss. The ICD groups have the rest."""
    init: Location | None = None
    """A run to fine-tune. Its method, features and vocabulary are kept."""
    validate_from: date | None = None
    """Validate on the admissions from this date. Unset, a random 20% of patients validate."""
    epochs: Count | None = None
    """The most passes over the training split. Unset, it is the method's own."""
    patience: Count = 8
    """Stop after this many epochs with no better AUPRC on the selection split. The best epoch is kept."""
    batch_size: Count | None = None
    """How many encounters each step learns from. Unset, it is the method's own."""
    learning_rate: Positive | None = None
    """The optimizer's step size. Unset, it is the method's own."""
    weight_decay: Annotated[float, Field(ge=0)] | None = None
    """How strongly weights are drawn towards zero. Unset, it is the method's own."""
    token_dropout: Dropout | None = None
    """The share of tokens that is dropped at random in each step. Unset, it is 0.1, or 0.2 for `cuis+words`."""
    average_weights: bool = True
    """Keep a running mean of recent weights as the model, which is steadier than the last step's."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """It draws the split, the first weights and the order of training. The same seed gives the same model."""
    accelerator: Literal["auto", "cpu", "gpu"] = "auto"
    """Where to train. `auto` takes a GPU if there is one."""
    devices: Count | None = None
    """How many GPUs train a SMART-AI network or, without any, how many processes. Unset, every GPU is used."""
    precision: Literal["auto", "float32"] = "auto"
    """`auto` trains in 16 bits where the hardware is faster at that."""
    parameters: dict[str, int | float] = {}
    """Numbers that only one method has, such as `C = 0.5` for `svm`."""
    network: NetworkSettings = NetworkSettings()

    @property
    def tokens(self) -> TokenSettings:
        return part_of(self, TokenSettings)


class Example(Strict):
    """A text for a few-shot prompt, and the labels for which its answer is Yes."""

    text: str
    yes: list[str] = []


class LanguageSettings(Strict):
    """How a language model is prompted and reached."""

    prompt: Prompting | None = None
    """What the model is shown beside the question. Unset, it is `guideline`, or `zero-shot` for LoRA."""
    cascade: bool | None = None
    """Ask only about the sentences that may bear on the task. Unset, it is on for a task whose unit is the sentence."""
    questions: dict[str, str] = {}
    """A yes-or-no question for each label, in place of the task's or for a label of your own."""
    guideline: list[str] = []
    """Your own guideline, a sentence or two for each entry, in place of the task's."""
    examples: list[Example] = []
    """Your own few-shot examples, such as `{ text = "...", yes = ["alcohol"] }`. They are saved in the bundle."""
    retrieved: Count = 3
    """With `retrieval`, how many of the guideline's entries each passage is shown."""
    reasons: bool = False
    """Ask the model for a sentence on each piece of evidence."""
    location: str | None = None
    """Where a run's language model is now, if it has moved."""
    model: str | None = None
    """Which of a server's models to ask. It is needed only if the server has several."""
    allow_host: str | None = None
    """Your consent to send note text to this host. Without it, only this machine is allowed."""
    concurrency: Count = 8
    """How many requests a server gets at once."""
    timeout: Positive = 120
    """How many seconds to wait for a server's answer."""
    retries: Annotated[int, Field(ge=0)] = 3
    """How often to try again after a server fails or is busy."""
    cache: Location | None = None
    """A file that keeps answers between jobs. Delete it when a server's model changes."""


class Range(Strict):
    """Values from `low` to `high`, which are whole numbers if both ends are. `log` draws them on a log scale."""

    low: int | float
    high: int | float
    log: bool = False


SearchSpace = dict[str, Range | list[int | float]]


class TuneSettings(Strict):
    """How `tune` searches."""

    trials: Count = 20
    """How many trials to end with, earlier and parallel ones included."""
    sampler: Literal["random", "tpe"] = "random"
    """`random` is the paper's search. `tpe` learns from earlier trials, and stops poor ones early."""
    storage: str | None = None
    """An Optuna storage URL, which shares a search between machines. Unset, it is a file beside the run."""
    space: SearchSpace = {}
    """For each setting to search, a list of values or `{ low = 0.1, high = 1.0, log = true }`. Empty: the method's."""
