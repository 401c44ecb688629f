"""From a message of any kind to an update that can be scored, or to the reason that it cannot."""

import re
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from typing import Any

import numpy as np
import pandas as pd

from smartai.cohort.sheet import Sheet
from smartai.cohort.sources.fhir import document_record, encounter_record, text_at, values
from smartai.cohort.sources.hl7 import ENCOUNTER_FIELDS, Update, interpret
from smartai.cohort.sources.hl7_message import Message
from smartai.cohort.sources.records import CORRECTS, Record
from smartai.cohort.tables import ROW, SKIPPED
from smartai.cohort.times import read_times
from smartai.config import Settings
from smartai.errors import InputError

# Marks on an encounter of where it came from.
FROM_HL7, FHIR_ID = "from_hl7", "fhir_id"
Lookup = Callable[[str], Any]
_HL7_TIME = re.compile(r"\d{12}(\d\d)?([+-]\d{4})?")
_LONGEST_FIELD = 500
_FHIR_STATUSES = {"finished": "discharged", "cancelled": "cancelled", "entered-in-error": "cancelled"}
_JSON_STATUSES = ("admitted", "discharged", "cancelled")


def _iso_time(text: str, field: str, settings: Settings) -> str:
    """One spelling, so that how a time is read never depends on the times that are scored with it."""
    if _HL7_TIME.fullmatch(text):  # the usual case, at a hundredth of the cost
        try:
            return datetime.fromisoformat(f"{text[:8]}T{text[8:]}").isoformat()
        except ValueError:
            pass
    times = read_times(Sheet("The message", pd.DataFrame({field: [text], ROW: 1})), field, settings)
    if np.isnat(times.written[0]):
        return ""
    if times.date_only[0]:
        return str(times.written[0].astype("M8[D]"))
    offset: timedelta = (times.written[0] - times.instant[0]).item()
    return str(times.written[0].item().replace(tzinfo=timezone(offset) if times.has_offset[0] else None).isoformat())


def _time_habits(encounter: Record, notes: list[Record], stored: Lookup, settings: Settings, windowed: bool) -> Record:
    """How an encounter writes its times. A message that differs would leave it unscorable."""
    times = [encounter.get("admit_time"), *(note.get("time") for note in notes)]
    zoned = {str(datetime.fromisoformat(time).tzinfo is not None) for time in times if time and not settings.timezone}
    timed = {
        str(bool(note.get("time")))
        for note in notes
        if note.get("text") and windowed and settings.blank_time == "refuse"
    }
    known = row.facts if (zoned or timed) and (row := stored(encounter["encounter_id"])) else {}
    if len(zoned | ({known.get("zoned")} - {None})) > 1 and zoned:
        raise InputError(
            "Of this encounter's times, one has a UTC offset and another has none. Set the site's timezone."
        )
    if len(timed | ({known.get("timed")} - {None})) > 1:
        raise InputError("Of this encounter's notes, one has a time and another has none. Send it, or set blank_time.")
    return {"zoned": "".join(zoned), "timed": "".join(timed)}


def checked(update: Update, settings: Settings, windowed: bool, stored: Lookup) -> Update:
    merges = {**update.patient_merges, **update.encounter_merges}
    if not update.encounter.get("encounter_id") and (update.notes or not merges):
        raise InputError("The message names no encounter. Send PV1-19, encounter_id or context.encounter.")
    notes = [note for note in update.notes if not note.get(SKIPPED)]
    if update.notes and not notes:
        raise InputError("The attachment holds no text. Send plain text, RTF or HTML.")
    encounter, notes = dict(update.encounter), [dict(note) for note in notes]
    fields = [v for record in (encounter, *notes) for name, v in record.items() if name not in ("text", "icd_codes")]
    if any(len(value) > _LONGEST_FIELD or "\0" in value for value in (*fields, *merges, *merges.values())):
        raise InputError(f"A field is over {_LONGEST_FIELD} characters, or holds a null. Check the message's layout.")
    timed = [(r, name) for r, name in ((encounter, "admit_time"), *((n, "time") for n in notes)) if r.get(name)]
    for record, name in timed:
        record[name] = _iso_time(record[name], name, settings)
        if windowed and settings.date_only == "refuse" and len(record[name]) == len("2024-03-09"):
            raise InputError(f"{name} has no time of day, so the window is unknown. Send one, or set date_only.")
    encounter |= _time_habits(encounter, notes, stored, settings, windowed)
    return replace(update, encounter={name: value for name, value in encounter.items() if value}, notes=notes)


def of_hl7(message: Message) -> Update:
    if message.kind not in ("ADT", "MDM", "ORU"):
        raise InputError("Only ADT, MDM and ORU messages are used. Filter the others out.")
    update = interpret(message)
    return replace(update, encounter=update.encounter and update.encounter | {FROM_HL7: "1"})


def _text_fields(body: dict[str, Any], names: tuple[str, ...]) -> Record:
    for name in (name for name in names if isinstance(body.get(name), dict | list)):
        raise InputError(f"'{name}' must be text.")
    return {
        name: str(body[name]) if name == "text" else str(body[name]).strip()
        for name in names
        if body.get(name) is not None
    }


def of_json(body: dict[str, Any]) -> Update:
    """A row of the notes table, of the encounters table, or of both."""
    encounter = _text_fields(body, (*ENCOUNTER_FIELDS, "age", "status"))
    if encounter.get("status", "admitted") not in _JSON_STATUSES:
        raise InputError(f"'status' must be one of {', '.join(_JSON_STATUSES)}.")
    note = _text_fields(body, ("text", "note_id", "time", "replaces"))
    if body.get("cancelled") not in (None, True, False):
        raise InputError("'cancelled' must be true or false.")
    if body.get("cancelled"):
        if not note.get("note_id"):
            raise InputError("A cancellation needs the note's note_id.")
        note["cancelled"] = "1"
    elif "text" not in note and (note or set(encounter) <= {"encounter_id"}):
        raise InputError("The note has no 'text'.")
    return Update(encounter, [note | {CORRECTS: "1"}] if note else [])


def visit_number(encounter: Any, system: str | None) -> str:
    """The id that HL7 messages use, among a FHIR Encounter's identifiers. Blank if that is not certain."""
    identifiers = values(encounter, "identifier")
    if system:
        identifiers = [item for item in identifiers if text_at(item, "system") == system]
    elif len(identifiers) > 1:
        identifiers = [item for item in identifiers if "VN" in values(item, "type.coding.code")]
    numbers = {text_at(item, "value") for item in identifiers}
    return numbers.pop() if len(numbers) == 1 else ""


def of_fhir(resource: dict[str, Any], system: str | None) -> Update:
    """An Encounter that has a visit number goes by it, and its FHIR id becomes an alias."""
    if resource.get("resourceType") == "DocumentReference":
        note = document_record(resource, "The DocumentReference")
        return Update(dict.fromkeys(("encounter_id", FHIR_ID), note["encounter_id"]), [note | {CORRECTS: "1"}])
    if resource.get("resourceType") != "Encounter":
        raise InputError("Only DocumentReference and Encounter resources are used.")
    record = encounter_record(resource, "") | {"status": _FHIR_STATUSES.get(text_at(resource, "status"), "admitted")}
    own, number = record["encounter_id"], visit_number(resource, system)
    merges = {own: number} if own and number and own != number else {}
    return Update(record | {"encounter_id": number or own, FHIR_ID: own}, encounter_merges=merges)
