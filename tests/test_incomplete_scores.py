"""Files of scores that lack some scores, cases or patient ids."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.simulated import hospital
from tests.tables import metrics


@pytest.mark.parametrize("blank", ["", "NaN"])
def test_blank_scores_are_counted_first(smartai, blank):
    rows = pd.DataFrame({"x": [1] * 60 + [0] * 40, "x_score": [blank] * 22 + ["0.9"] * 38 + ["0.1"] * 40})
    rows.to_csv("scores.csv", index=False)
    messages = smartai("evaluate", "--scores", "scores.csv", "--threshold", 0.5, "--out", "out").err
    first, second, *_ = messages.splitlines()
    assert first.startswith("22 of 100 encounters have no score")
    assert second.startswith("x: 22 of the 60 cases are among them")
    assert f"<aside><p>{first}</p><p>{second}</p>" in Path("out/evaluation.html").read_text()


def test_a_file_with_no_scores_is_named(refused):
    Path("scores.csv").write_text("encounter_id,x_score\n1,\n2,\n")
    Path("labels.csv").write_text("encounter_id,x\n1,1\n2,0\n")
    message = refused("evaluate", "--scores", "scores.csv", "--encounters", "labels.csv", "--out", "out")
    assert "scores.csv: every x_score" in message


def test_one_case_chooses_no_threshold(smartai):
    pd.DataFrame({"x": [1] + [0] * 99, "x_score": np.linspace(0.9, 0.1, 100)}).to_csv("scores.csv", index=False)
    assert "too few cases to choose a threshold" in smartai("evaluate", "--scores", "scores.csv", "--out", "out").err
    assert metrics("out").loc["x", "all", "all"].value[["npv", "alerts_per_1000"]].isna().all()


def test_null_is_not_one_patient(smartai):
    for patient_id, folder in (("", "blank"), ("NULL", "null")):
        hospital(500, seed=0).assign(patient_id=patient_id).to_csv("scores.csv", index=False)
        smartai("evaluate", "--scores", "scores.csv", "--out", folder)
    pd.testing.assert_frame_equal(metrics("blank"), metrics("null"))
