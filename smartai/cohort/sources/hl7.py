"""What HL7 v2 messages say: admissions (ADT), documents (MDM) and results (ORU)."""

from dataclasses import dataclass, field
from typing import NamedTuple

from smartai.cohort.sources.hl7_message import Message, Segment, raw_field
from smartai.cohort.sources.records import CORRECTS, NOT_TEXT, Record, attachment_text, flag
from smartai.cohort.tables import SKIPPED
from smartai.schema import ADDENDUM

ENCOUNTER_FIELDS = ("encounter_id", "patient_id", "admit_time", "birth_date", "sex", "race", "ethnicity", "icd_codes")

# ADT events. A11 cancels an admission, and A13 a discharge.
_STATUS_AFTER = {"A01": "admitted", "A03": "discharged", "A11": "cancelled", "A13": "admitted"}
_PATIENT_MERGES = ("A18", "A34", "A39", "A40", "A47")
_VISIT_MERGES = ("A42", "A50")
# MDM events.
_ADDENDUM_EVENT = "T06"
_EDIT_EVENT = "T08"
_REPLACEMENT_EVENT = "T10"
_CANCEL_EVENT = "T11"

# The fields of an observation (OBX).
_OBX_VALUE_TYPE = 2
_OBX_NAME = 3
_OBX_VALUE = 5
_OBX_UNITS = 6
_OBX_STATUS = 11
# Deleted, and posted for the wrong patient.
_WITHDRAWN_STATUSES = ("D", "W")


@dataclass(frozen=True)
class Update:
    """What a message says. Merges map an old id to the one that survives."""

    encounter: Record = field(default_factory=dict)
    notes: list[Record] = field(default_factory=list)
    patient_merges: dict[str, str] = field(default_factory=dict)
    encounter_merges: dict[str, str] = field(default_factory=dict)


class _Order(NamedTuple):
    """An OBR segment and the OBX segments after it. `request` is empty for observations that come before any OBR."""

    request: Segment
    observations: list[Segment]


def interpret(message: Message) -> Update:
    encounter = _encounter(message)
    shared = {"encounter_id": encounter.get("encounter_id", ""), "time": message.get("MSH", 7)}
    notes = [shared | note for note in _notes(message)]
    patient_merges = {}
    encounter_merges = {}
    if message.event in _PATIENT_MERGES:
        patient_merges = _merges(message, old_field=1, new_segment="PID", new_field=3)
    if message.event in _VISIT_MERGES:
        encounter_merges = _merges(message, old_field=5, new_segment="PV1", new_field=19)
    return Update(encounter=encounter, notes=notes, patient_merges=patient_merges, encounter_merges=encounter_merges)


def _encounter(message: Message) -> Record:
    """The fields that the message gives a value, or none if it names no encounter."""
    encounter_id = message.get("PV1", 19)
    if not encounter_id:
        return {}
    codes = [message.part(diagnosis, 3) for diagnosis in message.all("DG1")]
    fields = {
        "encounter_id": encounter_id,
        "patient_id": message.get("PID", 3) or message.get("PID", 2),
        "admit_time": message.get("PV1", 44),
        "birth_date": message.get("PID", 7),
        "sex": message.get("PID", 8),
        "race": message.get("PID", 10, 2) or message.get("PID", 10),
        "ethnicity": message.get("PID", 22, 2) or message.get("PID", 22),
        "icd_codes": ";".join(code for code in codes if code),
        "status": _STATUS_AFTER.get(message.event, ""),
    }
    return {name: value for name, value in fields.items() if value}


def _merges(message: Message, old_field: int, new_segment: str, new_field: int) -> dict[str, str]:
    """Each MRG segment has an old id in `old_field`, and is paired with a segment that has the id that survives."""
    merges = {}
    for merge, survivor in zip(message.all("MRG"), message.all(new_segment), strict=False):
        merges[message.part(merge, old_field)] = message.part(survivor, new_field)
    return {old: new for old, new in merges.items() if old and new and old != new}


def _notes(message: Message) -> list[Record]:
    if message.kind == "MDM":
        return _document(message)
    if message.kind == "ORU":
        return _results(message)
    return []


def _document(message: Message) -> list[Record]:
    """An MDM message's one note, or none if it only announces a document."""
    note_id = message.get("TXA", 12) or message.get("TXA", 12, 3)
    parent_id = message.get("TXA", 13) or message.get("TXA", 13, 3)
    note_type = message.get("TXA", 2)
    availability = message.get("TXA", 19)
    if message.event == _CANCEL_EVENT or availability == "CA":
        return [{"note_id": note_id, "type": note_type, "cancelled": "1"}]
    observations = message.all("OBX")
    if not observations:
        return []

    has_own_id = parent_id not in ("", note_id)
    if message.event == _ADDENDUM_EVENT and not has_own_id:
        control_id = message.get("MSH", 10)
        note_id = f"{note_id}{ADDENDUM}{control_id}"
    note = {
        "note_id": note_id,
        "type": note_type,
        "replaces": parent_id if message.event == _REPLACEMENT_EVENT and has_own_id else "",
        CORRECTS: flag(message.event == _EDIT_EVENT),
    }
    return [note | _body(message, observations)]


def _results(message: Message) -> list[Record]:
    """An ORU message has a note for each order that has observations, or is cancelled."""
    notes = []
    for request, observations in _orders(message):
        result_status = message.part(request, 25)
        cancelled = result_status == "X"
        if observations or cancelled:
            note = {
                "note_id": _order_id(message, request),
                "type": message.part(request, 4, 2),
                "cancelled": flag(cancelled),
            }
            notes.append(note | _body(message, observations))
    return notes


def _orders(message: Message) -> list[_Order]:
    orders: list[_Order] = []
    for segment in message.segments:
        if segment[0] == "OBR":
            orders.append(_Order(request=segment, observations=[]))
        elif segment[0] == "OBX":
            if not orders:
                orders.append(_Order(request=[], observations=[]))
            orders[-1].observations.append(segment)
    return orders


def _order_id(message: Message, request: Segment) -> str:
    """The filler's number or else the placer's, and then the test's code, since several tests may share a number."""
    number = message.part(request, 3) or message.part(request, 2)
    test_code = message.part(request, 4)
    if number and test_code:
        return f"{number}/{test_code}"
    return number


def _body(message: Message, observations: list[Segment]) -> Record:
    """A note's text, and why it is skipped if all that it has is an attachment of another kind."""
    kept = [segment for segment in observations if message.part(segment, _OBX_STATUS) not in _WITHDRAWN_STATUSES]
    texts = [_observation_text(message, segment) for segment in _with_pieces_joined(message, kept)]
    text = "\n".join(text for text in texts if text is not None).strip("\n")
    only_attachments = None in texts and not text.strip()
    return {"text": text, SKIPPED: NOT_TEXT if only_attachments else ""}


def _with_pieces_joined(message: Message, observations: list[Segment]) -> list[Segment]:
    """A document may be cut into base64 pieces, one to a segment. Such segments are made into one."""
    if len(observations) < 2 or not all(_is_base64(message, segment) for segment in observations):
        return observations
    pieces = [message.part(segment, _OBX_VALUE, 5) for segment in observations]
    # Whole documents have a multiple of 4 characters each, and are unlikely to be of one length.
    cut_within_a_group = any(len(piece) % 4 for piece in pieces)
    cut_at_a_fixed_length = len(pieces) > 2 and len({len(piece) for piece in pieces[:-1]}) == 1
    if not cut_within_a_group and not cut_at_a_fixed_length:
        return observations
    first = observations[0]
    before_data, _, _ = first[_OBX_VALUE].rpartition(message.component)
    return [[*first[:_OBX_VALUE], before_data + message.component + "".join(pieces)]]


def _is_base64(message: Message, observation: Segment) -> bool:
    if message.part(observation, _OBX_VALUE_TYPE) != "ED":
        return False
    return message.part(observation, _OBX_VALUE, 4).lower() == "base64"


def _observation_text(message: Message, observation: Segment) -> str | None:
    """None for an attachment that is not text, and for a link."""
    value_type = message.part(observation, _OBX_VALUE_TYPE)
    value = raw_field(observation, _OBX_VALUE)
    in_document = message.kind == "MDM"
    if value_type == "ED":  # encapsulated data
        return _encapsulated_text(message, value)
    if value_type == "RP":  # a reference pointer
        return None
    # A short string is a line of a document, but in a result it is a value that needs its test's name.
    if value_type in ("TX", "FT", "") or (value_type == "ST" and in_document):
        return "\n".join(message.unescaped(repeat) for repeat in value.split(message.repeat))
    if in_document or value_type == "HD":
        return ""
    return _result_line(message, observation)


def _encapsulated_text(message: Message, value: str) -> str | None:
    """Each repeat of the value is `application^type^subtype^encoding^data`."""
    texts = []
    for repeat in value.split(message.repeat):
        components = repeat.split(message.component, 4)
        if len(components) < 5:
            continue
        _, media_type, subtype, encoding, data = components
        if encoding.lower() == "base64":
            texts.append(attachment_text(message.unescaped(data), f"{media_type}/{subtype}", message.place))
        elif encoding.upper() == "A":  # plain characters
            texts.append(message.unescaped(data))
    return "\n".join(text for text in texts if text) or None


def _result_line(message: Message, observation: Segment) -> str:
    """A result as a line of a note, such as `Ethanol: 240 mg/dL`."""
    name = message.part(observation, _OBX_NAME, 2) or message.part(observation, _OBX_NAME)
    is_coded = message.part(observation, _OBX_VALUE_TYPE) in ("CE", "CWE")
    if is_coded:
        value = message.part(observation, _OBX_VALUE, 2)
    else:
        # A structured number, such as `>^300`, reads as its components run together.
        value = message.unescaped(raw_field(observation, _OBX_VALUE).replace(message.component, ""))
    return f"{name}: {value} {message.part(observation, _OBX_UNITS)}".rstrip()
