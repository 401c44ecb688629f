"""Keeping what arrives. Each method is one transaction."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from smartai.cohort.sources.hl7 import Update
from smartai.cohort.sources.records import CORRECTS, Record
from smartai.service import alerts
from smartai.service import database as db
from smartai.service.intake import FHIR_ID, FROM_HL7

DAY = 86_400
# Encounters that no longer stand, and so have no score.
GONE = ("cancelled", "merged")
_REJECTED_KEPT = 10_000
_encounter = db.encounters.c
_SEEN = sa.select(db.messages.c.digest).where(db.messages.c.digest == sa.bindparam("key"))
_ALIAS = sa.select(db.aliases.c.new).where(
    db.aliases.c.kind == sa.bindparam("kind"), db.aliases.c.old == sa.bindparam("key")
)
_ENCOUNTER = sa.select(db.encounters).where(_encounter.id == sa.bindparam("key"))
_CHANGE = db.encounters.update().where(_encounter.id == sa.bindparam("key")).values(pending=_encounter.pending + 1)


def survivor(connection: sa.Connection, kind: str, name: str) -> str:
    return connection.scalar(_ALIAS, {"kind": kind, "key": name}) or name


def _record_merge(connection: sa.Connection, kind: str, old: str, new: str) -> str:
    """Every alias points straight at the id that stands. Merging back undoes a merge's alias."""
    alias = db.aliases.c
    new = new if (standing := survivor(connection, kind, new)) == old else standing
    connection.execute(db.aliases.delete().where(alias.kind == kind, alias.old.in_([old, new])))
    connection.execute(db.aliases.update().where(alias.kind == kind, alias.new == old).values(new=new))
    connection.execute(db.aliases.insert(), {"kind": kind, "old": old, "new": new})
    return new


def _change(connection: sa.Connection, name: str, facts: Record) -> None:
    """The last value given for a fact stands."""
    row, now = connection.execute(_ENCOUNTER, {"key": name}).first(), time.time()
    facts = (row.facts if row else {}) | facts
    patient = facts.pop("patient_id", "")
    values = {
        "patient_id": survivor(connection, "patient", patient) if patient else row.patient_id if row else "",
        "status": facts.pop("status", row.status if row and row.status != "merged" else "admitted"),
        "facts": facts,
        "updated": now,
    }
    if row:
        connection.execute(_CHANGE, values | {"key": name})
    else:
        connection.execute(db.encounters.insert(), values | {"id": name, "pending": 1, "created": now, "purged": False})


def _merge_encounters(connection: sa.Connection, kind: str, old: str, new: str) -> None:
    new = _record_merge(connection, kind, old, new)
    retired = connection.execute(_ENCOUNTER, {"key": old}).first()
    # A FHIR id may be spelled like another patient's visit number.
    if not retired or (kind == "fhir" and (retired.facts.get(FROM_HL7) or retired.facts.get(FHIR_ID) != old)):
        return
    if standing := connection.execute(_ENCOUNTER, {"key": new}).first():
        _change(connection, new, retired.facts | standing.facts)
    else:
        connection.execute(
            db.encounters.insert(), retired._asdict() | {"id": new, "pending": 1, "updated": time.time()}
        )
    _change(connection, old, {"status": "merged"})
    connection.execute(db.notes.update().where(db.notes.c.encounter_id == old).values(encounter_id=new))
    alerts.carry_over(connection, old, new)


def _add_note(connection: sa.Connection, name: str, note: Record) -> None:
    row = {field: note.get(field, "") for field in ("note_id", "time", "replaces", "cancelled")} | {
        "encounter_id": name
    }
    if note.get(CORRECTS) and row["note_id"]:
        same = (db.notes.c[field] == row[field] for field in ("encounter_id", "note_id", "time"))
        # The row stays, as it may replace or cancel another note.
        connection.execute(db.notes.update().where(*same).values(text=b""))
    connection.execute(db.notes.insert(), row | {"text": note.get("text", "").encode()})


class Store:
    def __init__(self, store: str) -> None:
        self.engine = db.open_database(store)
        self._writer, self._lock = self.engine.execution_options(writing=True), threading.Lock()

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        with self._lock, self._writer.begin() as connection:
            yield connection

    def rows(self, query: Any) -> list[Any]:
        with self.engine.connect() as connection:
            return list(connection.execute(query))

    def accept(self, digest: str, update: Update) -> None:
        """A message that was stored before changes nothing."""
        with self.writing() as connection:
            if connection.scalar(_SEEN, {"key": digest}):
                return
            connection.execute(db.messages.insert(), {"digest": digest, "received": time.time()})
            for old, new in update.patient_merges.items():
                merged = {
                    "patient_id": _record_merge(connection, "patient", old, new),
                    "pending": _encounter.pending + 1,
                }
                connection.execute(db.encounters.update().where(_encounter.patient_id == old).values(merged))
            kind = "fhir" if FHIR_ID in update.encounter else "encounter"
            for old, new in update.encounter_merges.items():
                _merge_encounters(
                    connection, kind, old, survivor(connection, "encounter", new) if kind == "fhir" else new
                )
            if update.encounter:
                facts = dict(update.encounter)
                given = facts.pop("encounter_id")
                given = survivor(connection, "fhir", given) if facts.get(FHIR_ID) == given else given
                name = survivor(connection, "encounter", given)
                _change(connection, name, facts if name == given else {})
                for note in update.notes:
                    _add_note(connection, name, note)

    def reject(self, body: bytes, sender: str, reason: str) -> None:
        with self.writing() as connection:
            row = {"received": time.time(), "sender": sender, "reason": reason.replace("\0", ""), "body": body}
            newest = connection.execute(db.rejected.insert().returning(db.rejected.c.id), row).scalar_one()
            connection.execute(db.rejected.delete().where(db.rejected.c.id <= newest - _REJECTED_KEPT))

    def encounter(self, name: str) -> Any:
        """The row of the encounter, or of the one that it was merged into; or None."""
        if "\0" in name:
            return None
        with self.engine.connect() as connection:
            row = connection.execute(_ENCOUNTER, {"key": name}).first()
            if row and row.status != "merged":
                return row
            standing = survivor(connection, "encounter", survivor(connection, "fhir", name))
            return connection.execute(_ENCOUNTER, {"key": standing}).first() or row

    def record_access(self, who: str, action: str, seen: Iterable[Any]) -> None:
        """Called before the encounters are shown, so that nothing is shown unrecorded."""
        entry = {"time": time.time(), "who": who, "action": action}
        if entries := [entry | {"encounter_id": row.id, "patient_id": row.patient_id} for row in seen]:
            with self.writing() as connection:
                connection.execute(db.audit.insert(), entries)

    def purge(self, days: float) -> None:
        """Delete the text of encounters that have been quiet this long. Their scores and alerts stay."""
        before = time.time() - days * DAY
        quiet = (_encounter.updated < before) & (_encounter.pending == 0)
        with self.writing() as connection:
            connection.execute(db.encounters.update().where(quiet, db.HAS_NOTES).values(purged=True))
            connection.execute(
                db.notes.delete().where(db.notes.c.encounter_id.in_(sa.select(_encounter.id).where(quiet)))
            )
            connection.execute(db.rejected.delete().where(db.rejected.c.received < before))
        if self.engine.name == "sqlite":
            with self._lock, self.engine.connect() as connection:
                driver: Any = connection.connection.driver_connection
                driver.execute("pragma wal_checkpoint(truncate)")
