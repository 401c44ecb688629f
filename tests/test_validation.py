"""`evaluate` and `bias-report` on another model's scores."""

from contextlib import chdir, redirect_stdout
from io import StringIO
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, roc_auc_score

from tests.conftest import invoke
from tests.tables import metrics, overall

LABELS = ["a", "b"]
SCORES = ["a_score", "b_score"]
THRESHOLD = 0.3


@pytest.fixture(scope="module")
def outside():
    """Another model's scores for two labels, with labels and demographics. Tests must not change them."""
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "encounter_id": range(800),
            "sex": random.choice(["F", "M", ""], 800),
            "ward": random.choice(["ICU", "icu", "Floor"], 800),
        }
    )
    for label in LABELS:
        rows[f"{label}_score"] = random.beta(1, 3, 800)
        rows[label] = (random.random(800) < rows[f"{label}_score"]).astype(int)
    return rows


@pytest.fixture(scope="module")
def truth(outside):
    return outside[LABELS].to_numpy()


@pytest.fixture(scope="module")
def flags(outside):
    return outside[SCORES].to_numpy() >= THRESHOLD


@pytest.fixture(scope="module")
def found(outside, tmp_path_factory):
    """The figures of `evaluate`, given the scores in one file and the labels, in reverse order, in another."""
    with chdir(tmp_path_factory.mktemp("evaluated")):
        outside[["encounter_id", *SCORES]].to_csv("scores.csv", index=False)
        outside.drop(columns=SCORES)[::-1].to_csv("encounters.csv", index=False)
        files = ["--scores", "scores.csv", "--encounters", "encounters.csv"]
        assert invoke("evaluate", *files, "--threshold", THRESHOLD, "--out", "out") == 0
        return overall("out")


def test_the_mean_auroc_matches_scikit_learn(found, truth, outside):
    assert found["macro", "auroc"] == pytest.approx(roc_auc_score(truth, outside[SCORES]))


def test_the_f1_of_any_label_matches_scikit_learn(found, truth, flags):
    assert found["any", "f1"] == pytest.approx(f1_score(truth.max(axis=1), flags.max(axis=1)))


def test_an_exact_match_has_every_label_right(found, truth, flags):
    assert found["all", "exact_match"] == pytest.approx((truth == flags).all(axis=1).mean())


def test_the_pooled_f1_matches_scikit_learn(found, truth, flags):
    assert found["all", "f1_micro"] == pytest.approx(f1_score(truth, flags, average="micro"))


@pytest.mark.parametrize(
    ("name", "average"),
    [("f1_mean_positive", "binary"), ("f1_mean_of_both_classes", "macro"), ("f1_weighted_by_class", "weighted")],
)
def test_each_mean_of_the_labels_f1_matches_scikit_learn(found, truth, flags, name, average):
    by_label = [f1_score(truth[:, column], flags[:, column], average=average) for column in range(len(LABELS))]
    assert found["all", name] == pytest.approx(np.mean(by_label))


def test_the_number_needed_to_evaluate_is_the_reciprocal_of_ppv(found):
    assert found["a", "number_needed_to_evaluate"] == pytest.approx(1 / found["a", "ppv"])


def test_alerts_are_counted_per_thousand_encounters(found, flags):
    assert found["a", "alerts_per_1000"] == pytest.approx(1000 * flags[:, 0].mean())


# Sampling weights.


@pytest.fixture(scope="module")
def weighted_and_repeated(outside, tmp_path_factory):
    """Some figures of a weighted table, and of one that repeats each row as often as its weight."""
    weights = np.where(outside.a_score > 0.3, 1, 4)
    names = ["auroc", "auprc", "sensitivity", "ppv", "f1", "brier", "calibration_slope", "prevalence"]

    def figures(rows):
        with chdir(tmp_path_factory.mktemp("weights")):
            rows.to_csv("scores.csv", index=False)
            assert invoke("evaluate", "--scores", "scores.csv", "--threshold", 0.25, "--out", "out") == 0
            return metrics("out").loc["a", "all", "all"].loc[names]

    weighted = outside.assign(weight=weights, stratum=weights)
    repeated = outside.loc[outside.index.repeat(weights)].drop(columns="encounter_id")
    return figures(weighted), figures(repeated)


def test_weights_count_as_repeated_rows(weighted_and_repeated):
    weighted, repeated = weighted_and_repeated
    np.testing.assert_allclose(weighted.value, repeated.value)


def test_weights_give_wider_intervals_than_repeated_rows(weighted_and_repeated):
    weighted, repeated = weighted_and_repeated
    assert (weighted.high - weighted.low > repeated.high - repeated.low).all()


@pytest.fixture
def with_body_weight():
    random = np.random.default_rng(0)
    return pd.DataFrame({"x": [0, 1] * 50, "x_score": random.random(100), "Weight": random.normal(80, 15, 100)})


def test_body_weight_is_not_taken_for_a_sampling_weight(refused, with_body_weight):
    with_body_weight.to_csv("scores.csv", index=False)
    assert "body weight" in refused("evaluate", "--scores", "scores.csv", "--out", "out")


def test_a_column_declared_as_body_weight_is_ignored(smartai, with_body_weight):
    with_body_weight.to_csv("scores.csv", index=False)
    Path("smartai.toml").write_text('[columns]\nbody_weight = "weight"')
    assert "sampling weights" not in smartai("evaluate", "--scores", "scores.csv", "--out", "out").err


def test_any_weight_beside_a_stratum_is_a_sampling_weight(smartai, with_body_weight):
    with_body_weight.assign(stratum="a").to_csv("scores.csv", index=False)
    assert "sampling weights" in smartai("evaluate", "--scores", "scores.csv", "--out", "out").err


# Subgroups.


@pytest.fixture(scope="module")
def by_ward(outside, tmp_path_factory):
    """A bias report by ward too, of a cohort in which nobody of unknown sex is a case."""
    rows = outside.copy()
    rows.loc[rows.sex == "", LABELS] = 0
    with chdir(tmp_path_factory.mktemp("by-ward")), redirect_stdout(StringIO()) as printed:
        rows.to_csv("scores.csv", index=False)
        assert invoke("bias-report", "--scores", "scores.csv", "--by", "ward", "--by", "sex+ward", "--out", "out") == 0
        found = metrics("out")
    sizes = found.xs(("any", "encounters"), level=("label", "metric")).value
    return SimpleNamespace(metrics=found, sizes=sizes, printed=printed.getvalue())


def test_the_groups_of_each_grouping_add_up_to_the_cohort(by_ward):
    assert set(by_ward.sizes.groupby("group_by").sum()) == {800}


def test_groups_that_differ_only_in_case_are_one(by_ward):
    assert by_ward.sizes["ward"].index.tolist() == ["Floor", "ICU"]


def test_an_undefined_rate_is_blank(by_ward):
    assert by_ward.metrics.loc["a", "sex", "Unknown", "fnr"][["value", "low", "high"]].isna().all()
    assert "not estimable" in by_ward.printed
