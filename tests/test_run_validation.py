"""`calibrate`, `evaluate`, `bias-report`, `compare` and `report` on a trained run."""

import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

from smartai import Screener
from smartai.bundle import Bundle
from tests.conftest import ROOT, run_in
from tests.tables import metrics, overall


def copy_of(trained, tmp_path_factory):
    return shutil.copytree(trained, tmp_path_factory.mktemp("project"), dirs_exist_ok=True)


# Calibration.


@pytest.fixture(scope="module")
def calibrated(trained, tmp_path_factory):
    """A project whose run is calibrated and then evaluated. Tests must not change the run."""
    folder = copy_of(trained, tmp_path_factory)
    messages = run_in(folder, "calibrate").err
    run_in(folder, "evaluate", "--no-replay")
    return SimpleNamespace(folder=folder, messages=messages, figures=overall(folder / "runs/cnn/evaluation"))


@pytest.fixture(scope="module")
def screened(calibrated):
    """What `screen` gives for the validation rows that have a label for alcohol, with their labels."""
    run_in(calibrated.folder, "screen", "notes.csv", "--model", "runs/cnn", "--out", "scores.csv")
    validation = pd.read_parquet(calibrated.folder / "runs/cnn/predictions.parquet").query("_split == 'validation'")
    return pd.read_csv(calibrated.folder / "scores.csv").merge(validation).dropna(subset="_truth_alcohol")


def test_calibrate_says_which_run_and_method_it_chose(calibrated):
    assert "Using the newest run: runs/cnn" in calibrated.messages
    assert re.search("alcohol: logistic, as it has .* cases", calibrated.messages)


def test_the_runs_notes_given_again_are_evaluated_as_its_own_cohort(calibrated):
    options = ["--notes", "notes.csv", "--validate-from", "2020-01-01", "--no-replay", "--out", "again"]
    assert "fitted on are left out" in run_in(calibrated.folder, "evaluate", *options).err
    pd.testing.assert_series_equal(calibrated.figures, overall(calibrated.folder / "again"), atol=1e-5)


def test_discrimination_is_that_of_the_scores_from_screening(calibrated, screened):
    expected = average_precision_score(screened._truth_alcohol, screened.alcohol_score)
    assert calibrated.figures["alcohol", "auprc"] == pytest.approx(expected)


def test_calibration_is_reported_on_rows_that_did_not_fit_it(calibrated, screened):
    brier_on_fitted_rows = ((screened.alcohol_score - screened._truth_alcohol) ** 2).mean()
    assert calibrated.figures["alcohol", "brier"] > brier_on_fitted_rows + 1e-9


def test_screening_flags_at_the_reported_threshold(calibrated, screened):
    threshold = calibrated.figures["alcohol", "threshold"]
    assert (screened.alcohol_flag == (screened.alcohol_score >= threshold)).all()


@pytest.fixture
def later_encounters(project):
    return pd.read_csv(project / "encounters.csv").query("admit_time >= '2020'")


def test_a_label_with_too_few_cases_is_left_uncalibrated(smartai, later_encounters):
    later_encounters.assign(non_opioid=0).to_csv("some.csv", index=False)
    assert "non_opioid: not calibrated" in smartai("calibrate", "--encounters", "some.csv").err
    assert Screener.load("runs/cnn").score_type == "partly_calibrated"


def test_too_few_cases_of_every_label_are_refused(refused, later_encounters):
    later_encounters.head(40).to_csv("few.csv", index=False)
    assert "calibration needs 10 cases" in refused("calibrate", "--encounters", "few.csv")


def test_the_alert_budget_recipe_meets_its_budget_and_switches_a_label_off(smartai, project):
    smartai("calibrate", "--config", ROOT / "calibration/alert-budget.toml")
    assert overall("runs/cnn/calibration")["alcohol", "replay_alerts_per_1000"] == pytest.approx(30, abs=5)
    assert not Screener.load("runs/cnn").screen("notes.csv", "encounters.csv").non_opioid_flag.any()


def test_an_option_overrides_one_threshold_of_a_recipe(smartai, project):
    smartai("calibrate", "--config", ROOT / "calibration/paper-thresholds.toml", "--threshold", "opioid:fixed=0.2")
    decisions = Bundle("runs/cnn").calibration.decisions
    assert [decision.threshold for decision in decisions.values()] == [0.05, 0.2, 0.05]


def test_weak_labels_on_a_runs_own_cohort(smartai, project):
    def cases(*options, out):
        smartai("evaluate", "--no-replay", *options, "--out", out)
        return metrics(out).query("metric == 'cases'").value.tolist()

    assert cases(out="screened") != cases("--weak-labels", "icd", out="coded")


# Fairness.


def test_the_intersections_recipe_audits_without_mitigating(smartai, project):
    smartai("bias-report", "--config", ROOT / "fairness/intersections.toml", "--out", "out")
    assert ("any", "sex+race_ethnicity", "Female & Hispanic", "fnr") in metrics("out").index
    assert "Mitigation" not in Path("out/bias-report.html").read_text()


def test_a_bias_report_tries_mitigation_without_changing_the_model(smartai, project):
    smartai("bias-report", "--config", ROOT / "fairness/recalibrate-by-race.toml", "--out", "out")
    assert ("any", "race_ethnicity", "Hispanic", "fnr_mitigated") in metrics("out").index
    assert Bundle("runs/cnn").calibration is None


@pytest.fixture(scope="module")
def thresholds_by_sex(trained, tmp_path_factory):
    folder = copy_of(trained, tmp_path_factory)
    printed = run_in(folder, "calibrate", "--mitigate", "thresholds", "--mitigate-by", "sex").out
    return SimpleNamespace(run=folder / "runs/cnn", printed=printed)


def test_calibrate_prints_each_groups_threshold(thresholds_by_sex):
    for_men = Bundle(thresholds_by_sex.run).calibration.decisions["alcohol"].groups["Male"].threshold
    assert re.search(rf"Alcohol +by group.*Alcohol +Male +{for_men:.3g}", thresholds_by_sex.printed, re.S)


def test_a_model_with_thresholds_by_group_needs_the_group_to_screen(refused, thresholds_by_sex):
    Path("bare.csv").write_text("text\nheroin\n")
    assert "no column for 'sex'" in refused("screen", "bare.csv", "--model", thresholds_by_sex.run, "--out", "s.csv")


# Comparison.


def test_compare_is_paired(smartai, project):
    smartai("train", "--arch", "logreg", "--epochs", 3)
    smartai("compare", "runs/cnn", "runs/logreg", "--out", "table.csv")
    table = pd.read_csv("table.csv").set_index(["run", "label", "metric"])
    first = table.loc["runs/cnn"]
    second = table.loc["runs/logreg"]
    np.testing.assert_allclose(second.difference, second.value - first.value)
    row = second.loc["alcohol", "auprc"]
    assert row.difference_low < row.difference < row.difference_high
    assert row.difference_high - row.difference_low < row.high - row.low


# The report.


@pytest.fixture(scope="module")
def report_text(calibrated):
    """The report's HTML, without its images."""
    path = run_in(calibrated.folder, "report", "--explain", 20).out.strip()
    return re.sub(r'src="data:[^"]*"', "", (calibrated.folder / path).read_text())


def test_the_report_has_every_section(report_text):
    assert re.findall("<h2>(.*?)</h2>", report_text) == [
        "Performance",
        "Calibration",
        "Subgroups",
        "Explanation",
        "Cohort",
        "Live replay",
        "Model card",
    ]


def test_the_report_holds_no_id_note_text_or_path(report_text):
    assert not re.search(r"SYN-|Denies|pytest", report_text)


def test_the_report_loads_nothing_from_elsewhere(report_text):
    assert not re.search(r"https?:|src=|<script|<link", report_text)


def test_the_report_says_that_the_data_was_synthetic(report_text):
    assert "Trained on synthetic data" in report_text


# Pages and the calibration that they were made under.


def made_line(page):
    return re.search(r'<p class="made">(.*?)</p>', page.read_text())[1]


@pytest.fixture(scope="module")
def outdated(trained, tmp_path_factory):
    """A run that was evaluated and reported on, and only then calibrated. Tests must not change it."""
    folder = copy_of(trained, tmp_path_factory)
    run_in(folder, "evaluate", "--no-replay")
    run_in(folder, "report", "--explain", 0, "--no-replay")
    report_line = made_line(folder / "runs/cnn/report.html")
    messages = run_in(folder, "calibrate", "--no-replay").err
    return SimpleNamespace(folder=folder, run=folder / "runs/cnn", report_line=report_line, messages=messages)


def test_a_page_names_its_model(outdated):
    weights = Bundle(outdated.run).manifest.weights_digest[:12]
    assert re.fullmatch(rf"Made on 20\d\d-\d\d-\d\d at .* Model {weights} .*not calibrated\.", outdated.report_line)


def test_pages_do_not_outlive_their_calibration(outdated):
    assert "earlier thresholds: report.html, evaluation" in outdated.messages
    assert not (outdated.run / "report.html").exists()
    assert not (outdated.run / "evaluation").exists()
    assert len(list(outdated.run.glob("superseded/*/report.html"))) == 1


def test_the_same_calibration_again_outdates_no_page(smartai, outdated, tmp_path):
    shutil.copytree(outdated.folder, tmp_path, dirs_exist_ok=True)
    smartai("evaluate", "--no-replay")
    smartai("calibrate", "--no-replay")
    digest = Bundle("runs/cnn").calibration.digest
    for page in ("evaluation/evaluation.html", "calibration/calibration.html"):
        assert f"with calibration {digest}" in made_line(Path("runs/cnn", page))
