"""From an HL7 message, a JSON row or a FHIR resource to the update that it asks for."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic import JsonValue

from smartai.cohort.sources.fhir import document_record, encounter_record, text_at, values
from smartai.cohort.sources.hl7 import ENCOUNTER_FIELDS, Update, interpret
from smartai.cohort.sources.hl7_message import Message
from smartai.cohort.sources.records import CORRECTS, Record
from smartai.errors import InputError
from smartai.service.rows import FHIR_ID, FROM_HL7, Status
from smartai.support.data_files import JsonObject

_FHIR_STATUSES = {"finished": Status.DISCHARGED, "cancelled": Status.CANCELLED, "entered-in-error": Status.CANCELLED}
_JSON_STATUSES = (Status.ADMITTED, Status.DISCHARGED, Status.CANCELLED)


def from_hl7(message: Message) -> Update:
    if message.kind not in ("ADT", "MDM", "ORU"):
        raise InputError("Only ADT, MDM and ORU messages are used. Filter the others out.")
    update = interpret(message)
    if not update.encounter:
        return update
    return replace(update, encounter=update.encounter | {FROM_HL7: "1"})


def _text_fields(body: JsonObject, names: Sequence[str]) -> Record:
    """Return those of the fields that are given. A note's text keeps its spaces."""
    record = {}
    for name in names:
        value = body.get(name)
        if isinstance(value, dict | list):
            raise InputError(f"'{name}' must be text.")
        if value is not None:
            record[name] = str(value) if name == "text" else str(value).strip()
    return record


def from_json(body: JsonObject) -> Update:
    """Read a row of the notes table, of the encounters table, or of both."""
    encounter = _text_fields(body, (*ENCOUNTER_FIELDS, "age", "status"))
    if "status" in encounter and encounter["status"] not in _JSON_STATUSES:
        raise InputError(f"'status' must be one of {', '.join(_JSON_STATUSES)}.")
    note = _text_fields(body, ("text", "note_id", "time", "replaces"))
    cancelled = body.get("cancelled")
    if cancelled not in (None, True, False):
        raise InputError("'cancelled' must be true or false.")

    has_facts = any(name != "encounter_id" for name in encounter)
    if cancelled:
        if not note.get("note_id"):
            raise InputError("A cancellation needs the note's note_id.")
        note["cancelled"] = "1"
    elif has_facts and not note:
        return Update(encounter=encounter)
    elif "text" not in note:
        raise InputError("The note has no 'text'.")
    return Update(encounter=encounter, notes=[note | {CORRECTS: "1"}])


def visit_number(encounter: JsonValue, system: str | None) -> str:
    """Find the id that HL7 messages use among a FHIR Encounter's identifiers. It is blank if that is not certain."""
    identifiers = values(encounter, "identifier")
    if system:
        identifiers = [item for item in identifiers if text_at(item, "system") == system]
    elif len(identifiers) > 1:
        identifiers = [item for item in identifiers if "VN" in values(item, "type.coding.code")]
    numbers = {text_at(item, "value") for item in identifiers}
    return numbers.pop() if len(numbers) == 1 else ""


def _from_fhir_document(resource: JsonObject) -> Update:
    note = document_record(resource, "The DocumentReference")
    fhir_id = note["encounter_id"]
    return Update(encounter={"encounter_id": fhir_id, FHIR_ID: fhir_id}, notes=[note | {CORRECTS: "1"}])


def _from_fhir_encounter(resource: JsonObject, system: str | None) -> Update:
    """An Encounter that has a visit number goes by it, and its FHIR id becomes an alias."""
    record = encounter_record(resource, "")
    fhir_id = record["encounter_id"]
    encounter_id = visit_number(resource, system) or fhir_id
    status = _FHIR_STATUSES.get(text_at(resource, "status"), Status.ADMITTED)
    merges = {}
    if fhir_id and fhir_id != encounter_id:
        merges[fhir_id] = encounter_id
    encounter = record | {"encounter_id": encounter_id, "status": status, FHIR_ID: fhir_id}
    return Update(encounter=encounter, encounter_merges=merges)


def from_fhir(resource: JsonObject, system: str | None) -> Update:
    """`system` is that of the identifier which holds the visit number."""
    if resource.get("resourceType") == "DocumentReference":
        return _from_fhir_document(resource)
    if resource.get("resourceType") == "Encounter":
        return _from_fhir_encounter(resource, system)
    raise InputError("Only DocumentReference and Encounter resources are used.")
