"""Error rates by subgroup, the verdicts on their gaps, and mitigation."""

from functools import partial

import numpy as np
import pytest
from statsmodels.stats.proportion import confint_proportions_2indep

from smartai.calibration.decision import cross_fit
from smartai.config import ThresholdPolicy
from smartai.fairness.audit import Grouping, audit
from smartai.fairness.mitigation import fit_mitigated
from smartai.metrics.design import Design
from smartai.metrics.resampling import Bootstrap
from tests.simulated import Outcomes, miscalibrated, outcomes, sample_of, unweighted_design


@pytest.fixture(scope="module")
def flagged():
    truth, scores = miscalibrated(900, mean_logit=-2)
    return Outcomes(truth, flags=(scores > 0.4).astype(float))


@pytest.fixture(scope="module")
def groups(flagged):
    groups = np.where(np.arange(900) < 400, "a", "b").astype(object)
    non_cases = np.flatnonzero(flagged.truth == 0)
    groups[non_cases[:50]] = "no cases"
    return groups


@pytest.fixture(scope="module")
def audited(flagged, groups):
    grouping = Grouping("g", groups, names=["a", "b", "no cases"])
    return audit({"x": flagged}, unweighted_design(900), [grouping], references={"g": "a"})


def false_negative_rate_of(audited, group):
    return audited.groups["x"]["g", group].rate("fnr")


def test_rates_by_group_match_fairlearn(flagged, groups, audited):
    from fairlearn.metrics import MetricFrame, false_negative_rate

    frame = MetricFrame(
        metrics=false_negative_rate, y_true=flagged.truth, y_pred=flagged.flags, sensitive_features=groups
    )
    for group in ("a", "b"):
        assert false_negative_rate_of(audited, group).value == pytest.approx(frame.by_group[group])


def test_a_rate_with_no_denominator_is_undefined(audited):
    rate = false_negative_rate_of(audited, "no cases")
    assert np.isnan(rate.value)
    assert rate.denominator == 0


def test_a_gap_has_newcombes_interval(audited):
    a = false_negative_rate_of(audited, "a")
    b = false_negative_rate_of(audited, "b")
    expected = confint_proportions_2indep(b.numerator, b.denominator, a.numerator, a.denominator, method="newcomb")
    (gap,) = [gap for gap in audited.gaps if gap.group == "b" and gap.rate == "fnr"]
    assert gap.difference.interval == pytest.approx(expected)


def gaps_of(by_group, patients=None):
    """The gaps between groups, given the outcomes of each. One group is called `reference`."""
    truth = np.concatenate([part.truth for part in by_group.values()])
    flags = np.concatenate([part.flags for part in by_group.values()])
    names = list(by_group)
    of_row = np.repeat(names, [len(part.truth) for part in by_group.values()])
    if patients is None:
        patients = np.arange(len(truth))
    design = Design(Bootstrap(patients, replicates=100))
    return audit({"x": Outcomes(truth, flags)}, design, [Grouping("g", of_row, names)], {"g": "reference"}).gaps


def test_gaps_are_judged_by_their_evidence():
    by_group = {
        "reference": outcomes(tp=800, fp=100, fn=200, tn=9000),
        "same": outcomes(tp=800, fp=100, fn=200, tn=9000),
        "worse": outcomes(tp=50, fp=10, fn=50, tn=900),
        "tiny": outcomes(tp=2, fp=0, fn=1, tn=5),
    }
    verdicts = {gap.group: gap.verdict for gap in gaps_of(by_group) if gap.rate == "fnr"}
    assert verdicts == {"same": "ruled_out", "worse": "supported", "tiny": "too_few"}


def with_missed_cases(count):
    """A group whose cases are all missed, after 10,100 rows in which 1% are."""
    return {"reference": outcomes(tp=990, fp=100, fn=10, tn=9000), "missed": outcomes(tp=0, fp=0, fn=count, tn=0)}


def test_two_patients_support_no_gap():
    assert {gap.verdict for gap in gaps_of(with_missed_cases(2))} == {"too_few"}


def test_two_patients_support_no_gap_however_often_they_come():
    patients = np.append(np.arange(10_100), np.repeat([-1, -2], 20))
    assert {gap.verdict for gap in gaps_of(with_missed_cases(40), patients)} == {"too_few"}


def test_forty_patients_support_a_gap():
    assert "supported" in {gap.verdict for gap in gaps_of(with_missed_cases(40))}


def held_out_sensitivity_gap(mitigation):
    """The gap between two groups, of which one scores too low."""
    truth, scores = miscalibrated(20_000, mean_logit=-3)
    groups = np.tile(["b", "a"], 10_000)
    scores = np.where(groups == "b", scores**2, scores)
    fit = partial(fit_mitigated, method="isotonic", policy=ThresholdPolicy(policy="youden"), mitigation=mitigation)
    _, flags, _ = cross_fit(sample_of(truth, scores, groups=groups), fit).outcome(scores, groups)
    sensitivity = {name: flags[(truth == 1) & (groups == name)].mean() for name in ("a", "b")}
    return abs(sensitivity["a"] - sensitivity["b"])


def test_one_threshold_for_all_leaves_a_gap():
    assert held_out_sensitivity_gap(mitigation=None) > 0.2


@pytest.mark.parametrize("mitigation", ["recalibrate", "thresholds"])
def test_mitigation_closes_the_gap_on_held_out_rows(mitigation):
    assert held_out_sensitivity_gap(mitigation) < 0.04
