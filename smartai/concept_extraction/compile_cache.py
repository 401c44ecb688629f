"""Compiled lexicons and rules, kept between runs. They hold no patient data, and may be deleted at will."""

import contextlib
import os
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from smartai.concept_extraction.phrases import read_only
from smartai.schema import Array
from smartai.support.digests import value_digest
from smartai.support.files import whole_file

_KEPT_FILES = 24


@cache
def _compiler_digest() -> str:
    return value_digest([path.read_text("utf-8") for path in sorted(Path(__file__).parent.glob("*.py"))])


def cached_arrays(source: Any, build: Callable[[], Mapping[str, Any]]) -> dict[str, Array]:
    """What `build` returns for this `source`, read-only."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "smartai"
    path = folder / f"{value_digest([_compiler_digest(), source])[:32]}.npz"
    try:
        with path.open("rb") as stream, np.load(stream) as stored:
            arrays = dict(stored)
    except (OSError, ValueError, EOFError, BadZipFile):
        arrays = dict(build())
        # A read-only home costs a second at each start, and nothing else.
        with contextlib.suppress(OSError):
            with whole_file(path) as partial, partial.open("wb") as target:
                np.savez(target, **arrays)
            for old in sorted(folder.glob("*.npz"), key=lambda file: -file.stat().st_mtime)[_KEPT_FILES:]:
                old.unlink()
    return {name: read_only(array) for name, array in arrays.items()}


def restored(kind: Any, arrays: Mapping[str, Array], prefix: str) -> Any:
    """A named tuple from its `flattened` arrays."""
    values = (arrays[f"{prefix}.{name}"] for name in kind._fields)
    return kind(*(value if value.ndim else int(value) for value in values))


def flattened(**groups: Any) -> dict[str, Any]:
    return {f"{prefix}.{name}": v for prefix, group in groups.items() for name, v in group._asdict().items()}
