"""Finished batches of a long job, kept beside its output until it ends, so that a killed job resumes."""

import io
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, TypeVar
from zlib import crc32

import pyarrow as pa

from smartai.support.progress import log

T = TypeVar("T")
Tables = list[Any]
_OPTIONS = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)


class Journal:
    """A record is a line of `key, checksum and sizes`, and then its Arrow tables."""

    def __init__(self, stream: BinaryIO, job: str) -> None:
        self._stream, self._job = stream, job

    def _stored(self, digest: str) -> Tables | None:
        """The next record if it is whole and for this input. Otherwise the journal is cut here."""
        position = self._stream.tell()
        fields = self._stream.readline(1024).split()
        if fields[:1] == [f"{self._job}:{digest}".encode()] and len(fields) > 2 and b"".join(fields[1:]).isdigit():
            parts = [self._stream.read(int(size)) for size in fields[2:]]
            if crc32(b"".join(parts)) == int(fields[1]):
                return [pa.ipc.open_stream(part).read_all() for part in parts]
        self._stream.truncate(self._stream.seek(position))
        return None

    def _append(self, digest: str, tables: Tables) -> None:
        sink, sizes = io.BytesIO(), list[int]()
        for table in tables:
            with pa.ipc.new_stream(sink, table.schema, options=_OPTIONS) as writer:
                writer.write_table(table)
            sizes.append(sink.tell() - sum(sizes))
        self._stream.write(f"{self._job}:{digest} {crc32(sink.getbuffer())} {' '.join(map(str, sizes))}\n".encode())
        self._stream.write(sink.getbuffer())
        self._stream.flush()

    def through(
        self, batches: Iterable[T], digest: Callable[[T], str], work: Callable[[Iterator[T]], Iterable[Tables]]
    ) -> Iterator[Tables]:
        """Each batch's results: stored ones for as long as the input is the same, and then from `work`."""
        rest, done = iter(batches), 0
        for batch in rest:
            if (stored := self._stored(digest(batch))) is None:
                rest = chain([batch], rest)
                break
            done += 1
            yield stored
        if done:
            log.info(f"Resumed after {done:,} batches that an interrupted run had finished.")
        digests: list[str] = []

        def noted() -> Iterator[T]:
            for batch in rest:
                digests.append(digest(batch))
                yield batch

        for tables in work(noted()):
            self._append(digests.pop(0), tables)
            yield tables


@contextmanager
def journal_for(job: str, *outputs: Path | None) -> Iterator[Journal]:
    """It outlives only a kill or an interrupt. After an error, such as a full disk, nothing is left."""
    paths = [output for output in outputs if output]
    path = paths[0].with_name(f".{paths[0].name}.resume")
    if path.exists():
        for output in paths:
            for stale in output.parent.iterdir() if output.parent.is_dir() else ():
                if stale.name.startswith(f".{output.name}.") and stale.suffix == ".partial":
                    stale.unlink()
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT | getattr(os, "O_BINARY", 0), 0o600), "r+b") as stream:
            yield Journal(stream, job[:32])
    except Exception:
        path.unlink(missing_ok=True)
        raise
    path.unlink(missing_ok=True)
