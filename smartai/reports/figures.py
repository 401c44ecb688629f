"""Plots, as SVG images inside the page."""

import base64
import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from html import escape
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from smartai.calibration.statistics import RiskBand
from smartai.metrics.estimate import Estimate
from smartai.metrics.ranking import Curve
from smartai.reports.number_format import Limits, Shown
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
_RAISES, _LOWERS = COLOURS[1], COLOURS[0]
_WIDTH, _MOST_POINTS, _ACROSS = 11.6, 400, 4
_STYLE: Any = {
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


class Canvas:
    """Panels to draw on. After the block, `markup` is the figure."""

    markup: Markup

    @contextmanager
    def panels(self, count: int, height: float, caption: str, **shared: Any) -> Iterator[list[Any]]:
        across = min(count, _ACROSS)
        down = -(-count // across)
        with mpl.rc_context(_STYLE):
            figure = Figure((min(_WIDTH, 5.8 * across), height * down), layout="constrained")
            axes = list(figure.subplots(down, across, squeeze=False, **shared).flat)
            for unused in axes[count:]:
                unused.remove()
            yield axes[:count]
            image = io.BytesIO()
            figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
        source = "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
        self.markup = Markup(f'<img alt="{escape(caption)}" src="{source}">', caption)


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def _thinned(curve: Curve) -> Curve:
    """Enough points to draw, spread over both cases and non-cases."""
    targets = np.linspace(0, 1, _MOST_POINTS // 2)
    points = np.unique([np.searchsorted(part, targets * part[-1]) for part in curve[1:]])
    return Curve._make(part[points] for part in curve)


def _at(curve: Curve, thresholds: Any) -> tuple[Any, Any]:
    reached = np.searchsorted(-curve.scores, -thresholds, "right")
    return np.r_[0, curve.true_positives][reached], np.r_[0, curve.false_positives][reached]


def discrimination(
    curves: Mapping[str, Curve], decided: Mapping[str, Curve], probabilities: bool, whole: bool
) -> Markup:
    """`curves` are of the scores that rank, and `decided` of those that thresholds apply to.

    A curve that is not `whole` has only a few of its points, and nothing is known between them.
    """
    caption = "Classification plot: solid lines are sensitivity, and dashed lines the false-positive rate."
    if probabilities:
        caption += " Decision curve: net benefit as a share of cases; dotted lines flag everyone."
    if not whole:
        caption += " Only a few points, from rounded counts, are drawn, so the curves stop short of their ends."
    canvas = Canvas()
    with canvas.panels(3 + probabilities, 3.1, caption) as axes:
        for number, (label, ranked) in enumerate(curves.items()):
            _, true, false = _thinned(ranked)
            cases, others = true[-1], false[-1]
            style = {"color": colour(number), "lw": 1.6 if whole else 0.7, "marker": "" if whole else "o", "ms": 4}
            if not whole:  # a line to the last point, where everyone is flagged, would be made up
                true, false = true[:-1], false[:-1]
            axes[0].plot(np.r_[0, false / others], np.r_[0, true / cases], label=title_of(label), **style)
            precision = true / (true + false)
            scores = decided[label].scores
            if whole:
                axes[1].step(np.r_[0, true / cases], np.r_[precision[0], precision], where="pre", **style)
                grid = np.linspace(0.001, 0.999, 200) if probabilities else np.linspace(scores[-1], scores[0], 200)
            else:
                axes[1].plot(true / cases, precision, **style)
                grid = scores[:-1]
            true, false = _at(decided[label], grid)
            axes[2].plot(grid, true / cases, **style)
            axes[2].plot(grid, false / others, ls="--", **style)
            if probabilities:
                axes[3].plot(grid, (true - false * grid / np.maximum(1 - grid, 1e-9)) / cases, **style)
                every = np.linspace(0.001, 0.999, 200)
                axes[3].plot(every, 1 - others / cases * every / (1 - every), color=colour(number), lw=1, ls=":")
        axes[0].plot([0, 1], [0, 1], color=GREY, lw=0.8)
        axes[0].set(title="ROC", xlabel="False-positive rate", ylabel="Sensitivity")
        axes[1].set(title="Precision and recall", xlabel="Sensitivity", ylabel="PPV", xlim=(0, 1.03), ylim=(0, 1.03))
        axes[2].set(title="Classification", xlabel="Threshold", ylabel="Share flagged", ylim=(-0.03, 1.03))
        if probabilities:
            axes[3].set(
                title="Decision curve",
                xlabel="Threshold",
                ylabel="Net benefit",
                ylim=(-0.1, 1.03),
                xlim=(0, 0.8),
            )
        axes[0].legend(loc="lower right")
    return canvas.markup


def calibration(panels: Mapping[str, Mapping[str, Sequence[RiskBand]]]) -> Markup:
    canvas = Canvas()
    caption = "Observed against predicted risk, with 95% intervals, on square-root axes."
    with canvas.panels(len(panels), 3.3, caption) as axes:
        for number, (axis, (label, series)) in enumerate(zip(axes, panels.items(), strict=True)):
            top = max((max(b.observed.high, b.predicted) for bands in series.values() for b in bands), default=1) * 1.1
            for name, bands in series.items():
                predicted, observed, low, high = np.reshape([(b.predicted, *b.observed[:3]) for b in bands], (-1, 4)).T
                errors = np.maximum([observed - low, high - observed], 0)
                shade = GREY if name == "Before" else colour(number)
                axis.errorbar(predicted, observed, errors, fmt="o-", ms=4, lw=1, color=shade, label=name, clip_on=False)
            axis.plot([0, top], [0, top], color=GREY, lw=0.8, ls="--")
            for scale in (axis.set_xscale, axis.set_yscale):
                scale("function", functions=(lambda v: np.sqrt(np.abs(v)), np.square))
            ticks = [tick for tick in (0, 0.01, 0.05, 0.1, 0.2, 0.4, 0.7, 1) if tick <= top]
            axis.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
            axis.set_yticks(ticks, [f"{tick:g}" for tick in ticks])
            axis.set(title=title_of(label), xlabel="Predicted", ylabel="Observed", xlim=(0, top), ylim=(0, top))
            axis.legend(loc="lower right")
    return canvas.markup


def forest(names: Sequence[str], panels: Mapping[str, Sequence[Shown]], caption: str) -> Markup:
    """The first row is the whole cohort, whose value is also drawn as a line."""
    canvas = Canvas()
    with canvas.panels(len(panels), 0.7 + 0.24 * len(names), caption, sharey=True) as axes:
        for axis, (title, figures) in zip(axes, panels.items(), strict=True):
            for row, limits in enumerate(figures):
                if isinstance(limits, Limits):
                    axis.hlines(row, limits.low or 0, limits.high or 1, color=GREY, lw=1.4, ls=":")
            value, low, high = np.array([f[:3] if isinstance(f, Estimate) else [np.nan] * 3 for f in figures]).T
            axis.hlines(range(len(names)), low, high, color=COLOURS[0], lw=1.4)
            axis.plot(value, range(len(names)), "o", ms=4.5, color=COLOURS[0])
            axis.axvline(value[0], color=GREY, lw=0.8, ls="--")
            axis.set_title(title)
            axis.locator_params(axis="x", nbins=4)
        axes[0].set_yticks(range(len(names)), names)
        axes[0].set_ylim(len(names) - 0.4, -0.6)
    return canvas.markup


def signed(weight: float) -> str:
    return f"{weight:+.3f}"


def bars(
    panels: Mapping[str, tuple[Sequence[str], Sequence[float]]],
    axis_title: str,
    caption: str,
    with_values: bool = False,
) -> Markup:
    canvas, rows = Canvas(), max(len(names) for names, _ in panels.values())
    with canvas.panels(len(panels), 0.9 + 0.19 * rows, caption) as axes:
        for axis, (label, (names, values)) in zip(axes, panels.items(), strict=True):
            drawn = axis.barh(range(len(names)), values, color=[_RAISES if v > 0 else _LOWERS for v in values])
            if with_values:
                axis.bar_label(drawn, [signed(value) for value in values], padding=3, fontsize=8)
                axis.use_sticky_edges = False
                axis.margins(x=0.2)
            axis.set_yticks(
                range(len(names)),
                [name if len(name) < 38 else f"{name[:22]}…{name[-14:]}" for name in names],
                fontsize=8,
            )
            axis.set(title=title_of(label), xlabel=axis_title, ylim=(max(rows, 1) - 0.4, -0.6))
            axis.grid(axis="y", visible=False)
            axis.locator_params(axis="x", nbins=3)
    return canvas.markup
