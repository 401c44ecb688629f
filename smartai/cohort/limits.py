"""Sizes past which input is refused. Each is well above what real exports hold."""

from pathlib import Path

import pyarrow as pa
from pydantic_core import from_json

from smartai.errors import InputError
from smartai.support.data_files import JsonObject

MAX_NOTE_BYTES = 50_000_000
# A line of JSON, an HL7 message or an XMI file, which wrap a note in much else.
MAX_RECORD_BYTES = 200_000_000
MAX_JSON_DEPTH = 200
# How many times its own size a file may unpack to, once that is large enough to matter.
MAX_EXPANSION = 200
_CHECK_EXPANSION_ABOVE_BYTES = 100_000_000


def check_expansion(path: Path, expanded: int) -> None:
    if expanded > _CHECK_EXPANSION_ABOVE_BYTES and expanded > MAX_EXPANSION * path.stat().st_size:
        raise InputError(f"{path}: expands to over {MAX_EXPANSION} times its size. If it is real, unpack it first.")


def check_record(size: int, place: object) -> None:
    if size > MAX_RECORD_BYTES:
        raise InputError(f"{place}: is over {MAX_RECORD_BYTES // 10**6} MB. Split or remove it.")


def read_whole(path: Path) -> bytes:
    """Read a file that is one record, unpacked if its name says so."""
    parts = []
    size = 0
    with pa.input_stream(path) as stream:
        while part := stream.read(1 << 22):
            parts.append(part)
            size += len(part)
            check_record(size, path)
            check_expansion(path, size)
    return b"".join(parts)


def json_object(text: str | bytes, place: object) -> JsonObject:
    try:
        value = from_json(text, cache_strings="keys")
    except ValueError as error:
        deep = f" under {MAX_JSON_DEPTH} levels deep" if "recursion" in str(error) else ""
        raise InputError(f"{place}: not a JSON object{deep}. Correct or remove it.") from None
    if not isinstance(value, dict):
        raise InputError(f"{place}: not a JSON object. Give one object a line.")
    return value
