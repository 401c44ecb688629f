"""How far each cue reaches, and the flags that it leaves on what it reaches."""

from typing import NamedTuple

import numpy as np

from smartai.concept_extraction.layout import Layout
from smartai.concept_extraction.phrases import Spans
from smartai.concept_extraction.tokens import NUMBER, WORD
from smartai.schema import ASSERTIONS, MEDICATION_CONTEXTS, Array
from smartai.support.compiled import kernel

DIRECTIONS = {"none": 0, "forward": 1, "backward": 2, "both": 3, "within": 4, "nearest": 5, "section": 6}
_NONE, _FORWARD, _BACKWARD, _BOTH, _WITHIN, _NEAREST, _SECTION = DIRECTIONS.values()
# The first flags are reported, so they keep their cues.
REPORTED_FLAGS = (*ASSERTIONS, *MEDICATION_CONTEXTS)
_REPORTED = len(REPORTED_FLAGS)
# Mentions and marks cost no reach, so that a cue covers a long list. This bounds the walk all the same.
_MAX_WALK = 150


class CueTable(NamedTuple):
    """One row for each rule. Groups, flags and sections are bits."""

    direction: Array
    reach: Array
    crosses: Array
    limit: Array
    sets: Array
    clears: Array
    group: Array
    masks: Array
    stops: Array
    sections: Array
    targets: Array  # [rule, kind]


class Barriers(NamedTuple):
    """By token: the groups of the live cues that start or end there."""

    starting: Array
    ending: Array


@kernel
def live_cues(rules: CueTable, hits: Spans, mentions: Spans, section: Array) -> tuple[Array, Barriers]:
    """A cue is dead outside its sections, under a cue that masks it, or in the middle of a term."""
    firsts, lasts, rule_of = hits
    direction, group, masks, sections = rules.direction, rules.group, rules.masks, rules.sections
    size = len(section)
    inside = np.zeros(size, np.bool_)
    for i in range(len(mentions.first)):
        for token in range(mentions.first[i] + 1, mentions.last[i]):
            inside[token] = True
    masked, starting, ending = np.zeros(size, np.int64), np.zeros(size, np.int64), np.zeros(size, np.int64)
    alive = np.zeros(len(firsts), np.bool_)
    for hit in range(len(firsts)):
        rule, first = rule_of[hit], firsts[hit]
        alive[hit] = sections[rule] >> section[first] & 1 and (direction[rule] >= _WITHIN or not inside[first])
        if alive[hit] and masks[rule]:
            for token in range(first, lasts[hit]):
                masked[token] |= masks[rule]
    for hit in range(len(firsts)):
        bit = group[rule_of[hit]]
        if masked[firsts[hit]] & masked[lasts[hit] - 1] & bit:
            alive[hit] = False
        elif alive[hit]:
            starting[firsts[hit]] |= bit
            ending[lasts[hit] - 1] |= bit
    return alive, Barriers(starting, ending)


@kernel
def apply_cues(
    rules: CueTable,
    hits: Spans,
    barriers: Barriers,
    layout: Layout,
    forms: Array,
    mentions: Spans,
    targets: Spans,
) -> tuple[Array, Array]:
    """Each target's flags, and the hit behind each reported flag. A later rule overrides an earlier one."""
    sentence, block, section = layout.sentence, layout.block, layout.section
    firsts, lasts, kinds = targets
    direction, wanted, starting, ending = rules.direction, rules.targets, barriers.starting, barriers.ending
    size, count = len(forms), len(firsts)
    costs = np.empty(size, np.int8)
    for token in range(size):
        costs[token] = forms[token] & (WORD | NUMBER) != 0
    for i in range(len(mentions.first)):
        for token in range(mentions.first[i], mentions.last[i]):
            costs[token] = 0
    starting_from = np.empty(size + 1, np.int32)  # the first target that starts at or after each token
    target, longest = count, 1
    for token in range(size, -1, -1):
        while target > 0 and firsts[target - 1] >= token:
            target -= 1
            longest = max(longest, lasts[target] - firsts[target])
        starting_from[token] = target
    flags, cues = np.zeros(count, np.int64), np.full((count, _REPORTED), -1, np.int32)
    ranks, claimed = np.zeros((count, 64), np.int16), np.zeros(count, np.bool_)
    for hit in range(len(hits.first)):
        first, last, rule = hits.first[hit], hits.last[hit], hits.what[hit]
        way, sets, stops = direction[rule], rules.sets[rule], rules.stops[rule]
        changes = sets | rules.clears[rule]
        if changes == 0:
            continue
        reach, crosses = rules.reach[rule], rules.crosses[rule]
        left, right = first, last
        if way == _SECTION:
            while right < size and block[right] == block[first] and section[right] == section[first]:
                if starting[right] & stops:
                    break
                right += 1
        if way in (_FORWARD, _BOTH, _NEAREST):
            spent = 0
            while right < min(size, last + _MAX_WALK) and block[right] == block[first]:
                spent += costs[right]
                if spent > reach or starting[right] & stops or sentence[right] > sentence[first] + crosses:
                    break
                right += 1
        if way in (_BACKWARD, _BOTH, _NEAREST):
            spent = 0
            while left > max(0, first - _MAX_WALK) and block[left - 1] == block[first]:
                spent += costs[left - 1]
                if spent > reach or ending[left - 1] & stops or sentence[left - 1] < sentence[first] - crosses:
                    break
                left -= 1
        behind, reached_behind = starting_from[first], False
        for step in (-1, 1):
            if step < 0:
                low = starting_from[max(0, (first if way == _WITHIN else left) - longest + 1)]
                candidates = range(behind - 1, low - 1, -1)
            else:
                candidates = range(behind, starting_from[right], 1)
            taken = 0
            for target in candidates:
                if way == _WITHIN:
                    reached = lasts[target] > first
                elif step < 0:
                    reached = left < lasts[target] <= first
                else:
                    # A term may begin with its own cue, as `status post CABG` does.
                    own = firsts[target] == first and lasts[target] > last and way != _BACKWARD
                    reached = (own or firsts[target] >= last) and not reached_behind
                if not reached or not wanted[rule, kinds[target]]:
                    continue
                if way == _NEAREST:
                    if claimed[target]:
                        break
                    claimed[target] = True
                remaining, bit = changes, 0
                while remaining:
                    if remaining & 1 and rule >= ranks[target, bit]:
                        ranks[target, bit] = rule
                        flags[target] = flags[target] & ~(1 << bit) | sets & 1 << bit
                        if bit < _REPORTED:
                            cues[target, bit] = hit if sets >> bit & 1 else -1
                    remaining, bit = remaining >> 1, bit + 1
                taken += 1
                if taken == rules.limit[rule]:
                    break
            reached_behind = way == _NEAREST and taken > 0
    return flags, cues
