"""Synthetic patients and encounters, shaped like the SMART-AI paper's cohort.

A seed gives the same cohort only while the random draws are made in the same order.
"""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from random import Random
from typing import NamedTuple, TypedDict, TypeVar

import pyarrow as pa

from smartai.cohort.labels import AUDIT_CUTOFF_MEN, AUDIT_CUTOFF_WOMEN, DAST_CUTOFF
from smartai.cohort.synthetic.notes import NoteWriter
from smartai.config import CONFIG_NAME
from smartai.support.files import require_unused, whole_folder, write_text
from smartai.support.progress import progress
from smartai.support.table_files import write_table

Option = TypeVar("Option")

_FIRST_DAY = datetime(2017, 10, 1)
LAST_YEAR = datetime(2020, 1, 1)
_END = datetime(2021, 1, 1)

# Chances.
_PREVALENCE = 0.035
_LAST_YEAR_PREVALENCE = 0.06
_SECOND_SUBSTANCE = 0.18
_RETURNING = 0.12
_UNSCREENED = 0.06
_DENIED_AT_SCREENING = 0.06
_POSITIVE_BY_MISTAKE = 0.001
_LOW_AUDIT_SCORE = 0.04
_LOW_DAST_SCORE = 0.025
_UNDOCUMENTED = 0.1
_DOCUMENTED_BY_MISTAKE = 0.006
_FAMILY_HISTORY = 0.08
_HISTORY_IN_A_NOTE = 0.7
_SIGNS_IN_A_NOTE = 0.15
_IN_PAIN = 0.3
_PRESCRIPTION_IN_A_NOTE = 0.2
_CODED = 0.8
_CODED_BY_MISTAKE = 0.008

# Relative weights.
_FIRST_SUBSTANCES = {"alcohol": 0.52, "opioid": 0.34, "non_opioid": 0.14}
_SECOND_SUBSTANCES = {"alcohol": 2, "opioid": 2, "non_opioid": 5}
_HISTORIES_WITHOUT_MISUSE = {"denial": 52, "unasked": 20, "social": 24, "past": 4}
_LATER_NOTE_TYPES = {"Progress": 4, "Nursing": 5, "Consult": 1}
_RACES_AND_ETHNICITIES = {
    ("White", "Not Hispanic"): 35,
    ("Black or African American", "Not Hispanic"): 30,
    ("Black", ""): 5,
    ("White", "Hispanic"): 9,
    ("Other", "Hispanic"): 11,
    ("Asian", "Not Hispanic"): 5,
    ("Other", "Not Hispanic"): 2,
    ("Declined", ""): 3,
}

_FIRST_NOTE_TYPES = ("ED", "H&P")
_ENCOUNTERS_AT_ONCE = 250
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
    """The labels that are true of the patient."""


class _Screening(NamedTuple):
    """The screening columns of the encounters table. None is a question that was not asked."""

    alcohol_prescreen: int | None = None
    drug_prescreen: int | None = None
    audit_score: int | None = None
    dast_score: int | None = None
    drug_class: str | None = None


class _Note(TypedDict):
    encounter_id: str
    note_id: str
    time: str
    type: str
    text: str


class _Encounter(NamedTuple):
    row: dict[str, str | int | None]
    notes: list[_Note]


class _Generator:
    def __init__(self, seed: int, brief: bool) -> None:
        self.random = Random(seed)
        self.writer = NoteWriter(self.random, brief)
        self.recent_patients: deque[_Patient] = deque(maxlen=2000)

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def draw(self, weights: Mapping[Option, float]) -> Option:
        return self.random.choices(list(weights), list(weights.values()))[0]

    def any_substance(self) -> str:
        return self.random.choices(list(_FIRST_SUBSTANCES))[0]

    def encounter(self, number: int, total: int) -> _Encounter:
        """Encounter `number` of `total`, which are spread evenly over the years."""
        share_of_the_period = (number + self.random.random()) / total
        admitted = (_FIRST_DAY + (_END - _FIRST_DAY) * share_of_the_period).replace(second=0, microsecond=0)
        encounter_id = f"SYN-E{number:07d}"
        patient = self.patient(number, admitted)
        row: dict[str, str | int | None] = {
            "encounter_id": encounter_id,
            "patient_id": patient.id,
            "admit_time": admitted.isoformat(" ", "minutes"),
            "age": patient.age,
            "sex": patient.sex,
            "race": patient.race,
            "ethnicity": patient.ethnicity,
            "icd_codes": ";".join(self.diagnoses(patient)),
            **self.screening(patient)._asdict(),
            "synthetic": 1,
        }
        return _Encounter(row=row, notes=list(self.notes(patient, encounter_id, admitted)))

    def patient(self, number: int, admitted: datetime) -> _Patient:
        if self.recent_patients and self.chance(_RETURNING):
            return self.random.choice(self.recent_patients)
        uses = self.substances(admitted)
        years = self.random.gauss(47, 13) if uses else self.random.gauss(56, 19)
        male_share = 0.68 if uses else 0.4
        sex = "Male" if self.chance(male_share) else "Female"
        race, ethnicity = self.draw(_RACES_AND_ETHNICITIES)
        patient = _Patient(
            id=f"SYN-P{number:07d}",
            age=round(min(95, max(18, years))),
            sex=sex,
            race=race,
            ethnicity=ethnicity,
            uses=uses,
        )
        self.recent_patients.append(patient)
        return patient

    def substances(self, admitted: datetime) -> tuple[str, ...]:
        prevalence = _LAST_YEAR_PREVALENCE if admitted >= LAST_YEAR else _PREVALENCE
        # The prevalence is that found by screening, which misses a few.
        if not self.chance(prevalence * 1.03):
            return ()
        first = self.draw(_FIRST_SUBSTANCES)
        if self.chance(_SECOND_SUBSTANCE):
            second = self.draw(_SECOND_SUBSTANCES)
            if second != first:
                return first, second
        return (first,)

    def diagnoses(self, patient: _Patient) -> list[str]:
        codes = self.writer.phrases.codes
        coded = []
        for use in _FIRST_SUBSTANCES:
            if self.chance(_CODED if use in patient.uses else _CODED_BY_MISTAKE):
                coded.append(use)
        common = self.random.sample(codes["common"], self.random.randint(1, 5))
        return common + [self.random.choice(codes[use]) for use in coded]

    def screening(self, patient: _Patient) -> _Screening:
        """Some patients are never asked, some deny, and a few score high by mistake."""
        if self.chance(_UNSCREENED):
            return _Screening()
        admits = [use for use in patient.uses if not self.chance(_DENIED_AT_SCREENING)]
        if self.chance(_POSITIVE_BY_MISTAKE):
            admits.append(self.any_substance())

        audit_score = None
        cutoff = AUDIT_CUTOFF_WOMEN if patient.sex == "Female" else AUDIT_CUTOFF_MEN
        if "alcohol" in admits:
            audit_score = self.random.randint(cutoff, 34)
        elif self.chance(_LOW_AUDIT_SCORE):
            audit_score = self.random.randrange(cutoff)

        dast_score = None
        drug_class = None
        drugs = set(admits) - {"alcohol"}
        if drugs:
            dast_score = self.random.randint(DAST_CUTOFF, 10)
            drug_class = "both" if len(drugs) > 1 else drugs.pop()
        elif self.chance(_LOW_DAST_SCORE):
            dast_score = self.random.randrange(DAST_CUTOFF)
            drug_class = "non_opioid"

        return _Screening(
            alcohol_prescreen=int(audit_score is not None),
            drug_prescreen=int(dast_score is not None),
            audit_score=audit_score,
            dast_score=dast_score,
            drug_class=drug_class,
        )

    def notes(self, patient: _Patient, encounter_id: str, admitted: datetime) -> Iterator[_Note]:
        documented = self.documented_uses(patient, admitted)
        history = self.social_history(documented)
        in_pain = self.chance(_IN_PAIN)
        for number, hour in enumerate(self.filing_hours()):
            note_type = _FIRST_NOTE_TYPES[number] if number < len(_FIRST_NOTE_TYPES) else self.draw(_LATER_NOTE_TYPES)
            # What is learnt after the first day must not reach the model.
            known_uses = list(patient.uses) if hour > 24 else documented
            findings = self.findings(known_uses, in_pain)
            social = history if self.chance(_HISTORY_IN_A_NOTE) else self.writer.says("unasked")
            yield _Note(
                encounter_id=encounter_id,
                note_id=f"{encounter_id}-{number + 1}",
                time=(admitted + timedelta(hours=hour)).isoformat(" ", "minutes"),
                type=note_type,
                text=self.writer.note(note_type, social, findings),
            )

    def documented_uses(self, patient: _Patient, admitted: datetime) -> list[str]:
        undocumented = _UNDOCUMENTED
        if admitted >= LAST_YEAR:
            # The last year's notes document less, so a model trained earlier underestimates risk.
            undocumented *= 1.6
        documented = [use for use in patient.uses if not self.chance(undocumented)]
        if self.chance(_DOCUMENTED_BY_MISTAKE):
            documented.append(self.any_substance())
        return documented

    def social_history(self, documented: list[str]) -> str:
        without_misuse = self.draw(_HISTORIES_WITHOUT_MISUSE)
        topics = documented or [without_misuse]
        sentences = [self.writer.says(topic) for topic in topics]
        if self.chance(_FAMILY_HISTORY):
            sentences.append(self.writer.says("family"))
        return " ".join(sentences)

    def filing_hours(self) -> list[float]:
        """When each note is filed, in hours after admission. Some come after the first day."""
        count = self.random.randint(6, 18)
        emergency = self.random.uniform(-4, 0)
        admission = self.random.uniform(0.5, 4)
        later = [self.random.uniform(1, 28) for _ in range(count - 2)]
        return sorted([emergency, admission, *later])

    def findings(self, known_uses: list[str], in_pain: bool) -> str:
        topics = [f"{use}_signs" for use in known_uses if self.chance(_SIGNS_IN_A_NOTE)]
        if in_pain and self.chance(_PRESCRIPTION_IN_A_NOTE):
            topics.append("prescribed")
        return " ".join(map(self.writer.says, topics))


def write_cohort(folder: Path, encounters: int, seed: int = 0, brief: bool = False) -> int:
    """Write `notes.csv`, `encounters.csv` and settings to a new folder, and return the number of notes."""
    require_unused(folder)
    generator = _Generator(seed, brief)
    encounter_tables = []

    def note_tables() -> Iterator[pa.Table]:
        """Notes are written as they are made. Their encounters are small, and wait in `encounter_tables`."""
        with progress("Writing", encounters) as advance:
            for first in range(0, encounters, _ENCOUNTERS_AT_ONCE):
                numbers = range(first, min(first + _ENCOUNTERS_AT_ONCE, encounters))
                made = [generator.encounter(number, encounters) for number in numbers]
                encounter_tables.append(pa.Table.from_pylist([encounter.row for encounter in made]))
                yield pa.Table.from_pylist([note for encounter in made for note in encounter.notes])
                advance(len(made))

    with whole_folder(folder) as partial:
        count = write_table(partial / "notes.csv", note_tables())
        write_table(partial / "encounters.csv", encounter_tables)
        write_text(partial / CONFIG_NAME, _SETTINGS)
    return count
