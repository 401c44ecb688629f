"""Lexicon files: concepts, their terms, and the tags that rules refer to."""

import re
from collections.abc import Sequence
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
CUI_PATTERN = r"^C\d{7}$"
_BUILTIN_FOLDER = DATA / "lexicon"


class Concept(Strict):
    """`street` names imply use outside care. `slang` and `ambiguous` terms count only in context."""

    name: str
    cui: Annotated[str, Field(pattern=CUI_PATTERN)] | None = None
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

    @property
    def is_plain(self) -> bool:
        """Whether it is neither a street name nor one that counts only in context."""
        return "street" not in self.tags and "ambiguous" not in self.tags


class Lexicon(NamedTuple):
    terms: list[Term]
    real_words: list[str]  # these must not be taken for misspellings


def builtin_lexicons() -> list[Path]:
    return sorted(_BUILTIN_FOLDER.glob("*.toml"))


def lexicon_digest(path: Path) -> str:
    return value_digest(read_toml(path))


def read_lexicons(paths: Sequence[Path]) -> Lexicon:
    """An earlier file's terms come first, and its lists replace a later file's."""
    files = [validated(LexiconFile, read_toml(path), str(path)) for path in paths]
    lists: dict[str, str] = {}
    for file in reversed(files):
        lists.update(file.lists)
    parser = Parser(lists)

    terms: list[Term] = []
    real_words: list[str] = []
    for path, file in zip(paths, files, strict=True):
        real_words += file.real_words.split()
        for group in file.group:
            for concept in group.concepts:
                terms += _terms_of(concept, group, parser, path)
    return Lexicon(terms, real_words)


def _terms_of(concept: Concept, group: Group, parser: Parser, path: Path) -> list[Term]:
    origin = f"{path}, concept '{concept.name}'"
    cui = concept.cui or LOCAL_PREFIX + re.sub(r"\W+", "_", concept.name.lower()).strip("_")
    shared_tags = {*group.tags, *concept.tags}
    if group.substance:
        shared_tags |= {group.substance, "substance"}

    def phrases(pattern: str) -> list[str]:
        return expand(parser.parse(pattern, origin), origin) if pattern else []

    def terms(texts: list[str], tags: Sequence[str] = (), correct_spelling: bool = False) -> list[Term]:
        all_tags = tuple(sorted({*shared_tags, *tags}))
        from_site = path.parent != _BUILTIN_FOLDER
        return [Term(text, cui, concept.name, all_tags, correct_spelling, from_site) for text in texts if text]

    plain = phrases(concept.terms)
    if concept.name_is_term:
        plain.insert(0, concept.name.lower())
    return [
        *terms(plain, correct_spelling=group.correct_spelling or concept.correct_spelling),
        *terms(phrases(concept.street), tags=["street"]),
        *terms(phrases(concept.slang), tags=["street", "slang", "ambiguous"]),
        *terms(phrases(concept.ambiguous), tags=["ambiguous"]),
    ]
