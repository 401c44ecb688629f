"""No count of 1 to 10 can be worked out from the report: for each, other counts fit the page just as well."""

import base64
import re
from collections import Counter, defaultdict
from itertools import product
from typing import NamedTuple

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
from smartai.reports.figures import COLOURS
from smartai.reports.number_format import NumberFormat, highest, lowest
from smartai.reports.page import Page
from smartai.reports.performance import performance_section
from smartai.reports.population import cohort_section
from smartai.reports.small_counts import PUBLISHED_FROM_CELLS, SmallCellSuppression
from smartai.reports.subgroups import bias_section
from smartai.validation.evaluation import audit_bias
from smartai.validation.score_files import ScoreTables, of_scores

SUPPRESSED = SmallCellSuppression(11)
SMALL = range(1, 11)
RACES = ["Black", "White", "Hispanic", "Asian", ""]
ERROR_DIGITS = {"fdr": 2, "fpr": 3, "for": 3, "fnr": 2}


# One rate.


def estimate_of(cells, name):
    numerator, denominator = RATES[name]
    rest = tuple(cell for cell in denominator if cell not in numerator)
    rows = Rows(cells=tuple(cells), event_cells=tuple(numerator), other_cells=rest, weighted=False)
    total = rows.events + rows.others
    low, high = clopper_pearson(rows.events, total)
    return Estimate(rows.events / total if total else np.nan, low, high, rows=rows)


def misses_given_away(numbers):
    """Find the small counts of missed cases that are the only one to fit some printed rate and count of cases."""
    fitting = defaultdict(set)
    for missed, found in product(range(30), range(120)):
        rate = numbers.rate(estimate_of((found, 50, missed, 500), "fnr"))
        cases = SUPPRESSED.count(found + missed)
        fitting[rate, cases].add(missed)
    given_away = {counts.pop() for counts in fitting.values() if len(counts) == 1}
    return given_away & set(SMALL)


def test_an_exact_rate_gives_away_every_small_count():
    assert misses_given_away(NumberFormat()) == set(SMALL)


def test_a_suppressed_rate_gives_away_no_small_count():
    assert misses_given_away(SUPPRESSED) == set()


ANY_COUNT = st.integers(0, 40) | st.integers(0, 3000)
ANY_RATE = st.builds(estimate_of, st.tuples(ANY_COUNT, ANY_COUNT, ANY_COUNT, ANY_COUNT), st.sampled_from(list(RATES)))


@given(ANY_RATE)
@settings(max_examples=1000)
def test_what_is_shown_holds_the_exact_interval(exact):
    shown = SUPPRESSED.share(exact)
    if shown is not None:
        assert lowest(shown) <= exact.low + 1e-9
        assert highest(shown) >= exact.high - 1e-9


@given(ANY_RATE)
@settings(max_examples=1000)
def test_no_rate_of_a_small_count_is_given_a_value(exact):
    if isinstance(SUPPRESSED.share(exact), Estimate):
        assert min(exact.rows.events, exact.rows.others) >= 11


def test_returning_patients_do_not_show_whether_a_count_is_zero():
    def shown(false_alerts):
        truth = np.zeros(120)
        flags = (np.arange(120) < false_alerts).astype(float)
        patients = np.arange(120) % 90
        return SUPPRESSED.share(confusion(truth, flags, Design(Bootstrap(patients, 10))).rate("fpr"))

    assert shown(0) == shown(1) == shown(2)


# Pages, made from a table of scores.


def random_cohort(seed):
    random = np.random.default_rng(seed)
    size = random.integers(400, 3000)
    truth = random.random(size) < random.uniform(0.03, 0.15)
    columns = {
        "age": random.choice([30, 60], size),
        "sex": random.choice(["Female", "Male"], size, p=[0.7, 0.3]),
        "race": random.choice(RACES, size, p=[0.35, 0.4, 0.2, 0.04, 0.01]),
        "x": truth.astype(int),
        "x_score": expit(random.normal(np.where(truth, 1.2, -2.4))),
    }
    return pd.DataFrame(columns)


def audited(rows, folder, **fairness):
    rows.to_csv(folder / "scores.csv", index=False)
    settings = Settings(bootstrap=100, fairness=fairness)
    scored = of_scores(ScoreTables(folder / "scores.csv", None, settings.reading), settings.validation, 0.5)
    return scored, audit_bias(scored)


def page_of(sections, folder):
    return html.parse(Page("", "", sections).write(folder / "report.html"))


def subgroups_page(rows, folder, **fairness):
    scored, bias = audited(rows, folder, **fairness)
    return page_of([bias_section(scored, bias, SUPPRESSED)], folder)


def table_rows(page, caption):
    rows = page.xpath(f"//table[caption='{caption}']/tbody/tr[td]")
    return [[cell.text_content() for cell in row] for row in rows]


def svg_of(image_source):
    return base64.b64decode(image_source.split(",")[1]).decode()


# A search of every cohort that prints alike. A `table` counts patients by age, sex, race and cell.


def patient_table(rows):
    is_older = (rows.age > 45).astype(int)
    is_male = (rows.sex == "Male").astype(int)
    race = rows.race.map(RACES.index)
    is_case = rows.x == 1
    flagged = rows.x_score >= 0.5
    cell = np.select([is_case & flagged, flagged, is_case], [TP, FP, FN], TN)
    table = np.zeros((2, 2, len(RACES), 4), int)
    np.add.at(table, (is_older, is_male, race, cell), 1)
    return table


def cells_by_group(table):
    """Give each group's four cells, in the order that the report lists them."""
    everyone = table.sum(axis=(0, 1, 2))
    by_age = table.sum(axis=(1, 2))
    by_sex = table.sum(axis=(0, 2))
    by_race = table.sum(axis=(0, 1))
    return np.vstack([everyone, by_age, by_sex, by_race])


class Printed(NamedTuple):
    error_table: list
    rates_at_threshold: list
    table_one: list


def printed(table):
    """Work out what the page says about these counts."""
    groups = cells_by_group(table).tolist()
    everyone, _younger, _older, *by_sex_and_race = groups
    error_table = []
    for cells in groups:
        if sum(cells) >= SUPPRESSED.fewest:
            rates = [SUPPRESSED.rate(estimate_of(cells, name), digits) for name, digits in ERROR_DIGITS.items()]
            error_table.append([SUPPRESSED.count(sum(cells)), SUPPRESSED.count(cells[TP] + cells[FN]), *rates])
    table_one = [
        [SUPPRESSED.count(cells[TP] + cells[FN]), SUPPRESSED.count(sum(cells))]
        for cells in [everyone, *by_sex_and_race]
        if sum(cells) >= SUPPRESSED.fewest
    ]
    rates_at_threshold = [SUPPRESSED.rate(estimate_of(everyone, name), 3) for name in RATES]
    return Printed(error_table, rates_at_threshold, table_one)


def wanted_counts(table):
    """List every count that a reader might want: each cell, and each group's cases, non-cases, alerts and size."""
    sums = np.array([[1, 0, 1, 0], [0, 1, 0, 1], [1, 1, 0, 0], [1, 1, 1, 1]])
    cells = cells_by_group(table)
    return np.hstack([cells, cells @ sums.T]).ravel()


def published_counts(table):
    return (cells_by_group(table) @ PUBLISHED_FROM_CELLS.T).ravel()


def as_matrix(counts_of, shape):
    """Give the matrix that does to a flattened table what the linear function `counts_of` does to the table."""
    one_patient_tables = np.eye(np.prod(shape), dtype=int).reshape(-1, *shape)
    return np.column_stack([counts_of(table) for table in one_patient_tables])


def what_the_page_tells(table):
    """Give limits on sums of the table's cells, within which `printed` should not change."""
    counts = published_counts(table)
    hidden = counts < SUPPRESSED.fewest
    nearest = 5 * np.round(counts / 5)
    least = np.where(hidden, 0, nearest - 2)
    most = np.where(hidden, SUPPRESSED.fewest - 1, nearest + 2)
    return LinearConstraint(as_matrix(published_counts, table.shape), least, most)


def counts_that_fit_alone(table):
    """Find the small counts that are the same in every cohort which prints alike, by integer programming."""
    page = printed(table)
    limits = what_the_page_tells(table)
    true_counts = wanted_counts(table)
    objectives = as_matrix(wanted_counts, table.shape)
    never_differed = np.isin(true_counts, SMALL)
    for position, direction in product(np.flatnonzero(never_differed), (1, -1)):
        if never_differed[position]:
            solution = milp(direction * objectives[position], constraints=limits, integrality=1).x
            other_table = np.round(solution).astype(int).reshape(table.shape)
            if printed(other_table) == page:
                never_differed &= wanted_counts(other_table) == true_counts
    return true_counts[never_differed].tolist()


def test_no_small_count_is_the_only_one_that_fits_the_page():
    tables = [patient_table(random_cohort(seed)) for seed in range(40)]
    small_counts_tried = sum(np.isin(wanted_counts(table), SMALL).sum() for table in tables)
    assert small_counts_tried > 500
    for table in tables:
        assert counts_that_fit_alone(table) == []


class Tables(NamedTuple):
    errors: list
    table_one: list
    assumed: Printed


@pytest.fixture(scope="module", params=range(3))
def tables(request, tmp_path_factory):
    """These are the rows of a real page, and what the search takes them to be."""
    folder = tmp_path_factory.mktemp("tables")
    rows = random_cohort(request.param)
    scored, bias = audited(rows, folder)
    page = page_of([bias_section(scored, bias, SUPPRESSED), cohort_section(scored, bias.metrics, SUPPRESSED)], folder)
    counted = [row for row in table_rows(page, "Patients by label") if not row[0].startswith("Age")]
    return Tables(errors=table_rows(page, "X"), table_one=counted, assumed=printed(patient_table(rows)))


def test_the_error_table_prints_what_the_search_assumes(tables):
    assert [cells for _group, *cells in tables.errors] == tables.assumed.error_table


def test_table_one_prints_the_counts_that_the_search_assumes(tables):
    counts = [[cases.split(" (")[0], labelled.split(" (")[0]] for _name, cases, labelled in tables.table_one]
    assert counts == tables.assumed.table_one


def test_table_ones_shares_come_from_the_rounded_counts(tables):
    def number(text):
        return int(text.replace(",", ""))

    totals, *levels = [cells for _name, *cells in tables.table_one]
    for cells in levels:
        for cell, total in zip(cells, totals, strict=True):
            if found := re.fullmatch(r"(?P<count>[\d,]+) \((?P<percent>\d+)%\)", cell):
                assert found["percent"] == f"{100 * number(found['count']) / number(total):.0f}"


def test_table_one_has_no_column_for_p(tables):
    assert {len(row) for row in tables.table_one} == {3}


def test_table_one_lists_no_tiny_group(tmp_path):
    known_race = random_cohort(0).query("race != ''")
    seven_unknown = known_race.head(7).assign(race="", x=1)
    scored, bias = audited(pd.concat([known_race, seven_unknown]), tmp_path)
    page = page_of([cohort_section(scored, bias.metrics, SUPPRESSED)], tmp_path)
    assert "Unknown" not in str(table_rows(page, "Patients by label"))


# Plots.


@pytest.fixture(scope="module")
def large_cohort():
    return pd.concat([random_cohort(seed) for seed in range(3)])


@pytest.fixture(scope="module")
def plots_page(large_cohort, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plots")
    scored, bias = audited(large_cohort, folder)
    performance = performance_section(scored, bias.metrics, SUPPRESSED)
    return page_of([performance, *calibration_section(scored, bias.metrics, SUPPRESSED)], folder)


def cases_by_band(page):
    cells = page.xpath("//details[starts-with(summary, 'Counts by decile')]//tr[td]/*[3]")
    return [int(cell.text) for cell in cells]


def test_no_band_of_risk_has_few_cases(plots_page):
    cases = cases_by_band(plots_page)
    assert len(cases) > 1
    assert min(cases) >= 15


def test_the_calibration_plot_draws_only_the_listed_bands(plots_page):
    (source,) = plots_page.xpath("//section[h2='Calibration']//img/@src")
    markers = Counter(re.findall(rf'<use xlink:href="(#\w+)"[^>]*fill: {COLOURS[0]}', svg_of(source)))
    assert list(markers.values()) == [len(cases_by_band(plots_page)) + 1]  # and one in the legend


@pytest.fixture(scope="module")
def suppressed_curve(large_cohort):
    truth = large_cohort.x.to_numpy(float)
    return SUPPRESSED.curve(truth, large_cohort.x_score.to_numpy(), np.ones(len(truth)))


def test_no_step_of_a_curve_is_a_few_cases(suppressed_curve):
    assert np.diff(suppressed_curve.true_positives, prepend=0).min() >= 10


def test_a_curve_is_drawn_from_rounded_counts(suppressed_curve):
    counts = np.concatenate([suppressed_curve.true_positives, suppressed_curve.false_positives])
    np.testing.assert_allclose(counts / 5, np.round(counts / 5))


# Findings and the names of groups.


def women_then_men(women, men):
    """The first 200 women are cases, and are flagged. Nobody else is either."""
    rows = pd.DataFrame({"sex": ["F"] * women + ["M"] * men, "x": 0, "x_score": 0.1})
    rows.loc[:199, ["x", "x_score"]] = 1, 0.9
    return rows


def test_a_gap_on_small_counts_is_stated_in_words(tmp_path):
    rows = women_then_men(women=2000, men=500)
    rows.loc[2000:2011, "x"] = 1
    rows.loc[2000:2002, "x_score"] = 0.9
    said = subgroups_page(rows, tmp_path).xpath("//section/ul[1]/li/text()")
    assert (
        "X: the data supports a gap: the false-negative rate is higher for Male than for Female, though the counts "
        "are too small to show by how much." in said
    )


def test_no_verdict_fits_one_small_count_alone(tmp_path):
    def findings(false_alerts_in_men):
        rows = women_then_men(women=5000, men=20)
        rows.loc[200:229, "x_score"] = 0.9
        rows.loc[5000 : 4999 + false_alerts_in_men, "x_score"] = 0.9
        return tuple(subgroups_page(rows, tmp_path).xpath("//li/text()"))

    said = [findings(count) for count in range(4)]
    assert said[0] != said[3]
    assert min(Counter(said).values()) == 2


@pytest.fixture(scope="module")
def text_by_attending_and_ward(tmp_path_factory):
    """This is all the text of a page, with that of its plots. The site allows wards to be named."""
    folder = tmp_path_factory.mktemp("names")
    rows = random_cohort(0)
    rows["attending"] = np.where(rows.index % 3, "Clinician Alpha", "Clinician Beta")
    rows["ward"] = np.where(rows.index % 2, "North", "South")
    rows.loc[rows.attending == "Clinician Beta", "x_score"] = 0.1
    page = subgroups_page(rows, folder, by=["attending", "sex+attending", "ward"], named_in_report=["Ward"])
    plots = [svg_of(source) for source in page.xpath("//img/@src")]
    return (folder / "report.html").read_text() + "".join(plots)


def test_a_column_that_may_name_people_is_numbered(text_by_attending_and_ward):
    assert "Clinician" not in text_by_attending_and_ward
    assert "higher for Attending 2 than for Attending 1" in text_by_attending_and_ward


def test_a_column_that_the_site_allows_keeps_its_names(text_by_attending_and_ward):
    assert "North" in text_by_attending_and_ward
