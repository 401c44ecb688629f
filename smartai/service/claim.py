"""One service for each store. Two would settle the same changes twice, and leave later notes unscored."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import sqlalchemy as sa

from smartai.errors import InputError

# A killed service's lock takes a moment to go.
_WAIT_SECONDS = 3
_ADVISORY_KEY = int.from_bytes(b"smartai")
_TAKEN = "Another service is running on this store. Stop it, or name another store with --store."


@contextmanager
def _sqlite_claim(database: str) -> Iterator[None]:
    with closing(sqlite3.connect(f"{Path(database).resolve()}.lock", _WAIT_SECONDS, isolation_level=None)) as lock:
        try:
            lock.execute("pragma journal_mode=off")
            lock.execute("begin exclusive")
        except sqlite3.OperationalError:
            raise InputError(_TAKEN) from None
        yield


@contextmanager
def _postgres_claim(engine: sa.Engine) -> Iterator[None]:
    with engine.execution_options(isolation_level="AUTOCOMMIT").connect() as connection:
        try:
            # If this machine dies, the server lets go within a minute.
            connection.exec_driver_sql("set tcp_keepalives_idle=20; set tcp_keepalives_interval=10")
            connection.exec_driver_sql("set tcp_keepalives_count=3")
            deadline = time.monotonic() + _WAIT_SECONDS
            while not connection.exec_driver_sql(f"select pg_try_advisory_lock({_ADVISORY_KEY})").scalar():
                if time.monotonic() > deadline:
                    raise InputError(_TAKEN)
                time.sleep(0.1)
            yield
        finally:
            connection.invalidate()


@contextmanager
def claimed(engine: sa.Engine) -> Iterator[None]:
    """The claim ends with the process, or when PostgreSQL restarts."""
    with _sqlite_claim(engine.url.database or "") if engine.name == "sqlite" else _postgres_claim(engine):
        yield
