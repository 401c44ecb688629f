"""The section on who is in the cohort."""

import numpy as np

from smartai.reports.page import HIDDEN, Block, Folded, Numbers, Section, Table, p_value, title_of
from smartai.reports.performance import overall
from smartai.schema import Array
from smartai.validation.cohort_tables import characteristics, label_columns
from smartai.validation.evaluation import ALL, Metrics
from smartai.validation.scored import Scored


def _cell(values: tuple[float, ...], numbers: Numbers) -> str:
    count, *figures = values
    if len(figures) == 1:
        return numbers.count(count) + ("" if numbers.hides(count) or not count else f" ({figures[0]:.0%})")
    return "" if not count else HIDDEN if numbers.hides(count) else "{:g} ({:g} to {:g})".format(*np.round(figures, 1))


def _table(scored: Scored, column: Array, names: list[str], numbers: Numbers, caption: str) -> Table:
    sizes = [(column == name).sum() for name in names]
    rows, band = [["Encounters", *map(numbers.count, sizes), ""]], ""
    for row in characteristics(scored, column, names):
        cells = [HIDDEN if numbers.hides(n) else _cell(cell, numbers) for cell, n in zip(row.cells, sizes, strict=True)]
        name = f"{title_of(row.name)}: {row.level}" if row.level else title_of(row.name)
        rows.append([name, *cells, p_value(row.p) if row.name != band else ""])
        band = row.name
    return Table(["", *map(title_of, names), "p"], rows, caption)


def cohort_section(scored: Scored, metrics: Metrics, numbers: Numbers) -> Section:
    blocks: list[Block] = [
        _table(scored, *label_columns(scored), numbers, "Patients by label"),
        "Cells hold a count and share, or a median and quartiles. Tests are chi-square and Kruskal-Wallis.",
    ]
    if unscored := int(np.isnan(scored.raw).all(axis=1).sum()):
        blocks.append(
            f"{numbers.count(unscored)} encounters had no text to score, and are in no figure of performance."
        )
    if not scored.screened.all():
        rows = []
        for label in scored.outcomes():
            share = overall(metrics, label, "unscreened_flagged")
            rows.append([title_of(label), numbers.count(share.numerator), numbers.estimate(share, 3, share.numerator)])
        column = np.where(scored.screened, "screened", "unscreened")
        blocks += [
            Table(
                ["Label", "Would be flagged", "Share of the unscreened"],
                rows,
                "Patients with no label, who were never screened",
            ),
            Folded(
                "Screened against unscreened patients",
                [_table(scored, column, ["screened", "unscreened"], numbers, "")],
            ),
        ]
    shown = {
        "flagged_with_code": "Flagged who have a code",
        "cases_with_code": "Cases who have a code",
        "coded_flagged": "Coded who are flagged",
    }
    rows = [
        [title_of(label), *(numbers.rate(overall(metrics, label, name)) for name in shown)]
        for label in scored.outcomes()
        if (label, ALL, ALL, "coded_flagged") in metrics
    ]
    return Section(
        "Cohort",
        blocks + ([Table(["Label", *shown.values()], rows, "Agreement with ICD codes")] if rows else []),
    )
