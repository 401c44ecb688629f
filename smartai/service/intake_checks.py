"""From an update to one that can be scored, or to the reason that it cannot."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timezone

import numpy as np
import pandas as pd

from smartai.cohort.sheet import Sheet
from smartai.cohort.sources.hl7 import Update
from smartai.cohort.sources.records import Record
from smartai.cohort.tables import ROW, SKIPPED
from smartai.cohort.times import read_times
from smartai.config import ReadingSettings
from smartai.errors import InputError
from smartai.service.store import Store

_HL7_TIME = re.compile(r"\d{12}(\d\d)?([+-]\d{4})?")
_LONGEST_FIELD = 500
_UNLIMITED_FIELDS = ("text", "icd_codes")
# Facts on how an encounter writes its times. Each is stored as "True" or "False".
_TIMES_HAVE_OFFSETS = "zoned"
_NOTES_HAVE_TIMES = "timed"


def _iso_time(text: str, field: str, reading: ReadingSettings) -> str:
    """Give times one spelling, so that how a time is read never depends on the times that are scored with it."""
    if _HL7_TIME.fullmatch(text):  # the usual case, at a hundredth of the cost
        with suppress(ValueError):
            return datetime.fromisoformat(f"{text[:8]}T{text[8:]}").isoformat()
    sheet = Sheet("The message", pd.DataFrame({field: [text], ROW: 1}))
    times = read_times(sheet, field, reading)
    written = times.written[0]
    if np.isnat(written):
        return ""
    if times.date_only[0]:
        return str(written.astype("M8[D]"))
    moment: datetime = written.item()
    if times.has_offset[0]:
        offset = (written - times.instant[0]).item()
        moment = moment.replace(tzinfo=timezone(offset))
    return moment.isoformat()


def _check_fields(records: list[Record], merges: dict[str, str]) -> None:
    fields = [*merges.keys(), *merges.values()]
    for record in records:
        fields += [value for name, value in record.items() if name not in _UNLIMITED_FIELDS]
    if any(len(value) > _LONGEST_FIELD or "\0" in value for value in fields):
        raise InputError(f"A field is over {_LONGEST_FIELD} characters, or holds a null. Check the message's layout.")


def _one_habit(seen: set[bool], stored: str | None, refusal: str) -> str:
    """Return the habit that a message shows, or blank if it shows none. It must agree with the stored one."""
    habits = {str(habit) for habit in seen}
    if not habits:
        return ""
    if stored is not None:
        habits.add(stored)
    if len(habits) > 1:
        raise InputError(refusal)
    return habits.pop()


@dataclass(frozen=True)
class UpdateChecker:
    store: Store
    reading: ReadingSettings
    # Whether the model counts only the notes that are filed within some hours of admission.
    has_window: bool

    def checked(self, update: Update) -> Update:
        """Return the update with ISO times, no blank facts and no note that holds no text, or refuse it."""
        merges = update.patient_merges | update.encounter_merges
        only_merges = bool(merges) and not update.notes
        if not update.encounter.get("encounter_id") and not only_merges:
            raise InputError("The message names no encounter. Send PV1-19, encounter_id or context.encounter.")
        notes = [note for note in update.notes if not note.get(SKIPPED)]
        if update.notes and not notes:
            raise InputError("The attachment holds no text. Send plain text, RTF or HTML.")
        _check_fields([update.encounter, *notes], merges)

        encounter = self._with_iso_time(update.encounter, "admit_time")
        notes = [self._with_iso_time(note, "time") for note in notes]
        encounter = encounter | self._time_habits(encounter, notes)
        return replace(update, encounter={name: value for name, value in encounter.items() if value}, notes=notes)

    def _with_iso_time(self, record: Record, field: str) -> Record:
        if not record.get(field):
            return record
        time = _iso_time(record[field], field, self.reading)
        is_date_only = len(time) == len("2024-03-09")
        if is_date_only and self.has_window and self.reading.date_only == "refuse":
            raise InputError(f"{field} has no time of day, so the window is unknown. Send one, or set date_only.")
        return record | {field: time}

    def _time_habits(self, encounter: Record, notes: list[Record]) -> Record:
        """Return how the encounter writes its times. A message that differs would leave it unscorable."""
        have_offsets = set()
        if not self.reading.timezone:
            times = [encounter.get("admit_time"), *(note.get("time") for note in notes)]
            have_offsets = {datetime.fromisoformat(time).tzinfo is not None for time in times if time}
        have_times = set()
        if self.has_window and self.reading.blank_time == "refuse":
            have_times = {bool(note.get("time")) for note in notes if note.get("text")}
        if not have_offsets and not have_times:
            return {}

        stored = self.store.encounter(encounter["encounter_id"])
        facts = stored.facts if stored else {}
        return {
            _TIMES_HAVE_OFFSETS: _one_habit(
                have_offsets,
                facts.get(_TIMES_HAVE_OFFSETS),
                "Of this encounter's times, one has a UTC offset and another has none. Set the site's timezone.",
            ),
            _NOTES_HAVE_TIMES: _one_habit(
                have_times,
                facts.get(_NOTES_HAVE_TIMES),
                "Of this encounter's notes, one has a time and another has none. Send it, or set blank_time.",
            ),
        }
