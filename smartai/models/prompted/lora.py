"""Fine-tuning a language model's Yes and No with low-rank adapters."""

import torch
from torch import Tensor

from smartai.config import TrainSettings
from smartai.errors import InputError
from smartai.models.epochs.lightning import choose_hardware
from smartai.models.passages.defaults import ScheduleDefaults
from smartai.models.passages.examples import PassageExamples, passage_examples
from smartai.models.passages.fine_tuner import FineTuner
from smartai.models.passages.model import PassageModel
from smartai.models.prompted.answers import Prompted, is_url, prompted_splitter
from smartai.models.prompted.local import LocalModel
from smartai.models.prompted.prompts import Prompter
from smartai.models.spec import Fit, FitOptions
from smartai.models.training_data import TrainingData


class LoraTuner(FineTuner):
    def __init__(
        self,
        network: LocalModel,
        judge: Prompted,
        examples: PassageExamples,
        defaults: ScheduleDefaults,
        train: TrainSettings,
    ) -> None:
        super().__init__(network, judge, examples, defaults, train)
        self._prompter = judge.prompter

    def logits(self, texts: list[str]) -> Tensor:
        conversations = [conversation for text in texts for conversation in self._prompter.conversations(text)]
        logits: Tensor = self.network(conversations)
        return logits.reshape(len(texts), -1)


def fit_lora(
    data: TrainingData, options: FitOptions, defaults: ScheduleDefaults, base: str, prompter: Prompter, rank: float
) -> Fit:
    if is_url(base):
        raise InputError("A server cannot be fine-tuned. Name a model or its folder, or use --arch prompt.")
    if not isinstance(rank, int) or rank < 1:
        raise InputError("train.parameters: rank must be a whole number, 1 or more.")
    train = options.train
    torch.manual_seed(train.seed)
    splitter = prompted_splitter(data.task, data.site, options.llm, options.chunk_tokens, train.clean_posts)
    network = LocalModel(base)
    examples = passage_examples(data, splitter)
    network.add_adapter(rank)
    # Answers change with every step, so none may be kept.
    judge = Prompted(network, prompter, cache=None, asks_why=options.llm.reasons)
    tuner = LoraTuner(network, judge, examples, defaults, train)
    model = PassageModel(data.labels, splitter, judge)
    return tuner.fit(model, data, options, choose_hardware(train, bfloat16_on_cpu=True))
