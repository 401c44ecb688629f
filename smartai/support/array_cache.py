"""A folder of arrays that were slow to compute. It keeps the most recently used, and may be deleted at any time."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from numpy.typing import ArrayLike

from smartai.schema import Array
from smartai.support.files import whole_file


@dataclass(frozen=True)
class ArrayCache:
    """A key is a digest of all that the arrays depend on. A folder that cannot be written costs only time."""

    folder: Path
    most_entries: int

    def _path(self, key: str) -> Path:
        return self.folder / f"{key[:32]}.npz"

    def get(self, key: str) -> dict[str, Array] | None:
        """None where the entry is missing or damaged."""
        try:
            with self._path(key).open("rb") as stream, np.load(stream) as stored:
                arrays = dict(stored)
        except (OSError, ValueError, EOFError, BadZipFile):
            return None
        with suppress(OSError):
            self._path(key).touch()
        return arrays

    def put(self, key: str, arrays: Mapping[str, ArrayLike]) -> None:
        with suppress(OSError):
            self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            with whole_file(self._path(key)) as partial, partial.open("wb") as stream:
                np.savez(stream, allow_pickle=False, **arrays)
            newest_first = sorted(self.folder.glob("*.npz"), key=lambda file: file.stat().st_mtime, reverse=True)
            for stale in newest_first[self.most_entries :]:
                stale.unlink(missing_ok=True)
