"""The section on who is in the cohort."""

from itertools import groupby
from operator import attrgetter

import numpy as np

from smartai.metrics.estimate import Estimate
from smartai.reports.number_format import WITHHELD, NumberFormat, p_value
from smartai.reports.page import Block, Folded, Section, Table, title_of
from smartai.reports.performance import overall
from smartai.schema import Array
from smartai.validation.cohort_tables import Characteristic, Quartiles, characteristics, has_unscreened, label_columns
from smartai.validation.evaluation import ALL, Metrics
from smartai.validation.scored import Scored

_WITH_CODES = {
    "flagged_with_code": "Flagged who have a code",
    "cases_with_code": "Cases who have a code",
    "coded_flagged": "Coded who are flagged",
}


def _patients(cell: Estimate | Quartiles) -> int:
    if isinstance(cell, Quartiles):
        return cell.rows
    return cell.rows.events if cell.rows else 0


def _cell(cell: Estimate | Quartiles, numbers: NumberFormat, with_share: bool) -> str:
    if isinstance(cell, Quartiles):
        if cell.rows < numbers.fewest:
            return WITHHELD
        return "{:g} ({:g} to {:g})".format(*np.round(cell[1:], 1 if numbers.exact else 0)) if cell.rows else ""
    count, share = numbers.count(_patients(cell)), numbers.share(cell)
    if with_share and _patients(cell) and isinstance(share, Estimate):
        return f"{count} ({share.value:.0%})"
    return count


def _rows_of_one_characteristic(levels: list[Characteristic], numbers: NumberFormat) -> list[list[str]]:
    # A row would say that someone is in it, which with the totals can settle a count of 1.
    levels = [level for level in levels if level.patients >= numbers.fewest]
    # Shares of a column that has a hidden count would invite subtraction.
    columns = zip(*(level.cells for level in levels), strict=True)
    with_shares = [min(map(_patients, column)) >= numbers.fewest for column in columns]
    rows: list[list[str]] = []
    for level in levels:
        name = f"{title_of(level.name)}: {level.level}" if level.level else title_of(level.name)
        cells = [_cell(cell, numbers, shown) for cell, shown in zip(level.cells, with_shares, strict=True)]
        # An exact p would pick out one table from those that fit the rounded counts.
        test = ["" if rows else p_value(level.p)] if numbers.exact else []
        rows.append([name, *cells, *test])
    return rows


def _table(scored: Scored, columns: dict[str, Array], numbers: NumberFormat, caption: str) -> list[Block]:
    columns = {name: mask for name, mask in columns.items() if mask.sum() >= max(numbers.fewest, 1)}
    if not columns:
        return []
    titles = ["", *map(title_of, columns)]
    rows = [["Encounters", *(numbers.count(mask.sum()) for mask in columns.values())]]
    if numbers.exact:
        titles.append("p")
        rows[0].append("")
    for _, levels in groupby(characteristics(scored, list(columns.values())), attrgetter("name")):
        rows += _rows_of_one_characteristic(list(levels), numbers)
    return [Table(titles, rows, caption)]


def _columns_already_told(scored: Scored) -> dict[str, Array]:
    """The counts that the tables of error rates round too. Rounded in any other grouping, they would narrow those."""
    cases = {f"{label} cases": scored.truth[:, i] == 1 for i, label in enumerate(scored.labels)}
    return cases | {"all labelled": scored.screened}


def _unscreened_blocks(scored: Scored, metrics: Metrics, numbers: NumberFormat) -> list[Block]:
    if not has_unscreened(scored) or (~scored.screened).sum() < numbers.fewest:
        return []
    rows = []
    for label in scored.outcomes():
        share = overall(metrics, label, "unscreened_flagged")
        rows.append([title_of(label), numbers.count(_patients(share)), numbers.rate(share, 3)])
    names = ["Label", "Would be flagged", "Share of the unscreened"]
    columns = {"screened": scored.screened, "unscreened": ~scored.screened}
    return [
        Table(names, rows, "Patients with no label, who were never screened"),
        Folded("Screened against unscreened patients", _table(scored, columns, numbers, "")),
    ]


def cohort_section(scored: Scored, metrics: Metrics, numbers: NumberFormat) -> Section:
    # Like every figure, the tables leave out encounters with no score. The top of the page counts those.
    scored = scored.take(np.flatnonzero(~np.isnan(scored.raw).all(axis=1)))
    key = "Cells hold a count and share, or a median and quartiles."
    if scored.strata is not None:
        key += " Counts are of sampled charts, and shares are weighted."
    if numbers.exact:
        columns = label_columns(scored)
        key += " Tests are chi-square and Kruskal-Wallis."
    else:
        columns = _columns_already_told(scored)
        key += " Shares come from the rounded counts, so they need not add up to 100%."
        key += f" A row or column of under {numbers.fewest} encounters, if there is one, is left out."
    blocks = [*_table(scored, columns, numbers, "Patients by label"), key]
    blocks += _unscreened_blocks(scored, metrics, numbers)
    rows = [
        [title_of(label), *(numbers.rate_and_counts(overall(metrics, label, name)) for name in _WITH_CODES)]
        for label in scored.outcomes()
        if (label, ALL, ALL, "coded_flagged") in metrics
    ]
    if rows:
        blocks.append(Table(["Label", *_WITH_CODES.values()], rows, "Agreement with ICD codes"))
    return Section("Cohort", blocks)
