"""Flags by month, and which occur together."""

from pathlib import Path

import numpy as np
import pandas as pd

from smartai.reports.figures import Canvas, colour
from smartai.reports.page import Block, Markup, Page, Section, Table, title_of
from smartai.schema import Array
from smartai.table_files import write_table


def _trend(monthly: pd.DataFrame, labels: list[str]) -> Markup:
    canvas, dated = Canvas(), monthly[monthly["month"] != "unknown"]
    with canvas.panels(len(labels), 2.2, "Flagged per 1,000 scored encounters, by month.", sharex=True) as axes:
        for number, (axis, label) in enumerate(zip(axes, labels, strict=True)):
            rates = 1000 * dated[label] / dated["encounters"]
            axis.plot(
                dated["month"].to_numpy("M8[M]"), rates, color=colour(number), lw=1.3, marker="." * (len(dated) < 30)
            )
            axis.set(title=title_of(label), ylim=(0, None))
            axis.tick_params(axis="x", labelrotation=45)
    return canvas.markup


def write_surveillance(folder: Path, scores: pd.DataFrame, labels: list[str], months: Array) -> Path:
    scored = (scores["status"] == "scored").to_numpy()
    flags = pd.DataFrame({label: scores[f"{label}_flag"][scored].astype(int) for label in labels})
    month = pd.Series(np.where(np.isnat(months), "unknown", months.astype(str))[scored], flags.index, name="month")
    monthly = flags.assign(encounters=1)[["encounters", *labels]].groupby(month).sum().reset_index()
    together = (flags.T @ flags).reset_index(names="label")
    write_table(folder / "by_month.csv", [monthly])
    write_table(folder / "co_occurrence.csv", [together])

    def table(frame: pd.DataFrame) -> Table:
        rows = [
            [title_of(name), *(f"{count:,}" for count in counts)] for name, *counts in frame.itertuples(index=False)
        ]
        return Table([title_of(name) for name in frame.columns], rows)

    trend: Block = (
        _trend(monthly, labels) if (month != "unknown").any() else "No times were given, so there is no plot."
    )
    sections = [Section("By month", [trend, table(monthly)]), Section("Flagged for both", [table(together)])]
    notice = "Counts are of encounters whose notes mention use, and are not hidden when small."
    return Page("Surveillance", f"{scored.sum():,} encounters", sections, [notice]).write(folder / "surveillance.html")
