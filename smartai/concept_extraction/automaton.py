"""Patterns compiled to one position automaton (Glushkov's construction), held in arrays."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from smartai.cohort.text_store import bounds_of
from smartai.concept_extraction.patterns import Node
from smartai.concept_extraction.phrases import build_table, phrase_keys
from smartai.concept_extraction.tokens import hashes_of
from smartai.errors import InputError, suggestion
from smartai.schema import Array

# A token has up to three symbols: its word, its shape, and the kind of mention that it starts or continues.
NOTHING, SENTENCE_START, SENTENCE_END, ANY_WORD, ANY_MARK, CONTINUATION, FIRST_KIND = range(7)


class Automaton(NamedTuple):
    word_keys: Array
    word_values: Array
    word_numbers: Array  # by symbol: the value of `six`, else NaN
    number_edges: Array
    first_number: int
    accepts: Array  # [symbol, class]
    start_bounds: Array
    starts: Array
    follow_bounds: Array
    follows: Array
    follow_class: Array
    final_for: Array  # by position: the pattern that may end here, else -1
    needs: Array  # by position: flags that its mention must have
    forbids: Array
    pattern_count: int


class Condition(NamedTuple):
    """A tag expression such as `opioid+medicine-negated`, resolved."""

    kinds: frozenset[int]
    needs: int
    forbids: int


class Tags:
    """Resolves tag expressions against a vocabulary's kinds of mention and the rules' flags."""

    def __init__(self, kinds: Sequence[Collection[str]], known: Collection[str], flags: Mapping[str, int]):
        self.kinds, self._known, self._flags = kinds, {"any", "finding", *known}, flags

    def resolve(self, expression: str, origin: str) -> Condition:
        kinds, needs, forbids = set(range(len(self.kinds))), 0, 0
        for sign, name in re.findall(r"([+-]?)([^+-]+)", expression):
            if name in self._flags:
                needs |= self._flags[name] * (sign != "-")
                forbids |= self._flags[name] * (sign == "-")
            elif name not in self._known:
                hint = suggestion(name, self._known | set(self._flags))
                raise InputError(f"{origin}: unknown tag '{name}'. {hint}")
            elif name != "any":
                kinds = {kind for kind in kinds if (name in self.kinds[kind]) == (sign != "-")}
        return Condition(frozenset(kinds), needs, forbids)


class _Fragment(NamedTuple):
    first: list[int]
    last: list[int]
    empty: bool


def _number_edges(nodes: Sequence[Node]) -> set[float]:
    edges: set[float] = set()
    for node in nodes:
        if node.kind == "number":
            edges |= {float(np.float32(node.low)), float(np.nextafter(np.float32(node.high), np.inf))}
        edges |= _number_edges(node.parts)
    return edges


class _Builder:
    def __init__(self, tags: Tags, edges: Array) -> None:
        self.tags, self.edges, self.origin = tags, edges, ""
        self.first_number = FIRST_KIND + len(tags.kinds)
        self.first_word = self.first_number + len(edges) + 1
        self.words: dict[int, int] = {}
        self.classes: dict[frozenset[int], int] = {}
        self.position_class: list[int] = []
        self.conditions: list[tuple[int, int]] = []
        self.follow: list[list[int]] = []

    def symbols(self, text: str) -> list[int]:
        return [self.words.setdefault(h, self.first_word + len(self.words)) for h in hashes_of(text)]

    def position(self, symbols: frozenset[int], needs: int = 0, forbids: int = 0) -> _Fragment:
        self.position_class.append(self.classes.setdefault(symbols, len(self.classes)))
        self.conditions.append((needs, forbids))
        self.follow.append([])
        return _Fragment([len(self.follow) - 1], [len(self.follow) - 1], False)

    def link(self, sources: list[int], targets: list[int]) -> None:
        for source in sources:
            self.follow[source].extend(targets)

    def join(self, fragments: Sequence[_Fragment]) -> _Fragment:
        first, last, empty = list[int](), list[int](), True
        for fragment in fragments:
            self.link(last, fragment.first)
            first = first + fragment.first if empty else first
            last = last + fragment.last if fragment.empty else fragment.last
            empty = empty and fragment.empty
        return _Fragment(first, last, empty)

    def single(self, node: Node) -> frozenset[int] | None:
        """The symbols of a node that is exactly one token, so that a word list needs one position."""
        if node.kind == "word" and len(symbols := self.symbols(node.text)) == 1:
            return frozenset(symbols)
        if node.kind == "anchor":
            return frozenset([SENTENCE_START if node.text == "^" else SENTENCE_END])
        if node.kind == "number":
            low, high = np.searchsorted(self.edges, np.array([node.low, node.high], np.float32), "right")
            return frozenset(range(self.first_number + low, self.first_number + high + 1))
        return None

    def choice(self, options: Sequence[Node]) -> _Fragment:
        """Alternatives that start alike share their first position, which keeps the scan short."""
        singles: set[int] = set()
        tails: dict[Node, list[Node]] = {}
        fragments, waiting = [], list(options)
        while waiting:
            option = waiting.pop()
            if option.kind == "choice":
                waiting.extend(option.parts)
            elif (symbols := self.single(option)) is not None:
                singles |= symbols
            elif option.kind == "sequence" and len(option.parts) > 1:
                rest = option.parts[1] if len(option.parts) == 2 else Node("sequence", parts=option.parts[1:])
                tails.setdefault(option.parts[0], []).append(rest)
            else:
                fragments.append(self.build(option))
        fragments += [self.join([self.build(head), self.choice(rest)]) for head, rest in tails.items()]
        fragments += [self.position(frozenset(singles))] if singles else []
        first, last = [p for f in fragments for p in f.first], [p for f in fragments for p in f.last]
        return _Fragment(first, last, any(f.empty for f in fragments))

    def build(self, node: Node) -> _Fragment:
        if (symbols := self.single(node)) is not None:
            return self.position(symbols)
        if node.kind == "word":
            return self.join([self.position(frozenset([symbol])) for symbol in self.symbols(node.text)])
        if node.kind == "mention":
            kinds, needs, forbids = self.tags.resolve(node.text, self.origin)
            head = self.position(frozenset(FIRST_KIND + kind for kind in kinds), needs, forbids)
            rest = self.position(frozenset([CONTINUATION]))
            self.link(head.last + rest.last, rest.first)
            return _Fragment(head.first, head.last + rest.last, False)
        if node.kind == "gap":
            marks = [ANY_MARK] if node.text == "tokens" else self.symbols("/ & + %")
            allowed = frozenset([ANY_WORD, *range(self.first_number, self.first_word), *marks])
            steps = [self.position(allowed) for _ in range(int(node.high))]
            return _Fragment(self.join(steps).first, [step.last[0] for step in steps], True)
        if node.kind == "sequence":
            return self.join([self.build(part) for part in node.parts])
        inner = self.choice(node.parts)
        if node.kind == "repeat":
            self.link(inner.last, inner.first)
        return inner._replace(empty=inner.empty or node.kind != "choice")


def compile_automaton(
    patterns: Sequence[tuple[Node, str]], tags: Tags, numbers: Mapping[str, float], words: Sequence[int] = ()
) -> Automaton:
    """`patterns` are trees with their origins. `numbers` count as numbers, and `words` get symbols too."""
    edges = np.array(sorted(_number_edges([node for node, _ in patterns]) - {np.inf}), np.float32)
    builder = _Builder(tags, edges)
    starts, finals = [], {}
    for number, (node, builder.origin) in enumerate(patterns):
        fragment = builder.build(node)
        starts += fragment.first
        finals.update(dict.fromkeys(fragment.last, number))
    number_symbols = {builder.symbols(word)[0]: value for word, value in numbers.items()}
    for word in words:
        builder.words.setdefault(word, builder.first_word + len(builder.words))
    symbol_count = builder.first_word + len(builder.words)
    word_numbers = np.full(symbol_count, np.nan, np.float32)
    word_numbers[list(number_symbols)] = list(number_symbols.values())
    accepts = np.zeros((symbol_count, len(builder.classes)), bool)
    for symbols, column in builder.classes.items():
        accepts[list(symbols), column] = True
    position_class = np.array(builder.position_class, np.int32)
    symbol_of_start, start = np.nonzero(accepts[:, position_class[starts]])
    follows = np.array([p for follow in builder.follow for p in dict.fromkeys(follow)], np.int32)
    final_for = np.full(len(position_class), -1, np.int32)
    final_for[list(finals)] = list(finals.values())
    hashes = np.array(list(builder.words), np.uint64)
    keys = phrase_keys(hashes, np.arange(len(hashes) + 1))
    table = build_table(keys, np.array(list(builder.words.values())), keys[:0])
    needs, forbids = np.array(builder.conditions, np.int64).reshape(-1, 2).T.copy()
    return Automaton(
        table.keys,
        table.values,
        word_numbers,
        edges,
        builder.first_number,
        np.packbits(accepts, axis=1, bitorder="little"),
        bounds_of(np.bincount(symbol_of_start, minlength=symbol_count)),
        np.array(starts, np.int32)[start],
        bounds_of([len(set(follow)) for follow in builder.follow]),
        follows,
        position_class[follows],
        final_for,
        needs,
        forbids,
        len(patterns),
    )
