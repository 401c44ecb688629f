"""HL7 v2 messages: admissions (ADT), documents (MDM) and results (ORU)."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from smartai.cohort.delimited import decoded
from smartai.cohort.limits import check_expansion, check_record
from smartai.cohort.sheet import Sheet
from smartai.cohort.sources.encounter_table import joined_encounters
from smartai.cohort.sources.records import NOT_TEXT, NOTE_FIELDS, Record, attachment_text, record_tables
from smartai.cohort.tables import SKIPPED
from smartai.config import Settings
from smartai.errors import InputError
from smartai.schema import ADDENDUM

ENCOUNTER_FIELDS = ("encounter_id", "patient_id", "admit_time", "birth_date", "sex", "race", "ethnicity", "icd_codes")
_CHARSETS = {"UNICODE UTF-8": "utf-8", "UTF-8": "utf-8", "8859/1": "cp1252", "8859/15": "iso8859-15"}
_MESSAGE_START = re.compile(rb"(?<![^\r\n\x0b\x1c\xbf])(?=MSH[^\w\s][^\w\s]{3})")
_STATUSES = {"A03": "discharged", "A11": "cancelled", "A13": "admitted", "A01": "admitted"}
_PATIENT_MERGES, _VISIT_MERGES = ("A18", "A34", "A39", "A40", "A47"), ("A42", "A50")
_DELETED_RESULT = ("D", "W")


class Message:
    """Fields are numbered as the standard numbers them."""

    def __init__(self, data: bytes, place: str, encoding: str | None = None) -> None:
        data = data.removeprefix(b"\xef\xbb\xbf").strip(b"\x0b\x1c\r\n ")
        if not _MESSAGE_START.match(data) or len(set(data[3:8])) < 5 or not data[:8].isascii():
            raise InputError(f"{place}: does not start with an MSH segment. Send HL7 version 2.")
        self.place = place
        self.separator, self.component, self.repeat, self.escape, self.subcomponent = map(chr, data[3:8])
        header = re.split(rb"[\r\n]", data, maxsplit=1)[0].decode("latin-1").split(self.separator)
        text = decoded(data, place, encoding or _CHARSETS.get(header[17].upper() if len(header) > 17 else ""))
        pieces: list[list[str]] = []
        for line in re.split(r"\r\n?|\n", text):
            # A sender may leave a line break inside a field, and what follows it is no new segment.
            if re.match(r"[A-Z][A-Z0-9]{2}" + re.escape(self.separator), line) or not pieces:
                pieces.append([line])
            elif line:
                pieces[-1].append(line)
        self.segments = ["\n".join(lines).split(self.separator) for lines in pieces]
        self.segments[0].insert(1, self.separator)
        self.kind, self.event = self.get("MSH", 9), self.get("MSH", 9, 2) or self.get("EVN", 1)

    def all(self, name: str) -> list[list[str]]:
        return [segment for segment in self.segments if segment[0] == name]

    def part(self, segment: list[str], number: int, component: int = 1) -> str:
        """A component of a field's first repeat."""
        parts = segment[number].split(self.repeat)[0].split(self.component) if number < len(segment) else []
        value = self.unescaped(parts[component - 1]).strip() if component <= len(parts) else ""
        return "" if value == '""' else value

    def get(self, name: str, number: int, component: int = 1) -> str:
        return self.part(next(iter(self.all(name)), []), number, component)

    def unescaped(self, text: str) -> str:
        plain = {"F": self.separator, "S": self.component, "R": self.repeat, "E": self.escape, "T": self.subcomponent}

        def meaning(match: re.Match[str]) -> str:
            code = match[1]
            if code[0] == "X":
                data = bytes.fromhex(code[1:])
                return data.decode("latin-1" if len(data) == 1 else "utf-8", "replace")
            return plain.get(code, "\n" if code.startswith((".br", ".sp", ".ce")) else " " * code.startswith(".sk"))

        escape = re.escape(self.escape)
        return re.sub(
            rf"{escape}([FSRETHN]|X(?:[0-9A-Fa-f]{{2}})+|\.[a-z]{{2}} ?[+-]?\d{{0,3}}){escape}", meaning, text
        )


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
    return [record | {"replaces": replaces} | _body(message, message.all("OBX"))]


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


def survivor_of(name: str, merges: dict[str, str]) -> str:
    for _ in merges:
        if name not in merges:
            break
        name = merges[name]
    return name


def _raw_messages(path: Path) -> Iterator[bytes]:
    rest, size = b"", 0
    with pa.input_stream(path) as stream:
        while block := stream.read(max(1 << 20, len(rest))):
            *whole, rest = _MESSAGE_START.split(rest + block)
            check_record(len(rest), f"{path}, a message")
            check_expansion(path, size := size + len(block))
            # What comes before the first message is a batch's header.
            yield from (data for data in whole if data.startswith(b"MSH"))
    yield rest


@dataclass(frozen=True)
class Hl7Export:
    """Messages are read in the order of their files' names. The last value given for an encounter stands."""

    files: list[Path]
    settings: Settings
    _merged: dict[str, str] = field(default_factory=dict)

    def _updates(self) -> Iterator[Update]:
        for path in self.files:
            for number, data in enumerate(_raw_messages(path), 1):
                yield interpret(Message(data, f"{path}, message {number}", self.settings.encoding))

    def encounters(self) -> Sheet | None:
        known: dict[str, Record] = {}
        patients: dict[str, str] = {}
        for update in self._updates():
            if update.encounter:
                known.setdefault(update.encounter["encounter_id"], {}).update(update.encounter)
            patients |= update.patient_merges
            self._merged.update(update.encounter_merges)
        records = [
            record | {"patient_id": survivor_of(record.get("patient_id", ""), patients)}
            for name, record in known.items()
            if record.get("status") != "cancelled" and survivor_of(name, self._merged) == name
        ]
        if not records:
            raise InputError(f"{self.files[0]}: no message has an encounter that stands in PV1-19. Check the feed.")
        fields = [name for name in ENCOUNTER_FIELDS if any(record.get(name) for record in records)]
        return joined_encounters(
            Sheet.of(str(self.files[0]), record_tables(records, fields)), None, None, self.settings
        )

    def notes(self) -> Iterator[Any]:
        notes = (note for update in self._updates() for note in update.notes)
        return record_tables(
            (n | {"encounter_id": survivor_of(n["encounter_id"], self._merged)} for n in notes), NOTE_FIELDS
        )
