import numpy as np

from smartai.cohort.labels import read_labels
from tests.reading import encounter_sheet

LABELS = ["alcohol", "opioid", "non_opioid"]
UNKNOWN = np.nan


def test_labels_come_from_screening_answers():
    answers = encounter_sheet(
        sex=["F", "M", "", "", "M", "M"],
        alcohol_prescreen=["1", "1", "1", "1", "No", "Yes"],
        audit_score=["5", "7", "6", "8", "", ""],
        drug_prescreen=["1", "1", "1", "1", "0", ""],
        dast_score=["2", "1", "4", "3", "", ""],
        drug_class=["Opioid", "both", "non-opioid", "", "", ""],
    )
    expected = [
        [1, 1, 0],
        [0, 0, 0],
        [UNKNOWN, 0, 1],  # an AUDIT of 6 is positive only for a woman
        [1, UNKNOWN, UNKNOWN],  # a positive DAST with no class of drug
        [0, 0, 0],
        [UNKNOWN, UNKNOWN, UNKNOWN],
    ]
    np.testing.assert_array_equal(read_labels(answers, LABELS), expected)


def test_weak_labels_come_from_codes_of_both_versions():
    expected = {
        "f10.20; I10": [1, 0, 0],
        "F1021": [0, 0, 0],  # in remission
        "304.01|4019": [0, 1, 0],
        "T40.1X1A,F14.10": [0, 1, 1],
        "T40.2X5A": [0, 0, 0],  # an adverse effect
        "": [UNKNOWN, UNKNOWN, UNKNOWN],
    }
    labels = read_labels(encounter_sheet(icd_codes=list(expected)), LABELS, weak=True)
    np.testing.assert_array_equal(labels, list(expected.values()))
