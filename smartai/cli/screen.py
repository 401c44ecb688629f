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
    model: options.ModelOrRules = None,
    llm: Annotated[str | None, typer.Option(metavar="NAME_OR_URL", help="Prompt a language model.")] = None,
    labels: Annotated[str | None, typer.Option(metavar="A,B", help="With --llm, ask about these only.")] = None,
    prompt: options.Prompt = None,
    cascade: options.Cascade = None,
    llm_model: options.LlmModel = None,
    allow_host: options.AllowHost = None,
    reasons: Annotated[bool, typer.Option("--reasons", help="Ask a language model for its reasons.")] = False,
    errors: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also list flags that disagree with labels.")
    ] = None,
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
    """Score every encounter. It uses a trained model, a language model or the task's rules."""
    from smartai.cli.screeners import chosen_screener, resumable_answers
    from smartai.reports.layouts import original_columns, require_original_labels
    from smartai.support.digests import value_digest
    from smartai.support.files import require_distinct
    from smartai.support.journal import journal_for
    from smartai.support.progress import log
    from smartai.support.table_files import check_table_path, table_writer, write_table

    settings = options.settings_of(
        locals(),
        llm={
            "prompt": prompt,
            "cascade": cascade,
            "model": llm_model,
            "allow_host": allow_host,
            "reasons": reasons or None,
        },
    )
    for path in filter(None, (out, evidence, errors)):
        check_table_path(path, notes, settings.encounters)
    require_distinct(out, evidence, errors)
    if not llm and (labels or prompt or cascade is not None or llm_model):
        raise InputError("--labels, --prompt, --cascade and --llm-model go with --llm.")
    if reasons and not (evidence or errors):
        raise InputError("--reasons are written with --evidence or --errors. Add one.")
    with ExitStack() as stack:
        settings = stack.enter_context(resumable_answers(settings, out))
        screener = chosen_screener(settings, model, task, keywords, llm)
        if layout == "original":
            require_original_labels(screener)
        cohort = screener.read(notes, settings.encounters, screener.labels if errors else ())
        if errors:
            from smartai.reports.errors import error_listing
            from smartai.validation.scored import known_truth

            truth = known_truth(cohort.encounters, screener.labels, settings)
        if surveillance:
            from smartai.reports.surveillance import write_surveillance

            months = cohort.months(settings)
        job = value_digest([screener.fingerprint, bool(evidence), reasons])
        journal = stack.enter_context(journal_for(job, out, evidence))
        on_evidence = stack.enter_context(table_writer(evidence)) if evidence else None
        scores = screener.table(cohort.encounters, screener.score(cohort, on_evidence, journal))
        if errors:
            write_table(errors, [error_listing(screener, cohort, scores, truth)])
        write_table(out, [original_columns(scores) if layout == "original" else scores])
    if surveillance:
        print(write_surveillance(surveillance, scores, screener.labels, months, screener.description))
    flagged = ", ".join(f"{label} {scores[f'{label}_flag'].sum():,}" for label in screener.labels)
    log.info(f"Wrote {len(scores):,} encounters to {out}. Flagged: {flagged}.")
