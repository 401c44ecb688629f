"""Calibrators, and the statistics that judge them."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logit
from sklearn.metrics import roc_auc_score

from smartai.calibration.calibrators import fit_calibrator
from smartai.calibration.decision import cross_fit, fit_decision
from smartai.calibration.statistics import calibration_statistics, risk_bands
from smartai.config import ThresholdPolicy
from tests.simulated import (
    hospital,
    miscalibrated,
    review,
    review_design,
    review_sample,
    unweighted_design,
    weighted_design,
)

each_method = pytest.mark.parametrize("method", ["isotonic", "logistic"])


@pytest.mark.parametrize("case", ["small20", "grouped1750"])
def test_calibration_statistics_match_r(smartai, shared, case):
    folder = shared / "data/val_prob"
    smartai("evaluate", "--scores", folder / f"{case}.csv", "--threshold", 0.5, "--out", "out")
    ours = pd.read_csv("out/metrics.csv").query("label == 'event'").set_index("metric").value
    expected = pd.read_csv(folder / "expected.csv").query("case == @case").set_index("metric").value
    np.testing.assert_allclose(ours[expected.index], expected, atol=1e-6, rtol=0)


def test_weighted_calibration_statistics_match_statsmodels_on_repeated_rows():
    truth, scores = miscalibrated(500, mean_logit=-2)
    weights = np.random.default_rng(1).integers(1, 5, 500)
    fit = sm.Logit(truth.repeat(weights), sm.add_constant(logit(scores.repeat(weights)))).fit(disp=0)
    intercept, slope = fit.params
    found = calibration_statistics(truth, scores, weighted_design(weights))
    assert found["calibration_intercept"].value == pytest.approx(intercept)
    assert found["calibration_slope"].value == pytest.approx(slope)
    assert found["calibration_slope"].low < slope < found["calibration_slope"].high


def test_every_weighted_row_is_in_one_risk_band():
    truth, scores = miscalibrated(500, mean_logit=-2)
    weights = np.random.default_rng(1).integers(1, 5, 500).astype(float)
    assert sum(band.rows for band in risk_bands(truth, scores, weights)) == 500


def rare_cases(seed, separable):
    truth, scores = miscalibrated(2000, mean_logit=-5.5, seed=seed)
    if separable:
        truth = (scores > np.quantile(scores, 0.98)).astype(float)
    return truth, scores


@each_method
@given(seed=st.integers(0, 1000), separable=st.booleans())
def test_calibrators_rise_and_never_give_0_1_or_nan(method, seed, separable):
    truth, scores = rare_cases(seed, separable)
    calibrator = fit_calibrator(method, scores, truth, np.ones(len(truth)))
    probabilities = calibrator(np.r_[0, 1e-30, np.unique(scores), 1 - 1e-9, 1])
    assert ((probabilities > 0) & (probabilities < 1)).all()
    assert (np.diff(probabilities) >= 0).all()


@each_method
@given(seed=st.integers(0, 1000), separable=st.booleans())
def test_calibrators_keep_the_auroc(method, seed, separable):
    truth, scores = rare_cases(seed, separable)
    calibrator = fit_calibrator(method, scores, truth, np.ones(len(truth)))
    assert roc_auc_score(truth, calibrator(scores)) == roc_auc_score(truth, scores)


@each_method
def test_calibrators_calibrate_new_rows_from_a_weighted_sample(method):
    truth, scores = miscalibrated(60_000, mean_logit=-4)
    kept = (truth == 1) | (np.arange(60_000) % 10 == 0)
    weights = np.where(truth == 1, 1.0, 10.0)
    calibrator = fit_calibrator(method, scores[kept], truth[kept], weights[kept])

    new_truth, new_scores = miscalibrated(60_000, mean_logit=-4, seed=1)
    found = calibration_statistics(new_truth, calibrator(new_scores), unweighted_design(60_000, replicates=2))
    assert found["calibration_slope"].value == pytest.approx(1, abs=0.08)
    assert found["calibration_in_the_large"].value == pytest.approx(0, abs=0.1)


@pytest.fixture(scope="module")
def sheets():
    cohort = hospital(14_000, seed=3)
    return [review(cohort, charts=200, seed=seed) for seed in range(9)]


@each_method
def test_the_mean_risk_on_a_sheet_is_its_weighted_share_of_cases(sheets, method):
    for sample in map(review_sample, sheets):
        calibrator = fit_calibrator(method, sample.scores, sample.truth, sample.weights)
        mean_risk = np.average(calibrator(sample.scores), weights=sample.weights)
        assert mean_risk == pytest.approx(np.average(sample.truth, weights=sample.weights))


@each_method
def test_cross_fitted_risks_on_a_sheet_are_right_in_the_large(sheets, method):
    in_the_large = []
    for sheet in sheets:
        sample = review_sample(sheet)
        held_out = cross_fit(sample, partial(fit_decision, method=method, policy=ThresholdPolicy()))
        risks, _, _ = held_out.outcome(sample.scores, sample.groups)
        found = calibration_statistics(sample.truth, risks, review_design(sheet, replicates=20))
        in_the_large.append(found["calibration_in_the_large"].value)
    assert abs(np.median(in_the_large)) < 0.25


def test_a_tiny_sheet_has_no_calibration_slope():
    sheet = review(hospital(14_000, seed=3), charts=20, seed=0)
    truth = np.roll(sheet.x.to_numpy(), 2)  # so that the scores do not separate the classes
    found = calibration_statistics(truth, sheet.x_score.to_numpy(), review_design(sheet, replicates=20))
    assert np.isnan(found["calibration_slope"].value)
    assert np.isfinite(found["calibration_in_the_large"].value)
