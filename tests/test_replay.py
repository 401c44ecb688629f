"""Thresholds and workload are those of the live service, which scores each chart while it is still being written."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from smartai import Extractor, Screener, Settings
from smartai.bundle import Bundle
from smartai.calibration.decision import Sample, fit_decision
from smartai.config import ThresholdPolicy
from smartai.validation.replay import moments_of
from tests.tables import overall

RAW = ["_raw_alcohol", "_raw_opioid", "_raw_non_opioid"]


def timed_notes(*rows):
    notes = pd.DataFrame(rows, columns=["encounter_id", "note_id", "time", "text"])
    return notes.assign(time="2024-01-01 " + notes.time, admit_time="2024-01-01 00:30")


def test_the_replay_sees_each_version_in_its_time():
    screener = Screener.from_rules()
    notes = timed_notes(
        ("a", "1", "03:00", "Uses heroin"),
        ("a", "1", "05:00", "Denies heroin"),
        ("b", "2", "01:00", "Well"),
        ("b", "3", "06:30", "Alcohol withdrawal"),
    )
    moments = moments_of(screener, screener.read(notes, every_version=True))
    assert moments[["encounter", "hours"]].to_numpy().tolist() == [[0, 2.5], [0, 4.5], [1, 0.5], [1, 6]]
    assert (moments[RAW] >= 1).to_numpy().nonzero()[0].tolist() == [0, 3]
    assert screener.screen(notes).opioid_flag.tolist() == [0, 0]


def test_a_replay_does_not_pool_a_patients_moments_with_each_other():
    screener = Screener.from_rules("oud", Settings(window_hours=24))
    notes = timed_notes(("a", "1", "03:00", "Well"), ("a", "2", "05:00", "Injects heroin daily"))
    moments = moments_of(screener, screener.read(notes.assign(patient_id="p"), every_version=True))
    assert (moments["_raw_oud"] > 0).tolist() == [False, True]


def test_a_replay_reads_each_note_once_and_scores_as_screening_does(trained, monkeypatch):
    screener = Screener.load(trained / "runs/cnn")
    cohort = screener.read(trained / "notes.csv", trained / "encounters.csv", every_version=True).take(np.arange(10))
    read, sizes = Extractor.read, []
    with monkeypatch.context() as patch:
        patch.setattr(Extractor, "read", lambda self, texts: sizes.append(len(texts)) or read(self, texts))
        moments = moments_of(screener, cohort)
    assert sum(sizes) == len(cohort.notes)
    expected = [
        screener.raw_scores(replace(cohort, notes=cohort.notes[cohort.notes.hours <= hours]))[encounter]
        for encounter, hours in zip(moments.encounter, moments.hours, strict=True)
    ]
    np.testing.assert_allclose(moments[RAW], expected, atol=1e-6)


def test_an_alert_budget_holds_for_the_live_service():
    random = np.random.default_rng(0)
    scores = random.random(2000)
    peaks = np.maximum(scores, random.random(2000))
    sample = Sample(scores, peaks, (scores > 0.9) * 1.0, np.ones(2000), np.arange(2000), np.zeros(2000))
    decision = fit_decision(sample, "logistic", ThresholdPolicy(policy="budget", value=50))
    assert decision.apply(peaks)[1].sum() == 100


def test_live_alerts_are_close_to_those_of_whole_charts(smartai, project):
    smartai("calibrate")
    found = overall("runs/cnn/calibration")["any"]
    assert found["alerts_per_1000"] <= found["replay_alerts_per_1000"] < 1.15 * found["alerts_per_1000"]
    assert min(decision.threshold for decision in Bundle("runs/cnn").calibration.decisions.values()) >= 0.05


def test_pages_lead_with_the_live_figures(smartai, project):
    # The paper's way of training, with Youden's threshold, alerts on many a half-written chart.
    Path("whole.toml").write_text("[train]\npartial_charts = false\n")
    smartai("train", "--config", "whole.toml", "--epochs", 4, "--out", "run")
    smartai("calibrate", "--model", "run", "--threshold", "youden", "--no-replay")
    smartai("evaluate", "--model", "run")
    found = overall("run/evaluation")["any"]
    assert found["replay_alerts_per_1000"] > 1.5 * found["alerts_per_1000"]
    tile = re.search(r"Alerts per 1,000, any label</span><b>(\d+)", Path("run/evaluation/evaluation.html").read_text())
    assert int(tile[1]) == pytest.approx(found["replay_alerts_per_1000"], abs=0.5)


def test_figures_without_a_replay_say_so(smartai, project):
    source = Path("runs/cnn/source.json")
    source.write_text(source.read_text().replace("notes.csv", "moved.csv"))
    assert "not replayed" in smartai("evaluate").err
    assert "not replayed" in Path("runs/cnn/evaluation/evaluation.html").read_text()


def test_timed_notes_with_no_labels_are_refused(refused, project):
    later = pd.read_csv("encounters.csv").query("admit_time >= '2020'")
    later[["encounter_id", "admit_time"]].assign(alcohol="").to_csv("blank.csv", index=False)
    assert "no encounter has both a score and a label" in refused("evaluate", "--encounters", "blank.csv")
