from pathlib import Path
from typing import TYPE_CHECKING, Any

from smartai.cli import options

if TYPE_CHECKING:
    from smartai.config import Settings

_TRAINING = ("arch", "features", "aux", "init", "validate_from", "epochs", "seed", "devices")
_GENERAL = ("task", "notes", "encounters", "weak_labels", "vocab", "window_hours", "timezone", "workers")


def training_settings(given: dict[str, Any], **more: Any) -> "Settings":
    from smartai.config import load_settings

    return load_settings(
        given["config"],
        **{name: given[name] for name in _GENERAL},
        labels=options.listed(given["labels"]),
        train={name: given[name] for name in _TRAINING},
        **more,
    )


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
    settings = training_settings(locals())
    from smartai.files import require_unused
    from smartai.training.job import prepare_job

    folder = out or new_run(settings, settings.train.arch)
    require_unused(folder)
    job = prepare_job(settings, folder)
    from smartai.training.fitting import fit_network

    model, facts = fit_network(job, settings.train)
    # Another process may have taken the name meanwhile.
    folder = out or new_run(settings, model.network.shape.arch)
    require_unused(folder)
    job.save(model, folder, facts)
    print(folder)
