from pathlib import Path
from typing import Annotated

import typer

from smartai.cli import options
from smartai.errors import InputError


def run(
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
    from smartai.concept_extraction.term_sources import obo_terms, table_terms, umls_terms
    from smartai.concept_extraction.vocabulary import is_vocabulary
    from smartai.concept_extraction.vocabulary_builder import VocabularyBuilder
    from smartai.support.files import require_unused, whole_folder
    from smartai.support.progress import log

    filters = {"sources": sources, "semantic_types": semantic_types, "languages": languages}
    settings = options.settings_of(
        locals(), umls={k: options.listed(v) for k, v in filters.items()} | {"keep_suppressed": keep_suppressed}
    )
    if not is_vocabulary(out):
        require_unused(out)
    builder = VocabularyBuilder(settings.lexicons)
    for path in table or ():
        builder.add(table_terms(path, settings), from_site=True)
    if umls:
        builder.add(umls_terms(umls, settings.umls, builder.skipped))
    for path in obo or ():
        builder.add(obo_terms(path, builder.skipped))
    skipped = [f"{count:,} {reason}" for reason, count in builder.skipped.items() if count]
    if (umls or obo or table) and not builder.term_count:
        raise InputError(f"No term is left to import ({'; '.join(skipped)}). Loosen the filters.")
    vocabulary = builder.build(builtin, licensed=umls is not None)
    with whole_folder(out) as folder:
        vocabulary.save(folder)
    for line in skipped:
        log.info(f"Left out: {line}.")
    log.info(f"Imported {builder.term_count:,} terms; {len(vocabulary.concepts['cui'].unique()):,} concepts in all.")
    print(out)
