"""Patterns compiled to an `Automaton`, by Glushkov's construction."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from smartai.cohort.text_store import bounds_of
from smartai.concept_extraction.automaton import (
    ANY_MARK,
    ANY_WORD,
    CONTINUATION,
    FIRST_KIND,
    NO_PATTERN,
    SENTENCE_END,
    SENTENCE_START,
    Automaton,
)
from smartai.concept_extraction.patterns import (
    Anchor,
    Choice,
    Concatenation,
    Gap,
    Maybe,
    Mention,
    Node,
    Number,
    Repeat,
    Word,
    concatenation_of,
)
from smartai.concept_extraction.phrases import PhraseTable, build_table, phrase_keys
from smartai.concept_extraction.tags import Tags
from smartai.concept_extraction.tokens import hashes_of
from smartai.schema import Array

# These stand for words, so a gap of words may hold them.
_WORDLIKE_MARKS = "/ & + %"


class Pattern(NamedTuple):
    tree: Node
    origin: str  # where it is written, for messages


@dataclass
class _Position:
    symbol_class: int
    needs: int
    forbids: int
    follows: list[int] = field(default_factory=list)
    final_for: int = NO_PATTERN


class _Fragment(NamedTuple):
    """Part of a pattern, by the positions at which it can start and end. `[a] b` starts at either, and ends at `b`."""

    first: list[int]
    last: list[int]
    optional: bool


def _numbers_in(node: Node) -> Iterator[Number]:
    match node:
        case Number():
            yield node
        case Concatenation(children) | Choice(children):
            for child in children:
                yield from _numbers_in(child)
        case Maybe(inner) | Repeat(inner):
            yield from _numbers_in(inner)


def _number_edges(patterns: Sequence[Pattern]) -> Array:
    """Edges that cut all numbers into ranges that no pattern divides. `#1-3` puts them at 1 and just above 3."""
    edges: set[float] = set()
    for pattern in patterns:
        for number in _numbers_in(pattern.tree):
            edges.add(float(np.float32(number.low)))
            edges.add(float(np.nextafter(np.float32(number.high), np.inf)))
    return np.array(sorted(edges - {np.inf}), np.float32)


class _Symbols:
    """Numbers the symbols. A word gets its own when it is first asked for."""

    def __init__(self, kind_count: int, number_edges: Array) -> None:
        self.number_edges = number_edges
        self.first_number = FIRST_KIND + kind_count
        self.first_word = self.first_number + len(number_edges) + 1
        self._by_hash: dict[int, int] = {}

    @property
    def count(self) -> int:
        return self.first_word + len(self._by_hash)

    def of_hashes(self, hashes: Iterable[int]) -> list[int]:
        return [self._by_hash.setdefault(word, self.count) for word in hashes]

    def of_text(self, text: str) -> list[int]:
        return self.of_hashes(hashes_of(text))

    def of_one_token(self, node: Node) -> Sequence[int] | None:
        """The symbols of a node that is exactly one token, so that a word list needs one position."""
        match node:
            case Word(text) if len(hashes_of(text)) == 1:
                return self.of_text(text)
            case Anchor(at_start):
                return [SENTENCE_START if at_start else SENTENCE_END]
            case Number(low, high):
                lowest, highest = np.searchsorted(self.number_edges, np.array([low, high], np.float32), "right")
                return range(self.first_number + lowest, self.first_number + highest + 1)
        return None

    def word_table(self) -> PhraseTable:
        hashes = np.array(list(self._by_hash), np.uint64)
        keys = phrase_keys(hashes, bounds=np.arange(len(hashes) + 1))
        return build_table(keys, np.array(list(self._by_hash.values())))


class _Builder:
    """Makes the positions of one pattern after another, and links each to those that can follow it."""

    def __init__(self, tags: Tags, symbols: _Symbols) -> None:
        self._tags = tags
        self._symbols = symbols
        self.classes: dict[frozenset[int], int] = {}
        self.positions: list[_Position] = []
        self.starts: list[int] = []

    def add(self, pattern: Pattern, number: int) -> None:
        fragment = self._build(pattern.tree, pattern.origin)
        self.starts += fragment.first
        for position in fragment.last:
            self.positions[position].final_for = number

    def _build(self, node: Node, origin: str) -> _Fragment:
        symbols = self._symbols.of_one_token(node)
        if symbols is not None:
            return self._position(symbols)
        match node:
            case Word(text):
                return self._join([self._position([symbol]) for symbol in self._symbols.of_text(text)])
            case Mention():
                return self._mention(node, origin)
            case Gap():
                return self._gap(node)
            case Concatenation(parts):
                return self._join([self._build(part, origin) for part in parts])
            case Maybe(inner):
                return self._choice([inner], origin)._replace(optional=True)
            case Repeat(inner):
                once = self._choice([inner], origin)
                self._link(once.last, once.first)
                return once._replace(optional=True)
            case _:
                return self._choice([node], origin)

    def _position(self, symbols: Iterable[int], needs: int = 0, forbids: int = 0) -> _Fragment:
        symbol_class = self.classes.setdefault(frozenset(symbols), len(self.classes))
        number = len(self.positions)
        self.positions.append(_Position(symbol_class, needs, forbids))
        return _Fragment(first=[number], last=[number], optional=False)

    def _link(self, sources: list[int], targets: list[int]) -> None:
        for source in sources:
            self.positions[source].follows.extend(targets)

    def _join(self, fragments: Sequence[_Fragment]) -> _Fragment:
        """Put fragments one after another."""
        joined = _Fragment(first=[], last=[], optional=True)
        for fragment in fragments:
            self._link(joined.last, fragment.first)
            joined = _Fragment(
                first=joined.first + fragment.first if joined.optional else joined.first,
                last=joined.last + fragment.last if fragment.optional else fragment.last,
                optional=joined.optional and fragment.optional,
            )
        return joined

    def _mention(self, mention: Mention, origin: str) -> _Fragment:
        """A mention is its first token, and any number that continue it."""
        condition = self._tags.resolve(mention.tags, origin)
        head = self._position([FIRST_KIND + kind for kind in condition.kinds], condition.needs, condition.forbids)
        rest = self._position([CONTINUATION])
        self._link(head.last + rest.last, rest.first)
        return _Fragment(first=head.first, last=head.last + rest.last, optional=False)

    def _gap(self, gap: Gap) -> _Fragment:
        """A gap is a chain of positions, and may end at any of them."""
        marks = [ANY_MARK] if gap.any_mark else self._symbols.of_text(_WORDLIKE_MARKS)
        numbers = range(self._symbols.first_number, self._symbols.first_word)
        steps = [self._position([ANY_WORD, *numbers, *marks]) for _ in range(gap.longest)]
        chain = self._join(steps)
        return _Fragment(first=chain.first, last=[step.last[0] for step in steps], optional=True)

    def _choice(self, options: Sequence[Node], origin: str) -> _Fragment:
        """Alternatives that start alike share their first position, which keeps the scan short.

        `no use | no abuse | never | none` is built as `no (use | abuse) | (never | none)`, in three positions.
        """
        single_tokens: set[int] = set()
        tails_by_head: dict[Node, list[Node]] = {}
        fragments = []
        waiting = list(options)
        while waiting:
            option = waiting.pop()
            symbols = self._symbols.of_one_token(option)
            if symbols is not None:
                single_tokens.update(symbols)
            elif isinstance(option, Choice):
                waiting.extend(option.options)
            elif isinstance(option, Concatenation):
                tails_by_head.setdefault(option.parts[0], []).append(concatenation_of(option.parts[1:]))
            else:
                fragments.append(self._build(option, origin))
        for head, tails in tails_by_head.items():
            fragments.append(self._join([self._build(head, origin), self._choice(tails, origin)]))
        if single_tokens:
            fragments.append(self._position(single_tokens))
        return _Fragment(
            first=[position for fragment in fragments for position in fragment.first],
            last=[position for fragment in fragments for position in fragment.last],
            optional=any(fragment.optional for fragment in fragments),
        )


def compile_automaton(
    patterns: Sequence[Pattern], tags: Tags, numbers: Mapping[str, float], other_words: Sequence[int] = ()
) -> Automaton:
    """`numbers` are words that count as numbers. `other_words` are the hashes of words that need symbols too."""
    symbols = _Symbols(len(tags.kinds), _number_edges(patterns))
    builder = _Builder(tags, symbols)
    for number, pattern in enumerate(patterns):
        builder.add(pattern, number)
    value_by_symbol = {symbols.of_text(word)[0]: value for word, value in numbers.items()}
    symbols.of_hashes(other_words)

    word_numbers = np.full(symbols.count, np.nan, np.float32)
    word_numbers[list(value_by_symbol)] = list(value_by_symbol.values())
    accepts = np.zeros((symbols.count, len(builder.classes)), bool)
    for members, symbol_class in builder.classes.items():
        accepts[list(members), symbol_class] = True

    positions = builder.positions
    position_class = np.array([position.symbol_class for position in positions], np.int32)
    symbol_of_start, start = np.nonzero(accepts[:, position_class[builder.starts]])
    follows_by_position = [list(dict.fromkeys(position.follows)) for position in positions]
    follows = np.array([follow for some in follows_by_position for follow in some], np.int32)
    words = symbols.word_table()
    return Automaton(
        word_keys=words.keys,
        word_values=words.values,
        word_numbers=word_numbers,
        number_edges=symbols.number_edges,
        first_number=symbols.first_number,
        accepts=np.packbits(accepts, axis=1, bitorder="little"),
        start_bounds=bounds_of(np.bincount(symbol_of_start, minlength=symbols.count)),
        starts=np.array(builder.starts, np.int32)[start],
        follow_bounds=bounds_of([len(some) for some in follows_by_position]),
        follows=follows,
        follow_class=position_class[follows],
        final_for=np.array([position.final_for for position in positions], np.int32),
        needs=np.array([position.needs for position in positions], np.int64),
        forbids=np.array([position.forbids for position in positions], np.int64),
        pattern_count=len(patterns),
    )
