"""No count of 1 to 10 can be worked out from the report: for each, other counts fit the page just as well."""

import base64
import re
from collections import Counter, defaultdict
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import html
from scipy.optimize import LinearConstraint, milp
from scipy.special import expit

from smartai import Settings
from smartai.metrics.design import Design
from smartai.metrics.estimate import Estimate, Rows
from smartai.metrics.rates import FN, FP, RATES, TN, TP, clopper_pearson, confusion
from smartai.metrics.resampling import Bootstrap
from smartai.reports.calibration import calibration_section
from smartai.reports.number_format import NumberFormat
from smartai.reports.page import Page
from smartai.reports.performance import performance_section
from smartai.reports.population import cohort_section
from smartai.reports.small_counts import TOLD, SmallCellSuppression
from smartai.reports.subgroups import bias_section
from smartai.validation.evaluation import audit_bias
from smartai.validation.score_files import of_scores

COARSE = SmallCellSuppression(11)
SEXES = ["Female", "Male"]
ERROR_DIGITS = {"fdr": 2, "fpr": 3, "for": 3, "fnr": 2}


def estimate_of(cells, name):
    above, below = RATES[name]
    events, total = sum(cells[cell] for cell in above), sum(cells[cell] for cell in below)
    rows = Rows(tuple(cells), tuple(above), tuple(cell for cell in below if cell not in above), False)
    return Estimate(events / total if total else np.nan, *clopper_pearson(events, total), rows=rows)


def misses_given_away(numbers):
    """The small counts of missed cases that are the only one to fit some printed rate and count of cases."""
    fitting = defaultdict(set)
    for missed, found in product(range(30), range(120)):
        printed = numbers.rate(estimate_of((found, 50, missed, 500), "fnr")), COARSE.count(found + missed)
        fitting[printed].add(missed)
    return {missed for some in fitting.values() if len(some) == 1 for missed in some if 1 <= missed <= 10}


def test_a_rate_gives_away_no_small_count_as_an_exact_one_does():
    assert misses_given_away(NumberFormat()) == set(range(1, 11))
    assert misses_given_away(COARSE) == set()


@given(st.tuples(*[st.integers(0, 40) | st.integers(0, 3000)] * 4), st.sampled_from(list(RATES)))
@settings(max_examples=1000)
def test_what_is_shown_holds_the_exact_interval_and_is_no_rate_of_a_small_count(cells, name):
    exact = estimate_of(cells, name)
    if shown := COARSE.share(exact):
        assert (shown.low or 0) <= exact.low + 1e-9
        assert (shown.high or 1) >= exact.high - 1e-9
    if isinstance(shown, Estimate):
        assert min(exact.rows.events, exact.rows.others) >= 11


def random_cohort(seed):
    random = np.random.default_rng(seed)
    size = random.integers(400, 3000)
    truth = random.random(size) < random.uniform(0.03, 0.15)
    columns = {
        "age": random.choice([30, 60], size),
        "sex": random.choice(SEXES, size, p=[0.7, 0.3]),
        "race": random.choice(["Black", "White", "Hispanic", "Asian", ""], size, p=[0.35, 0.4, 0.2, 0.04, 0.01]),
        "x": truth * 1,
        "x_score": expit(random.normal(np.where(truth, 1.2, -2.4))),
    }
    return pd.DataFrame(columns)


def report_of(rows, folder, *sections, **fairness):
    rows.to_csv(folder / "scores.csv", index=False)
    scored = of_scores(folder / "scores.csv", Settings(bootstrap=100, fairness=fairness), 0.5)
    bias, made = audit_bias(scored), []
    for section in sections:
        some = section(scored, bias if section is bias_section else bias.metrics, COARSE)
        made += some if isinstance(some, list) else [some]
    return html.parse(Page("", "", made).write(folder / "report.html"))


def table_rows(page, caption):
    rows = page.xpath(f"//table[caption='{caption}']/tbody/tr[td]")
    return [[cell.text_content() for cell in row] for row in rows]


def cells_by_group(table):
    """From patients by age, sex, race and cell, each group's four cells, in the order that the report lists them."""
    by_axis = [table.sum(axis=tuple({0, 1, 2} - {axis})) for axis in range(3)]
    return np.vstack([table.sum(axis=(0, 1, 2)), *by_axis])


def printed(table):
    """What the error table, the rates at the threshold and Table 1 say about these counts."""
    groups = cells_by_group(table).tolist()
    listed = [cells for cells in groups if sum(cells) >= COARSE.fewest]
    errors = [
        [COARSE.count(sum(cells)), COARSE.count(cells[TP] + cells[FN])]
        + [COARSE.rate(estimate_of(cells, name), digits) for name, digits in ERROR_DIGITS.items()]
        for cells in listed
    ]
    overall = [COARSE.rate(estimate_of(groups[0], name), 3) for name in RATES]
    table_one = [
        [COARSE.count(cells[TP] + cells[FN]), COARSE.count(sum(cells))]
        for cells in [groups[0], *groups[3:]]
        if sum(cells) >= COARSE.fewest
    ]
    return errors, overall, table_one


def patient_table(rows):
    race = rows.race.map({"Black": 0, "White": 1, "Hispanic": 2, "Asian": 3, "": 4})
    cell = np.select([(rows.x == 1) & (rows.x_score >= 0.5), rows.x_score >= 0.5, rows.x == 1], [TP, FP, FN], TN)
    table = np.zeros((2, 2, 5, 4), int)
    np.add.at(table, ((rows.age > 45) * 1, (rows.sex == "Male") * 1, race, cell), 1)
    return table


def small_counts(table):
    """Every count that a reader might want: each cell, and the cases, non-cases, alerts and encounters, by group."""
    sums = np.array([[1, 0, 1, 0], [0, 1, 0, 1], [1, 1, 0, 0], [1, 1, 1, 1]])
    cells = cells_by_group(table)
    return np.hstack([cells, cells @ sums.T])


def what_the_page_tells(table):
    """Limits on sums of the table's cells, within which `printed` should not change."""
    units = np.eye(table.size, dtype=int).reshape(-1, *table.shape)
    sums = np.column_stack([(cells_by_group(unit) @ TOLD.T).ravel() for unit in units])
    counts = sums @ table.ravel()
    hidden, nearest = counts < COARSE.fewest, 5 * np.round(counts / 5)
    return LinearConstraint(sums, np.where(hidden, 0, nearest - 2), np.where(hidden, COARSE.fewest - 1, nearest + 2))


def counts_that_fit_alone(table):
    """The small counts that are the same in every cohort which prints alike, by integer programming."""
    page, true, told = printed(table), small_counts(table).ravel(), what_the_page_tells(table)
    units = np.eye(table.size, dtype=int).reshape(-1, *table.shape)
    forms = np.column_stack([small_counts(unit).ravel() for unit in units])
    fixed = (true >= 1) & (true <= 10)
    for count, direction in product(np.flatnonzero(fixed), (1, -1)):
        if fixed[count]:
            solution = milp(direction * forms[count], constraints=told, integrality=1).x
            other = np.round(solution).astype(int).reshape(table.shape)
            if printed(other) == page:
                fixed &= small_counts(other).ravel() == true
    return true[fixed].tolist()


@pytest.mark.parametrize("seed", range(3))
def test_the_page_prints_what_the_enumeration_assumes(tmp_path, seed):
    rows = random_cohort(seed)
    page = report_of(rows, tmp_path, bias_section, cohort_section)
    errors, _, table_one = printed(patient_table(rows))
    assert [row[1:] for row in table_rows(page, "X")] == errors
    counted = [row for row in table_rows(page, "Patients by label") if not row[0].startswith("Age")]
    assert [[cell.partition(" (")[0] for cell in row[1:3]] for row in counted] == table_one
    for row in counted[1:]:
        for cell, total in zip(row[1:3], counted[0][1:3], strict=True):
            if found := re.fullmatch(r"([\d,]+) \((\d+)%\)", cell):
                count, total = (int(text.replace(",", "")) for text in (found[1], total))
                assert found[2] == f"{100 * count / total:.0f}"
    assert {len(row) for row in counted} == {3}  # no p


def test_no_small_count_is_the_only_one_that_fits_the_page():
    tables = [patient_table(random_cohort(seed)) for seed in range(40)]
    assert sum(((small_counts(table) >= 1) & (small_counts(table) <= 10)).sum() for table in tables) > 500
    assert [counts_that_fit_alone(table) for table in tables] == [[]] * len(tables)


def test_plots_draw_no_small_group(tmp_path):
    rows = pd.concat([random_cohort(seed) for seed in range(3)])
    page = report_of(rows, tmp_path, performance_section, calibration_section)
    bands = page.xpath("//details[starts-with(summary, 'Counts by decile')]//tr[td]")
    assert len(bands) > 1
    assert all(int(band[2].text) >= 15 for band in bands)
    plot = base64.b64decode(page.xpath("//section[h2='Calibration']//img/@src")[0].partition(",")[2]).decode()
    markers = Counter(re.findall(r'<use xlink:href="(#\w+)"[^>]*fill: #0b6ea8', plot))
    assert list(markers.values()) == [len(bands) + 1]  # and one in the legend
    _, true, false = COARSE.curve(rows.x.to_numpy() * 1.0, rows.x_score.to_numpy(), np.ones(len(rows)))
    assert np.diff(true, prepend=0).min() >= 10
    np.testing.assert_allclose(np.r_[true, false] / 5, np.round(np.r_[true, false] / 5))


def test_a_gap_on_small_counts_is_stated_in_words(tmp_path):
    rows = pd.DataFrame({"sex": ["F"] * 2000 + ["M"] * 500, "x": 0, "x_score": 0.1})
    rows.loc[:199, ["x", "x_score"]] = 1, 0.9
    rows.loc[2000:2011, "x"] = 1
    rows.loc[2000:2002, "x_score"] = 0.9
    said = report_of(rows, tmp_path, bias_section).xpath("//section/ul[1]/li/text()")
    assert (
        "X: the data supports a gap: the false-negative rate is higher for Male than for Female, though the counts "
        "are too small to show by how much." in said
    )


def test_a_column_that_may_name_people_is_numbered(tmp_path):
    rows = random_cohort(0)
    rows["attending"] = np.where(rows.index % 3, "Clinician Alpha", "Clinician Beta")
    rows["ward"] = np.where(rows.index % 2, "North", "South")
    rows.loc[rows.attending == "Clinician Beta", "x_score"] = 0.1
    by = ["attending", "sex+attending", "ward"]
    report_of(rows, tmp_path, bias_section, by=by, named_in_report=["Ward"])
    text = Path(tmp_path, "report.html").read_text()
    text += "".join(base64.b64decode(image).decode() for image in re.findall(r'base64,([^"]*)', text))
    assert "Clinician" not in text
    assert "higher for Attending 2 than for Attending 1" in text
    assert "North" in text


def test_no_verdict_fits_one_small_count_alone(tmp_path):
    def findings(false_alerts):
        rows = pd.DataFrame({"sex": ["F"] * 5000 + ["M"] * 20, "x": 0, "x_score": 0.1})
        rows.loc[:199, ["x", "x_score"]] = 1, 0.9
        rows.loc[200:229, "x_score"] = 0.9
        rows.loc[5000 : 4999 + false_alerts, "x_score"] = 0.9
        return tuple(report_of(rows, tmp_path, bias_section).xpath("//li/text()"))

    said = [findings(count) for count in range(4)]
    assert said[0] != said[3]
    assert min(Counter(said).values()) == 2


def test_returning_patients_do_not_show_whether_a_count_is_zero():
    def shown(false_alerts):
        truth, flags = np.zeros(120), (np.arange(120) < false_alerts) * 1.0
        return COARSE.share(confusion(truth, flags, Design(Bootstrap(np.arange(120) % 90, 10))).rate("fpr"))

    assert shown(0) == shown(1) == shown(2)


def test_table_one_lists_no_tiny_group(tmp_path):
    rows = random_cohort(0).query("race != ''")
    page = report_of(pd.concat([rows, rows.head(7).assign(race="", x=1)]), tmp_path, cohort_section)
    assert "Unknown" not in str(table_rows(page, "Patients by label"))
