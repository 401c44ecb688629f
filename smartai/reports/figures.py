"""Plots, as SVG images inside the page."""

import base64
import io
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from html import escape
from typing import NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from smartai.calibration.statistics import RiskBand
from smartai.metrics.estimate import UNDEFINED, Estimate
from smartai.reports.number_format import Limits, Shown, highest, lowest
from smartai.reports.page import Markup, title_of

COLOURS = (
    "#0b6ea8",
    "#d1600f",
    "#1b8a62",
    "#a34f8c",
    "#6b6b1e",
    "#56b4e9",
    "#c23b3b",
    "#5b4bb7",
    "#444444",
    "#b8860b",
)
GREY = "#8b95a1"
# The hues that a highlighted note gives to what raises a score and what lowers it.
_RAISES = COLOURS[1]
_LOWERS = COLOURS[0]

_PAGE_INCHES = 11.6
_WIDEST_PANEL_INCHES = 5.8
_MOST_PANELS_ACROSS = 4
_RISK_TICKS = (0, 0.01, 0.05, 0.1, 0.2, 0.4, 0.7, 1)
_LONGEST_BAR_NAME = 37
_STYLE = mpl.RcParams(
    {
        "font.size": 9,
        "font.family": "sans-serif",
        "font.sans-serif": ["Helvetica", "Arial", "DejaVu Sans"],
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.edgecolor": GREY,
        "axes.titlesize": 10,
        "axes.titleweight": "bold",
        "axes.titlelocation": "left",
        "axes.grid": True,
        "axes.axisbelow": True,
        "grid.color": "#e9edf1",
        "legend.frameon": False,
        "legend.fontsize": 8,
        "svg.fonttype": "none",
        "svg.hashsalt": "smartai",
        "text.parse_math": False,
    }
)


class Canvas:
    """Panels to draw on. After the block, `markup` is the figure."""

    markup: Markup

    @contextmanager
    def panels(self, count: int, height: float, caption: str, sharey: bool = False) -> Iterator[list[Axes]]:
        """`height` is that of a row of panels, in inches."""
        across = min(count, _MOST_PANELS_ACROSS)
        down = math.ceil(count / across)
        width = min(_PAGE_INCHES, _WIDEST_PANEL_INCHES * across)
        with mpl.rc_context(_STYLE):
            figure = Figure(figsize=(width, height * down), layout="constrained")
            axes = list(figure.subplots(down, across, squeeze=False, sharey=sharey).flat)
            for unused in axes[count:]:
                unused.remove()
            yield axes[:count]
            image = io.BytesIO()
            figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
        source = "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
        self.markup = Markup(f'<img alt="{escape(caption)}" src="{source}">', caption)


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


class CalibrationLine(NamedTuple):
    """A line is `grey` if it is there only for comparison."""

    title: str
    bands: Sequence[RiskBand]
    grey: bool


def _draw_calibration_line(axis: Axes, line: CalibrationLine, line_colour: str) -> None:
    predicted = np.array([band.predicted for band in line.bands])
    observed = np.array([band.observed.value for band in line.bands])
    low = np.array([band.observed.low for band in line.bands])
    high = np.array([band.observed.high for band in line.bands])
    errors = np.maximum([observed - low, high - observed], 0)
    axis.errorbar(predicted, observed, errors, fmt="o-", ms=4, lw=1, color=line_colour, label=line.title, clip_on=False)


def _highest_risk(lines: Sequence[CalibrationLine]) -> float:
    risks = []
    for line in lines:
        risks += [max(band.observed.high, band.predicted) for band in line.bands]
    return max(risks, default=1)


def _use_square_root_axes(axis: Axes, top: float) -> None:
    root_and_inverse = (lambda risk: np.sqrt(np.abs(risk)), np.square)
    axis.set_xscale("function", functions=root_and_inverse)
    axis.set_yscale("function", functions=root_and_inverse)
    ticks = [tick for tick in _RISK_TICKS if tick <= top]
    tick_labels = [f"{tick:g}" for tick in ticks]
    axis.set_xticks(ticks, tick_labels)
    axis.set_yticks(ticks, tick_labels)
    axis.set(xlim=(0, top), ylim=(0, top))


def calibration(lines_by_label: Mapping[str, Sequence[CalibrationLine]]) -> Markup:
    canvas = Canvas()
    caption = "Observed against predicted risk, with 95% intervals, on square-root axes."
    with canvas.panels(len(lines_by_label), height=3.3, caption=caption) as axes:
        for number, (label, lines) in enumerate(lines_by_label.items()):
            axis = axes[number]
            for line in lines:
                _draw_calibration_line(axis, line, GREY if line.grey else colour(number))
            top = 1.1 * _highest_risk(lines)
            axis.plot([0, top], [0, top], color=GREY, lw=0.8, ls="--")
            _use_square_root_axes(axis, top)
            axis.set(title=title_of(label), xlabel="Predicted", ylabel="Observed")
            axis.legend(loc="lower right")
    return canvas.markup


def _draw_forest_panel(axis: Axes, rates: Sequence[Shown]) -> None:
    for row, rate in enumerate(rates):
        if isinstance(rate, Limits):
            axis.hlines(row, lowest(rate), highest(rate), color=GREY, lw=1.4, ls=":")
    # Nothing is drawn for an undefined estimate, so it keeps the row of a rate that has no value.
    estimates = [rate if isinstance(rate, Estimate) else UNDEFINED for rate in rates]
    values = [estimate.value for estimate in estimates]
    lows = [estimate.low for estimate in estimates]
    highs = [estimate.high for estimate in estimates]
    rows = range(len(rates))
    axis.hlines(rows, lows, highs, color=COLOURS[0], lw=1.4)
    axis.plot(values, rows, "o", ms=4.5, color=COLOURS[0])
    axis.axvline(values[0], color=GREY, lw=0.8, ls="--")
    axis.locator_params(axis="x", nbins=4)


def forest(names: Sequence[str], panels: Mapping[str, Sequence[Shown]], caption: str) -> Markup:
    """The first row is the whole cohort, whose value is also drawn as a line."""
    canvas = Canvas()
    with canvas.panels(len(panels), height=0.7 + 0.24 * len(names), caption=caption, sharey=True) as axes:
        for axis, (title, rates) in zip(axes, panels.items(), strict=True):
            _draw_forest_panel(axis, rates)
            axis.set_title(title)
        axes[0].set_yticks(range(len(names)), names)
        axes[0].set_ylim(len(names) - 0.4, -0.6)
    return canvas.markup


class Bars(NamedTuple):
    names: Sequence[str]
    values: Sequence[float]


def signed(weight: float) -> str:
    return f"{weight:+.3f}"


def _shortened(name: str) -> str:
    if len(name) <= _LONGEST_BAR_NAME:
        return name
    return f"{name[:22]}…{name[-14:]}"


def _draw_bars(axis: Axes, panel: Bars, with_values: bool) -> None:
    rows = range(len(panel.names))
    colours = [_RAISES if value > 0 else _LOWERS for value in panel.values]
    drawn = axis.barh(rows, panel.values, color=colours)
    if with_values:
        axis.bar_label(drawn, [signed(value) for value in panel.values], padding=3, fontsize=8)
        axis.use_sticky_edges = False
        axis.margins(x=0.2)
    axis.set_yticks(rows, [_shortened(name) for name in panel.names], fontsize=8)
    axis.grid(axis="y", visible=False)
    axis.locator_params(axis="x", nbins=3)


def bars(panels: Mapping[str, Bars], axis_title: str, caption: str, with_values: bool = False) -> Markup:
    """Draw a bar chart for each label."""
    canvas = Canvas()
    rows = max(len(panel.names) for panel in panels.values())
    with canvas.panels(len(panels), height=0.9 + 0.19 * rows, caption=caption) as axes:
        for axis, (label, panel) in zip(axes, panels.items(), strict=True):
            _draw_bars(axis, panel, with_values)
            axis.set(title=title_of(label), xlabel=axis_title, ylim=(max(rows, 1) - 0.4, -0.6))
    return canvas.markup
