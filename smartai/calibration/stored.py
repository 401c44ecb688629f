"""A model's calibration: a decision for each label, and how they were fitted."""

from dataclasses import dataclass, field
from typing import Literal, Self

from pydantic import BaseModel

from smartai.calibration.decision import Decision
from smartai.config import ThresholdPolicy
from smartai.support.data_files import JsonObject, Strict
from smartai.support.digests import value_digest


class CalibrationFacts(Strict):
    """The cohort that it was fitted on, and whether the thresholds come from a replay of the live service."""

    cohort: str = ""
    encounters: int = 0
    policies: dict[str, ThresholdPolicy] = {}
    mitigation: Literal["recalibrate", "thresholds"] | None = None
    replayed: bool = False


class _Stored(BaseModel):
    decisions: dict[str, JsonObject]
    by: str | None
    age_bands: list[int]
    facts: CalibrationFacts


@dataclass(frozen=True)
class Calibration:
    """A label that had too few cases has a decision with no calibrator. `by` names a column that decisions vary by."""

    decisions: dict[str, Decision]
    by: str | None = None
    age_bands: list[int] = field(default_factory=list)
    facts: CalibrationFacts = field(default_factory=CalibrationFacts)

    @classmethod
    def of_thresholds(cls, thresholds: dict[str, float]) -> Self:
        """Scores pass through as they are."""
        return cls({label: Decision(None, threshold) for label, threshold in thresholds.items()})

    def to_json(self) -> JsonObject:
        decisions = {label: decision.to_json() for label, decision in self.decisions.items()}
        stored = _Stored(decisions=decisions, by=self.by, age_bands=self.age_bands, facts=self.facts)
        # A fact that an earlier release did not record stays unrecorded, so that the digest holds.
        unrecorded = CalibrationFacts.model_fields.keys() - self.facts.model_fields_set
        return stored.model_dump(exclude={"facts": unrecorded})

    @classmethod
    def from_json(cls, content: JsonObject) -> Self:
        stored = _Stored.model_validate(content)
        decisions = {label: Decision.from_json(decision) for label, decision in stored.decisions.items()}
        return cls(decisions, stored.by, stored.age_bands, stored.facts)

    @property
    def digest(self) -> str:
        return value_digest(self.to_json())[:12]
