import pytest

from tests.assertion_scoring import (
    assertion_accuracy,
    check_rows,
    historical_f1,
    negation_f1,
    negex,
    social_history,
    status_accuracy,
    tuning_rows,
)
from tests.labelled_cases import CASES, read_cases


@pytest.mark.parametrize("path", sorted(CASES.glob("assertion_holdout*.jsonl")), ids=lambda path: path.stem)
def test_an_assertion_holdout_meets_its_goal(extractor, path):
    assert assertion_accuracy(extractor, read_cases(path)) >= 0.90


@pytest.mark.parametrize("path", sorted(CASES.glob("assertion_dev*.jsonl")), ids=lambda path: path.stem)
def test_no_regression_on_development_assertions(extractor, path):
    assert assertion_accuracy(extractor, read_cases(path)) >= 0.95


@pytest.fixture(scope="module")
def negex_kit(shared):
    return negex(shared / "data/negex.csv")


@pytest.fixture(scope="module")
def social_events(shared):
    return social_history(shared / "data/social_history.csv")


@pytest.mark.xfail(strict=True, raises=AssertionError, reason="F1 is 0.9798, and the goal is 0.98")
def test_negation_meets_its_goal_on_the_check_rows(negex_kit):
    assert negation_f1(check_rows(negex_kit)) >= 0.98


@pytest.mark.xfail(strict=True, raises=AssertionError, reason="F1 is 0.773, and the goal is 0.80")
def test_history_meets_its_goal_on_the_check_rows(negex_kit):
    assert historical_f1(check_rows(negex_kit)) >= 0.80


def test_negation_beats_keywords_on_the_check_rows(negex_kit):
    rows = check_rows(negex_kit)
    assert negation_f1(rows) > negation_f1(rows, "keyword")


def test_negation_keeps_its_measured_f1_on_the_check_rows(negex_kit):
    assert round(negation_f1(check_rows(negex_kit)), 4) >= 0.9798


def test_history_keeps_its_measured_f1_on_the_check_rows(negex_kit):
    assert round(historical_f1(check_rows(negex_kit)), 3) >= 0.773


def test_status_meets_its_goal_on_the_check_rows(social_events):
    assert status_accuracy(check_rows(social_events)) >= 0.90


def test_no_regression_in_negation_on_the_tuning_rows(negex_kit):
    assert negation_f1(tuning_rows(negex_kit)) >= 0.99


def test_no_regression_in_history_on_the_tuning_rows(negex_kit):
    assert historical_f1(tuning_rows(negex_kit)) >= 0.88


def test_no_regression_in_status_on_the_tuning_rows(social_events):
    assert status_accuracy(tuning_rows(social_events)) >= 0.97
