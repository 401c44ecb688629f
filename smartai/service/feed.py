"""A cohort's tables as HL7 messages, for the demo and for replays."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

_ESCAPES = str.maketrans(
    {"\\": "\\E\\", "|": "\\F\\", "^": "\\S\\", "~": "\\R\\", "&": "\\T\\", "\n": "\\.br\\", "\r": "\\X0D\\"}
)


def segment(name: str, fields: dict[int, Any]) -> str:
    return "|".join([name, *(str(fields.get(number, "")).translate(_ESCAPES) for number in range(1, max(fields) + 1))])


def _message(kind: str, time: str, control: str, *segments: str) -> bytes:
    return "\r".join(
        [f"MSH|^~\\&|FEED||SMARTAI||{time}||{kind}|{control}|P|2.5.1||||||UNICODE UTF-8", *segments, ""]
    ).encode()


def cohort_messages(notes: pd.DataFrame, encounters: pd.DataFrame) -> Iterator[bytes]:
    """Each admission and then its notes. The tables are text, as `synth` writes them."""
    notes, encounters = (
        table.assign(**{name: pd.to_datetime(table[name]).dt.strftime("%Y%m%d%H%M%S%z")})
        for table, name in ((notes, "time"), (encounters, "admit_time"))
    )
    rows = notes.groupby("encounter_id").indices
    for visit in encounters.itertuples():
        born = f"{int(visit.admit_time[:4]) - int(visit.age)}0101" if visit.age.isdigit() else ""
        patient = segment("PID", {3: visit.patient_id, 7: born, 8: visit.sex[:1], 10: visit.race, 22: visit.ethnicity})
        shared = patient, segment("PV1", {2: "I", 19: visit.encounter_id, 44: visit.admit_time})
        yield _message("ADT^A01", visit.admit_time, f"A{visit.Index}", *shared)
        for note in notes.iloc[rows.get(visit.encounter_id, [])].itertuples():
            document = segment("TXA", {1: 1, 12: note.note_id}), segment("OBX", {1: 1, 2: "FT", 5: note.text, 11: "F"})
            yield _message("MDM^T02", note.time, f"N{note.Index}", *shared, *document)
