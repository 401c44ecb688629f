"""Notes in, mentions out."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from smartai.cohort.loading import text_batches
from smartai.cohort.tables import Source
from smartai.concept_extraction.automaton import Automaton, Tags, compile_automaton
from smartai.concept_extraction.compile_cache import cached_arrays, flattened, restored
from smartai.concept_extraction.layout import find_layout
from smartai.concept_extraction.phrases import PhraseTable, Spans, look_up, match_phrases
from smartai.concept_extraction.reading import Reading, mention_table
from smartai.concept_extraction.rules import CompiledRules, RuleSet, builtin_rules, site_rules
from smartai.concept_extraction.scan import find_matches, word_symbols
from smartai.concept_extraction.scopes import CueTable, apply_cues, live_cues
from smartai.concept_extraction.spelling import correct_names, prepare_names, shrink_stretched
from smartai.concept_extraction.tokens import Tokens, tokenize
from smartai.concept_extraction.vocabulary import Vocabulary
from smartai.config import ExtractionSettings, Settings
from smartai.schema import Array
from smartai.support.digests import value_digest
from smartai.support.threads import map_in_order

if TYPE_CHECKING:
    from smartai.concept_extraction.highlight import Highlighted

# Raise this only with a way to run the earlier version, since stored bundles must score as they did.
ENGINE_VERSION = 1


class Extractor:
    """A vocabulary and rules. `Extractor()` is the built-in pair. Threads may share one."""

    def __init__(self, vocabulary: Vocabulary | None = None, rules: Sequence[Mapping[str, Any]] | None = None) -> None:
        self.vocabulary = vocabulary or Vocabulary.builtin()
        self.rules = RuleSet(builtin_rules() if rules is None else rules)
        known = {tag for tags in self.vocabulary.kinds for tag in tags} | self.rules.tags
        self.tags = Tags(self.vocabulary.kinds, known, self.rules.flags)
        self._names = prepare_names(self.vocabulary.spelled_names)

        def build() -> dict[str, Any]:
            built = self.rules.compile(self.tags)
            tables = flattened(automaton=built.automaton, cues=built.cues, headers=built.headers)
            return {**tables, "extents": built.extents, "roles": built.roles}

        arrays = cached_arrays([self.rules.sources, self.vocabulary.kinds], build)
        self._compiled = CompiledRules(
            restored(Automaton, arrays, "automaton"),
            restored(CueTable, arrays, "cues"),
            restored(PhraseTable, arrays, "headers"),
            arrays["extents"],
            arrays["roles"],
        )

    @classmethod
    def from_settings(cls, settings: ExtractionSettings) -> Self:
        return cls(Vocabulary.from_settings(settings), site_rules(settings))

    @staticmethod
    def fingerprint_of(vocabulary: Vocabulary, rules: Any) -> str:
        return value_digest([ENGINE_VERSION, vocabulary.fingerprint, rules])

    @cached_property
    def fingerprint(self) -> str:
        return self.fingerprint_of(self.vocabulary, self.rules.sources)

    def _is_known(self, hashes: Array) -> Array:
        in_rules: Array = word_symbols(self._compiled.automaton, hashes) > 0
        return in_rules | (look_up(self.vocabulary.table, hashes) > -2)

    def _match(self, tokens: Tokens) -> tuple[Spans, Array, Any]:
        """Mentions by kind, their rows of a table of concepts, and that table."""
        first, last, entries = match_phrases(self.vocabulary.table, tokens)
        return Spans(first, last, self.vocabulary.entry_kinds[entries]), entries, self.vocabulary.concepts

    def read(self, texts: Any) -> Reading:
        """Run every stage over Arrow strings, or a list of strings."""
        rules = self._compiled
        tokens = tokenize(texts)
        shrink_stretched(tokens, self._is_known)
        correct_names(tokens, self._names, self.vocabulary.table)
        mentions, entries, concepts = self._match(tokens)
        words = word_symbols(rules.automaton, tokens.hash)
        layout = find_layout(tokens, rules.roles[words], mentions, match_phrases(rules.headers, tokens), rules.extents)
        cues = find_matches(rules.automaton, tokens, words, layout.sentences, mentions)
        cues.what[:] += len(self.rules.sections)
        hits = Spans._make(np.concatenate(pair) for pair in zip(layout.headers, cues, strict=True))
        alive, barriers = live_cues(rules.cues, hits, mentions, layout.section)
        hits = hits.take(alive)
        flags, kept_cues = apply_cues(rules.cues, hits, barriers, layout, tokens.form, mentions, mentions)
        kept = np.flatnonzero(flags & self.rules.flags.get("other_sense", 0) == 0)
        found = mentions.take(kept), entries[kept], flags[kept], kept_cues.take(kept, axis=0)
        return Reading(tokens, words, layout, hits, barriers, *found, concepts)

    def compile(self, patterns: Sequence[tuple[str, str]]) -> Automaton:
        """An automaton for further patterns, each with its origin, which may use the rules' lists and flags."""

        def build() -> dict[str, Any]:
            trees = [(self.rules.parser.parse(pattern, origin), origin) for pattern, origin in patterns]
            return flattened(automaton=compile_automaton(trees, self.tags, self.rules.numbers))

        arrays = cached_arrays([self.rules.sources, self.vocabulary.kinds, patterns], build)
        automaton: Automaton = restored(Automaton, arrays, "automaton")
        return automaton

    def flags_of(self, reading: Reading, first: Array, last: Array) -> Array:
        """The flags that the cues of a reading put on other spans, given in order."""
        spans = Spans(first, last, np.full(len(first), len(self.vocabulary.kinds), np.int32))
        context = reading.hits, reading.barriers, reading.layout, reading.tokens.form, reading.mentions
        return apply_cues(self._compiled.cues, *context, spans)[0]

    def group_hits(self, reading: Reading, group: str) -> Spans:
        """The live cues of one group."""
        return reading.hits.take(self._compiled.cues.group[reading.hits.what] & self.rules.groups.get(group, 0) != 0)

    def mentions(self, notes: Any) -> Any:
        """The Arrow table of mentions for an Arrow table of `encounter_id`, `note_id` and `text`."""
        return mention_table(self.read(notes["text"]), notes, self.vocabulary.substances, self.rules.sections)

    def extract(self, notes: Source | Sequence[str], settings: Settings | None = None) -> pd.DataFrame:
        """The mentions in a DataFrame of notes, a file of them, or a list of texts."""
        source = pd.DataFrame({"text": notes}) if isinstance(notes, list | tuple | pd.Series) else notes
        settings = settings or Settings()
        return pa.concat_tables(
            map_in_order(self.mentions, text_batches(source, settings), settings.workers)
        ).to_pandas()

    def highlight(self, text: str) -> "Highlighted":
        """One note with its mentions marked. A notebook shows it; `.html` has the markup."""
        from smartai.concept_extraction.highlight import highlight_mentions

        return highlight_mentions(text, self.extract([text]))
