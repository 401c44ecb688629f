"""Optuna search. Processes that run the same command share one study, and a killed search goes on."""

import gc
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import optuna
from optuna.storages.journal import JournalFileBackend
from optuna.trial import FrozenTrial, TrialState
from safetensors.numpy import load_file, save_file

from smartai.bundle import FOLDER, Bundle, save_bundle
from smartai.config import TuneSettings
from smartai.config.fields import part_of
from smartai.config.training import SearchSpace
from smartai.metrics.ranking import macro_auprc
from smartai.models.spec import Fit, FitFacts
from smartai.schema import Floats
from smartai.support.data_files import JsonObject
from smartai.support.digests import value_digest
from smartai.support.files import require_unused, whole_folder
from smartai.support.progress import log, only_warnings
from smartai.training.job import Job
from smartai.training.saving import Search, make_card, save_fit
from smartai.training.search_space import drawn_settings, space_to_search

_FINISHED = (TrialState.COMPLETE, TrialState.PRUNED)
_TOKEN_WEIGHTS = "token-weights.safetensors"
_NAME_LENGTH = 24


@dataclass(frozen=True)
class _Tuner:
    job: Job
    settings: TuneSettings
    space: SearchSpace

    @cached_property
    def name(self) -> str:
        """The same data and settings give the same name, which is how a search is resumed or joined."""
        inputs = [self.job.data.digest, self.job.request.options.digest, self.space, self.settings.sampler]
        return value_digest(inputs)[:_NAME_LENGTH]

    @cached_property
    def folder(self) -> Path:
        self.job.data.cache.mkdir(parents=True, exist_ok=True, mode=0o700)
        folder = self.job.data.cache / f"study-{self.name}"
        folder.mkdir(exist_ok=True)
        return folder

    def open_study(self) -> optuna.Study:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        pruner: optuna.pruners.BasePruner = optuna.pruners.NopPruner()
        if self.settings.sampler == "tpe":
            pruner = optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=1)
        storage = self.settings.storage or optuna.storages.JournalStorage(
            JournalFileBackend(str(self.folder / "journal"))
        )
        return optuna.create_study(
            storage=storage, study_name=self.name, direction="maximize", pruner=pruner, load_if_exists=True
        )

    def _fit(self, trial: optuna.trial.BaseTrial) -> Fit:
        def report(epoch: int, auprc: float) -> None:
            trial.report(auprc, epoch)
            if trial.should_prune():
                raise optuna.TrialPruned

        job = self.job
        train = drawn_settings(trial, self.space, job.method, job.train)
        options = replace(job.request.options, train=train, after_epoch=report)
        with only_warnings():
            return job.method.fit(job.data, options)

    def _selection_scores(self, fit: Fit) -> Floats:
        """For every encounter; NaN outside the selection split."""
        rows = self.job.data.selection.rows
        raw = np.full(self.job.truth.shape, np.nan)
        with only_warnings():
            raw[rows] = self.job.raw_scores(fit.model, rows)
        return raw

    def run_trial(self, study: optuna.Study) -> None:
        trial = study.ask()
        # A seed for each trial keeps resumed and parallel searches from repeating one another.
        sampler = optuna.samplers.TPESampler if self.settings.sampler == "tpe" else optuna.samplers.RandomSampler
        study.sampler = sampler(seed=(self.job.train.seed * 100_003 + trial.number) % 2**32)
        try:
            fit = self._fit(trial)
        except optuna.TrialPruned:
            study.tell(trial, state=TrialState.PRUNED)
            log.info(f"Trial {trial.number}: pruned; {trial.params}")
            return
        raw = self._selection_scores(fit)
        selection = self.job.data.selection
        auprc = macro_auprc(selection.truth, raw[selection.rows], selection.weights)
        others = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
        if all(auprc >= (other.value or 0) for other in others):
            self._keep(trial.number, fit, raw)
        study.tell(trial, auprc)
        log.info(f"Trial {trial.number}: selection macro AUPRC {auprc:.4f}; {trial.params}")

    def _keep(self, number: int, fit: Fit, raw: Floats) -> None:
        """On disk, since the process that ends the search may be another."""
        with whole_folder(self.folder / str(number)) as folder:
            save_bundle(folder / FOLDER, make_card(self.job, fit, raw), fit.model)
            weights = {label: np.ascontiguousarray(values) for label, values in fit.token_weights.items()}
            save_file(weights, folder / _TOKEN_WEIGHTS)

    def fit_of(self, trial: FrozenTrial) -> Fit:
        folder = self.folder / str(trial.number)
        if not folder.is_dir():  # another machine ran it
            return self._fit(optuna.trial.FixedTrial(trial.params))
        bundle = Bundle(folder)
        weights = load_file(folder / _TOKEN_WEIGHTS)
        return Fit(
            model=bundle.model(self.job.request.options.llm),
            facts=part_of(bundle.card.training, FitFacts),
            token_weights={label: weights[label] for label in self.job.labels if label in weights},
        )

    def require_replaceable(self, out: Path) -> None:
        """A search may replace its own earlier result, unless that has been calibrated since."""
        if (out / FOLDER).is_dir():
            earlier = Bundle(out)
            if earlier.card.training.study == self.name and earlier.calibration is None:
                return
        require_unused(out)


def tune(job: Job, settings: TuneSettings, out: Path) -> JsonObject:
    """Search until the study has enough trials, leave the best run in `out`, and return its settings."""
    tuner = _Tuner(job, settings, space_to_search(job.method, settings.space, fine_tuning=job.earlier is not None))
    tuner.require_replaceable(out)
    if job.method.reads == "tokens":
        _ = job.data.tokens  # extracted before the trials, whose progress is hidden
    study = tuner.open_study()
    while len(study.get_trials(deepcopy=False, states=_FINISHED)) < settings.trials:
        tuner.run_trial(study)
        gc.collect()  # Lightning's cycles hold the trial's tensors
    best = study.best_trial
    fit = tuner.fit_of(best)
    trials: list[JsonObject] = [
        {"value": trial.value, "state": trial.state.name.lower(), **trial.params}
        for trial in study.get_trials(states=_FINISHED)
    ]
    tuner.require_replaceable(out)
    save_fit(job, fit, out, search=Search(tuner.name, trials))
    return best.params
