"""Note text set aside, so that it can be read back in any order without filling memory."""

import os
import tempfile
import threading
import weakref
import zlib
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from smartai.schema import Array
from smartai.support.digests import value_digest

_IN_MEMORY_BYTES = 32 << 20


def text_buffers(texts: pa.Array | pa.ChunkedArray) -> tuple[Array, Array]:
    """The UTF-8 bytes of Arrow strings, and where each starts and ends in them. A null is empty.

    >>> data, bounds = text_buffers(pa.array(["no", None, "é"]))
    >>> data.tobytes().decode(), bounds.tolist()
    ('noé', [0, 2, 2, 4])
    """
    if isinstance(texts, pa.ChunkedArray):
        texts = texts.combine_chunks()
    texts = texts.cast(pa.large_string())
    if texts.null_count:
        texts = texts.fill_null("")
    _, offsets, data = texts.buffers()
    # An empty array may have no buffers, and a slice shares those of the whole array.
    all_bounds = np.frombuffer(offsets or bytes(8), np.int64)
    bounds = all_bounds[texts.offset : texts.offset + len(texts) + 1]
    content = np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]]
    content.flags.writeable = False  # one array type, so that kernels compile once
    return content, bounds - bounds[0]


def text_array(data: Array | bytes | bytearray, bounds: Array) -> pa.LargeStringArray:
    """The inverse of `text_buffers`. It copies nothing."""
    return pa.LargeStringArray.from_buffers(len(bounds) - 1, pa.py_buffer(bounds), pa.py_buffer(data))


def blank_texts(texts: pa.Array | pa.ChunkedArray) -> Array:
    return np.asarray(pc.or_(pc.utf8_is_space(texts), pc.equal(texts, "")))


def table_digest(table: pa.Table) -> str:
    """A digest of a table of text columns."""
    checksums = []
    for column in table.columns:
        data, bounds = text_buffers(column)
        checksums += [zlib.crc32(data.data), zlib.crc32(bounds.data)]
    return value_digest(checksums)


def bounds_of(lengths: Array | Sequence[int]) -> Array:
    """Where each of several runs starts, and where the last ends.

    >>> bounds_of([2, 0, 3]).tolist()
    [0, 2, 2, 5]
    """
    bounds = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=bounds[1:])
    return bounds


class TextStore:
    """Large inputs spill to a temporary file that has no name, and so cannot outlive the process."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115 - lives as long as self
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def append(self, texts: pa.Array | pa.ChunkedArray) -> dict[str, Array]:
        """Store texts, and return their `position`, `size` and `checksum` columns of the note index."""
        data, bounds = text_buffers(texts)
        position = self._file.seek(0, os.SEEK_END)
        view = data.data
        self._file.write(view)
        checksums = np.array([zlib.crc32(view[start:end]) for start, end in pairwise(bounds.tolist())], np.int64)
        return {"position": position + bounds[:-1], "size": np.diff(bounds), "checksum": checksums}

    def read(self, positions: Array, sizes: Array) -> pa.LargeStringArray:
        """Read texts back. Each run of texts that lie end to end in the file takes one read.

        >>> store = TextStore()
        >>> stored = store.append(pa.array(["one", "two", "three"]))
        >>> store.read(stored["position"][[1, 2, 0]], stored["size"][[1, 2, 0]]).to_pylist()  # in two reads
        ['two', 'three', 'one']
        """
        bounds = bounds_of(sizes)
        data = bytearray(int(bounds[-1]))
        starts_a_run = np.ones(len(sizes), bool)
        starts_a_run[1:] = positions[1:] != positions[:-1] + sizes[:-1]
        run_positions = positions[starts_a_run].tolist()
        run_bounds = [*bounds[:-1][starts_a_run].tolist(), len(data)]
        with self._lock:
            for position, (start, end) in zip(run_positions, pairwise(run_bounds), strict=True):
                self._file.seek(position)
                self._file.readinto(memoryview(data)[start:end])
        return text_array(data, bounds)
