from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Literal

import typer

from smartai.cli import options
from smartai.errors import InputError


def run(
    notes: options.NotesArgument,
    out: options.OutTable,
    encounters: options.Encounters = None,
    task: options.Task = None,
    model: Annotated[Path | None, typer.Option(metavar="RUN", help="A run or its bundle. Default: the rules.")] = None,
    evidence: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the words behind each flag.")
    ] = None,
    surveillance: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write counts by month, co-occurrence and a plot.")
    ] = None,
    layout: Annotated[
        Literal["scores", "original"], typer.Option("--format", help="Or the original SMART-AI's columns.")
    ] = "scores",
    keywords: options.Keywords = False,
    window_hours: options.WindowHours = None,
    timezone: options.Timezone = None,
    workers: options.Workers = None,
    config: options.Config = None,
) -> None:
    """Score every encounter, with a trained model or with the task's rules."""
    from smartai.cli.screeners import chosen_screener
    from smartai.config import load_settings
    from smartai.files import check_table_path, table_writer, value_digest, write_table
    from smartai.journal import journal_for
    from smartai.progress import log
    from smartai.reports.layouts import original_columns, require_original_labels

    settings = load_settings(
        config,
        notes=notes,
        encounters=encounters,
        task=task,
        window_hours=window_hours,
        timezone=timezone,
        workers=workers,
    )
    check_table_path(out, notes, settings.encounters)
    if evidence:
        check_table_path(evidence, notes, settings.encounters)
        if evidence.resolve() == out.resolve():
            raise InputError(f"{out}: is named for both the scores and the evidence. Give each its own file.")
    screener = chosen_screener(settings, model, task, keywords)
    if layout == "original":
        require_original_labels(screener)
    cohort = screener.read(notes, settings.encounters)
    if surveillance:
        from smartai.reports.surveillance import write_surveillance

        months = cohort.months(settings)
    with ExitStack() as stack:
        journal = stack.enter_context(journal_for(value_digest([screener.fingerprint, bool(evidence)]), out, evidence))
        on_evidence = stack.enter_context(table_writer(evidence)) if evidence else None
        scores = screener.table(cohort.encounters, screener.score(cohort, on_evidence, journal))
        write_table(out, [original_columns(scores) if layout == "original" else scores])
    if surveillance:
        print(write_surveillance(surveillance, scores, screener.labels, months))
    flagged = ", ".join(f"{label} {scores[f'{label}_flag'].sum():,}" for label in screener.labels)
    log.info(f"Wrote {len(scores):,} encounters to {out}. Flagged: {flagged}.")
