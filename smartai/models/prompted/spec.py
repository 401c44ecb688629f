"""Language models: prompted as they are, or first fine-tuned with LoRA."""

from dataclasses import dataclass

from smartai.config import Range
from smartai.config.training import Prompting
from smartai.models.base import SavedModel
from smartai.models.passages.defaults import ScheduleDefaults, base_or_default
from smartai.models.passages.model import PassageModel, StoredPassageModel
from smartai.models.prompted.answers import Prompted, prompted_splitter
from smartai.models.prompted.prompts import Prompter
from smartai.models.spec import EPOCH_OPTIONS, Fit, FitOptions, MethodSpec, Parameter
from smartai.models.training_data import TrainingData


@dataclass(frozen=True, kw_only=True)
class PromptSpec(MethodSpec):
    """Nothing is learnt, but the run has held-out scores, and so can be calibrated and compared."""

    reads = "passages"

    default_base: str = "Qwen/Qwen2.5-7B-Instruct"
    default_prompt: Prompting

    def fit(self, data: TrainingData, options: FitOptions) -> Fit:
        llm = options.llm
        prompter = Prompter.of_task(data.task, data.labels, llm, self.default_prompt)
        splitter = prompted_splitter(data.task, data.site, llm, options.chunk_tokens, options.train.clean_posts)
        judge = Prompted.open(base_or_default(options.train, self.default_base), prompter, llm)
        return Fit(PassageModel(data.labels, splitter, judge))

    def load(self, saved: SavedModel) -> PassageModel:
        stored = StoredPassageModel.read(saved)
        return stored.with_judge(Prompted.load(saved.folder, stored.judge_description, saved.llm))

    def defaults(self) -> dict[str, str]:
        return {"base": f"`{self.default_base}`", "prompt": f"`{self.default_prompt}`"}


@dataclass(frozen=True, kw_only=True)
class LoraSpec(PromptSpec):
    schedule: ScheduleDefaults

    def fit(self, data: TrainingData, options: FitOptions) -> Fit:
        from smartai.models.prompted.lora import fit_lora

        prompter = Prompter.of_task(data.task, data.labels, options.llm, self.default_prompt)
        base = base_or_default(options.train, self.default_base)
        (rank,) = self.candidates("rank", options.train)
        return fit_lora(data, options, self.schedule, base, prompter, rank)

    def defaults(self) -> dict[str, str]:
        return super().defaults() | self.schedule.described()


_OPTIONS = frozenset({"base", "clean_posts", "prompt", "cascade"})

SPECS = [
    LoraSpec(
        name="llm",
        summary="A language model fine-tuned with LoRA. It needs the extra `transformers`",
        options=_OPTIONS | EPOCH_OPTIONS,
        # It learns the guideline from its labels, and so need not be shown it.
        default_prompt="zero-shot",
        schedule=ScheduleDefaults(epochs=2, batch_size=8, learning_rate=3e-4, fewest_steps=100),
        parameters={"rank": Parameter("The rank of each adapter", (8,))},
        search_space={"learning_rate": Range(low=5e-5, high=1e-3, log=True), "rank": [4, 8, 16]},
    ),
    PromptSpec(
        name="prompt",
        summary="A language model as it is, local or on a server. It needs the extra `transformers` or `llm-server`",
        options=_OPTIONS | {"llm_model", "allow_host"},
        default_prompt="guideline",
    ),
]
