import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from sklearn.metrics import average_precision_score, cohen_kappa_score, roc_auc_score, roc_curve
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from smartai.calibration.calibrators import fit_calibrator
from smartai.calibration.decision import Sample, cross_fit, fit_decision
from smartai.calibration.statistics import calibration_statistics, risk_bands
from smartai.calibration.thresholds import choose_threshold
from smartai.config import ThresholdPolicy
from smartai.fairness.audit import Grouping, audit
from smartai.fairness.mitigation import fit_mitigated
from smartai.metrics.agreement import cohens_kappa
from smartai.metrics.design import Design, Strata
from smartai.metrics.ranking import resampled_areas
from smartai.metrics.rates import confusion
from smartai.metrics.resampling import Bootstrap
from smartai.validation.cohort_tables import chi_square, kruskal_wallis


def cohort(size=2000, shift=-5.5, seed=0):
    random = np.random.default_rng(seed)
    logits = random.normal(shift, 2, size)
    return (random.random(size) < special.expit(logits)) * 1.0, special.expit(logits * 0.7 + 1), np.ones(size)


def rows(size, replicates=200):
    return Design(Bootstrap(np.arange(size), replicates))


def weighted(weights, patients=None, replicates=200, seed=0):
    strata = Strata(np.zeros(len(weights), int), weights * 1.0, False, np.ones(len(weights), bool))
    return Design(Bootstrap(np.arange(len(weights)) if patients is None else patients, replicates, seed), strata)


def gaps_of(parts, patients=None):
    """The audit of groups, each given as its truth and flags. The first is the reference."""
    truth, flags = np.hstack(list(parts.values()))
    groups = np.repeat(list(parts), [len(part[0]) for part in parts.values()])
    design = Design(Bootstrap(np.arange(len(truth)) if patients is None else patients, 100))
    return audit({"x": (truth, flags)}, design, [Grouping("g", groups, list(parts))], {"g": groups[0]}).gaps


def matrix(*counts):
    """From TP, FP, FN and TN."""
    return np.repeat([1.0, 0, 1, 0], counts), np.repeat([1.0, 1, 0, 0], counts)


@given(st.integers(0, 1000), st.integers(1, 6))
def test_areas_and_each_replicate_match_scikit_learn(seed, digits):
    truth, scores, _ = cohort(200, -1, seed)
    scores, weights = scores.round(digits), np.random.default_rng(seed).uniform(1, 5, 200)
    design = weighted(weights, np.arange(200) // 3, replicates=2, seed=seed)
    tables = [(truth, scores, weights)]
    unseen = design.unseen(truth, np.ones(200, bool))
    for drawn, like, unseen_truth, unseen_weights in zip(next(design.replicate_weights(truth)), *unseen, strict=True):
        tables.append((np.r_[truth, unseen_truth], np.r_[scores, scores[like]], np.r_[drawn, unseen_weights]))
    expected = [
        [area(y, s, sample_weight=w) for area in (roc_auc_score, average_precision_score)] for y, s, w in tables
    ]
    np.testing.assert_allclose(resampled_areas(truth, scores, design), expected, atol=1e-9)


def test_the_bootstrap_gives_each_patient_an_exponential_weight():
    draws = next(Bootstrap(np.arange(600) // 2, 2000).blocks())
    assert (draws[:, ::2] == draws[:, 1::2]).all()
    assert stats.kstest(draws[:, ::2].ravel(), "expon").statistic < 0.003
    assert np.abs(np.corrcoef(draws[:, :100:2].T) - np.eye(50)).max() < 0.1


def test_the_papers_mixed_row():
    found = confusion(*matrix(57, 27, 9, 1149), rows(1242))
    printed = {"fdr": (0.32, 0.22, 0.43), "fpr": (0.02, 0.02, 0.03), "fnr": (0.14, 0.06, 0.24)}
    assert {name: tuple(np.round(found.rate(name)[:3], 2)) for name in printed} == printed
    assert found.rate("for")[:5] == pytest.approx((9 / 1158, *proportion_confint(9, 1158, method="beta"), 9, 1158))


def test_rates_by_group_match_fairlearn_except_where_undefined():
    from fairlearn.metrics import MetricFrame, false_negative_rate

    truth, scores, _ = cohort(900, -2)
    groups = np.where(np.arange(900) < 400, "a", "b").astype(object)
    groups[np.flatnonzero(truth == 0)[:50]] = "no cases"
    flags = (scores > 0.4) * 1.0
    result = audit({"x": (truth, flags)}, rows(900), [Grouping("g", groups, ["a", "b", "no cases"])], {"g": "a"})
    theirs = MetricFrame(metrics=false_negative_rate, y_true=truth, y_pred=flags, sensitive_features=groups).by_group
    a, b, empty = (result.groups["x"]["g", name].rate("fnr") for name in theirs.index)
    assert [a.value, b.value] == pytest.approx(theirs[:2].tolist())
    assert np.isnan(empty.value)
    assert empty.denominator == 0
    gap = next(gap for gap in result.gaps if (gap.group, gap.rate) == ("b", "fnr"))
    expected = confint_proportions_2indep(b.numerator, b.denominator, a.numerator, a.denominator, method="newcomb")
    assert gap.difference[1:3] == pytest.approx(expected)


def test_gaps_are_judged_by_their_evidence():
    parts = {
        "a": matrix(800, 100, 200, 9000),
        "same": matrix(800, 100, 200, 9000),
        "worse": matrix(50, 10, 50, 900),
        "tiny": matrix(2, 0, 1, 5),
    }
    assert {gap.group: gap.verdict for gap in gaps_of(parts) if gap.rate == "fnr"} == {
        "same": "none",
        "worse": "supported",
        "tiny": "thin",
    }


def test_two_patients_support_no_gap():
    parts = {"a": matrix(990, 100, 10, 9000), "two": matrix(0, 0, 2, 0)}
    assert {gap.verdict for gap in gaps_of(parts)} == {"thin"}


def test_two_patients_support_no_gap_however_often_they_come():
    parts = {"a": matrix(990, 100, 10, 9000), "two": matrix(0, 0, 40, 0)}
    patients = np.r_[np.arange(10_100), np.repeat([-1, -2], 20)]
    assert {gap.verdict for gap in gaps_of(parts, patients)} == {"thin"}
    assert "supported" in {gap.verdict for gap in gaps_of(parts)}


def test_repeating_every_patient_does_not_narrow_a_rate():
    truth, flags = matrix(30, 10, 10, 150)
    once = confusion(truth, flags, rows(200)).rate("sensitivity")
    design = Design(Bootstrap(np.arange(200).repeat(6), 100))
    assert confusion(truth.repeat(6), flags.repeat(6), design).rate("sensitivity")[:3] == pytest.approx(once[:3])


@pytest.mark.parametrize("case", ["small20", "grouped1750"])
def test_calibration_statistics_match_r(smartai, shared, case):
    folder = shared / "data/val_prob"
    smartai("evaluate", "--scores", folder / f"{case}.csv", "--threshold", 0.5, "--out", "out")
    ours = pd.read_csv("out/metrics.csv").query("label == 'event'").set_index("metric").value
    expected = pd.read_csv(folder / "expected.csv").query("case == @case").set_index("metric").value
    np.testing.assert_allclose(ours[expected.index], expected, atol=1e-6, rtol=0)


def test_weighted_calibration_statistics_match_statsmodels_on_repeated_rows():
    truth, scores, _ = cohort(500, -2)
    weights = np.random.default_rng(1).integers(1, 5, 500)
    fit = sm.Logit(truth.repeat(weights), sm.add_constant(special.logit(scores.repeat(weights)))).fit(disp=0)
    found = calibration_statistics(truth, scores, weighted(weights))
    assert [found[f"calibration_{name}"].value for name in ("intercept", "slope")] == pytest.approx(fit.params)
    assert found["calibration_slope"].low < fit.params[1] < found["calibration_slope"].high
    assert sum(band.rows for band in risk_bands(truth, scores, weights * 1.0)) == 500


@pytest.mark.parametrize("method", ["isotonic", "logistic"])
@given(seed=st.integers(0, 1000), separable=st.booleans())
def test_calibrators_keep_the_ranking_and_never_give_0_1_or_nan(method, seed, separable):
    truth, scores, weights = cohort(seed=seed)
    truth = (scores > np.quantile(scores, 0.98)) * 1.0 if separable else truth
    probabilities = fit_calibrator(method, scores, truth, weights)(np.r_[0, 1e-30, np.unique(scores), 1 - 1e-9, 1])
    assert ((probabilities > 0) & (probabilities < 1)).all()
    assert (np.diff(probabilities) >= 0).all()
    assert roc_auc_score(truth, fit_calibrator(method, scores, truth, weights)(scores)) == roc_auc_score(truth, scores)


@pytest.mark.parametrize("method", ["isotonic", "logistic"])
def test_calibrators_calibrate_new_rows_from_a_weighted_sample(method):
    truth, scores, _ = cohort(60_000, -4)
    kept = (truth == 1) | (np.arange(60_000) % 10 == 0)
    calibrator = fit_calibrator(method, scores[kept], truth[kept], np.where(truth == 1, 1.0, 10.0)[kept])
    truth, scores, _ = cohort(60_000, -4, seed=1)
    found = calibration_statistics(truth, calibrator(scores), rows(60_000, 2))
    assert found["calibration_slope"].value == pytest.approx(1, abs=0.08)
    assert found["calibration_in_the_large"].value == pytest.approx(0, abs=0.1)


def test_threshold_policies():
    truth, scores, weights = cohort(5000, -3)
    false, true, cuts = roc_curve(truth, scores, drop_intermediate=False)

    def flags(policy, value=None):
        return scores >= choose_threshold(ThresholdPolicy(policy=policy, value=value), truth, scores, weights)

    assert (flags("youden") == (scores >= cuts[np.argmax(true - false)])).all()
    assert (flags("balanced") == (scores >= cuts[np.argmin(np.abs(true - 1 + false))])).all()
    assert (flags("sensitivity", 0.9) == (scores >= cuts[np.argmax(true >= 0.9)])).all()
    assert 0.6 <= truth[flags("ppv", 0.6)].mean() < 0.61
    assert flags("budget", 40).sum() == 200
    assert (flags("fixed", 0.3) == (scores >= 0.3)).all()
    assert not flags("off").any()


def test_no_row_helps_to_fit_its_own_flag():
    truth, scores, weights = cohort(500, -1)
    sample, fitted_on = Sample(scores, scores, truth, weights, np.arange(500) // 2, np.zeros(500)), []

    def fit(part):
        fitted_on.append(set(part.patients))
        return fit_decision(part, None, ThresholdPolicy(policy="fixed", value=len(fitted_on) / 10))

    _, flags, cutoffs = cross_fit(sample, fit).outcome(scores, sample.groups)
    assert all(
        patient not in fitted_on[round(cutoff * 10) - 1]
        for patient, cutoff in zip(sample.patients, cutoffs, strict=True)
    )
    assert (flags == (scores >= cutoffs)).all()


@pytest.mark.parametrize("mitigation", ["recalibrate", "thresholds"])
def test_mitigation_closes_a_gap_on_held_out_rows(mitigation):
    truth, scores, weights = cohort(20_000, -3)
    groups = np.where(np.arange(20_000) % 2, "a", "b")
    scores = np.where(groups == "b", scores**2, scores)
    sample = Sample(scores, scores, truth, weights, np.arange(20_000), groups)

    def gap(kind):
        youden = ThresholdPolicy(policy="youden")
        held_out = cross_fit(sample, lambda part: fit_mitigated(part, "isotonic", youden, kind))
        _, flags, _ = held_out.outcome(scores, groups)
        return abs(np.subtract(*(flags[(truth == 1) & (groups == name)].mean() for name in "ab")))

    assert gap(None) > 0.2
    assert gap(mitigation) < 0.04


def test_the_cohort_tables_tests_and_kappa_match_their_peers():
    random = np.random.default_rng(0)
    column, level, ones = random.integers(3, size=300), random.integers(2, size=300), np.ones(300)
    values = random.integers(20, size=300) + column
    assert kruskal_wallis(values, column, ones) == pytest.approx(
        stats.kruskal(*(values[column == c] for c in range(3))).pvalue
    )
    assert chi_square(level, column, ones) == pytest.approx(stats.chi2_contingency(pd.crosstab(level, column)).pvalue)
    second = np.where(column == 0, 1 - level, level)
    assert cohens_kappa(level * 1.0, second * 1.0, rows(300)).value == pytest.approx(cohen_kappa_score(level, second))
