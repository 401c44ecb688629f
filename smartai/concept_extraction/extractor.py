"""Notes in, mentions out."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from smartai.cohort.given import Notes, Tables
from smartai.cohort.loading import text_batches
from smartai.concept_extraction.automaton import NOTHING, Automaton, word_symbols
from smartai.concept_extraction.compile_cache import cached_arrays, record_from_arrays, record_to_arrays
from smartai.concept_extraction.layout import Layout, find_layout
from smartai.concept_extraction.pattern_compiler import Pattern, compile_automaton
from smartai.concept_extraction.phrases import UNKNOWN_WORD, Spans, concatenate_spans, look_up, match_phrases
from smartai.concept_extraction.reading import Reading, mention_table
from smartai.concept_extraction.rule_compiler import CompiledRules, compile_rules
from smartai.concept_extraction.rules import RuleSet, RuleSource, builtin_rules, site_rules
from smartai.concept_extraction.scan import find_matches
from smartai.concept_extraction.scopes import Barriers, apply_cues, live_cues
from smartai.concept_extraction.spelling import correct_names, prepare_names, shrink_stretched
from smartai.concept_extraction.tags import Tags
from smartai.concept_extraction.tokens import Tokens, tokenize
from smartai.concept_extraction.vocabulary import Vocabulary
from smartai.config import ExtractionSettings, Settings
from smartai.errors import InputError
from smartai.schema import Array
from smartai.support.digests import value_digest
from smartai.support.threads import map_in_order

if TYPE_CHECKING:
    from smartai.concept_extraction.highlight import Highlighted

# Raise this only with a way to run the earlier version, since stored bundles must score as they did.
ENGINE_VERSION = 1


class TermMatches(NamedTuple):
    mentions: Spans  # `what` is each one's kind
    entries: Array  # each one's row of `concepts`
    concepts: pa.Table


class Extractor:
    """A vocabulary and rules. `Extractor()` is the built-in pair. Threads may share one."""

    def __init__(self, vocabulary: Vocabulary | None = None, rules: Sequence[RuleSource] | None = None) -> None:
        if not isinstance(vocabulary, Vocabulary | None):
            raise InputError("An Extractor is made with no notes. Give them to its `extract`.")
        self.vocabulary = vocabulary or Vocabulary.builtin()
        self.rules = RuleSet(builtin_rules() if rules is None else rules)
        self.tags = Tags(self.vocabulary.kinds, self.rules.tags, self.rules.flags)
        self._names = prepare_names(self.vocabulary.spelled_names)
        arrays = cached_arrays(
            [self.rules.sources, self.vocabulary.kinds], lambda: compile_rules(self.rules, self.tags).to_arrays()
        )
        self._compiled = CompiledRules.from_arrays(arrays)

    @classmethod
    def from_settings(cls, settings: ExtractionSettings) -> Self:
        return cls(Vocabulary.from_settings(settings), site_rules(settings))

    @staticmethod
    def fingerprint_of(vocabulary: Vocabulary, rules: Sequence[RuleSource]) -> str:
        return value_digest([ENGINE_VERSION, vocabulary.fingerprint, rules])

    @cached_property
    def fingerprint(self) -> str:
        return self.fingerprint_of(self.vocabulary, self.rules.sources)

    def _is_known(self, hashes: Array) -> Array:
        in_rules: Array = word_symbols(self._compiled.automaton, hashes) != NOTHING
        in_vocabulary: Array = look_up(self.vocabulary.table, hashes) != UNKNOWN_WORD
        return in_rules | in_vocabulary

    def _corrected_tokens(self, texts: pa.Array | pa.ChunkedArray | Sequence[str]) -> Tokens:
        tokens = tokenize(texts)
        shrink_stretched(tokens, self._is_known)
        correct_names(tokens, self._names, self.vocabulary.table)
        return tokens

    def _match_terms(self, tokens: Tokens) -> TermMatches:
        terms = match_phrases(self.vocabulary.table, tokens)
        mentions = terms._replace(what=self.vocabulary.entry_kinds[terms.what])
        return TermMatches(mentions=mentions, entries=terms.what, concepts=self.vocabulary.concepts)

    def _find_layout(self, tokens: Tokens, words: Array, mentions: Spans) -> Layout:
        possible_headers = match_phrases(self._compiled.headers, tokens)
        return find_layout(tokens, self._compiled.roles[words], mentions, possible_headers, self._compiled.extents)

    def _find_hits(self, tokens: Tokens, words: Array, layout: Layout, mentions: Spans) -> tuple[Spans, Barriers]:
        """The headers and the live cues, each with the number of its rule."""
        cues = find_matches(self._compiled.automaton, tokens, words, layout.sentences, mentions)
        cues.what[:] += len(self.rules.sections)  # the cues' rules follow those of the sections
        hits = concatenate_spans([layout.headers, cues])
        alive, barriers = live_cues(self._compiled.cues, hits, mentions, layout.section)
        return hits.take(alive), barriers

    def read(self, texts: pa.Array | pa.ChunkedArray | Sequence[str]) -> Reading:
        """Run every stage over Arrow strings, or a list of strings."""
        tokens = self._corrected_tokens(texts)
        mentions, entries, concepts = self._match_terms(tokens)
        words = word_symbols(self._compiled.automaton, tokens.hash)
        layout = self._find_layout(tokens, words, mentions)
        hits, barriers = self._find_hits(tokens, words, layout, mentions)
        flags, cues = apply_cues(self._compiled.cues, hits, barriers, layout, tokens.form, mentions, mentions)
        # A term that a cue shows to mean something else, as `PCP` often does, is no mention.
        kept = np.flatnonzero(flags & self.rules.flags.get("other_sense", 0) == 0)
        return Reading(
            tokens=tokens,
            words=words,
            layout=layout,
            hits=hits,
            barriers=barriers,
            mentions=mentions.take(kept),
            entries=entries[kept],
            flags=flags[kept],
            cues=cues.take(kept, axis=0),
            concepts=concepts,
        )

    def compile(self, patterns: Sequence[tuple[str, str]]) -> Automaton:
        """An automaton for further patterns, each with its origin, which may use the rules' lists and flags."""

        def build() -> dict[str, Array]:
            parsed = [Pattern(self.rules.parser.parse(pattern, origin), origin) for pattern, origin in patterns]
            return record_to_arrays(compile_automaton(parsed, self.tags, self.rules.numbers), "automaton")

        arrays = cached_arrays([self.rules.sources, self.vocabulary.kinds, patterns], build)
        return record_from_arrays(Automaton, arrays, "automaton")

    def flags_of(self, reading: Reading, first: Array, last: Array) -> Array:
        """The flags that the cues of a reading put on other spans, given in order."""
        finding_kind = len(self.vocabulary.kinds)
        spans = Spans(first, last, np.full(len(first), finding_kind, np.int32))
        flags, _ = apply_cues(
            rules=self._compiled.cues,
            hits=reading.hits,
            barriers=reading.barriers,
            layout=reading.layout,
            forms=reading.tokens.form,
            mentions=reading.mentions,
            targets=spans,
        )
        return flags

    def cues_of_group(self, reading: Reading, group: str) -> Spans:
        """The live cues of one group."""
        groups = self._compiled.cues.group[reading.hits.what]
        return reading.hits.take(groups & self.rules.groups.get(group, 0) != 0)

    def mentions(self, notes: pa.Table) -> pa.Table:
        """The mentions in a table of `encounter_id`, `note_id` and `text`."""
        return mention_table(self.read(notes["text"]), notes, self.vocabulary.substances, self.rules.sections)

    def extract(self, notes: Notes, settings: Settings | None = None) -> pd.DataFrame:
        """The mentions in a DataFrame of notes, a file of them, or any texts. `settings` say how tables are read."""
        settings = settings or Settings()
        tables = Tables.given(notes, None, settings.reading)
        parts = map_in_order(self.mentions, text_batches(tables.notes, tables.reading), settings.workers)
        return tables.with_given_ids(pa.concat_tables(parts).to_pandas())

    def highlight(self, text: str) -> "Highlighted":
        """One note with its mentions marked. A notebook shows it; `.html` has the markup."""
        from smartai.concept_extraction.highlight import highlight_mentions

        if not isinstance(text, str):
            raise InputError(f"highlight takes one text, and not a value of the type {type(text).__name__}.")
        return highlight_mentions(text, self.extract([text]))
