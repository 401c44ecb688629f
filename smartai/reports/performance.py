"""Sections on discrimination, thresholds, calibration and the replay."""

import numpy as np

from smartai.calibration.statistics import deciles
from smartai.metrics.ranking import curve
from smartai.metrics.resampling import Estimate
from smartai.reports import figures
from smartai.reports.page import NOT_ESTIMABLE, Block, Folded, Numbers, Section, Table, p_value, title_of
from smartai.validation.evaluation import ALL, MACRO, Metrics, cutoff_rows
from smartai.validation.replay import MOST_ENCOUNTERS
from smartai.validation.scored import Scored

_CUTOFFS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)
_AVERAGES = {
    "exact_match": "Every label right (exact match)",
    "f1_mean_positive": "Mean of the labels' F1 on the positive class",
    "f1_micro": "F1 of all labels pooled (micro)",
    "f1_mean_of_both_classes": "Mean F1 of the positive and negative class",
    "f1_weighted_by_class": "F1 of both classes, weighted by their size",
}


def overall(metrics: Metrics, label: str, name: str) -> Estimate:
    return metrics.get((label, ALL, ALL, name), Estimate(np.nan))


def _drawable(scored: Scored, numbers: Numbers) -> dict[str, int]:
    counts = {label: scored.sample(label)[1].rarer for label in scored.labels}
    return {label: i for i, label in enumerate(scored.labels) if counts[label] >= numbers.smallest}


def discrimination_table(scored: Scored, metrics: Metrics, numbers: Numbers) -> Table:
    rows = []
    for label in scored.labels:
        truth = scored.sample(label)[1].truth
        areas = [numbers.estimate(overall(metrics, label, name), 3, truth.sum()) for name in ("auroc", "auprc")]
        rows.append([title_of(label), numbers.count(len(truth)), numbers.count(truth.sum()), *areas])
    if (MACRO, ALL, ALL, "auroc") in metrics:
        rows.append(
            [
                "Mean of labels",
                "",
                "",
                *(numbers.estimate(overall(metrics, MACRO, n), 3) for n in ("auroc", "auprc")),
            ]
        )
    return Table(["Label", "Encounters", "Cases", "AUROC", "AUPRC"], rows)


def threshold_table(scored: Scored, metrics: Metrics, numbers: Numbers) -> Table:
    shown = {
        "sensitivity": 2,
        "specificity": 3,
        "ppv": 2,
        "npv": 3,
        "f1": 2,
        "number_needed_to_evaluate": 1,
        "alerts_per_1000": 0,
    }
    rows = [
        [
            title_of(label),
            f"{scored.thresholds[label]:.3g}" if label in scored.thresholds else "",
            *(
                numbers.estimate(overall(metrics, label, name), digits, overall(metrics, label, "cases").value)
                for name, digits in shown.items()
            ),
        ]
        for label in scored.outcomes()
    ]
    rows += [
        [title_of(label), "off", *[""] * len(shown)] for label, value in scored.thresholds.items() if value == np.inf
    ]
    names = [
        "Label",
        "Threshold",
        "Sensitivity",
        "Specificity",
        "PPV",
        "NPV",
        "F1",
        "Needed to evaluate",
        "Alerts per 1,000",
    ]
    return Table(names, rows, "At the threshold")


def _cutoff_table(scored: Scored, drawable: dict[str, int], numbers: Numbers) -> Table:
    rows: list[list[str]] = []
    for label, column in drawable.items():
        cutoffs = (
            _CUTOFFS
            if scored.probabilities
            else np.unique(np.nanquantile(scored.scores[:, column], 1 - np.array(_CUTOFFS))).tolist()
        )
        rows.append([title_of(label)])
        for cutoff, found in zip(cutoffs, cutoff_rows(scored, column, cutoffs), strict=True):
            counts = [numbers.count(found[cell].value) for cell in ("tp", "fp", "fn", "tn")]
            rates = [
                numbers.estimate(found[name], digits)
                for name, digits in (
                    ("sensitivity", 2),
                    ("specificity", 3),
                    ("ppv", 2),
                    ("alerts_per_1000", 0),
                )
            ]
            rows.append([f"{cutoff:.3g}", *counts, *rates])
    return Table(["Cut-off", "TP", "FP", "FN", "TN", "Sensitivity", "Specificity", "PPV", "Alerts per 1,000"], rows)


def performance_section(scored: Scored, metrics: Metrics, numbers: Numbers) -> Section:
    scored = scored.reportable()
    drawable = _drawable(scored, numbers)
    ranked, decided = (
        {label: curve(scored.truth[:, i], values[:, i], scored.weights) for label, i in drawable.items()}
        for values in (scored.raw, scored.scores)
    )
    method = (
        "Figures use the sampling weights, and intervals come from a bootstrap of patients within strata."
        if (scored.weights != 1).any()
        else "Intervals for areas and F1 come from a bootstrap of patients; those for rates are Clopper-Pearson."
    )
    averages = [[title, numbers.estimate(overall(metrics, ALL, name), 3)] for name, title in _AVERAGES.items()]
    return Section(
        "Performance",
        [
            discrimination_table(scored, metrics, numbers),
            figures.discrimination(ranked, decided, scored.probabilities),
            threshold_table(scored, metrics, numbers),
            f"Brackets hold 95% intervals. {method} A model that knew nothing would have an AUROC of 0.5, and an "
            "AUPRC equal to the share of cases.",
            Folded("Other cut-offs", [_cutoff_table(scored, drawable, numbers)]),
            Folded("Exact match and averages of F1", [Table(["Figure", "Value"], averages)]),
        ],
    )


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
        for label in _drawable(scored, numbers)
        for stage, suffix in _stages(scored, label).items()
    ]
    return Table(
        ["Label", "", "Slope", "Intercept", "In the large", "Brier score", "Unreliability", "p"],
        rows,
        words=2,
    )


def calibration_section(scored: Scored, metrics: Metrics, numbers: Numbers) -> list[Section]:
    if not scored.probabilities or not (drawable := _drawable(scored, numbers)):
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


def replay_section(scored: Scored, metrics: Metrics, numbers: Numbers) -> list[Section]:
    rows = []
    for label in (label for label in scored.outcomes() if (label, ALL, ALL, "replay_ever_alerted") in metrics):
        shares = [
            overall(metrics, label, f"replay_{name}") for name in ("ever_alerted", "withdrawn", "sensitivity", "ppv")
        ]
        median, low, high = (
            overall(metrics, label, f"replay_hours_to_alert_{name}") for name in ("median", "q1", "q3")
        )
        hours = numbers.estimate(median._replace(low=low.value, high=high.value), 1)
        rows.append([title_of(label), numbers.estimate(shares[0], 3), *map(numbers.estimate, shares[1:]), hours])
    names = [
        "Label",
        "Ever alerted",
        "Alerts gone by the cut-off",
        "Sensitivity",
        "PPV",
        "Hours to first alert (quartiles)",
    ]
    text = (
        "A live service rescores an encounter at each note, so it alerts more patients than one score at the cut-off "
        f"does. Here the notes of up to {MOST_ENCOUNTERS:,} random encounters are replayed in the order filed."
    )
    return [Section("Live replay", [text, Table(names, rows)])] if rows else []
