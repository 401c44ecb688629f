from typing import Annotated, Any

import typer

from smartai.cli import options


def _policies(thresholds: list[str]) -> dict[str, Any]:
    """`[LABEL:]POLICY[=VALUE]` options as settings."""
    chosen: dict[str, Any] = {"labels": {}}
    for text in thresholds:
        label, _, policy = text.rpartition(":")
        name, _, value = policy.partition("=")
        if name.replace(".", "", 1).isdigit():
            name, value = "fixed", name
        (chosen["labels"] if label else chosen)[label or "threshold"] = {
            "policy": name,
            "value": value or None,
        }
    return chosen


def run(
    model: options.Model = None,
    notes: options.Notes = None,
    encounters: options.Encounters = None,
    method: Annotated[str | None, typer.Option(help="isotonic (the default) or logistic.")] = None,
    threshold: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[LABEL:]POLICY",
            help=(
                "f1 (the default), youden, balanced, sensitivity=0.9, ppv=0.6, budget=40 (per 1,000), fixed=0.05 "
                "or off."
            ),
        ),
    ] = None,
    mitigate: options.Mitigate = None,
    mitigate_by: options.MitigateBy = None,
    replay: options.Replay = True,
    weak_labels: options.WeakLabels = None,
    timezone: options.Timezone = None,
    workers: options.Workers = None,
    config: options.Config = None,
) -> None:
    """Fit calibration and thresholds. It uses the run's validation cohort, or new data."""
    from smartai.cli.cohorts import is_new_data, write_results
    from smartai.cli.terminal import print_table
    from smartai.reports.calibration import calibration_table
    from smartai.reports.number_format import NumberFormat
    from smartai.reports.performance import threshold_tables
    from smartai.reports.validation_pages import calibration_page
    from smartai.support.progress import log
    from smartai.validation.calibrating import calibrate
    from smartai.validation.evaluation import evaluate
    from smartai.validation.missing import with_missing_counted, with_scope_stated
    from smartai.validation.replay import replay_metrics
    from smartai.validation.run_notes import RunNotes
    from smartai.validation.run_scores import raw_of_run
    from smartai.validation.runs import Run

    settings = options.settings_of(
        locals(),
        calibration={"method": method, **_policies(threshold or [])},
        fairness={"mitigate": mitigate, "mitigate_by": mitigate_by},
    )
    trained = Run.named_or_newest(model, settings)
    raw = raw_of_run(trained, settings, is_new_data(settings, notes, encounters))
    if replay and not trained.bundle.reads_passages:  # those models' scores only rise as notes arrive
        raw = RunNotes(trained, raw).with_replay()
    # Only the option changes a model: the setting asks reports to try mitigation out.
    scored = calibrate(trained, with_missing_counted(raw), settings.fairness.mitigate if mitigate else None)
    scored = with_scope_stated(scored).noting("Every figure is cross-fitted by patient, in five folds.")
    for notice in scored.notices:
        log.warning(notice)
    metrics = evaluate(scored) | replay_metrics(scored)
    print_table(calibration_table(scored, metrics, NumberFormat()))
    for table in threshold_tables(scored, metrics, NumberFormat()):
        print_table(table)
    if trained.folder != trained.bundle.folder:
        write_results(trained.folder / "calibration", "calibration", calibration_page(scored, metrics), metrics)
