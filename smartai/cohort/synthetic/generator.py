"""Synthetic patients and encounters, shaped like the SMART-AI paper's cohort."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from random import Random
from typing import Any

import pyarrow as pa

from smartai.cohort.labels import AUDIT_CUTOFF_MEN, AUDIT_CUTOFF_WOMEN
from smartai.cohort.synthetic.notes import NoteWriter
from smartai.config import CONFIG_NAME
from smartai.support.files import require_unused, whole_folder, write_text
from smartai.support.progress import progress
from smartai.support.table_files import write_table

_FIRST_DAY, LAST_YEAR, _END = datetime(2017, 10, 1), datetime(2020, 1, 1), datetime(2021, 1, 1)
_PREVALENCE, _LAST_YEAR_PREVALENCE = 0.035, 0.06
_LABEL_SHARES = {"alcohol": 0.52, "opioid": 0.34, "non_opioid": 0.14}
_UNDOCUMENTED, _DENIED_AT_SCREENING, _UNSCREENED, _RETURNING = 0.1, 0.06, 0.06, 0.12
_RACES = {
    ("White", "Not Hispanic"): 35,
    ("Black or African American", "Not Hispanic"): 30,
    ("Black", ""): 5,
    ("White", "Hispanic"): 9,
    ("Other", "Hispanic"): 11,
    ("Asian", "Not Hispanic"): 5,
    ("Other", "Not Hispanic"): 2,
    ("Declined", ""): 3,
}
_CHUNK = 250
_SETTINGS = f"""# A synthetic cohort. `smartai init` in an empty folder shows every setting.
notes = "notes.csv"
encounters = "encounters.csv"

[train]
validate_from = {LAST_YEAR:%Y-%m-%d}
"""


@dataclass(frozen=True)
class _Patient:
    id: str
    age: int
    sex: str
    race: str
    ethnicity: str
    uses: tuple[str, ...]


class _Generator:
    def __init__(self, seed: int, brief: bool) -> None:
        self.random = Random(seed)
        self.writer = NoteWriter(self.random, brief)
        self.recent: deque[_Patient] = deque(maxlen=2000)

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def patient(self, number: int, admitted: datetime) -> _Patient:
        random = self.random
        if self.recent and self.chance(_RETURNING):
            return random.choice(self.recent)
        uses: list[str] = []
        if self.chance((_LAST_YEAR_PREVALENCE if admitted >= LAST_YEAR else _PREVALENCE) * 1.03):
            uses = random.choices(list(_LABEL_SHARES), list(_LABEL_SHARES.values()))
            uses += random.choices(list(_LABEL_SHARES), (2, 2, 5)) if self.chance(0.18) else []
        age = round(min(95, max(18, random.gauss(47, 13) if uses else random.gauss(56, 19))))
        sex = "Male" if self.chance(0.68 if uses else 0.4) else "Female"
        race, ethnicity = random.choices(list(_RACES), list(_RACES.values()))[0]
        self.recent.append(_Patient(f"SYN-P{number:07d}", age, sex, race, ethnicity, tuple(dict.fromkeys(uses))))
        return self.recent[-1]

    def screening(self, patient: _Patient) -> dict[str, Any]:
        """Some patients are never asked, some deny, and a few score high by mistake."""
        random = self.random
        answers = dict.fromkeys(("alcohol_prescreen", "drug_prescreen", "audit_score", "dast_score", "drug_class"))
        if self.chance(_UNSCREENED):
            return answers
        admits = [use for use in patient.uses if not self.chance(_DENIED_AT_SCREENING)]
        admits += random.choices(list(_LABEL_SHARES)) if self.chance(0.001) else []
        drugs = {use for use in admits if use != "alcohol"}
        cutoff = AUDIT_CUTOFF_WOMEN if patient.sex == "Female" else AUDIT_CUTOFF_MEN
        if "alcohol" in admits or self.chance(0.04):
            answers["audit_score"] = random.randint(cutoff, 34) if "alcohol" in admits else random.randrange(cutoff)
        if drugs or self.chance(0.025):
            answers["dast_score"] = random.randint(2, 10) if drugs else random.randint(0, 1)
            answers["drug_class"] = "both" if len(drugs) > 1 else min(drugs, default="non_opioid")
        asked = {"alcohol_prescreen": "audit_score", "drug_prescreen": "dast_score"}
        return answers | {question: int(answers[score] is not None) for question, score in asked.items()}

    def notes(self, patient: _Patient, encounter: str, admitted: datetime) -> Iterator[dict[str, str]]:
        random, says = self.random, self.writer.says
        # The last year's notes document less, so a model trained earlier underestimates risk.
        hidden = _UNDOCUMENTED * (1.6 if admitted >= LAST_YEAR else 1)
        documented = [use for use in patient.uses if not self.chance(hidden)]
        documented += random.choices(list(_LABEL_SHARES)) if self.chance(0.006) else []
        usual = random.choices(("denial", "unasked", "social", "past"), (52, 20, 24, 4))[0]
        history = " ".join([*map(says, documented or [usual]), *([says("family")] if self.chance(0.08) else [])])
        in_pain, count = self.chance(0.3), random.randint(6, 18)
        hours = [
            random.uniform(-4, 0),
            random.uniform(0.5, 4),
            *(random.uniform(1, 28) for _ in range(count - 2)),
        ]
        for number, hour in enumerate(sorted(hours)):
            kind = (
                ("ED", "H&P")[number]
                if number < 2
                else random.choices(("Progress", "Nursing", "Consult"), (4, 5, 1))[0]
            )
            # What is learnt after the first day must not reach the model.
            signs = [f"{use}_signs" for use in (patient.uses if hour > 24 else documented) if self.chance(0.15)]
            finding = " ".join(map(says, signs + ["prescribed"] * (in_pain and self.chance(0.2))))
            yield {
                "encounter_id": encounter,
                "note_id": f"{encounter}-{number + 1}",
                "time": (admitted + timedelta(hours=hour)).isoformat(" ", "minutes"),
                "type": kind,
                "text": self.writer.note(kind, history if self.chance(0.7) else says("unasked"), finding),
            }

    def encounter(self, number: int, total: int) -> tuple[dict[str, Any], list[dict[str, str]]]:
        random, codes = self.random, self.writer.phrases["codes"]
        admitted = (_FIRST_DAY + (_END - _FIRST_DAY) * ((number + random.random()) / total)).replace(
            second=0, microsecond=0
        )
        patient, encounter = self.patient(number, admitted), f"SYN-E{number:07d}"
        coded = [use for use in _LABEL_SHARES if self.chance(0.8 if use in patient.uses else 0.008)]
        diagnoses = random.sample(codes["common"], random.randint(1, 5)) + [random.choice(codes[use]) for use in coded]
        row = {
            "encounter_id": encounter,
            "patient_id": patient.id,
            "admit_time": admitted.isoformat(" ", "minutes"),
            **{name: getattr(patient, name) for name in ("age", "sex", "race", "ethnicity")},
            "icd_codes": ";".join(diagnoses),
            **self.screening(patient),
            "synthetic": 1,
        }
        return row, list(self.notes(patient, encounter, admitted))


def write_cohort(folder: Path, encounters: int, seed: int = 0, brief: bool = False) -> int:
    """Write `notes.csv`, `encounters.csv` and settings to a new folder, and return the number of notes."""
    require_unused(folder)
    generator, rows = _Generator(seed, brief), []

    def note_tables() -> Iterator[Any]:
        with progress("Writing", encounters) as advance:
            for first in range(0, encounters, _CHUNK):
                made = [generator.encounter(n, encounters) for n in range(first, min(first + _CHUNK, encounters))]
                rows.append(pa.Table.from_pylist([row for row, _ in made]))
                yield pa.Table.from_pylist([note for _, notes in made for note in notes])
                advance(len(made))

    with whole_folder(folder) as partial:
        count = write_table(partial / "notes.csv", note_tables())
        write_table(partial / "encounters.csv", rows)
        write_text(partial / CONFIG_NAME, _SETTINGS)
    return count
