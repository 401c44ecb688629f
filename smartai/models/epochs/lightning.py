"""Running Lightning: devices, precision, progress, and resuming a killed run."""

import logging
import shutil
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal, cast

import numpy as np
import pytorch_lightning as pl
import torch
from pytorch_lightning.strategies import DDPStrategy

from smartai.config import TrainSettings
from smartai.errors import InputError
from smartai.models.epochs.early_stopping import EarlyStoppingModule
from smartai.models.spec import FitFacts, FitOptions
from smartai.models.training_data import TrainingData
from smartai.support.digests import value_digest
from smartai.support.progress import log, progress


def cpu_has_bfloat16() -> bool:
    return bool(torch.cpu._is_avx512_bf16_supported())


@dataclass(frozen=True)
class Hardware:
    gpu: bool
    devices: int
    precision: Literal["32-true", "bf16-mixed", "16-mixed"]


def choose_hardware(train: TrainSettings, *, every_gpu: bool = False, bfloat16_on_cpu: bool = False) -> Hardware:
    """`bfloat16_on_cpu` is for models whose matrices are large enough to repay the conversion."""
    if train.accelerator == "gpu" and not torch.cuda.is_available():
        raise InputError('accelerator is "gpu", but torch finds none. Use "auto", or install a CUDA build of torch.')
    gpu = train.accelerator != "cpu" and torch.cuda.is_available()
    devices = train.devices or (torch.cuda.device_count() if gpu and every_gpu else 1)
    if train.precision == "float32":
        return Hardware(gpu, devices, "32-true")
    if gpu:
        has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
        return Hardware(gpu, devices, "bf16-mixed" if has_bfloat16 else "16-mixed")
    return Hardware(gpu, devices, "bf16-mixed" if bfloat16_on_cpu and cpu_has_bfloat16() else "32-true")


class _EachEpoch(pl.Callback):
    """A bar for each epoch, a line after it, and a checkpoint to resume from."""

    def __init__(self, checkpoint: Path | None, after_epoch: Callable[[int, float], None] | None) -> None:
        self._checkpoint = checkpoint
        self._after_epoch = after_epoch
        self._log_level = log.getEffectiveLevel()
        self._bar = ExitStack()

    def on_train_epoch_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        # Another process starts with logging as it is by default.
        if trainer.world_size > 1:
            logging.basicConfig(format="%(message)s")
            log.setLevel(self._log_level if trainer.is_global_zero else logging.ERROR)
        bar = progress(f"Epoch {trainer.current_epoch + 1}", int(trainer.num_training_batches), transient=True)
        self._advance = self._bar.enter_context(bar)

    def on_train_batch_end(self, *_: object) -> None:
        self._advance(1)

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self._bar.close()
        auprc, loss = cast(EarlyStoppingModule, pl_module).end_epoch()
        if self._checkpoint:
            trainer.save_checkpoint(self._checkpoint)
        log.info(f"Epoch {trainer.current_epoch + 1}: selection macro AUPRC {auprc:.4f}, log loss {loss:.4f}")
        if self._after_epoch:
            self._after_epoch(trainer.current_epoch, auprc)

    def on_exception(self, *_: object) -> None:
        self._bar.close()


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
        warnings.filterwarnings("ignore", message=".*LeafSpec")
        yield


def run_lightning(
    module: EarlyStoppingModule, data: TrainingData, options: FitOptions, hardware: Hardware, reads_by: str = ""
) -> FitFacts:
    """Train, and return facts about it. A killed run resumes, unless it is a trial of `tune`.

    `reads_by` is the fingerprint of the model's extractor, where that is not the data's own.
    """
    schedule = module.schedule
    data.cache.mkdir(parents=True, exist_ok=True, mode=0o700)
    folder = data.cache / f"resume-{value_digest([data.digest, reads_by, asdict(schedule), options.digest])[:24]}"
    checkpoint = None if options.after_epoch else folder / "last.ckpt"
    resuming = checkpoint is not None and checkpoint.exists()
    if resuming:
        log.info("Resuming an interrupted run from its last finished epoch.")
    in_parallel = hardware.devices > 1
    with _quiet_lightning():
        trainer = pl.Trainer(
            max_epochs=schedule.epochs,
            # Other processes cannot report to the search that runs in this one.
            callbacks=[_EachEpoch(checkpoint, None if in_parallel else options.after_epoch)],
            accelerator="cuda" if hardware.gpu else "cpu",
            devices=hardware.devices,
            precision=hardware.precision,
            strategy=DDPStrategy(start_method="spawn", broadcast_buffers=False) if in_parallel else "auto",
            deterministic="warn" if hardware.gpu else None,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            use_distributed_sampler=False,
            default_root_dir=data.cache,
        )
        trainer.fit(module, ckpt_path=checkpoint if resuming else None)
    shutil.rmtree(folder, ignore_errors=True)

    auprc, loss = module.history.cpu().numpy().T
    finished = np.isfinite(auprc) & np.isfinite(loss)
    if not finished[module.best_epoch]:
        raise InputError(f"Training diverged at a learning rate of {schedule.learning_rate:g}. Lower it.")
    return FitFacts(
        plan=asdict(schedule),
        parameters=sum(parameter.numel() for parameter in module.network.parameters()),
        best_epoch=module.best_epoch + 1,
        selection_auprc=float(auprc[module.best_epoch]),
        history=auprc[finished].tolist(),
    )
