"""The pages of `evaluate`, `bias-report` and `report`."""

from typing import TYPE_CHECKING

from smartai.bundle import Bundle
from smartai.reports.calibration import calibration_section
from smartai.reports.explanations import sample_section
from smartai.reports.model_card import model_card
from smartai.reports.number_format import NumberFormat, written
from smartai.reports.page import Page, Section, Table, title_of
from smartai.reports.performance import (
    is_replayed,
    overall,
    patients_behind,
    performance_section,
    threshold_tables,
)
from smartai.reports.population import cohort_section
from smartai.reports.replay import replay_section
from smartai.reports.small_counts import ROUNDED_TO, numbers_to_share
from smartai.reports.subgroups import bias_section, mitigation_section
from smartai.validation.challenging import SUBSET
from smartai.validation.evaluation import ALL, MACRO, Bias, Metrics
from smartai.validation.replay import LIVE
from smartai.validation.scored import ANY, Scored

if TYPE_CHECKING:
    from smartai.explain.explainer import SampleExplanation


def _scope(label: str) -> str:
    return {MACRO: "mean of labels", ANY: "any label"}.get(label, title_of(label).lower())


def _tiles(scored: Scored, metrics: Metrics, numbers: NumberFormat) -> list[tuple[str, str, str]]:
    """The workload is the live service's, wherever there is a replay to show it."""
    if not (outcomes := list(scored.outcomes())):
        return []
    behind = {label: patients_behind(scored, metrics, label) for label in scored.labels}
    if (MACRO, ALL, ALL, "auroc") in metrics:
        ranked, rests_on = MACRO, min(behind.values())
    else:
        ranked, rests_on = max(behind.items(), key=lambda item: item[1])
    flagged = ANY if ANY in outcomes else ranked if ranked in outcomes else outcomes[-1]
    prefix = LIVE if is_replayed(metrics) else ""

    def tile(title: str, text: str, remark: str = "") -> tuple[str, str, str]:
        value, _, interval = text.partition(" (")
        return title, value, ", ".join(filter(None, [interval.rstrip(")"), remark]))

    def area(name: str) -> str:
        return numbers.statistic(overall(metrics, ranked, name), 2, rests_on)

    sensitivity, ppv, alerts = (
        overall(metrics, flagged, prefix + name) for name in ("sensitivity", "ppv", "alerts_per_1000")
    )
    live = "live" if prefix else ""
    return [
        tile(f"AUROC, {_scope(ranked)}", area("auroc")),
        tile(f"AUPRC, {_scope(ranked)}", area("auprc")),
        tile(f"Sensitivity, {_scope(flagged)}", numbers.rate(sensitivity), live),
        tile(f"PPV, {_scope(flagged)}", numbers.rate(ppv), live),
        tile(f"Alerts per 1,000, {_scope(flagged)}", numbers.per_thousand(alerts), live),
    ]


def _page(title: str, scored: Scored, metrics: Metrics, numbers: NumberFormat, sections: list[Section]) -> Page:
    subtitle = f"{scored.name}: {numbers.count(scored.counted.sum())} labelled encounters"
    notices = [notice.worded(numbers.count) for notice in scored.notices]
    if not numbers.exact:
        notices.append(
            f"This page holds no note text or ids. So that no small count of patients can be worked out, counts under "
            f"{numbers.fewest} are hidden, others are rounded to {ROUNDED_TO}, and rates come from the rounded counts. "
            "A rate that may rest on a small count is given by limits, such as “over 0.9”, which hold its whole "
            "interval, or as “too few”."
        )
    return Page(title, subtitle, sections, notices, _tiles(scored, metrics, numbers), scored.description)


def challenging_section(scored: Scored, metrics: Metrics, numbers: NumberFormat) -> list[Section]:
    rows = []
    for label in scored.labels:
        if (label, *SUBSET, "encounters") in metrics:
            behind = patients_behind(scored, metrics, label, SUBSET)
            rows.append(
                [
                    title_of(label),
                    numbers.count(metrics[label, *SUBSET, "encounters"].value),
                    *(numbers.statistic(metrics[label, *SUBSET, name], 2, behind) for name in ("auroc", "auprc")),
                    *(numbers.rate(metrics[label, *SUBSET, name]) for name in ("sensitivity", "ppv")),
                    written(numbers.f1(metrics[label, *SUBSET, "f1"])),
                ]
            )
    table = Table(["Label", "Encounters", "AUROC", "AUPRC", "Sensitivity", "PPV", "F1"], rows)
    return [Section("Challenging subset", ["Only notes that hold a trigger word.", table])] if rows else []


def _evaluation_sections(scored: Scored, metrics: Metrics, numbers: NumberFormat) -> list[Section]:
    return [
        performance_section(scored, metrics, numbers),
        *challenging_section(scored, metrics, numbers),
        *calibration_section(scored, metrics, numbers),
    ]


def evaluation_page(scored: Scored, metrics: Metrics) -> Page:
    numbers = NumberFormat()
    sections = [*_evaluation_sections(scored, metrics, numbers), cohort_section(scored, metrics, numbers)]
    return _page("Evaluation", scored, metrics, numbers, sections + replay_section(scored, metrics, numbers))


def calibration_page(scored: Scored, metrics: Metrics) -> Page:
    numbers = NumberFormat()
    thresholds = Section("Thresholds", threshold_tables(scored, metrics, numbers))
    return _page("Calibration", scored, metrics, numbers, [*calibration_section(scored, metrics, numbers), thresholds])


def _bias_sections(
    scored: Scored, bias: Bias, mitigated: tuple[Bias, Bias] | None, numbers: NumberFormat
) -> list[Section]:
    return [
        bias_section(scored, bias, numbers),
        *([mitigation_section(scored, *mitigated, numbers)] if mitigated else []),
    ]


def bias_page(scored: Scored, bias: Bias, mitigated: tuple[Bias, Bias] | None) -> Page:
    return _page(
        "Bias report", scored, bias.metrics, NumberFormat(), _bias_sections(scored, bias, mitigated, NumberFormat())
    )


def full_report(
    bundle: Bundle,
    scored: Scored,
    metrics: Metrics,
    bias: Bias,
    mitigated: tuple[Bias, Bias] | None,
    explanation: "SampleExplanation | None",
) -> Page:
    """Everything on one page that can be passed around."""
    numbers = numbers_to_share(scored.settings.smallest_count)
    sections = [
        *_evaluation_sections(scored, metrics, numbers),
        *_bias_sections(scored, bias, mitigated, numbers),
        *([sample_section(explanation, numbers)] if explanation else []),
        cohort_section(scored, metrics, numbers),
        *replay_section(scored, metrics, numbers),
        model_card(bundle, numbers),
    ]
    return _page("Validation report", scored, metrics, numbers, sections)
