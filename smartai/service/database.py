"""The service's tables, and the migrations that make them."""

import sqlite3
from collections.abc import Callable
from pathlib import Path

import sqlalchemy as sa

from smartai.errors import InputError

_tables = sa.MetaData()
# SQLite numbers rows itself only if the type is spelled INTEGER.
_SERIAL = sa.BigInteger().with_variant(sa.Integer, "sqlite")
_SQLITE_PRAGMAS = ("journal_mode=wal", "synchronous=full", "secure_delete=on", "busy_timeout=30000")

# Times are seconds since 1970. Text from a sender is kept as bytes, since PostgreSQL refuses some characters.
version = sa.Table("smartai_version", _tables, sa.Column("version", sa.Integer))
messages = sa.Table(
    "messages",
    _tables,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("received", sa.Double, index=True),
)
rejected = sa.Table(
    "rejected",
    _tables,
    sa.Column("id", _SERIAL, primary_key=True),
    sa.Column("received", sa.Double),
    sa.Column("sender", sa.Text),
    sa.Column("reason", sa.Text),
    sa.Column("body", sa.LargeBinary),
)
aliases = sa.Table(
    "aliases",
    _tables,
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("old", sa.Text, primary_key=True),
    sa.Column("new", sa.Text),
)
users = sa.Table(
    "users",
    _tables,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("salt", sa.LargeBinary),
    sa.Column("password", sa.LargeBinary),
)
audit = sa.Table(
    "audit",
    _tables,
    sa.Column("id", _SERIAL, primary_key=True),
    sa.Column("time", sa.Double),
    sa.Column("who", sa.Text),
    sa.Column("action", sa.Text),
    sa.Column("encounter_id", sa.Text),
    sa.Column("patient_id", sa.Text),
)
notes = sa.Table(
    "notes",
    _tables,
    sa.Column("id", _SERIAL, primary_key=True),
    sa.Column("encounter_id", sa.Text, index=True),
    sa.Column("note_id", sa.Text),
    sa.Column("time", sa.Text),
    sa.Column("replaces", sa.Text),
    sa.Column("cancelled", sa.Text),
    sa.Column("text", sa.LargeBinary),
)
# `rows.Encounter` says what these columns mean.
encounters = sa.Table(
    "encounters",
    _tables,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("patient_id", sa.Text, index=True),
    sa.Column("pending", sa.Integer, index=True),
    sa.Column("created", sa.Double, index=True),
    sa.Column("updated", sa.Double),
    sa.Column("status", sa.Text),
    sa.Column("facts", sa.JSON),
    sa.Column("scores", sa.JSON),
    sa.Column("model", sa.Text),
    sa.Column("problem", sa.Text),
    sa.Column("purged", sa.Boolean),
)
alerts = sa.Table(
    "alerts",
    _tables,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("state", sa.Text, index=True),
    sa.Column("encounter_id", sa.Text),
    sa.Column("label", sa.Text),
    sa.Column("score", sa.Double),
    sa.Column("raised", sa.Double),
    sa.Column("answered_by", sa.Text),
    sa.UniqueConstraint("encounter_id", "label"),
)

HAS_NOTES = sa.exists().where(notes.c.encounter_id == encounters.c.id)

# Step `n` turns format `n` into `n + 1`. A new store is made whole at the latest format, and skips them.
MIGRATIONS: dict[int, Callable[[sa.Connection], object]] = {}


def sqlite_driver(connection: sa.Connection) -> sqlite3.Connection:
    """The connection beneath SQLAlchemy's, for statements that must not start a transaction."""
    driver = connection.connection.driver_connection
    assert isinstance(driver, sqlite3.Connection)
    return driver


def _configure_sqlite(driver: sqlite3.Connection, _pool_entry: object) -> None:
    # Python's driver would leave changes to tables outside the transaction.
    driver.isolation_level = None
    for pragma in _SQLITE_PRAGMAS:
        driver.execute(f"pragma {pragma}")


def _begin_sqlite(connection: sa.Connection) -> None:
    writing = connection.get_execution_options().get("writing")
    sqlite_driver(connection).execute("begin immediate" if writing else "begin")


def _sqlite_engine(url: sa.URL) -> sa.Engine:
    if not url.database or url.database == ":memory:":
        raise InputError("The store must be a file or a server, so that it outlives the service.")
    path = Path(url.database)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # SQLite would leave the mode to the umask. It gives the -wal and -shm files the same mode as this one.
    path.touch(mode=0o600)
    engine = sa.create_engine(url, hide_parameters=True)
    sa.event.listen(engine, "connect", _configure_sqlite)
    sa.event.listen(engine, "begin", _begin_sqlite)
    return engine


def _postgres_engine(url: sa.URL) -> sa.Engine:
    return sa.create_engine(
        url.set(drivername="postgresql+psycopg"),
        hide_parameters=True,
        pool_pre_ping=True,
        connect_args={"connect_timeout": 5},
    )


def _url_of(store: str) -> sa.URL:
    if "://" not in store:
        return sa.URL.create("sqlite", database=store)
    try:
        return sa.make_url(store)
    except (sa.exc.ArgumentError, ValueError):
        raise InputError("The store is not a valid URL. Write it as postgresql://user@host/database.") from None


def _migrate(connection: sa.Connection, name: str) -> None:
    latest = len(MIGRATIONS) + 1
    present = set(sa.inspect(connection).get_table_names())
    if version.name not in present:
        taken = present & set(_tables.tables)
        if taken:
            raise InputError(f"{name}: already has a table named {min(taken)}. Give smartai a database of its own.")
        _tables.create_all(connection)
        connection.execute(version.insert(), {"version": latest})
    found = connection.execute(sa.select(version.c.version)).scalar_one()
    if found > latest:
        raise InputError(f"{name}: has format {found}, and this release reads up to {latest}. Upgrade smartai.")
    for step in range(found, latest):
        MIGRATIONS[step](connection)
        connection.execute(version.update().values(version=step + 1))


def open_database(store: str) -> sa.Engine:
    """Open a SQLite file or a URL, and bring its tables to the latest format."""
    url = _url_of(store)
    name = url.render_as_string()
    if url.get_backend_name() == "sqlite":
        engine = _sqlite_engine(url)
    elif url.get_backend_name() in ("postgres", "postgresql"):
        engine = _postgres_engine(url)
    else:
        raise InputError(f"{name}: is neither SQLite nor PostgreSQL. Use one of those.")
    try:
        with engine.execution_options(writing=True).begin() as connection:
            _migrate(connection, name)
    except InputError:
        engine.dispose()
        raise
    except sa.exc.DBAPIError as error:
        engine.dispose()
        reason = str(error.orig).splitlines()[0]
        raise InputError(f"{name}: cannot be opened ({reason}). Check the store.") from None
    return engine
