"""Note text set aside, so that it can be read back in any order without filling memory."""

import tempfile
import threading
import weakref
import zlib
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from smartai.schema import Array
from smartai.support.digests import value_digest

_IN_MEMORY_BYTES = 32 << 20


def text_buffers(texts: Any) -> tuple[Array, Array]:
    """The UTF-8 bytes of Arrow strings, and where each starts and ends in them."""
    if isinstance(texts, pa.ChunkedArray):
        texts = texts.combine_chunks()
    texts = texts.cast(pa.large_string())
    if texts.null_count:
        texts = texts.fill_null("")
    _, offsets, data = texts.buffers()
    bounds = np.frombuffer(offsets or bytes(8), np.int64)[texts.offset : texts.offset + len(texts) + 1]
    content = np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]]
    content.flags.writeable = False  # one array type, so that kernels compile once
    return content, bounds - bounds[0]


def text_array(data: Any, bounds: Array) -> Any:
    return pa.LargeStringArray.from_buffers(len(bounds) - 1, pa.py_buffer(bounds), pa.py_buffer(data))


def blank_texts(texts: Any) -> Array:
    return np.asarray(pc.or_(pc.utf8_is_space(texts), pc.equal(texts, "")))


def table_digest(table: Any) -> str:
    """Of a table of text columns."""
    return value_digest([zlib.crc32(part.data) for column in table.columns for part in text_buffers(column)])


def bounds_of(lengths: Any) -> Array:
    """Where each of several runs starts, and where the last ends."""
    bounds = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=bounds[1:])
    return bounds


class TextStore:
    """Large inputs spill to a temporary file that has no name, and so cannot outlive the process."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115 - lives as long as self
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def append(self, texts: Any) -> dict[str, Array]:
        """Store texts, and return the position, size and checksum of each."""
        data, bounds = text_buffers(texts)
        position = self._file.seek(0, 2)
        view = data.data
        self._file.write(view)
        checksums = np.array([zlib.crc32(view[a:b]) for a, b in pairwise(bounds.tolist())], np.int64)
        return {"position": position + bounds[:-1], "size": np.diff(bounds), "checksum": checksums}

    def read(self, positions: Array, sizes: Array) -> Any:
        bounds = bounds_of(sizes)
        data = bytearray(int(bounds[-1]))
        run_starts = np.flatnonzero(np.r_[True, positions[1:] != positions[:-1] + sizes[:-1]][: len(sizes)])
        edges = pairwise(bounds[np.r_[run_starts, len(sizes)]].tolist())
        with self._lock:
            for position, (start, end) in zip(positions[run_starts].tolist(), edges, strict=True):
                self._file.seek(position)
                self._file.readinto(memoryview(data)[start:end])
        return text_array(data, bounds)
