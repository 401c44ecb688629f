"""One service for each store. Two would settle the same changes twice, and leave later notes unscored."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path

import sqlalchemy as sa

from smartai.errors import InputError

# A killed service's lock takes a moment to go.
_WAIT_SECONDS = 3
_ADVISORY_KEY = int.from_bytes(b"smartai")
_TAKEN = "Another service is running on this store. Stop it, or name another store with --store."


@contextmanager
def _sqlite_claim(database: str) -> Iterator[None]:
    lock_file = Path(f"{Path(database).resolve()}.lock")
    lock_file.touch(mode=0o600)
    with closing(sqlite3.connect(lock_file, timeout=_WAIT_SECONDS, isolation_level=None)) as lock:
        try:
            lock.execute("pragma journal_mode=off")
            lock.execute("begin exclusive")
        except sqlite3.OperationalError:
            raise InputError(_TAKEN) from None
        yield


class _PostgresClaim:
    def __init__(self, engine: sa.Engine) -> None:
        self._connection = engine.execution_options(isolation_level="AUTOCOMMIT").connect()

    def take(self) -> bool:
        """A session that has the lock gets it again. After a failure, the next call reconnects."""
        try:
            # If this machine dies, the server lets go within a minute.
            for setting in ("idle=20", "interval=10", "count=3"):
                self._connection.exec_driver_sql(f"set tcp_keepalives_{setting}")
            return bool(self._connection.exec_driver_sql(f"select pg_try_advisory_lock({_ADVISORY_KEY})").scalar())
        except sa.exc.DBAPIError:
            self._connection.rollback()
            return False

    def close(self) -> None:
        self._connection.invalidate()
        self._connection.close()


@contextmanager
def _postgres_claim(engine: sa.Engine) -> Iterator[None]:
    with closing(_PostgresClaim(engine)) as claim:
        deadline = time.monotonic() + _WAIT_SECONDS
        while not claim.take():
            if time.monotonic() > deadline:
                raise InputError(_TAKEN)
            time.sleep(0.1)

        ended = threading.Event()

        def outlast_restarts() -> None:
            while not ended.wait(1):
                claim.take()

        keeper = threading.Thread(target=outlast_restarts, daemon=True)
        keeper.start()
        try:
            yield
        finally:
            ended.set()
            keeper.join()


def claimed(engine: sa.Engine) -> AbstractContextManager[None]:
    """The claim ends with the block, or with the process."""
    if engine.name == "sqlite":
        return _sqlite_claim(engine.url.database or "")
    return _postgres_claim(engine)
