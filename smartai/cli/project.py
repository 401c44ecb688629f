"""The commands that start a project."""

from pathlib import Path
from typing import Annotated

import typer

import smartai
from smartai.cli import options
from smartai.cli.output import print_result


def demo(
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="A new folder. Default: smartai-demo.")] = None,
    serve: Annotated[bool, typer.Option("--serve", help="Then run the live service on a synthetic feed.")] = False,
    port: options.Port = None,
    mllp_port: options.MllpPort = None,
) -> None:
    """Do the whole job on a synthetic cohort. Prints the report's path."""
    print(smartai.demo(out, serve=serve, port=port, mllp_port=mllp_port))


def init() -> None:
    """Write a commented smartai.toml."""
    print(smartai.init())


def synth(
    encounters: Annotated[int, typer.Option(min=1, help="How many. Each has about 12 notes.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder.")],
    seed: options.Seed = None,
    brief: Annotated[bool, typer.Option("--brief", help="Short notes, rather than ones of the paper's size.")] = False,
) -> None:
    """Write a synthetic cohort. It is notes.csv, encounters.csv and smartai.toml."""
    print(smartai.synth(encounters, out, seed=seed, brief=brief))


def check(
    notes: options.NotesArgument,
    encounters: options.Encounters = None,
    task: options.Task = None,
    labels: options.Labels = None,
    weak_labels: options.WeakLabels = None,
    vocab: options.Vocab = None,
    window_hours: options.WindowHours = None,
    timezone: options.Timezone = None,
    workers: options.Workers = None,
    config: options.Config = None,
) -> None:
    """Describe the data and its problems, before any training."""
    result = smartai.check(
        notes,
        encounters,
        task=task,
        labels=labels,
        weak_labels=weak_labels,
        vocab=vocab,
        window_hours=window_hours,
        **options.site(config, timezone, workers),
    )
    print_result(result)
