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
    layout: Annotated[
        Literal["mentions", "note_nlp"], typer.Option("--format", help="Or OMOP's NOTE_NLP.")
    ] = "mentions",
    workers: options.Workers = None,
    config: options.Config = None,
) -> None:
    """Write every mention of a concept. Each has its section and assertion."""
    from smartai.cohort.loading import text_batches
    from smartai.cohort.sources import open_notes
    from smartai.cohort.sources.note_files import NoteFiles
    from smartai.cohort.text_store import table_digest
    from smartai.concept_extraction.extractor import Extractor
    from smartai.reports.layouts import ctakes_mentions, note_nlp
    from smartai.support.digests import value_digest
    from smartai.support.journal import journal_for
    from smartai.support.progress import log, progress
    from smartai.support.table_files import check_table_path, write_table
    from smartai.support.threads import map_in_order

    settings = options.settings_of(locals())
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

    opened = open_notes(notes, settings)
    if isinstance(opened.reader, NoteFiles) and opened.kind == "xmi":
        given = (ctakes_mentions(opened.reader, path, extractor) for path in opened.reader.files)
        count = write_table(out, note_nlp(given) if layout == "note_nlp" else given)
    else:

        def work(batches: Iterator[Any]) -> Iterator[list[Any]]:
            return map_in_order(lambda batch: [extractor.mentions(batch)], batches, settings.workers)

        job = value_digest([extractor.fingerprint, matcher, settings.vocab])
        with journal_for(job, out) as journal, progress("Notes", None) as advance:

            def digest(batch: Any) -> str:
                advance(len(batch))
                return table_digest(batch.select(["encounter_id", "note_id", "text"]))

            tables = (found for (found,) in journal.through(text_batches(notes, settings), digest, work))
            count = write_table(out, note_nlp(tables) if layout == "note_nlp" else tables)
    log.info(f"Wrote {count:,} mentions to {out}.")
