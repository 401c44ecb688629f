from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from smartai.cli import options

if TYPE_CHECKING:
    from smartai.config import Settings


def training_settings(given: dict[str, Any], **tables: Any) -> "Settings":
    from smartai.config import TrainSettings
    from smartai.training.applicability import check_settings

    train = {name: value for name, value in given.items() if name in TrainSettings.model_fields}
    settings = options.settings_of(given, train=train, **tables)
    check_settings(settings.train)
    return settings


def new_run(settings: "Settings", name: str) -> Path:
    from itertools import count

    folders = (settings.runs / (name + (f"-{number}" if number > 1 else "")) for number in count(1))
    return next(folder for folder in folders if not folder.exists())


def run(
    arch: options.Arch = None,
    task: options.Task = None,
    notes: options.Notes = None,
    encounters: options.Encounters = None,
    labels: options.Labels = None,
    weak_labels: options.WeakLabels = None,
    features: options.Features = None,
    base: Annotated[
        str | None, typer.Option(metavar="NAME", help="A Hugging Face model, its folder or, to prompt, a URL.")
    ] = None,
    vectors: Annotated[Path | None, typer.Option(metavar="FILE", help="GloVe or fastText vectors, as text.")] = None,
    pooling: Annotated[str | None, typer.Option(help="attention (the default) or mean.")] = None,
    clean_posts: Annotated[
        bool | None, typer.Option("--clean-posts", help="Drop numbers, marks and stop words.")
    ] = None,
    folds: Annotated[int | None, typer.Option(metavar="K", help="Also cross-validate, for `compare --folds`.")] = None,
    prompt: options.Prompt = None,
    cascade: options.Cascade = None,
    llm_model: options.LlmModel = None,
    allow_host: options.AllowHost = None,
    vocab: options.Vocab = None,
    aux: options.Aux = None,
    init: options.Init = None,
    validate_from: options.ValidateFrom = None,
    window_hours: options.WindowHours = None,
    timezone: options.Timezone = None,
    epochs: options.Epochs = None,
    seed: options.Seed = None,
    devices: options.Devices = None,
    workers: options.Workers = None,
    out: options.OutRun = None,
    config: options.Config = None,
) -> None:
    """Train a model, and print its run's folder. After a kill, the same command resumes."""
    given = dict(locals())
    settings = training_settings(
        given, llm={"prompt": prompt, "cascade": cascade, "model": llm_model, "allow_host": allow_host}
    )
    from smartai.cli.screeners import resumable_answers
    from smartai.cli.terminal import print_rule_ranking
    from smartai.support.files import require_unused
    from smartai.training.applicability import say_ignored
    from smartai.training.job import prepare_job
    from smartai.training.methods import cross_validate, fit
    from smartai.training.saving import feature_ranking, save_fit

    say_ignored(settings.train, given)
    folder = out or new_run(settings, settings.train.arch)
    require_unused(folder)
    with resumable_answers(settings, folder) as settings:
        job = prepare_job(settings, folder)
        out_of_fold = cross_validate(job, settings.train.folds) if settings.train.folds else None
        fitted = fit(job)
        # Another process may have taken the name meanwhile.
        folder = out or new_run(settings, fitted.model.arch)
        require_unused(folder)
        save_fit(job, fitted, folder, out_of_fold)
    if fitted.weights and settings.train.features == "rules":
        print_rule_ranking(feature_ranking(job, fitted.weights))
    print(folder)
