"""Monitoring reports drift only where there is some."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

from smartai import Screener
from smartai.service.drift import LabelReference, drift_from, reference_of
from smartai.service.monitoring import Monitor
from smartai.validation.runs import RunFolder


def reference(scores, weights=None):
    if weights is None:
        weights = np.ones(len(scores))
    order = np.argsort(scores)
    return LabelReference(scores=scores[order], weights=weights[order], flag_rate=0.0)


def test_the_distance_and_p_match_scipy():
    random = np.random.default_rng(0)
    known = expit(random.normal(-40, 9, 2000) / 4)
    live = expit(random.normal(-38, 9, 700) / 4)
    expected = stats.ks_2samp(live, known, method="asymp")
    drift = drift_from(reference(known), live)
    assert drift.distance == pytest.approx(expected.statistic, abs=0.005)
    assert np.log10(drift.p) == pytest.approx(np.log10(expected.pvalue), abs=0.6)


def test_rounding_does_not_part_tied_scores():
    known = np.repeat([0.001, 0.9], [950, 50])
    assert drift_from(reference(known), known * (1 + 1e-6)).distance == pytest.approx(0)


def test_a_weighted_reference_stands_for_its_cohort():
    sample = np.repeat([0.001, 0.9], 100)
    weights = np.repeat([95.0, 5.0], 100)
    cohort = np.repeat([0.001, 0.9], [950, 50])
    assert drift_from(reference(sample, weights), cohort).distance == pytest.approx(0)


@pytest.mark.parametrize("mitigation", [[], ["--mitigate", "recalibrate", "--mitigate-by", "sex"]])
def test_the_calibration_cohort_shows_no_drift_from_itself(smartai, project, mitigation):
    smartai("calibrate", "--no-replay", *mitigation)
    run = RunFolder(project / "runs/cnn")
    later = pd.read_csv("encounters.csv").query("admit_time >= '2020'")
    scores = Screener.load("runs/cnn").screen("notes.csv", later)
    for label, known in reference_of(run, run.bundle.calibration).items():
        assert drift_from(known, scores[f"{label}_score"].to_numpy()) == pytest.approx((0, 1))
        assert known.flag_rate == pytest.approx(scores[f"{label}_flag"].mean())


def admit_thirty(live, prefix, hours_ago):
    admitted = (datetime.now() - timedelta(hours=hours_ago)).isoformat()
    for number in range(30):
        live.web.post("/encounters", json={"encounter_id": f"{prefix}{number}", "admit_time": admitted})
        live.web.post("/notes", json={"encounter_id": f"{prefix}{number}", "time": admitted, "text": "Well."})
    live.service.current(f"{prefix}29")


def test_charts_that_are_still_being_written_are_not_compared(live):
    monitor = Monitor(live.service, {"opioid": reference(np.full(100, 0.5))}, age_bands=[18, 45])
    admit_thirty(live, "new", hours_ago=20)
    assert np.isnan(monitor.snapshot().labels["opioid"].drift.distance)
    admit_thirty(live, "old", hours_ago=26)
    assert monitor.snapshot().labels["opioid"].drift.distance == 1
