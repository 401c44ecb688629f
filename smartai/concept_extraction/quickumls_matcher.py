"""QuickUMLS as the matcher, in front of the same sections, assertion and output."""

import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Self, TypedDict

import numpy as np
import pyarrow as pa

from smartai.cohort.text_store import text_array
from smartai.concept_extraction.extractor import Extractor, TermMatches
from smartai.concept_extraction.phrases import Spans
from smartai.concept_extraction.rules import RuleSource, site_rules
from smartai.concept_extraction.tokens import Tokens, character_spans
from smartai.concept_extraction.vocabulary import UNTAGGED
from smartai.config import ExtractionSettings
from smartai.errors import InputError, extra

_INDEX_PARTS = ("umls-simstring.db", "cui-semtypes.db")
# spaCy, which QuickUMLS parses with, refuses texts of over a million characters.
_LONGEST_PIECE = 100_000


class _Candidate(TypedDict):
    """One of the concepts that QuickUMLS offers for some words."""

    start: int
    end: int
    cui: str
    term: str
    similarity: float
    preferred: int


class _Match(NamedTuple):
    """`start` and `end` count characters or tokens, as the function that returns it says."""

    start: int
    end: int
    cui: str
    name: str


def _best_first(candidate: _Candidate) -> tuple[float, int, str, str]:
    return -candidate["similarity"], -candidate["preferred"], candidate["cui"], candidate["term"]


def _pieces(text: str) -> Iterator[tuple[int, str]]:
    """Pieces that are short enough to parse, cut after a space where there is one, each with its offset."""
    offset = 0
    while offset < len(text):
        piece = text[offset : offset + _LONGEST_PIECE]
        if len(piece) == _LONGEST_PIECE and " " in piece:
            piece = piece[: piece.rfind(" ") + 1]
        yield offset, piece
        offset += len(piece)


class QuickUMLSExtractor(Extractor):
    """Mentions and CUIs come from the index. Each takes the tags of the built-in term that it overlaps."""

    def __init__(self, index: Path, rules: Sequence[RuleSource] | None = None) -> None:
        super().__init__(rules=rules)
        if not all((index / part).is_dir() and any((index / part).iterdir()) for part in _INDEX_PARTS):
            raise InputError(f"{index}: not a QuickUMLS index. Build one with `python -m quickumls.install`.")
        with extra("quickumls"):
            from quickumls import QuickUMLS
        try:
            self._matcher = QuickUMLS(str(index))
        except (OSError, LookupError, ValueError) as error:
            reason = " ".join(str(error).split())[:200]
            raise InputError(f"{index}: QuickUMLS cannot open it ({reason}). See docs/vocabulary.md.") from None
        self._lock = threading.Lock()

    @classmethod
    def from_settings(cls, settings: ExtractionSettings) -> Self:
        if settings.vocab is None:
            raise InputError("--matcher quickumls needs its index. Name the folder with --vocab.")
        return cls(settings.vocab, site_rules(settings))

    def _character_matches(self, text: str) -> list[_Match]:
        """The best concept for each stretch that QuickUMLS matches, in order, placed by characters."""
        matches = []
        for offset, piece in _pieces(text):
            with self._lock:
                groups: list[list[_Candidate]] = self._matcher.match(piece, best_match=True)
            for candidates in groups:
                best = min(candidates, key=_best_first)
                matches.append(_Match(offset + best["start"], offset + best["end"], best["cui"], best["term"]))
        return sorted(matches)

    def _token_matches(self, tokens: Tokens) -> list[_Match]:
        """The matches in every note, placed by tokens. A token that two of them touch goes to the first."""
        matches = []
        first_free = 0
        for note, text in enumerate(text_array(tokens.data, tokens.text_bounds).to_pylist()):
            note_start = tokens.bounds[note]
            own = np.arange(note_start, tokens.bounds[note + 1])
            starts, ends = character_spans(tokens, np.full(len(own), note), own, own + 1)
            for match in self._character_matches(text):
                first = max(first_free, note_start + np.searchsorted(ends, match.start, "right"))
                last = note_start + np.searchsorted(starts, match.end)
                if first < last:
                    matches.append(match._replace(start=first, end=last))
                    first_free = last
        return matches

    def _kind_of(self, match: _Match, builtin: Spans) -> int:
        """That of the first built-in substance that a match overlaps, or else of the first built-in term."""
        overlapped = slice(
            np.searchsorted(builtin.last, match.start, "right"), np.searchsorted(builtin.first, match.end)
        )
        kinds: list[int] = builtin.what[overlapped].tolist()
        for kind in kinds:
            if self.vocabulary.is_substance[kind]:
                return kind
        return kinds[0] if kinds else UNTAGGED

    def _match_terms(self, tokens: Tokens) -> TermMatches:
        builtin = super()._match_terms(tokens).mentions
        matches = self._token_matches(tokens)
        mentions = Spans(
            first=np.array([match.start for match in matches], np.int32),
            last=np.array([match.end for match in matches], np.int32),
            what=np.array([self._kind_of(match, builtin) for match in matches], np.int32),
        )
        concepts = {
            "cui": pa.array([match.cui for match in matches], pa.string()),
            "name": pa.array([match.name for match in matches], pa.string()),
        }
        return TermMatches(mentions=mentions, entries=np.arange(len(matches)), concepts=pa.table(concepts))
