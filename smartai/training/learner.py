"""The Lightning module: masked loss, averaged weights, and selection by macro AUPRC."""

import copy
from typing import NamedTuple

import numpy as np
import pytorch_lightning as pl
import torch
from torch import Tensor, nn

from smartai.metrics.ranking import macro_auprc
from smartai.models.networks import Network
from smartai.models.sequences import Sequences
from smartai.schema import Floats
from smartai.training.plan import Plan

_AVERAGE_EVERY = 4
_AVERAGED_EPOCHS = 2


class Examples(NamedTuple):
    """NaN in `truth` or `auxiliary` is unknown."""

    sequences: Sequences
    truth: Floats
    auxiliary: Floats
    weights: Floats


def masked_loss(logits: Tensor, targets: Tensor) -> Tensor:
    known = ~targets.isnan()
    losses = nn.functional.binary_cross_entropy_with_logits(logits.float(), targets.nan_to_num(), reduction="none")
    return (losses * known).sum() / known.sum().clamp(min=1)


class Learner(pl.LightningModule):
    """All that must survive a restart, or come back from other processes, is in the state dict."""

    history: Tensor

    def __init__(self, network: Network, plan: Plan, examples: Examples, selection: Examples) -> None:
        super().__init__()
        self.network, self.plan, self.examples, self.selection = network, plan, examples, selection
        auxiliary_labels = examples.auxiliary.shape[1]
        self.auxiliary_head = nn.Linear(network.width, auxiliary_labels) if auxiliary_labels else None
        self.averaged = copy.deepcopy(network).requires_grad_(False)
        self.best = copy.deepcopy(network).requires_grad_(False)
        # For each epoch: the selection split's macro AUPRC and log loss.
        self.register_buffer("history", torch.full((plan.epochs, 2), torch.nan, dtype=torch.float32))

    @property
    def best_epoch(self) -> int:
        """The highest AUPRC, and among equals the lowest loss."""
        auprc, loss = self.history.cpu().numpy().T
        return int(np.lexsort((loss, -auprc))[0])

    def train_dataloader(self) -> range:
        """Step numbers. An epoch's order depends only on the seed, so a resumed run repeats it."""
        return range(-(-len(self.examples.truth) // self.plan.batch_size))

    def configure_optimizers(self) -> torch.optim.Optimizer:
        trained = [parameter for parameter in self.parameters() if parameter.requires_grad]
        return torch.optim.Adam(
            trained,
            self.plan.learning_rate,
            weight_decay=self.plan.weight_decay,
            fused=self.trainer.precision != "16-mixed",
        )

    def on_train_epoch_start(self) -> None:
        self._order = np.random.default_rng([self.plan.seed, self.current_epoch]).permutation(len(self.examples.truth))
        self._random = np.random.default_rng([self.plan.seed, self.current_epoch, self.global_rank + 1])
        torch.manual_seed(int(self._random.integers(1 << 62)))

    def training_step(self, step: int) -> Tensor:
        rows = self._order[step * self.plan.batch_size :][: self.plan.batch_size]
        rows = rows[self.global_rank % len(rows) :: self.trainer.world_size]
        batch = self.examples.sequences.take(rows)
        if self.plan.token_dropout:
            batch = batch.where(self._random.random(len(batch.ids), np.float32) >= self.plan.token_dropout)
        features = self.network.features(batch)

        def loss_of(head: nn.Module, targets: Floats) -> Tensor:
            return masked_loss(head(features), torch.as_tensor(targets[rows], dtype=torch.float32, device=self.device))

        loss = loss_of(self.network.head, self.examples.truth)
        if self.auxiliary_head is not None:
            weight = self.plan.primary_weight
            loss = weight * loss + (1 - weight) * loss_of(self.auxiliary_head, self.examples.auxiliary)
        return loss

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], 1.0, foreach=True)

    def _average(self, share: float) -> None:
        with torch.no_grad():
            torch._foreach_lerp_(list(self.averaged.parameters()), list(self.network.parameters()), share)

    def on_train_batch_end(self, *_: object) -> None:
        if self.plan.average_weights and self.global_step % _AVERAGE_EVERY == 0:
            # The mean looks back over a third of the steps so far, up to a few epochs.
            span = min(self.global_step / 3, _AVERAGED_EPOCHS * self.trainer.num_training_batches)
            self._average(min(1.0, _AVERAGE_EVERY / span))

    def select(self) -> tuple[float, float]:
        """Score the selection split, keep the weights if they are the best yet, and stop if patience has run out."""
        if not self.plan.average_weights or self.global_step < _AVERAGE_EVERY:
            self._average(1.0)
        truth, weights = self.selection.truth, self.selection.weights
        scores = self.averaged.for_scoring().scores(self.selection.sequences)
        loss = -np.nanmean(np.log(np.maximum(np.abs(1 - truth - scores), 1e-12)))
        auprc = macro_auprc(truth, scores, weights)
        self.history[self.current_epoch] = torch.tensor([auprc, loss])
        if self.best_epoch == self.current_epoch:
            self.best.load_state_dict(self.averaged.state_dict())
        self.trainer.should_stop = self.current_epoch - self.best_epoch >= self.plan.patience
        return auprc, float(loss)
