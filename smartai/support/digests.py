"""Fingerprints of files, values and arrays."""

import hashlib
import json
from pathlib import Path

from smartai.schema import Array


def file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def value_digest(value: object) -> str:
    """Of anything that JSON can hold. Other values, such as paths and dates, count as their text."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def array_digest(*arrays: Array) -> str:
    return value_digest([hashlib.sha256(array.tobytes()).hexdigest() for array in arrays])
