import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score

from smartai import Screener
from smartai.bundle import Bundle
from smartai.schema import METRIC_COLUMNS
from tests.conftest import ROOT


def metrics(folder):
    frame = pd.read_csv(Path(folder, "metrics.csv"), keep_default_na=False, na_values="")
    assert tuple(frame.columns) == METRIC_COLUMNS
    return frame.set_index(["label", "group_by", "group", "metric"]).sort_index()


def overall(folder):
    return metrics(folder).xs(("all", "all"), level=("group_by", "group")).value


@pytest.fixture
def outside(tmp_path):
    """Another model's scores for two labels, with labels and demographics."""
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "encounter_id": range(800),
            "sex": random.choice(["F", "M", ""], 800),
            "ward": random.choice(["ICU", "icu", "Floor"], 800),
        }
    )
    for label in ("a", "b"):
        rows[f"{label}_score"] = random.beta(1, 3, 800)
        rows[label] = (random.random(800) < rows[f"{label}_score"]) * 1
    rows.to_csv(tmp_path / "scores.csv", index=False)
    return rows


def test_anyones_scores_match_scikit_learn(smartai, outside):
    outside[["encounter_id", "a_score", "b_score"]].to_csv("only.csv", index=False)
    outside.drop(columns=["a_score", "b_score"])[::-1].to_csv("encounters.csv", index=False)
    smartai("evaluate", "--scores", "only.csv", "--encounters", "encounters.csv", "--threshold", 0.3, "--out", "out")
    found, truth, flags = overall("out"), outside[["a", "b"]], outside[["a_score", "b_score"]].to_numpy() >= 0.3
    assert found["macro", "auroc"] == pytest.approx(roc_auc_score(truth, outside[["a_score", "b_score"]]))
    assert found["any", "f1"] == pytest.approx(f1_score(truth.max(axis=1), flags.max(axis=1)))
    assert found["all", "exact_match"] == pytest.approx((truth == flags).all(axis=1).mean())
    assert found["all", "f1_micro"] == pytest.approx(f1_score(truth, flags, average="micro"))
    for name, average in (
        ("f1_mean_positive", "binary"),
        ("f1_mean_of_both_classes", "macro"),
        ("f1_weighted_by_class", "weighted"),
    ):
        assert found["all", name] == pytest.approx(
            np.mean([f1_score(truth.iloc[:, i], flags[:, i], average=average) for i in (0, 1)])
        )
    assert found["a", "number_needed_to_evaluate"] == pytest.approx(1 / found["a", "ppv"])
    assert found["a", "alerts_per_1000"] == pytest.approx(1000 * flags[:, 0].mean())


def test_weights_count_as_repeated_rows(smartai, outside):
    weights = np.where(outside.a_score > 0.3, 1, 4)
    outside.assign(weight=weights, stratum=weights).to_csv("weighted.csv", index=False)
    outside.loc[outside.index.repeat(weights)].drop(columns="encounter_id").to_csv("repeated.csv", index=False)
    for name in ("weighted", "repeated"):
        smartai("evaluate", "--scores", f"{name}.csv", "--threshold", 0.25, "--out", name)
    weighted, repeated = (metrics(name).loc["a", "all", "all"] for name in ("weighted", "repeated"))
    names = ["auroc", "auprc", "sensitivity", "ppv", "f1", "brier", "calibration_slope", "prevalence"]
    np.testing.assert_allclose(weighted.value[names], repeated.value[names])
    assert ((weighted.high - weighted.low)[names] > (repeated.high - repeated.low)[names]).all()


def test_groups_add_up_and_undefined_is_blank(smartai, outside):
    outside.loc[outside.sex == "", ["a", "b"]] = 0
    outside.to_csv("scores.csv", index=False)
    shown = smartai("bias-report", "--scores", "scores.csv", "--by", "ward", "--by", "sex+ward", "--out", "out").out
    found = metrics("out")
    sizes = found.xs(("any", "encounters"), level=("label", "metric")).value
    assert set(sizes.groupby("group_by").sum()) == {800}
    assert sizes["ward"].index.tolist() == ["Floor", "ICU"]
    assert found.loc["a", "sex", "Unknown", "fnr"][["value", "low", "high"]].isna().all()
    assert "not estimable" in shown


def test_calibration_is_reported_on_rows_that_did_not_fit_it(smartai, project):
    messages = smartai("calibrate").err
    assert "Using the newest run: runs/cnn" in messages
    assert re.search("alcohol: logistic, as it has .* cases", messages)
    smartai("evaluate", "--no-replay")
    assert (
        "fitted on are left out"
        in smartai(
            "evaluate", "--notes", "notes.csv", "--validate-from", "2020-01-01", "--no-replay", "--out", "again"
        ).err
    )
    own, again = overall("runs/cnn/evaluation"), overall("again")
    pd.testing.assert_series_equal(own, again, atol=1e-5)
    smartai("screen", "notes.csv", "--model", "runs/cnn", "--out", "scores.csv")
    rows = pd.read_csv("scores.csv").merge(
        pd.read_parquet("runs/cnn/predictions.parquet").query("_split == 'validation'")
    )
    rows = rows.dropna(subset="_truth_alcohol")
    assert own["alcohol", "auprc"] == pytest.approx(average_precision_score(rows._truth_alcohol, rows.alcohol_score))
    assert own["alcohol", "brier"] > ((rows.alcohol_score - rows._truth_alcohol) ** 2).mean() + 1e-9
    assert (rows.alcohol_flag == (rows.alcohol_score >= own["alcohol", "threshold"])).all()


def test_too_few_cases_are_refused_for_that_label(smartai, refused, project):
    later = pd.read_csv("encounters.csv").query("admit_time >= '2020'")
    later.assign(non_opioid=0).to_csv("some.csv", index=False)
    assert "non_opioid: not calibrated" in smartai("calibrate", "--encounters", "some.csv").err
    assert Screener.load("runs/cnn").score_type == "partly_calibrated"
    later.head(40).to_csv("few.csv", index=False)
    assert "calibration needs 10 cases" in refused("calibrate", "--encounters", "few.csv")


def test_threshold_recipes_and_options(smartai, project):
    smartai("calibrate", "--config", ROOT / "calibration/alert-budget.toml")
    assert overall("runs/cnn/calibration")["alcohol", "replay_alerts_per_1000"] == pytest.approx(30, abs=5)
    assert not Screener.load("runs/cnn").screen("notes.csv", "encounters.csv").non_opioid_flag.any()
    smartai("calibrate", "--config", ROOT / "calibration/paper-thresholds.toml", "--threshold", "opioid:fixed=0.2")
    assert [decision.threshold for decision in Bundle("runs/cnn").calibration.decisions.values()] == [0.05, 0.2, 0.05]


def test_fairness_recipes_and_mitigation_on_request(smartai, refused, project):
    smartai("bias-report", "--config", ROOT / "fairness/intersections.toml", "--out", "a")
    assert ("any", "sex+race_ethnicity", "Female & Hispanic", "fnr") in metrics("a").index
    assert "Mitigation" not in Path("a/bias-report.html").read_text()
    smartai("bias-report", "--config", ROOT / "fairness/recalibrate-by-race.toml", "--out", "b")
    assert ("any", "race_ethnicity", "Hispanic", "fnr_mitigated") in metrics("b").index
    assert Bundle("runs/cnn").calibration is None
    shown = smartai("calibrate", "--mitigate", "thresholds", "--mitigate-by", "sex").out
    for_men = Bundle("runs/cnn").calibration.decisions["alcohol"].groups["Male"].threshold
    assert re.search(rf"Alcohol +by group.*Alcohol +Male +{for_men:.3g}", shown, re.S)
    Path("bare.csv").write_text("text\nheroin\n")
    assert "no column for 'sex'" in refused("screen", "bare.csv", "--model", "runs/cnn", "--out", "s.csv")


def test_compare_is_paired(smartai, project):
    smartai("train", "--arch", "logreg", "--epochs", 3)
    smartai("compare", "runs/cnn", "runs/logreg", "--out", "table.csv")
    table = pd.read_csv("table.csv").set_index(["run", "label", "metric"])
    first, second = table.loc["runs/cnn"], table.loc["runs/logreg"]
    np.testing.assert_allclose(second.difference, second.value - first.value)
    row = second.loc["alcohol", "auprc"]
    assert row.difference_low < row.difference < row.difference_high
    assert row.difference_high - row.difference_low < row.high - row.low


def test_the_report_can_be_passed_around(smartai, project):
    smartai("calibrate")
    page = Path(smartai("report", "--explain", 20).out.strip()).read_text()
    text = re.sub(r'src="data:[^"]*"', "", page)
    assert re.findall("<h2>(.*?)</h2>", text) == [
        "Performance",
        "Calibration",
        "Subgroups",
        "Explanation",
        "Cohort",
        "Live replay",
        "Model card",
    ]
    assert not re.search(r"SYN-|https?:|src=|<script|<link|pytest|Denies", text)
    assert "Trained on synthetic data" in text


def test_body_weight_is_not_taken_for_a_sampling_weight(smartai, refused):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"x": [0, 1] * 50, "x_score": random.random(100), "Weight": random.normal(80, 15, 100)})
    rows.to_csv("scores.csv", index=False)
    assert "body weight" in refused("evaluate", "--scores", "scores.csv", "--out", "e")
    Path("smartai.toml").write_text('[columns]\nbody_weight = "weight"')
    assert "sampling weights" not in smartai("evaluate", "--scores", "scores.csv", "--out", "e").err
    Path("smartai.toml").unlink()
    rows.assign(stratum="a").to_csv("scores.csv", index=False)
    assert "sampling weights" in smartai("evaluate", "--scores", "scores.csv", "--out", "e").err


def test_weak_labels_on_a_runs_own_cohort(smartai, project):
    for out, options in (("screened", []), ("coded", ["--weak-labels", "icd"])):
        smartai("evaluate", "--no-replay", *options, "--out", out)
    screened, coded = (metrics(out).query("metric == 'cases'").value.tolist() for out in ("screened", "coded"))
    assert screened != coded


def test_pages_name_their_model_and_do_not_outlive_their_calibration(smartai, project):
    def made(page):
        return re.search(r'<p class="made">(.*?)</p>', Path("runs/cnn", page).read_text())[1]

    smartai("evaluate", "--no-replay")
    smartai("report", "--explain", 0, "--no-replay")
    weights = Bundle("runs/cnn").manifest.weights_digest[:12]
    assert re.fullmatch(rf"Made on 20\d\d-\d\d-\d\d at .* Model {weights} .*not calibrated\.", made("report.html"))
    assert "earlier thresholds: report.html, evaluation" in smartai("calibrate", "--no-replay").err
    assert not Path("runs/cnn/report.html").exists()
    assert not Path("runs/cnn/evaluation").exists()
    assert len(list(Path("runs/cnn/superseded").glob("*/report.html"))) == 1
    smartai("evaluate", "--no-replay")
    smartai("calibrate", "--no-replay")  # the same calibration, which outdates nothing
    for page in ("evaluation/evaluation.html", "calibration/calibration.html"):
        assert f"with calibration {Bundle('runs/cnn').calibration.digest}" in made(page)
