"""A cohort's tables as HL7 messages, for the demo and for replays."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

_ESCAPES = str.maketrans(
    {"\\": "\\E\\", "|": "\\F\\", "^": "\\S\\", "~": "\\R\\", "&": "\\T\\", "\n": "\\.br\\", "\r": "\\X0D\\"}
)


def read_text_table(path: Path) -> pd.DataFrame:
    """Read a CSV file as `cohort_messages` needs it, with every cell as text."""
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def _segment(name: str, fields: dict[int, object]) -> str:
    """Write a segment from its numbered fields: `_segment("PV1", {2: "I"})` is `PV1||I`."""
    values = [str(fields.get(number, "")).translate(_ESCAPES) for number in range(1, max(fields) + 1)]
    return "|".join([name, *values])


def _message(kind: str, time: str, control_id: str, segments: list[str]) -> bytes:
    header = f"MSH|^~\\&|FEED||SMARTAI||{time}||{kind}|{control_id}|P|2.5.1||||||UNICODE UTF-8"
    return "".join(f"{segment}\r" for segment in [header, *segments]).encode()


def _hl7_times(times: pd.Series) -> pd.Series:
    return pd.to_datetime(times).dt.strftime("%Y%m%d%H%M%S%z")


def _birth_date(admit_time: str, age: str) -> str:
    """Return the 1 January that gives this age at admission."""
    if not age.isdigit():
        return ""
    admission_year = int(admit_time[:4])
    return f"{admission_year - int(age)}0101"


def cohort_messages(notes: pd.DataFrame, encounters: pd.DataFrame) -> Iterator[bytes]:
    """Yield each admission and then its notes. The tables are text, as `synth` writes them."""
    notes = notes.assign(time=_hl7_times(notes["time"]))
    encounters = encounters.assign(admit_time=_hl7_times(encounters["admit_time"]))
    note_rows = notes.groupby("encounter_id").indices
    for visit in encounters.itertuples():
        born = _birth_date(visit.admit_time, visit.age)
        pid = _segment("PID", {3: visit.patient_id, 7: born, 8: visit.sex[:1], 10: visit.race, 22: visit.ethnicity})
        pv1 = _segment("PV1", {2: "I", 19: visit.encounter_id, 44: visit.admit_time})
        yield _message("ADT^A01", visit.admit_time, f"A{visit.Index}", [pid, pv1])
        for note in notes.iloc[note_rows.get(visit.encounter_id, [])].itertuples():
            txa = _segment("TXA", {1: 1, 12: note.note_id})
            obx = _segment("OBX", {1: 1, 2: "FT", 5: note.text, 11: "F"})
            yield _message("MDM^T02", note.time, f"N{note.Index}", [pid, pv1, txa, obx])
