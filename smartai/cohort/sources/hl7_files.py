"""Files of HL7 v2 messages, as notes and encounters."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from smartai.cohort.limits import check_expansion, check_record
from smartai.cohort.sheet import Sheet
from smartai.cohort.sources.encounter_table import joined_encounters
from smartai.cohort.sources.hl7 import ENCOUNTER_FIELDS, Update, interpret
from smartai.cohort.sources.hl7_message import MESSAGE_START, Message
from smartai.cohort.sources.records import CORRECTS, NOTE_FIELDS, Record, record_tables
from smartai.cohort.tables import SKIPPED
from smartai.config import Settings
from smartai.errors import InputError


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
            *whole, rest = MESSAGE_START.split(rest + block)
            check_record(len(rest), f"{path}, a message")
            check_expansion(path, size := size + len(block))
            # What comes before the first message is a batch's header.
            yield from (data for data in whole if data.startswith(b"MSH"))
    yield rest


def _version(note: Record) -> tuple[str, ...]:
    return note["encounter_id"], note["note_id"], note["time"]


@dataclass(frozen=True)
class Hl7Export:
    """Messages are read in the order of their files' names. The last value given for an encounter stands."""

    files: list[Path]
    settings: Settings
    _merged: dict[str, str] = field(default_factory=dict)
    _last_edit: dict[tuple[str, ...], int] = field(default_factory=dict)

    def _updates(self) -> Iterator[Update]:
        for path in self.files:
            for number, data in enumerate(_raw_messages(path), 1):
                yield interpret(Message(data, f"{path}, message {number}", self.settings.encoding))

    def encounters(self) -> Sheet | None:
        known: dict[str, Record] = {}
        patients: dict[str, str] = {}
        for number, update in enumerate(self._updates()):
            self._last_edit.update({_version(n): number for n in update.notes if n.get(CORRECTS) and n["note_id"]})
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

    def _notes(self) -> Iterator[Record]:
        for number, update in enumerate(self._updates()):
            for note in update.notes:
                edited = number < self._last_edit.get(_version(note), 0) and not note.get("cancelled")
                marks = {SKIPPED: "notes that an edit of the same time corrects"} if edited else {}
                yield note | marks | {"encounter_id": survivor_of(note["encounter_id"], self._merged)}

    def notes(self) -> Iterator[Any]:
        return record_tables(self._notes(), NOTE_FIELDS)
