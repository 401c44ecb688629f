"""Running Lightning: devices, precision, progress, and resuming a killed run."""

import logging
import shutil
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, cast

import numpy as np
import pytorch_lightning as pl
import torch
from pytorch_lightning.strategies import DDPStrategy

from smartai.config import NETWORKS, TrainSettings
from smartai.errors import InputError
from smartai.models.epochs.early_stopping import Selecting
from smartai.models.networks.convolution import cpu_has_bfloat16
from smartai.support.digests import value_digest
from smartai.support.progress import log, progress


class _Progress(pl.Callback):
    """A bar for each epoch, a line after it, and a checkpoint to resume from."""

    def __init__(self, checkpoint: Path | None, after_epoch: Callable[[int, float], None] | None) -> None:
        self._checkpoint, self._after_epoch, self._level = checkpoint, after_epoch, log.getEffectiveLevel()

    def on_train_epoch_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        # Another process starts with logging as it is by default.
        if trainer.world_size > 1:
            logging.basicConfig(format="%(message)s")
            log.setLevel(self._level if trainer.is_global_zero else logging.ERROR)
        self._bar = ExitStack()
        title = f"Epoch {trainer.current_epoch + 1}"
        self._advance = self._bar.enter_context(progress(title, int(trainer.num_training_batches), transient=True))

    def on_train_batch_end(self, *_: Any) -> None:
        self._advance(1)

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self._bar.close()
        auprc, loss = cast(Selecting, pl_module).select()
        if self._checkpoint:
            trainer.save_checkpoint(self._checkpoint)
        log.info(f"Epoch {trainer.current_epoch + 1}: selection macro AUPRC {auprc:.4f}, log loss {loss:.4f}")
        if self._after_epoch:
            self._after_epoch(trainer.current_epoch, auprc)

    def on_exception(self, *_: Any) -> None:
        getattr(self, "_bar", ExitStack()).close()


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
        warnings.filterwarnings("ignore", message=".*LeafSpec")
        yield


def _hardware(train: TrainSettings, cpu_bfloat16: bool) -> dict[str, Any]:
    if train.accelerator == "gpu" and not torch.cuda.is_available():
        raise InputError('accelerator is "gpu", but torch finds none. Use "auto", or install a CUDA build of torch.')
    gpu = train.accelerator != "cpu" and torch.cuda.is_available()
    devices = train.devices or (torch.cuda.device_count() if gpu and train.arch in NETWORKS else 1)
    precision = "bf16-mixed" if cpu_bfloat16 and train.precision == "auto" and cpu_has_bfloat16() else "32-true"
    if gpu and train.precision == "auto":
        precision = "bf16-mixed" if torch.cuda.is_bf16_supported(including_emulation=False) else "16-mixed"
    return {
        "accelerator": "cuda" if gpu else "cpu",
        "devices": devices,
        "precision": precision,
        "strategy": DDPStrategy(start_method="spawn", broadcast_buffers=False) if devices > 1 else "auto",
        "deterministic": "warn" if gpu else None,
    }


def run_lightning(
    learner: Selecting,
    train: TrainSettings,
    cache: Path,
    key: str | None,
    after_epoch: Callable[[int, float], None] | None = None,
    cpu_bfloat16: bool = False,
) -> dict[str, Any]:
    """Train, and return facts about it. With a `key` for the data, a killed run resumes."""
    hardware, plan = _hardware(train, cpu_bfloat16), learner.schedule
    folder = cache / f"resume-{value_digest([key, asdict(plan), train.model_dump()])[:24]}"
    checkpoint = folder / "last.ckpt" if key else None
    resume = checkpoint if checkpoint and checkpoint.exists() else None
    if resume:
        log.info("Resuming an interrupted run from its last finished epoch.")
    with _quiet_lightning():
        trainer = pl.Trainer(
            max_epochs=plan.epochs,
            callbacks=[_Progress(checkpoint, None if hardware["devices"] > 1 else after_epoch)],
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            use_distributed_sampler=False,
            default_root_dir=cache,
            **hardware,
        )
        trainer.fit(learner, ckpt_path=resume)
    shutil.rmtree(folder, ignore_errors=True)
    history = learner.history.cpu().numpy()
    if not np.isfinite(history[learner.best_epoch]).all():
        raise InputError(f"Training diverged at a learning rate of {plan.learning_rate:g}. Lower it.")
    return {
        "best_epoch": learner.best_epoch + 1,
        "selection_auprc": float(history[learner.best_epoch, 0]),
        "history": history[np.isfinite(history).all(axis=1), 0].tolist(),
    }
