import numpy as np
import pandas as pd
import pytest

from smartai import InputError
from smartai.cohort.demographics import ages
from tests.reading import encounter_sheet


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.250", "40", ".5", "-1E-3", "7.", "", "NA"], [1.25, 40, 0.5, -0.001, 7, np.nan, np.nan]),
        (["1,250", "1,250.5"], [1250, 1250.5]),
        (["1,250", "1,250,000"], [1250, 1_250_000]),
        (["1,250", "0.5", "1.250"], [1250, 0.5, 1.25]),
        (["1,250", "0,250"], [1.25, 0.25]),
        (["1,250", "12,5", "1.250", ""], [1.25, 12.5, 1250, np.nan]),
        (["1.250,5", "1.250"], [1250.5, 1250]),
        (["1.250.000", "1.250"], [1_250_000, 1250]),
        (["1234,567", "1,250"], [1234.567, 1.25]),
        (["1,5e-3", "-0,5"], [0.0015, -0.5]),
        (["1,250", "40", "1,125", "?"], [1250, 40, 1125, np.nan]),
        (["1 250", "1\u00a0250", "1\u202f250", "1'250", "1’250’000"], [1250, 1250, 1250, 1250, 1_250_000]),
        (["1 250,5", "1,250"], [1250.5, 1.25]),
        (["1'250.5", "1.250"], [1250.5, 1.25]),
        (["２０", "１．５", "−3", ""], [20, 1.5, -3, np.nan]),
        (["", ""], [np.nan, np.nan]),
    ],
)
def test_the_column_shows_its_notation(cells, values):
    np.testing.assert_array_equal(encounter_sheet(weight=cells).number("weight"), values)


def test_a_highest_value_rules_out_thousands():
    assert ages(encounter_sheet(age=["45,125", "1,500 years"])).tolist() == [45.125, 1.5]


def test_a_lowest_value_rules_out_decimals():
    assert encounter_sheet(weight=["1,250", "2,500"]).number("weight", low=100).tolist() == [1250, 2500]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1,250", "2,500"], "'1,250' is ambiguous.*decimals or thousands.*no thousands separators"),
        (["40", "1,125"], "'1,125' is ambiguous"),
        (["1.250", "1,250", "40"], "'1,250' is ambiguous"),
        (["0.5", "12,5", "1.5"], "'12,5' does not fit other rows.*decimal point.*whole column"),
        (["0,5", "12,5", "1,250.5"], "'1,250.5' does not fit other rows.*decimal comma"),
        (["1", "1,25,0"], "'1,25,0' is not a number"),
        (["1", "12 5"], "'12 5' is not a number"),
        (["1", "1 250,000.5"], "is not a number"),
        (["1", "10²"], "'10²' is not a number"),
        (["1", "٢٠"], "is not a number"),
    ],
)
def test_doubt_is_refused_by_cell(cells, message):
    with pytest.raises(InputError, match=rf"row \d, column 'weight': .*{message}"):
        encounter_sheet(weight=cells).number("weight")


def test_some_rows_read_as_they_do_in_the_whole_column():
    first_row = encounter_sheet(weight=["1.250", "12,5"]).take(np.array([0]))
    assert first_row.number("weight").tolist() == [1250]


def test_rows_taken_twice_still_read_as_they_do_in_the_whole_column():
    first_row = encounter_sheet(weight=["1,250", "40", "heavy"]).take(np.array([0, 2])).take(np.array([0]))
    assert first_row.number("weight").tolist() == [1250]


def test_weights_with_thousands_reach_the_metrics(smartai):
    rows = {"encounter_id": range(40), "alcohol": [1, 0] * 20, "alcohol_score": [0.9, 0.1] * 20}
    pd.DataFrame(rows).assign(weight=["250", "1,000"] * 20).to_csv("scores.csv", index=False)
    smartai("evaluate", "--scores", "scores.csv", "--threshold", 0.5, "--out", "out")
    prevalence = pd.read_csv("out/metrics.csv").query("group == 'all' and metric == 'prevalence'")
    assert prevalence.value.tolist() == [pytest.approx(0.2)]
