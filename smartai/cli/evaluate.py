from pathlib import Path

from smartai.cli import options


def run(
    model: options.Model = None,
    notes: options.Notes = None,
    encounters: options.Encounters = None,
    scores: options.Scores = None,
    threshold: options.Threshold = None,
    validate_from: options.ValidateFrom = None,
    replay: options.Replay = True,
    weak_labels: options.WeakLabels = None,
    timezone: options.Timezone = None,
    workers: options.Workers = None,
    out: options.OutFolder = None,
    config: options.Config = None,
) -> None:
    """Measure discrimination, thresholds and calibration. Writes metrics.csv and a page."""
    import numpy as np

    from smartai.cli.cohorts import announced, deployment_metrics, scored_cohort, write_results
    from smartai.cli.terminal import print_table
    from smartai.reports.number_format import NumberFormat
    from smartai.reports.performance import discrimination_table, threshold_tables
    from smartai.reports.validation_pages import evaluation_page
    from smartai.training.splits import admitted_from
    from smartai.validation.evaluation import evaluate
    from smartai.validation.run_notes import RunNotes

    settings = options.settings_of(locals(), train={"validate_from": validate_from})
    trained, scored = scored_cohort(settings, model, notes, encounters, scores, threshold, out)
    if trained and replay:
        scored = RunNotes(trained, scored).with_replay()
    if validate_from and (day := settings.train.validate_from):
        later = np.flatnonzero(admitted_from(scored.encounters, day, settings))
        scored = scored.take(later).noting(f"Only admissions from {day} are evaluated.")
    scored = announced(scored)
    metrics = evaluate(scored) | deployment_metrics(scored, trained)
    page = evaluation_page(scored, metrics)
    print_table(discrimination_table(scored, metrics, NumberFormat()))
    for table in threshold_tables(scored, metrics, NumberFormat()):
        print_table(table)
    write_results(out or (trained.folder if trained else Path()) / "evaluation", "evaluation", page, metrics)
