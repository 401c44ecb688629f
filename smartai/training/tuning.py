"""Optuna search. Processes that run the same command share one study, and a killed search goes on."""

import gc
import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import optuna
from optuna.storages.journal import JournalFileBackend
from optuna.trial import TrialState

from smartai.bundle import Bundle
from smartai.config import NetworkSettings, Range, Settings, TrainSettings
from smartai.config.loading import merged
from smartai.errors import InputError, suggestion
from smartai.models.networks.fitting import fit_network
from smartai.models.tokens.model import TokenModel
from smartai.support.data_files import validated
from smartai.support.digests import value_digest
from smartai.support.files import require_unused, whole_folder, write_json
from smartai.support.progress import log
from smartai.training.job import Fit, Job, prepare_job
from smartai.training.saving import save_fit

Space = dict[str, Range | list[int | float]]
_RATE, _DROPOUT = Range(low=2e-4, high=5e-3, log=True), Range(low=0.0, high=0.6)
_SPACES: dict[str, Space] = {
    "logreg": {
        "learning_rate": Range(low=1e-3, high=0.1, log=True),
        "token_dropout": Range(low=0.0, high=0.3),
    },
    "bow": {"learning_rate": _RATE, "dropout": _DROPOUT, "hidden": [64, 128, 256, 512], "layers": [1, 2]},
    "dan": {
        "learning_rate": _RATE,
        "dropout": _DROPOUT,
        "embedding": [64, 128, 300],
        "hidden": [64, 128, 256],
    },
    "cnn": {
        "learning_rate": _RATE,
        "dropout": _DROPOUT,
        "embedding": [64, 128, 300],
        "filters": [128, 256, 512, 1024],
    },
    "transformer": {
        "learning_rate": _RATE,
        "dropout": _DROPOUT,
        "embedding": [32, 64, 128],
        "layers": [1, 2],
    },
}
_TUNABLE = (
    "learning_rate",
    "weight_decay",
    "batch_size",
    "token_dropout",
    "primary_weight",
    *NetworkSettings.model_fields,
)
_FINISHED = (TrialState.COMPLETE, TrialState.PRUNED)


def _suggested(trial: optuna.Trial, space: Space, train: TrainSettings) -> TrainSettings:
    chosen: dict[str, Any] = {"network": {}}
    for name, options in space.items():
        if isinstance(options, list):
            value: Any = trial.suggest_categorical(name, options)
        elif isinstance(options.low, int) and isinstance(options.high, int):
            value = trial.suggest_int(name, options.low, options.high, log=options.log)
        else:
            value = trial.suggest_float(name, options.low, options.high, log=options.log)
        (chosen["network"] if name in NetworkSettings.model_fields else chosen)[name] = value
    return validated(TrainSettings, merged(train.model_dump(), chosen), "tune.space")


@contextmanager
def _without_epoch_lines() -> Iterator[None]:
    level = log.level
    log.setLevel(max(level, logging.WARNING))
    try:
        yield
    finally:
        log.setLevel(level)


def _run_trial(job: Job, study: optuna.Study, space: Space, kept: Path) -> None:
    trial, tune = study.ask(), job.settings.tune
    # A seed for each trial keeps resumed and parallel searches from repeating one another.
    sampler = optuna.samplers.TPESampler if tune.sampler == "tpe" else optuna.samplers.RandomSampler
    study.sampler = sampler(seed=(job.settings.train.seed * 100_003 + trial.number) % 2**32)

    def report(epoch: int, auprc: float) -> None:
        trial.report(auprc, epoch)
        if trial.should_prune():
            raise optuna.TrialPruned

    try:
        with _without_epoch_lines():
            model, facts, _ = fit_network(job, _suggested(trial, space, job.settings.train), False, report)
    except optuna.TrialPruned:
        study.tell(trial, state=TrialState.PRUNED)
        log.info(f"Trial {trial.number}: pruned; {trial.params}")
        return
    finished = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
    if all(facts["selection_auprc"] >= (other.value or 0) for other in finished):
        with whole_folder(kept / str(trial.number)) as folder:
            write_json(folder / "facts.json", [model.save(folder), facts])
    study.tell(trial, facts["selection_auprc"])
    log.info(f"Trial {trial.number}: selection macro AUPRC {facts['selection_auprc']:.4f}; {trial.params}")


def tune(settings: Settings, out: Path) -> dict[str, Any]:
    """Search until the study has enough trials, leave the best run in `out`, and return its settings."""
    if settings.train.arch not in _SPACES:
        raise InputError(f"tune searches {', '.join(_SPACES)}. Train {settings.train.arch} with `smartai train`.")
    for name in settings.tune.space.keys() - set(_TUNABLE):
        raise InputError(f"tune.space: '{name}' cannot be tuned. {suggestion(name, _TUNABLE)}")
    job = prepare_job(settings, out)
    settings = job.settings
    space = settings.tune.space or _SPACES[settings.train.arch]
    if job.start:
        space = {name: options for name, options in space.items() if name not in NetworkSettings.model_fields}
        if not space:
            raise InputError("tune.space: has only sizes, which --init fixes. Add learning_rate.")
    key = value_digest([job.data.digest, settings.train.model_dump(), space, settings.tune.sampler])[:24]

    def require_replaceable() -> None:
        earlier = Bundle(out) if (out / "bundle").is_dir() else None
        if not (earlier and earlier.card.training.get("study") == key and earlier.calibration is None):
            require_unused(out)

    require_replaceable()
    kept = job.cache / f"study-{key}"
    kept.mkdir(exist_ok=True)
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(
        storage=settings.tune.storage or optuna.storages.JournalStorage(JournalFileBackend(str(kept / "journal"))),
        study_name=key,
        direction="maximize",
        pruner=optuna.pruners.MedianPruner(3, 1) if settings.tune.sampler == "tpe" else optuna.pruners.NopPruner(),
        load_if_exists=True,
    )
    while len(study.get_trials(deepcopy=False, states=_FINISHED)) < settings.tune.trials:
        _run_trial(job, study, space, kept)
        gc.collect()  # Lightning's cycles hold the trial's tensors
    best = study.best_trial
    folder = kept / str(best.number)
    if not folder.is_dir():  # another machine ran it
        model, facts, _ = fit_network(job, _suggested(optuna.trial.FixedTrial(best.params), space, settings.train))  # type: ignore[arg-type]
    else:
        stored, facts = json.loads((folder / "facts.json").read_bytes())
        model = TokenModel.load(folder, stored, job.featurizer.extractor)
    trials = [{"value": t.value, "state": t.state.name.lower(), **t.params} for t in study.get_trials(states=_FINISHED)]
    require_replaceable()
    save_fit(job, Fit(model, facts | {"study": key, "trials": trials}), out)
    return best.params
