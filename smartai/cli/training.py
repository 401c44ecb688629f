"""`train` and `tune`, which share all of `train`'s options."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import smartai
from smartai.cli import options

if TYPE_CHECKING:
    from smartai.api.training import TrainOptions


def _training_options(
    arch: Annotated[str | None, typer.Option(help="One of the methods below. Default: cnn.")] = None,
    task: options.Task = None,
    labels: options.Labels = None,
    weak_labels: options.WeakLabels = None,
    features: Annotated[str | None, typer.Option(help="cuis (the default), words, cuis+words or rules.")] = None,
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
    aux: Annotated[str | None, typer.Option(metavar="icd", help="Also learn groups of ICD codes.")] = None,
    init: Annotated[Path | None, typer.Option(metavar="RUN", help="Fine-tune this model.")] = None,
    validate_from: options.ValidateFrom = None,
    window_hours: options.WindowHours = None,
    timezone: options.Timezone = None,
    epochs: Annotated[int | None, typer.Option(help="At most this many.")] = None,
    seed: options.Seed = None,
    devices: Annotated[int | None, typer.Option(help="GPUs, or processes without one. Default: every GPU.")] = None,
    workers: options.Workers = None,
    config: options.Config = None,
) -> "TrainOptions":
    return {
        "arch": arch,
        "task": task,
        "labels": labels,
        "weak_labels": weak_labels,
        "features": features,
        "base": base,
        "vectors": vectors,
        "pooling": pooling,
        "clean_posts": clean_posts,
        "folds": folds,
        "prompt": prompt,
        "cascade": cascade,
        "llm_model": llm_model,
        "allow_host": allow_host,
        "vocab": vocab,
        "aux": aux,
        "init": init,
        "validate_from": validate_from,
        "window_hours": window_hours,
        "epochs": epochs,
        "seed": seed,
        "devices": devices,
        "settings": smartai.load_settings(config),
        "timezone": timezone,
        "workers": workers,
    }


def _with_training_options(command: Callable[..., None]) -> Callable[..., None]:
    """A command that has the options above besides its own, and gets them as its first argument.

    Typer reads a command's options from its signature, so this joins the two signatures.
    """
    shared = inspect.signature(_training_options).parameters
    _, *own = inspect.signature(command).parameters.values()

    def joined(**given: object) -> None:
        shared_values = {name: given.pop(name) for name in shared}
        command(_training_options(**shared_values), **given)  # type: ignore[arg-type]

    parameters = [*own, *shared.values()]
    joined.__name__ = command.__name__
    joined.__doc__ = command.__doc__
    joined.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    vars(joined)["__signature__"] = inspect.Signature(parameters)
    return joined


OutRun = Annotated[Path | None, typer.Option(metavar="RUN", help="A new folder. Default: one under runs/.")]


@_with_training_options
def train(
    training: "TrainOptions", notes: options.Notes = None, encounters: options.Encounters = None, out: OutRun = None
) -> None:
    """Train a model, and print its run's folder. After a kill, the same command resumes."""
    print(smartai.train(notes, encounters, out=out, **training).folder)


@_with_training_options
def tune(
    training: "TrainOptions",
    notes: options.Notes = None,
    encounters: options.Encounters = None,
    out: OutRun = None,
    trials: Annotated[int | None, typer.Option(help="How many, earlier and parallel ones included.")] = None,
    sampler: Annotated[str | None, typer.Option(help="random (the default), or tpe, which also prunes.")] = None,
    storage: Annotated[str | None, typer.Option(metavar="URL", help="Optuna's storage. Default: a file.")] = None,
) -> None:
    """Search for the best settings, and leave that run. The same command resumes, or joins in."""
    print(smartai.tune(notes, encounters, trials=trials, sampler=sampler, storage=storage, out=out, **training).folder)
