"""What every Lightning module here shares: a repeatable order, and stopping early by macro AUPRC."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
import pytorch_lightning as pl
import torch
from torch import Tensor, nn

from smartai.metrics.ranking import macro_auprc
from smartai.models.epochs.schedule import Schedule
from smartai.schema import Array, Floats

_LARGEST_GRADIENT_NORM = 1.0


def masked_loss(logits: Tensor, targets: Floats) -> Tensor:
    """The mean binary cross-entropy over the targets that are known, which are those that are not NaN."""
    truth = torch.as_tensor(targets, dtype=torch.float32, device=logits.device)
    known = ~truth.isnan()
    losses = nn.functional.binary_cross_entropy_with_logits(logits.float(), truth.nan_to_num(), reduction="none")
    return (losses * known).sum() / known.sum().clamp(min=1)


class Predictions(NamedTuple):
    truth: Floats
    scores: Floats
    weights: Floats


class EpochResult(NamedTuple):
    """On the selection split."""

    auprc: float
    log_loss: float


class EarlyStoppingModule(pl.LightningModule, ABC):
    """All that must survive a restart, or come back from other processes, is in the state dict."""

    network: nn.Module
    # An `EpochResult` for each epoch, NaN for those that have not run.
    history: Tensor

    def __init__(self, schedule: Schedule, rows: int) -> None:
        super().__init__()
        self.schedule = schedule
        self._rows = rows
        self.register_buffer("history", torch.full((schedule.epochs, 2), torch.nan, dtype=torch.float32))

    @abstractmethod
    def selection_predictions(self) -> Predictions: ...

    @abstractmethod
    def keep_as_best(self) -> None: ...

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self._rows / self.schedule.batch_size)

    @property
    def best_epoch(self) -> int:
        """The highest AUPRC, and among equals the lowest loss."""
        auprc, loss = self.history.cpu().numpy().T
        return int(np.lexsort((loss, -auprc))[0])

    @property
    def can_fuse_optimizer(self) -> bool:
        """Lightning's scaler for 16-bit gradients cannot clip those of a fused optimizer."""
        return self.trainer.precision != "16-mixed"

    def train_dataloader(self) -> range:
        """Step numbers, which `rows_of` turns into rows."""
        return range(self.steps_per_epoch)

    def on_train_epoch_start(self) -> None:
        """An epoch's order and noise depend only on the seed, so a resumed run repeats them."""
        seed = self.schedule.seed
        self._order = np.random.default_rng([seed, self.current_epoch]).permutation(self._rows)
        self.random = np.random.default_rng([seed, self.current_epoch, self.global_rank + 1])
        torch.manual_seed(int(self.random.integers(1 << 62)))

    def rows_of(self, step: int) -> Array:
        """This process's share of a step's rows. Each gets at least one, so that none waits for another's gradient."""
        size = self.schedule.batch_size
        rows = self._order[step * size : (step + 1) * size]
        return rows[self.global_rank % len(rows) :: self.trainer.world_size]

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        trained = [parameter for group in optimizer.param_groups for parameter in group["params"]]
        nn.utils.clip_grad_norm_(trained, _LARGEST_GRADIENT_NORM, foreach=True)

    def end_epoch(self) -> EpochResult:
        """Score the selection split, keep the weights if they are the best yet, and stop if patience has run out."""
        truth, scores, weights = self.selection_predictions()
        chance_of_truth = np.abs(1 - truth - scores)
        log_loss = -np.nanmean(np.log(np.maximum(chance_of_truth, 1e-12)))
        result = EpochResult(macro_auprc(truth, scores, weights), float(log_loss))
        self.history[self.current_epoch] = torch.tensor(result)
        if self.best_epoch == self.current_epoch:
            self.keep_as_best()
        self.trainer.should_stop = self.current_epoch - self.best_epoch >= self.schedule.patience
        return result
