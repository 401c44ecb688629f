import inspect
from typing import Annotated, Any

import typer

from smartai.cli import train
from smartai.errors import InputError


def run(
    trials: Annotated[int | None, typer.Option(help="How many, earlier and parallel ones included.")] = None,
    sampler: Annotated[str | None, typer.Option(help="random (the default), or tpe, which also prunes.")] = None,
    storage: Annotated[str | None, typer.Option(metavar="URL", help="Optuna's storage. Default: a file.")] = None,
    **given: Any,
) -> None:
    """Search for the best settings, and leave that run. The same command resumes, or joins in."""
    if given["folds"]:
        raise InputError("A search has seen every fold. Run `smartai train --folds` with the settings that it prints.")
    settings = train.training_settings(given, tune={"trials": trials, "sampler": sampler, "storage": storage})

    from smartai.support.progress import log
    from smartai.training.applicability import say_ignored
    from smartai.training.tuning import tune

    say_ignored(settings.train, given | {"epochs": None})
    folder = given["out"] or train.new_run(settings, f"{settings.train.arch}-tuned")
    log.info(f"Best settings: {tune(settings, folder)}")
    print(folder)


# `given` stands for every option of `train`.
*_own, _ = inspect.signature(run).parameters.values()
vars(run)["__signature__"] = inspect.Signature([*_own, *inspect.signature(train.run).parameters.values()])
run.__annotations__ |= train.run.__annotations__
