"""The sections on discrimination and thresholds."""

import numpy as np

from smartai.reports.discrimination_plot import discrimination_plot
from smartai.reports.group_names import Group
from smartai.reports.lookups import (
    drawable_labels,
    has_mean_of_labels,
    has_metric,
    in_group,
    is_replayed,
    overall,
    patients_behind,
)
from smartai.reports.number_format import NumberFormat, written
from smartai.reports.page import Block, Folded, Section, Table, title_of
from smartai.schema import Floats
from smartai.validation.challenging import SUBSET
from smartai.validation.evaluation import ALL, MACRO, Metrics, matrix_at, rates_of
from smartai.validation.replay import LIVE
from smartai.validation.scored import Scored

_CUTOFFS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)
_THRESHOLD_COLUMNS = (
    "Label",
    "Threshold",
    "Sensitivity",
    "Specificity",
    "PPV",
    "NPV",
    "F1",
    "Needed to evaluate",
    "Alerts per 1,000",
)
_AVERAGES = {
    "f1_mean_positive": "Mean of the labels' F1 on the positive class",
    "f1_micro": "F1 of all labels pooled (micro)",
    "f1_mean_of_both_classes": "Mean F1 of the positive and negative class",
    "f1_weighted_by_class": "F1 of both classes, weighted by their size",
}


def discrimination_table(scored: Scored, metrics: Metrics, numbers: NumberFormat) -> Table:
    def areas(label: str, rests_on: int) -> list[str]:
        estimates = [overall(metrics, label, name) for name in ("auroc", "auprc")]
        return [written(numbers.statistic(estimate, rests_on), digits=3) for estimate in estimates]

    behind = {label: patients_behind(scored, metrics, label) for label in scored.labels}
    rows = []
    for label in scored.labels:
        truth = scored.sample(label).truth
        encounters = numbers.count(len(truth))
        cases = numbers.count(truth.sum())
        rows.append([title_of(label), encounters, cases, *areas(label, behind[label])])
    if has_mean_of_labels(metrics):
        rows.append(["Mean of labels", "", "", *areas(MACRO, min(behind.values()))])
    return Table(["Label", "Encounters", "Cases", "AUROC", "AUPRC"], rows)


def _threshold_cell(scored: Scored, label: str) -> str:
    if label in scored.thresholds_by_group:
        return "by group"
    if label in scored.thresholds:
        return f"{scored.thresholds[label]:.3g}"
    return ""


def _threshold_table(scored: Scored, metrics: Metrics, numbers: NumberFormat, caption: str, prefix: str = "") -> Table:
    """`prefix` starts the name of each metric, and is `LIVE` for those of the replay."""
    rows = [
        [
            title_of(label),
            _threshold_cell(scored, label),
            numbers.rate(overall(metrics, label, f"{prefix}sensitivity")),
            numbers.rate(overall(metrics, label, f"{prefix}specificity"), digits=3),
            numbers.rate(overall(metrics, label, f"{prefix}ppv")),
            numbers.rate(overall(metrics, label, f"{prefix}npv"), digits=3),
            written(numbers.f1(overall(metrics, label, f"{prefix}f1"))),
            numbers.one_in(overall(metrics, label, f"{prefix}ppv")),
            numbers.per_thousand(overall(metrics, label, f"{prefix}alerts_per_1000")),
        ]
        for label in scored.outcomes()
    ]
    blanks = [""] * (len(_THRESHOLD_COLUMNS) - 2)
    for label, threshold in scored.thresholds.items():
        if threshold == np.inf:
            rows.append([title_of(label), "off", *blanks])
    return Table(_THRESHOLD_COLUMNS, rows, caption)


def _group_threshold_table(scored: Scored) -> Table:
    rows = []
    for label, thresholds in scored.thresholds_by_group.items():
        for group, threshold in thresholds.items():
            rows.append([title_of(label), group, f"{threshold:.3g}"])
        rows.append([title_of(label), "Any other", f"{scored.thresholds[label]:.3g}"])
    return Table(["Label", "Group", "Threshold"], rows, "Thresholds by group", words=2)


def threshold_tables(scored: Scored, metrics: Metrics, numbers: NumberFormat) -> list[Table]:
    if is_replayed(metrics):
        live = "At the threshold, live: every alert raised as notes arrive"
        batch = "At the threshold, in a batch: one score for the whole chart"
        tables = [
            _threshold_table(scored, metrics, numbers, live, prefix=LIVE),
            _threshold_table(scored, metrics, numbers, batch),
        ]
    else:
        tables = [_threshold_table(scored, metrics, numbers, "At the threshold")]
    if scored.thresholds_by_group and numbers.exact:  # a group may be a clinician
        tables.append(_group_threshold_table(scored))
    return tables


def _cutoffs(scored: Scored, column: int) -> Floats:
    """Scores that are not probabilities are cut where they would flag those shares of the cohort."""
    cutoffs = np.array(_CUTOFFS)
    if scored.probabilities:
        return cutoffs
    return np.unique(np.nanquantile(scored.scores[:, column], 1 - cutoffs))


def _cutoff_table(scored: Scored, drawable: dict[str, int], numbers: NumberFormat) -> Table:
    rows = []
    for label, column in drawable.items():
        rows.append([title_of(label)])
        for cutoff in _cutoffs(scored, column):
            matrix = matrix_at(scored, column, cutoff)
            rates = rates_of(matrix)
            counts = [numbers.count(count) for count in matrix.rows] if numbers.exact else []
            rows.append(
                [
                    f"{cutoff:.3g}",
                    *counts,
                    numbers.rate(rates["sensitivity"]),
                    numbers.rate(rates["specificity"], digits=3),
                    numbers.rate(rates["ppv"]),
                    numbers.per_thousand(rates["alerts_per_1000"]),
                ]
            )
    count_titles = ["TP", "FP", "FN", "TN"] if numbers.exact else []
    return Table(["Cut-off", *count_titles, "Sensitivity", "Specificity", "PPV", "Alerts per 1,000"], rows)


def _averages_table(metrics: Metrics, numbers: NumberFormat) -> Table:
    titles = {"exact_match": "Every label right (exact match)"}
    if numbers.exact:  # these mix every label's cells, so they cannot be worked out from rounded counts
        titles |= _AVERAGES
    rows = [[title, numbers.rate(overall(metrics, ALL, name), digits=3)] for name, title in titles.items()]
    return Table(["Figure", "Value"], rows)


def _curves(scored: Scored, drawable: dict[str, int], numbers: NumberFormat) -> list[Block]:
    raw_curves = {}
    final_curves = {}
    for label, column in drawable.items():
        truth = scored.truth[:, column]
        weights = scored.label_weights(column)
        raw_curve = numbers.curve(truth, scored.raw[:, column], weights)
        if numbers.can_draw(raw_curve):
            raw_curves[label] = raw_curve
            final_curves[label] = numbers.curve(truth, scored.scores[:, column], weights)
    if not raw_curves:
        return []
    return [discrimination_plot(raw_curves, final_curves, probabilities=scored.probabilities, whole=numbers.exact)]


def _how_to_read(scored: Scored) -> str:
    if scored.strata is None:
        method = "Those for rates are Clopper-Pearson, and those for areas and F1 come from a bootstrap of patients."
    else:
        method = (
            "Figures use the sampling weights. Their intervals come from a bootstrap of patients within strata, and "
            "allow for cases that the sample may have missed. Counts of encounters and cases are of sampled charts."
        )
    return (
        f"Brackets hold 95% intervals. {method} A model that knew nothing would have an AUROC of 0.5, and an "
        "AUPRC equal to the share of cases."
    )


def performance_section(scored: Scored, metrics: Metrics, numbers: NumberFormat) -> Section:
    scored = scored.reportable()
    drawable = drawable_labels(scored, metrics, numbers)
    blocks: list[Block] = [
        discrimination_table(scored, metrics, numbers),
        *_curves(scored, drawable, numbers),
        *threshold_tables(scored, metrics, numbers),
        _how_to_read(scored),
        Folded("Other cut-offs", [_cutoff_table(scored, drawable, numbers)]),
        Folded("All labels together", [_averages_table(metrics, numbers)]),
    ]
    return Section("Performance", blocks)


def challenging_section(scored: Scored, metrics: Metrics, numbers: NumberFormat) -> list[Section]:
    subset = Group(*SUBSET)
    rows = []
    for label in scored.labels:
        if not has_metric(metrics, label, "encounters", subset):
            continue
        rests_on = patients_behind(scored, metrics, label, subset)
        rows.append(
            [
                title_of(label),
                numbers.count(in_group(metrics, label, subset, "encounters").value),
                written(numbers.statistic(in_group(metrics, label, subset, "auroc"), rests_on)),
                written(numbers.statistic(in_group(metrics, label, subset, "auprc"), rests_on)),
                numbers.rate(in_group(metrics, label, subset, "sensitivity")),
                numbers.rate(in_group(metrics, label, subset, "ppv")),
                written(numbers.f1(in_group(metrics, label, subset, "f1"))),
            ]
        )
    if not rows:
        return []
    table = Table(["Label", "Encounters", "AUROC", "AUPRC", "Sensitivity", "PPV", "F1"], rows)
    return [Section("Challenging subset", ["Only notes that hold a trigger word.", table])]
