"""Writing results: whole or not at all, and readable by their owner only."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from smartai.errors import InputError


class Anchored:
    """A path that keeps its meaning if the working directory changes, and until then reads as it was given."""

    def __init__(self, path: Path) -> None:
        self._given = path
        self.absolute = path.absolute()

    @property
    def path(self) -> Path:
        return self._given if self._given.absolute() == self.absolute else self.absolute


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a private sibling of `path`, which takes its place only if the block ends well."""
    if path.is_dir():
        raise InputError(f"{path}: is a folder. Name a file to write.")
    path.parent.mkdir(parents=True, exist_ok=True)
    handle, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.", suffix=".partial")
    os.close(handle)
    try:
        yield Path(name)
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)


@contextmanager
def whole_folder(path: Path) -> Iterator[Path]:
    """The same for a folder. What was at `path` is replaced, so callers check that first."""
    path.parent.mkdir(parents=True, exist_ok=True)
    holder = Path(tempfile.mkdtemp(dir=path.parent, prefix=f".{path.name}.", suffix=".partial"))
    try:
        (holder / "new").mkdir(mode=0o700)
        yield holder / "new"
        if path.exists():
            path.rename(holder / "old")
        (holder / "new").rename(path)
    finally:
        shutil.rmtree(holder)


def write_text(path: Path, text: str) -> None:
    with whole_file(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def unused_name(path: Path) -> Path:
    """`runs/cnn` if nothing is there yet, and otherwise `runs/cnn-2`, `runs/cnn-3` and so on."""
    if not path.exists():
        return path
    numbered = (path.with_name(f"{path.name}-{number}") for number in count(2))
    return next(candidate for candidate in numbered if not candidate.exists())


def require_unused(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder}: already exists. Choose another --out, or remove it first.")


def require_distinct(*paths: Path | None) -> None:
    named = [path.resolve() for path in paths if path]
    for path in named:
        if named.count(path) > 1:
            raise InputError(f"{path}: is named for two purposes. Give each its own file.")
