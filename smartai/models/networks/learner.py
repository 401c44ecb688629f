"""The Lightning module for networks over tokens, with auxiliary heads and averaged weights."""

import copy
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from smartai.models.epochs.early_stopping import Selecting, masked_loss
from smartai.models.networks.architectures import Network
from smartai.models.networks.plan import Plan
from smartai.models.tokens.encoding import partial_charts
from smartai.models.tokens.sequences import Sequences
from smartai.schema import Floats

_AVERAGE_EVERY = 4
_AVERAGED_EPOCHS = 2
_PARTIAL_SHARE = 0.5


class Examples(NamedTuple):
    """NaN in `truth` or `auxiliary` is unknown."""

    sequences: Sequences
    partial_lengths: Sequences
    truth: Floats
    auxiliary: Floats
    weights: Floats


class Learner(Selecting):
    def __init__(self, network: Network, plan: Plan, examples: Examples, selection: Examples) -> None:
        super().__init__(plan, len(examples.truth))
        self.network, self.plan, self.examples, self.selection = network, plan, examples, selection
        auxiliary_labels = examples.auxiliary.shape[1]
        self.auxiliary_head = nn.Linear(network.width, auxiliary_labels) if auxiliary_labels else None
        self.averaged = copy.deepcopy(network).requires_grad_(False)
        self.best = copy.deepcopy(network).requires_grad_(False)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        trained = [parameter for parameter in self.parameters() if parameter.requires_grad]
        return torch.optim.Adam(
            trained,
            self.plan.learning_rate,
            weight_decay=self.plan.weight_decay,
            fused=self.trainer.precision != "16-mixed",
        )

    def training_step(self, step: int) -> Tensor:
        rows = self.rows_of(step)
        batch = self.examples.sequences.take(rows)
        batch = partial_charts(batch, self.examples.partial_lengths.take(rows), _PARTIAL_SHARE, self._random)
        if self.plan.token_dropout:
            batch = batch.where(self._random.random(len(batch.ids), np.float32) >= self.plan.token_dropout)
        features = self.network.features(batch)
        loss = masked_loss(self.network.head(features), self.examples.truth[rows])
        if self.auxiliary_head is not None:
            weight = self.plan.primary_weight
            loss = weight * loss + (1 - weight) * masked_loss(
                self.auxiliary_head(features), self.examples.auxiliary[rows]
            )
        return loss

    def _average(self, share: float) -> None:
        with torch.no_grad():
            torch._foreach_lerp_(list(self.averaged.parameters()), list(self.network.parameters()), share)

    def on_train_batch_end(self, *_: object) -> None:
        if self.plan.average_weights and self.global_step % _AVERAGE_EVERY == 0:
            # The mean looks back over a third of the steps so far, up to a few epochs.
            span = min(self.global_step / 3, _AVERAGED_EPOCHS * self.trainer.num_training_batches)
            self._average(min(1.0, _AVERAGE_EVERY / span))

    def selection_scores(self) -> tuple[Floats, Floats, Floats]:
        if not self.plan.average_weights or self.global_step < _AVERAGE_EVERY:
            self._average(1.0)
        return (
            self.selection.truth,
            self.averaged.for_scoring().scores(self.selection.sequences),
            self.selection.weights,
        )

    def keep_as_best(self) -> None:
        self.best.load_state_dict(self.averaged.state_dict())
