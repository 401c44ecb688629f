"""A rule set compiled to the arrays that the kernels read.

Rules are numbered from 0, which is for text in no section. Sections come next, so that any cue overrides them.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from smartai.concept_extraction.automaton import Automaton, word_symbols
from smartai.concept_extraction.compile_cache import record_from_arrays, record_to_arrays
from smartai.concept_extraction.layout import EXTENTS, ROLES
from smartai.concept_extraction.pattern_compiler import Pattern, compile_automaton
from smartai.concept_extraction.patterns import expand
from smartai.concept_extraction.phrases import PhraseTable, build_table, phrase_keys
from smartai.concept_extraction.rules import Cue, Effect, RuleSet, Section, bits_of
from smartai.concept_extraction.scopes import CueTable, Direction
from smartai.concept_extraction.tags import Tags
from smartai.concept_extraction.tokens import tokenize
from smartai.schema import Array

_EVERY_SECTION = -1  # all bits set
# A task's findings are one more kind of target, which rules for any of these reach.
_TARGETS_WITH_FINDINGS = {"any", "substance", "finding"}


@dataclass(frozen=True)
class CompiledRules:
    automaton: Automaton  # of the cues
    cues: CueTable
    headers: PhraseTable  # whose entries are sections
    extents: Array  # by section
    roles: Array  # by word symbol

    def to_arrays(self) -> dict[str, Array]:
        return {
            **record_to_arrays(self.automaton, "automaton"),
            **record_to_arrays(self.cues, "cues"),
            **record_to_arrays(self.headers, "headers"),
            "extents": self.extents,
            "roles": self.roles,
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        return cls(
            automaton=record_from_arrays(Automaton, arrays, "automaton"),
            cues=record_from_arrays(CueTable, arrays, "cues"),
            headers=record_from_arrays(PhraseTable, arrays, "headers"),
            extents=arrays["extents"],
            roles=arrays["roles"],
        )


class _Row(NamedTuple):
    """One rule's row of the `CueTable`, less its targets. The defaults are those of a section."""

    sets: int
    clears: int
    stops: int
    direction: Direction = Direction.SECTION
    reach: int = 0
    crosses: int = 0
    limit: int = 0
    group: int = 0
    masks: int = 0
    sections: int = _EVERY_SECTION


def _section_bits(rules: RuleSet) -> dict[str, int]:
    """Sections that share a name share their bits."""
    bits: dict[str, int] = defaultdict(int)
    for number, name in enumerate(rules.sections):
        bits[name] |= 1 << number
    return dict(bits)


def _row(rule: Effect, origin: str, rules: RuleSet) -> _Row:
    row = _Row(
        sets=bits_of(rule.sets, rules.flags, origin),
        clears=bits_of(rule.clears, rules.flags, origin),
        stops=bits_of(rule.stops, rules.groups, origin),
    )
    if not isinstance(rule, Cue):
        return row
    group = 0 if rule.group is None else rules.groups[rule.group]
    section_bits = _section_bits(rules)
    sections = bits_of(rule.only_in, section_bits, origin) if rule.only_in else _EVERY_SECTION
    return row._replace(
        direction=Direction[rule.direction.upper()],
        reach=rule.reach,
        crosses=rule.crosses,
        limit=rule.limit,
        group=group,
        masks=bits_of(rule.masks, rules.groups, origin) & ~group,
        sections=sections & ~bits_of(rule.not_in, section_bits, origin),
    )


def _targets(rule: Effect, origin: str, tags: Tags) -> Array:
    """Whether a rule reaches each kind of mention and, last, a task's findings."""
    targets = np.zeros(len(tags.kinds) + 1, bool)
    for expression in rule.targets:
        targets[list(tags.resolve(expression, origin).kinds)] = True
    targets[-1] = not _TARGETS_WITH_FINDINGS.isdisjoint(rule.targets)
    return targets


def _cue_table(numbered: list[tuple[Effect, str]], rules: RuleSet, tags: Tags) -> CueTable:
    targets = np.array([_targets(rule, origin, tags) for rule, origin in numbered])
    rows = [_row(rule, origin, rules) for rule, origin in numbered]
    columns = {name: np.array([getattr(row, name) for row in rows], np.int64) for name in _Row._fields}
    return CueTable(**columns, targets=targets)


def _header_table(sections: list[tuple[Section, str]], rules: RuleSet) -> PhraseTable:
    headers: list[str] = []
    section_numbers: list[int] = []
    for number, (section, origin) in enumerate(sections, start=1):
        phrases = expand(rules.parser.parse(section.headers, origin), origin)
        headers += phrases
        section_numbers += [number] * len(phrases)
    tokens = tokenize(headers)
    return build_table(phrase_keys(tokens.hash, tokens.bounds), np.array(section_numbers))


def _layout_words(rules: RuleSet) -> dict[int, int]:
    """The roles, as bits, of each word that has a part in layout, by its hash."""
    roles: dict[int, int] = defaultdict(int)
    for file in rules.files:
        for role, pattern in file.layout.items():
            words = expand(rules.parser.parse(pattern, file.origin), file.origin)
            for word in tokenize(words).hash.tolist():
                roles[word] |= ROLES[role]
    return roles


def compile_rules(rules: RuleSet, tags: Tags) -> CompiledRules:
    sections: list[tuple[Section, str]] = []
    cues: list[tuple[Cue, str]] = []
    for file in rules.files:
        sections += [(section, f"{file.origin}, section '{section.name}'") for section in file.section]
        cues += [(cue, f"{file.origin}, cue '{cue.name}'") for cue in file.cue]

    layout_words = _layout_words(rules)
    patterns = [Pattern(rules.parser.parse(cue.match, origin), origin) for cue, origin in cues]
    automaton = compile_automaton(patterns, tags, rules.numbers, list(layout_words))
    roles = np.zeros(len(automaton.word_numbers), np.int8)
    roles[word_symbols(automaton, np.array(list(layout_words), np.uint64))] = list(layout_words.values())

    no_section = (Effect(name=""), "")
    return CompiledRules(
        automaton=automaton,
        headers=_header_table(sections, rules),
        cues=_cue_table([no_section, *sections, *cues], rules, tags),
        extents=np.array([0, *(EXTENTS[section.extent] for section, _ in sections)], np.int8),
        roles=roles,
    )
