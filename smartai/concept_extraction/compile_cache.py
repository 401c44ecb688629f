"""Compiled lexicons and rules, kept between runs. They hold no patient data, and may be deleted at will."""

import os
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from smartai.concept_extraction.phrases import read_only
from smartai.schema import Array
from smartai.support.array_cache import ArrayCache
from smartai.support.digests import value_digest

Record = TypeVar("Record", bound=NamedTuple)
_MOST_ENTRIES = 24


@cache
def _compiler_digest() -> str:
    """Of this package's code, so that nothing that another version compiled is used."""
    return value_digest([path.read_text("utf-8") for path in sorted(Path(__file__).parent.glob("*.py"))])


def cached_arrays(source: object, build: Callable[[], Mapping[str, Array]]) -> dict[str, Array]:
    """What `build` returns for this `source`, read-only. A read-only home costs a second at each start."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "smartai"
    stored = ArrayCache(folder, _MOST_ENTRIES)
    key = value_digest([_compiler_digest(), source])
    arrays = stored.get(key)
    if arrays is None:
        arrays = dict(build())
        stored.put(key, arrays)
    return {name: read_only(array) for name, array in arrays.items()}


def record_to_arrays(record: NamedTuple, prefix: str) -> dict[str, Array]:
    """A named tuple of arrays and integers, under names such as `prefix.field`."""
    return {f"{prefix}.{name}": np.asarray(value) for name, value in record._asdict().items()}


def record_from_arrays(record_type: type[Record], arrays: Mapping[str, Array], prefix: str) -> Record:
    """The reverse of `record_to_arrays`."""
    values = [arrays[f"{prefix}.{name}"] for name in record_type._fields]
    return record_type._make(value if value.ndim else int(value) for value in values)
