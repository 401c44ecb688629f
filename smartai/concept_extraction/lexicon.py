"""Lexicon files: concepts, their terms, and the tags that rules refer to."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from smartai.concept_extraction.patterns import Parser, expand
from smartai.concept_extraction.rules import DATA
from smartai.support.data_files import Strict, read_toml, validated
from smartai.support.digests import value_digest

SUBSTANCES = ("alcohol", "opioid", "stimulant", "sedative", "cannabis", "other", "unspecified")
# An id for a concept whose CUI no public source attests. It cannot be mistaken for one.
LOCAL_PREFIX = "LOCAL:"


class Concept(Strict):
    """`street` names imply use outside care. `slang` and `ambiguous` terms count only in context."""

    name: str
    cui: Annotated[str, Field(pattern=r"^C\d{7}$")] | None = None
    terms: str = ""
    street: str = ""
    slang: str = ""
    ambiguous: str = ""
    name_is_term: bool = True
    correct_spelling: bool = False
    tags: list[str] = []


class Group(Strict):
    substance: Literal["alcohol", "opioid", "stimulant", "sedative", "cannabis", "other", "unspecified", ""] = ""
    tags: list[str] = []
    correct_spelling: bool = False
    concepts: list[Concept]


class LexiconFile(Strict):
    lists: dict[str, str] = {}
    real_words: str = ""
    group: list[Group] = []


class Term(NamedTuple):
    text: str
    cui: str
    name: str
    tags: tuple[str, ...]
    correct_spelling: bool
    from_site: bool = False


def builtin_lexicons() -> list[Path]:
    return sorted((DATA / "lexicon").glob("*.toml"))


def lexicon_digest(path: Path) -> str:
    return value_digest(read_toml(path))


def read_lexicons(paths: Sequence[Path]) -> tuple[list[Term], list[str]]:
    """All terms, the first file's first, and the real words that must not be taken for misspellings."""
    files = [(validated(LexiconFile, read_toml(path), str(path)), path) for path in paths]
    parser = Parser({name: words for file, _ in files[::-1] for name, words in file.lists.items()})
    terms = [
        term._replace(from_site=path.parent != DATA / "lexicon")
        for file, path in files
        for group in file.group
        for concept in group.concepts
        for term in _terms(concept, group, parser, f"{path}, concept '{concept.name}'")
    ]
    return terms, [word for file, _ in files for word in file.real_words.split()]


def _terms(concept: Concept, group: Group, parser: Parser, origin: str) -> Iterator[Term]:
    cui = concept.cui or LOCAL_PREFIX + re.sub(r"\W+", "_", concept.name.lower()).strip("_")
    shared = {*group.tags, *concept.tags, *([group.substance, "substance"] if group.substance else [])}
    for pattern, tags in (
        (concept.terms, ()),
        (concept.street, ("street",)),
        (concept.slang, ("street", "slang", "ambiguous")),
        (concept.ambiguous, ("ambiguous",)),
    ):
        texts = expand(parser.parse(pattern, origin), origin) if pattern else []
        if not tags and concept.name_is_term:
            texts.insert(0, concept.name.lower())
        for text in filter(None, texts):
            correct = (group.correct_spelling or concept.correct_spelling) and not tags
            yield Term(text, cui, concept.name, tuple(sorted({*shared, *tags})), correct)
