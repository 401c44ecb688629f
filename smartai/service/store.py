"""Keeping what arrives. Each method is one transaction."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from smartai.cohort.sources.hl7 import Update
from smartai.service import database as db
from smartai.service.rows import Encounter, Status
from smartai.service.updates import IdKind, apply_update, stored_encounter, survivor

DAY = 86_400
_REJECTED_KEPT = 10_000
_encounters = db.encounters.c
_SELECT_DIGEST = sa.select(db.messages.c.digest).where(db.messages.c.digest == sa.bindparam("key"))


def read_encounters(connection: sa.Connection, query: sa.Executable) -> list[Encounter]:
    """Run a query that selects whole rows of the encounters table."""
    return [Encounter(**row._asdict()) for row in connection.execute(query)]


class Store:
    def __init__(self, location: str) -> None:
        """Open the store at `location`, which is a SQLite file or a URL."""
        self.engine = db.open_database(location)
        self._writer = self.engine.execution_options(writing=True)
        self._write_lock = threading.Lock()

    def close(self) -> None:
        self.engine.dispose()

    def reading(self) -> sa.Connection:
        return self.engine.connect()

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        with self._write_lock, self._writer.begin() as connection:
            yield connection

    def rows(self, query: sa.Executable) -> "list[sa.Row[*tuple[object, ...]]]":
        with self.reading() as connection:
            return list(connection.execute(query))

    def accept(self, digest: str, update: Update) -> None:
        """Store what a message says. One whose digest was stored before changes nothing."""
        with self.writing() as connection:
            if connection.scalar(_SELECT_DIGEST, {"key": digest}):
                return
            connection.execute(db.messages.insert(), {"digest": digest, "received": time.time()})
            apply_update(connection, update)

    def reject(self, body: bytes, sender: str, reason: str) -> None:
        """Keep a message that cannot be used, for review."""
        with self.writing() as connection:
            row = {"received": time.time(), "sender": sender, "reason": reason.replace("\0", ""), "body": body}
            newest = connection.execute(db.rejected.insert().returning(db.rejected.c.id), row).scalar_one()
            connection.execute(db.rejected.delete().where(db.rejected.c.id <= newest - _REJECTED_KEPT))

    def encounter(self, encounter_id: str) -> Encounter | None:
        """Return the encounter, or the one that it was merged into."""
        if "\0" in encounter_id:
            return None
        with self.reading() as connection:
            encounter = stored_encounter(connection, encounter_id)
            if encounter and encounter.status != Status.MERGED:
                return encounter
            visit_number = survivor(connection, IdKind.FHIR, encounter_id)
            standing_id = survivor(connection, IdKind.ENCOUNTER, visit_number)
            return stored_encounter(connection, standing_id) or encounter

    def record_access(self, who: str, action: str, seen: Iterable[Encounter]) -> None:
        """Call this before the encounters are shown, so that nothing is shown unrecorded."""
        shared = {"time": time.time(), "who": who, "action": action}
        entries = [shared | {"encounter_id": encounter.id, "patient_id": encounter.patient_id} for encounter in seen]
        if entries:
            with self.writing() as connection:
                connection.execute(db.audit.insert(), entries)

    def purge(self, days: float) -> None:
        """Delete the text of encounters that have been quiet this long. Their scores and alerts stay."""
        before = time.time() - days * DAY
        quiet = (_encounters.updated < before) & (_encounters.pending == 0)
        quiet_ids = sa.select(_encounters.id).where(quiet)
        with self.writing() as connection:
            connection.execute(db.encounters.update().where(quiet, db.HAS_NOTES).values(purged=True))
            connection.execute(db.notes.delete().where(db.notes.c.encounter_id.in_(quiet_ids)))
            connection.execute(db.rejected.delete().where(db.rejected.c.received < before))
        if self.engine.name == "sqlite":
            # The write-ahead log still holds the deleted text.
            with self._write_lock, self.engine.connect() as connection:
                db.sqlite_driver(connection).execute("pragma wal_checkpoint(truncate)")
