"""Notes as named tokens: concepts with their assertion, words, both in the order written, or rule results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from smartai.cohort.cohort import NoteBatch
from smartai.cohort.sources.note_files import ASSERTION_LETTERS
from smartai.concept_extraction.extractor import Extractor
from smartai.concept_extraction.reading import Reading
from smartai.concept_extraction.tokens import span_texts, token_texts, tokenize
from smartai.models.rules.model import RuleModel
from smartai.models.tokens.cleaning import cleaned
from smartai.models.tokens.sequences import Sequences
from smartai.schema import Array

GIVEN_CUIS = "given cuis"
WORD_PREFIX, RULE_PREFIX = "word:", "rule:"
# A concept's token carries the first of these that holds.
STATES = (
    "other_person",
    "hypothetical",
    "negated",
    "uncertain",
    "historical",
    "misused",
    "elevated",
    "allergy",
    "given",
    "prescribed",
)
_STATE_SLOTS = 16


class NoteTokens(NamedTuple):
    """For each note, ids into `names`; for each id, the engine's tokens that it spans in what `read` gives."""

    sequences: Sequences
    names: list[str]
    first: Array
    last: Array
    leaking_notes: Array
    read: Callable[[], Reading]

    def by_encounter(self, bounds: Array) -> Sequences:
        return Sequences(self.sequences.ids, self.sequences.bounds[bounds])


def _encoded(values: Any) -> tuple[Array, Any]:
    encoded = values.dictionary_encode()
    return np.asarray(encoded.indices), encoded.dictionary


def _named(cuis: Any, states: Array, names: Sequence[str]) -> list[str]:
    """State 0 is none, and state `n` is `names[n - 1]`."""
    suffixes = np.array(["", *(f"|{name}" for name in names)], object)
    return list(cuis.to_numpy(zero_copy_only=False) + suffixes[states])


@dataclass(frozen=True)
class Featurizer:
    extractor: Extractor
    kind: str = "cuis"
    assertion_in_token: bool = True
    clean_posts: bool = False

    def _concepts(self, reading: Reading) -> tuple[Array, list[str]]:
        state = np.zeros(len(reading.flags), np.int64)
        for number in range(len(STATES) if self.assertion_in_token else 0, 0, -1):
            state[reading.flags & self.extractor.rules.flags.get(STATES[number - 1], 0) != 0] = number
        ids, codes = _encoded(pa.array(reading.entries.astype(np.int64) * _STATE_SLOTS + state))
        entries, states = np.divmod(np.asarray(codes), _STATE_SLOTS)
        return ids, _named(reading.concepts["cui"].take(entries), states, STATES)

    @cached_property
    def _rules(self) -> RuleModel:
        return RuleModel(self.extractor)

    def _rule_results(self, batch: NoteBatch) -> NoteTokens:
        """One token for each rule that fired, placed at its first evidence."""
        verdicts = self._rules.apply(batch)
        reading, (first, last, rule) = verdicts.reading, verdicts.spans
        encounter = np.searchsorted(batch.bounds, reading.note_of(first), "right")
        once = np.sort(np.unique(encounter * len(self._rules.items) + rule, return_index=True)[1])
        sequences = Sequences(rule[once].astype(np.int32), np.searchsorted(first[once], reading.tokens.bounds))
        names = [RULE_PREFIX + item.name for item in self._rules.items]
        return NoteTokens(sequences, names, first[once], last[once], once[:0], lambda: reading)

    def _given_concepts(self, batch: NoteBatch) -> NoteTokens:
        """The notes are lists of CUIs, each of which the tokenizer reads as its letters and its digits."""
        tokens = tokenize(batch.texts)
        first = np.arange(0, len(tokens.hash), 2, dtype=np.int32)
        ids, written = _encoded(span_texts(tokens, first, first + 2))
        letters = pc.index_in(pc.utf8_slice_codeunits(written, 0, -8), pa.array(["", *ASSERTION_LETTERS.values()]))
        cuis = pc.ascii_upper(pc.utf8_slice_codeunits(written, -8))
        names = _named(cuis, np.asarray(letters) * self.assertion_in_token, list(ASSERTION_LETTERS))
        sequences = Sequences(np.require(ids, np.int32, "W"), tokens.bounds // 2)
        return NoteTokens(sequences, names, first, first + 2, first[:0], partial(self.extractor.read, batch.texts))

    def tokens(self, batch: NoteBatch) -> NoteTokens:
        """Screening scores written in a note are left out, since labels are made from them."""
        if self.kind == "rules":
            return self._rule_results(batch)
        if self.kind == GIVEN_CUIS:
            return self._given_concepts(batch)
        reading = self.extractor.read(batch.texts)
        size = len(reading.tokens.hash)
        ids, first, last, names = np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0, np.int32), list[str]()
        if "cuis" in self.kind:
            (ids, names), (first, last, _) = self._concepts(reading), reading.mentions
        if "words" in self.kind:
            every = np.arange(size, dtype=np.int32)
            word_ids, words = _encoded(pc.utf8_lower(token_texts(reading.tokens)))
            ids = np.insert(word_ids + np.int32(len(names)), first, ids)
            first, last = np.insert(every, first, first), np.insert(every + 1, first, last)
            written = words.to_pylist()
            names = [*names, *(WORD_PREFIX + word for word in (map(cleaned, written) if self.clean_posts else written))]
            if self.clean_posts:
                kept = (np.array(names, object) != WORD_PREFIX)[ids]
                ids, first, last = ids[kept], first[kept], last[kept]
        leaks = self.extractor.group_hits(reading, "screening_score")
        if len(leaks.first):
            hidden = np.cumsum(
                np.bincount(leaks.first, minlength=size + 1) - np.bincount(leaks.last, minlength=size + 1)
            )
            kept = hidden[first] == 0
            ids, first, last = ids[kept], first[kept], last[kept]
        sequences = Sequences(np.require(ids, np.int32, "W"), np.searchsorted(first, reading.tokens.bounds))
        return NoteTokens(sequences, names, first, last, np.unique(reading.note_of(leaks.first)), lambda: reading)

    def sequences(self, batch: NoteBatch) -> tuple[Sequences, list[str]]:
        """Each encounter's ids, and their names. A note that several encounters share, as in a replay, is read once."""
        _, first, copies = np.unique(batch.notes["position"].to_numpy(), return_index=True, return_inverse=True)
        if self.kind == "rules" or len(first) == len(copies):
            found = self.tokens(batch)
        else:
            found = self.tokens(replace(batch, texts=batch.texts.take(first)))
            found = found._replace(sequences=found.sequences.take(copies))
        return found.by_encounter(batch.bounds), found.names

    def display_names(self, tokens: Sequence[str]) -> list[str]:
        """Tokens as a reader would name them, such as `Heroin (negated)`."""
        concepts = self.extractor.vocabulary.concepts
        parts = [token.partition("|") for token in tokens]
        wanted = concepts.filter(pc.is_in(concepts["cui"], pa.array([cui for cui, _, _ in parts], pa.string())))
        names = dict(zip(wanted["cui"].to_pylist()[::-1], wanted["name"].to_pylist()[::-1], strict=True))
        return [
            f'"{token.removeprefix(WORD_PREFIX)}"'
            if token.startswith(WORD_PREFIX)
            else names.get(cui, cui) + (f" ({state.replace('_', ' ')})" if state else "")
            for token, (cui, _, state) in zip(tokens, parts, strict=True)
        ]
