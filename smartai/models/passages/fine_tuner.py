"""Lightning modules for models of passages. An encounter's label is learnt through its highest passage."""

from itertools import pairwise

import numpy as np
import torch
from pytorch_lightning.utilities.types import OptimizerLRSchedulerConfig
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn

from smartai.config import TrainSettings
from smartai.models.epochs.early_stopping import EarlyStoppingModule, Predictions, masked_loss
from smartai.models.epochs.lightning import Hardware, run_lightning
from smartai.models.passages.defaults import ScheduleDefaults
from smartai.models.passages.examples import PassageExamples
from smartai.models.passages.judge import Judge
from smartai.models.passages.model import PassageModel
from smartai.models.passages.pooling import PooledNetwork, groups_by_length
from smartai.models.spec import Fit, FitOptions
from smartai.models.training_data import TrainingData
from smartai.schema import Array, Floats

# The share of the steps over which the learning rate rises. It then falls to nothing.
_WARM_UP = 0.06
# New layers on top of pretrained ones need larger steps.
_NEW_LAYERS_RATE = 1e-3


class FineTuner(EarlyStoppingModule):
    """`network` holds the weights, and `judge` scores with them."""

    balanced_sampling = False

    def __init__(
        self,
        network: nn.Module,
        judge: Judge,
        examples: PassageExamples,
        defaults: ScheduleDefaults,
        train: TrainSettings,
    ) -> None:
        rows = len(examples.training.truth)
        super().__init__(defaults.schedule(train, rows), rows)
        self.network = network
        self.examples = examples
        # Only the method, since a judge that is a module would be saved in each checkpoint a second time.
        self._judge = judge.judge
        self._trained = {name: value for name, value in network.named_parameters() if value.requires_grad}
        copies = (nn.Parameter(value.detach().clone(), requires_grad=False) for value in self._trained.values())
        self.best = nn.ParameterList(copies)
        self.strict_loading = False

    def fit(self, model: PassageModel, data: TrainingData, options: FitOptions, hardware: Hardware) -> Fit:
        """Train the network, which `model` scores with, and leave it at its best epoch."""
        facts = run_lightning(self, data, options, hardware, reads_by=model.extractor.fingerprint)
        for kept, value in zip(self.best, self._trained.values(), strict=True):
            value.data.copy_(kept)
        own_facts = {"leaking_notes": self.examples.leaking_notes, "balanced_sampling": self.balanced_sampling}
        return Fit(model, facts.model_copy(update=own_facts))

    def on_save_checkpoint(self, checkpoint: dict[str, dict[str, Tensor]]) -> None:
        """Frozen weights, which may be many gigabytes, are loaded from the base model again."""
        for name, _ in self.network.named_parameters(remove_duplicate=False):
            if name not in self._trained:
                checkpoint["state_dict"].pop(f"network.{name}", None)

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        rate = self.schedule.learning_rate
        pretrained = [value for name, value in self._trained.items() if name.startswith("body.")]
        new = [value for name, value in self._trained.items() if not name.startswith("body.")]
        groups = [{"params": pretrained, "lr": rate}, {"params": new, "lr": max(rate, _NEW_LAYERS_RATE)}]
        optimizer = torch.optim.AdamW(
            [group for group in groups if group["params"]],
            weight_decay=self.schedule.weight_decay,
            fused=self.can_fuse_optimizer,
        )
        steps = self.schedule.epochs * self.steps_per_epoch

        def share_of_rate(step: int) -> float:
            rising = (step + 1) / (_WARM_UP * steps)
            falling = (steps - step) / ((1 - _WARM_UP) * steps)
            return min(1.0, rising, falling)

        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, share_of_rate)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}

    def highest_passages(self, rows: Array) -> Array:
        """By training encounter and label, the passage that scores highest. Only it has a gradient."""
        training = self.examples.training
        passages = training.passages.take(rows)
        only_or_first = passages.ids[passages.bounds[:-1]]
        highest = np.repeat(only_or_first[:, None], training.truth.shape[1], axis=1)
        with_several = np.flatnonzero(passages.lengths > 1)
        if len(with_several):
            ids, bounds = passages.take(with_several)
            logits = np.nan_to_num(self._judge(training.at(ids)).logits, nan=-np.inf)
            highest[with_several] = [ids[start + logits[start:end].argmax(axis=0)] for start, end in pairwise(bounds)]
        return highest

    def logits(self, texts: list[str]) -> Tensor:
        logits: Tensor = self.network(texts)
        return logits

    def training_step(self, step: int) -> Tensor:
        training = self.examples.training
        rows = self.rows_of(step)
        highest = self.highest_passages(rows)
        distinct, position = np.unique(highest, return_inverse=True)
        self.network.train()
        logits = self.logits(training.at(distinct))
        chosen = torch.as_tensor(position.reshape(highest.shape), device=logits.device)
        return masked_loss(logits.gather(0, chosen), training.truth[rows])

    def selection_predictions(self) -> Predictions:
        selection = self.examples.selection
        ids, bounds = selection.passages
        logits = np.fmax.reduceat(self._judge(selection.at(ids)).logits, bounds[:-1])
        return Predictions(selection.truth, expit(logits), selection.weights)

    def keep_as_best(self) -> None:
        for kept, value in zip(self.best, self._trained.values(), strict=True):
            kept.data.copy_(value)


class SetFitTuner(FineTuner):
    """Draws encounters with the same labels together, and then fits a logistic head on their vectors."""

    network: PooledNetwork
    balanced_sampling = True

    def _vectors(self, texts: list[str]) -> Tensor:
        """A passage that outruns the encoder is represented by its first piece."""
        states = self.network.states(texts)
        return self.network.pooled(states).vectors[np.searchsorted(states.passage, np.arange(len(texts)))]

    def training_step(self, step: int) -> Tensor:
        training = self.examples.training
        is_case = training.truth == 1
        # Rare sets of labels are drawn as often as common ones.
        _, label_set, sizes = np.unique(is_case, axis=0, return_inverse=True, return_counts=True)
        rows = self.random.choice(len(label_set), self.schedule.batch_size, p=1 / sizes[label_set] / len(sizes))
        first_label = is_case[rows].argmax(axis=1)
        passages = self.highest_passages(rows)[np.arange(len(rows)), first_label]
        self.network.train()
        vectors = nn.functional.normalize(self._vectors(training.at(passages)).float())
        same_labels = torch.as_tensor(label_set[rows, None] == label_set[rows], device=vectors.device)
        return nn.functional.mse_loss((vectors @ vectors.T).float(), same_labels.float())

    def _embedded(self, texts: list[str]) -> Floats:
        self.network.eval()
        vectors = np.zeros((len(texts), self.network.head.in_features))
        for group in groups_by_length(texts):
            vectors[group] = self._vectors([texts[i] for i in group]).cpu().numpy()
        return vectors

    @torch.no_grad()
    def _fit_head(self) -> None:
        truth = self.examples.training.truth
        distinct, position = np.unique(self.highest_passages(np.arange(len(truth))), return_inverse=True)
        vectors = self._embedded(self.examples.training.at(distinct))
        # At a length of about 1, the same penalty suits every encoder.
        scale = np.linalg.norm(vectors, axis=1).mean()
        head = self.network.head
        for label, rows in enumerate(position.reshape(truth.shape).T):
            known = ~np.isnan(truth[:, label])
            fitted = LogisticRegression(C=10, max_iter=1000).fit(vectors[rows[known]] / scale, truth[known, label])
            head.weight[label] = torch.from_numpy(fitted.coef_[0] / scale)
            head.bias[label] = float(fitted.intercept_[0])

    def selection_predictions(self) -> Predictions:
        self._fit_head()
        return super().selection_predictions()
