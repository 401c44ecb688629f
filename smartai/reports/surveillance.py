"""Flags by month, and which occur together."""

from itertools import chain, count
from pathlib import Path

import numpy as np
import pandas as pd

from smartai.reports.figures import Canvas, colour
from smartai.reports.page import Block, Markup, Page, Section, Table, title_of
from smartai.schema import Array
from smartai.support.table_files import write_table

_MOST_DATES = 5
_MOST_MONTHS_WITH_DOTS = 30


def _dates_to_label(months: pd.PeriodIndex) -> pd.PeriodIndex:
    """A few months at a round interval: every month, every quarter, every January and so on."""
    for step in chain((1, 2, 3, 6), count(12, 12)):
        dates = months[(12 * months.year + months.month - 1) % step == 0]
        if len(dates) <= _MOST_DATES:
            break
    return dates


def _trend(monthly: pd.DataFrame, labels: list[str]) -> Markup:
    dated = monthly[monthly["month"] != "unknown"]
    counts = dated.set_index(pd.PeriodIndex(dated["month"], freq="M"))
    months = pd.period_range(counts.index.min(), counts.index.max())
    # A month with no encounters gets NaN, which breaks the line.
    counts = counts.reindex(months)
    measured = counts["encounters"].notna()
    # A month between two gaps has no line, so it always needs a dot.
    alone = measured & ~measured.shift(1, fill_value=False) & ~measured.shift(-1, fill_value=False)
    dotted = measured if len(months) <= _MOST_MONTHS_WITH_DOTS else alone
    dates = _dates_to_label(months)

    canvas = Canvas()
    caption = "Flagged per 1,000 scored encounters, by month. A month with no encounters is left blank."
    with canvas.panels(len(labels), 2.2, caption) as axes:
        for number, (axis, label) in enumerate(zip(axes, labels, strict=True)):
            rates = 1000 * counts[label] / counts["encounters"]
            axis.plot(rates.to_numpy(), color=colour(number), lw=1.3, marker=".", markevery=list(dotted), clip_on=False)
            axis.set(title=title_of(label), xlim=(-0.5, len(months) - 0.5), ylim=(0, max(1, 1.05 * rates.max())))
            axis.set_xticks(months.get_indexer(dates), dates.astype(str), rotation=30, ha="right")
    return canvas.markup


def _counts_table(counts: pd.DataFrame) -> Table:
    """The first column names each row."""
    rows = [[title_of(name), *(f"{number:,}" for number in rest)] for name, *rest in counts.itertuples(index=False)]
    return Table([title_of(name) for name in counts.columns], rows)


def write_surveillance(folder: Path, scores: pd.DataFrame, labels: list[str], months: Array, model: str = "") -> Path:
    """`model` is a sentence that names the model."""
    is_scored = (scores["status"] == "scored").to_numpy()
    flags = pd.DataFrame({label: scores[f"{label}_flag"][is_scored].astype(int) for label in labels})
    month_names = np.where(np.isnat(months), "unknown", months.astype(str))
    month = pd.Series(month_names[is_scored], flags.index, name="month")
    monthly = flags.assign(encounters=1)[["encounters", *labels]].groupby(month).sum().reset_index()
    together = (flags.T @ flags).reset_index(names="label")
    write_table(folder / "by_month.csv", [monthly])
    write_table(folder / "co_occurrence.csv", [together])

    trend: Block = "No times were given, so there is no plot."
    if (month != "unknown").any():
        trend = _trend(monthly, labels)
    page = Page(
        title="Surveillance",
        subtitle=f"{is_scored.sum():,} encounters",
        sections=[
            Section("By month", [trend, _counts_table(monthly)]),
            Section("Flagged for both", [_counts_table(together)]),
        ],
        notices=["Counts are of encounters whose notes mention use, and are not hidden when small."],
        describes=model,
    )
    return page.write(folder / "surveillance.html")
