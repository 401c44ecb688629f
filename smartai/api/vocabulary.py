"""Compiling a vocabulary, and finding words for one."""

from collections.abc import Iterable
from pathlib import Path
from typing import Unpack

import pandas as pd

from smartai.api.options import (
    Names,
    PathLike,
    SiteOptions,
    input_path,
    listed,
    notes_alone,
    optional_path,
    output_path,
    resolve,
)
from smartai.cohort.given import Notes, Table, as_table
from smartai.cohort.loading import text_batches
from smartai.concept_extraction.extractor import Extractor
from smartai.concept_extraction.suggestions import suggest_terms
from smartai.concept_extraction.term_sources import obo_terms, table_terms, umls_terms
from smartai.concept_extraction.vocabulary import is_vocabulary
from smartai.concept_extraction.vocabulary_builder import VocabularyBuilder
from smartai.errors import InputError
from smartai.support.files import require_distinct, require_unused, whole_file, whole_folder
from smartai.support.progress import log
from smartai.support.table_files import check_table_path, write_table


def _each(sources: Table | Iterable[Table] | None) -> list[Table]:
    if sources is None:
        return []
    return [sources] if isinstance(sources, pd.DataFrame | Path | str) else list(sources)


def vocab_build(
    *,
    out: PathLike,
    umls: PathLike | None = None,
    obo: PathLike | Iterable[PathLike] | None = None,
    table: Table | Iterable[Table] | None = None,
    builtin: bool = True,
    sources: Names | None = None,
    semantic_types: Names | None = None,
    languages: Names | None = None,
    keep_suppressed: bool | None = None,
    **site: Unpack[SiteOptions],
) -> Path:
    """Compile a vocabulary from a UMLS release, OBO ontologies and tables of `term` and `cui`, and return its folder.

    `builtin` merges in the built-in lexicon. The options after it are the settings under `[umls]`.
    """
    filters = {
        "sources": listed(sources),
        "semantic_types": listed(semantic_types),
        "languages": listed(languages),
        "keep_suppressed": keep_suppressed,
    }
    settings = resolve(site, umls=filters)
    folder = output_path(out)
    if not is_vocabulary(folder):
        require_unused(folder)
    tables = _each(table)
    ontologies = _each(obo)

    builder = VocabularyBuilder(settings.lexicons)
    for terms in tables:
        builder.add(table_terms(as_table(terms, "The terms", settings.reading), settings.reading), from_site=True)
    if umls is not None:
        builder.add(umls_terms(Path(umls), settings.umls, builder.skipped))
    for path in ontologies:
        builder.add(obo_terms(Path(path), builder.skipped))
    skipped = [f"{count:,} {reason}" for reason, count in builder.skipped.items() if count]
    if (umls or ontologies or tables) and not builder.term_count:
        raise InputError(f"No term is left to import ({'; '.join(skipped)}). Loosen the filters.")
    vocabulary = builder.build(builtin, licensed=umls is not None)
    with whole_folder(folder) as partial:
        vocabulary.save(partial)
    for line in skipped:
        log.info(f"Left out: {line}.")
    log.info(f"Imported {builder.term_count:,} terms; {len(vocabulary.concepts['cui'].unique()):,} concepts in all.")
    return folder


def vocab_suggest(
    notes: Notes,
    *,
    n: int = 200,
    vocab: PathLike | None = None,
    out: PathLike | None = None,
    save_vectors: PathLike | None = None,
    **site: Unpack[SiteOptions],
) -> pd.DataFrame:
    """List `n` words that the lexicon may be missing, from word vectors trained on your notes.

    `out` names a file for the list, and `save_vectors` one for the vectors, which `train` can start from.
    """
    settings = resolve(site, vocab=input_path(vocab, "vocab"))
    tables = notes_alone(settings, notes)
    words_path = optional_path(out)
    vectors_path = optional_path(save_vectors)
    if words_path:
        check_table_path(words_path, *tables.files)
    require_distinct(*tables.files, words_path, vectors_path)
    batches = text_batches(tables.notes, tables.reading)
    words, vectors = suggest_terms(batches, Extractor.from_settings(settings.extraction), n)
    if vectors_path:
        with whole_file(vectors_path) as partial:
            vectors.save_word2vec_format(str(partial))
    if words_path:
        count = write_table(words_path, [words])
        log.info(f"Wrote {count:,} words to {words_path}. Add those that you accept to a site lexicon.")
    return words
