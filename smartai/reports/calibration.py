"""The section on calibration."""

from typing import NamedTuple

from smartai.calibration.statistics import RiskBand, risk_bands
from smartai.metrics.estimate import Estimate
from smartai.reports import figures
from smartai.reports.lookups import drawable_labels, overall
from smartai.reports.number_format import NOT_ESTIMABLE, NumberFormat, p_value, written
from smartai.reports.page import Block, Folded, Section, Table, title_of
from smartai.validation.evaluation import Metrics
from smartai.validation.scored import Scored

_DIGITS = {
    "calibration_slope": 2,
    "calibration_intercept": 2,
    "calibration_in_the_large": 2,
    "brier": 4,
    "unreliability": 4,
}


class _Stage(NamedTuple):
    """A label's scores before calibration, or its final ones."""

    title: str
    before_calibration: bool


def _stages(scored: Scored, label: str) -> list[_Stage]:
    if label in scored.calibrated:
        return [_Stage("Before", before_calibration=True), _Stage("After", before_calibration=False)]
    return [_Stage("As scored", before_calibration=False)]


def calibration_table(scored: Scored, metrics: Metrics, numbers: NumberFormat) -> Table:
    rows = []
    for label in drawable_labels(scored, metrics, numbers):
        for stage in _stages(scored, label):
            suffix = "_before" if stage.before_calibration else ""
            statistics = [written(overall(metrics, label, name + suffix), digits) for name, digits in _DIGITS.items()]
            p = overall(metrics, label, "unreliability_p" + suffix).value
            rows.append([title_of(label), stage.title, *statistics, p_value(p) or NOT_ESTIMABLE])
    titles = ["Label", "", "Slope", "Intercept", "In the large", "Brier score", "Unreliability", "p"]
    return Table(titles, rows, words=2)


def _calibration_line(scored: Scored, column: int, stage: _Stage, numbers: NumberFormat) -> figures.CalibrationLine:
    """Keep the bands of risk whose share of cases may be shown."""
    risks = scored.raw if stage.before_calibration else scored.scores
    weights = scored.label_weights(column)
    bands = risk_bands(scored.truth[:, column], risks[:, column], weights, numbers.risk_percentiles, numbers.fewest)
    shown = []
    for band in bands:
        observed = numbers.share(band.observed)
        if isinstance(observed, Estimate):
            shown.append(band._replace(observed=observed))
    return figures.CalibrationLine(stage.title, shown, grey=stage.before_calibration)


def _band_row(band: RiskBand, numbers: NumberFormat) -> list[str]:
    return [
        f"{band.from_percentile} to {band.to_percentile}",
        numbers.count(band.rows),
        numbers.count(band.cases),
        f"{band.predicted:.3f}",
        written(band.observed, digits=3),
    ]


def _counts_by_band(lines_by_label: dict[str, list[figures.CalibrationLine]], numbers: NumberFormat) -> Folded:
    rows = []
    for label, lines in lines_by_label.items():
        for line in lines:
            rows.append([f"{title_of(label)}: {line.title.lower()}"])
            rows += [_band_row(band, numbers) for band in line.bands]
    title = "Counts by decile"
    if not numbers.exact:
        title += ", joined or split so that none is small, and without the lowest risks if they hold too few cases"
    return Folded(title, [Table(["Percentiles of risk", "Encounters", "Cases", "Predicted", "Observed"], rows)])


def calibration_section(scored: Scored, metrics: Metrics, numbers: NumberFormat) -> list[Section]:
    if not scored.probabilities:
        return []
    lines_by_label = {}
    for label, column in drawable_labels(scored, metrics, numbers).items():
        lines_by_label[label] = [_calibration_line(scored, column, stage, numbers) for stage in _stages(scored, label)]
    if not lines_by_label:
        return []
    blocks: list[Block] = [
        "A calibrated model has a slope of 1, intercepts of 0, and an unreliability p above 0.05. The intercept is "
        "fitted with the slope; calibration in the large holds the slope at 1, and is positive when risk is "
        "underestimated.",
        calibration_table(scored, metrics, numbers),
        figures.calibration(lines_by_label),
        _counts_by_band(lines_by_label, numbers),
    ]
    return [Section("Calibration", blocks)]
