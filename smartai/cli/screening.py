"""The commands that score notes: `screen` and `lint`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import smartai
from smartai.cli import options

Keywords = Annotated[bool, typer.Option("--keywords", help="For stigma: the paper's keyword baseline.")]


def screen(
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
    keywords: Keywords = False,
    window_hours: options.WindowHours = None,
    timezone: options.Timezone = None,
    workers: options.Workers = None,
    config: options.Config = None,
) -> None:
    """Score every encounter. It uses a trained model, a language model or the task's rules."""
    smartai.screen(
        notes,
        encounters,
        task=task,
        model=model,
        keywords=keywords,
        llm=llm,
        labels=labels,
        prompt=prompt,
        cascade=cascade,
        llm_model=llm_model,
        allow_host=allow_host,
        reasons=reasons,
        window_hours=window_hours,
        out=out,
        evidence=evidence,
        errors=errors,
        surveillance=surveillance,
        format=layout,
        **options.site(config, timezone, workers),
    )
    if surveillance:
        print(surveillance / "surveillance.html")


def lint(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Text files, or - for standard input.")],
    diff: Annotated[bool, typer.Option(help="Show the rewrite as a diff. No file is changed.")] = True,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with status 1 if there is a finding.")] = False,
    keywords: Keywords = False,
    config: options.Config = None,
) -> None:
    """Find stigmatizing language, and suggest person-first wording."""
    result = smartai.lint(files, diff=diff, keywords=keywords, **options.site(config))
    if len(result.findings):
        print(result)
        raise typer.Exit(1 if strict else 0)
