from pathlib import Path
from typing import Annotated

import typer

from smartai.cli import options


def run(
    model: options.Model = None,
    notes: options.Notes = None,
    encounters: options.Encounters = None,
    scores: options.Scores = None,
    threshold: options.Threshold = None,
    by: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Also by this column, or A+B for both.")
    ] = None,
    reference: Annotated[list[str] | None, typer.Option(metavar="COLUMN=GROUP", help="Default: the largest.")] = None,
    mitigate: options.Mitigate = None,
    mitigate_by: options.MitigateBy = None,
    weak_labels: options.WeakLabels = None,
    timezone: options.Timezone = None,
    workers: options.Workers = None,
    out: options.OutFolder = None,
    config: options.Config = None,
) -> None:
    """Compare error rates by age, sex, and race and ethnicity. Writes metrics.csv and a page."""
    from smartai.cli.cohorts import announced, scored_cohort, write_results
    from smartai.cli.terminal import print_table
    from smartai.reports.findings import summary
    from smartai.reports.number_format import NumberFormat
    from smartai.reports.subgroups import error_table, group_names
    from smartai.reports.validation_pages import bias_page
    from smartai.validation.calibrating import try_mitigation
    from smartai.validation.evaluation import audit_bias
    from smartai.validation.run_notes import RunNotes

    fairness = {
        "by": by or None,
        "reference": options.paired(reference, "--reference"),
        "mitigate": mitigate,
        "mitigate_by": mitigate_by,
    }
    settings = options.settings_of(locals(), fairness=fairness)
    trained, scored = scored_cohort(settings, model, notes, encounters, scores, threshold, out)
    if trained and settings.fairness.mitigate:
        scored = RunNotes(trained, scored).with_replay()  # as `calibrate` would fit the thresholds
    scored = announced(scored)
    bias, mitigated = audit_bias(scored), try_mitigation(scored.reportable())
    metrics = dict(bias.metrics)
    for stage, result in zip(("unmitigated", "mitigated"), mitigated or (), strict=False):
        metrics |= {
            (label, by, group, f"{name}_{stage}"): value for (label, by, group, name), value in result.metrics.items()
        }
    page = bias_page(scored, bias, mitigated)
    names = group_names(scored, bias, NumberFormat())
    for label in bias.audit.groups:
        print_table(error_table(label, names))
    print(*summary(names), "", sep="\n")
    write_results(out or (trained.folder if trained else Path()) / "bias-report", "bias-report", page, metrics)
