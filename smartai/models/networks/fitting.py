"""Fitting a network over tokens."""

from dataclasses import replace

import numpy as np
import torch
from scipy.special import logit

from smartai.models.epochs.lightning import choose_hardware, cpu_has_bfloat16, run_lightning
from smartai.models.networks.architectures import Network
from smartai.models.networks.convolution import Convolution
from smartai.models.networks.learner import Examples, Learner
from smartai.models.networks.plan import NetworkDefaults, Shape, choose_shape, make_plan
from smartai.models.networks.predictor import NetworkPredictor
from smartai.models.spec import Fit, FitOptions
from smartai.models.tokens.features import WORD_PREFIX
from smartai.models.tokens.model import TokenModel
from smartai.models.tokens.vectors import word_vectors
from smartai.models.training_data import Split, TrainingData

# Below this many weights in the convolution, converting to bfloat16 costs more than it saves.
_BFLOAT16_FROM = 200_000
# The standard deviation of a new embedding, which given vectors are scaled to.
_EMBEDDING_SCALE = 0.1


def _examples(data: TrainingData, split: Split) -> Examples:
    return Examples(data.tokens.sequences.take(split.rows), data.tokens.partial_lengths.take(split.rows), split)


def _new_network(shape: Shape, data: TrainingData, seed: int) -> Network:
    torch.manual_seed(seed)
    network = Network(shape)
    # Starting at the prevalence saves the first epoch from learning only that.
    prevalence = np.nanmean(data.training.truth, axis=0)
    network.state_dict()[f"{network.output_layer}.bias"].copy_(torch.from_numpy(logit(prevalence)))
    return network


def _fine_tuned_from(start: TokenModel, data: TrainingData, seed: int, is_linear: bool) -> Network:
    """A copy of the starting network, with room for the new site's tokens and labels."""
    assert isinstance(start.predictor, NetworkPredictor)
    trained = start.predictor.network
    shape = replace(trained.shape, vocabulary_size=len(data.tokens.names), labels=len(data.labels))
    network = _new_network(shape, data, seed)
    shared = [label for label in data.labels if label in start.labels]
    ours = [data.labels.index(label) for label in shared]
    theirs = [start.labels.index(label) for label in shared]
    state = network.state_dict()
    for name, weights in trained.state_dict().items():
        if name.startswith(f"{network.output_layer}."):
            state[name][ours] = weights[theirs]
        elif is_linear:
            state[name][: len(weights), ours] = weights[:, theirs]
        else:
            # New tokens come after the old ones, and keep their random embeddings.
            state[name][: len(weights)] = weights
    return network


def _initial_network(
    name: str, defaults: NetworkDefaults, data: TrainingData, options: FitOptions, tokens: int
) -> Network:
    train = options.train
    if data.start:
        return _fine_tuned_from(data.start, data, train.seed, defaults.is_linear)
    shape = choose_shape(Shape(name, len(data.tokens.names), len(data.labels)), defaults, train, tokens)
    if not train.vectors:
        return _new_network(shape, data, train.seed)
    words = [token.removeprefix(WORD_PREFIX) for token in data.tokens.names]
    known, vectors = word_vectors(train.vectors, words, _EMBEDDING_SCALE)
    network = _new_network(replace(shape, embedding=vectors.shape[1]), data, train.seed)
    network.encoder.state_dict()["embedding"][known] = torch.from_numpy(vectors)
    return network


def fit_network(name: str, defaults: NetworkDefaults, data: TrainingData, options: FitOptions) -> Fit:
    """The best epoch's model."""
    train = options.train
    training = _examples(data, data.training)
    tokens = len(training.sequences.ids)
    network = _initial_network(name, defaults, data, options, tokens)
    encoder = network.encoder
    may_use_bfloat16 = train.precision == "auto" and cpu_has_bfloat16()
    if may_use_bfloat16 and isinstance(encoder, Convolution) and encoder.kernels.numel() >= _BFLOAT16_FROM:
        encoder.table_dtype = torch.bfloat16

    plan = make_plan(network.shape, defaults, train, len(data.training.rows), tokens)
    learner = Learner(network, plan, training, _examples(data, data.selection))
    facts = run_lightning(learner, data, options, choose_hardware(train, every_gpu=True))
    facts = facts.model_copy(update={"partial_charts": bool(training.partial_lengths.lengths.any())})

    best = learner.best.cpu()
    token_weights = {}
    if defaults.is_linear:
        token_weights = dict(zip(data.labels, best.encoder.state_dict()["embedding"].numpy().T, strict=True))
    return Fit(data.token_model(NetworkPredictor(best)), facts, token_weights)
