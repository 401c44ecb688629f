"""Settings for calibrating a model and reporting on it."""

from typing import Annotated, Literal

from pydantic import Field, ValidationInfo, field_validator

from smartai.config.fields import Count
from smartai.support.data_files import Strict

PolicyName = Literal["f1", "youden", "balanced", "sensitivity", "ppv", "budget", "fixed", "off"]
_POLICIES_WITH_A_VALUE = ("sensitivity", "ppv", "budget", "fixed")


class ThresholdPolicy(Strict):
    """How a label's threshold is chosen."""

    policy: PolicyName = "f1"
    """What the threshold aims at."""
    value: Annotated[float, Field(gt=0, le=1000)] | None = Field(default=None, validate_default=True)
    """The `sensitivity` or `ppv` to reach, the alerts per 1,000 of a `budget`, or the `fixed` threshold."""

    @field_validator("value")
    @classmethod
    def _suits_policy(cls, value: float | None, info: ValidationInfo) -> float | None:
        policy = info.data.get("policy")
        if value is None:
            if policy in _POLICIES_WITH_A_VALUE:
                raise ValueError(f"the policy '{policy}' needs a value")
        elif policy not in _POLICIES_WITH_A_VALUE:
            raise ValueError(f"the policy '{policy}' takes no value")
        elif policy != "budget" and value > 1:
            raise ValueError(f"the policy '{policy}' takes a value between 0 and 1")
        return value


class CalibrationSettings(Strict):
    """How scores become risks, and risks become flags."""

    method: Literal["isotonic", "logistic"] = "isotonic"
    """The calibrator. A label with under 50 cases gets `logistic` in any case."""
    threshold: ThresholdPolicy = ThresholdPolicy()
    labels: dict[str, ThresholdPolicy] = {}
    """A threshold policy for single labels, such as `non_opioid = { policy = "off" }`."""


class FairnessSettings(Strict):
    """Which subgroups are audited."""

    by: list[str] = []
    """Columns to audit beside age, sex, and race and ethnicity. `sex+race_ethnicity` crosses two."""
    named_in_report: list[str] = []
    """The columns of `by` whose groups `report` may name. It numbers the others, which may be people's names."""
    reference: dict[str, str] = {}
    """For a column, the group that the others are compared with. By default it is the largest."""
    age_bands: list[Count] = [18, 45]
    """The ages at which a new age group starts."""
    mitigate: Literal["recalibrate", "thresholds"] | None = None
    """Have reports try a calibrator or a threshold for each subgroup. Only `calibrate --mitigate` changes a model."""
    mitigate_by: str = "race_ethnicity"
    """The column whose subgroups are treated separately."""


class ValidationSettings(Strict):
    """What figures are measured against, and how they are reported."""

    weak_labels: Literal["icd"] | None = None
    """Derive the labels from the column `icd_codes`."""
    bootstrap: Annotated[int, Field(ge=100)] = 1000
    """How many resamples of the patients each bootstrap interval uses."""
    smallest_count: Count = 11
    """No count of patients below this can be worked out from `report`."""
    calibration: CalibrationSettings = CalibrationSettings()
    fairness: FairnessSettings = FairnessSettings()
