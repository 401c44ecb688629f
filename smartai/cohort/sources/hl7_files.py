"""Files of HL7 v2 messages, as notes and encounters."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from smartai.cohort.limits import check_expansion, check_record
from smartai.cohort.sheet import Sheet
from smartai.cohort.sources.encounter_table import joined_encounters
from smartai.cohort.sources.hl7 import ENCOUNTER_FIELDS, Update, interpret
from smartai.cohort.sources.hl7_message import MESSAGE_START, Message
from smartai.cohort.sources.records import CORRECTS, NOTE_FIELDS, Record, record_tables
from smartai.config import ReadingSettings
from smartai.errors import InputError


class _Merges:
    """Which id stands for each. Merging back undoes a merge."""

    def __init__(self) -> None:
        self._into: dict[str, str] = {}

    def _chain(self, name: str) -> list[str]:
        chain = [name]
        while chain[-1] in self._into:
            chain.append(self._into[chain[-1]])
        return chain

    def add(self, merges: dict[str, str]) -> None:
        for old, new in merges.items():
            if old in self._chain(new):
                del self._into[new]
            self._into[old] = new

    def survivor(self, name: str) -> str:
        return self._chain(name)[-1]


class _Survey(NamedTuple):
    """What later messages can say about earlier ones. `last_edit` is a message's number."""

    encounters: dict[str, Record]
    visits: _Merges
    patients: _Merges
    last_edit: dict[tuple[str, ...], int]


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
    settings: ReadingSettings

    def _updates(self) -> Iterator[Update]:
        for path in self.files:
            for number, data in enumerate(_raw_messages(path), 1):
                yield interpret(Message(data, f"{path}, message {number}", self.settings.encoding))

    @cached_property
    def _survey(self) -> _Survey:
        survey = _Survey({}, _Merges(), _Merges(), {})
        for number, update in enumerate(self._updates()):
            survey.last_edit.update({_version(n): number for n in update.notes if n.get(CORRECTS) and n["note_id"]})
            if update.encounter:
                survey.encounters.setdefault(update.encounter["encounter_id"], {}).update(update.encounter)
            survey.patients.add(update.patient_merges)
            survey.visits.add(update.encounter_merges)
        return survey

    def encounters(self) -> Sheet | None:
        known, visits, patients, _ = self._survey
        records = [
            record | {"patient_id": patients.survivor(record.get("patient_id", ""))}
            for name, record in known.items()
            if record.get("status") != "cancelled" and visits.survivor(name) == name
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
                # A corrected version loses its text and keeps its row, which may replace another note.
                emptied = {"text": ""} if number != self._survey.last_edit.get(_version(note), number) else {}
                yield note | emptied | {"encounter_id": self._survey.visits.survivor(note["encounter_id"])}

    def notes(self) -> Iterator[Any]:
        return record_tables(self._notes(), NOTE_FIELDS)
