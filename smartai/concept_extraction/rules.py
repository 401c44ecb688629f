"""Rules for reading a note, as data: layout words, sections and cues. Validated, then compiled to arrays."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from smartai.concept_extraction.automaton import Automaton, Tags, compile_automaton
from smartai.concept_extraction.layout import EXTENTS, ROLES
from smartai.concept_extraction.patterns import Parser, expand
from smartai.concept_extraction.phrases import PhraseTable, build_table, split_keys
from smartai.concept_extraction.scan import word_symbols
from smartai.concept_extraction.scopes import DIRECTIONS, REPORTED_FLAGS, CueTable
from smartai.concept_extraction.tokens import tokenize
from smartai.config import ExtractionSettings
from smartai.errors import InputError, suggestion
from smartai.schema import Array
from smartai.support.data_files import Strict, read_toml, validated

DATA = Path(__file__).with_name("data")
_BUILTIN = ("words", "sections", "senses", "assertion", "results", "substance_use", "medicines")
_MAX_NAMES = 63
Role = Literal["abbreviations", "titles", "never_last", "never_first", "answers", "sublabels"]


class Effect(Strict):
    """What a cue or a section does to the mentions that it reaches."""

    name: str
    sets: list[str] = []
    clears: list[str] = []
    targets: list[str] = ["any"]
    stops: list[str] = []


class Section(Effect):
    headers: str
    extent: Literal["next_header", "line", "sentence"] = "next_header"


class Cue(Effect):
    match: str
    direction: Literal["none", "forward", "backward", "both", "within", "nearest"] = "none"
    reach: Annotated[int, Field(ge=0, le=100)] = 10
    crosses: Annotated[int, Field(ge=0, le=20)] = 0
    limit: Annotated[int, Field(ge=0)] = 0
    group: str | None = None
    masks: list[str] = []
    only_in: list[str] = []
    not_in: list[str] = []


class RuleFile(Strict):
    origin: str = ""
    flags: list[str] = []
    tags: list[str] = []
    lists: dict[str, str] = {}
    numbers: dict[str, float] = {}
    layout: dict[Role, str] = {}
    section: list[Section] = []
    cue: list[Cue] = []


def read_rules(path: Path) -> dict[str, Any]:
    """A rules file as plain data, which is how bundles carry it."""
    return {**read_toml(path), "origin": path.name}


def builtin_rules() -> list[dict[str, Any]]:
    return [read_rules(DATA / "rules" / f"{name}.toml") for name in _BUILTIN]


def site_rules(settings: ExtractionSettings, *task_files: dict[str, Any]) -> list[dict[str, Any]]:
    """The built-in rules, a task's if given, and then those of the site that are general or for that task."""
    tasks = {None, *(file["task"] for file in task_files)}
    own = [file for file in map(read_rules, settings.rules) if file.get("task") in tasks]
    return [*builtin_rules(), *task_files, *own]


def _bits(names: Iterable[str], what: str) -> dict[str, int]:
    distinct = list(dict.fromkeys(names))
    if len(distinct) > _MAX_NAMES:
        raise InputError(f"The rules have {len(distinct)} {what}, and the limit is {_MAX_NAMES}. Merge some.")
    return {name: 1 << bit for bit, name in enumerate(distinct)}


def bits_of(names: Iterable[str], known: Mapping[str, int], origin: str) -> int:
    for name in names:
        if name not in known:
            raise InputError(f"{origin}: unknown name '{name}'. {suggestion(name, known)}")
    return sum({known[name] for name in names})


@dataclass(frozen=True)
class CompiledRules:
    automaton: Automaton
    cues: CueTable
    headers: PhraseTable
    extents: Array
    roles: Array  # by word symbol


class RuleSet:
    """Rule files laid one over another. A later file adds to lists, and its cues override earlier ones."""

    def __init__(self, sources: Sequence[Mapping[str, Any]]) -> None:
        self.sources = list(sources)
        # Sections come first among the rules, so that any cue overrides them.
        self.sections: list[str] = ["", *(s.get("name", "") for f in sources for s in f.get("section", []))]
        declared = (flag for source in sources for flag in source.get("flags", []))
        self.flags = _bits([*REPORTED_FLAGS, *declared], "flags")
        # Tags that rules may name even when the vocabulary in use has no such terms.
        self.tags = {tag for source in sources for tag in source.get("tags", [])}
        self.groups = _bits((c["group"] for f in sources for c in f.get("cue", []) if "group" in c), "groups")

    @cached_property
    def files(self) -> list[RuleFile]:
        # A task's file has further keys, which the task checks.
        own = [{k: v for k, v in s.items() if k in RuleFile.model_fields or "task" not in s} for s in self.sources]
        return [validated(RuleFile, source, source.get("origin", "rules")) for source in own]

    @cached_property
    def parser(self) -> Parser:
        lists: dict[str, str] = {}
        for file in self.files:
            lists |= {k: f"{lists[k]} | {v}" if k in lists else v for k, v in file.lists.items()}
        return Parser(lists)

    @property
    def numbers(self) -> dict[str, float]:
        return {word: value for file in self.files for word, value in file.numbers.items()}

    def compile(self, tags: Tags) -> CompiledRules:
        sections = [(s, f"{f.origin}, section '{s.name}'") for f in self.files for s in f.section]
        cues = [(c, f"{f.origin}, cue '{c.name}'") for f in self.files for c in f.cue]
        _bits(map(str, range(len(self.sections))), "sections")
        layout = [(ROLES[role], self.parser.parse(words, f.origin), f.origin)
                  for f in self.files for role, words in f.layout.items()]  # fmt: skip
        patterns = [(self.parser.parse(cue.match, origin), origin) for cue, origin in cues]
        role_words = [(bit, tokenize(expand(node, origin)).hash) for bit, node, origin in layout]
        extra = np.concatenate([hashes for _, hashes in role_words] or [np.zeros(0, np.uint64)])
        automaton = compile_automaton(patterns, tags, self.numbers, extra.tolist())
        roles = np.zeros(len(automaton.word_numbers), np.int8)
        for bit, hashes in role_words:
            roles[word_symbols(automaton, hashes)] |= bit
        headers = [expand(self.parser.parse(s.headers, origin), origin) for s, origin in sections]
        tokens = tokenize([header for some in headers for header in some])
        keys, prefixes = split_keys(tokens.hash, tokens.bounds)
        numbers = np.repeat(np.arange(1, len(headers) + 1), [len(some) for some in headers])
        rows = [self._row(rule, origin, tags) for rule, origin in [(Effect(name=""), ""), *sections, *cues]]
        *columns, targets = zip(*rows, strict=True)
        return CompiledRules(
            automaton,
            CueTable._make([*(np.array(column, np.int64) for column in columns), np.array(targets)]),
            build_table(keys, numbers, prefixes),
            np.array([0, *(EXTENTS[section.extent] for section, _ in sections)], np.int8),
            roles,
        )

    def _row(self, rule: Effect, origin: str, tags: Tags) -> tuple[Any, ...]:
        # A task's findings are one more kind of target, which rules for `any`, `substance` or `finding` reach.
        targets = np.zeros(len(tags.kinds) + 1, bool)
        for expression in rule.targets:
            targets[list(tags.resolve(expression, origin).kinds)] = True
        targets[-1] = bool({"any", "substance", "finding"} & set(rule.targets))
        cue = rule if isinstance(rule, Cue) else Cue(name="", match="")
        sections: dict[str, int] = {}
        for bit, name in enumerate(self.sections):
            sections[name] = sections.get(name, 0) | 1 << bit
        return (
            DIRECTIONS[cue.direction if cue is rule else "section"],
            cue.reach,
            cue.crosses,
            cue.limit,
            bits_of(rule.sets, self.flags, origin),
            bits_of(rule.clears, self.flags, origin),
            self.groups.get(cue.group or "", 0),
            bits_of(cue.masks, self.groups, origin) & ~self.groups.get(cue.group or "", 0),
            bits_of(rule.stops, self.groups, origin),
            (bits_of(cue.only_in, sections, origin) or -1) & ~bits_of(cue.not_in, sections, origin),
            targets,
        )
