"""Labels: given, derived from screening questionnaires, or weakly from ICD codes. NaN is unknown."""

from collections.abc import Sequence

import numpy as np

from smartai.cohort.demographics import sex_groups
from smartai.cohort.icd import code_groups, coded
from smartai.cohort.sheet import BLANKS, Sheet
from smartai.errors import InputError, quoted
from smartai.schema import Array, Floats

AUDIT_CUTOFF_WOMEN = 5
AUDIT_CUTOFF_MEN = 8
DAST_CUTOFF = 2
_SCREENING_COLUMNS = {
    "alcohol": ("alcohol_prescreen", "audit_score"),
    "opioid": ("drug_prescreen", "dast_score"),
    "non_opioid": ("drug_prescreen", "dast_score"),
}


def _alcohol(encounters: Sheet) -> Floats:
    """A score between the two cut-offs is unknown unless the sex is Female or Male."""
    audit = encounters.number("audit_score", 0, 40)
    sex = sex_groups(encounters)
    positive = (audit >= AUDIT_CUTOFF_MEN) | ((audit >= AUDIT_CUTOFF_WOMEN) & (sex == "Female"))
    negative = (audit < AUDIT_CUTOFF_WOMEN) | ((audit < AUDIT_CUTOFF_MEN) & (sex == "Male"))
    negative |= np.isnan(audit) & (encounters.binary("alcohol_prescreen") == 0)
    return np.select([positive, negative], [1.0, 0.0], np.nan)


def _drug(encounters: Sheet, label: str) -> Floats:
    """A positive score counts for the classes of drug that `drug_class` names."""
    dast = encounters.number("dast_score", 0, 28)
    meanings = {
        "opioid": float(label == "opioid"),
        "non_opioid": float(label == "non_opioid"),
        "nonopioid": float(label == "non_opioid"),
        "both": 1.0,
        "none": np.nan,
    }
    of_class = encounters.choice("drug_class", meanings, "Use opioid, non_opioid or both.")
    negative = (dast < DAST_CUTOFF) | (np.isnan(dast) & (encounters.binary("drug_prescreen") == 0))
    return np.select([dast >= DAST_CUTOFF, negative], [of_class, 0.0], np.nan)


def _screened_for(encounters: Sheet, label: str) -> bool:
    return any(column in encounters for column in _SCREENING_COLUMNS.get(label, ()))


def has_label(encounters: Sheet, label: str) -> bool:
    return label in encounters or _screened_for(encounters, label)


def read_labels(encounters: Sheet, labels: Sequence[str], weak: bool = False) -> Floats:
    """One column for each label. With `weak`, they come from ICD codes."""
    if weak:
        return _weak_labels(encounters, labels)
    return np.column_stack([_label(encounters, label) for label in labels])


def _weak_labels(encounters: Sheet, labels: Sequence[str]) -> Floats:
    groups = code_groups("labels")
    if unknown := [label for label in labels if label not in groups]:
        raise InputError(f"ICD codes give no label '{unknown[0]}'. They give {', '.join(groups)}.")
    return coded(encounters, {label: groups[label] for label in labels})


def _label(encounters: Sheet, label: str) -> Floats:
    """A label's own column comes before the screening columns."""
    if label in encounters:
        return encounters.binary(label)
    if not _screened_for(encounters, label):
        raise InputError(
            f"{encounters.name}: no column for the label {quoted(label)}. Add a 0/1 column or the screening "
            "columns, name your labels with --labels, or give --encounters."
        )
    return _alcohol(encounters) if label == "alcohol" else _drug(encounters, label)


def _like_body_weight(encounters: Sheet, weights: Floats) -> bool:
    """Whether the column is beside other measures of the body, or spread as adults' weights are in kg or pounds."""
    if "height" in encounters or "bmi" in encounters:
        return True
    low, median, high = np.percentile(weights, [10, 50, 90])
    many_values = len(np.unique(weights)) >= 30
    adult_median = 55 <= median <= 230
    near_the_median = median / 1.8 < low < high < median * 1.8
    return bool(many_values and adult_median and near_the_median)


def read_weights(encounters: Sheet) -> Floats:
    """Sampling weights; 1 where the table has none."""
    weights = encounters.number("weight", 0)
    if np.isnan(weights).all():
        if "stratum" in encounters and encounters.text("stratum").str.fullmatch("[A-Z]").all():
            raise InputError(
                f"{encounters.name}: has a review sheet's strata and no weights, without which every figure would be "
                "wrong. Put its column 'weight' back or, if every row counts once, remove 'stratum'."
            )
        return np.ones(len(encounters))
    encounters.refuse(~(weights > 0), "weight", "is not a sampling weight", "Give each row one above 0.")
    if "stratum" not in encounters and _like_body_weight(encounters, weights):
        raise InputError(
            f"{encounters.name}: 'weight' means a sampling weight, and looks like body weight here. Set "
            'body_weight = "weight" under [columns] or, if it is a sampling weight, add a `stratum` column.'
        )
    return weights


def patient_keys(encounters: Sheet) -> Array:
    """Who each encounter belongs to. Without a patient id, an encounter is its own patient."""
    patient = encounters.text("patient_id")
    has_id = ~patient.str.lower().isin(BLANKS)
    # The prefixes keep a patient and an encounter that share an id apart.
    by_patient = "p" + patient
    by_encounter = "e" + encounters.text("encounter_id")
    return np.asarray(by_patient.where(has_id, by_encounter), object)
