"""Rules for reading a note, as data: layout words, sections and cues."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, JsonValue

from smartai.concept_extraction.patterns import Parser
from smartai.concept_extraction.scopes import REPORTED_FLAGS
from smartai.config import ExtractionSettings
from smartai.errors import InputError, suggestion
from smartai.support.data_files import JsonObject, Strict, read_toml, validated

DATA = Path(__file__).with_name("data")
_BUILTIN = ("words", "sections", "senses", "assertion", "results", "substance_use", "medicines")
# Each flag, group and section is a bit of a signed 64-bit number.
_MAX_NAMES = 63
Role = Literal["abbreviations", "titles", "never_last", "never_first", "answers", "sublabels"]
# A rules file as plain data, which is how bundles carry it and what fingerprints are taken of.
RuleSource = Mapping[str, JsonValue]


class Effect(Strict):
    """What a cue or a section does to the mentions that it reaches."""

    name: str
    sets: list[str] = []
    clears: list[str] = []
    # Tag expressions, one of which a mention must fit.
    targets: list[str] = ["any"]
    # The groups of cue that it does not reach past.
    stops: list[str] = []


class Section(Effect):
    headers: str
    extent: Literal["next_header", "line", "sentence"] = "next_header"


class Cue(Effect):
    match: str
    direction: Literal["none", "forward", "backward", "both", "within", "nearest"] = "none"
    # How many words and numbers it reaches over. Mentions and marks are free.
    reach: Annotated[int, Field(ge=0, le=100)] = 10
    # How many ends of sentences it reaches over.
    crosses: Annotated[int, Field(ge=0, le=20)] = 0
    # How many mentions it takes on each side; 0 is any number.
    limit: Annotated[int, Field(ge=0)] = 0
    group: str | None = None
    # The groups whose cues do not count inside its match.
    masks: list[str] = []
    # The sections in which it counts, and those in which it does not.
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


def read_rules(path: Path) -> JsonObject:
    return {**read_toml(path), "origin": path.name}


def builtin_rules() -> list[JsonObject]:
    return [read_rules(DATA / "rules" / f"{name}.toml") for name in _BUILTIN]


def site_rules(settings: ExtractionSettings, *task_files: JsonObject) -> list[JsonObject]:
    """The built-in rules, a task's if given, and then those of the site that are general or for that task."""
    tasks = {file["task"] for file in task_files}
    site_files = [read_rules(path) for path in settings.rules]
    relevant = [file for file in site_files if "task" not in file or file["task"] in tasks]
    return [*builtin_rules(), *task_files, *relevant]


def origin_of(source: RuleSource) -> str:
    return str(source.get("origin", "rules"))


def _rule_file(source: RuleSource) -> RuleFile:
    if "task" in source:
        # A task's file has further keys, which the task checks.
        source = {key: value for key, value in source.items() if key in RuleFile.model_fields}
    return validated(RuleFile, source, origin_of(source))


def _require_few_enough(count: int, what: str) -> None:
    if count > _MAX_NAMES:
        raise InputError(f"The rules have {count} {what}, and the limit is {_MAX_NAMES}. Merge some.")


def _assign_bits(names: Iterable[str], what: str) -> dict[str, int]:
    distinct = list(dict.fromkeys(names))
    _require_few_enough(len(distinct), what)
    return {name: 1 << bit for bit, name in enumerate(distinct)}


def number_of(name: str, known: Mapping[str, int], origin: str) -> int:
    """The number that a name in a rules file stands for."""
    if name not in known:
        raise InputError(f"{origin}: unknown name '{name}'. {suggestion(name, known)}")
    return known[name]


def bits_of(names: Iterable[str], known: Mapping[str, int], origin: str) -> int:
    bits = 0
    for name in names:
        bits |= number_of(name, known, origin)
    return bits


class RuleSet:
    """Rule files laid one over another. A later file adds to lists, and its cues override earlier ones."""

    def __init__(self, sources: Sequence[RuleSource]) -> None:
        self.sources = list(sources)
        self.files = [_rule_file(source) for source in sources]

        declared_flags = [flag for file in self.files for flag in file.flags]
        self.flags = _assign_bits([*REPORTED_FLAGS, *declared_flags], "flags")
        groups = [cue.group for file in self.files for cue in file.cue if cue.group is not None]
        self.groups = _assign_bits(groups, "groups")
        # By number. Section 0 is the text that is in none.
        self.sections = ["", *(section.name for file in self.files for section in file.section)]
        _require_few_enough(len(self.sections), "sections")
        # Tags that rules may name even when the vocabulary in use has no such terms.
        self.tags = {tag for file in self.files for tag in file.tags}
        self.numbers = {word: value for file in self.files for word, value in file.numbers.items()}

    @cached_property
    def parser(self) -> Parser:
        lists: dict[str, str] = {}
        for file in self.files:
            for name, pattern in file.lists.items():
                lists[name] = f"{lists[name]} | {pattern}" if name in lists else pattern
        return Parser(lists)
