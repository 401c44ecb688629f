"""Fitting a network over tokens."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from scipy.special import logit

from smartai.config import TrainSettings
from smartai.models.epochs.lightning import run_lightning
from smartai.models.networks.architectures import Network
from smartai.models.networks.convolution import Convolution, cpu_has_bfloat16
from smartai.models.networks.learner import Examples, Learner
from smartai.models.networks.plan import Plan, make_plan
from smartai.models.tokens.features import WORD_PREFIX
from smartai.models.tokens.model import TokenModel
from smartai.models.tokens.vectors import word_vectors
from smartai.training.job import Fit, Job
from smartai.training.splits import SELECTION, TRAINING

# Below this many weights in the convolution, converting to bfloat16 costs more than it saves.
_BFLOAT16_FROM = 200_000


def _initial_network(job: Job, plan: Plan, truth: Any) -> Network:
    torch.manual_seed(plan.seed)
    network = Network(plan.shape)
    state = network.state_dict()
    last = f"head.{len(network.head) - 1}."
    # Starting at the prevalence saves the first epoch from learning only that.
    state[last + "bias"].copy_(torch.from_numpy(logit(np.nanmean(truth, axis=0))))
    if job.start:
        shared = [label for label in job.labels if label in job.start.card.labels]
        ours, theirs = ([labels.index(label) for label in shared] for labels in (job.labels, job.start.card.labels))
        for name, trained in job.start.model.network.state_dict().items():
            if name.startswith(last):
                state[name][ours] = trained[theirs]
            elif plan.shape.arch == "logreg":
                state[name][: len(trained), ours] = trained[:, theirs]
            else:
                state[name][: len(trained)] = trained
    return network


def fit_network(
    job: Job,
    train: TrainSettings,
    resumable: bool = True,
    after_epoch: Callable[[int, float], None] | None = None,
) -> Fit:
    """The best epoch's model, and facts about its training."""
    data = job.data
    examples, selection = (
        Examples(
            data.sequences.take(rows),
            data.partial_lengths.take(rows),
            job.truth[rows],
            job.auxiliary[rows],
            job.weights[rows],
        )
        for rows in (job.rows(TRAINING), job.rows(SELECTION))
    )
    start = job.start.model.network.shape if job.start else None
    if train.vectors:
        known, vectors = word_vectors(train.vectors, [token.removeprefix(WORD_PREFIX) for token in data.tokens], 0.1)
        train = train.model_copy(update={"network": train.network.model_copy(update={"embedding": vectors.shape[1]})})
    plan = make_plan(train, len(data.tokens), len(job.labels), len(examples.truth), len(examples.sequences.ids), start)
    network = _initial_network(job, plan, examples.truth)
    if train.vectors:
        network.encoder.state_dict()["embedding"][known] = torch.from_numpy(vectors)
    convolution = network.encoder
    if isinstance(convolution, Convolution) and train.precision == "auto" and cpu_has_bfloat16():
        convolution.table_dtype = torch.bfloat16 if convolution.kernels.numel() >= _BFLOAT16_FROM else torch.float32
    learner = Learner(network, plan, examples, selection)
    facts = run_lightning(learner, train, job.cache, data.digest if resumable else None, after_epoch)
    facts |= data.facts | {"plan": asdict(plan), "parameters": sum(p.numel() for p in network.parameters())}
    facts["partial_charts"] = bool(examples.partial_lengths.lengths.any())
    best = learner.best.cpu()
    weights = (
        dict(zip(job.labels, best.encoder.state_dict()["embedding"].numpy().T, strict=True))
        if best.arch == "logreg"
        else {}
    )
    return Fit(TokenModel(job.labels, job.featurizer, data.tokens, train.max_tokens, best), facts, weights)
