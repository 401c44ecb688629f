from pathlib import Path
from typing import Annotated

import typer

from smartai.cli import options


def run(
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
    from smartai.cohort.loading import text_batches
    from smartai.concept_extraction.extractor import Extractor
    from smartai.concept_extraction.suggestions import suggest_terms
    from smartai.support.files import require_distinct, whole_file
    from smartai.support.progress import log
    from smartai.support.table_files import check_table_path, write_table

    settings = options.settings_of(locals())
    check_table_path(out, notes)
    require_distinct(notes, out, save_vectors)
    table, vectors = suggest_terms(text_batches(notes, settings), Extractor.from_settings(settings), n)
    if save_vectors:
        with whole_file(save_vectors) as partial:
            vectors.save_word2vec_format(str(partial))
    log.info(f"Wrote {write_table(out, [table]):,} words to {out}. Add those that you accept to a site lexicon.")
