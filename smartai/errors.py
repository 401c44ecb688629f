"""The one error that users are meant to see."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path

_NAME = re.compile(r"[\w.:/\\~*?+@#-]{0,200}")


class InputError(Exception):
    """Bad input or usage. The message names the file, the place and the remedy, and holds no note text."""


def quoted(argument: object) -> str:
    """An argument for a message. Only a single word is repeated, as anything longer may be a misplaced note."""
    if isinstance(argument, str | int) and _NAME.fullmatch(str(argument)):
        return f"'{argument}'"
    return "(not repeated here, in case it is a note)"


def as_path(argument: object, role: str, remedy: str = "") -> Path:
    """A path that later errors are safe to repeat, because it exists or could not be a note."""
    if isinstance(argument, os.PathLike):
        return Path(argument)
    if not isinstance(argument, str):
        raise InputError(f"{role}: a value of the type {type(argument).__name__} cannot be read here.")
    looks_like_a_path = _NAME.fullmatch(argument) and re.search(r"[/\\]|\.\w", argument)
    if looks_like_a_path or _names_files(argument):
        return Path(argument)
    raise InputError(f"{role}: no such file or folder (the name is not repeated here, in case it is a note).{remedy}")


def _names_files(text: str) -> bool:
    # `os.path` answers False where `Path` raises an error that quotes the text.
    return os.path.exists(text) or (text.isprintable() and bool(glob.glob(text)))  # noqa: PTH110, PTH207


def suggestion(name: object, known: Iterable[str]) -> str:
    """A remedy for a name that is not among the known ones."""
    names = sorted(known)
    close = get_close_matches(str(name), names, n=1)
    return f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(names)}."


@contextmanager
def extra(name: str) -> Iterator[None]:
    """Around the imports of an optional feature."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f'{error.name} is not installed. In a clone of smartai, run: pip install ".[{name}]"'
        ) from None
