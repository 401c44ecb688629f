"""`extract`: every mention of a concept."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, Unpack

import pandas as pd
import pyarrow as pa

from smartai.api.options import (
    Names,
    PathLike,
    SiteOptions,
    as_list,
    input_path,
    notes_alone,
    optional_path,
    resolve,
)
from smartai.cohort.given import Notes, Tables
from smartai.cohort.loading import text_batches
from smartai.cohort.sources import open_notes
from smartai.cohort.sources.note_files import NoteFiles
from smartai.cohort.text_store import table_digest
from smartai.concept_extraction.extractor import Extractor
from smartai.config import ExtractionSettings
from smartai.errors import InputError
from smartai.reports.layouts import ctakes_mentions, note_nlp
from smartai.support.digests import value_digest
from smartai.support.journal import Journal, journal_for
from smartai.support.progress import log, progress
from smartai.support.table_files import check_table_path, write_table
from smartai.support.threads import map_in_order


def _extractor(matcher: str, site: ExtractionSettings) -> Extractor:
    if matcher == "quickumls":
        from smartai.concept_extraction.quickumls_matcher import QuickUMLSExtractor

        return QuickUMLSExtractor.from_settings(site)
    if matcher != "builtin":
        raise InputError("--matcher is builtin or quickumls.")
    return Extractor.from_settings(site)


@contextmanager
def _mention_tables(
    tables: Tables, extractor: Extractor, workers: int | None, journal: Journal | None = None
) -> Iterator[Iterable[pa.Table]]:
    """The mentions, batch by batch. Notes from cTAKES keep its own concepts."""
    opened = open_notes(tables.notes, tables.reading)
    reader = opened.reader
    if isinstance(reader, NoteFiles) and opened.kind == "xmi":
        yield (ctakes_mentions(reader, path, extractor) for path in reader.files)
        return
    batches = text_batches(tables.notes, tables.reading)
    if journal is None:
        yield map_in_order(extractor.mentions, batches, workers)
        return

    def extracted(rest: Iterator[pa.Table]) -> Iterator[list[pa.Table]]:
        return ([mentions] for mentions in map_in_order(extractor.mentions, rest, workers))

    with progress("Notes", None) as advance:

        def digest(batch: pa.Table) -> str:
            advance(len(batch))
            return table_digest(batch.select(["encounter_id", "note_id", "text"]))

        yield (mentions for (mentions,) in journal.resume(batches, digest, extracted))


def extract(
    notes: Notes,
    *,
    vocab: PathLike | None = None,
    matcher: Literal["builtin", "quickumls"] = "builtin",
    format: Literal["mentions", "note_nlp"] = "mentions",
    out: PathLike | None = None,
    note: Names | None = None,
    **site: Unpack[SiteOptions],
) -> pd.DataFrame | Path:
    """The mentions table: every concept, with its section and assertion. `format="note_nlp"` gives OMOP's columns.

    With `out`, the mentions are streamed to that file, whose path is returned, and a killed job resumes. An `.html`
    file gets the first notes with their mentions drawn, or those whose ids are in `note`.
    """
    if format not in ("mentions", "note_nlp"):
        raise InputError("--format is mentions or note_nlp.")
    settings = resolve(site, vocab=input_path(vocab, "vocab"))
    tables = notes_alone(settings, notes)
    path = optional_path(out)
    note_ids = [str(one) for one in as_list(note)]

    if path is not None and path.suffix.lower() == ".html":
        from smartai.reports.notes_page import notes_page

        return notes_page(_extractor(matcher, settings.extraction), tables, note_ids).write(path)
    if note_ids:
        raise InputError("--note chooses notes to draw. End --out with .html.")

    def formatted(mentions: Iterable[pa.Table]) -> Iterable[pa.Table]:
        return note_nlp(mentions) if format == "note_nlp" else mentions

    if path is None:
        with _mention_tables(tables, _extractor(matcher, settings.extraction), settings.workers) as mentions:
            return tables.with_given_ids(pa.concat_tables(formatted(mentions)).to_pandas())
    check_table_path(path, *tables.files)
    extractor = _extractor(matcher, settings.extraction)
    job = value_digest([extractor.fingerprint, matcher, settings.vocab])
    with journal_for(job, path) as journal, _mention_tables(tables, extractor, settings.workers, journal) as mentions:
        count = write_table(path, formatted(mentions))
    log.info(f"Wrote {count:,} mentions to {path}.")
    return path
