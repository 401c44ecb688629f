"""Areas, rates and tests, against other libraries and the paper."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import average_precision_score, cohen_kappa_score, roc_auc_score
from statsmodels.stats.proportion import proportion_confint

from smartai.metrics.agreement import cohens_kappa
from smartai.metrics.design import Design
from smartai.metrics.group_tests import chi_square, kruskal_wallis
from smartai.metrics.ranking import resampled_areas
from smartai.metrics.rates import confusion
from smartai.metrics.resampling import Bootstrap
from tests.simulated import miscalibrated, outcomes, unweighted_design, weighted_design


def scikit_learn_areas(truth, scores, weights):
    return [area(truth, scores, sample_weight=weights) for area in (roc_auc_score, average_precision_score)]


@given(seed=st.integers(0, 1000), digits=st.integers(1, 6))
def test_areas_and_each_replicate_match_scikit_learn(seed, digits):
    truth, scores = miscalibrated(200, mean_logit=-1, seed=seed)
    scores = scores.round(digits)  # so that some are tied
    weights = np.random.default_rng(seed).uniform(1, 5, 200)
    design = weighted_design(weights, patients=np.arange(200) // 3, replicates=2, seed=seed)

    expected = [scikit_learn_areas(truth, scores, weights)]
    unseen = design.unseen(truth, scored=np.ones(200, bool))
    for replicate, drawn in enumerate(next(design.replicate_weights(truth))):
        areas = scikit_learn_areas(
            truth=np.append(truth, unseen.truth[replicate]),
            scores=np.append(scores, scores[unseen.like[replicate]]),
            weights=np.append(drawn, unseen.weights[replicate]),
        )
        expected.append(areas)
    np.testing.assert_allclose(resampled_areas(truth, scores, design), expected, atol=1e-9)


@pytest.fixture(scope="module")
def multipliers():
    """2,000 replicates of 300 patients, who have two neighbouring rows each."""
    return next(Bootstrap(np.arange(600) // 2, replicates=2000).blocks())


def test_the_bootstrap_weighs_a_patients_rows_alike(multipliers):
    assert (multipliers[:, ::2] == multipliers[:, 1::2]).all()


def test_the_bootstraps_weights_are_exponential(multipliers):
    assert stats.kstest(multipliers[:, ::2].ravel(), "expon").statistic < 0.003


def test_the_bootstrap_weighs_patients_independently(multipliers):
    fifty_patients = multipliers[:, :100:2]
    assert np.abs(np.corrcoef(fifty_patients.T) - np.eye(50)).max() < 0.1


def test_the_seed_alone_decides_the_replicates():
    def first_block(seed):
        return next(Bootstrap(np.array(["a", "b", "a"]), replicates=10, seed=seed).blocks())

    assert (first_block(seed=0) == first_block(seed=0)).all()
    assert (first_block(seed=0) != first_block(seed=1)).any()


@pytest.fixture(scope="module")
def papers_mixed_row():
    truth, flags = outcomes(tp=57, fp=27, fn=9, tn=1149)
    return confusion(truth, flags, unweighted_design(len(truth)))


@pytest.mark.parametrize(
    ("name", "printed"), [("fdr", [0.32, 0.22, 0.43]), ("fpr", [0.02, 0.02, 0.03]), ("fnr", [0.14, 0.06, 0.24])]
)
def test_rates_match_the_papers_mixed_row(papers_mixed_row, name, printed):
    rate = papers_mixed_row.rate(name)
    assert np.round([rate.value, rate.low, rate.high], 2).tolist() == printed


def test_a_rate_has_its_counts_and_statsmodels_exact_interval(papers_mixed_row):
    rate = papers_mixed_row.rate("for")
    assert (rate.numerator, rate.denominator) == (9, 1158)
    assert rate.value == pytest.approx(9 / 1158)
    assert rate.interval == pytest.approx(proportion_confint(9, 1158, method="beta"))


def test_repeating_every_patient_does_not_narrow_a_rate():
    truth, flags = outcomes(tp=30, fp=10, fn=10, tn=150)
    once = confusion(truth, flags, unweighted_design(200)).rate("sensitivity")
    design = Design(Bootstrap(np.arange(200).repeat(6), replicates=100))
    repeated = confusion(truth.repeat(6), flags.repeat(6), design).rate("sensitivity")
    assert repeated.value == pytest.approx(once.value)
    assert repeated.interval == pytest.approx(once.interval)


@pytest.fixture(scope="module")
def rows():
    """Three groups, a level that has nothing to do with them, and a value that rises with them."""
    random = np.random.default_rng(0)
    group = random.integers(3, size=300)
    level = random.integers(2, size=300)
    return pd.DataFrame({"group": group, "level": level, "value": random.integers(20, size=300) + group})


def test_kruskal_wallis_matches_scipy(rows):
    expected = stats.kruskal(*(values for _, values in rows.groupby("group").value)).pvalue
    assert kruskal_wallis(rows.value, rows.group, weights=np.ones(len(rows))) == pytest.approx(expected)


def test_chi_square_matches_scipy(rows):
    expected = stats.chi2_contingency(pd.crosstab(rows.level, rows.group)).pvalue
    assert chi_square(rows.level, rows.group, weights=np.ones(len(rows))) == pytest.approx(expected)


def test_kappa_matches_scikit_learn(rows):
    first = rows.level.to_numpy(float)
    second = np.where(rows.group == 0, 1 - first, first)
    kappa = cohens_kappa(first, second, unweighted_design(len(rows)))
    assert kappa.value == pytest.approx(cohen_kappa_score(first, second))
