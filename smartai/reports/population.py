"""The section on who is in the cohort."""

from itertools import groupby

import numpy as np

from smartai.metrics.estimate import Estimate
from smartai.reports.lookups import has_metric, overall
from smartai.reports.number_format import WITHHELD, NumberFormat, p_value
from smartai.reports.page import Block, Folded, Section, Table, title_of
from smartai.schema import Array
from smartai.validation.cohort_tables import Characteristic, Quartiles, characteristics, has_unscreened, label_columns
from smartai.validation.evaluation import Metrics
from smartai.validation.scored import Scored

_AGREEMENT_WITH_CODES = {
    "flagged_with_code": "Flagged who have a code",
    "cases_with_code": "Cases who have a code",
    "coded_flagged": "Coded who are flagged",
}


def _patients(cell: Estimate | Quartiles) -> int:
    if isinstance(cell, Quartiles):
        return cell.rows
    return cell.rows.events if cell.rows else 0


def _quartiles_text(quartiles: Quartiles, numbers: NumberFormat) -> str:
    if quartiles.rows < numbers.fewest:
        return WITHHELD
    if not quartiles.rows:
        return ""
    median, first, third = np.round([quartiles.median, quartiles.first, quartiles.third], numbers.quartile_digits)
    return f"{median:g} ({first:g} to {third:g})"


def _cell_text(cell: Estimate | Quartiles, numbers: NumberFormat, with_share: bool) -> str:
    if isinstance(cell, Quartiles):
        return _quartiles_text(cell, numbers)
    patients = _patients(cell)
    share = numbers.share(cell)
    if with_share and patients > 0 and isinstance(share, Estimate):
        return f"{numbers.count(patients)} ({share.value:.0%})"
    return numbers.count(patients)


def _rows_of_one_characteristic(levels: list[Characteristic], numbers: NumberFormat) -> list[list[str]]:
    # A row would say that someone is in it, which with the totals can settle a count of 1.
    levels = [level for level in levels if level.patients >= numbers.fewest]
    # Shares of a column that has a hidden count would invite subtraction.
    columns = zip(*(level.cells for level in levels), strict=True)
    with_shares = [min(map(_patients, column)) >= numbers.fewest for column in columns]
    rows = []
    for number, level in enumerate(levels):
        name = title_of(level.name)
        row = [f"{name}: {level.level}" if level.level else name]
        for cell, with_share in zip(level.cells, with_shares, strict=True):
            row.append(_cell_text(cell, numbers, with_share))
        # An exact p would pick out one table from those that fit the rounded counts.
        if numbers.exact:
            row.append(p_value(level.p) if number == 0 else "")
        rows.append(row)
    return rows


def _characteristics_table(
    scored: Scored, columns: dict[str, Array], numbers: NumberFormat, caption: str = ""
) -> list[Block]:
    """`columns` has the mask of each column's rows. With no column large enough to show, there is no table."""
    columns = {name: mask for name, mask in columns.items() if mask.sum() >= max(numbers.fewest, 1)}
    if not columns:
        return []
    masks = list(columns.values())
    titles = ["", *map(title_of, columns)]
    totals = ["Encounters", *(numbers.count(mask.sum()) for mask in masks)]
    if numbers.exact:
        titles.append("p")
        totals.append("")
    rows = [totals]
    for _, levels in groupby(characteristics(scored, masks), key=lambda level: level.name):
        rows += _rows_of_one_characteristic(list(levels), numbers)
    return [Table(titles, rows, caption)]


def _columns_published_elsewhere(scored: Scored) -> dict[str, Array]:
    """The tables of error rates round these counts too. Rounded in any other grouping, they would narrow those."""
    columns = {f"{label} cases": scored.truth[:, column] == 1 for column, label in enumerate(scored.labels)}
    columns["all labelled"] = scored.screened
    return columns


def _patients_by_label(scored: Scored, numbers: NumberFormat) -> list[Block]:
    key = "Cells hold a count and share, or a median and quartiles."
    if scored.strata is not None:
        key += " Counts are of sampled charts, and shares are weighted."
    if numbers.exact:
        columns = label_columns(scored)
        key += " Tests are chi-square and Kruskal-Wallis."
    else:
        columns = _columns_published_elsewhere(scored)
        key += " Shares come from the rounded counts, so they need not add up to 100%."
        key += f" A row or column of under {numbers.fewest} encounters, if there is one, is left out."
    return [*_characteristics_table(scored, columns, numbers, "Patients by label"), key]


def _unscreened_patients(scored: Scored, metrics: Metrics, numbers: NumberFormat) -> list[Block]:
    unscreened = ~scored.screened
    if not has_unscreened(scored) or unscreened.sum() < numbers.fewest:
        return []
    rows = []
    for label in scored.outcomes():
        flagged = overall(metrics, label, "unscreened_flagged")
        rows.append([title_of(label), numbers.count(_patients(flagged)), numbers.rate(flagged, digits=3)])
    titles = ["Label", "Would be flagged", "Share of the unscreened"]
    columns = {"screened": scored.screened, "unscreened": unscreened}
    return [
        Table(titles, rows, "Patients with no label, who were never screened"),
        Folded("Screened against unscreened patients", _characteristics_table(scored, columns, numbers)),
    ]


def _agreement_with_codes(scored: Scored, metrics: Metrics, numbers: NumberFormat) -> list[Block]:
    rows = []
    for label in scored.outcomes():
        if has_metric(metrics, label, "coded_flagged"):
            rates = [numbers.rate_and_counts(overall(metrics, label, name)) for name in _AGREEMENT_WITH_CODES]
            rows.append([title_of(label), *rates])
    if not rows:
        return []
    return [Table(["Label", *_AGREEMENT_WITH_CODES.values()], rows, "Agreement with ICD codes")]


def cohort_section(scored: Scored, metrics: Metrics, numbers: NumberFormat) -> Section:
    # Like every figure, the tables leave out encounters with no score. The top of the page counts those.
    has_score = ~np.isnan(scored.raw).all(axis=1)
    scored = scored.take(np.flatnonzero(has_score))
    blocks = [
        *_patients_by_label(scored, numbers),
        *_unscreened_patients(scored, metrics, numbers),
        *_agreement_with_codes(scored, metrics, numbers),
    ]
    return Section("Cohort", blocks)
