"""A bundle scores alone, holds no patient's data, and is refused if it is damaged."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from smartai import Screener
from smartai.bundle import Bundle

NOTES = pd.DataFrame({"encounter_id": ["a", "b"], "text": ["Drinks 12 beers daily.", " "]})


def test_a_bundle_holds_no_patient_id(trained):
    assert not any(b"SYN-" in path.read_bytes() for path in (trained / "runs/cnn/bundle").rglob("*.*"))


def test_a_bundle_scores_without_its_run(trained, tmp_path):
    moved = shutil.copytree(trained / "runs/cnn/bundle", tmp_path / "moved")
    pd.testing.assert_frame_equal(Screener.load(moved).screen(NOTES), Screener.load(trained / "runs/cnn").screen(NOTES))


def test_a_blank_note_has_blank_scores(trained):
    scores = Screener.load(trained / "runs/cnn").screen(NOTES)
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
    if name == "calibration.json":
        smartai("calibrate", "--no-replay")
    path = Path("runs/cnn/bundle", name)
    path.write_bytes(path.read_bytes().replace(b"1", b"2", 3))
    assert "runs/cnn/bundle" in refused("screen", "notes.csv", "--model", "runs/cnn", "--out", "scores.csv")


def test_another_window_is_refused_with_both_named(refused, project):
    message = refused("screen", "notes.csv", "--model", "runs/cnn", "--window-hours", 12, "--out", "s.csv")
    assert "24 hours, and window_hours is 12" in message


def test_another_models_calibration_is_refused_with_both_named(smartai, refused, project):
    smartai("calibrate", "--no-replay")
    smartai("train", "--arch", "logreg", "--epochs", 1)
    shutil.copy("runs/cnn/bundle/calibration.json", "runs/logreg/bundle")
    message = refused("screen", "notes.csv", "--model", "runs/logreg", "--out", "s.csv")
    assert all(Bundle(run).manifest.weights_digest[:12] in message for run in ("runs/cnn", "runs/logreg"))
