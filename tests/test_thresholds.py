"""Threshold policies. The default is near the best F1 on unseen rows, and never at a risk under 5%."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import f1_score, precision_recall_curve, roc_curve

from smartai.calibration.decision import cross_fit, fit_decision
from smartai.calibration.thresholds import choose_threshold
from smartai.config import ThresholdPolicy
from smartai.fairness.mitigation import fit_mitigated
from tests.simulated import hospital, miscalibrated, review, review_sample, sample_of

each_calibration = pytest.mark.parametrize("method", [None, "logistic", "isotonic"])


@pytest.fixture(scope="module")
def sample():
    truth, scores = miscalibrated(5000, mean_logit=-3)
    return sample_of(truth, scores)


def flags_under(sample, policy, value=None):
    chosen = ThresholdPolicy(policy=policy, value=value)
    return sample.scores >= choose_threshold(chosen, sample.truth, sample.scores, sample.weights)


@pytest.mark.parametrize(
    ("policy", "value", "best_point"),
    [
        ("youden", None, lambda sensitivity, specificity: np.argmax(sensitivity + specificity)),
        ("balanced", None, lambda sensitivity, specificity: np.argmin(np.abs(sensitivity - specificity))),
        ("sensitivity", 0.9, lambda sensitivity, _: np.argmax(sensitivity >= 0.9)),
    ],
    ids=["youden", "balanced", "sensitivity"],
)
def test_a_policy_takes_its_point_on_scikit_learns_roc_curve(sample, policy, value, best_point):
    false_positive_rate, sensitivity, thresholds = roc_curve(sample.truth, sample.scores, drop_intermediate=False)
    expected = thresholds[best_point(sensitivity, 1 - false_positive_rate)]
    assert (flags_under(sample, policy, value) == (sample.scores >= expected)).all()


def test_a_target_ppv_is_just_met(sample):
    assert 0.6 <= sample.truth[flags_under(sample, "ppv", 0.6)].mean() < 0.61


def test_a_budget_is_in_alerts_per_1000(sample):
    assert flags_under(sample, "budget", 40).sum() == 200


def test_a_fixed_threshold_is_used_as_given(sample):
    assert (flags_under(sample, "fixed", 0.3) == (sample.scores >= 0.3)).all()


def test_a_label_that_is_off_is_never_flagged(sample):
    assert not flags_under(sample, "off").any()


def test_no_row_helps_to_fit_its_own_flag():
    truth, scores = miscalibrated(500, mean_logit=-1)
    sample = sample_of(truth, scores, patients=np.arange(500) // 2)
    patients_by_threshold = {}

    def fit(part):
        """Each fit gets a threshold of its own, by which its rows can be known."""
        threshold = (len(patients_by_threshold) + 1) / 10
        patients_by_threshold[threshold] = set(part.patients)
        return fit_decision(part, None, ThresholdPolicy(policy="fixed", value=threshold))

    _, flags, cutoffs = cross_fit(sample, fit).outcome(scores, sample.groups)
    for patient, cutoff in zip(sample.patients, cutoffs, strict=True):
        assert patient not in patients_by_threshold[cutoff]
    assert (flags == (scores >= cutoffs)).all()


def rare_label(size, separation, seed):
    """1.5% are cases, whose logits are higher by `separation` standard deviations. There are two equal groups."""
    random = np.random.default_rng(seed)
    truth = (random.random(size) < 0.015).astype(float)
    scores = expit(random.normal(separation * truth - 4))
    return sample_of(truth, scores, groups=np.arange(size) % 2)


def best_f1(truth, scores):
    precision, recall, _ = precision_recall_curve(truth, scores)
    return np.max(2 * precision * recall / np.maximum(precision + recall, 1e-12))


def f1_under(decision, truth, scores):
    _, flags = decision.apply(scores)
    return f1_score(truth, flags)


def f1_lost_on_unseen_rows(method, policy):
    """The best F1 in hindsight, less the mean of ten thresholds that were fitted on other rows."""
    unseen = rare_label(50_000, separation=3, seed=100)
    decisions = [fit_decision(rare_label(3000, separation=3, seed=seed), method, policy) for seed in range(10)]
    mean_f1 = np.mean([f1_under(decision, unseen.truth, unseen.scores) for decision in decisions])
    return best_f1(unseen.truth, unseen.scores) - mean_f1


@each_calibration
def test_the_default_is_near_the_best_f1_on_unseen_rows(method):
    assert f1_lost_on_unseen_rows(method, ThresholdPolicy()) < 0.03


@each_calibration
def test_youden_is_far_from_the_best_f1_of_a_rare_label(method):
    assert f1_lost_on_unseen_rows(method, ThresholdPolicy(policy="youden")) > 0.2


def test_the_default_is_stable_on_a_small_weighted_sample():
    cohort = hospital(14_000, seed=0)
    f1_scores = []
    for seed in range(20):
        sheet = review(cohort, charts=100, seed=seed)
        decision = fit_decision(review_sample(sheet), "logistic", ThresholdPolicy())
        f1_scores.append(f1_under(decision, cohort.x, cohort.x_score.to_numpy()))
    assert np.quantile(f1_scores, 0.1) > best_f1(cohort.x, cohort.x_score) - 0.08


@pytest.mark.parametrize("mitigation", [None, "recalibrate", "thresholds"])
def test_a_weak_model_flags_no_risk_under_five_percent(mitigation):
    sample = rare_label(20_000, separation=0.5, seed=0)
    decision = fit_mitigated(sample, "isotonic", ThresholdPolicy(), mitigation)
    assert min(own.threshold for own in (decision, *decision.groups.values())) == 0.05


def test_points_are_cut_at_their_best_f1():
    counts = [9000, 10, 20, 60, 2, 100]
    scores = np.repeat([0.0, 0, 1, 1, 4, 4], counts)
    truth = np.repeat([0.0, 1, 0, 1, 0, 1], counts)
    assert 0 < choose_threshold(ThresholdPolicy(), truth, scores, np.ones(len(truth))) <= 1
