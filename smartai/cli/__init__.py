"""The `smartai` command. Each command parses its options, calls the API and prints."""

import atexit
import gc
import io
import logging
import os
import signal
import sys
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from smartai.cli import concepts, options, project, review, screening, service, training, validation
from smartai.cli.output import CommandWithChoices
from smartai.errors import InputError
from smartai.support.progress import log

_BAD_INPUT = 2
_FAILURE = 1
# Errors of the system that come from a path that the user gave.
_MISTAKEN_PATH = (FileNotFoundError, FileExistsError, IsADirectoryError, NotADirectoryError, PermissionError)

# In the order of the help. A command has its function's name.
_COMMANDS: list[Callable[..., None]] = [
    project.demo,
    project.init,
    project.synth,
    project.check,
    concepts.extract,
    training.train,
    training.tune,
    validation.calibrate,
    validation.evaluate,
    validation.bias_report,
    validation.compare,
    validation.explain,
    validation.report,
    screening.screen,
    service.serve,
    screening.lint,
    review.sample,
    review.kappa,
]


def _group(commands: list[Callable[..., None]], summary: str | None = None) -> typer.Typer:
    group = typer.Typer(
        help=summary, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
    )
    for command in commands:
        group.command(cls=CommandWithChoices)(command)
    return group


app = _group(_COMMANDS)
app.add_typer(_group([concepts.build, concepts.suggest], "Compile a vocabulary, or find words for one."), name="vocab")
app.add_typer(
    _group(
        [service.add_user, service.remove_user, service.export], "Manage the live service's users, or export from it."
    ),
    name="store",
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("smartai-screen"))
        raise typer.Exit


def _defaults(command: object, given: Mapping[str, object]) -> dict[str, object]:
    """The same defaults for every command under this one, so that `--config` may come before the command's name."""
    if isinstance(command, typer.core.TyperGroup):
        return {name: _defaults(inner, given) for name, inner in command.commands.items()}
    return dict(given)


@app.callback()
def _before(
    context: typer.Context,
    config: options.Config = None,
    quiet: Annotated[bool, typer.Option("--quiet", help="Print only warnings and results.")] = False,
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """Find patients who need help with substance use, from the notes a hospital already writes."""
    log.handlers = [logging.StreamHandler(sys.stderr)]
    log.propagate = False
    log.setLevel(logging.WARNING if quiet else logging.INFO)
    context.default_map = _defaults(context.command, {"config": config})


def main(arguments: list[str] | None = None) -> None:
    os.umask(0o077)
    # Searching the libraries' objects for garbage, while they load and again at exit, took a third of a short command.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # torch then asks Linux for huge pages, which makes a fresh gradient several times quicker to fill.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Ending by exception lets half-written files be removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app(arguments, prog_name="smartai")
    except InputError as error:
        _fail(str(error), _BAD_INPUT)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        cause = os.strerror(error.errno) if error.errno else type(error).__name__
        _fail(f"{place}{cause}.", _BAD_INPUT if isinstance(error, _MISTAKEN_PATH) else _FAILURE)
    except Exception as error:
        if os.environ.get("SMARTAI_DEBUG"):
            raise
        # A library's message may quote a note, so only the place is printed.
        place = _last_place_in_package(error)
        _fail(
            f"unexpected {type(error).__name__} at {place}. SMARTAI_DEBUG=1 shows more, which may include note text.",
            _FAILURE,
        )


def _last_place_in_package(error: Exception) -> str:
    """Such as `smartai/models/networks/spec.py:40`."""
    package = Path(__file__).parent.parent
    ours = [frame for frame in traceback.extract_tb(error.__traceback__) if package in Path(frame.filename).parents]
    return f"{Path(ours[-1].filename).relative_to(package.parent)}:{ours[-1].lineno}"


def _fail(message: str, status: int) -> NoReturn:
    print(f"smartai: {' '.join(message.splitlines())}", file=sys.stderr)
    sys.exit(status)
