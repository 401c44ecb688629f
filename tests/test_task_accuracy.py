from functools import cache

import pytest

from tests.labelled_cases import CASES
from tests.task_scoring import f1_on_cases, mean_f1, read_check_rows

GOALS = {"drugs": 0.92, "stigma": 0.93, "oud": 0.90, "risk": 0.88}
# The F1 measured on each file that was never read in tuning. Raise a figure when the rules improve.
HOLDOUTS = {
    "drugs_holdout": 0.951,
    "drugs_holdout2": 0.930,
    "stigma_holdout": 0.933,
    "stigma_holdout2": 0.965,
    "stigma_holdout3": 0.923,
    "oud_holdout": 0.907,
    "oud_holdout2": 0.861,
    "oud_holdout3": 0.891,
    "risk_holdout": 0.887,
    "risk_holdout2": 0.897,
    "risk_holdout3": 0.885,
}


def task_of(case_file):
    return case_file.partition("_")[0]


def case_files(kind):
    return [path.stem for task in GOALS for path in sorted(CASES.glob(f"{task}_{kind}*.jsonl"))]


@cache
def f1_on(case_file):
    return f1_on_cases(task_of(case_file), CASES / f"{case_file}.jsonl")


def marked_if_missed(holdout):
    measured = HOLDOUTS[holdout]
    goal = GOALS[task_of(holdout)]
    if measured >= goal:
        return holdout
    reason = f"F1 is {measured:.3f}, and the goal is {goal:.2f}"
    return pytest.param(holdout, marks=pytest.mark.xfail(strict=True, raises=AssertionError, reason=reason))


@pytest.mark.parametrize("holdout", [marked_if_missed(holdout) for holdout in HOLDOUTS])
def test_a_holdout_meets_its_goal(holdout):
    assert f1_on(holdout).rules >= GOALS[task_of(holdout)]


@pytest.mark.parametrize("holdout", case_files("holdout"))
def test_the_rules_beat_keywords_on_a_holdout(holdout):
    assert f1_on(holdout).rules > f1_on(holdout).keywords


@pytest.mark.parametrize("holdout", case_files("holdout"))
def test_a_holdout_keeps_its_measured_f1(holdout):
    assert round(f1_on(holdout).rules, 3) >= HOLDOUTS[holdout]


@pytest.mark.parametrize("case_file", case_files("dev"))
def test_no_regression_on_development_cases(case_file):
    """The rules were tuned on these, so this says nothing of their accuracy."""
    assert f1_on(case_file).rules >= 0.96


@pytest.fixture(scope="module")
def alcohol_in_injuries(shared):
    rows = read_check_rows(shared / "data/neiss.csv")
    return mean_f1("misuse", rows, rows[["alcohol"]])


def test_alcohol_in_injuries_meets_its_goal(alcohol_in_injuries):
    assert alcohol_in_injuries.rules >= 0.93


def test_the_rules_beat_keywords_for_alcohol_in_injuries(alcohol_in_injuries):
    assert alcohol_in_injuries.rules > alcohol_in_injuries.keywords
