"""Files of HL7 v2 messages, as notes and encounters."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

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


class _Version(NamedTuple):
    """One version of a note, which a correction under the same time overwrites."""

    encounter_id: str
    note_id: str
    time: str

    @classmethod
    def of(cls, note: Record) -> "_Version":
        return cls(note["encounter_id"], note["note_id"], note["time"])


class _Survey(NamedTuple):
    """What later messages can say about earlier ones, from a first reading of them all."""

    encounters: dict[str, Record]
    visits: _Merges
    patients: _Merges
    last_correction: dict[_Version, int]
    """For each corrected version, the number of the last message that corrects it."""


def _raw_messages(path: Path) -> Iterator[bytes]:
    rest = b""
    size = 0
    with pa.input_stream(path) as stream:
        # Blocks grow with an unfinished message, so that a long one is not searched over and over.
        while block := stream.read(max(1 << 20, len(rest))):
            *whole, rest = MESSAGE_START.split(rest + block)
            check_record(len(rest), f"{path}, a message")
            size += len(block)
            check_expansion(path, size)
            # What comes before the first message is a batch's header.
            yield from (data for data in whole if data.startswith(b"MSH"))
    yield rest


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
        survey = _Survey(encounters={}, visits=_Merges(), patients=_Merges(), last_correction={})
        for number, update in enumerate(self._updates()):
            for note in update.notes:
                if note.get(CORRECTS) and note["note_id"]:
                    survey.last_correction[_Version.of(note)] = number
            if update.encounter:
                survey.encounters.setdefault(update.encounter["encounter_id"], {}).update(update.encounter)
            survey.patients.add(update.patient_merges)
            survey.visits.add(update.encounter_merges)
        return survey

    def encounters(self) -> Sheet | None:
        survey = self._survey
        records = []
        for encounter_id, record in survey.encounters.items():
            merged_away = survey.visits.survivor(encounter_id) != encounter_id
            if record.get("status") != "cancelled" and not merged_away:
                records.append(record | {"patient_id": survey.patients.survivor(record.get("patient_id", ""))})
        if not records:
            raise InputError(f"{self.files[0]}: no message has an encounter that stands in PV1-19. Check the feed.")
        fields = [name for name in ENCOUNTER_FIELDS if any(record.get(name) for record in records)]
        visits = Sheet.of(str(self.files[0]), record_tables(records, fields))
        return joined_encounters(visits, patients=None, diagnoses=None, settings=self.settings)

    def _notes(self) -> Iterator[Record]:
        survey = self._survey
        for number, update in enumerate(self._updates()):
            for note in update.notes:
                record = note | {"encounter_id": survey.visits.survivor(note["encounter_id"])}
                correction = survey.last_correction.get(_Version.of(note))
                if correction is not None and correction != number:
                    # A corrected version loses its text and keeps its row, which may replace another note.
                    record["text"] = ""
                yield record

    def notes(self) -> Iterator[pa.Table]:
        return record_tables(self._notes(), NOTE_FIELDS)
