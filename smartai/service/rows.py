"""The rows of the store's tables, as records. Times are seconds since 1970."""

from enum import StrEnum
from typing import NamedTuple

from smartai.cohort.sources.records import Record
from smartai.support.data_files import JsonObject

# A row of the scores table, as `smartai screen` writes it.
Scores = JsonObject

# Facts that mark where an encounter came from.
FROM_HL7 = "from_hl7"
FHIR_ID = "fhir_id"


class Status(StrEnum):
    ADMITTED = "admitted"
    DISCHARGED = "discharged"
    CANCELLED = "cancelled"
    MERGED = "merged"


# Encounters that no longer stand, and so have no score.
GONE = (Status.CANCELLED, Status.MERGED)


class Encounter(NamedTuple):
    id: str
    patient_id: str
    # How many changes the scores do not yet reflect.
    pending: int
    created: float
    updated: float
    status: str
    # The last value that was given for each of its other fields, such as `admit_time`.
    facts: Record
    # These three are None until the first round of scoring. `model` is the fingerprint of the one that scored.
    scores: Scores | None
    model: str | None
    # Why it is held and cannot be scored, or blank.
    problem: str | None
    # Whether any of its text has been deleted for its age.
    purged: bool

    @property
    def is_scored(self) -> bool:
        return self.scores is not None and self.scores["status"] == "scored"

    def record(self) -> Record:
        """The encounter as a row of a cohort's encounters table."""
        return {**self.facts, "encounter_id": self.id, "patient_id": self.patient_id}


class Note(NamedTuple):
    encounter_id: str
    note_id: str
    time: str
    replaces: str
    cancelled: str
    text: str


class Alert(NamedTuple):
    id: str
    state: str
    encounter_id: str
    label: str
    score: float
    raised: float
    answered_by: str | None
