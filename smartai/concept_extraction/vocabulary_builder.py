"""Merging imported terms and the built-in lexicon into one vocabulary."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from smartai.concept_extraction.extractor import Extractor
from smartai.concept_extraction.lexicon import LOCAL_PREFIX, Term, builtin_lexicons, lexicon_digest, read_lexicons
from smartai.concept_extraction.phrases import MAX_PHRASE_TOKENS, build_table, distinct, read_only, split_keys
from smartai.concept_extraction.tokens import ALL_CAPS, WORD, tokenize
from smartai.concept_extraction.vocabulary import Vocabulary
from smartai.errors import InputError
from smartai.schema import Array

_FUNCTION_WORDS = "a am an and are as at be by do for he if in is it me my no of on or so the to up us was we"
_CONTEXT_TAGS = {"ambiguous", "slang"}
_LONGEST_ABBREVIATION = 3
# Whose concept a term gets when several sources have it. Slang keeps its built-in meaning whatever they say.
_SLANG, _SITE_TABLE, _BUILTIN, _IMPORTED = range(4)


class VocabularyBuilder:
    """Collects terms batch by batch, keeping only their hashes."""

    def __init__(self, site_lexicons: Sequence[Path] = ()) -> None:
        self.skipped: Counter[str] = Counter()
        self.term_count, self._site_lexicons = 0, site_lexicons
        self._lexicon, self._real_words = read_lexicons([*site_lexicons, *builtin_lexicons()])
        self._builtin = Extractor(Vocabulary.of_terms(self._lexicon, self._real_words))
        self._kinds = {tuple(tags): i for i, tags in enumerate(self._builtin.vocabulary.kinds)}
        self._function_words = tokenize([_FUNCTION_WORDS]).hash
        self._terms: list[Any] = []
        self._names: list[Any] = []
        self._prefixes: list[Array] = []

    def _kind(self, tags: Iterable[str]) -> int:
        return self._kinds.setdefault(tuple(sorted(tags)), len(self._kinds))

    def _inherited_kinds(self, batch: Any) -> Array:
        """`cocaine-induced psychosis` is tagged as the built-in term inside it is."""
        builtin = self._builtin.vocabulary
        reading = self._builtin.read(batch["term"])
        kinds = np.where(batch["medicine"].to_numpy(), self._kind(["medicine"]), 0).astype(np.int32)
        settled = np.array([self._kind(set(tags) - _CONTEXT_TAGS) for tags in builtin.kinds])
        found, owner = reading.mentions.what, reading.note_of(reading.mentions.first)
        for chosen in (found > 0, np.array(builtin.substances)[found] != ""):
            terms, first = np.unique(owner[chosen], return_index=True)
            kinds[terms] = settled[found[chosen][first]]
        return kinds

    def add(self, batches: Iterable[Any], from_site: bool = False) -> None:
        """Add batches of `term`, `cui`, `preferred` and `medicine`."""
        for batch in batches:
            tokens = tokenize(batch["term"])
            lengths = np.diff(tokens.bounds)
            letters = np.where(tokens.form & WORD, tokens.end - tokens.start, 0)
            letters = np.diff(np.r_[0, np.cumsum(letters)][tokens.bounds])
            first = np.minimum(tokens.bounds[:-1], len(tokens.hash))
            common = (lengths == 1) & np.isin(np.r_[tokens.hash, np.uint64(0)][first], self._function_words)
            usable = (letters + lengths > 2) & (letters > 0) & ~common & (lengths <= MAX_PHRASE_TOKENS)
            self.skipped["terms that are a letter, a number, a function word or too long"] += int((~usable).sum())
            capitals = np.r_[tokens.form, 0][first] & ALL_CAPS != 0
            abbreviation = capitals & (lengths == 1) & (letters <= _LONGEST_ABBREVIATION)
            if usable.any():
                batch = batch.filter(usable)
                rank = np.full(len(batch), _SITE_TABLE if from_site else _IMPORTED)
                self._keep(batch, self._inherited_kinds(batch), abbreviation[usable], rank, batch["term"])
                self.term_count += len(batch)

    def _keep(self, batch: Any, kinds: Array, abbreviation: Array, rank: Array, names: Any) -> None:
        tokens = tokenize(batch["term"])
        keys, prefixes = split_keys(tokens.hash, tokens.bounds)
        self._prefixes.append(prefixes)
        columns = {"cui": batch["cui"], "preferred": batch["preferred"], "rank": rank.astype(np.int8)}
        self._terms.append(pa.table({**columns, "key": keys, "kind": kinds, "abbreviation": abbreviation}))
        self._names.append(_first_names(pa.table({**columns, "name": names.cast(pa.large_string())})))

    def _add_lexicon(self, terms: list[Term]) -> None:
        terms = self._with_real_cuis(terms) if self._terms else terms
        texts, cuis, names, tags, *_ = zip(*terms, strict=True)
        batch = pa.table({"term": texts, "cui": cuis, "preferred": np.ones(len(terms), bool)})
        rank = np.array([_SLANG if {"street", "ambiguous"} & set(some) else _BUILTIN for some in tags])
        kinds = np.array([self._kind(some) for some in tags], np.int32)
        # Of the lexicon's own repeats the first wins, as it does with no imports.
        first = np.sort(np.unique(_keys(texts), return_index=True)[1])
        self._keep(
            batch.take(first),
            kinds[first],
            np.zeros(len(first), bool),
            rank[first],
            pa.array(names).take(first),
        )

    def _with_real_cuis(self, terms: list[Term]) -> list[Term]:
        """Replace a local id where an import has the concept's name or, failing that, one of its plain terms."""
        plain = [t for t in terms if t.cui.startswith(LOCAL_PREFIX) and not {"street", "ambiguous"} & set(t.tags)]
        keys = _keys([term.text for term in plain])
        imported = pa.concat_tables(t.filter(pc.is_in(t["key"], pa.array(keys))) for t in self._terms)
        imported = imported.filter(pc.match_substring_regex(imported["cui"], r"^C\d{7}$"))
        imported = imported.sort_by([("preferred", "ascending"), ("cui", "descending")])
        cui_of = dict(zip(imported["key"].to_pylist(), imported["cui"].to_pylist(), strict=True))
        real = {t.cui: cui_of[key] for t, key in zip(plain[::-1], keys[::-1].tolist(), strict=True) if key in cui_of}
        return [term._replace(cui=real.get(term.cui, term.cui)) for term in terms]

    def build(self, with_builtin: bool = True, licensed: bool = False) -> Vocabulary:
        if lexicon := [term for term in self._lexicon if with_builtin or term.from_site]:
            self._add_lexicon(lexicon)
        if not self._terms:
            raise InputError("No term is left to build from. Loosen the filters, or give another source.")
        terms = pa.concat_tables(self._terms)
        names = _first_names(pa.concat_tables(self._names)).sort_by("cui")
        concept = np.asarray(pc.index_in(terms["cui"], names["cui"].combine_chunks()), np.int64)
        keys, abbreviation = terms["key"].to_numpy(), terms["abbreviation"].to_numpy()
        # Of several concepts for one string: by rank, then the one that prefers it, then the lowest CUI.
        order = np.lexsort((concept, ~terms["preferred"].to_numpy(), abbreviation, terms["rank"].to_numpy(), keys))
        winners = order[np.r_[True, keys[order][1:] != keys[order][:-1]]]
        entries, entry = np.unique(concept[winners] << 20 | terms["kind"].to_numpy()[winners], return_inverse=True)
        real_words = _keys(self._real_words)
        table = build_table(
            np.r_[keys[winners], real_words],
            np.r_[entry, np.full(len(real_words), -1)],
            distinct(np.concatenate(self._prefixes)),
            np.flatnonzero(abbreviation[winners]),
        )
        return Vocabulary(
            table,
            names.select(["cui", "name"]).take(entries >> 20).combine_chunks(),
            read_only((entries & (1 << 20) - 1).astype(np.int32)),
            [list(tags) for tags in self._kinds],
            self._builtin.vocabulary.spelled_names,
            licensed,
            list(map(lexicon_digest, self._site_lexicons)),
        )


def _keys(texts: Sequence[str]) -> Array:
    tokens = tokenize(list(texts))
    return split_keys(tokens.hash, tokens.bounds)[0]


def _first_names(names: Any) -> Any:
    """One name for each CUI: a preferred one from the best source, else the first."""
    ordered = names.take(np.lexsort((names["rank"].to_numpy(), ~names["preferred"].to_numpy())))
    codes = np.asarray(ordered["cui"].combine_chunks().dictionary_encode().indices)
    return ordered.take(np.unique(codes, return_index=True)[1])
