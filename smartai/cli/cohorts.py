"""What the commands that report on a cohort have in common."""

from pathlib import Path

import numpy as np

from smartai.config import Settings
from smartai.errors import InputError
from smartai.reports.page import Page
from smartai.support.progress import log
from smartai.support.table_files import write_table
from smartai.validation.challenging import challenging_metrics
from smartai.validation.cohort_tables import reach_metrics
from smartai.validation.evaluation import Metrics, metrics_frame
from smartai.validation.missing import with_missing_counted, with_scope_stated
from smartai.validation.replay import replay_metrics
from smartai.validation.run_notes import RunNotes
from smartai.validation.run_scores import of_run
from smartai.validation.runs import Run
from smartai.validation.score_files import of_scores
from smartai.validation.scored import Scored


def is_new_data(settings: Settings, notes: Path | None, encounters: Path | None) -> bool:
    if encounters and not settings.notes:
        raise InputError("--encounters needs the notes that go with it. Give --notes.")
    return bool(notes or encounters)


def scored_cohort(
    settings: Settings,
    model: Path | None,
    notes: Path | None,
    encounters: Path | None,
    scores: Path | None = None,
    threshold: float | None = None,
    out: Path | None = None,
) -> tuple[Run | None, Scored]:
    """A scores file, or a run on new tables or on its own validation cohort."""
    run = None
    if scores:
        if model or notes or out is None:
            raise InputError("--scores needs --out, and takes the place of --model and --notes.")
        if threshold is not None and not np.isfinite(threshold):
            raise InputError("--threshold must be a finite number.")
        scored = of_scores(scores, settings, threshold, encounters is not None)
    elif threshold is not None:
        raise InputError("--threshold goes with --scores. Set a run's with `smartai calibrate --threshold fixed=X`.")
    else:
        run = Run.named_or_newest(model, settings)
        scored = of_run(run, settings, is_new_data(settings, notes, encounters))
    return run, scored


def announced(scored: Scored) -> Scored:
    """The cohort with what it lacks counted, after telling the user all that its figures depend on."""
    scored = with_scope_stated(with_missing_counted(scored))
    scored.reportable()
    for notice in scored.notices:
        log.warning(notice)
    if scored.strata is not None:
        log.info("Every figure uses the sampling weights in the column 'weight'.")
    return scored


def deployment_metrics(scored: Scored, run: Run | None) -> Metrics:
    """Figures on the unscreened, on ICD codes and, if there is one, on the replay."""
    metrics = reach_metrics(scored) | replay_metrics(scored)
    if run and run.card.task == "stigma":
        try:
            metrics |= challenging_metrics(scored, RunNotes(run, scored).latest)
        except InputError as error:
            log.warning(f"No challenging subset: {error}")
    return metrics


def write_results(folder: Path, name: str, page: Page, metrics: Metrics) -> None:
    print(page.write(folder / f"{name}.html"))
    write_table(folder / "metrics.csv", [metrics_frame(metrics)])
    print(folder / "metrics.csv")
