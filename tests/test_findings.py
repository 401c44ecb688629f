"""The audit says what it found in any label, and what it could not check."""

from pathlib import Path

import numpy as np
import pandas as pd
from lxml import html


def two_labels(missed_in_men):
    """Label `a` is common and fair. The rare `b` misses `missed_in_men` of its 30 men, and one of its 30 women."""
    rows = pd.DataFrame({"sex": ["F", "M"] * 3000, "a": 0, "b": 0, "a_score": 0.1, "b_score": 0.1})
    rows.loc[:1999, ["a", "a_score"]] = 1, 0.9
    rows.loc[:59, ["b", "b_score"]] = 1, 0.9
    rows.loc[[0, *range(1, 2 * missed_in_men, 2)], "b_score"] = 0.1
    return rows


def findings(smartai, rows):
    """What the command prints, which the page must also show before anything is unfolded."""
    rows.to_csv("scores.csv", index=False)
    shown = smartai("bias-report", "--scores", "scores.csv", "--threshold", 0.5, "--out", "out").out
    lines = html.parse(Path("out/bias-report.html")).xpath("//section/ul[1]/li/text()")
    assert "\n".join(lines) in shown
    return " ".join(lines)


def test_a_gap_in_one_label_is_not_folded_away(smartai):
    said = findings(smartai, two_labels(18))
    assert "B: the data supports a gap: the false-negative rate is 56.7 points higher for Male than for Female" in said


def test_no_demographics_is_no_all_clear(smartai):
    said = findings(smartai, two_labels(18).drop(columns="sex"))
    assert "Nothing could be checked here" in said
    assert "Could not be checked by age; sex; race and ethnicity" in said


def test_few_cases_are_no_all_clear(smartai):
    said = findings(smartai, two_labels(1))
    assert "neither shows a gap nor rules one out" in said
    assert "Too few patients to find or rule out a gap in at least one rate for: Male" in said


def many_fair_cases():
    """Men and women alternate, so each sex has half of every cell."""
    sizes = [1800, 200, 400, 17_600]  # found, missed, falsely flagged and cleared
    return pd.DataFrame(
        {
            "sex": ["F", "M"] * 10_000,
            "a": np.repeat([1, 1, 0, 0], sizes),
            "a_score": np.repeat([0.9, 0.1, 0.9, 0.1], sizes),
        }
    )


def test_enough_cases_can_rule_a_gap_out(smartai):
    assert "Every comparison that could be made rules out a gap" in findings(smartai, many_fair_cases())


def test_a_group_that_often_has_no_score_is_no_all_clear(smartai):
    rows = many_fair_cases()
    rows.loc[1::4, "a_score"] = np.nan  # half of the men
    said = findings(smartai, rows)
    assert "Encounters more often have no score for: Male." in said
    assert "rules out a gap" not in said
