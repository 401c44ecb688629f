import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from smartai import Screener
from smartai.bundle import Bundle
from smartai.models.networks.learner import Learner
from tests.conftest import ROOT


def weights(run):
    return Bundle(run).manifest.weights_digest


def held_out(run):
    return pd.read_parquet(Path(run, "predictions.parquet")).query("_split == 'validation'")


@pytest.fixture
def small(tmp_path):
    """A labelled file that is both tables."""
    random = np.random.default_rng(0)
    case = random.random(600) < 0.3
    filler = random.choice(["Fever and cough.", "Chest pain.", "Nausea, no rash.", "Fell, with a fracture."], 600)
    rows = pd.DataFrame({"patient_id": np.arange(600) // 2, "alcohol": case * 1})
    rows["text"] = np.where(case, "Drinks vodka daily. ", "Denies alcohol. ") + filler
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
        "--arch logreg --features rules",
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


def test_patients_are_split_whole(smartai, small, trained):
    train_small(smartai, "--out", "run")
    rows = pd.read_parquet("run/predictions.parquet")
    assert rows.groupby("patient_id")._split.nunique().max() == 1
    assert rows._split.value_counts(normalize=True).to_dict() == pytest.approx(
        {"training": 0.7, "validation": 0.2, "selection": 0.1}, abs=0.01
    )
    temporal = pd.read_parquet(trained / "runs/cnn/predictions.parquet")
    later = temporal._split == "validation"
    assert (later == (temporal.admit_time >= "2020")).all()
    overlap = set(temporal.patient_id[later]) & set(temporal.patient_id[~later])
    assert Bundle(trained / "runs/cnn").card.training["patients_in_both"] == len(overlap) > 0


def test_leaked_scores_rare_words_and_held_out_words_stay_out(smartai, small):
    small["admit_time"] = np.where(small.index < 450, "2020-01-01", "2021-01-01")
    small["text"] += np.where(small.alcohol, " AUDIT score 14.", "") + np.where(small.index < 450, "", " Latecomer.")
    small.loc[:17, "text"] += " Zebulon"
    small.to_csv("small.csv", index=False)
    assert (
        "leaked"
        in train_small(smartai, "--features", "cuis+words", "--validate-from", "2021-01-01", "--out", "run").err
    )
    tokens = " ".join(Bundle("run").model.tokens).lower()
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
    assert len(Bundle("run").card.training["history"]) == 3


def test_fine_tuning_starts_from_the_model_and_keeps_its_mark(smartai, small, trained):
    Path("still.toml").write_text("[train]\nlearning_rate = 1e-9\n")
    train_small(smartai, "--init", trained / "runs/cnn", "--config", "still.toml", "--out", "run")
    before, after = (Screener.load(run).screen(small) for run in (trained / "runs/cnn", "run"))
    np.testing.assert_allclose(after.alcohol_score, before.alcohol_score, atol=1e-4)
    assert set(after.trained_on) == {"synthetic"}


def test_options_that_a_model_cannot_use(smartai, refused, small):
    assert "--epochs changes nothing" in train_small(smartai, "--arch", "svm").err
    assert "changes nothing" not in train_small(smartai, "--arch", "dan", "--features", "words", "--out", "dan").err
    line = "--notes", "small.csv", "--init", "dan", "--epochs", 1
    assert "has arch = dan" in refused("train", *line, "--arch", "cnn")
    assert "has features = words" in refused("train", *line, "--features", "cuis")
    smartai("tune", *line, "--trials", 1, "--out", "tuned")
    facts = Bundle("tuned").card.training
    assert (facts["settings"]["features"], set(facts["trials"][0])) == ("words", {"value", "state", "learning_rate"})


def test_fine_tuning_never_validates_on_what_fitted_its_start(smartai, refused, small):
    train_small(smartai, "--out", "a")
    train_small(smartai, "--init", "a", "--seed", 1, "--out", "b")
    assert held_out("a").encounter_id.tolist() == held_out("b").encounter_id.tolist()
    assert "Drop --folds" in refused("train", "--notes", "small.csv", "--init", "a", "--folds", 2)


def test_weak_labels_and_truncation_are_recorded(smartai, project):
    Path("short.toml").write_text("[train]\nmax_tokens = 150\n")
    messages = smartai(
        "train", "--arch", "logreg", "--weak-labels", "icd", "--config", "short.toml", "--epochs", 1, "--out", "run"
    ).err
    assert f"{Bundle('run').card.training['truncated']:,} encounters are cut" in messages
    smartai("report", "--model", "run", "--explain", 0, "--no-replay")
    assert "Weak labels from ICD codes" in Path("run/report.html").read_text()


@pytest.mark.parametrize("recipe", ["cnn-search", "transformer-search"])
def test_tuning_resumes_and_leaves_the_best_run(smartai, small, recipe):
    line = [
        "tune",
        "--notes",
        "small.csv",
        "--labels",
        "alcohol",
        "--epochs",
        1,
        "--config",
        ROOT / f"models/{recipe}.toml",
        "--out",
        "best",
    ]
    smartai(*line, "--trials", 2)
    assert smartai(*line, "--trials", 3).err.count("Trial") == 1
    facts = Bundle("best").card.training
    assert len({json.dumps(trial) for trial in facts["trials"]}) == 3
    assert facts["selection_auprc"] == max(trial["value"] for trial in facts["trials"])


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


def test_duplicate_encounters_and_a_used_folder(refused, project):
    assert "already exists" in refused("train", "--out", "runs/cnn")
    pd.read_csv("encounters.csv").iloc[[0, 1, 1]].to_csv("twice.csv", index=False)
    assert "twice.csv, row 4" in refused("train", "--encounters", "twice.csv")


def test_a_bundle_holds_no_patient_data_and_scores_alone(trained, tmp_path):
    shutil.copytree(trained / "runs/cnn/bundle", tmp_path / "moved")
    assert not any(b"SYN-" in path.read_bytes() for path in (tmp_path / "moved").rglob("*.*"))
    notes = pd.DataFrame({"encounter_id": ["a", "b"], "text": ["Drinks 12 beers daily.", " "]})
    scores = Screener.load(tmp_path / "moved").screen(notes)
    pd.testing.assert_frame_equal(scores, Screener.load(trained / "runs/cnn").screen(notes))
    assert scores.status.tolist() == ["scored", "not_scored"]
    assert scores.filter(regex="_(score|flag)$").iloc[1].isna().all()


@pytest.mark.parametrize(
    "name",
    [
        "manifest.json",
        "rules.json",
        "model/weights.safetensors",
        "model/tokens.json",
        "vocabulary/keys.npy",
        "calibration.json",
    ],
)
def test_a_damaged_bundle_is_refused(smartai, refused, project, name):
    smartai("calibrate")
    path = Path("runs/cnn/bundle", name)
    path.write_bytes(path.read_bytes().replace(b"1", b"2", 3))
    assert "runs/cnn/bundle" in refused("screen", "notes.csv", "--model", "runs/cnn", "--out", "scores.csv")


def test_mismatches_name_both_sides(smartai, refused, project):
    assert "24 hours, and window_hours is 12" in refused(
        "screen", "notes.csv", "--model", "runs/cnn", "--window-hours", 12, "--out", "s.csv"
    )
    smartai("calibrate")
    smartai("train", "--arch", "logreg", "--epochs", 1)
    shutil.copy("runs/cnn/bundle/calibration.json", "runs/logreg/bundle")
    message = refused("screen", "notes.csv", "--model", "runs/logreg", "--out", "s.csv")
    assert weights("runs/cnn")[:12] in message
    assert weights("runs/logreg")[:12] in message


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
