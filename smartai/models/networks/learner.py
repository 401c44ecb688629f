"""The Lightning module for networks over tokens, with auxiliary heads and averaged weights."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel

from smartai.models.epochs.early_stopping import EarlyStoppingModule, Predictions, masked_loss
from smartai.models.networks.architectures import Network
from smartai.models.networks.plan import Plan
from smartai.models.tokens.partial_charts import cut_some_short
from smartai.models.tokens.sequences import Sequences
from smartai.models.training_data import Split

_STEPS_BETWEEN_AVERAGES = 4
_AVERAGED_EPOCHS = 2
_PARTIAL_SHARE = 0.5


class Examples(NamedTuple):
    """A split, with its rows' tokens."""

    sequences: Sequences
    partial_lengths: Sequences
    split: Split


@dataclass(frozen=True)
class _RecentMean:
    """How `AveragedModel` takes in new weights. The mean looks back over a third of the steps, up to `most_steps`."""

    most_steps: int

    @torch.no_grad()
    def __call__(self, averages: Sequence[Tensor], weights: Sequence[Tensor], updates_so_far: Tensor | int) -> None:
        steps = (int(updates_so_far) + 1) * _STEPS_BETWEEN_AVERAGES
        share = min(1.0, _STEPS_BETWEEN_AVERAGES / min(steps / 3, self.most_steps))
        for average, weight in zip(averages, weights, strict=True):
            average.lerp_(weight, share)


class Learner(EarlyStoppingModule):
    network: Network

    def __init__(self, network: Network, plan: Plan, training: Examples, selection: Examples) -> None:
        super().__init__(plan, len(training.split.rows))
        self.network = network
        self.plan = plan
        self.training_examples = training
        self.selection_examples = selection
        auxiliary_labels = training.split.auxiliary.shape[1]
        self.auxiliary_head = nn.Linear(network.width, auxiliary_labels) if auxiliary_labels else None
        recent_mean = _RecentMean(_AVERAGED_EPOCHS * self.steps_per_epoch)
        self.averaged = AveragedModel(network, multi_avg_fn=recent_mean).requires_grad_(False)
        self.best = copy.deepcopy(network).requires_grad_(False)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(
            [parameter for parameter in self.parameters() if parameter.requires_grad],
            self.plan.learning_rate,
            weight_decay=self.plan.weight_decay,
            fused=self.can_fuse_optimizer,
        )

    def on_train_epoch_start(self) -> None:
        super().on_train_epoch_start()
        self.network.train()  # scoring the selection split may have turned dropout off

    def training_step(self, step: int) -> Tensor:
        sequences, partial_lengths, split = self.training_examples
        rows = self.rows_of(step)
        batch = cut_some_short(sequences.take(rows), partial_lengths.take(rows), _PARTIAL_SHARE, self.random)
        if self.plan.token_dropout:
            batch = batch.where(self.random.random(len(batch.ids), np.float32) >= self.plan.token_dropout)
        features = self.network.features(batch)
        loss = masked_loss(self.network.head(features), split.truth[rows])
        if self.auxiliary_head is None:
            return loss
        auxiliary_loss = masked_loss(self.auxiliary_head(features), split.auxiliary[rows])
        return self.plan.primary_weight * loss + (1 - self.plan.primary_weight) * auxiliary_loss

    def on_train_batch_end(self, *_: object) -> None:
        if self.plan.average_weights and self.global_step % _STEPS_BETWEEN_AVERAGES == 0:
            self.averaged.update_parameters(self.network)

    @property
    def _candidate(self) -> Network:
        """The averaged weights once there are any, and otherwise the latest."""
        return cast(Network, self.averaged.module) if self.averaged.n_averaged else self.network

    def selection_predictions(self) -> Predictions:
        selection = self.selection_examples
        scores = self._candidate.for_scoring().scores(selection.sequences)
        return Predictions(selection.split.truth, scores, selection.split.weights)

    def keep_as_best(self) -> None:
        self.best.load_state_dict(self._candidate.state_dict())
