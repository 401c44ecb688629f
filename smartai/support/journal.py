"""Finished batches of a long job, kept beside its output until it ends, so that a killed job resumes."""

import io
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import BinaryIO, TypeVar
from zlib import crc32

import pyarrow as pa

from smartai.support.progress import log

Batch = TypeVar("Batch")
Tables = list[pa.Table]
_WRITE_OPTIONS = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
_LONGEST_HEADER = 1024


class Journal:
    """A file with a record for each finished batch.

    A record is the line `JOB:DIGEST CHECKSUM SIZE SIZE ...`, and then an Arrow table of each of those sizes in bytes.
    The digest is of the batch's input, and the checksum is of the tables.
    """

    def __init__(self, stream: BinaryIO, job: str) -> None:
        self._stream = stream
        self._job = job

    def _key(self, digest: str) -> str:
        return f"{self._job}:{digest}"

    def _read_record(self, digest: str) -> Tables | None:
        """Return the next record's tables, if it is whole and for this input."""
        fields = self._stream.readline(_LONGEST_HEADER).split()
        if len(fields) < 3:
            return None
        key, checksum, *sizes = fields
        if key != self._key(digest).encode():
            return None
        if not all(number.isdigit() for number in (checksum, *sizes)):
            return None
        parts = [self._stream.read(int(size)) for size in sizes]
        if crc32(b"".join(parts)) != int(checksum):
            return None
        return [pa.ipc.open_stream(part).read_all() for part in parts]

    def _append_record(self, digest: str, tables: Tables) -> None:
        body = io.BytesIO()
        sizes = []
        for table in tables:
            start = body.tell()
            with pa.ipc.new_stream(body, table.schema, options=_WRITE_OPTIONS) as writer:
                writer.write_table(table)
            sizes.append(str(body.tell() - start))
        header = f"{self._key(digest)} {crc32(body.getbuffer())} {' '.join(sizes)}\n"
        self._stream.write(header.encode())
        self._stream.write(body.getbuffer())
        self._stream.flush()

    def resume(
        self,
        batches: Iterable[Batch],
        digest: Callable[[Batch], str],
        work: Callable[[Iterator[Batch]], Iterable[Tables]],
    ) -> Iterator[Tables]:
        """Yield each batch's results: stored ones for as long as the input is the same, and then those of `work`."""
        remaining = iter(batches)
        resumed = 0
        for batch in remaining:
            record_start = self._stream.tell()
            stored = self._read_record(digest(batch))
            if stored is None:
                # Nothing from here on can be used, so the journal is cut and this batch is put back.
                self._stream.seek(record_start)
                self._stream.truncate()
                remaining = chain([batch], remaining)
                break
            resumed += 1
            yield stored
        if resumed:
            log.info(f"Resumed after {resumed:,} batches that an interrupted run had finished.")

        # `work` may read ahead, so each batch's digest waits here for its results.
        pending_digests: deque[str] = deque()

        def unfinished_batches() -> Iterator[Batch]:
            for batch in remaining:
                pending_digests.append(digest(batch))
                yield batch

        for tables in work(unfinished_batches()):
            self._append_record(pending_digests.popleft(), tables)
            yield tables


def _remove_partial_files(output: Path) -> None:
    """Remove what a killed job had written of an output."""
    if not output.parent.is_dir():
        return
    for path in output.parent.iterdir():
        if path.name.startswith(f".{output.name}.") and path.suffix == ".partial":
            path.unlink()


@contextmanager
def journal_for(job: str, *outputs: Path | None) -> Iterator[Journal]:
    """Open the journal beside the first output.

    It outlives only a kill or an interrupt. After an error, such as a full disk, nothing is left.
    """
    wanted = [output for output in outputs if output]
    path = wanted[0].with_name(f".{wanted[0].name}.resume")
    if path.exists():
        for output in wanted:
            _remove_partial_files(output)
    path.parent.mkdir(parents=True, exist_ok=True)
    # Only Windows has O_BINARY.
    flags = os.O_RDWR | os.O_CREAT | getattr(os, "O_BINARY", 0)
    try:
        with os.fdopen(os.open(path, flags, 0o600), "r+b") as stream:
            yield Journal(stream, job[:32])
    except Exception:
        path.unlink(missing_ok=True)
        raise
    path.unlink(missing_ok=True)
