"""The pages of `evaluate`, `bias-report` and `report`."""

import re
from typing import TYPE_CHECKING

from smartai.bundle import Bundle
from smartai.reports.calibration import calibration_section
from smartai.reports.explanations import sample_section
from smartai.reports.model_card import model_card
from smartai.reports.page import Numbers, Page, Section, Table, title_of
from smartai.reports.performance import overall, performance_section
from smartai.reports.population import cohort_section
from smartai.reports.replay import replay_section
from smartai.reports.subgroups import bias_section, mitigation_section
from smartai.validation.challenging import SUBSET
from smartai.validation.evaluation import Bias, Metrics
from smartai.validation.scored import Scored

if TYPE_CHECKING:
    from smartai.explain.explainer import SampleExplanation


def _tiles(scored: Scored, metrics: Metrics, numbers: Numbers) -> list[tuple[str, str, str]]:
    if not (outcomes := list(scored.outcomes())):
        return []
    label = outcomes[-1]
    ranked = "macro" if any(key[0] == "macro" for key in metrics) else scored.labels[0]
    tiles = []
    for title, of, name, digits in (
        ("AUROC", ranked, "auroc", 2),
        ("AUPRC", ranked, "auprc", 2),
        ("Sensitivity", label, "sensitivity", 2),
        ("PPV", label, "ppv", 2),
        ("Alerts per 1,000", label, "alerts_per_1000", 0),
    ):
        text = numbers.estimate(overall(metrics, of, name), digits, overall(metrics, of, "cases").value)
        value, _, interval = text.partition(" (")
        scope = {"macro": "mean of labels", "any": "any label"}.get(of, title_of(of).lower())
        tiles.append((f"{title}, {scope}", value, interval.rstrip(")")))
    return tiles


def _page(title: str, scored: Scored, metrics: Metrics, numbers: Numbers, sections: list[Section]) -> Page:
    subtitle = f"{scored.name}: {numbers.count(len(scored.reportable().raw))} labelled encounters"
    # A notice that counts patients starts with the count.
    notices = [re.sub(r"^[\d,]+", lambda n: numbers.count(int(n[0].replace(",", ""))), text) for text in scored.notices]
    if numbers.smallest > 1:
        notices.append(
            f"This page holds no note text or ids. Counts under {numbers.smallest} and figures that rest on so few are "
            "hidden, and other counts are rounded to 5."
        )
    return Page(title, subtitle, sections, notices, _tiles(scored, metrics, numbers))


def challenging_section(metrics: Metrics, numbers: Numbers) -> list[Section]:
    found = {(key[0], key[3]): value for key, value in metrics.items() if key[1:3] == SUBSET}
    names = ("auroc", "auprc", "sensitivity", "ppv", "f1")
    rows = [
        [title_of(label), numbers.count(found[label, "encounters"].value)]
        + [numbers.estimate(found[label, name], 2, cases.value) for name in names]
        for (label, metric), cases in found.items()
        if metric == "cases" and (label, "auroc") in found
    ]
    table = Table(["Label", "Encounters", "AUROC", "AUPRC", "Sensitivity", "PPV", "F1"], rows)
    return [Section("Challenging subset", ["Only notes that hold a trigger word.", table])] if rows else []


def _evaluation_sections(scored: Scored, metrics: Metrics, numbers: Numbers) -> list[Section]:
    return [
        performance_section(scored, metrics, numbers),
        *challenging_section(metrics, numbers),
        *calibration_section(scored, metrics, numbers),
    ]


def evaluation_page(scored: Scored, metrics: Metrics) -> Page:
    numbers = Numbers()
    sections = [*_evaluation_sections(scored, metrics, numbers), cohort_section(scored, metrics, numbers)]
    return _page("Evaluation", scored, metrics, numbers, sections + replay_section(scored, metrics, numbers))


def calibration_page(scored: Scored, metrics: Metrics) -> Page:
    return _page("Calibration", scored, metrics, Numbers(), calibration_section(scored, metrics, Numbers()))


def _bias_sections(scored: Scored, bias: Bias, mitigated: tuple[Bias, Bias] | None, numbers: Numbers) -> list[Section]:
    return [
        bias_section(scored, bias, numbers),
        *([mitigation_section(scored, *mitigated, numbers)] if mitigated else []),
    ]


def bias_page(scored: Scored, bias: Bias, mitigated: tuple[Bias, Bias] | None) -> Page:
    return _page("Bias report", scored, bias.metrics, Numbers(), _bias_sections(scored, bias, mitigated, Numbers()))


def full_report(
    bundle: Bundle,
    scored: Scored,
    metrics: Metrics,
    bias: Bias,
    mitigated: tuple[Bias, Bias] | None,
    explanation: "SampleExplanation | None",
) -> Page:
    """Everything on one page that can be passed around."""
    numbers = Numbers(scored.settings.smallest_count)
    sections = [
        *_evaluation_sections(scored, metrics, numbers),
        *_bias_sections(scored, bias, mitigated, numbers),
        *([sample_section(explanation, numbers)] if explanation else []),
        cohort_section(scored, metrics, numbers),
        *replay_section(scored, metrics, numbers),
        model_card(bundle, numbers),
    ]
    return _page("Validation report", scored, metrics, numbers, sections)
