"""The one error that users are meant to see."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

_NAME = re.compile(r"[\w.:/\\~*?+@#-]{0,100}")


class InputError(Exception):
    """Bad input or usage. The message names the file, the place and the remedy, and holds no note text."""


def quoted(argument: object) -> str:
    """An argument for a message. Only a single word is repeated, as anything longer may be a misplaced note."""
    if isinstance(argument, str | int) and _NAME.fullmatch(str(argument)):
        return f"'{argument}'"
    return "(not repeated here, in case it is a note)"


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
