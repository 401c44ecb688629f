"""The section on calibration."""

from smartai.calibration.statistics import deciles
from smartai.metrics.resampling import Estimate
from smartai.reports import figures
from smartai.reports.page import NOT_ESTIMABLE, Block, Folded, Numbers, Section, Table, p_value, title_of
from smartai.reports.performance import drawable_labels, overall
from smartai.validation.evaluation import Metrics
from smartai.validation.scored import Scored


def _stages(scored: Scored, label: str) -> dict[str, str]:
    return {"Before": "_before", "After": ""} if label in scored.calibrated else {"As scored": ""}


def calibration_table(scored: Scored, metrics: Metrics, numbers: Numbers) -> Table:
    shown = {
        "calibration_slope": 2,
        "calibration_intercept": 2,
        "calibration_in_the_large": 2,
        "brier": 4,
        "unreliability": 4,
    }
    rows = [
        [
            title_of(label),
            stage,
            *(numbers.estimate(overall(metrics, label, name + suffix), digits) for name, digits in shown.items()),
            p_value(overall(metrics, label, "unreliability_p" + suffix).value) or NOT_ESTIMABLE,
        ]
        for label in drawable_labels(scored, numbers)
        for stage, suffix in _stages(scored, label).items()
    ]
    return Table(
        ["Label", "", "Slope", "Intercept", "In the large", "Brier score", "Unreliability", "p"],
        rows,
        words=2,
    )


def calibration_section(scored: Scored, metrics: Metrics, numbers: Numbers) -> list[Section]:
    if not scored.probabilities or not (drawable := drawable_labels(scored, numbers)):
        return []
    panels, rows = {}, list[list[str]]()
    for label, i in drawable.items():
        panels[label] = {
            stage: [
                d
                for d in deciles(scored.truth[:, i], (scored.raw if suffix else scored.scores)[:, i], scored.weights)
                if not numbers.hides(d.rows)
            ]
            for stage, suffix in _stages(scored, label).items()
        }
        for stage, tenths in panels[label].items():
            rows.append([f"{title_of(label)}: {stage.lower()}"])
            for number, tenth in enumerate(tenths, 1):
                observed = numbers.estimate(Estimate(*tenth[3:]), 3, tenth.cases)
                rows.append(
                    [
                        str(number),
                        numbers.count(tenth.rows),
                        numbers.count(tenth.cases),
                        f"{tenth.predicted:.3f}",
                        observed,
                    ]
                )
    blocks: list[Block] = [
        "A calibrated model has a slope of 1, intercepts of 0, and an unreliability p above 0.05. The "
        "intercept is fitted "
        "with the slope; calibration in the large holds the slope at 1, and is positive when risk is underestimated.",
        calibration_table(scored, metrics, numbers),
        figures.calibration(panels),
        Folded("Counts by decile", [Table(["Decile", "Encounters", "Cases", "Predicted", "Observed"], rows)]),
    ]
    return [Section("Calibration", blocks)]
