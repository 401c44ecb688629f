"""Sections on error rates by subgroup, and on mitigation."""

import numpy as np

from smartai.cohort.demographics import race_ethnicity_groups
from smartai.fairness.audit import ERROR_RATES, FEWEST_ROWS, MATERIAL_GAP, Audit, Gap
from smartai.metrics.resampling import Estimate
from smartai.reports import figures
from smartai.reports.page import Block, Bullets, Folded, Numbers, Section, Table, title_of
from smartai.validation.evaluation import ALL, Bias, Metrics
from smartai.validation.scored import ANY, Scored

_DIGITS = {"fdr": 2, "fpr": 3, "for": 3, "fnr": 2}
_UNKNOWN = Estimate(np.nan)


def _banded(keys: list[tuple[str, str]], cells: list[list[str]]) -> list[list[str]]:
    rows, band = [], ALL
    for (by, group), values in zip(keys, cells, strict=True):
        rows += [[" and ".join(map(title_of, by.split("+")))]] if by != band else []
        rows.append(["All encounters" if by == ALL else group, *values])
        band = by
    return rows


def _shown(metrics: Metrics, label: str, key: tuple[str, str], name: str, numbers: Numbers) -> Estimate:
    """Undefined where the group's cases are too few to show, since its rates would give their number away."""
    estimate = metrics.get((label, *key, name), _UNKNOWN)
    few = any(numbers.hides(metrics[label, *key, count].value) for count in ("encounters", "cases"))
    return estimate._replace(denominator=0.5) if few else estimate


def error_table(label: str, bias: Bias, numbers: Numbers) -> Table:
    """The paper's Table 3."""
    keys = list(bias.audits[label].groups)
    cells = [
        [numbers.count(bias.metrics[label, *key, name].value) for name in ("encounters", "cases")]
        + [numbers.rate(_shown(bias.metrics, label, key, rate, numbers), _DIGITS[rate]) for rate in ERROR_RATES]
        for key in keys
    ]
    return Table(
        ["Group", "Encounters", "Cases", *map(title_of, ERROR_RATES.values())],
        _banded(keys, cells),
        title_of(label),
    )


def _sentence(gap: Gap) -> str:
    value, low, high = (100 * number for number in gap.difference[:3])
    return (
        f"the {ERROR_RATES[gap.rate]} is {abs(value):.1f} points {'higher' if value > 0 else 'lower'} for "
        f"{gap.group} than "
        f"for {gap.reference} (difference {low:z.1f} to {high:z.1f})"
    )


def findings(audit: Audit, visible: list[Gap]) -> list[str]:
    """In plain words, the gaps that the data supports and where it is too thin to say."""
    lines = [f"The data supports a gap: {_sentence(gap)}." for gap in visible if gap.verdict == "supported"]
    lines = lines or ["No gap is clear once the number of comparisons is allowed for."]
    lines += [
        f"Possibly chance, among so many comparisons: {_sentence(g)}." for g in visible if g.verdict == "suggestive"
    ]
    for rate, title in ERROR_RATES.items():
        gaps = [gap for gap in audit.gaps if gap.rate == rate]
        thin = [
            f"{g.group} {title_of(g.by).lower()}" if g.group in ("Other", "Unknown") else g.group
            for g in gaps
            if g.verdict == "thin" or g not in visible
        ]
        if thin:
            lines.append(f"Too few to say whether the {title} differs for: {', '.join(thin)}.")
        elif gaps and all(gap.verdict == "none" for gap in gaps):
            lines.append(
                f"The {title} is within {100 * MATERIAL_GAP[rate]:.0f} points of the reference in every group."
            )
    return lines


def visible_gaps(label: str, bias: Bias, numbers: Numbers) -> list[Gap]:
    return [
        gap
        for gap in bias.audits[label].gaps
        if not any(
            numbers.hides(_shown(bias.metrics, label, (gap.by, g), gap.rate, numbers).denominator)
            for g in (gap.group, gap.reference)
        )
    ]


def _label_blocks(label: str, bias: Bias, numbers: Numbers) -> list[Block]:
    audit, metrics = bias.audits[label], bias.metrics
    keys, gaps = list(audit.groups), visible_gaps(label, bias, numbers)
    names = ["All encounters" if by == ALL else f"{title_of(by).split(' ')[0]}: {group}" for by, group in keys]
    shown = {
        title_of(title): [_shown(metrics, label, key, rate, numbers) for key in keys]
        for rate, title in ERROR_RATES.items()
    }
    panels = {title: [_UNKNOWN if numbers.hides(e.denominator) else e for e in some] for title, some in shown.items()}
    compared = {(gap.by, gap.group): gap.reference for gap in audit.gaps}
    differences = {(gap.by, gap.group, gap.rate): numbers.estimate(gap.difference, _DIGITS[gap.rate]) for gap in gaps}
    cells = [
        [reference, *(differences.get((*key, rate), "hidden") for rate in ERROR_RATES)]
        for key, reference in compared.items()
    ]
    blocks: list[Block] = [
        error_table(label, bias, numbers),
        Bullets(findings(audit, gaps)),
        figures.forest(names, panels, "Error rates with 95% intervals. The dashed line is the whole cohort's."),
        Table(
            ["Group", "Reference", *map(title_of, ERROR_RATES.values())],
            _banded(list(compared), cells),
            "Difference from the reference group",
            2,
        ),
    ]
    if (label, ALL, ALL, "auroc") in metrics:
        columns = {
            "auroc": "AUROC",
            "calibration_slope": "Slope",
            "calibration_in_the_large": "In the large",
            "brier": "Brier score",
        }
        columns = {name: title for name, title in columns.items() if (label, ALL, ALL, name) in metrics}
        cells = [[numbers.estimate(_shown(metrics, label, key, name, numbers), 3) for name in columns] for key in keys]
        blocks.append(
            Table(["Group", *columns.values()], _banded(keys, cells), "Discrimination and calibration by group")
        )
    return blocks


def bias_section(scored: Scored, bias: Bias, numbers: Numbers) -> Section:
    labels = sorted(bias.audits, key=lambda label: label != ANY)
    if not labels:
        return Section("Subgroups", ["Every label is switched off."])
    by_race_alone = int(race_ethnicity_groups(scored.encounters)[1].sum())
    text = (
        "A false negative is a patient who is missed, and a false positive one who is asked needlessly. A "
        "gap counts as "
        f"supported if it survives Holm's correction; a rate on under {FEWEST_ROWS} encounters is too thin to clear."
        + f" Ethnicity is blank for {numbers.count(by_race_alone)} encounters, so race alone placed them."
        * bool(by_race_alone)
    )
    others = [Folded(title_of(label), _label_blocks(label, bias, numbers)) for label in labels[1:]]
    return Section("Subgroups", [text, *_label_blocks(labels[0], bias, numbers), *others])


def mitigation_section(scored: Scored, before: Bias, after: Bias, numbers: Numbers) -> Section:
    fairness, blocks = scored.settings.fairness, list[Block]()
    shown = {"fnr": 2, "fpr": 3, "ppv": 2, "alerts_per_1000": 0}
    for label, audit in after.audits.items():
        keys = [key for key in audit.groups if key[0] in (ALL, fairness.mitigate_by)]
        cells = [
            [
                numbers.estimate(_shown(bias.metrics, label, key, name, numbers), digits)
                for name, digits in shown.items()
                for bias in (before, after)
            ]
            for key in keys
        ]
        names = [
            f"{name} {stage}" for name in ("FNR", "FPR", "PPV", "Alerts per 1,000") for stage in ("before", "after")
        ]
        change = {
            name: after.metrics[label, ALL, ALL, name].value - before.metrics[label, ALL, ALL, name].value
            for name in shown
        }
        blocks += [
            Table(["Group", *names], _banded(keys, cells), title_of(label)),
            f"The cost for the whole cohort: {change['alerts_per_1000']:+z.1f} alerts per 1,000, PPV "
            f"{100 * change['ppv']:+z.1f} "
            f"points, and false-negative rate {100 * change['fnr']:+z.1f} points.",
        ]
    how = (
        "Each group is recalibrated"
        if fairness.mitigate == "recalibrate"
        else "Each group's threshold gives the cohort's sensitivity"
    )
    text = (
        f"{how}, by {title_of(fairness.mitigate_by).lower()}. Both sides are cross-fitted, so no row helped "
        "to fit its own "
        "flag. A group with under 10 cases keeps the cohort's rule. Nothing is changed in the model: "
        "`smartai calibrate "
        "--mitigate` does that, after which screening needs each patient's group."
    )
    return Section("Mitigation", [text, *blocks])
