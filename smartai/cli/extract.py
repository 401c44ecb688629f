from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from smartai.cli import options
from smartai.errors import InputError


def run(
    notes: options.NotesArgument,
    out: Annotated[
        Path, typer.Option(metavar="FILE", help=".csv, .parquet or .jsonl; or .html to draw the first notes.")
    ],
    vocab: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A vocabulary, or with quickumls its index.")
    ] = None,
    matcher: Annotated[Literal["builtin", "quickumls"], typer.Option(help="What finds the terms.")] = "builtin",
    note: Annotated[list[str] | None, typer.Option(metavar="ID", help="With .html, the notes to draw.")] = None,
    workers: options.Workers = None,
    config: options.Config = None,
) -> None:
    """Write every mention of a concept, with its section and assertion."""
    from smartai.concept_extraction.extractor import Extractor
    from smartai.config import load_settings
    from smartai.files import check_table_path, write_table
    from smartai.progress import log, progress

    settings = load_settings(config, notes=notes, vocab=vocab, workers=workers)
    drawing = out.suffix.lower() == ".html"
    if note and not drawing:
        raise InputError("--note chooses notes to draw. End --out with .html.")
    if not drawing:
        check_table_path(out, notes)
    if matcher == "quickumls":
        from smartai.concept_extraction.quickumls_matcher import QuickUMLSExtractor

        extractor: Extractor = QuickUMLSExtractor.from_settings(settings)
    else:
        extractor = Extractor.from_settings(settings)
    if drawing:
        from smartai.reports.notes_page import notes_page

        notes_page(extractor, settings, note or []).write(out)
        return

    def tables() -> Iterator[Any]:
        with progress("Notes", None) as advance:
            for count, mentions in extractor.stream(notes, settings):
                advance(count)
                yield mentions

    log.info(f"Wrote {write_table(out, tables()):,} mentions to {out}.")
