from pathlib import Path
from typing import Annotated

import typer

from smartai.cli import options
from smartai.cli.explain import DEFAULT_SAMPLE
from smartai.errors import InputError


def run(
    model: options.Model = None,
    notes: options.Notes = None,
    encounters: options.Encounters = None,
    explain: Annotated[int, typer.Option(min=0, help="Run LIME on this many encounters.")] = DEFAULT_SAMPLE,
    replay: options.Replay = True,
    weak_labels: options.WeakLabels = None,
    timezone: options.Timezone = None,
    workers: options.Workers = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: report.html in the run.")] = None,
    config: options.Config = None,
) -> None:
    """Write one validation report and model card. It is self-contained, and safe to pass around."""
    from smartai.cli.cohorts import announced, deployment_metrics, scored_cohort
    from smartai.explain import Explainer
    from smartai.reports.validation_pages import full_report
    from smartai.support.progress import log
    from smartai.validation.calibrating import try_mitigation
    from smartai.validation.evaluation import audit_bias
    from smartai.validation.run_notes import RunNotes

    settings = options.settings_of(locals())
    trained, scored = scored_cohort(settings, model, notes, encounters)
    assert trained is not None
    behind = RunNotes(trained, scored)
    scored = announced(behind.with_replay() if replay else scored)
    labelled, explanation = scored.reportable(), None
    bias = audit_bias(scored)
    metrics = bias.metrics | deployment_metrics(scored, trained)
    try:
        if explain:
            explanation = Explainer(behind.screener).sample(behind.latest, explain)
    except InputError as error:
        log.warning(f"No explanation: {error}")
        scored = scored.noting("LIME could not be run, so the report has no explanation.")
    page = full_report(trained.bundle, scored, metrics, bias, try_mitigation(labelled), explanation)
    path = out or trained.folder
    print(page.write(path if path.suffix.lower() in (".html", ".htm") else path / "report.html"))
