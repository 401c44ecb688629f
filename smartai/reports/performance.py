"""The section on discrimination and thresholds."""

import numpy as np

from smartai.metrics.estimate import UNDEFINED, Estimate
from smartai.reports import figures
from smartai.reports.number_format import NumberFormat, written
from smartai.reports.page import Block, Folded, Section, Table, title_of
from smartai.validation.evaluation import ALL, MACRO, Metrics, matrix_at, rates_of
from smartai.validation.replay import LIVE
from smartai.validation.scored import Scored

_CUTOFFS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)
_AVERAGES = {
    "f1_mean_positive": "Mean of the labels' F1 on the positive class",
    "f1_micro": "F1 of all labels pooled (micro)",
    "f1_mean_of_both_classes": "Mean F1 of the positive and negative class",
    "f1_weighted_by_class": "F1 of both classes, weighted by their size",
}
_FEW_DISTINCT_SCORES = 20


def overall(metrics: Metrics, label: str, name: str) -> Estimate:
    return metrics.get((label, ALL, ALL, name), UNDEFINED)


def is_replayed(metrics: Metrics) -> bool:
    return any(key[3].startswith(LIVE) for key in metrics)


def patients_behind(scored: Scored, metrics: Metrics, label: str, group: tuple[str, str] = (ALL, ALL)) -> int:
    """The smallest count that a figure made from a label's scores could give away.

    That is its cases or its non-cases. Where scores take few values, an AUROC or a Brier score is close to a function
    of the four cells, so it is the smallest of those.
    """
    sample = scored.sample(label)[1]
    found, cleared = (metrics.get((label, *group, name), UNDEFINED).rows for name in ("sensitivity", "specificity"))
    if found is None or cleared is None:
        return sample.rarer
    if len(np.unique(sample.scores)) <= _FEW_DISTINCT_SCORES:
        return min(found.events, found.others, cleared.events, cleared.others)
    return min(found.events + found.others, cleared.events + cleared.others)


def drawable_labels(scored: Scored, metrics: Metrics, numbers: NumberFormat) -> dict[str, int]:
    return {
        label: column
        for column, label in enumerate(scored.labels)
        if scored.sample(label)[1].rarer and patients_behind(scored, metrics, label) >= numbers.fewest
    }


def discrimination_table(scored: Scored, metrics: Metrics, numbers: NumberFormat) -> Table:
    behind = {label: patients_behind(scored, metrics, label) for label in scored.labels}

    def areas(label: str, rests_on: int) -> list[str]:
        return [numbers.statistic(overall(metrics, label, name), 3, rests_on) for name in ("auroc", "auprc")]

    rows = []
    for label in scored.labels:
        truth = scored.sample(label)[1].truth
        rows.append(
            [title_of(label), numbers.count(len(truth)), numbers.count(truth.sum()), *areas(label, behind[label])]
        )
    if (MACRO, ALL, ALL, "auroc") in metrics:
        rows.append(["Mean of labels", "", "", *areas(MACRO, min(behind.values()))])
    return Table(["Label", "Encounters", "Cases", "AUROC", "AUPRC"], rows)


def _threshold(scored: Scored, label: str) -> str:
    if label in scored.thresholds_by_group:
        return "by group"
    return f"{scored.thresholds[label]:.3g}" if label in scored.thresholds else ""


def _threshold_table(scored: Scored, metrics: Metrics, numbers: NumberFormat, prefix: str, caption: str) -> Table:
    digits = {"sensitivity": 2, "specificity": 3, "ppv": 2, "npv": 3}
    names = ["Label", "Threshold", "Sensitivity", "Specificity", "PPV", "NPV", "F1"]
    names += ["Needed to evaluate", "Alerts per 1,000"]
    rows = []
    for label in scored.outcomes():
        rows.append(
            [
                title_of(label),
                _threshold(scored, label),
                *(numbers.rate(overall(metrics, label, prefix + name), digits[name]) for name in digits),
                written(numbers.f1(overall(metrics, label, f"{prefix}f1"))),
                numbers.one_in(overall(metrics, label, f"{prefix}ppv")),
                numbers.per_thousand(overall(metrics, label, f"{prefix}alerts_per_1000")),
            ]
        )
    for label, threshold in scored.thresholds.items():
        if threshold == np.inf:
            rows.append([title_of(label), "off", *[""] * (len(names) - 2)])
    return Table(names, rows, caption)


def threshold_tables(scored: Scored, metrics: Metrics, numbers: NumberFormat) -> list[Table]:
    captions = {"": "At the threshold"}
    if is_replayed(metrics):
        captions = {
            LIVE: "At the threshold, live: every alert raised as notes arrive",
            "": "At the threshold, in a batch: one score for the whole chart",
        }
    tables = [_threshold_table(scored, metrics, numbers, prefix, caption) for prefix, caption in captions.items()]
    if scored.thresholds_by_group and numbers.exact:  # a group may be a clinician
        rows = [
            [title_of(label), group, f"{threshold:.3g}"]
            for label, thresholds in scored.thresholds_by_group.items()
            for group, threshold in [*thresholds.items(), ("Any other", scored.thresholds[label])]
        ]
        tables.append(Table(["Label", "Group", "Threshold"], rows, "Thresholds by group", words=2))
    return tables


def _cutoff_table(scored: Scored, drawable: dict[str, int], numbers: NumberFormat) -> Table:
    cells = ["TP", "FP", "FN", "TN"] if numbers.exact else []
    rows: list[list[str]] = []
    for label, column in drawable.items():
        cutoffs = np.array(_CUTOFFS)
        if not scored.probabilities:
            cutoffs = np.unique(np.nanquantile(scored.scores[:, column], 1 - cutoffs))
        rows.append([title_of(label)])
        for cutoff in cutoffs:
            matrix = matrix_at(scored, column, cutoff)
            rates = rates_of(matrix)
            rows.append(
                [
                    f"{cutoff:.3g}",
                    *(numbers.count(count) for count in matrix.rows[: len(cells)]),
                    numbers.rate(rates["sensitivity"]),
                    numbers.rate(rates["specificity"], 3),
                    numbers.rate(rates["ppv"]),
                    numbers.per_thousand(rates["alerts_per_1000"]),
                ]
            )
    return Table(["Cut-off", *cells, "Sensitivity", "Specificity", "PPV", "Alerts per 1,000"], rows)


def _averages_table(metrics: Metrics, numbers: NumberFormat) -> Table:
    rows = [["Every label right (exact match)", numbers.rate(overall(metrics, ALL, "exact_match"), 3)]]
    if numbers.exact:  # these mix every label's cells, so they cannot be worked out from rounded counts
        rows += [[title, numbers.rate(overall(metrics, ALL, name), 3)] for name, title in _AVERAGES.items()]
    return Table(["Figure", "Value"], rows)


def performance_section(scored: Scored, metrics: Metrics, numbers: NumberFormat) -> Section:
    scored = scored.reportable()
    drawable = drawable_labels(scored, metrics, numbers)
    ranked, decided = (
        {
            label: numbers.curve(scored.truth[:, i], values[:, i], scored.label_weights(i))
            for label, i in drawable.items()
        }
        for values in (scored.raw, scored.scores)
    )
    method = "Those for rates are Clopper-Pearson, and those for areas and F1 come from a bootstrap of patients."
    if scored.strata is not None:
        method = (
            "Figures use the sampling weights. Their intervals come from a bootstrap of patients within strata, and "
            "allow for cases that the sample may have missed. Counts of encounters and cases are of sampled charts."
        )
    blocks: list[Block] = [discrimination_table(scored, metrics, numbers)]
    if not numbers.exact:
        ranked = {label: curve for label, curve in ranked.items() if len(curve.scores) > 1}
    if ranked:
        blocks.append(figures.discrimination(ranked, decided, scored.probabilities, numbers.exact))
    blocks += [
        *threshold_tables(scored, metrics, numbers),
        f"Brackets hold 95% intervals. {method} A model that knew nothing would have an AUROC of 0.5, and an "
        "AUPRC equal to the share of cases.",
        Folded("Other cut-offs", [_cutoff_table(scored, drawable, numbers)]),
        Folded("All labels together", [_averages_table(metrics, numbers)]),
    ]
    return Section("Performance", blocks)
