import sys
from pathlib import Path
from typing import Annotated

import typer

from smartai.cli import options


def run(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Text files, or - for standard input.")],
    diff: Annotated[bool, typer.Option(help="Show the rewrite as a diff. No file is changed.")] = True,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with status 1 if there is a finding.")] = False,
    keywords: options.Keywords = False,
    config: options.Config = None,
) -> None:
    """Find stigmatizing language, and suggest person-first wording."""
    import pandas as pd

    from smartai.cohort.delimited import decoded
    from smartai.config import load_settings
    from smartai.models.rules.method import Rules
    from smartai.reports.lint import diff_lines, finding_lines
    from smartai.screening import Screener
    from smartai.support.progress import log

    settings = load_settings(config).model_copy(update={"columns": {}, "window_hours": None})
    contents = [sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes() for path in files]
    texts = [decoded(content, str(path), settings.encoding) for path, content in zip(files, contents, strict=True)]
    screener = Screener.from_rules("stigma", settings, keywords)
    assert isinstance(screener.method, Rules)
    log.disabled = True
    try:
        evidence = screener.evidence(pd.DataFrame({"text": texts}))
    finally:
        log.disabled = False
    for number, findings in evidence.groupby("note_id", sort=False):
        name, text = str(files[int(number) - 1]), texts[int(number) - 1]
        print(*finding_lines(name, text, findings), sep="\n")
        for line in diff_lines(name, text, findings, screener.method.model.replacing_rules()) if diff else ():
            print(line)
    log.info(f"{len(evidence):,} findings in {evidence['note_id'].nunique():,} of {len(files):,} files.")
    raise typer.Exit(int(strict and len(evidence) > 0))
