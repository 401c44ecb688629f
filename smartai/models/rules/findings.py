"""A task's findings in what the text engine has read."""

from collections.abc import Sequence

import numpy as np

from smartai.concept_extraction.extractor import Extractor
from smartai.concept_extraction.phrases import Spans
from smartai.concept_extraction.reading import Reading
from smartai.concept_extraction.rules import bits_of
from smartai.concept_extraction.scan import find_matches, word_symbols
from smartai.models.rules.rule_files import Finding
from smartai.schema import Array

_ROLES = ("match", "inside", "outside", "near", "not_near")


def _touched(low: Array, high: Array, others: Spans) -> Array:
    """Whether any of `others` overlaps each run of tokens."""
    before = np.searchsorted(others.first, high)
    return np.asarray(np.r_[-1, np.maximum.accumulate(others.last)][before] > low)


class Finder:
    def __init__(self, extractor: Extractor, findings: Sequence[tuple[Finding, str]], ignore: Sequence[str]) -> None:
        self._extractor, self._findings = extractor, [finding for finding, _ in findings]
        flags = extractor.rules.flags
        self._hidden = bits_of(ignore, flags, "ignore")
        self._ignored = np.array(
            [self._hidden if f.ignore is None else bits_of(f.ignore, flags, o) for f, o in findings]
        )
        patterns = {getattr(f, role): origin for f, origin in findings for role in _ROLES if getattr(f, role)}
        self._number = {pattern: number for number, pattern in enumerate(patterns)}
        self._automaton = extractor.compile(list(patterns.items()))
        self._has_substance = np.array(extractor.vocabulary.substances) != ""

    def _in_context(self, reading: Reading, finding: Finding, matches: dict[int, Spans]) -> Spans:
        spans = matches[self._number[finding.match]]
        low, high = spans.first, spans.last
        if finding.reach:
            note = reading.note_of(low)
            bounds = reading.tokens.bounds
            around = np.maximum(low - finding.reach, bounds[note]), np.minimum(high + finding.reach, bounds[note + 1])
        else:
            sentence = reading.layout.sentence[low]
            around = reading.layout.sentences[sentence], reading.layout.sentences[sentence + 1]
        keep = np.ones(len(low), bool)
        for pattern, (start, end), wanted in (
            (finding.inside, (low, high), True),
            (finding.outside, (low, high), False),
            (finding.near, around, True),
            (finding.not_near, around, False),
        ):
            if pattern:
                others = matches.get(self._number[pattern])
                keep &= (others is not None and _touched(start, end, others)) == wanted
        return spans.take(keep)

    def find(self, reading: Reading) -> Spans:
        """Spans in order, each with the number of its finding."""
        visible = reading.flags & self._hidden == 0
        mentions, words = reading.mentions.take(visible), word_symbols(self._automaton, reading.tokens.hash)
        hits = find_matches(
            self._automaton, reading.tokens, words, reading.layout.sentences, mentions, reading.flags[visible]
        )
        order = np.argsort(hits.what, kind="stable")
        patterns, starts = np.unique(hits.what[order], return_index=True)
        matches = {p: hits.take(rows) for p, rows in zip(patterns.tolist(), np.split(order, starts[1:]), strict=False)}
        parts = [hits.take(order[:0])]
        for number, finding in enumerate(self._findings):
            if self._number[finding.match] in matches:
                spans = self._in_context(reading, finding, matches)
                parts.append(spans._replace(what=np.full_like(spans.what, number)))
        found = Spans._make(map(np.concatenate, zip(*parts, strict=True)))
        found = found.take(np.lexsort((-found.last, found.first)))
        # A substance's own assertion has been settled by more rules than other words get, so it stands.
        settled = _touched(found.first, found.last, mentions.take(self._has_substance[mentions.what]))
        unsettled = np.flatnonzero(~settled & (self._ignored[found.what] != 0))
        keep = np.ones(len(settled), bool)
        if len(unsettled):
            flags = self._extractor.flags_of(reading, found.first[unsettled], found.last[unsettled])
            keep[unsettled] = flags & self._ignored[found.what[unsettled]] == 0
        return found.take(keep)
