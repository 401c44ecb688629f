"""The pattern language of lexicons and rules, parsed to a tree. `docs/vocabulary.md` describes it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Literal

from smartai.errors import InputError, suggestion

MAX_EXPANSIONS = 20_000
_MAX_DEPTH = 40
_PIECE = re.compile(r"'[^' ]+'(?![a-z])|[()\[\]{}|]|[^\s()\[\]{}|]+")
_NUMBER = re.compile(r"#(?:([\d.]+)(?:(\+)|-([\d.]+))?)?")
_GAP = re.compile(r"(\.\.\.?)(\d\d?)")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


@dataclass(frozen=True)
class Node:
    """`text` is a word, a tag expression, an anchor, or which gap; `low` and `high` bound numbers and gaps."""

    kind: Literal["word", "mention", "number", "anchor", "gap", "sequence", "choice", "optional", "repeat"]
    text: str = ""
    parts: tuple["Node", ...] = ()
    low: float = 0
    high: float = 0


def _plural(word: str) -> str:
    if re.search(r"[^aeiou]y$", word):
        return word[:-1] + "ies"
    return word + ("es" if re.search(r"(s|x|z|ch|sh)$", word) else "s")


def _verb_forms(word: str) -> list[str]:
    stem = word.removesuffix("e")
    if re.search(r"^[^aeiou]*[aeiou][^aeiouwxy]$|mit$", word):
        stem = word + word[-1]
    past = word[:-1] + "ied" if re.search(r"[^aeiou]y$", word) else stem + "ed"
    return [word, _plural(word), past, stem + "ing"]


class Parser:
    """Parses patterns that may use the named `lists`."""

    def __init__(self, lists: Mapping[str, str]) -> None:
        self._lists = lists
        self._parsed: dict[str, Node] = {}

    def parse(self, pattern: str, origin: str, depth: int = 0) -> Node:
        pieces = _PIECE.findall(pattern)[::-1]
        node = self._choice(pieces, origin, depth)
        if pieces:
            raise InputError(f"{origin}: '{pieces[-1]}' closes nothing. Remove it, or quote it.")
        return node

    def _choice(self, pieces: list[str], origin: str, depth: int) -> Node:
        if depth > _MAX_DEPTH:
            raise InputError(f"{origin}: nests over {_MAX_DEPTH} deep. Look for a list that names itself.")
        options: list[list[Node]] = [[]]
        while pieces and pieces[-1] not in _CLOSERS.values():
            piece = pieces.pop()
            if piece == "|":
                options.append([])
            elif piece in _CLOSERS:
                inner = self._choice(pieces, origin, depth + 1)
                if not pieces or pieces.pop() != _CLOSERS[piece]:
                    raise InputError(f"{origin}: '{piece}' is never closed. Add '{_CLOSERS[piece]}'.")
                options[-1].append(
                    inner if piece == "(" else Node("optional" if piece == "[" else "repeat", parts=(inner,))
                )
            else:
                options[-1].append(self._atom(piece, origin, depth))
        if not all(options):
            raise InputError(f"{origin}: has an empty alternative. Remove the stray '|'.")
        parts = tuple(o[0] if len(o) == 1 else Node("sequence", parts=tuple(o)) for o in options)
        return parts[0] if len(parts) == 1 else Node("choice", parts=parts)

    def _atom(self, piece: str, origin: str, depth: int) -> Node:
        if piece[0] == "'" == piece[-1] and len(piece) > 2:
            return Node("word", piece[1:-1])
        if piece[0] == "<" and piece[-1] == ">":
            name = piece[1:-1]
            if name not in self._lists:
                raise InputError(f"{origin}: unknown list {piece}. {suggestion(name, self._lists)}")
            if name not in self._parsed:
                self._parsed[name] = self.parse(self._lists[name], f"{origin}, list {piece}", depth + 1)
            return self._parsed[name]
        if piece[0] == "@" and len(piece) > 1:
            return Node("mention", piece[1:])
        if piece in ("^", "$"):
            return Node("anchor", piece)
        if gap := _GAP.fullmatch(piece):
            return Node("gap", "words" if gap[1] == ".." else "tokens", high=int(gap[2]))
        if number := _NUMBER.fullmatch(piece):
            low, open_ended = float(number[1] or 0), number[2] or not number[1]
            return Node("number", low=low, high=float("inf") if open_ended else float(number[3] or low))
        if len(piece) > 1 and piece[-1] in "~*":
            forms = _verb_forms(piece[:-1]) if piece[-1] == "~" else [piece[:-1], _plural(piece[:-1])]
            return Node("choice", parts=tuple(Node("word", form) for form in forms))
        return Node("word", piece)


def expand(node: Node, origin: str) -> list[str]:
    """Every phrase that a pattern of plain words can match."""
    if node.kind == "word":
        return [node.text]
    if node.kind not in ("choice", "optional", "sequence"):
        raise InputError(f"{origin}: a term is plain words, with ( | ) and [ ]. Put other marks in quotes.")
    parts = [expand(part, origin) for part in node.parts]
    if node.kind != "sequence":
        return [phrase for part in parts for phrase in part] + [""] * (node.kind == "optional")
    phrases = [""]
    for part in parts:
        if len(phrases) * len(part) > MAX_EXPANSIONS:
            raise InputError(f"{origin}: stands for over {MAX_EXPANSIONS:,} phrases. Split it.")
        phrases = [f"{left} {right}".strip() for left, right in product(phrases, part)]
    return phrases
