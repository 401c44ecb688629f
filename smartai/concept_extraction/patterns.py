"""The pattern language of lexicons and rules, parsed to a tree. `docs/vocabulary.md` describes it."""

import math
import re
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

from smartai.errors import InputError, suggestion

MAX_EXPANSIONS = 20_000
_MAX_DEPTH = 40
_PIECE = re.compile(
    r"""
      '[^' ]+'(?![a-z])   # something in quotes
    | [()\[\]{}|]         # a bracket or a bar
    | [^\s()\[\]{}|]+     # anything else, up to one of those or a space
    """,
    re.VERBOSE,
)
_NUMBER = re.compile(r"#(?:(?P<low>\d+\.?\d*|\.\d+)(?:(?P<or_more>\+)|-(?P<high>\d+\.?\d*|\.\d+))?)?")
_GAP = re.compile(r"(?P<dots>\.\.\.?)(?P<longest>\d\d?)")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


@dataclass(frozen=True)
class Word:
    text: str


@dataclass(frozen=True)
class Mention:
    """`@opioid-negated`"""

    tags: str


@dataclass(frozen=True)
class Number:
    """`#1-3`, which includes both ends."""

    low: float
    high: float


@dataclass(frozen=True)
class Anchor:
    """`^` or `$`"""

    at_start: bool


@dataclass(frozen=True)
class Gap:
    """`..3`, or `...3` for a gap that may hold any mark."""

    longest: int
    any_mark: bool


@dataclass(frozen=True)
class Concatenation:
    """`a b`"""

    parts: tuple["Node", ...]


@dataclass(frozen=True)
class Choice:
    """`a | b`"""

    options: tuple["Node", ...]


@dataclass(frozen=True)
class Maybe:
    """`[a]`"""

    inner: "Node"


@dataclass(frozen=True)
class Repeat:
    """`{a}`, which may also be absent."""

    inner: "Node"


Node = Word | Mention | Number | Anchor | Gap | Concatenation | Choice | Maybe | Repeat


def concatenation_of(parts: tuple[Node, ...]) -> Node:
    return parts[0] if len(parts) == 1 else Concatenation(parts)


def _plural(word: str) -> str:
    if re.search(r"[^aeiou]y$", word):
        return word[:-1] + "ies"
    if re.search(r"(s|x|z|ch|sh)$", word):
        return word + "es"
    return word + "s"


def _verb_forms(word: str) -> list[str]:
    doubles_last_letter = re.search(r"^[^aeiou]*[aeiou][^aeiouwxy]$|mit$", word)  # as `stop` and `admit` do
    stem = word + word[-1] if doubles_last_letter else word.removesuffix("e")
    past = word[:-1] + "ied" if re.search(r"[^aeiou]y$", word) else stem + "ed"
    return [word, _plural(word), past, stem + "ing"]


def _number(written: re.Match[str]) -> Number:
    if not written["low"]:
        return Number(0.0, math.inf)
    low = float(written["low"])
    if written["or_more"]:
        return Number(low, math.inf)
    return Number(low, float(written["high"] or low))


class Parser:
    """Parses patterns that may use the named `lists`.

    >>> Parser({"drug": "heroin"}).parse("no [prior] <drug>", "example")
    Concatenation(parts=(Word(text='no'), Maybe(inner=Word(text='prior')), Word(text='heroin')))
    """

    def __init__(self, lists: Mapping[str, str]) -> None:
        self._lists = lists
        self._parsed_lists: dict[str, Node] = {}

    def parse(self, pattern: str, origin: str, depth: int = 0) -> Node:
        pieces = deque(_PIECE.findall(pattern))
        node = self._alternatives(pieces, origin, depth)
        if pieces:
            raise InputError(f"{origin}: '{pieces[0]}' closes nothing. Remove it, or quote it.")
        return node

    def _alternatives(self, pieces: deque[str], origin: str, depth: int) -> Node:
        """Consume pieces up to a closing bracket or the end."""
        if depth > _MAX_DEPTH:
            raise InputError(f"{origin}: nests over {_MAX_DEPTH} deep. Look for a list that names itself.")
        alternatives: list[list[Node]] = [[]]
        while pieces and pieces[0] not in _CLOSERS.values():
            piece = pieces.popleft()
            if piece == "|":
                alternatives.append([])
            elif piece in _CLOSERS:
                alternatives[-1].append(self._bracketed(piece, pieces, origin, depth))
            else:
                alternatives[-1].append(self._atom(piece, origin, depth))
        if not all(alternatives):
            raise InputError(f"{origin}: has an empty alternative. Remove the stray '|'.")
        options = tuple(concatenation_of(tuple(parts)) for parts in alternatives)
        return options[0] if len(options) == 1 else Choice(options)

    def _bracketed(self, opener: str, pieces: deque[str], origin: str, depth: int) -> Node:
        inner = self._alternatives(pieces, origin, depth + 1)
        if not pieces or pieces.popleft() != _CLOSERS[opener]:
            raise InputError(f"{origin}: '{opener}' is never closed. Add '{_CLOSERS[opener]}'.")
        if opener == "[":
            return Maybe(inner)
        if opener == "{":
            return Repeat(inner)
        return inner

    def _named_list(self, name: str, origin: str, depth: int) -> Node:
        if name not in self._lists:
            raise InputError(f"{origin}: unknown list <{name}>. {suggestion(name, self._lists)}")
        if name not in self._parsed_lists:
            self._parsed_lists[name] = self.parse(self._lists[name], f"{origin}, list <{name}>", depth + 1)
        return self._parsed_lists[name]

    def _atom(self, piece: str, origin: str, depth: int) -> Node:
        if piece.startswith("'") and piece.endswith("'") and len(piece) > 2:
            return Word(piece[1:-1])
        if piece.startswith("<") and piece.endswith(">"):
            return self._named_list(piece[1:-1], origin, depth)
        if piece.startswith("@") and len(piece) > 1:
            return Mention(piece[1:])
        if piece in ("^", "$"):
            return Anchor(at_start=piece == "^")
        if gap := _GAP.fullmatch(piece):
            return Gap(longest=int(gap["longest"]), any_mark=gap["dots"] == "...")
        if number := _NUMBER.fullmatch(piece):
            return _number(number)
        stem = piece[:-1]
        if stem and piece.endswith("~"):
            return Choice(tuple(Word(form) for form in _verb_forms(stem)))
        if stem and piece.endswith("*"):
            return Choice((Word(stem), Word(_plural(stem))))
        return Word(piece)


def expand(node: Node, origin: str) -> list[str]:
    """Every phrase that a pattern of plain words can match.

    >>> expand(Parser({}).parse("[light] beer*", "example"), "example")
    ['light beer', 'light beers', 'beer', 'beers']
    """
    match node:
        case Word(text):
            return [text]
        case Choice(options):
            return [phrase for option in options for phrase in expand(option, origin)]
        case Maybe(inner):
            return [*expand(inner, origin), ""]
        case Concatenation(parts):
            return _joined_phrases([expand(part, origin) for part in parts], origin)
    raise InputError(f"{origin}: a term is plain words, with ( | ) and [ ]. Put other marks in quotes.")


def _joined_phrases(parts: list[list[str]], origin: str) -> list[str]:
    phrases = [""]
    for part in parts:
        if len(phrases) * len(part) > MAX_EXPANSIONS:
            raise InputError(f"{origin}: stands for over {MAX_EXPANSIONS:,} phrases. Split it.")
        phrases = [f"{left} {right}".strip() for left, right in product(phrases, part)]
    return phrases
