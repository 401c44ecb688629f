"""The section on calibration."""

from smartai.calibration.statistics import DECILES, RiskBand, risk_bands
from smartai.metrics.estimate import Estimate
from smartai.reports import figures
from smartai.reports.number_format import NOT_ESTIMABLE, NumberFormat, p_value, written
from smartai.reports.page import Block, Folded, Section, Table, title_of
from smartai.reports.performance import drawable_labels, overall
from smartai.schema import Floats
from smartai.validation.evaluation import Metrics
from smartai.validation.scored import Scored

_DIGITS = {
    "calibration_slope": 2,
    "calibration_intercept": 2,
    "calibration_in_the_large": 2,
    "brier": 4,
    "unreliability": 4,
}
# Deciles with few cases are joined, which leaves little but the top one. It holds most cases, so it is split.
_FINER_AT_THE_TOP = (*DECILES, 95, 96, 97, 98, 99)


def _stages(scored: Scored, label: str) -> dict[str, str]:
    return {"Before": "_before", "After": ""} if label in scored.calibrated else {"As scored": ""}


def calibration_table(scored: Scored, metrics: Metrics, numbers: NumberFormat) -> Table:
    rows = [
        [
            title_of(label),
            stage,
            *(written(overall(metrics, label, name + suffix), digits) for name, digits in _DIGITS.items()),
            p_value(overall(metrics, label, "unreliability_p" + suffix).value) or NOT_ESTIMABLE,
        ]
        for label in drawable_labels(scored, metrics, numbers)
        for stage, suffix in _stages(scored, label).items()
    ]
    return Table(
        ["Label", "", "Slope", "Intercept", "In the large", "Brier score", "Unreliability", "p"],
        rows,
        words=2,
    )


def _shown_bands(scored: Scored, column: int, risks: Floats, numbers: NumberFormat) -> list[RiskBand]:
    percentiles = DECILES if numbers.exact else _FINER_AT_THE_TOP
    bands = risk_bands(scored.truth[:, column], risks, scored.label_weights(column), percentiles, numbers.fewest)
    shown = [(band, numbers.share(band.observed)) for band in bands]
    return [band._replace(observed=observed) for band, observed in shown if isinstance(observed, Estimate)]


def calibration_section(scored: Scored, metrics: Metrics, numbers: NumberFormat) -> list[Section]:
    if not scored.probabilities or not (drawable := drawable_labels(scored, metrics, numbers)):
        return []
    panels, rows = {}, list[list[str]]()
    for label, i in drawable.items():
        panels[label] = {
            stage: _shown_bands(scored, i, (scored.raw if suffix else scored.scores)[:, i], numbers)
            for stage, suffix in _stages(scored, label).items()
        }
        for stage, bands in panels[label].items():
            rows.append([f"{title_of(label)}: {stage.lower()}"])
            for band in bands:
                counts = numbers.count(band.rows), numbers.count(band.cases)
                percentiles = f"{band.from_percentile} to {band.to_percentile}"
                rows.append([percentiles, *counts, f"{band.predicted:.3f}", written(band.observed, 3)])
    title = "Counts by decile"
    if not numbers.exact:
        title += ", joined or split so that none is small, and without the lowest risks if they hold too few cases"
    blocks: list[Block] = [
        "A calibrated model has a slope of 1, intercepts of 0, and an unreliability p above 0.05. The intercept is "
        "fitted with the slope; calibration in the large holds the slope at 1, and is positive when risk is "
        "underestimated.",
        calibration_table(scored, metrics, numbers),
        figures.calibration(panels),
        Folded(title, [Table(["Percentiles of risk", "Encounters", "Cases", "Predicted", "Observed"], rows)]),
    ]
    return [Section("Calibration", blocks)]
