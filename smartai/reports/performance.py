"""The section on discrimination and thresholds."""

import numpy as np

from smartai.metrics.ranking import curve
from smartai.metrics.resampling import Estimate
from smartai.reports import figures
from smartai.reports.page import Folded, Numbers, Section, Table, title_of
from smartai.validation.evaluation import ALL, MACRO, Metrics, cutoff_rows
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


def drawable_labels(scored: Scored, numbers: Numbers) -> dict[str, int]:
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
    drawable = drawable_labels(scored, numbers)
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
