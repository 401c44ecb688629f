"""Lightning modules for models of passages. An encounter's label is learnt through its highest passage."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn

from smartai.models.epochs.early_stopping import Selecting, masked_loss
from smartai.models.networks.plan import Schedule
from smartai.models.passages.model import Judge
from smartai.models.passages.pooling import PooledNetwork, by_length
from smartai.models.tokens.sequences import Sequences
from smartai.schema import Array, Floats

_WARM_UP = 0.06
# New layers on top of pretrained ones need larger steps.
_NEW_LAYERS_RATE = 1e-3


class Texts(NamedTuple):
    """`passages` has, for each encounter, positions in the Arrow array `texts`."""

    texts: Any
    passages: Sequences
    truth: Floats
    weights: Floats

    def at(self, positions: Array) -> list[str]:
        return list(self.texts.take(positions).to_pylist())


class FineTuner(Selecting):
    """`network` holds the weights, and `judge` scores with them."""

    def __init__(self, network: nn.Module, judge: Judge, schedule: Schedule, examples: Texts, selection: Texts) -> None:
        super().__init__(schedule, len(examples.truth))
        self.network, self.examples, self.selection = network, examples, selection
        self._judge = judge.judge
        self._trained = {name: value for name, value in network.named_parameters() if value.requires_grad}
        self.best = nn.ParameterList(nn.Parameter(value.detach().clone(), False) for value in self._trained.values())
        self.strict_loading = False

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        for name, _ in self.network.named_parameters(remove_duplicate=False):
            if name not in self._trained:
                checkpoint["state_dict"].pop(f"network.{name}", None)

    def configure_optimizers(self) -> Any:
        rate, steps = self.schedule.learning_rate, self.schedule.epochs * len(self.train_dataloader())
        groups = [
            {"params": [v for name, v in self._trained.items() if name.startswith("body.") == body], "lr": lr}
            for body, lr in ((True, rate), (False, max(rate, _NEW_LAYERS_RATE)))
        ]
        optimizer = torch.optim.AdamW(
            [group for group in groups if group["params"]],
            weight_decay=self.schedule.weight_decay,
            fused=self.trainer.precision != "16-mixed",
        )
        ramp = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: min(1.0, (step + 1) / (_WARM_UP * steps), (steps - step) / ((1 - _WARM_UP) * steps))
        )
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": ramp, "interval": "step"}}

    def highest(self, data: Texts, rows: Array) -> Array:
        """By encounter and label, the passage that scores highest. Only it has a gradient."""
        passages = data.passages.take(rows)
        best = np.repeat(passages.ids[passages.bounds[:-1], None], data.truth.shape[1], axis=1)
        if len(several := np.flatnonzero(passages.lengths > 1)):
            ids, bounds = passages.take(several)
            logits = np.nan_to_num(self._judge(data.at(ids)).logits, nan=-np.inf)
            best[several] = [ids[a + logits[a:b].argmax(0)] for a, b in pairwise(bounds)]
        return best

    def logits(self, texts: list[str]) -> Tensor:
        logits: Tensor = self.network(texts)
        return logits

    def training_step(self, step: int) -> Tensor:
        rows = self.rows_of(step)
        best = self.highest(self.examples, rows)
        distinct, position = np.unique(best, return_inverse=True)
        self.network.train()
        logits = self.logits(self.examples.at(distinct))
        chosen = torch.as_tensor(position.reshape(best.shape), device=logits.device)
        return masked_loss(logits.gather(0, chosen), self.examples.truth[rows])

    def selection_scores(self) -> tuple[Floats, Floats, Floats]:
        ids, bounds = self.selection.passages
        logits = np.fmax.reduceat(self._judge(self.selection.at(ids)).logits, bounds[:-1])
        return self.selection.truth, expit(logits), self.selection.weights

    def keep_as_best(self) -> None:
        for kept, value in zip(self.best, self._trained.values(), strict=True):
            kept.data.copy_(value)

    def restore_best(self) -> None:
        for kept, value in zip(self.best, self._trained.values(), strict=True):
            value.data.copy_(kept)


class LoraTuner(FineTuner):
    def __init__(self, judge: Any, schedule: Schedule, examples: Texts, selection: Texts) -> None:
        super().__init__(judge.model, judge, schedule, examples, selection)
        self._prompter = judge.prompter

    def logits(self, texts: list[str]) -> Tensor:
        logits: Tensor = self.network([turns for text in texts for turns in self._prompter.conversations(text)])
        return logits.reshape(len(texts), -1)


class SetFitTuner(FineTuner):
    """Draws encounters with the same labels together, and then fits a logistic head on their vectors."""

    network: PooledNetwork

    def _vectors(self, texts: list[str]) -> Tensor:
        states = self.network.states(texts)
        return self.network.pooled(states)[0][np.searchsorted(states.passage, np.arange(len(texts)))]

    def training_step(self, step: int) -> Tensor:
        # Rare sets of labels are drawn as often as common ones.
        _, kind, sizes = np.unique(self.examples.truth == 1, axis=0, return_inverse=True, return_counts=True)
        rows = self._random.choice(len(kind), self.schedule.batch_size, p=1 / sizes[kind] / len(sizes))
        best = self.highest(self.examples, rows)[np.arange(len(rows)), (self.examples.truth[rows] == 1).argmax(1)]
        self.network.train()
        vectors = nn.functional.normalize(self._vectors(self.examples.at(best)).float())
        same = torch.as_tensor(kind[rows, None] == kind[rows], device=vectors.device)
        return nn.functional.mse_loss((vectors @ vectors.T).float(), same.float())

    @torch.no_grad()
    def selection_scores(self) -> tuple[Floats, Floats, Floats]:
        truth, head = self.examples.truth, self.network.head
        distinct, position = np.unique(self.highest(self.examples, np.arange(len(truth))), return_inverse=True)
        texts, vectors = self.examples.at(distinct), np.zeros((len(distinct), head.in_features))
        self.network.eval()
        for group in by_length(texts):
            vectors[group] = self._vectors([texts[i] for i in group]).cpu().numpy()
        scale = np.linalg.norm(vectors, axis=1).mean()
        for i, rows in enumerate(position.reshape(truth.shape).T):
            known = ~np.isnan(truth[:, i])
            fitted = LogisticRegression(C=10, max_iter=1000).fit(vectors[rows[known]] / scale, truth[known, i])
            head.weight[i], head.bias[i] = torch.from_numpy(fitted.coef_[0] / scale), float(fitted.intercept_[0])
        return super().selection_scores()
