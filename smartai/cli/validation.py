"""The commands that calibrate a model and report on it."""

from pathlib import Path
from typing import Annotated

import typer

import smartai
from smartai.cli import options
from smartai.cli.output import print_result
from smartai.errors import InputError

Model = Annotated[Path | None, typer.Option(metavar="RUN", help="A run's folder. Default: the newest.")]
OutFolder = Annotated[Path | None, typer.Option(metavar="DIR", help="Where to write. Default: in the run.")]
Scores = Annotated[Path | None, typer.Option(metavar="FILE", help="Any model's scores, in columns <label>_score.")]
Threshold = Annotated[float | None, typer.Option(help="With --scores, flag at or above this.")]
Mitigate = Annotated[str | None, typer.Option(metavar="recalibrate|thresholds", help="Treat subgroups separately.")]
MitigateBy = Annotated[str | None, typer.Option(metavar="COLUMN", help="Default: race_ethnicity.")]
Replay = Annotated[bool, typer.Option(help="Replay timed notes as a live service would see them.")]
_POLICIES = "f1 (the default), youden, balanced, sensitivity=0.9, ppv=0.6, budget=40 (per 1,000), fixed=0.05 or off."


def _require_out(scores: Path | None, out: Path | None) -> None:
    if scores and out is None:
        raise InputError("--scores needs --out, as there is no run to write into.")


def _references(items: list[str]) -> dict[str, str]:
    references = {}
    for item in items:
        column, equals, group = item.partition("=")
        if not equals:
            raise InputError("--reference takes NAME=VALUE.")
        references[column.strip()] = group.strip()
    return references


def calibrate(
    model: Model = None,
    notes: options.Notes = None,
    encounters: options.Encounters = None,
    method: Annotated[str | None, typer.Option(help="isotonic (the default) or logistic.")] = None,
    threshold: Annotated[list[str] | None, typer.Option(metavar="[LABEL:]POLICY", help=_POLICIES)] = None,
    mitigate: Mitigate = None,
    mitigate_by: MitigateBy = None,
    replay: Replay = True,
    weak_labels: options.WeakLabels = None,
    timezone: options.Timezone = None,
    workers: options.Workers = None,
    config: options.Config = None,
) -> None:
    """Fit calibration and thresholds. It uses the run's validation cohort, or new data."""
    result = smartai.Run.load(model, **options.site(config, timezone, workers)).calibrate(
        notes,
        encounters,
        method=method,
        threshold=threshold,
        mitigate=mitigate,
        mitigate_by=mitigate_by,
        replay=replay,
        weak_labels=weak_labels,
    )
    print_result(result, result.save() if result.run_folder else [])


def evaluate(
    model: Model = None,
    notes: options.Notes = None,
    encounters: options.Encounters = None,
    scores: Scores = None,
    threshold: Threshold = None,
    validate_from: options.ValidateFrom = None,
    replay: Replay = True,
    weak_labels: options.WeakLabels = None,
    timezone: options.Timezone = None,
    workers: options.Workers = None,
    out: OutFolder = None,
    config: options.Config = None,
) -> None:
    """Measure discrimination, thresholds and calibration. Writes metrics.csv and a page."""
    _require_out(scores, out)
    result = smartai.evaluate(
        scores,
        encounters,
        threshold=threshold,
        model=model,
        notes=notes,
        validate_from=validate_from,
        replay=replay,
        weak_labels=weak_labels,
        **options.site(config, timezone, workers),
    )
    print_result(result, result.save(out))


def bias_report(
    model: Model = None,
    notes: options.Notes = None,
    encounters: options.Encounters = None,
    scores: Scores = None,
    threshold: Threshold = None,
    by: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Also by this column, or A+B for both.")
    ] = None,
    reference: Annotated[list[str] | None, typer.Option(metavar="COLUMN=GROUP", help="Default: the largest.")] = None,
    mitigate: Mitigate = None,
    mitigate_by: MitigateBy = None,
    weak_labels: options.WeakLabels = None,
    timezone: options.Timezone = None,
    workers: options.Workers = None,
    out: OutFolder = None,
    config: options.Config = None,
) -> None:
    """Compare error rates by age, sex, and race and ethnicity. Writes metrics.csv and a page."""
    _require_out(scores, out)
    result = smartai.bias_report(
        scores,
        encounters,
        threshold=threshold,
        model=model,
        notes=notes,
        by=by,
        reference=_references(reference or []),
        mitigate=mitigate,
        mitigate_by=mitigate_by,
        weak_labels=weak_labels,
        **options.site(config, timezone, workers),
    )
    print_result(result, result.save(out))


def compare(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="The first is the one to beat.")],
    notes: options.Notes = None,
    encounters: options.Encounters = None,
    folds: Annotated[bool, typer.Option("--folds", help="Use every encounter, as `train --folds` scored it.")] = False,
    timezone: options.Timezone = None,
    workers: options.Workers = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a table or, as .html, a page.")] = None,
    config: options.Config = None,
) -> None:
    """Compare runs on one cohort. Differences are by paired bootstrap."""
    site = options.site(config, timezone, workers)
    print_result(smartai.compare(*runs, notes=notes, encounters=encounters, folds=folds, out=out, **site))


def explain(
    model: Model = None,
    encounter: Annotated[str | None, typer.Option(metavar="ID", help="Explain this encounter.")] = None,
    n: Annotated[int | None, typer.Option("--n", min=2, help="Or a sample of this many. Default: 200.")] = None,
    notes: options.Notes = None,
    encounters: options.Encounters = None,
    samples: Annotated[int, typer.Option(min=100, max=100_000, help="Masks for each encounter.")] = 5000,
    seed: options.Seed = None,
    timezone: options.Timezone = None,
    workers: options.Workers = None,
    out: OutFolder = None,
    config: options.Config = None,
) -> None:
    """Show which concepts move the scores (LIME). It takes one encounter, or a sample."""
    run = smartai.Run.load(model, **options.site(config, timezone, workers))
    result = run.explain(notes, encounters, encounter=encounter, n=n, samples=samples, seed=seed)
    print_result(result, result.save(out))


def report(
    model: Model = None,
    notes: options.Notes = None,
    encounters: options.Encounters = None,
    explain: Annotated[int, typer.Option(min=0, help="Run LIME on this many encounters.")] = 200,
    replay: Replay = True,
    weak_labels: options.WeakLabels = None,
    timezone: options.Timezone = None,
    workers: options.Workers = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: report.html in the run.")] = None,
    config: options.Config = None,
) -> None:
    """Write one validation report and model card. It is self-contained, and safe to pass around."""
    run = smartai.Run.load(model, **options.site(config, timezone, workers))
    result = run.report(notes, encounters, explain=explain, replay=replay, weak_labels=weak_labels)
    print(*result.save(out))
