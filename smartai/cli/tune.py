from typing import Annotated

import typer

from smartai.cli import options
from smartai.cli.train import new_run, training_settings


def run(
    trials: Annotated[int | None, typer.Option(help="How many, earlier and parallel ones included.")] = None,
    sampler: Annotated[str | None, typer.Option(help="random (the default), or tpe, which also prunes.")] = None,
    storage: Annotated[str | None, typer.Option(metavar="URL", help="Optuna's storage. Default: a file.")] = None,
    arch: options.Arch = None,
    task: options.Task = None,
    notes: options.Notes = None,
    encounters: options.Encounters = None,
    labels: options.Labels = None,
    weak_labels: options.WeakLabels = None,
    features: options.Features = None,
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
    """Search for the best settings, and leave that run. The same command resumes, or joins in."""
    settings = training_settings(locals(), tune={"trials": trials, "sampler": sampler, "storage": storage})
    from smartai.progress import log
    from smartai.training.tuning import tune

    folder = out or new_run(settings, f"{settings.train.arch}-tuned")
    log.info(f"Best settings: {tune(settings, folder)}")
    print(folder)
