"""The commands on vocabularies and mentions."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import smartai
from smartai.cli import options


def extract(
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
    site = options.site(config, workers=workers)
    smartai.extract(notes, vocab=vocab, matcher=matcher, format=layout, out=out, note=note, **site)


def build(
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder, or a vocabulary to replace.")],
    umls: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A UMLS release, with MRCONSO.RRF and MRSTY.RRF.")
    ] = None,
    obo: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="An ontology with UMLS cross-references.")
    ] = None,
    table: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Columns term and cui; optionally tui, preferred."),
    ] = None,
    builtin: Annotated[bool, typer.Option(help="Merge in the built-in lexicon.")] = True,
    sources: Annotated[str | None, typer.Option(metavar="A,B", help="UMLS sources to keep. Default: all.")] = None,
    semantic_types: Annotated[str | None, typer.Option(metavar="T047,T121|all", help="Default: clinical ones.")] = None,
    languages: Annotated[str | None, typer.Option(metavar="ENG,SPA", help="Default: ENG.")] = None,
    keep_suppressed: Annotated[bool | None, typer.Option(help="Keep suppressed and obsolete rows.")] = None,
    config: options.Config = None,
) -> None:
    """Compile a vocabulary from UMLS, ontologies and term tables."""
    folder = smartai.vocab_build(
        out=out,
        umls=umls,
        obo=obo,
        table=table,
        builtin=builtin,
        sources=sources,
        semantic_types=semantic_types,
        languages=languages,
        keep_suppressed=keep_suppressed,
        **options.site(config),
    )
    print(folder)


def suggest(
    notes: options.NotesArgument,
    out: options.OutTable,
    n: Annotated[int, typer.Option("--n", min=1, help="How many words to list.")] = 200,
    save_vectors: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also keep them, for `train --vectors`.")
    ] = None,
    vocab: options.Vocab = None,
    config: options.Config = None,
) -> None:
    """List words that the lexicon may be missing, from vectors trained on your notes."""
    smartai.vocab_suggest(notes, n=n, vocab=vocab, out=out, save_vectors=save_vectors, **options.site(config))
