"""`train` and `tune`."""

from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Unpack

from smartai.api.options import (
    Names,
    PathLike,
    SiteOptions,
    input_path,
    listed,
    output_path,
    require_known,
    resolve,
    resumable_answers,
    tables_of,
)
from smartai.api.run import Run
from smartai.cohort.given import Notes, Table, Tables
from smartai.config import Settings, TrainSettings, with_options
from smartai.errors import InputError
from smartai.models.methods import method_named
from smartai.models.spec import FitOptions
from smartai.support.files import require_unused, unused_name
from smartai.support.progress import log, only_warnings
from smartai.training.applicability import warn_of_ignored
from smartai.training.cross_validation import cross_validate
from smartai.training.job import CACHE, Job, TrainingRequest, describe_job, prepare_job
from smartai.training.saving import save_fit
from smartai.validation.runs import RunFolder

_RULES_SHOWN = 10


class TrainOptions(SiteOptions, total=False):
    """Each is the setting of that name, at the top level or under `[train]` or `[llm]`. `llm_model` is `llm.model`."""

    arch: str | None
    task: str | None
    labels: Names | None
    weak_labels: str | None
    window_hours: float | None
    vocab: PathLike | None
    # What the model reads.
    features: str | None
    assertion_in_token: bool | None
    clean_posts: bool | None
    max_tokens: int | None
    min_patients: int | None
    partial_charts: bool | None
    # What it starts from, and its shape.
    init: Run | PathLike | None
    base: str | None
    vectors: PathLike | None
    pooling: str | None
    aux: str | None
    primary_weight: float | None
    network: Mapping[str, float] | None
    parameters: Mapping[str, float] | None
    # How it is split and trained.
    validate_from: date | str | None
    folds: int | None
    seed: int | None
    epochs: int | None
    patience: int | None
    batch_size: int | None
    learning_rate: float | None
    weight_decay: float | None
    token_dropout: float | None
    average_weights: bool | None
    accelerator: str | None
    devices: int | None
    precision: str | None
    # For a language model.
    prompt: str | None
    cascade: bool | None
    llm_model: str | None
    allow_host: str | None


def _lasting_settings(options: TrainOptions) -> Settings:
    """Those that the run's own methods go on using. The other options are for this training alone."""
    site = SiteOptions(
        settings=options.get("settings"),
        config=options.get("config"),
        timezone=options.get("timezone"),
        workers=options.get("workers"),
    )
    return resolve(site, window_hours=options.get("window_hours"), llm={"allow_host": options.get("allow_host")})


def training_settings(options: TrainOptions) -> Settings:
    require_known(options, TrainOptions.__annotations__)
    train = {name: value for name, value in options.items() if name in TrainSettings.model_fields}
    train["init"] = input_path(options.get("init"), "init")
    train["vectors"] = input_path(options.get("vectors"), "vectors")
    return with_options(
        _lasting_settings(options),
        task=options.get("task"),
        labels=listed(options.get("labels")),
        weak_labels=options.get("weak_labels"),
        vocab=input_path(options.get("vocab"), "vocab"),
        train=train,
        llm={"prompt": options.get("prompt"), "cascade": options.get("cascade"), "model": options.get("llm_model")},
    )


def training_request(settings: Settings, tables: Tables, cache: Path) -> TrainingRequest:
    return TrainingRequest(
        tables=tables,
        options=FitOptions(settings.train, settings.llm, settings.chunk_tokens),
        site=settings.extraction,
        cache=cache,
        task=settings.task if "task" in settings.model_fields_set else None,
        labels=settings.labels,
        window_hours=settings.window_hours,
        weak_labels=settings.weak_labels is not None,
        workers=settings.workers,
    )


def _prepared_job(settings: Settings, tables: Tables, folder: Path, options: TrainOptions) -> Job:
    job = prepare_job(training_request(settings, tables, folder.parent / CACHE))
    given = [name for name, value in options.items() if value is not None]
    warn_of_ignored(job.method, job.train, [*given, *(options.get("network") or ())])
    describe_job(job)
    return job


def _opened_run(folder: Path, tables: Tables, options: TrainOptions) -> Run:
    settings = _lasting_settings(options)
    if not tables.are_in_memory:
        return Run(RunFolder(folder), settings)
    run = Run(RunFolder(folder), settings, tables)
    # The folder keeps no notes, so the replay that `calibrate` needs is made while they are at hand.
    if run.files.bundle.method.reads == "tokens":
        with only_warnings():
            notes = run.notes_to_judge(settings, None, None)
            notes.with_replay(run.raw_scores(settings, notes))
    return run


def _log_rule_ranking(run: Run) -> None:
    ranking = run.feature_weights
    if ranking is None:
        return
    for label, rules in ranking.groupby("label", sort=False):
        log.info(f"Rules by weight, for {label}:")
        for rule in rules.head(_RULES_SHOWN).itertuples():
            log.info(f"{rule.weight:8.3f}  {rule.feature}")


def train(
    notes: Notes | None = None,
    encounters: Table | None = None,
    *,
    out: PathLike | None = None,
    **options: Unpack[TrainOptions],
) -> Run:
    """Train a model on labelled encounters, and return its run. After a kill, the same call resumes.

    `out` is a new folder, by default one under `runs/`. `arch` names the method, which is by default `cnn`.
    """
    settings = training_settings(options)
    tables = tables_of(settings, notes, encounters)
    folder = unused_name(settings.runs / method_named(settings.train.arch).name) if out is None else output_path(out)
    require_unused(folder)
    with resumable_answers(settings, folder) as settings:
        job = _prepared_job(settings, tables, folder, options)
        out_of_fold = cross_validate(job, job.train.folds) if job.train.folds else None
        fit = job.fit()
        # Another process may have taken the name meanwhile, and `init` may have changed the method.
        if out is None:
            folder = unused_name(settings.runs / job.method.name)
        require_unused(folder)
        save_fit(job, fit, folder, out_of_fold=out_of_fold)
    run = _opened_run(folder, tables, options)
    if job.train.features == "rules":
        _log_rule_ranking(run)
    return run


def tune(
    notes: Notes | None = None,
    encounters: Table | None = None,
    *,
    trials: int | None = None,
    sampler: str | None = None,
    storage: str | None = None,
    space: Mapping[str, object] | None = None,
    out: PathLike | None = None,
    **options: Unpack[TrainOptions],
) -> Run:
    """Search for a method's best settings, and return the best run, whose `trials` lists them all.

    It takes `train`'s options, and the settings under `[tune]`. `space` has a list or a range under each
    setting's own name, as in `{"C": [0.1, 1]}`. The same call resumes a search, or joins it from another process.
    """
    from smartai.training import tuning  # which imports Optuna

    if options.get("folds"):
        raise InputError("A search has seen every fold. Run `smartai train --folds` with the settings that it prints.")
    search = {"trials": trials, "sampler": sampler, "storage": storage, "space": space}
    settings = with_options(training_settings(options), tune=search)
    tables = tables_of(settings, notes, encounters)
    name = f"{method_named(settings.train.arch).name}-tuned"
    folder = unused_name(settings.runs / name) if out is None else output_path(out)
    best = tuning.tune(_prepared_job(settings, tables, folder, options), settings.tune, folder)
    log.info(f"Best settings: {best}")
    return _opened_run(folder, tables, options)
