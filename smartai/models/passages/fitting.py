"""Fitting the LSTMs and the encoders."""

import numpy as np
import torch
from scipy.special import logit

from smartai.config import TrainSettings
from smartai.models.epochs.lightning import choose_hardware
from smartai.models.passages.defaults import RecurrentSizes, ScheduleDefaults
from smartai.models.passages.encoder import Encoder
from smartai.models.passages.examples import chunk_splitter, passage_examples, shared_words
from smartai.models.passages.fine_tuner import FineTuner, SetFitTuner
from smartai.models.passages.model import PassageModel
from smartai.models.passages.pooling import PooledNetwork
from smartai.models.passages.recurrent import Recurrent
from smartai.models.spec import Fit, FitOptions
from smartai.models.tokens.vectors import word_vectors
from smartai.models.training_data import TrainingData

# The standard deviation of a new embedding, which given vectors are scaled to.
_EMBEDDING_SCALE = 0.1


def _start_at_prevalence(network: PooledNetwork, data: TrainingData) -> None:
    network.head.bias.data.copy_(torch.from_numpy(logit(np.nanmean(data.training.truth, axis=0))))


def _new_recurrent(
    words: list[str], labels: int, sizes: RecurrentSizes, spells_words: bool, train: TrainSettings
) -> Recurrent:
    sizes = sizes._replace(**train.network.model_dump(include=set(sizes._fields), exclude_none=True))
    if train.vectors:
        known, vectors = word_vectors(train.vectors, words, _EMBEDDING_SCALE)
        sizes = sizes._replace(embedding=vectors.shape[1])
    network = Recurrent(
        words,
        labels=labels,
        embedding=sizes.embedding,
        hidden=sizes.hidden,
        dropout=sizes.dropout,
        pooling=train.pooling,
        characters=spells_words,
    )
    if train.vectors:
        network.embedding.weight.data[known] = torch.from_numpy(vectors)
    return network


def fit_recurrent(
    data: TrainingData, options: FitOptions, defaults: ScheduleDefaults, sizes: RecurrentSizes, spells_words: bool
) -> Fit:
    train = options.train
    torch.manual_seed(train.seed)
    splitter = chunk_splitter(data, options)
    examples = passage_examples(data, splitter)
    words = shared_words(examples.training, train.min_patients)
    network = _new_recurrent(words, len(data.labels), sizes, spells_words, train)
    _start_at_prevalence(network, data)
    model = PassageModel(data.labels, splitter, network)
    return FineTuner(network, network, examples, defaults, train).fit(model, data, options, choose_hardware(train))


def fit_encoder(
    data: TrainingData, options: FitOptions, defaults: ScheduleDefaults, base: str, dropout: float, contrastive: bool
) -> Fit:
    train = options.train
    torch.manual_seed(train.seed)
    splitter = chunk_splitter(data, options)
    examples = passage_examples(data, splitter)
    network = Encoder(
        base,
        labels=len(data.labels),
        pooling="mean" if contrastive else train.pooling,
        dropout=dropout if train.network.dropout is None else train.network.dropout,
    )
    _start_at_prevalence(network, data)
    model = PassageModel(data.labels, splitter, network)
    tuner_class = SetFitTuner if contrastive else FineTuner
    tuner = tuner_class(network, network, examples, defaults, train)
    return tuner.fit(model, data, options, choose_hardware(train, bfloat16_on_cpu=True))
