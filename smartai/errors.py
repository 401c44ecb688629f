"""The one error that users are meant to see."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path

_NAME = re.compile(r"[\w.:/\\~*?+@#-]{0,200}")
_FILE_NAME = re.compile(r".{1,300}\.\w{1,10}")
# A label is a column's name, in which spaces have become underscores.
_MOST_JOINED_WORDS = 3
_WITHHELD = "(not repeated here, in case it is a note)"


class InputError(Exception):
    """Bad input or usage. The message names the file, the place and the remedy, and holds no note text."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        # A traceback would show the library's error that led to this one, and that may quote a note.
        self.__suppress_context__ = True


def _is_a_short_name(argument: object) -> bool:
    if not isinstance(argument, str | int):
        return False
    return bool(_NAME.fullmatch(str(argument))) and str(argument).count("_") < _MOST_JOINED_WORDS


def quoted(argument: object) -> str:
    """An argument for a message. Only a short name is repeated, as anything longer may be a misplaced note."""
    return f"'{argument}'" if _is_a_short_name(argument) else _WITHHELD


def shown(name: str | Path) -> str:
    """The same for a key or a path, with no quotation marks. A file's name may have spaces."""
    text = str(name)
    return text if _NAME.fullmatch(text) or _FILE_NAME.fullmatch(text) else _WITHHELD


def as_path(argument: object, role: str, remedy: str = "") -> Path:
    """A path that later errors are safe to repeat, because it exists or could not be a note."""
    if not isinstance(argument, str | os.PathLike):
        raise InputError(f"{role}: a value of the type {type(argument).__name__} cannot be read here.")
    text = os.fspath(argument)
    if isinstance(argument, str):
        looks_like_a_path = bool(_NAME.fullmatch(text) and re.search(r"[/\\]|\.\w", text))
    else:
        looks_like_a_path = shown(text) == text
    if looks_like_a_path or _names_files(text):
        return Path(text)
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
