"""From a review sheet to a validated model."""

import shutil
from contextlib import chdir

import pandas as pd
import pytest

from tests.conftest import invoke


@pytest.fixture(scope="module")
def sampled(trained, tmp_path_factory):
    """A folder with blank sheets for a first and a second reviewer."""
    folder = tmp_path_factory.mktemp("sampled")
    with chdir(trained):
        assert invoke("sample", "notes.csv", "--n", 900, "--out", folder / "sheet.csv") == 0
    return folder


@pytest.fixture(scope="module")
def truth(trained):
    return pd.read_parquet(trained / "runs/cnn/predictions.parquet").set_index("encounter_id")._truth_alcohol


@pytest.fixture
def reviewed(project, sampled, truth):
    """A copy of the project in which both sheets have the true labels for alcohol."""
    for name in ("sheet.csv", "sheet-second.csv"):
        rows = pd.read_csv(sampled / name)
        rows.assign(alcohol=rows.encounter_id.map(truth)).to_csv(project / name, index=False)


def test_a_sheet_gives_no_hint_of_the_answer(sampled):
    columns = pd.read_csv(sampled / "sheet.csv").columns
    assert not columns.str.contains("score|flag|icd").any()


def test_the_second_reviewer_gets_a_fifth_of_the_sample(sampled):
    assert len(pd.read_csv(sampled / "sheet.csv")) == 900
    assert len(pd.read_csv(sampled / "sheet-second.csv")) == 180


def test_the_weights_add_up_to_the_cohort(sampled):
    assert pd.read_csv(sampled / "sheet.csv").weight.sum() == pytest.approx(4000)


def test_a_sheet_is_not_overwritten(refused, project, sampled):
    shutil.copytree(sampled, project, dirs_exist_ok=True)
    assert "reviewer's work" in refused("sample", "notes.csv", "--n", 10, "--out", "sheet.csv")


def test_sheets_that_agree_have_a_kappa_of_one(smartai, reviewed):
    assert "1.00" in smartai("kappa", "sheet.csv", "sheet-second.csv").out


def test_weights_recover_the_prevalence_from_an_enriched_sample(smartai, reviewed, truth):
    smartai("screen", "notes.csv", "--out", "rules.csv")
    smartai("evaluate", "--scores", "rules.csv", "--encounters", "sheet.csv", "--out", "out")
    prevalence = pd.read_csv("out/metrics.csv").query("label == 'alcohol' and metric == 'prevalence'").iloc[0]
    assert prevalence.low < truth.mean() < prevalence.high < pd.read_csv("sheet.csv").alcohol.mean()


def test_a_model_is_trained_and_calibrated_on_a_sheet(smartai, reviewed):
    smartai("train", "--arch", "logreg", "--encounters", "sheet.csv", "--labels", "alcohol", "--epochs", 2)
    smartai("calibrate")
