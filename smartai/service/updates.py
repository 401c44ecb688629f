"""What a message changes in the store: merges, an encounter's facts, and its notes."""

import time
from enum import StrEnum

import sqlalchemy as sa

from smartai.cohort.sources.hl7 import Update
from smartai.cohort.sources.records import CORRECTS, Record
from smartai.service import alerts
from smartai.service import database as db
from smartai.service.rows import FHIR_ID, FROM_HL7, Encounter, Status


class IdKind(StrEnum):
    """Each kind of id has aliases of its own."""

    PATIENT = "patient"
    ENCOUNTER = "encounter"
    # A FHIR Encounter's own id, which becomes an alias of its visit number.
    FHIR = "fhir"


_encounters = db.encounters.c
_aliases = db.aliases.c
# The statements that every message needs are built once.
_SELECT_ALIAS = sa.select(_aliases.new).where(
    _aliases.kind == sa.bindparam("kind"), _aliases.old == sa.bindparam("key")
)
_SELECT_ENCOUNTER = sa.select(db.encounters).where(_encounters.id == sa.bindparam("key"))
_UPDATE_ENCOUNTER = (
    db.encounters.update().where(_encounters.id == sa.bindparam("key")).values(pending=_encounters.pending + 1)
)


def survivor(connection: sa.Connection, kind: IdKind, given_id: str) -> str:
    """Return the id that this one was merged into, or else itself."""
    return connection.scalar(_SELECT_ALIAS, {"kind": kind, "key": given_id}) or given_id


def stored_encounter(connection: sa.Connection, encounter_id: str) -> Encounter | None:
    """Return the encounter of exactly this id, even if it has been merged."""
    row = connection.execute(_SELECT_ENCOUNTER, {"key": encounter_id}).first()
    return Encounter(**row._asdict()) if row else None


def _add_alias(connection: sa.Connection, kind: IdKind, old_id: str, new_id: str) -> str:
    """Point `old_id` and its aliases straight at the id that stands, and return that id."""
    standing_id = survivor(connection, kind, new_id)
    if standing_id == old_id:
        # Merging back undoes the first merge's alias.
        standing_id = new_id
    of_kind = _aliases.kind == kind
    connection.execute(db.aliases.delete().where(of_kind, _aliases.old.in_([old_id, standing_id])))
    connection.execute(db.aliases.update().where(of_kind, _aliases.new == old_id).values(new=standing_id))
    connection.execute(db.aliases.insert(), {"kind": kind, "old": old_id, "new": standing_id})
    return standing_id


def _save_encounter(connection: sa.Connection, encounter_id: str, given: Record) -> None:
    """Add or change an encounter, and queue it for scoring. The last value given for a fact stands."""
    stored = stored_encounter(connection, encounter_id)
    facts = stored.facts | given if stored else dict(given)

    # The patient and the status have columns of their own, and so leave the facts.
    patient_id = facts.pop("patient_id", "")
    if patient_id:
        patient_id = survivor(connection, IdKind.PATIENT, patient_id)
    elif stored:
        patient_id = stored.patient_id
    if "status" in facts:
        status = facts.pop("status")
    elif stored and stored.status != Status.MERGED:
        status = stored.status
    else:
        status = Status.ADMITTED

    now = time.time()
    values = {"patient_id": patient_id, "status": status, "facts": facts, "updated": now}
    if stored:
        connection.execute(_UPDATE_ENCOUNTER, values | {"key": encounter_id})
    else:
        first_values = {"id": encounter_id, "pending": 1, "created": now, "purged": False}
        connection.execute(db.encounters.insert(), values | first_values)


def _merge_patients(connection: sa.Connection, old_id: str, new_id: str) -> None:
    standing_id = _add_alias(connection, IdKind.PATIENT, old_id, new_id)
    connection.execute(
        db.encounters.update()
        .where(_encounters.patient_id == old_id)
        .values(patient_id=standing_id, pending=_encounters.pending + 1)
    )


def _came_by_fhir_alone(encounter: Encounter) -> bool:
    return encounter.facts.get(FHIR_ID) == encounter.id and not encounter.facts.get(FROM_HL7)


def _merge_encounters(connection: sa.Connection, kind: IdKind, old_id: str, new_id: str) -> None:
    standing_id = _add_alias(connection, kind, old_id, new_id)
    retired = stored_encounter(connection, old_id)
    if not retired:
        return
    # A FHIR id may be spelled like another patient's visit number.
    if kind == IdKind.FHIR and not _came_by_fhir_alone(retired):
        return
    standing = stored_encounter(connection, standing_id)
    if standing:
        _save_encounter(connection, standing_id, retired.facts | standing.facts)
    else:
        renamed = retired._replace(id=standing_id, pending=1, updated=time.time())
        connection.execute(db.encounters.insert(), renamed._asdict())
    _save_encounter(connection, old_id, {"status": Status.MERGED})
    connection.execute(db.notes.update().where(db.notes.c.encounter_id == old_id).values(encounter_id=standing_id))
    alerts.carry_over(connection, old_id, standing_id)


def _add_note(connection: sa.Connection, encounter_id: str, note: Record) -> None:
    row = {field: note.get(field, "") for field in ("note_id", "time", "replaces", "cancelled")}
    row["encounter_id"] = encounter_id
    if note.get(CORRECTS) and row["note_id"]:
        same_version = [db.notes.c[field] == row[field] for field in ("encounter_id", "note_id", "time")]
        # The row stays, as it may replace or cancel another note.
        connection.execute(db.notes.update().where(*same_version).values(text=b""))
    connection.execute(db.notes.insert(), row | {"text": note.get("text", "").encode()})


def _add_to_encounter(connection: sa.Connection, encounter: Record, notes: list[Record]) -> None:
    facts = dict(encounter)
    given_id = facts.pop("encounter_id")
    if facts.get(FHIR_ID) == given_id:
        given_id = survivor(connection, IdKind.FHIR, given_id)
    standing_id = survivor(connection, IdKind.ENCOUNTER, given_id)
    # A late message for a merged encounter adds its notes, and leaves the survivor's facts as they are.
    _save_encounter(connection, standing_id, facts if standing_id == given_id else {})
    for note in notes:
        _add_note(connection, standing_id, note)


def apply_update(connection: sa.Connection, update: Update) -> None:
    for old_id, new_id in update.patient_merges.items():
        _merge_patients(connection, old_id, new_id)
    for old_id, new_id in update.encounter_merges.items():
        if FHIR_ID in update.encounter:
            _merge_encounters(connection, IdKind.FHIR, old_id, survivor(connection, IdKind.ENCOUNTER, new_id))
        else:
            _merge_encounters(connection, IdKind.ENCOUNTER, old_id, new_id)
    if update.encounter:
        _add_to_encounter(connection, update.encounter, update.notes)
