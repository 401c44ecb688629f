"""The methods that read passages: two LSTMs, and two ways to fine-tune a pretrained encoder."""

from dataclasses import dataclass

from smartai.config import Range
from smartai.models.base import SavedModel
from smartai.models.passages.defaults import RecurrentSizes, ScheduleDefaults, base_or_default
from smartai.models.passages.model import PassageModel, StoredPassageModel
from smartai.models.spec import EPOCH_OPTIONS, Fit, FitOptions, MethodSpec
from smartai.models.training_data import TrainingData


@dataclass(frozen=True, kw_only=True)
class RecurrentSpec(MethodSpec):
    reads = "passages"

    schedule: ScheduleDefaults
    sizes: RecurrentSizes
    spells_words: bool

    def fit(self, data: TrainingData, options: FitOptions) -> Fit:
        from smartai.models.passages.fitting import fit_recurrent

        return fit_recurrent(data, options, self.schedule, self.sizes, self.spells_words)

    def load(self, saved: SavedModel) -> PassageModel:
        from smartai.models.passages.recurrent import Recurrent

        stored = StoredPassageModel.read(saved)
        return stored.with_judge(Recurrent.load(saved.folder, stored.judge_description))

    def defaults(self) -> dict[str, str]:
        return self.schedule.described() | {name: f"{size:g}" for name, size in self.sizes._asdict().items()}


@dataclass(frozen=True, kw_only=True)
class EncoderSpec(MethodSpec):
    """A `contrastive` one is tuned as SetFit is, and always pools by the mean."""

    reads = "passages"

    default_base: str
    schedule: ScheduleDefaults
    contrastive: bool
    dropout: float = 0.1

    def fit(self, data: TrainingData, options: FitOptions) -> Fit:
        from smartai.models.passages.fitting import fit_encoder

        base = base_or_default(options.train, self.default_base)
        return fit_encoder(data, options, self.schedule, base, self.dropout, self.contrastive)

    def load(self, saved: SavedModel) -> PassageModel:
        from smartai.models.passages.encoder import Encoder

        stored = StoredPassageModel.read(saved)
        return stored.with_judge(Encoder.load(saved.folder, stored.judge_description))

    def defaults(self) -> dict[str, str]:
        return {"base": f"`{self.default_base}`", "dropout": f"{self.dropout:g}"} | self.schedule.described()


def _lstm(name: str, summary: str, spells_words: bool) -> RecurrentSpec:
    return RecurrentSpec(
        name=name,
        summary=summary,
        options=EPOCH_OPTIONS | {"clean_posts", "min_patients", "vectors", "pooling", "embedding", "hidden", "dropout"},
        schedule=ScheduleDefaults(epochs=8, batch_size=32, learning_rate=3e-3, fewest_steps=300),
        sizes=RecurrentSizes(embedding=100, hidden=100, dropout=0.3),
        spells_words=spells_words,
        search_space={
            "learning_rate": Range(low=5e-4, high=1e-2, log=True),
            "dropout": Range(low=0.0, high=0.5),
            "hidden": [50, 100, 200],
        },
    )


SPECS = [
    _lstm("bilstm", "A bidirectional LSTM over words", spells_words=False),
    _lstm("char-lstm", "That LSTM, which also spells each word with a small CNN", spells_words=True),
    EncoderSpec(
        name="encoder",
        summary="A fine-tuned Hugging Face encoder. It needs the extra `transformers`",
        options=EPOCH_OPTIONS | {"clean_posts", "base", "pooling", "dropout"},
        default_base="thomas-sounack/BioClinical-ModernBERT-base",
        schedule=ScheduleDefaults(epochs=4, batch_size=16, learning_rate=5e-5, fewest_steps=200),
        contrastive=False,
        search_space={"learning_rate": Range(low=1e-5, high=1e-4, log=True), "batch_size": [8, 16, 32]},
    ),
    EncoderSpec(
        name="setfit",
        summary="Contrastive tuning and a logistic head, for few examples. It needs the extra `transformers`",
        options=EPOCH_OPTIONS | {"clean_posts", "base"},
        default_base="sentence-transformers/all-mpnet-base-v2",
        schedule=ScheduleDefaults(epochs=1, batch_size=16, learning_rate=2e-5, fewest_steps=60),
        contrastive=True,
        search_space={"learning_rate": Range(low=5e-6, high=1e-4, log=True), "batch_size": [8, 16, 32]},
    ),
]
