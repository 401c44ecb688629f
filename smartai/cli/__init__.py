"""The `smartai` command. Each command imports what it needs when it runs, so that starting is quick."""

import atexit
import gc
import io
import logging
import os
import signal
import sys
import traceback
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer

from smartai.cli import options, store
from smartai.errors import InputError
from smartai.support.progress import log

_COMMANDS = ("demo", "init", "synth", "check", "extract", "train", "tune", "calibrate", "evaluate", "bias-report",
             "compare", "explain", "report", "screen", "serve", "lint", "sample", "kappa")  # fmt: skip
_BAD_INPUT, _FAILURE = 2, 1

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
vocab = typer.Typer(no_args_is_help=True, help="Compile a vocabulary, or find words for one.", rich_markup_mode=None)
stored = typer.Typer(
    no_args_is_help=True, help="Manage the live service's users, or export from it.", rich_markup_mode=None
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("smartai-screen"))
        raise typer.Exit


def _defaults(command: Any, given: dict[str, Any]) -> dict[str, Any]:
    """The same defaults for every command under this one."""
    return {name: _defaults(inner, given) for name, inner in getattr(command, "commands", {}).items()} or given


@app.callback()
def _before(
    context: typer.Context,
    config: options.Config = None,
    quiet: Annotated[bool, typer.Option("--quiet", help="Print only warnings and results.")] = False,
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """Find patients who need help with substance use, from the notes a hospital already writes."""
    log.handlers, log.propagate = [logging.StreamHandler(sys.stderr)], False
    log.setLevel(logging.WARNING if quiet else logging.INFO)
    context.default_map = _defaults(context.command, {"config": config})


for _name in _COMMANDS:
    app.command(_name)(import_module(f"smartai.cli.{_name.replace('-', '_')}").run)
vocab.command("build")(import_module("smartai.cli.vocab_build").run)
vocab.command("suggest")(import_module("smartai.cli.vocab_suggest").run)
for _command in (store.add_user, store.remove_user, store.export):
    stored.command()(_command)
app.add_typer(vocab, name="vocab")
app.add_typer(stored, name="store")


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
        mistaken = isinstance(
            error,
            FileNotFoundError | FileExistsError | IsADirectoryError | NotADirectoryError | PermissionError,
        )
        place = f"{error.filename}: " if error.filename else ""
        _fail(
            f"{place}{os.strerror(error.errno) if error.errno else type(error).__name__}.",
            _BAD_INPUT if mistaken else _FAILURE,
        )
    except Exception as error:
        if os.environ.get("SMARTAI_DEBUG"):
            raise
        # A library's message may quote a note, so only the place is printed.
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = f"{Path(frame.filename).name}:{frame.lineno}"
        _fail(
            f"unexpected {type(error).__name__} at {place}. SMARTAI_DEBUG=1 shows more, which may include note text.",
            _FAILURE,
        )


def _fail(message: str, status: int) -> None:
    print(f"smartai: {' '.join(message.splitlines())}", file=sys.stderr)
    sys.exit(status)
