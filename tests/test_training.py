from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from smartai import Screener, train
from smartai.bundle import Bundle
from smartai.models.networks.learner import Learner
from tests.tables import labelled_notes


def weights(run):
    return Bundle(run).manifest.weights_digest


def held_out(run):
    return pd.read_parquet(Path(run, "predictions.parquet")).query("_split == 'validation'")


@pytest.fixture
def small(tmp_path):
    """A labelled file that is both tables."""
    rows = labelled_notes()
    rows.to_csv(tmp_path / "small.csv", index=False)
    return rows


def train_small(smartai, *arguments, notes="small.csv"):
    return smartai("train", "--notes", notes, "--labels", "alcohol", "--epochs", 3, *arguments)


@pytest.mark.parametrize(
    "options",
    [
        "--arch logreg",
        "--arch bow",
        "--arch dan",
        "--arch transformer",
        "--features cuis+words",
        "--arch sklearn-logreg --features rules",
    ],
)
def test_every_architecture_learns_and_screens_as_it_validated(smartai, project, options):
    auxiliary = [] if "logreg" in options else ["--aux", "icd"]
    run = smartai("train", *options.split(), *auxiliary, "--epochs", 4).out.strip()
    rows = held_out(run).dropna(subset="_truth_alcohol")
    assert roc_auc_score(rows._truth_alcohol, rows._raw_alcohol) > 0.7
    encounters = pd.read_csv("encounters.csv").drop(columns="icd_codes")
    scores = Screener.load(run).screen("notes.csv", encounters).set_index("encounter_id")
    np.testing.assert_allclose(scores.alcohol_score[rows.encounter_id], rows._raw_alcohol, atol=1e-5)


def test_the_same_seed_gives_the_same_model_in_any_row_order(smartai, small):
    small = small.assign(encounter_id=small.index)
    small.to_csv("small.csv", index=False)
    small.sample(frac=1, random_state=0).to_csv("shuffled.csv", index=False, sep=";")
    train_small(smartai, "--out", "a")
    train_small(smartai, "--out", "b", notes="shuffled.csv")
    assert "cached" in train_small(smartai, "--out", "c", "--seed", 1).err
    assert weights("a") == weights("b") != weights("c")


@pytest.fixture(scope="module")
def split_rows(tmp_path_factory):
    run = train(labelled_notes(), labels="alcohol", arch="svm", out=tmp_path_factory.mktemp("split") / "run")
    return pd.read_parquet(run.folder / "predictions.parquet")


def test_patients_are_split_whole(split_rows):
    assert split_rows.groupby("patient_id")._split.nunique().max() == 1


def test_the_split_is_70_10_20(split_rows):
    shares = split_rows._split.value_counts(normalize=True).to_dict()
    assert shares == pytest.approx({"training": 0.7, "validation": 0.2, "selection": 0.1}, abs=0.01)


def test_a_split_by_date_validates_on_the_later_admissions(trained):
    rows = pd.read_parquet(trained / "runs/cnn/predictions.parquet")
    assert ((rows._split == "validation") == (rows.admit_time >= "2020")).all()


def test_a_split_by_date_counts_the_patients_on_both_sides(trained):
    rows = pd.read_parquet(trained / "runs/cnn/predictions.parquet")
    later = rows._split == "validation"
    in_both = set(rows.patient_id[later]) & set(rows.patient_id[~later])
    assert Bundle(trained / "runs/cnn").card.training.patients_in_both == len(in_both) > 0


def test_leaked_scores_rare_words_and_held_out_words_stay_out(smartai, small):
    small["admit_time"] = np.where(small.index < 450, "2020-01-01", "2021-01-01")
    small["text"] += np.where(small.alcohol, " AUDIT score 14.", "") + np.where(small.index < 450, "", " Latecomer.")
    small.loc[:17, "text"] += " Zebulon"
    small.to_csv("small.csv", index=False)
    assert (
        "leaked"
        in train_small(smartai, "--features", "cuis+words", "--validate-from", "2021-01-01", "--out", "run").err
    )
    tokens = " ".join(Bundle("run").model().tokens).lower()
    assert "word:vodka" in tokens
    assert not any(word in tokens for word in ("audit", "word:14", "questionnaire", "zebulon", "latecomer"))


def test_an_interrupted_run_resumes_to_the_same_model(smartai, small, monkeypatch):
    train_small(smartai, "--out", "whole")
    step = Learner.training_step

    def dying(self, batch):
        if self.current_epoch == 2:
            raise SystemExit(137)
        return step(self, batch)

    with monkeypatch.context() as patch:
        patch.setattr(Learner, "training_step", dying)
        smartai("train", "--notes", "small.csv", "--labels", "alcohol", "--epochs", 3, "--out", "resumed", status=137)
    assert not Path("resumed").exists()
    messages = train_small(smartai, "--out", "resumed").err
    assert "Epoch 3" in messages
    assert "Epoch 2" not in messages
    assert weights("resumed") == weights("whole")


def test_two_processes_train_together(smartai, small):
    train_small(smartai, "--devices", 2, "--out", "run")
    rows = held_out("run")
    assert roc_auc_score(rows._truth_alcohol, rows._raw_alcohol) == 1
    assert len(Bundle("run").card.training.history) == 3


def test_fine_tuning_starts_from_the_model_and_keeps_its_mark(smartai, small, trained):
    Path("still.toml").write_text("[train]\nlearning_rate = 1e-9\n")
    train_small(smartai, "--init", trained / "runs/cnn", "--config", "still.toml", "--out", "run")
    before, after = (Screener.load(run).screen(small) for run in (trained / "runs/cnn", "run"))
    np.testing.assert_allclose(after.alcohol_score, before.alcohol_score, atol=1e-4)
    assert set(after.trained_on) == {"synthetic"}


def test_an_option_that_a_method_ignores_is_named(smartai, small):
    assert "--epochs changes nothing" in train_small(smartai, "--arch", "svm").err


def test_options_that_a_method_reads_pass_in_silence(smartai, small):
    assert "changes nothing" not in train_small(smartai, "--arch", "dan", "--features", "words").err


def test_an_option_without_which_the_model_is_another_is_refused(refused, small):
    assert "does not apply to svm" in refused("train", "--notes", "small.csv", "--arch", "svm", "--base", "x")


def test_an_unknown_method_gets_a_suggestion(refused, small):
    assert "Did you mean 'transformer'" in refused("train", "--notes", "small.csv", "--arch", "transfomer")


def test_a_methods_own_parameter_is_set_in_the_settings(smartai, small):
    Path("smartai.toml").write_text("[train.parameters]\nC = 0.5\n")
    assert Bundle(train_small(smartai, "--arch", "svm").out.strip()).card.training.plan == {"alcohol C": 0.5}


def test_another_methods_parameter_is_refused(refused, small):
    Path("smartai.toml").write_text("[train.parameters]\nC = 0.5\n")
    assert "tree has no parameter 'C'" in refused("train", "--notes", "small.csv", "--arch", "tree")


def test_logreg_is_the_network_whatever_its_features(smartai, small):
    assert "Epoch 3" in train_small(smartai, "--arch", "logreg", "--features", "words").err


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [("--arch", "dan", "has arch = cnn"), ("--features", "words", "has features = cuis")],
)
def test_fine_tuning_cannot_change_its_model(refused, small, trained, option, value, message):
    assert message in refused("train", "--notes", "small.csv", "--init", trained / "runs/cnn", option, value)


def test_fine_tuning_takes_its_models_features(smartai, small):
    train_small(smartai, "--arch", "dan", "--features", "words", "--out", "dan")
    card = Bundle(train_small(smartai, "--init", "dan").out.strip()).card
    assert (card.arch, card.training.settings["features"]) == ("dan", "words")


def test_fine_tuning_never_validates_on_what_fitted_its_start(smartai, refused, small):
    train_small(smartai, "--out", "a")
    train_small(smartai, "--init", "a", "--seed", 1, "--out", "b")
    assert held_out("a").encounter_id.tolist() == held_out("b").encounter_id.tolist()
    assert "Drop --folds" in refused("train", "--notes", "small.csv", "--init", "a", "--folds", 2)


def test_truncation_is_counted(smartai, small):
    Path("smartai.toml").write_text("[train]\nmax_tokens = 2\n")
    messages = train_small(smartai, "--arch", "svm", "--out", "run").err
    assert f"{Bundle('run').card.training.truncated:,} encounters are cut" in messages


def test_weak_labels_are_on_the_model_card(smartai, project):
    smartai("train", "--arch", "logreg", "--weak-labels", "icd", "--epochs", 1, "--out", "run")
    smartai("report", "--model", "run", "--explain", 0, "--no-replay")
    assert "Weak labels from ICD codes" in Path("run/report.html").read_text()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.assign(alcohol=rows.alcohol.mask(rows.index == 4, 2)), "row 6, column 'alcohol': '2'"),
        (lambda rows: rows.assign(alcohol=0), "has no cases"),
        (lambda rows: rows.drop(columns="alcohol"), "no column for the label 'alcohol'"),
    ],
)
def test_bad_labels(refused, small, change, message):
    change(small).to_csv("small.csv", index=False)
    assert message in refused("train", "--notes", "small.csv", "--labels", "alcohol")


def test_a_used_folder_is_refused(refused, project):
    assert "already exists" in refused("train", "--out", "runs/cnn")


def test_duplicate_encounters_are_refused(refused, project):
    pd.read_csv("encounters.csv").iloc[[0, 1, 1]].to_csv("twice.csv", index=False)
    assert "twice.csv, row 4" in refused("train", "--encounters", "twice.csv")


@pytest.mark.parametrize(
    ("name", "options", "goals"),
    [
        ("neiss", "--labels alcohol,drug", {"alcohol": 0.95}),
        ("neiss", "--labels alcohol,drug --features cuis+words", {"alcohol": 0.97, "drug": 0.70}),
        ("overdose_deaths", "--validate-from 2021-01-01", dict.fromkeys(("alcohol", "opioid", "non_opioid"), 0.97)),
    ],
)
def test_the_whole_job_on_real_text(smartai, shared, name, options, goals):
    notes = shared / f"data/{name}.csv"
    smartai("train", "--arch", "cnn", "--notes", notes, *options.split(), "--out", "run")
    smartai("calibrate", "--model", "run")
    smartai("bias-report", "--model", "run")
    unseen = pd.read_csv(notes).merge(held_out("run").encounter_id)
    unseen[["encounter_id", "text"]].to_csv("other.csv", index=False)
    smartai("screen", "other.csv", "--model", "run", "--out", "scores.csv")
    for label, goal in goals.items():
        assert average_precision_score(unseen[label], pd.read_csv("scores.csv")[f"{label}_score"]) >= goal
