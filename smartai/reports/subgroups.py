"""Sections on error rates by subgroup, and on mitigation."""

from collections.abc import Mapping

import numpy as np

from smartai.cohort.demographics import race_ethnicity_groups
from smartai.fairness.audit import ERROR_RATES, FEWEST_TO_CLEAR, FEWEST_TO_FIND, Gap
from smartai.metrics.estimate import UNDEFINED, Estimate
from smartai.metrics.rates import difference_of
from smartai.reports import figures
from smartai.reports.findings import label_findings, shown_rates, summary, told_gaps
from smartai.reports.group_names import Group, GroupNames, grouping_title
from smartai.reports.number_format import NumberFormat, Shown, written
from smartai.reports.page import Block, Bullets, Folded, Section, Table, title_of
from smartai.reports.performance import patients_behind
from smartai.validation.evaluation import ALL, Bias
from smartai.validation.scored import ANY, Scored

_DIGITS = {"fdr": 2, "fpr": 3, "for": 3, "fnr": 2}
_RATE_TITLES = [title_of(title) for title in ERROR_RATES.values()]
_FROM_SCORES = {
    "auroc": "AUROC",
    "calibration_slope": "Slope",
    "calibration_in_the_large": "In the large",
    "brier": "Brier score",
}


def group_names(scored: Scored, bias: Bias, numbers: NumberFormat) -> GroupNames:
    return GroupNames(bias, numbers, scored.settings.fairness.named_in_report)


def _banded(cells: Mapping[Group, list[str]], names: GroupNames) -> list[list[str]]:
    """A row for each group, under a heading for each grouping."""
    rows, band = [], ALL
    for group, values in cells.items():
        if group[0] != band:
            band = group[0]
            rows.append([grouping_title(band)])
        rows.append([names.in_table(group), *values])
    return rows


def error_table(label: str, names: GroupNames) -> Table:
    """The paper's Table 3."""
    metrics, numbers = names.bias.metrics, names.numbers
    cells = {
        group: [numbers.count(metrics[label, *group, name].value) for name in ("encounters", "cases")]
        + [numbers.rate_and_counts(metrics[label, *group, rate], digits) for rate, digits in _DIGITS.items()]
        for group in names.listed
    }
    return Table(["Group", "Encounters", "Cases", *_RATE_TITLES], _banded(cells, names), title_of(label))


def _shown_difference(gap: Gap, names: GroupNames) -> Shown:
    if names.numbers.exact:
        return gap.difference
    ours, theirs = shown_rates(gap, names)
    return difference_of(ours, theirs) if isinstance(ours, Estimate) and isinstance(theirs, Estimate) else None


def _difference_table(label: str, names: GroupNames) -> list[Block]:
    gaps = {(gap.by, gap.group, gap.rate): gap for gap in names.bias.audit.gaps if gap.label == label}
    cells = {}
    for group in names.listed:
        if (*group, "fnr") in gaps:
            reference = names.in_table((group[0], gaps[*group, "fnr"].reference))
            differences = [written(_shown_difference(gaps[*group, rate], names), _DIGITS[rate]) for rate in _DIGITS]
            cells[group] = [reference, *differences]
    caption = "Difference from the reference group"
    return [Table(["Group", "Reference", *_RATE_TITLES], _banded(cells, names), caption, 2)] if cells else []


def _score_table(scored: Scored, label: str, names: GroupNames) -> list[Block]:
    metrics = names.bias.metrics
    columns = {name: title for name, title in _FROM_SCORES.items() if (label, ALL, ALL, name) in metrics}
    if not columns:
        return []
    cells = {}
    for group in names.listed:
        behind = patients_behind(scored, metrics, label, group)
        cells[group] = [
            names.numbers.statistic(metrics.get((label, *group, name), UNDEFINED), 3, behind) for name in columns
        ]
    return [Table(["Group", *columns.values()], _banded(cells, names), "Discrimination and calibration by group")]


def _label_blocks(scored: Scored, label: str, names: GroupNames) -> list[Block]:
    panels = {
        title_of(title): [names.numbers.share(names.bias.metrics[label, *group, rate]) for group in names.listed]
        for rate, title in ERROR_RATES.items()
    }
    caption = "Error rates with 95% intervals. The dashed line is the whole cohort's."
    if not names.numbers.exact:
        caption += " A dotted line spans a rate that rests on too few to be given closely."
    return [
        error_table(label, names),
        Bullets(label_findings(label, names)),
        figures.forest([names.in_sentence(group) for group in names.listed], panels, caption),
        *_difference_table(label, names),
        *_score_table(scored, label, names),
    ]


def bias_section(scored: Scored, bias: Bias, numbers: NumberFormat) -> Section:
    labels = sorted(bias.audit.groups, key=lambda label: label != ANY)
    if not labels:
        return Section("Subgroups", ["Every label is switched off."])
    scored, names = scored.reportable(), group_names(scored, bias, numbers)
    text = (
        "A false negative is a patient who is missed, and a false positive one who is asked needlessly. Flags are "
        "those of the whole chart. A gap counts as supported if it survives Holm's correction over every label, and "
        f"each of its rates rests on {FEWEST_TO_FIND} patients. Ruling one out takes {FEWEST_TO_CLEAR}."
    )
    if by_race_alone := int(race_ethnicity_groups(scored.encounters)[1].sum()):
        text += f" Ethnicity is blank for {numbers.count(by_race_alone)} encounters, so race alone placed them."
    if names.aliases and not numbers.exact:
        text += " The groups of a column that may name people are numbered. The bias report has the key."
    blocks: list[Block] = [Bullets(summary(names)), text, *_label_blocks(scored, labels[0], names)]
    with_gap = {gap.label for gap in told_gaps(names) if gap.verdict == "supported"}
    blocks += [Folded(title_of(label), _label_blocks(scored, label, names), label in with_gap) for label in labels[1:]]
    if names.aliases and numbers.exact:
        key = [[alias, group[1]] for group, alias in names.aliases.items()]
        blocks.append(Folded("What the validation report calls these groups", [Table(["There", "Here"], key, words=2)]))
    return Section("Subgroups", blocks)


def _cost_of_mitigation(label: str, before: Bias, after: Bias) -> str:
    alerts, ppv, fnr = (
        after.metrics[label, ALL, ALL, name].value - before.metrics[label, ALL, ALL, name].value
        for name in ("alerts_per_1000", "ppv", "fnr")
    )
    if np.isnan([alerts, ppv, fnr]).any():
        return "The cost for the whole cohort is not estimable."
    return (
        f"The cost for the whole cohort: {alerts:+z.1f} alerts per 1,000, PPV {100 * ppv:+z.1f} points, and "
        f"false-negative rate {100 * fnr:+z.1f} points."
    )


def mitigation_section(scored: Scored, before: Bias, after: Bias, numbers: NumberFormat) -> Section:
    fairness, names, blocks = scored.settings.fairness, group_names(scored, after, numbers), list[Block]()
    titles = [f"{name} {stage}" for name in ("FNR", "FPR", "PPV", "Alerts per 1,000") for stage in ("before", "after")]
    for label in after.audit.groups:
        cells = {}
        for group in names.listed:
            if group[0] in (ALL, fairness.mitigate_by):
                cells[group] = [
                    numbers.rate(bias.metrics[label, *group, name], digits)
                    for name, digits in (("fnr", 2), ("fpr", 3), ("ppv", 2))
                    for bias in (before, after)
                ]
                cells[group] += [
                    numbers.per_thousand(b.metrics[label, *group, "alerts_per_1000"]) for b in (before, after)
                ]
        blocks.append(Table(["Group", *titles], _banded(cells, names), title_of(label)))
        if numbers.exact:  # a change is a few patients, whom its size would count
            blocks.append(_cost_of_mitigation(label, before, after))
    how = "Each group is recalibrated"
    if fairness.mitigate == "thresholds":
        how = "Each group's threshold gives the cohort's sensitivity"
    text = (
        f"{how}, by {title_of(fairness.mitigate_by).lower()}. Both sides are cross-fitted, so no row helped to fit "
        "its own flag. A group with under 10 cases keeps the cohort's rule. Nothing is changed in the model: "
        "`smartai calibrate --mitigate` does that, after which screening needs each patient's group."
    )
    return Section("Mitigation", [text, *blocks])
