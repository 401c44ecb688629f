"""The commands of a chart review."""

from pathlib import Path
from typing import Annotated

import typer

import smartai
from smartai.cli import options
from smartai.cli.output import print_result


def sample(
    notes: options.NotesArgument,
    n: Annotated[int, typer.Option("--n", min=1, help="How many encounters.")],
    out: options.OutTable,
    encounters: options.Encounters = None,
    task: options.Task = None,
    model: options.ModelOrRules = None,
    twice: Annotated[float, typer.Option(min=0, max=1, help="The share for a second reviewer.")] = 0.2,
    seed: options.Seed = None,
    window_hours: options.WindowHours = None,
    timezone: options.Timezone = None,
    workers: options.Workers = None,
    config: options.Config = None,
) -> None:
    """Draw a chart-review sheet. Filled in, it is a weighted label file to give as --encounters."""
    result = smartai.sample(
        notes,
        encounters,
        n=n,
        task=task,
        model=model,
        twice=twice,
        seed=seed,
        window_hours=window_hours,
        out=out,
        **options.site(config, timezone, workers),
    )
    print(*result.paths(out), sep="\n")


def kappa(
    first: Annotated[Path, typer.Argument(help="A filled-in review sheet.")],
    second: Annotated[Path, typer.Argument(help="The second reviewer's.")],
    labels: options.Labels = None,
    config: options.Config = None,
) -> None:
    """Measure the agreement between two reviewers' sheets."""
    print_result(smartai.kappa(first, second, labels=labels, **options.site(config)))
