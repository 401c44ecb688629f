"""What the commands that report on a cohort have in common."""

from pathlib import Path

import numpy as np

from smartai.config import Settings
from smartai.errors import InputError
from smartai.progress import log
from smartai.reports.page import Page
from smartai.table_files import write_table
from smartai.validation.challenging import challenging_metrics
from smartai.validation.cohort_tables import reach_metrics
from smartai.validation.evaluation import Metrics, metrics_frame
from smartai.validation.replay import replay
from smartai.validation.run_scores import RunNotes, of_run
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
    scored.reportable()
    if (scored.weights != 1).any():
        log.info("Every figure uses the sampling weights in the column 'weight'.")
    for notice in scored.notices:
        log.warning(notice)
    return run, scored


def deployment_metrics(scored: Scored, notes: RunNotes | None, with_replay: bool) -> Metrics:
    """Figures on the unscreened and on ICD codes and, where notes are timed, the replay."""
    metrics = reach_metrics(scored)
    if notes is None:
        return metrics
    card = notes.run.card
    if with_replay and (scored.cohort.notes["hours"].notna().any() if scored.cohort else card.training["timed"]):
        try:
            metrics |= replay(scored, notes.screener, notes.every_version)
        except InputError as error:
            log.warning(f"No replay: {error}")
    if card.task == "stigma":
        try:
            metrics |= challenging_metrics(scored, notes.latest)
        except InputError as error:
            log.warning(f"No challenging subset: {error}")
    return metrics


def write_results(folder: Path, name: str, page: Page, metrics: Metrics) -> None:
    print(page.write(folder / f"{name}.html"))
    write_table(folder / "metrics.csv", [metrics_frame(metrics)])
    print(folder / "metrics.csv")
