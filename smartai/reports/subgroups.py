"""Sections on error rates by subgroup, and on mitigation."""

import numpy as np

from smartai.cohort.demographics import race_ethnicity_groups
from smartai.fairness.audit import ERROR_RATES, FEWEST_TO_CLEAR, FEWEST_TO_FIND
from smartai.reports import figures
from smartai.reports.findings import compared_rates, label_findings, labels_with_gap, summary
from smartai.reports.group_names import Group, GroupNames
from smartai.reports.lookups import has_metric, in_group, overall, patients_behind
from smartai.reports.number_format import NumberFormat, written
from smartai.reports.page import Block, Bullets, Folded, Section, Table, title_of
from smartai.validation.evaluation import ALL, Bias, MetricKey
from smartai.validation.scored import ANY, Scored

_ERROR_RATE_DIGITS = {"fdr": 2, "fpr": 3, "for": 3, "fnr": 2}
_ERROR_RATE_TITLES = [title_of(title) for title in ERROR_RATES.values()]
_SCORE_STATISTIC_TITLES = {
    "auroc": "AUROC",
    "calibration_slope": "Slope",
    "calibration_in_the_large": "In the large",
    "brier": "Brier score",
}
_MITIGATED_RATE_DIGITS = {"fnr": 2, "fpr": 3, "ppv": 2}


def group_names(scored: Scored, bias: Bias, numbers: NumberFormat) -> GroupNames:
    return GroupNames(bias, numbers, scored.settings.fairness.named_in_report)


def error_table(label: str, names: GroupNames) -> Table:
    """This is the paper's Table 3."""
    metrics = names.bias.metrics
    cells = {}
    for group in names.listed:
        counts = [
            names.numbers.count(metrics[MetricKey(label, *group, name)].value) for name in ("encounters", "cases")
        ]
        rates = [
            names.numbers.rate_and_counts(metrics[MetricKey(label, *group, rate)], digits)
            for rate, digits in _ERROR_RATE_DIGITS.items()
        ]
        cells[group] = counts + rates
    return Table(["Group", "Encounters", "Cases", *_ERROR_RATE_TITLES], names.table_rows(cells), title_of(label))


def _difference_table(label: str, names: GroupNames) -> list[Block]:
    gaps = {(Group(gap.by, gap.group), gap.rate): gap for gap in names.bias.audit.gaps if gap.label == label}
    references = {group: Group(gap.by, gap.reference) for (group, _rate), gap in gaps.items()}
    cells = {}
    for group in names.listed:
        if group not in references:
            continue
        cells[group] = [names.in_table(references[group])]
        for rate, digits in _ERROR_RATE_DIGITS.items():
            gap = gaps[group, rate]
            ours, theirs = compared_rates(gap, names.bias)
            cells[group].append(written(names.numbers.difference(gap.difference, ours, theirs), digits))
    if not cells:
        return []
    titles = ["Group", "Reference", *_ERROR_RATE_TITLES]
    return [Table(titles, names.table_rows(cells), "Difference from the reference group", words=2)]


def _score_table(scored: Scored, label: str, names: GroupNames) -> list[Block]:
    metrics = names.bias.metrics
    titles = {name: title for name, title in _SCORE_STATISTIC_TITLES.items() if has_metric(metrics, label, name)}
    if not titles:
        return []
    cells = {}
    for group in names.listed:
        rests_on = patients_behind(scored, metrics, label, group)
        estimates = [in_group(metrics, label, group, name) for name in titles]
        cells[group] = [written(names.numbers.statistic(estimate, rests_on), digits=3) for estimate in estimates]
    return [Table(["Group", *titles.values()], names.table_rows(cells), "Discrimination and calibration by group")]


def _error_rate_plot(label: str, names: GroupNames) -> Block:
    panels = {}
    for rate, title in ERROR_RATES.items():
        estimates = [names.bias.metrics[MetricKey(label, *group, rate)] for group in names.listed]
        panels[title_of(title)] = [names.numbers.share(estimate) for estimate in estimates]
    caption = "Error rates with 95% intervals. The dashed line is the whole cohort's."
    if not names.numbers.exact:
        caption += " A dotted line spans a rate that rests on too few to be given closely."
    return figures.forest([names.in_sentence(group) for group in names.listed], panels, caption)


def _label_blocks(scored: Scored, label: str, names: GroupNames) -> list[Block]:
    return [
        error_table(label, names),
        Bullets(label_findings(label, names)),
        _error_rate_plot(label, names),
        *_difference_table(label, names),
        *_score_table(scored, label, names),
    ]


def _how_groups_are_compared(scored: Scored, names: GroupNames) -> str:
    text = (
        "A false negative is a patient who is missed, and a false positive one who is asked needlessly. Flags are "
        "those of the whole chart. A gap counts as supported if it survives Holm's correction over every label, and "
        f"each of its rates rests on {FEWEST_TO_FIND} patients. Ruling one out takes {FEWEST_TO_CLEAR}."
    )
    _, by_race_alone = race_ethnicity_groups(scored.encounters)
    if by_race_alone.any():
        count = names.numbers.count(int(by_race_alone.sum()))
        text += f" Ethnicity is blank for {count} encounters, so race alone placed them."
    if names.aliases and not names.numbers.exact:
        text += " The groups of a column that may name people are numbered. The bias report has the key."
    return text


def _key_to_aliases(names: GroupNames) -> Folded:
    rows = [[alias, group.name] for group, alias in names.aliases.items()]
    return Folded("What the validation report calls these groups", [Table(["There", "Here"], rows, words=2)])


def bias_section(scored: Scored, bias: Bias, numbers: NumberFormat) -> Section:
    """One label is shown, which is `any` where there is one. The others are folded away unless they have a gap."""
    if not bias.audit.groups:
        return Section("Subgroups", ["Every label is switched off."])
    first_label, *other_labels = sorted(bias.audit.groups, key=lambda label: label != ANY)
    names = group_names(scored, bias, numbers)
    scored = scored.reportable()
    blocks: list[Block] = [
        Bullets(summary(names)),
        _how_groups_are_compared(scored, names),
        *_label_blocks(scored, first_label, names),
    ]
    with_gap = labels_with_gap(names)
    for label in other_labels:
        blocks.append(Folded(title_of(label), _label_blocks(scored, label, names), open=label in with_gap))
    if names.aliases and numbers.exact:
        blocks.append(_key_to_aliases(names))
    return Section("Subgroups", blocks)


def _mitigation_table(label: str, before: Bias, after: Bias, by: str, names: GroupNames) -> Table:
    cells: dict[Group, list[str]] = {}
    for group in names.listed:
        if group.by not in (ALL, by):
            continue
        cells[group] = []
        for rate, digits in _MITIGATED_RATE_DIGITS.items():
            for bias in (before, after):
                cells[group].append(names.numbers.rate(bias.metrics[MetricKey(label, *group, rate)], digits))
        for bias in (before, after):
            cells[group].append(names.numbers.per_thousand(bias.metrics[MetricKey(label, *group, "alerts_per_1000")]))
    titles = ["Group"]
    for title in ("FNR", "FPR", "PPV", "Alerts per 1,000"):
        titles += [f"{title} before", f"{title} after"]
    return Table(titles, names.table_rows(cells), title_of(label))


def _cost_of_mitigation(label: str, before: Bias, after: Bias) -> str:
    def change(name: str) -> float:
        return overall(after.metrics, label, name).value - overall(before.metrics, label, name).value

    alerts = change("alerts_per_1000")
    ppv = change("ppv")
    fnr = change("fnr")
    if np.isnan([alerts, ppv, fnr]).any():
        return "The cost for the whole cohort is not estimable."
    return (
        f"The cost for the whole cohort: {alerts:+z.1f} alerts per 1,000, PPV {100 * ppv:+z.1f} points, and "
        f"false-negative rate {100 * fnr:+z.1f} points."
    )


def mitigation_section(scored: Scored, before: Bias, after: Bias, numbers: NumberFormat) -> Section:
    fairness = scored.settings.fairness
    if fairness.mitigate == "thresholds":
        how = "Each group's threshold gives the cohort's sensitivity"
    else:
        how = "Each group is recalibrated"
    blocks: list[Block] = [
        f"{how}, by {title_of(fairness.mitigate_by).lower()}. Both sides are cross-fitted, so no row helped to fit "
        "its own flag. A group with under 10 cases keeps the cohort's rule. Nothing is changed in the model: "
        "`smartai calibrate --mitigate` does that, after which screening needs each patient's group."
    ]
    names = group_names(scored, after, numbers)
    for label in after.audit.groups:
        blocks.append(_mitigation_table(label, before, after, fairness.mitigate_by, names))
        if numbers.exact:  # a change is a few patients, whom its size would count
            blocks.append(_cost_of_mitigation(label, before, after))
    return Section("Mitigation", blocks)
