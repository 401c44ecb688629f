"""The steps that `calibrate`, `evaluate`, `bias_report` and `report` share, and what each makes of a scored cohort."""

from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from smartai.api.results import Evaluation, Report
from smartai.config import ExtractionSettings, ReadingSettings
from smartai.errors import InputError
from smartai.fairness.mitigation import Mitigation
from smartai.reports.calibration import calibration_table
from smartai.reports.findings import summary
from smartai.reports.number_format import NumberFormat
from smartai.reports.page import as_text
from smartai.reports.performance import discrimination_table, threshold_tables
from smartai.reports.subgroups import error_table, group_names
from smartai.reports.validation_pages import bias_page, calibration_page, evaluation_page, full_report
from smartai.screening import Screener
from smartai.support.files import Anchored
from smartai.support.progress import log
from smartai.tasks import task_named
from smartai.training.splits import admitted_from
from smartai.validation.calibrating import calibrate, try_mitigation
from smartai.validation.challenging import challenging_metrics
from smartai.validation.cohort_tables import reach_metrics
from smartai.validation.evaluation import Metrics, audit_bias, evaluate, metrics_frame
from smartai.validation.missing import with_missing_counted, with_scope_stated
from smartai.validation.replay import replay_metrics
from smartai.validation.run_notes import RunNotes
from smartai.validation.scored import Scored


@dataclass(frozen=True)
class Assessed:
    """A scored cohort, with the notes behind it if it comes from a run, and the site's rules."""

    scored: Scored
    notes: RunNotes | None
    site: ExtractionSettings

    @property
    def run_folder(self) -> Anchored | None:
        return self.notes.run.location if self.notes else None

    def replayed(self) -> "Assessed":
        return replace(self, scored=self.notes.with_replay(self.scored)) if self.notes else self

    def admitted_from(self, day: date, reading: ReadingSettings) -> "Assessed":
        later = np.flatnonzero(admitted_from(self.scored.encounters, day, reading))
        return replace(self, scored=self.scored.take(later).noting(f"Only admissions from {day} are evaluated."))


def _announced(scored: Scored) -> Scored:
    """The cohort with what it lacks counted, after telling the user all that its figures depend on."""
    scored = with_scope_stated(with_missing_counted(scored))
    scored.reportable()  # refuses an empty cohort before anything is said about it
    for notice in scored.notices:
        log.warning(notice)
    if scored.strata is not None:
        log.info("Every figure uses the sampling weights in the column 'weight'.")
    return scored


def _deployment_metrics(scored: Scored, cohort: Assessed) -> Metrics:
    """Figures on the unscreened, on ICD codes, on the replay and on the challenging subset, where each applies."""
    metrics = reach_metrics(scored) | replay_metrics(scored)
    if cohort.notes is None:
        return metrics
    task = task_named(cohort.notes.run.card.task)
    if task.keywords_file:
        try:
            keyword_search = Screener.of_rules(task, cohort.site, keywords=True)
            metrics |= challenging_metrics(scored, cohort.notes.behind(scored), keyword_search)
        except InputError as error:
            log.warning(f"No challenging subset: {error}")
    return metrics


def calibration_of(raw: Scored, notes: RunNotes, mitigation: Mitigation | None) -> Evaluation:
    """Fit and store the run's calibration, and report on it."""
    run = notes.run
    scored = calibrate(run, with_missing_counted(raw), mitigation)
    scored = with_scope_stated(scored).noting("Every figure is cross-fitted by patient, in five folds.")
    for notice in scored.notices:
        log.warning(notice)
    metrics = evaluate(scored) | replay_metrics(scored)
    numbers = NumberFormat()
    return Evaluation(
        name="calibration",
        text=as_text([calibration_table(scored, metrics, numbers), *threshold_tables(scored, metrics, numbers)]),
        draw=lambda: calibration_page(scored, metrics),
        metrics=metrics_frame(metrics),
        run_folder=None if run.is_bare_bundle else run.location,
    )


def evaluation_of(cohort: Assessed) -> Evaluation:
    scored = _announced(cohort.scored)
    metrics = evaluate(scored) | _deployment_metrics(scored, cohort)
    numbers = NumberFormat()
    return Evaluation(
        name="evaluation",
        text=as_text([discrimination_table(scored, metrics, numbers), *threshold_tables(scored, metrics, numbers)]),
        draw=lambda: evaluation_page(scored, metrics),
        metrics=metrics_frame(metrics),
        run_folder=cohort.run_folder,
    )


def bias_report_of(cohort: Assessed) -> Evaluation:
    if cohort.scored.settings.fairness.mitigate:
        cohort = cohort.replayed()  # as `calibrate` would fit the thresholds
    scored = _announced(cohort.scored)
    bias = audit_bias(scored)
    mitigated = try_mitigation(scored.reportable())
    metrics = dict(bias.metrics)
    if mitigated:
        for stage, audit in zip(("unmitigated", "mitigated"), mitigated, strict=True):
            metrics |= {key._replace(metric=f"{key.metric}_{stage}"): value for key, value in audit.metrics.items()}
    names = group_names(scored, bias, NumberFormat())
    tables = [error_table(label, names) for label in bias.audit.groups]
    return Evaluation(
        name="bias-report",
        text=as_text([*tables, "\n".join(summary(names))]),
        draw=lambda: bias_page(scored, bias, mitigated),
        metrics=metrics_frame(metrics),
        run_folder=cohort.run_folder,
    )


def report_of(cohort: Assessed, explained: int) -> Report:
    """`explained` is how many encounters LIME is run on."""
    notes = cohort.notes
    assert notes is not None
    scored = _announced(cohort.scored)
    bias = audit_bias(scored)
    mitigated = try_mitigation(scored.reportable())
    metrics = bias.metrics | _deployment_metrics(scored, cohort)
    explanation = None
    if explained:
        from smartai.explain import Explainer  # which imports torch

        try:
            explanation = Explainer(notes.screener).sample(notes.behind(scored), explained)
        except InputError as error:
            log.warning(f"No explanation: {error}")
            scored = scored.noting("LIME could not be run, so the report has no explanation.")
    # Drawn now, since its model card reads the run's calibration, which may change.
    page = full_report(notes.run.bundle, scored, metrics, bias, mitigated, explanation)
    return Report(
        text=f"{page.title}: {page.subtitle}. `save()` writes it.",
        draw=lambda: page,
        metrics=metrics_frame(metrics),
        run_folder=notes.run.location,
    )
