"""The pages of `evaluate`, `calibrate`, `bias-report` and `report`."""

from typing import TYPE_CHECKING

from smartai.bundle import Bundle
from smartai.reports.calibration import calibration_section
from smartai.reports.explanations import sample_section
from smartai.reports.model_card import model_card
from smartai.reports.number_format import NumberFormat
from smartai.reports.page import Page, Section
from smartai.reports.performance import challenging_section, performance_section, threshold_tables
from smartai.reports.population import cohort_section
from smartai.reports.replay import replay_section
from smartai.reports.small_counts import numbers_to_share
from smartai.reports.subgroups import bias_section, mitigation_section
from smartai.reports.tiles import headline_tiles
from smartai.validation.evaluation import Bias, Metrics
from smartai.validation.scored import Scored

if TYPE_CHECKING:
    from smartai.explain.results import SampleExplanation


def _page(title: str, scored: Scored, metrics: Metrics, numbers: NumberFormat, sections: list[Section]) -> Page:
    cohort_notices = [notice.worded(numbers.count) for notice in scored.notices]
    return Page(
        title=title,
        subtitle=f"{scored.name}: {numbers.count(scored.counted.sum())} labelled encounters",
        sections=sections,
        notices=cohort_notices + numbers.notices(),
        tiles=headline_tiles(scored, metrics, numbers),
        describes=scored.description,
    )


def _evaluation_sections(scored: Scored, metrics: Metrics, numbers: NumberFormat) -> list[Section]:
    return [
        performance_section(scored, metrics, numbers),
        *challenging_section(scored, metrics, numbers),
        *calibration_section(scored, metrics, numbers),
    ]


def _bias_sections(
    scored: Scored, bias: Bias, mitigated: tuple[Bias, Bias] | None, numbers: NumberFormat
) -> list[Section]:
    sections = [bias_section(scored, bias, numbers)]
    if mitigated:
        before, after = mitigated
        sections.append(mitigation_section(scored, before, after, numbers))
    return sections


def evaluation_page(scored: Scored, metrics: Metrics) -> Page:
    numbers = NumberFormat()
    sections = [
        *_evaluation_sections(scored, metrics, numbers),
        cohort_section(scored, metrics, numbers),
        *replay_section(scored, metrics, numbers),
    ]
    return _page("Evaluation", scored, metrics, numbers, sections)


def calibration_page(scored: Scored, metrics: Metrics) -> Page:
    numbers = NumberFormat()
    sections = [
        *calibration_section(scored, metrics, numbers),
        Section("Thresholds", threshold_tables(scored, metrics, numbers)),
    ]
    return _page("Calibration", scored, metrics, numbers, sections)


def bias_page(scored: Scored, bias: Bias, mitigated: tuple[Bias, Bias] | None) -> Page:
    numbers = NumberFormat()
    sections = _bias_sections(scored, bias, mitigated, numbers)
    return _page("Bias report", scored, bias.metrics, numbers, sections)


def full_report(
    bundle: Bundle,
    scored: Scored,
    metrics: Metrics,
    bias: Bias,
    mitigated: tuple[Bias, Bias] | None,
    explanation: "SampleExplanation | None",
) -> Page:
    """Put everything on one page that can be passed around."""
    numbers = numbers_to_share(scored.settings.smallest_count)
    sections = _evaluation_sections(scored, metrics, numbers)
    sections += _bias_sections(scored, bias, mitigated, numbers)
    if explanation is not None:
        sections.append(sample_section(explanation, numbers))
    sections.append(cohort_section(scored, metrics, numbers))
    sections += replay_section(scored, metrics, numbers)
    sections.append(model_card(bundle, numbers))
    return _page("Validation report", scored, metrics, numbers, sections)
