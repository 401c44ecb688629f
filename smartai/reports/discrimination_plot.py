"""The ROC curve, the precision-recall curve, the classification plot and the decision curve, side by side.

A `whole` curve has a point at every score. Any other has only a few points, and nothing is known between them. Its
last point, where everyone is flagged, gives the totals but is not drawn, since a line to it would be made up.
"""

from collections.abc import Mapping
from typing import NamedTuple, TypedDict

import numpy as np
from matplotlib.axes import Axes

from smartai.metrics.ranking import Curve
from smartai.reports.figures import GREY, Canvas, colour
from smartai.reports.page import Markup, title_of
from smartai.schema import Array, Floats

_MOST_POINTS = 400
_PROBABILITY_GRID = np.linspace(0.001, 0.999, 200)


class _LineStyle(TypedDict):
    color: str
    linewidth: float
    marker: str
    markersize: float


class _Plotted(NamedTuple):
    """One label's points, and the total weights of its cases and non-cases."""

    label: str
    ranking: Curve
    at_thresholds: Curve
    cases: float
    non_cases: float
    style: _LineStyle


def _take(curve: Curve, points: Array | slice) -> Curve:
    return Curve(curve.scores[points], curve.true_positives[points], curve.false_positives[points])


def _thinned(curve: Curve) -> Curve:
    """Keep enough points to draw, spread over both cases and non-cases."""
    shares = np.linspace(0, 1, _MOST_POINTS // 2)
    by_cases = np.searchsorted(curve.true_positives, shares * curve.true_positives[-1])
    by_non_cases = np.searchsorted(curve.false_positives, shares * curve.false_positives[-1])
    return _take(curve, np.union1d(by_cases, by_non_cases))


def _from_zero(values: Floats) -> Floats:
    return np.concatenate([[0], values])


def _at_thresholds(curve: Curve, thresholds: Floats) -> Curve:
    """Read a curve at other thresholds.

    If scores 0.9 and 0.4 have 1 and 3 true positives, then thresholds 0.95, 0.5 and 0.4 have 0, 1 and 3.
    """
    scores_reached = np.searchsorted(-curve.scores, -thresholds, side="right")
    return Curve(
        scores=thresholds,
        true_positives=_from_zero(curve.true_positives)[scores_reached],
        false_positives=_from_zero(curve.false_positives)[scores_reached],
    )


def _thresholds_to_draw(curve: Curve, probabilities: bool, whole: bool) -> Floats:
    if not whole:
        return curve.scores[:-1]
    if probabilities:
        return _PROBABILITY_GRID
    return np.linspace(curve.scores[-1], curve.scores[0], len(_PROBABILITY_GRID))


def _line_style(number: int, whole: bool) -> _LineStyle:
    if whole:
        return _LineStyle(color=colour(number), linewidth=1.6, marker="", markersize=4)
    return _LineStyle(color=colour(number), linewidth=0.7, marker="o", markersize=4)


def _draw_roc(axis: Axes, labels: list[_Plotted]) -> None:
    for plotted in labels:
        false_positive_rate = _from_zero(plotted.ranking.false_positives / plotted.non_cases)
        sensitivity = _from_zero(plotted.ranking.true_positives / plotted.cases)
        axis.plot(false_positive_rate, sensitivity, label=title_of(plotted.label), **plotted.style)
    axis.plot([0, 1], [0, 1], color=GREY, lw=0.8)
    axis.set(title="ROC", xlabel="False-positive rate", ylabel="Sensitivity")
    axis.legend(loc="lower right")


def _draw_precision_and_recall(axis: Axes, labels: list[_Plotted], whole: bool) -> None:
    for plotted in labels:
        curve = plotted.ranking
        sensitivity = curve.true_positives / plotted.cases
        precision = curve.true_positives / (curve.true_positives + curve.false_positives)
        if whole:
            axis.step(_from_zero(sensitivity), np.r_[precision[0], precision], where="pre", **plotted.style)
        else:
            axis.plot(sensitivity, precision, **plotted.style)
    axis.set(title="Precision and recall", xlabel="Sensitivity", ylabel="PPV", xlim=(0, 1.03), ylim=(0, 1.03))


def _draw_classification(axis: Axes, labels: list[_Plotted]) -> None:
    for plotted in labels:
        curve = plotted.at_thresholds
        axis.plot(curve.scores, curve.true_positives / plotted.cases, **plotted.style)
        axis.plot(curve.scores, curve.false_positives / plotted.non_cases, ls="--", **plotted.style)
    axis.set(title="Classification", xlabel="Threshold", ylabel="Share flagged", ylim=(-0.03, 1.03))


def _draw_decision_curve(axis: Axes, labels: list[_Plotted]) -> None:
    """Net benefit is the true positives less the false ones, each of which costs the odds of the threshold."""
    for plotted in labels:
        curve = plotted.at_thresholds
        cost = curve.false_positives * curve.scores / np.maximum(1 - curve.scores, 1e-9)
        axis.plot(curve.scores, (curve.true_positives - cost) / plotted.cases, **plotted.style)
        flagging_everyone = 1 - plotted.non_cases / plotted.cases * _PROBABILITY_GRID / (1 - _PROBABILITY_GRID)
        axis.plot(_PROBABILITY_GRID, flagging_everyone, color=plotted.style["color"], lw=1, ls=":")
    axis.set(title="Decision curve", xlabel="Threshold", ylabel="Net benefit", ylim=(-0.1, 1.03), xlim=(0, 0.8))


def _caption(probabilities: bool, whole: bool) -> str:
    caption = "Classification plot: solid lines are sensitivity, and dashed lines the false-positive rate."
    if probabilities:
        caption += " Decision curve: net benefit as a share of cases; dotted lines flag everyone."
    if not whole:
        caption += " Only a few points, from rounded counts, are drawn, so the curves stop short of their ends."
    return caption


def discrimination_plot(
    raw_curves: Mapping[str, Curve], final_curves: Mapping[str, Curve], probabilities: bool, whole: bool
) -> Markup:
    """`raw_curves` are of the scores that rank, and `final_curves` of those that thresholds apply to."""
    labels = []
    for number, (label, raw_curve) in enumerate(raw_curves.items()):
        thinned = _thinned(raw_curve)
        thresholds = _thresholds_to_draw(final_curves[label], probabilities, whole)
        labels.append(
            _Plotted(
                label=label,
                ranking=thinned if whole else _take(thinned, slice(-1)),
                at_thresholds=_at_thresholds(final_curves[label], thresholds),
                cases=thinned.true_positives[-1],
                non_cases=thinned.false_positives[-1],
                style=_line_style(number, whole),
            )
        )
    canvas = Canvas()
    with canvas.panels(4 if probabilities else 3, height=3.1, caption=_caption(probabilities, whole)) as axes:
        _draw_roc(axes[0], labels)
        _draw_precision_and_recall(axes[1], labels, whole)
        _draw_classification(axes[2], labels)
        if probabilities:
            _draw_decision_curve(axes[3], labels)
    return canvas.markup
