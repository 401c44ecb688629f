"""What HL7 v2 messages say: admissions (ADT), documents (MDM) and results (ORU)."""

from dataclasses import dataclass, field

from smartai.cohort.sources.hl7_message import Message
from smartai.cohort.sources.records import CORRECTS, NOT_TEXT, Record, attachment_text
from smartai.cohort.tables import SKIPPED
from smartai.schema import ADDENDUM

ENCOUNTER_FIELDS = ("encounter_id", "patient_id", "admit_time", "birth_date", "sex", "race", "ethnicity", "icd_codes")
_STATUSES = {"A03": "discharged", "A11": "cancelled", "A13": "admitted", "A01": "admitted"}
_PATIENT_MERGES, _VISIT_MERGES = ("A18", "A34", "A39", "A40", "A47"), ("A42", "A50")
_DELETED_RESULT = ("D", "W")


@dataclass(frozen=True)
class Update:
    """What a message says. Merges map an old id to the one that survives."""

    encounter: Record = field(default_factory=dict)
    notes: list[Record] = field(default_factory=list)
    patient_merges: dict[str, str] = field(default_factory=dict)
    encounter_merges: dict[str, str] = field(default_factory=dict)


def _observation_text(message: Message, segment: list[str]) -> str | None:
    """None for an attachment that is not text."""
    kind, raw = message.part(segment, 2), segment[5] if len(segment) > 5 else ""
    if kind == "ED":
        texts = []
        for repeat in raw.split(message.repeat):
            _, major, minor, coding, data = (*repeat.split(message.component, 4), "", "", "", "")[:5]
            if coding.lower() == "base64":
                texts.append(attachment_text(message.unescaped(data), f"{major}/{minor}", message.place))
            elif coding.upper() == "A":
                texts.append(message.unescaped(data))
        return "\n".join(text for text in texts if text) or None
    if kind in ("TX", "FT", "ST", "") and (message.kind == "MDM" or kind != "ST"):
        return "\n".join(map(message.unescaped, raw.split(message.repeat)))
    if kind == "RP":
        return None
    if message.kind == "MDM" or kind == "HD":
        return ""
    value = (
        message.part(segment, 5, 2) if kind in ("CE", "CWE") else message.unescaped(raw.replace(message.component, ""))
    )
    return f"{message.part(segment, 3, 2) or message.part(segment, 3)}: {value} {message.part(segment, 6)}".rstrip()


def _body(message: Message, observations: list[list[str]]) -> Record:
    kept = [segment for segment in observations if message.part(segment, 11) not in _DELETED_RESULT]
    # A document may be cut into base64 pieces, one to a segment.
    if len(kept) > 1 and all(message.part(s, 2) == "ED" and message.part(s, 5, 4).lower() == "base64" for s in kept):
        pieces = [message.part(segment, 5, 5) for segment in kept]
        if any(len(piece) % 4 for piece in pieces) or len({len(piece) for piece in pieces[:-1]}) == 1 < len(pieces) - 1:
            kept = [[*kept[0][:5], kept[0][5].rsplit(message.component, 1)[0] + message.component + "".join(pieces)]]
    texts = [_observation_text(message, segment) for segment in kept]
    text = "\n".join(text for text in texts if text is not None).strip("\n")
    return {"text": text, SKIPPED: NOT_TEXT if None in texts and not text.strip() else ""}


def _document(message: Message) -> list[Record]:
    note_id, parent = (next(filter(None, (message.get("TXA", n, c) for c in (1, 3))), "") for n in (12, 13))
    record = {"note_id": note_id, "type": message.get("TXA", 2)}
    if message.event == "T11" or message.get("TXA", 19) == "CA":
        return [record | {"cancelled": "1"}]
    if not message.all("OBX"):
        return []
    if message.event == "T06" and parent in ("", note_id):
        record["note_id"] = f"{note_id}{ADDENDUM}{message.get('MSH', 10)}"
    replaces = parent if message.event == "T10" and parent != note_id else ""
    return [
        record | {"replaces": replaces, CORRECTS: "1" * (message.event == "T08")} | _body(message, message.all("OBX"))
    ]


def _results(message: Message) -> list[Record]:
    orders: list[tuple[list[str], list[list[str]]]] = []
    for segment in message.segments:
        if segment[0] == "OBR" or (segment[0] == "OBX" and not orders):
            orders.append((segment if segment[0] == "OBR" else [], []))
        if segment[0] == "OBX":
            orders[-1][1].append(segment)
    return [
        {
            "note_id": "/".join(
                filter(None, (message.part(order, 3) or message.part(order, 2), message.part(order, 4)))
            )
            if message.part(order, 3) or message.part(order, 2)
            else "",
            "type": message.part(order, 4, 2),
            "cancelled": "1" * (message.part(order, 25) == "X"),
            **_body(message, observations),
        }
        for order, observations in orders
        if observations or message.part(order, 25) == "X"
    ]


def _merges(message: Message, survivor: tuple[str, int], retired: int) -> dict[str, str]:
    pairs = zip(message.all("MRG"), message.all(survivor[0]), strict=False)
    merges = {message.part(old, retired): message.part(new, survivor[1]) for old, new in pairs}
    return {old: new for old, new in merges.items() if old and new and old != new}


def interpret(message: Message) -> Update:
    encounter = {
        "encounter_id": message.get("PV1", 19),
        "patient_id": message.get("PID", 3) or message.get("PID", 2),
        "admit_time": message.get("PV1", 44),
        "birth_date": message.get("PID", 7),
        "sex": message.get("PID", 8),
        "race": message.get("PID", 10, 2) or message.get("PID", 10),
        "ethnicity": message.get("PID", 22, 2) or message.get("PID", 22),
        "icd_codes": ";".join(filter(None, (message.part(segment, 3) for segment in message.all("DG1")))),
        "status": _STATUSES.get(message.event, ""),
    }
    notes = _document(message) if message.kind == "MDM" else _results(message) if message.kind == "ORU" else []
    shared = {"encounter_id": encounter["encounter_id"], "time": message.get("MSH", 7)}
    return Update(
        {name: value for name, value in encounter.items() if value} if encounter["encounter_id"] else {},
        [shared | note for note in notes],
        _merges(message, ("PID", 3), 1) if message.event in _PATIENT_MERGES else {},
        _merges(message, ("PV1", 19), 5) if message.event in _VISIT_MERGES else {},
    )
