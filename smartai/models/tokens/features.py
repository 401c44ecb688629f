"""Notes as named tokens: concepts with their assertion, words, both in the order written, or rule results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from smartai.cohort.cohort import NoteBatch
from smartai.cohort.sources.note_files import ASSERTION_LETTERS
from smartai.concept_extraction.extractor import Extractor
from smartai.concept_extraction.reading import Reading
from smartai.concept_extraction.tokens import span_texts, token_texts, tokenize
from smartai.models.rules.model import RuleModel
from smartai.models.screening_scores import ScreeningScores
from smartai.models.tokens.cleaning import cleaned
from smartai.models.tokens.sequences import Sequences
from smartai.schema import Array

GIVEN_CUIS = "given cuis"
WORD_PREFIX = "word:"
RULE_PREFIX = "rule:"
# A concept's token carries the first of these that holds, as in `C0011892|negated`.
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
_CUI_LENGTH = 8


class NoteTokens(NamedTuple):
    """For each note, a sequence of ids into `names`.

    Each id spans the engine's tokens from `first` up to `last`, in the reading that `read` gives.
    """

    sequences: Sequences
    names: list[str]
    first: Array
    last: Array
    leaking_notes: int
    read: Callable[[], Reading]

    def by_encounter(self, bounds: Array) -> Sequences:
        return Sequences(self.sequences.ids, self.sequences.bounds[bounds])


class _Stream(NamedTuple):
    """The same for a whole batch in the order written, before it is cut into notes."""

    ids: Array
    names: list[str]
    first: Array
    last: Array

    def where(self, keep: Array) -> "_Stream":
        return _Stream(self.ids[keep], self.names, self.first[keep], self.last[keep])


def _ids_and_distinct(values: pa.Array) -> tuple[Array, pa.Array]:
    encoded = values.dictionary_encode()
    return np.asarray(encoded.indices), encoded.dictionary


def _concept_names(cuis: pa.Array, states: Array, state_names: Sequence[str]) -> list[str]:
    """State 0 is none, and state `n` is `state_names[n - 1]`."""
    suffixes = np.array(["", *(f"|{name}" for name in state_names)], object)
    return list(cuis.to_numpy(zero_copy_only=False) + suffixes[states])


def _interleaved(concepts: _Stream, words: _Stream) -> _Stream:
    """Each concept goes just before its first word: "denies heroin" is `denies`, `C0011892|negated`, `heroin`."""
    before = concepts.first
    return _Stream(
        ids=np.insert(words.ids + np.int32(len(concepts.names)), before, concepts.ids),
        names=concepts.names + words.names,
        first=np.insert(words.first, before, concepts.first),
        last=np.insert(words.last, before, concepts.last),
    )


@dataclass(frozen=True)
class Featurizer:
    """`kind` is a value of the setting `features`, or `GIVEN_CUIS` where the notes are another tool's concepts."""

    extractor: Extractor
    kind: str = "cuis"
    assertion_in_token: bool = True
    clean_posts: bool = False

    def _concepts(self, reading: Reading) -> _Stream:
        state = np.zeros(len(reading.flags), np.int64)
        if self.assertion_in_token:
            # From the last to the first, so that the first to hold is left standing.
            for number, name in reversed(list(enumerate(STATES, 1))):
                state[reading.flags & self.extractor.rules.flags.get(name, 0) != 0] = number
        ids, pairs = _ids_and_distinct(pa.array(reading.entries.astype(np.int64) * _STATE_SLOTS + state))
        entries, states = np.divmod(np.asarray(pairs), _STATE_SLOTS)
        names = _concept_names(reading.concepts["cui"].take(entries), states, STATES)
        return _Stream(ids, names, reading.mentions.first, reading.mentions.last)

    def _words(self, reading: Reading) -> _Stream:
        ids, distinct = _ids_and_distinct(pc.utf8_lower(token_texts(reading.tokens)))
        words = distinct.to_pylist()
        if self.clean_posts:
            words = list(map(cleaned, words))
        first = np.arange(len(ids), dtype=np.int32)
        return _Stream(ids, [WORD_PREFIX + word for word in words], first, first + 1)

    def _concepts_and_words(self, batch: NoteBatch) -> NoteTokens:
        reading = self.extractor.read(batch.texts)
        if self.kind == "cuis":
            stream = self._concepts(reading)
        elif self.kind == "words":
            stream = self._words(reading)
        else:
            stream = _interleaved(self._concepts(reading), self._words(reading))
        if self.clean_posts:
            cleaned_away = np.array(stream.names, object) == WORD_PREFIX
            stream = stream.where(~cleaned_away[stream.ids])
        scores = ScreeningScores.find(self.extractor, reading)
        if scores.note_count:
            stream = stream.where(~scores.cover(stream.first))
        note_bounds = np.searchsorted(stream.first, reading.tokens.bounds)
        return NoteTokens(
            sequences=Sequences(np.require(stream.ids, np.int32, "W"), note_bounds),
            names=stream.names,
            first=stream.first,
            last=stream.last,
            leaking_notes=scores.note_count,
            read=lambda: reading,
        )

    @cached_property
    def _rules(self) -> RuleModel:
        return RuleModel(self.extractor)

    def _rule_results(self, batch: NoteBatch) -> NoteTokens:
        """One token for each rule that fired in an encounter, placed at its first evidence."""
        verdicts = self._rules.apply(batch)
        reading = verdicts.reading
        encounter = np.searchsorted(batch.bounds, reading.note_of(verdicts.spans.first), "right")
        _, first_evidence = np.unique(encounter * len(self._rules.book.items) + verdicts.spans.what, return_index=True)
        spans = verdicts.spans.take(np.sort(first_evidence))
        return NoteTokens(
            sequences=Sequences(spans.what.astype(np.int32), np.searchsorted(spans.first, reading.tokens.bounds)),
            names=[RULE_PREFIX + item.name for item in self._rules.book.items],
            first=spans.first,
            last=spans.last,
            leaking_notes=0,
            read=lambda: reading,
        )

    def _given_concepts(self, batch: NoteBatch) -> NoteTokens:
        """The notes are lists of CUIs, each after any letter for its assertion.

        The tokenizer reads each as two tokens, its letters and its digits.
        """
        tokens = tokenize(batch.texts)
        first = np.arange(0, len(tokens.hash), 2, dtype=np.int32)
        ids, written = _ids_and_distinct(span_texts(tokens, first, first + 2))
        cuis = pc.ascii_upper(pc.utf8_slice_codeunits(written, -_CUI_LENGTH))
        states = np.zeros(len(written), int)
        if self.assertion_in_token:
            letters = pc.utf8_slice_codeunits(written, 0, -_CUI_LENGTH)
            states = np.asarray(pc.index_in(letters, pa.array(["", *ASSERTION_LETTERS.values()])))
        return NoteTokens(
            sequences=Sequences(np.require(ids, np.int32, "W"), tokens.bounds // 2),
            names=_concept_names(cuis, states, list(ASSERTION_LETTERS)),
            first=first,
            last=first + 2,
            leaking_notes=0,
            read=partial(self.extractor.read, batch.texts),
        )

    def tokens(self, batch: NoteBatch) -> NoteTokens:
        if self.kind == "rules":
            return self._rule_results(batch)
        if self.kind == GIVEN_CUIS:
            return self._given_concepts(batch)
        return self._concepts_and_words(batch)

    def sequences(self, batch: NoteBatch) -> tuple[Sequences, list[str]]:
        """Each encounter's ids, and their names. A note that several encounters share, as in a replay, is read once."""
        _, distinct, copy_of = np.unique(batch.notes["position"].to_numpy(), return_index=True, return_inverse=True)
        # Rules weigh an encounter's notes together, so they cannot read them apart.
        if self.kind == "rules" or len(distinct) == len(copy_of):
            found = self.tokens(batch)
        else:
            found = self.tokens(replace(batch, texts=batch.texts.take(distinct)))
            found = found._replace(sequences=found.sequences.take(copy_of))
        return found.by_encounter(batch.bounds), found.names

    def display_names(self, tokens: Sequence[str]) -> list[str]:
        """Tokens as a reader would name them, such as `Heroin (negated)`."""
        concepts = self.extractor.vocabulary.concepts
        cuis = pa.array([token.split("|")[0] for token in tokens], pa.string())
        name_of: dict[str, str] = {}
        for concept in concepts.filter(pc.is_in(concepts["cui"], cuis)).select(["cui", "name"]).to_pylist():
            name_of.setdefault(concept["cui"], concept["name"])

        def display_name(token: str) -> str:
            if token.startswith(WORD_PREFIX):
                return f'"{token.removeprefix(WORD_PREFIX)}"'
            cui, _, state = token.partition("|")
            name = name_of.get(cui, cui)
            return f"{name} ({state.replace('_', ' ')})" if state else name

        return [display_name(token) for token in tokens]
