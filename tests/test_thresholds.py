"""The default threshold: near the best F1 on unseen rows, and never at a risk under 5%."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import f1_score, precision_recall_curve

from smartai.calibration.decision import Sample, fit_decision
from smartai.calibration.thresholds import choose_threshold
from smartai.config import ThresholdPolicy
from smartai.fairness.mitigation import fit_mitigated
from tests.test_chart_review import hospital, review


def sample_of(scores, truth, weights=None):
    weights = np.ones(len(truth)) if weights is None else weights
    return Sample(scores, scores, truth, weights, np.arange(len(truth)), np.arange(len(truth)) % 2)


def rare_label(size, separation, seed):
    random = np.random.default_rng(seed)
    truth = (random.random(size) < 0.015) * 1.0
    return expit(random.normal(separation * truth - 4)), truth


def best_f1(scores, truth):
    precision, recall, _ = precision_recall_curve(truth, scores)
    return np.max(2 * precision * recall / np.maximum(precision + recall, 1e-12))


@pytest.mark.parametrize("method", [None, "logistic", "isotonic"])
def test_the_default_is_near_the_best_f1_on_unseen_rows_and_youden_is_not(method):
    scores, truth = rare_label(50_000, 3, seed=100)

    def mean_f1(policy):
        decisions = [fit_decision(sample_of(*rare_label(3000, 3, seed)), method, policy) for seed in range(10)]
        return np.mean([f1_score(truth, decision.apply(scores)[1]) for decision in decisions])

    assert mean_f1(ThresholdPolicy()) > best_f1(scores, truth) - 0.03
    assert mean_f1(ThresholdPolicy(policy="youden")) < best_f1(scores, truth) - 0.2


def test_the_default_is_stable_on_a_small_weighted_sample():
    cohort, found = hospital(14_000, 0), []
    for seed in range(20):
        sheet = review(cohort, 100, seed)
        sample = sample_of(sheet.x_score.to_numpy(), sheet.x.to_numpy(), sheet.weight.to_numpy())
        decision = fit_decision(sample, "logistic", ThresholdPolicy())
        found.append(f1_score(cohort.x, decision.apply(cohort.x_score.to_numpy())[1]))
    assert np.quantile(found, 0.1) > best_f1(cohort.x_score, cohort.x) - 0.08


@pytest.mark.parametrize("mitigation", [None, "recalibrate", "thresholds"])
def test_a_weak_model_flags_no_risk_under_five_percent(mitigation):
    sample = sample_of(*rare_label(20_000, 0.5, seed=0))
    decision = fit_mitigated(sample, "isotonic", ThresholdPolicy(), mitigation)
    assert min(own.threshold for own in (decision, *decision.groups.values())) == 0.05


def test_points_are_cut_at_their_best_f1():
    counts = [9000, 10, 20, 60, 2, 100]
    scores, truth = np.repeat([0.0, 0, 1, 1, 4, 4], counts), np.repeat([0.0, 1] * 3, counts)
    assert 0 < choose_threshold(ThresholdPolicy(), truth, scores, np.ones(len(truth))) <= 1
