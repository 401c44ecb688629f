"""What every Lightning module here shares: a repeatable order, and stopping by macro AUPRC."""

import numpy as np
import pytorch_lightning as pl
import torch
from torch import Tensor, nn

from smartai.metrics.ranking import macro_auprc
from smartai.models.networks.plan import Schedule
from smartai.schema import Array, Floats


def masked_loss(logits: Tensor, targets: Floats) -> Tensor:
    """NaN in `targets` is unknown."""
    truth = torch.as_tensor(targets, dtype=torch.float32, device=logits.device)
    known = ~truth.isnan()
    losses = nn.functional.binary_cross_entropy_with_logits(logits.float(), truth.nan_to_num(), reduction="none")
    return (losses * known).sum() / known.sum().clamp(min=1)


class Selecting(pl.LightningModule):
    """All that must survive a restart, or come back from other processes, is in the state dict."""

    history: Tensor

    def __init__(self, schedule: Schedule, rows: int) -> None:
        super().__init__()
        self.schedule, self._rows = schedule, rows
        # For each epoch: the selection split's macro AUPRC and log loss.
        self.register_buffer("history", torch.full((schedule.epochs, 2), torch.nan, dtype=torch.float32))

    @property
    def best_epoch(self) -> int:
        """The highest AUPRC, and among equals the lowest loss."""
        auprc, loss = self.history.cpu().numpy().T
        return int(np.lexsort((loss, -auprc))[0])

    def train_dataloader(self) -> range:
        """Step numbers. An epoch's order depends only on the seed, so a resumed run repeats it."""
        return range(-(-self._rows // self.schedule.batch_size))

    def on_train_epoch_start(self) -> None:
        self._order = np.random.default_rng([self.schedule.seed, self.current_epoch]).permutation(self._rows)
        self._random = np.random.default_rng([self.schedule.seed, self.current_epoch, self.global_rank + 1])
        torch.manual_seed(int(self._random.integers(1 << 62)))

    def rows_of(self, step: int) -> Array:
        rows = self._order[step * self.schedule.batch_size :][: self.schedule.batch_size]
        return rows[self.global_rank % len(rows) :: self.trainer.world_size]

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        nn.utils.clip_grad_norm_([p for group in optimizer.param_groups for p in group["params"]], 1.0, foreach=True)

    def selection_scores(self) -> tuple[Floats, Floats, Floats]:
        """The selection split's truth, scores and weights."""
        raise NotImplementedError

    def keep_as_best(self) -> None:
        raise NotImplementedError

    def select(self) -> tuple[float, float]:
        """Score the selection split, keep the weights if they are the best yet, and stop if patience has run out."""
        truth, scores, weights = self.selection_scores()
        loss = -np.nanmean(np.log(np.maximum(np.abs(1 - truth - scores), 1e-12)))
        auprc = macro_auprc(truth, scores, weights)
        self.history[self.current_epoch] = torch.tensor([auprc, loss])
        if self.best_epoch == self.current_epoch:
            self.keep_as_best()
        self.trainer.should_stop = self.current_epoch - self.best_epoch >= self.schedule.patience
        return auprc, float(loss)
