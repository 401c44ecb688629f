"""What the subgroup audit found and what it could not check, in words."""

from collections.abc import Iterable
from dataclasses import replace

from smartai.cohort.demographics import UNKNOWN
from smartai.fairness.audit import ERROR_RATES, MATERIAL_GAP, Gap, Verdict
from smartai.metrics.estimate import Estimate
from smartai.reports.group_names import Group, GroupNames, grouping_title, groups_in
from smartai.reports.number_format import Limits, Shown, highest, lowest
from smartai.reports.page import title_of
from smartai.validation.evaluation import Bias, MetricKey


def compared_rates(gap: Gap, bias: Bias) -> tuple[Estimate, Estimate]:
    """Return the group's rate and the reference's."""
    ours = bias.metrics[MetricKey(gap.label, gap.by, gap.group, gap.rate)]
    theirs = bias.metrics[MetricKey(gap.label, gap.by, gap.reference, gap.rate)]
    return ours, theirs


def _shown_rates(gap: Gap, names: GroupNames) -> tuple[Shown, Shown]:
    ours, theirs = compared_rates(gap, names.bias)
    return names.numbers.share(ours), names.numbers.share(theirs)


def _shown_verdict(gap: Gap, names: GroupNames) -> Verdict:
    """Where counts are small, each kind of verdict is a clue to them: "possibly chance" may fit a count of 1 alone.

    So a small count gets one clue at most: whether its own rate, of false negatives or positives, has a supported gap.
    """
    ours, theirs = _shown_rates(gap, names)
    if isinstance(ours, Estimate) and isinstance(theirs, Estimate):
        return gap.verdict
    if gap.verdict == "supported" and gap.rate in ("fnr", "fpr"):
        return gap.verdict
    if ours is None or theirs is None:
        return "too_few"
    widest_gap = max(highest(ours) - lowest(theirs), highest(theirs) - lowest(ours))
    return "ruled_out" if widest_gap <= MATERIAL_GAP[gap.rate] else "too_few"


def _as_shown(gaps: Iterable[Gap], names: GroupNames) -> list[Gap]:
    return [replace(gap, verdict=_shown_verdict(gap, names)) for gap in gaps]


def _with_verdict(gaps: Iterable[Gap], verdict: Verdict) -> list[Gap]:
    return [gap for gap in gaps if gap.verdict == verdict]


def _percent(shown: Estimate | Limits) -> str:
    if isinstance(shown, Limits):
        return shown.transformed(lambda share: 100 * share, digits=2).worded("%")
    if shown.value < 0.1:
        return f"about {shown.value:.1%}"
    return f"about {shown.value:.0%}"


def _is_clearly_below(first: Estimate | Limits, second: Estimate | Limits) -> bool:
    """Say whether the two, as `_percent` writes them, show that the first is the smaller."""
    first_at_most = first.value if isinstance(first, Estimate) else highest(first)
    second_at_least = second.value if isinstance(second, Estimate) else lowest(second)
    return first_at_most < second_at_least


def _gap_in_words(gap: Gap, names: GroupNames) -> str:
    points = gap.difference.times(100)
    direction = "higher" if points.value > 0 else "lower"
    group = names.in_sentence(Group(gap.by, gap.group))
    reference = names.in_sentence(Group(gap.by, gap.reference))
    subject = f"the {ERROR_RATES[gap.rate]} is"
    comparison = f"{direction} for {group} than for {reference}"
    if names.numbers.exact:
        interval = f"{points.low:z.1f} to {points.high:z.1f}"
        return f"{subject} {abs(points.value):.1f} points {comparison} (difference {interval})"

    ours, theirs = _shown_rates(gap, names)
    if ours is None or theirs is None or not (_is_clearly_below(ours, theirs) or _is_clearly_below(theirs, ours)):
        return f"{subject} {comparison}, though the counts are too small to show by how much"
    return f"{subject} {comparison} ({_percent(ours)} against {_percent(theirs)})"


def _groups_in_words(groups: Iterable[Group], names: GroupNames) -> str:
    return ", ".join(names.in_sentence(group) for group in groups if names.is_listed(group))


def _groups_with_verdict(gaps: Iterable[Gap], verdict: Verdict, names: GroupNames) -> str:
    distinct = dict.fromkeys(Group(gap.by, gap.group) for gap in _with_verdict(gaps, verdict))
    return _groups_in_words(distinct, names)


def _groupings_not_compared(names: GroupNames) -> list[str]:
    """Return the titles of the groupings in which no comparison could even be tried."""
    titles = []
    for grouping in names.bias.groupings:
        known = [group for group in groups_in(grouping) if UNKNOWN not in group.name and names.is_listed(group)]
        if len(known) < 2:
            titles.append(grouping_title(grouping.by).lower())
    return titles


def _what_was_found(gaps: list[Gap], names: GroupNames) -> list[str]:
    lines = [
        f"{title_of(gap.label)}: the data supports a gap: {_gap_in_words(gap, names)}."
        for gap in _with_verdict(gaps, "supported")
    ]
    often_unscored = [Group(by, name) for by, name in names.bias.more_often_unscored]
    if unscored := _groups_in_words(often_unscored, names):
        lines.append(
            f"Encounters more often have no score for: {unscored}. No flag can find their cases, and the "
            "rates here leave them out."
        )
    if all(gap.verdict == "too_few" for gap in gaps):
        lines.append("Nothing could be checked here, so this says nothing about whether the model treats groups alike.")
    if lines:
        return lines
    if all(gap.verdict == "ruled_out" for gap in gaps):
        return ["Every comparison that could be made rules out a gap that would matter."]
    return ["This neither shows a gap nor rules one out."]


def _what_was_not_settled(gaps: list[Gap], names: GroupNames) -> list[str]:
    lines = []
    if missing := _groupings_not_compared(names):
        lines.append(f"Could not be checked by {'; '.join(missing)}: the data has no two known groups to compare.")
    if unsure := _groups_with_verdict(gaps, "suggestive", names):
        lines.append(f"A difference that may be chance, among so many comparisons, shows for: {unsure}.")
    if too_few := _groups_with_verdict(gaps, "too_few", names):
        lines.append(f"Too few patients to find or rule out a gap in at least one rate for: {too_few}.")
    if not names.numbers.exact:
        lines.append(
            f"A group of under {names.numbers.fewest} encounters, if there is one, is neither listed nor cleared. "
            "The bias report has exact counts, and may say more where they are small."
        )
    return lines


def summary(names: GroupNames) -> list[str]:
    """State every supported gap in any label, and then all that could not be checked."""
    gaps = _as_shown(names.bias.audit.gaps, names)
    return _what_was_found(gaps, names) + _what_was_not_settled(gaps, names)


def labels_with_gap(names: GroupNames) -> set[str]:
    """Return the labels in which the summary states a supported gap."""
    gaps = _as_shown(names.bias.audit.gaps, names)
    return {gap.label for gap in _with_verdict(gaps, "supported")}


def label_findings(label: str, names: GroupNames) -> list[str]:
    """State the rest of what can be said of one label, rate by rate."""
    listed = [gap for gap in names.bias.audit.gaps if gap.label == label and names.is_listed(Group(gap.by, gap.group))]
    gaps = _as_shown(listed, names)
    lines = [
        f"Possibly chance, among so many comparisons: {_gap_in_words(gap, names)}."
        for gap in _with_verdict(gaps, "suggestive")
    ]
    for rate, title in ERROR_RATES.items():
        of_rate = [gap for gap in gaps if gap.rate == rate]
        if cleared := _groups_with_verdict(of_rate, "ruled_out", names):
            points = 100 * MATERIAL_GAP[rate]
            lines.append(f"The {title} is within {points:.0f} points of the reference for: {cleared}.")
        if too_few := _groups_with_verdict(of_rate, "too_few", names):
            lines.append(f"Too few to say whether the {title} differs for: {too_few}.")
    return lines
