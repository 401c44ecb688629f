"""How far each cue reaches, and the flags that it leaves on what it reaches.

A *hit* is a match of a cue or a section's header, whose `what` is its rule. Its *scope* is the run of tokens that it
covers. A *target* is a mention, or another span that can be flagged. The examples here use these tokens:

    0       1       2  3       4    5     6
    Denies  heroin  ,  cocaine but  uses  meth
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from smartai.concept_extraction.layout import Layout
from smartai.concept_extraction.phrases import Spans
from smartai.concept_extraction.tokens import NUMBER, WORD
from smartai.schema import ASSERTIONS, MEDICATION_CONTEXTS, Array
from smartai.support.compiled import kernel

# The first flags are reported, so they keep their cues.
REPORTED_FLAGS = (*ASSERTIONS, *MEDICATION_CONTEXTS)
NO_CUE = -1
_REPORTED_COUNT = len(REPORTED_FLAGS)
_FLAG_BITS = 64
# Mentions and marks cost no reach, so that a cue covers a long list. This bounds the walk all the same.
_MAX_WALK = 150


class Direction(IntEnum):
    NONE = 0
    FORWARD = 1
    BACKWARD = 2
    BOTH = 3
    WITHIN = 4  # what the cue overlaps
    NEAREST = 5  # behind if there is a target there, else ahead; and not one that another such cue has taken
    SECTION = 6


class CueTable(NamedTuple):
    """One row for each rule. Groups, flags and sections are bits. `rules.Cue` explains the columns."""

    direction: Array
    reach: Array
    crosses: Array
    limit: Array
    sets: Array
    clears: Array
    group: Array
    masks: Array
    stops: Array
    sections: Array  # those in which it is live
    targets: Array  # [rule, kind]


class Barriers(NamedTuple):
    """By token: the groups of the live cues that start or end there."""

    starting: Array
    ending: Array


@kernel
def _inside_mentions(mentions: Spans, token_count: int) -> Array:
    """Whether each token continues a mention. Of `crack cocaine`, only `cocaine` does."""
    firsts, lasts, _ = mentions
    inside = np.zeros(token_count, np.bool_)
    for mention in range(len(firsts)):
        for token in range(firsts[mention] + 1, lasts[mention]):
            inside[token] = True
    return inside


@kernel
def live_cues(rules: CueTable, hits: Spans, mentions: Spans, section: Array) -> tuple[Array, Barriers]:
    """Whether each hit is live, and the barriers that the live ones make.

    A cue is dead outside its sections, under a cue that masks it, or in the middle of a term. So in
    `no change in drinking`, a cue that matches the whole phrase masks the cue `no`.
    """
    firsts, lasts, rule_of = hits
    directions = rules.direction
    groups = rules.group
    masks = rules.masks
    sections = rules.sections
    inside_mention = _inside_mentions(mentions, len(section))

    alive = np.zeros(len(firsts), np.bool_)
    masked_groups = np.zeros(len(section), np.int64)
    for hit in range(len(firsts)):
        rule = rule_of[hit]
        first = firsts[hit]
        in_its_sections = (sections[rule] >> section[first]) & 1
        may_start_in_mention = directions[rule] in (Direction.WITHIN, Direction.NEAREST, Direction.SECTION)
        alive[hit] = in_its_sections and (may_start_in_mention or not inside_mention[first])
        if alive[hit] and masks[rule]:
            for token in range(first, lasts[hit]):
                masked_groups[token] |= masks[rule]

    starting = np.zeros(len(section), np.int64)
    ending = np.zeros(len(section), np.int64)
    for hit in range(len(firsts)):
        group = groups[rule_of[hit]]
        if masked_groups[firsts[hit]] & masked_groups[lasts[hit] - 1] & group:
            alive[hit] = False
        elif alive[hit]:
            starting[firsts[hit]] |= group
            ending[lasts[hit] - 1] |= group
    return alive, Barriers(starting, ending)


@kernel
def _token_costs(forms: Array, mentions: Spans) -> Array:
    """How much of a cue's reach each token uses up. In the example it is [1, 0, 0, 0, 1, 1, 0]."""
    firsts, lasts, _ = mentions
    costs = np.empty(len(forms), np.int8)
    for token in range(len(forms)):
        costs[token] = forms[token] & (WORD | NUMBER) != 0
    for mention in range(len(firsts)):
        for token in range(firsts[mention], lasts[mention]):
            costs[token] = 0
    return costs


@kernel
def _scope_ends(rules: CueTable, hits: Spans, barriers: Barriers, layout: Layout, costs: Array) -> Array:
    """The token before which each hit's scope ends. For `Denies` it is 4, because `but` stops it."""
    block = layout.block
    section = layout.section
    sentence = layout.sentence
    starting = barriers.starting
    ends = hits.last.copy()
    for hit in range(len(ends)):
        rule = hits.what[hit]
        if not rules.sets[rule] | rules.clears[rule]:
            continue
        first = hits.first[hit]
        stops = rules.stops[rule]
        end = ends[hit]
        if rules.direction[rule] == Direction.SECTION:
            while end < len(costs) and block[end] == block[first] and section[end] == section[first]:
                if starting[end] & stops:
                    break
                end += 1
        elif rules.direction[rule] in (Direction.FORWARD, Direction.BOTH, Direction.NEAREST):
            furthest = min(len(costs), end + _MAX_WALK)
            last_sentence = sentence[first] + rules.crosses[rule]
            reach = rules.reach[rule]
            while end < furthest and block[end] == block[first]:
                reach -= costs[end]
                if reach < 0 or starting[end] & stops or sentence[end] > last_sentence:
                    break
                end += 1
        ends[hit] = end
    return ends


@kernel
def _scope_starts(rules: CueTable, hits: Spans, barriers: Barriers, layout: Layout, costs: Array) -> Array:
    """The token at which each hit's scope starts. `Denies` looks only forward, so for it that is its own, 0."""
    block = layout.block
    sentence = layout.sentence
    ending = barriers.ending
    starts = hits.first.copy()
    for hit in range(len(starts)):
        rule = hits.what[hit]
        if rules.direction[rule] not in (Direction.BACKWARD, Direction.BOTH, Direction.NEAREST):
            continue
        first = hits.first[hit]
        stops = rules.stops[rule]
        furthest = max(0, first - _MAX_WALK)
        first_sentence = sentence[first] - rules.crosses[rule]
        reach = rules.reach[rule]
        start = first
        while start > furthest and block[start - 1] == block[first]:
            reach -= costs[start - 1]
            if reach < 0 or ending[start - 1] & stops or sentence[start - 1] < first_sentence:
                break
            start -= 1
        starts[hit] = start
    return starts


@kernel
def _next_targets(target_firsts: Array, token_count: int) -> Array:
    """The first target that starts at or after each token, and the end. In the example: [0, 0, 1, 1, 2, 2, 2, 3]."""
    next_target = np.empty(token_count + 1, np.int32)
    target = len(target_firsts)
    for token in range(token_count, -1, -1):
        while target > 0 and target_firsts[target - 1] >= token:
            target -= 1
        next_target[token] = target
    return next_target


@kernel
def _reaches(direction: int, scope_start: int, first: int, last: int, target_first: int, target_last: int) -> bool:
    """Whether the cue from `first` to `last` reaches a target that starts before its scope ends."""
    if direction == Direction.WITHIN:
        return target_last > first
    if target_first < first:
        return scope_start < target_last <= first
    # A term may begin with its own cue, as `status post CABG` does.
    begins_with_cue = target_first == first and target_last > last and direction != Direction.BACKWARD
    return begins_with_cue or target_first >= last


@kernel
def _change_flags(
    flags: Array, cues: Array, deciding_rule: Array, target: int, hit: int, rule: int, sets: int, clears: int
) -> None:
    """Set and clear a target's flags, but for those that a later rule has decided.

    Once rule 9 has cleared `negated`, rule 4 cannot set it, wherever the two cues stand in the note.
    """
    changes = sets | clears
    bit = 0
    while changes >> bit:
        flag = 1 << bit
        if changes & flag and rule >= deciding_rule[target, bit]:
            deciding_rule[target, bit] = rule
            flags[target] = (flags[target] & ~flag) | (sets & flag)
            if bit < _REPORTED_COUNT:
                cues[target, bit] = hit if sets & flag else NO_CUE
        bit += 1


@kernel
def apply_cues(
    rules: CueTable, hits: Spans, barriers: Barriers, layout: Layout, forms: Array, mentions: Spans, targets: Spans
) -> tuple[Array, Array]:
    """Each target's flags, and the hit behind each reported flag. A later rule overrides an earlier one.

    >>> from smartai import Extractor
    >>> reading = Extractor().read(["Denies heroin, cocaine but uses meth"])
    >>> negated = REPORTED_FLAGS.index("negated")
    >>> ((reading.flags >> negated) & 1).tolist()
    [1, 1, 0]
    >>> reading.hits.first[reading.cues[:2, negated]].tolist()
    [0, 0]
    """
    costs = _token_costs(forms, mentions)
    scope_starts = _scope_starts(rules, hits, barriers, layout, costs)
    scope_ends = _scope_ends(rules, hits, barriers, layout, costs)
    target_firsts, target_lasts, target_kinds = targets
    target_count = len(target_firsts)
    next_target = _next_targets(target_firsts, len(forms))
    longest_target = (target_lasts - target_firsts).max() if target_count else 1
    is_wanted = rules.targets

    flags = np.zeros(target_count, np.int64)
    cues = np.full((target_count, _REPORTED_COUNT), NO_CUE, np.int32)
    deciding_rule = np.zeros((target_count, _FLAG_BITS), np.int16)
    claimed = np.zeros(target_count, np.bool_)  # by a NEAREST cue
    for hit in range(len(hits.first)):
        rule = hits.what[hit]
        sets = rules.sets[rule]
        clears = rules.clears[rule]
        if not sets | clears:
            continue
        first = hits.first[hit]
        last = hits.last[hit]
        direction = rules.direction[rule]
        scope_start = scope_starts[hit]
        # A target may start before the scope and end inside it.
        earliest = next_target[max(0, scope_start - longest_target + 1)]
        behind = range(next_target[first] - 1, earliest - 1, -1)
        ahead = range(next_target[first], next_target[scope_ends[hit]], 1)
        for nearest_first in (behind, ahead):
            taken = 0
            for target in nearest_first:
                if not is_wanted[rule, target_kinds[target]]:
                    continue
                if not _reaches(direction, scope_start, first, last, target_firsts[target], target_lasts[target]):
                    continue
                if direction == Direction.NEAREST:
                    if claimed[target]:
                        break
                    claimed[target] = True
                _change_flags(flags, cues, deciding_rule, target, hit, rule, sets, clears)
                taken += 1
                if taken == rules.limit[rule]:
                    break
            if direction == Direction.NEAREST and taken:
                break
    return flags, cues
