"""What the subgroup audit found and what it could not check, in words."""

from collections.abc import Iterable
from dataclasses import replace

from smartai.cohort.demographics import UNKNOWN
from smartai.fairness.audit import ERROR_RATES, MATERIAL_GAP, Gap
from smartai.metrics.estimate import Estimate
from smartai.reports.group_names import GroupNames, grouping_title
from smartai.reports.number_format import Limits, Shown
from smartai.reports.page import title_of


def shown_rates(gap: Gap, names: GroupNames) -> tuple[Shown, Shown]:
    """The group's rate and the reference's, as far as the page may show them."""
    rates = (names.bias.metrics[gap.label, gap.by, group, gap.rate] for group in (gap.group, gap.reference))
    ours, theirs = map(names.numbers.share, rates)
    return ours, theirs


def _as_told(gap: Gap, names: GroupNames) -> Gap:
    """Where counts are small, each kind of verdict is a clue to them: "possibly chance" may fit a count of 1 alone.

    So a small count gets one clue at most: whether its own rate, of false negatives or positives, has a supported gap.
    """
    ours, theirs = shown_rates(gap, names)
    if isinstance(ours, Estimate) and isinstance(theirs, Estimate):
        return gap
    if gap.verdict == "supported" and gap.rate in ("fnr", "fpr"):
        return gap
    if ours is not None and theirs is not None:
        widest = max((ours.high or 1) - (theirs.low or 0), (theirs.high or 1) - (ours.low or 0))
        if widest <= MATERIAL_GAP[gap.rate]:
            return replace(gap, verdict="none")
    return replace(gap, verdict="thin")


def told_gaps(names: GroupNames) -> list[Gap]:
    return [_as_told(gap, names) for gap in names.bias.audit.gaps]


def _percent(shown: Estimate | Limits) -> str:
    if isinstance(shown, Limits):
        return shown.through(lambda share: 100 * share, digits=2).worded("%")
    return f"about {shown.value:.1%}" if shown.value < 0.1 else f"about {shown.value:.0%}"


def _tell_apart(*shown: Estimate | Limits) -> bool:
    """Whether the two, as they may be written, show which is the larger."""
    lower, upper = sorted((s.value, s.value) if isinstance(s, Estimate) else (s.low or 0, s.high or 1) for s in shown)
    return lower[1] < upper[0]


def _gap_in_words(gap: Gap, names: GroupNames) -> str:
    value, low, high = (100 * number for number in gap.difference[:3])
    groups = [(gap.by, gap.group), (gap.by, gap.reference)]
    group, reference = map(names.in_sentence, groups)
    rate = f"the {ERROR_RATES[gap.rate]} is"
    comparison = f"{'higher' if value > 0 else 'lower'} for {group} than for {reference}"
    if names.numbers.exact:
        return f"{rate} {abs(value):.1f} points {comparison} (difference {low:z.1f} to {high:z.1f})"
    ours, theirs = shown_rates(gap, names)
    if ours is None or theirs is None or not _tell_apart(ours, theirs):
        return f"{rate} {comparison}, though the counts are too small to show by how much"
    return f"{rate} {comparison} ({_percent(ours)} against {_percent(theirs)})"


def _groups_in_words(gaps: Iterable[Gap], names: GroupNames) -> str:
    groups = dict.fromkeys((gap.by, gap.group) for gap in gaps)
    return ", ".join(names.in_sentence(group) for group in groups if names.is_listed(group))


def _not_compared(names: GroupNames) -> list[str]:
    """The groupings in which no comparison could even be tried."""
    return [
        grouping_title(grouping.by).lower()
        for grouping in names.bias.groupings
        if sum(UNKNOWN not in name and names.is_listed((grouping.by, name)) for name in grouping.names) < 2
    ]


def summary(names: GroupNames) -> list[str]:
    """Every supported gap in any label, and then all that could not be checked."""
    gaps = told_gaps(names)
    lines = [
        f"{title_of(gap.label)}: the data supports a gap: {_gap_in_words(gap, names)}."
        for gap in gaps
        if gap.verdict == "supported"
    ]
    if unscored := [names.in_sentence(group) for group in names.bias.more_often_unscored if names.is_listed(group)]:
        lines.append(
            f"Encounters more often have no score for: {', '.join(unscored)}. No flag can find their cases, and the "
            "rates here leave them out."
        )
    verdicts = {gap.verdict for gap in gaps}
    if verdicts <= {"thin"}:
        lines.append("Nothing could be checked here, so this says nothing about whether the model treats groups alike.")
    elif verdicts == {"none"} and not lines:
        lines.append("Every comparison that could be made rules out a gap that would matter.")
    elif not lines:
        lines.append("This neither shows a gap nor rules one out.")
    if missing := _not_compared(names):
        lines.append(f"Could not be checked by {'; '.join(missing)}: the data has no two known groups to compare.")
    if unsure := _groups_in_words((gap for gap in gaps if gap.verdict == "suggestive"), names):
        lines.append(f"A difference that may be chance, among so many comparisons, shows for: {unsure}.")
    if thin := _groups_in_words((gap for gap in gaps if gap.verdict == "thin"), names):
        lines.append(f"Too few patients to find or rule out a gap in at least one rate for: {thin}.")
    if not names.numbers.exact:
        lines.append(
            f"A group of under {names.numbers.fewest} encounters, if there is one, is neither listed nor cleared. "
            "The bias report has exact counts, and may say more where they are small."
        )
    return lines


def label_findings(label: str, names: GroupNames) -> list[str]:
    """The rest of what can be said of one label, rate by rate."""
    listed = (gap for gap in names.bias.audit.gaps if gap.label == label and names.is_listed((gap.by, gap.group)))
    gaps = [_as_told(gap, names) for gap in listed]
    lines = [
        f"Possibly chance, among so many comparisons: {_gap_in_words(gap, names)}."
        for gap in gaps
        if gap.verdict == "suggestive"
    ]
    for rate, title in ERROR_RATES.items():
        own = [gap for gap in gaps if gap.rate == rate]
        if cleared := _groups_in_words((gap for gap in own if gap.verdict == "none"), names):
            lines.append(
                f"The {title} is within {100 * MATERIAL_GAP[rate]:.0f} points of the reference for: {cleared}."
            )
        if thin := _groups_in_words((gap for gap in own if gap.verdict == "thin"), names):
            lines.append(f"Too few to say whether the {title} differs for: {thin}.")
    return lines
