"""The service's tables, and the migrations that make them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from smartai.errors import InputError

_tables = sa.MetaData()
# SQLite numbers rows itself only if the type is spelled INTEGER.
_SERIAL = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def _table(name: str, *parts: Any, **columns: Any) -> sa.Table:
    return sa.Table(name, _tables, *parts, *(sa.Column(column, kind) for column, kind in columns.items()))


def _key(name: str, kind: Any = sa.Text) -> Any:
    return sa.Column(name, kind, primary_key=True)


def _indexed(name: str, kind: Any = sa.Text) -> Any:
    return sa.Column(name, kind, index=True)


# Times are seconds since 1970. Text from a sender is kept as bytes, since PostgreSQL refuses some characters.
version = _table("smartai_version", version=sa.Integer)
messages = _table("messages", _key("digest"), _indexed("received", sa.Double))
rejected = _table(
    "rejected", _key("id", _SERIAL), received=sa.Double, sender=sa.Text, reason=sa.Text, body=sa.LargeBinary
)
aliases = _table("aliases", _key("kind"), _key("old"), new=sa.Text)
users = _table("users", _key("name"), salt=sa.LargeBinary, password=sa.LargeBinary)
audit = _table(
    "audit", _key("id", _SERIAL), time=sa.Double, who=sa.Text, action=sa.Text, encounter_id=sa.Text, patient_id=sa.Text
)
notes = _table(
    "notes",
    _key("id", _SERIAL),
    _indexed("encounter_id"),
    **dict.fromkeys(("note_id", "time", "replaces", "cancelled"), sa.Text),
    text=sa.LargeBinary,
)
# `pending` counts the changes that the scores do not yet reflect.
encounters = _table(
    "encounters",
    _key("id"),
    _indexed("patient_id"),
    _indexed("pending", sa.Integer),
    _indexed("created", sa.Double),
    updated=sa.Double,
    status=sa.Text,
    facts=sa.JSON,
    scores=sa.JSON,
    model=sa.Text,
    problem=sa.Text,
    purged=sa.Boolean,
)
alerts = _table(
    "alerts",
    _key("id"),
    _indexed("state"),
    sa.Column("encounter_id", sa.Text),
    sa.Column("label", sa.Text),
    sa.UniqueConstraint("encounter_id", "label"),
    score=sa.Double,
    raised=sa.Double,
    answered_by=sa.Text,
)

HAS_NOTES = sa.exists().where(notes.c.encounter_id == encounters.c.id)

# Step `n` turns format `n` into `n + 1`. A new store is made whole at the latest format, and skips them.
MIGRATIONS: dict[int, Callable[[sa.Connection], object]] = {}


def _prepare_sqlite(engine: sa.Engine) -> None:
    if not engine.url.database or engine.url.database == ":memory:":
        raise InputError("The store must be a file or a server, so that it outlives the service.")
    path = Path(engine.url.database)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(0o600)

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        # Python's driver would leave changes to tables outside the transaction.
        connection.isolation_level = None
        for pragma in ("journal_mode=wal", "synchronous=full", "secure_delete=on", "busy_timeout=30000"):
            connection.execute(f"pragma {pragma}")

    @sa.event.listens_for(engine, "begin")
    def begin(connection: Any) -> None:
        writing = connection.get_execution_options().get("writing")
        connection.connection.driver_connection.execute("begin immediate" if writing else "begin")


def _migrate(connection: sa.Connection, name: str) -> None:
    latest, present = len(MIGRATIONS) + 1, set(sa.inspect(connection).get_table_names())
    if version.name not in present:
        if taken := present & set(_tables.tables):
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
    """`store` is a SQLite file or a URL."""
    try:
        url = sa.make_url(store) if "://" in store else sa.URL.create("sqlite", database=store)
    except (sa.exc.ArgumentError, ValueError):
        raise InputError("The store is not a valid URL. Write it as postgresql://user@host/database.") from None
    name, sqlite = url.render_as_string(), url.get_backend_name() == "sqlite"
    if not sqlite and url.get_backend_name() not in ("postgres", "postgresql"):
        raise InputError(f"{name}: is neither SQLite nor PostgreSQL. Use one of those.")
    if sqlite:
        _prepare_sqlite(engine := sa.create_engine(url, hide_parameters=True))
    else:
        options = {"hide_parameters": True, "pool_pre_ping": True, "connect_args": {"connect_timeout": 5}}
        engine = sa.create_engine(url.set(drivername="postgresql+psycopg"), **options)
    try:
        with engine.execution_options(writing=True).begin() as connection:
            _migrate(connection, name)
    except (sa.exc.DBAPIError, InputError) as error:
        engine.dispose()
        if isinstance(error, InputError):
            raise
        raise InputError(f"{name}: cannot be opened ({str(error.orig).splitlines()[0]}). Check the store.") from None
    return engine
