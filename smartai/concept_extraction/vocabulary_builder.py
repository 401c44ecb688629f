"""Merging imported terms and the built-in lexicon into one vocabulary."""

from collections import Counter
from collections.abc import Iterable, Sequence
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from smartai.cohort.text_store import bounds_of
from smartai.concept_extraction.extractor import Extractor
from smartai.concept_extraction.lexicon import (
    CUI_PATTERN,
    LOCAL_PREFIX,
    Term,
    builtin_lexicons,
    lexicon_digest,
    read_lexicons,
)
from smartai.concept_extraction.phrases import (
    MAX_PHRASE_TOKENS,
    NO_ENTRY,
    PhraseKeys,
    build_table,
    distinct,
    phrase_keys,
    read_only,
    starts_of_runs,
)
from smartai.concept_extraction.tokens import ALL_CAPS, WORD, tokenize
from smartai.concept_extraction.vocabulary import UNTAGGED, Vocabulary
from smartai.errors import InputError
from smartai.schema import Array

_FUNCTION_WORDS = "a am an and are as at be by do for he if in is it me my no of on or so the to up us was we"
_CONTEXT_TAGS = {"ambiguous", "slang"}
_LONGEST_ABBREVIATION = 3
# More than there can be, so that a concept and a kind make one number that sorts by both.
_KIND_LIMIT = 1 << 20


class _Rank(IntEnum):
    """Whose concept a term gets when several sources have it. Slang keeps its built-in meaning whatever they say."""

    SLANG = 0
    SITE_TABLE = 1
    BUILTIN = 2
    IMPORTED = 3


class _Screened(NamedTuple):
    usable: Array
    abbreviation: Array


def _keys_of(texts: pa.ChunkedArray | Sequence[str]) -> PhraseKeys:
    tokens = tokenize(texts)
    return phrase_keys(tokens.hash, tokens.bounds)


def _screen_terms(terms: pa.ChunkedArray | Sequence[str]) -> _Screened:
    """Which imported terms are worth matching, and which of them should match only in capitals.

    >>> screened = _screen_terms(["B", "12", "of", "ALL", "B12 deficiency"])
    >>> screened.usable.tolist(), screened.abbreviation[screened.usable].tolist()
    ([False, False, False, True, True], [True, False])
    """
    tokens = tokenize(terms)
    token_counts = np.diff(tokens.bounds)
    letters_by_token = np.where(tokens.form & WORD, tokens.end - tokens.start, 0)
    letter_counts = np.diff(bounds_of(letters_by_token)[tokens.bounds])

    one_token = token_counts == 1
    only_token = tokens.bounds[:-1][one_token]
    function_word = np.zeros(len(terms), bool)
    function_word[one_token] = np.isin(tokens.hash[only_token], tokenize([_FUNCTION_WORDS]).hash)
    in_capitals = np.zeros(len(terms), bool)
    in_capitals[one_token] = tokens.form[only_token] & ALL_CAPS != 0

    one_letter = one_token & (letter_counts == 1)
    return _Screened(
        usable=(letter_counts > 0) & ~one_letter & ~function_word & (token_counts <= MAX_PHRASE_TOKENS),
        abbreviation=in_capitals & (letter_counts <= _LONGEST_ABBREVIATION),
    )


def _best_names(names: pa.Table) -> pa.Table:
    """One name for each CUI: a preferred one from the best source, else the first."""
    best_first = names.take(np.lexsort((names["rank"].to_numpy(), ~names["preferred"].to_numpy())))
    cui_codes = np.asarray(best_first["cui"].combine_chunks().dictionary_encode().indices)
    _, first_rows = np.unique(cui_codes, return_index=True)
    return best_first.take(first_rows)


def _winning_rows(terms: pa.Table, concept: Array) -> Array:
    """One row for each key: by rank, then a word before an abbreviation, then one preferred, then the lowest CUI."""
    keys = terms["key"].to_numpy()
    # The last of these sorts first.
    order = np.lexsort(
        (concept, ~terms["preferred"].to_numpy(), terms["abbreviation"].to_numpy(), terms["rank"].to_numpy(), keys)
    )
    return order[starts_of_runs(keys[order])]


class VocabularyBuilder:
    """Collects terms batch by batch, keeping only their hashes."""

    def __init__(self, site_lexicons: Sequence[Path] = ()) -> None:
        self.skipped: Counter[str] = Counter()
        self.term_count = 0
        self._site_lexicons = site_lexicons
        self._lexicon = read_lexicons([*site_lexicons, *builtin_lexicons()])
        self._builtin = Extractor(Vocabulary.of_lexicon(self._lexicon))
        self._kinds = {tuple(tags): number for number, tags in enumerate(self._builtin.vocabulary.kinds)}
        # Each of these has an item for each batch.
        self._terms: list[pa.Table] = []
        self._names: list[pa.Table] = []
        self._prefixes: list[Array] = []

    def _kind(self, tags: Iterable[str]) -> int:
        return self._kinds.setdefault(tuple(sorted(tags)), len(self._kinds))

    def _inherited_kinds(self, batch: pa.Table) -> Array:
        """`cocaine-induced psychosis` is tagged as the built-in term inside it is, and by a substance above all."""
        builtin = self._builtin.vocabulary
        reading = self._builtin.read(batch["term"])
        kinds = np.where(batch["medicine"].to_numpy(), self._kind(["medicine"]), UNTAGGED).astype(np.int32)
        # The longer term is its own context.
        without_context = np.array([self._kind(set(tags) - _CONTEXT_TAGS) for tags in builtin.kinds])
        tagged = reading.mentions.take(reading.mentions.what != UNTAGGED)
        substances = reading.mentions.take(builtin.is_substance[reading.mentions.what])
        for mentions in (tagged, substances):
            terms, first_mention = np.unique(reading.note_of(mentions.first), return_index=True)
            kinds[terms] = without_context[mentions.what[first_mention]]
        return kinds

    def add(self, batches: Iterable[pa.Table], from_site: bool = False) -> None:
        """Add batches of `term`, `cui`, `preferred` and `medicine`."""
        rank = _Rank.SITE_TABLE if from_site else _Rank.IMPORTED
        for batch in batches:
            usable, abbreviation = _screen_terms(batch["term"])
            self.skipped["terms that are a letter, a number, a function word or too long"] += int((~usable).sum())
            if not usable.any():
                continue
            kept = batch.filter(usable)
            columns = {
                "term": kept["term"],
                "cui": kept["cui"],
                "name": kept["term"],
                "preferred": kept["preferred"],
                "rank": np.full(len(kept), rank, np.int8),
                "kind": self._inherited_kinds(kept),
                "abbreviation": abbreviation[usable],
            }
            self._store(pa.table(columns))
            self.term_count += len(kept)

    def _store(self, batch: pa.Table) -> None:
        """Keep each term's key in place of its text, and one name for each concept."""
        keys = _keys_of(batch["term"])
        self._prefixes.append(keys.prefixes)
        self._terms.append(batch.drop_columns(["term", "name"]).append_column("key", pa.array(keys.whole)))
        self._names.append(_best_names(batch.select(["cui", "name", "preferred", "rank"])))

    def _add_lexicon(self, terms: list[Term]) -> None:
        if self._terms:
            terms = self._with_real_cuis(terms)
        texts = [term.text for term in terms]
        columns = {
            "term": texts,
            "cui": [term.cui for term in terms],
            "name": pa.array([term.name for term in terms], pa.large_string()),
            "preferred": np.ones(len(terms), bool),
            "rank": np.array([_Rank.BUILTIN if term.is_plain else _Rank.SLANG for term in terms], np.int8),
            "kind": np.array([self._kind(term.tags) for term in terms], np.int32),
            "abbreviation": np.zeros(len(terms), bool),
        }
        # Of the lexicon's own repeats the first wins, as it does with no imports.
        _, first_rows = np.unique(_keys_of(texts).whole, return_index=True)
        self._store(pa.table(columns).take(np.sort(first_rows)))

    def _imported_cuis(self, keys: Array) -> dict[int, str]:
        """The real CUI that the imports give each of these keys: one that prefers the term, then the lowest."""
        wanted = pa.array(keys)
        rows = pa.concat_tables(batch.filter(pc.is_in(batch["key"], wanted)) for batch in self._terms)
        rows = rows.filter(pc.match_substring_regex(rows["cui"], CUI_PATTERN))
        best_last = rows.sort_by([("preferred", "ascending"), ("cui", "descending")])
        return dict(zip(best_last["key"].to_pylist(), best_last["cui"].to_pylist(), strict=True))

    def _with_real_cuis(self, terms: list[Term]) -> list[Term]:
        """Replace a local id where an import has the concept's name or, failing that, one of its plain terms."""
        local = [term for term in terms if term.cui.startswith(LOCAL_PREFIX) and term.is_plain]
        keys = _keys_of([term.text for term in local]).whole
        imported = self._imported_cuis(keys)
        real_cuis: dict[str, str] = {}
        for term, key in zip(local, keys.tolist(), strict=True):
            if key in imported:
                real_cuis.setdefault(term.cui, imported[key])
        return [term._replace(cui=real_cuis.get(term.cui, term.cui)) for term in terms]

    def build(self, with_builtin: bool = True, licensed: bool = False) -> Vocabulary:
        lexicon_terms = [term for term in self._lexicon.terms if with_builtin or term.from_site]
        if lexicon_terms:
            self._add_lexicon(lexicon_terms)
        if not self._terms:
            raise InputError("No term is left to build from. Loosen the filters, or give another source.")
        terms = pa.concat_tables(self._terms)
        concepts = _best_names(pa.concat_tables(self._names)).sort_by("cui")
        concept = np.asarray(pc.index_in(terms["cui"], concepts["cui"].combine_chunks()), np.int64)
        winners = _winning_rows(terms, concept)

        # There is an entry for each pair of a concept and a kind.
        pairs = concept[winners] * _KIND_LIMIT + terms["kind"].to_numpy()[winners]
        distinct_pairs, entries = np.unique(pairs, return_inverse=True)
        entry_concepts, entry_kinds = np.divmod(distinct_pairs, _KIND_LIMIT)

        real_words = _keys_of(self._lexicon.real_words).whole
        keys = PhraseKeys(
            whole=np.concatenate([terms["key"].to_numpy()[winners], real_words]),
            prefixes=distinct(np.concatenate(self._prefixes)),
        )
        table = build_table(
            keys,
            entries=np.concatenate([entries, np.full(len(real_words), NO_ENTRY)]),
            capitals_only=np.flatnonzero(terms["abbreviation"].to_numpy()[winners]),
        )
        return Vocabulary(
            table=table,
            concepts=concepts.select(["cui", "name"]).take(entry_concepts).combine_chunks(),
            entry_kinds=read_only(entry_kinds.astype(np.int32)),
            kinds=[list(tags) for tags in self._kinds],
            spelled_names=self._builtin.vocabulary.spelled_names,
            licensed=licensed,
            lexicons=[lexicon_digest(path) for path in self._site_lexicons],
        )
