"""A task's findings in what the text engine has read."""

from collections.abc import Sequence

import numpy as np

from smartai.concept_extraction.automaton import word_symbols
from smartai.concept_extraction.extractor import Extractor
from smartai.concept_extraction.phrases import Spans, concatenate_spans
from smartai.concept_extraction.reading import Reading
from smartai.concept_extraction.rules import bits_of
from smartai.concept_extraction.scan import find_matches
from smartai.models.rules.rule_files import Finding
from smartai.schema import Array

_NO_SPANS = Spans(first=np.zeros(0, np.int32), last=np.zeros(0, np.int32), what=np.zeros(0, np.int32))


def _furthest_ends(spans: Spans) -> Array:
    """Item `i` is the furthest that any of the first `i` spans ends. Ends of [9, 4, 12] give [0, 9, 9, 12]."""
    return np.concatenate([[0], np.maximum.accumulate(spans.last)])


def _overlapped(spans: Spans, others: Spans) -> Array:
    """Whether any of `others` overlaps each span: that is, starts before its end and ends after its start."""
    starting_before = np.searchsorted(others.first, spans.last)
    return np.asarray(_furthest_ends(others)[starting_before] > spans.first)


def without_overlaps(spans: Spans) -> Spans:
    """The spans that start after all the earlier ones have ended. Of 0:3, 1:2 and 3:4, those are 0:3 and 3:4."""
    return spans.take(spans.first >= _furthest_ends(spans)[:-1])


def _surroundings(reading: Reading, spans: Spans, reach: int) -> Spans:
    """Each span with `reach` tokens of its note on either side or, with no reach, its sentence."""
    if reach:
        note = reading.note_of(spans.first)
        return spans._replace(
            first=np.maximum(spans.first - reach, reading.tokens.bounds[note]),
            last=np.minimum(spans.last + reach, reading.tokens.bounds[note + 1]),
        )
    sentence = reading.layout.sentence[spans.first]
    return spans._replace(first=reading.layout.sentences[sentence], last=reading.layout.sentences[sentence + 1])


def _in_context(reading: Reading, finding: Finding, matches: dict[str, Spans]) -> Spans:
    """The matches of a finding that have around them what it asks for."""
    spans = matches[finding.match]
    around = _surroundings(reading, spans, finding.reach)
    keep = np.ones(len(spans.first), bool)
    if finding.inside:
        keep &= _overlapped(spans, matches.get(finding.inside, _NO_SPANS))
    if finding.outside in matches:
        keep &= ~_overlapped(spans, matches[finding.outside])
    if finding.near:
        keep &= _overlapped(around, matches.get(finding.near, _NO_SPANS))
    if finding.not_near in matches:
        keep &= ~_overlapped(around, matches[finding.not_near])
    return spans.take(keep)


class Finder:
    """Each finding comes with its origin. Mentions and words that have a flag in `ignore` are not found."""

    def __init__(self, extractor: Extractor, findings: Sequence[tuple[Finding, str]], ignore: Sequence[str]) -> None:
        self._extractor = extractor
        self._findings = [finding for finding, _ in findings]
        self._hiding_flags = bits_of(ignore, extractor.rules.flags, "ignore")

        ignored_flags = []
        origins_by_pattern: dict[str, str] = {}
        for finding, origin in findings:
            names = ignore if finding.ignore is None else finding.ignore
            ignored_flags.append(bits_of(names, extractor.rules.flags, origin))
            origins_by_pattern |= dict.fromkeys(finding.patterns, origin)
        self._ignored_flags = np.array(ignored_flags)  # by finding
        self._patterns = list(origins_by_pattern)
        self._automaton = extractor.compile(list(origins_by_pattern.items()))

    def _matches(self, reading: Reading, mentions: Spans, mention_flags: Array) -> dict[str, Spans]:
        """The matches of each pattern that has any."""
        words = word_symbols(self._automaton, reading.tokens.hash)
        found = find_matches(self._automaton, reading.tokens, words, reading.layout.sentences, mentions, mention_flags)
        order = np.argsort(found.what, kind="stable")
        bounds = np.searchsorted(found.what[order], np.arange(len(self._patterns) + 1)).tolist()
        matches = {}
        for number, pattern in enumerate(self._patterns):
            if bounds[number] < bounds[number + 1]:
                matches[pattern] = found.take(order[bounds[number] : bounds[number + 1]])
        return matches

    def _without_ignored(self, reading: Reading, found: Spans, mentions: Spans) -> Spans:
        """Drop the spans on which the cues put a flag that their finding ignores."""
        # A substance's own assertion has been settled by more rules than other words get, so it stands.
        substances = mentions.take(self._extractor.vocabulary.is_substance[mentions.what])
        ignored_flags = self._ignored_flags[found.what]
        unsettled = ~_overlapped(found, substances) & (ignored_flags != 0)
        if not unsettled.any():
            return found
        flags = self._extractor.flags_of(reading, found.first[unsettled], found.last[unsettled])
        keep = np.ones(len(found.first), bool)
        keep[unsettled] = flags & ignored_flags[unsettled] == 0
        return found.take(keep)

    def find(self, reading: Reading) -> Spans:
        """Spans in order, the longest first where they start together, each with the number of its finding."""
        visible = reading.flags & self._hiding_flags == 0
        mentions = reading.mentions.take(visible)
        matches = self._matches(reading, mentions, reading.flags[visible])
        parts = [_NO_SPANS]
        for number, finding in enumerate(self._findings):
            if finding.match in matches:
                spans = _in_context(reading, finding, matches)
                parts.append(spans._replace(what=np.full_like(spans.what, number)))
        found = concatenate_spans(parts)
        found = found.take(np.lexsort((-found.last, found.first)))
        return self._without_ignored(reading, found, mentions)
