"""QuickUMLS as the matcher, in front of the same sections, assertion and output."""

import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from smartai.cohort.text_store import text_array
from smartai.concept_extraction.extractor import Extractor
from smartai.concept_extraction.phrases import Spans
from smartai.concept_extraction.rules import site_rules
from smartai.concept_extraction.tokens import Tokens, character_spans
from smartai.config import ExtractionSettings
from smartai.errors import InputError, extra
from smartai.schema import Array

_INDEX_PARTS = ("umls-simstring.db", "cui-semtypes.db")
# spaCy, which QuickUMLS parses with, refuses texts of over a million characters.
_PIECE = 100_000


class QuickUMLSExtractor(Extractor):
    """Mentions and CUIs come from the index. Each takes the tags of the built-in term that it overlaps."""

    def __init__(self, index: Path, rules: Sequence[Mapping[str, Any]] | None = None) -> None:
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

    def _found(self, text: str) -> list[tuple[int, int, str, str]]:
        found, offset = [], 0
        while offset < len(text):
            piece = text[offset : offset + _PIECE]
            piece = piece[: piece.rfind(" ") + 1] or piece if len(piece) == _PIECE else piece
            with self._lock:
                groups = self._matcher.match(piece, best_match=True)
            for candidates in groups:
                best = min(candidates, key=lambda c: (-c["similarity"], -c["preferred"], c["cui"], c["term"]))
                found.append((offset + best["start"], offset + best["end"], best["cui"], best["term"]))
            offset += len(piece)
        return sorted(found)

    def _match(self, tokens: Tokens) -> tuple[Spans, Array, Any]:
        builtin = super()._match(tokens)[0]
        has_substance = np.array(self.vocabulary.substances)[builtin.what] != ""
        rows, cuis, names, taken = [], [], [], 0
        for note, text in enumerate(text_array(tokens.data, tokens.text_bounds).to_pylist()):
            own = np.arange(tokens.bounds[note], tokens.bounds[note + 1])
            starts, ends = character_spans(tokens, np.full(len(own), note), own, own + 1)
            for start, end, cui, name in self._found(text):
                first = max(taken, tokens.bounds[note] + np.searchsorted(ends, start, "right"))
                last = tokens.bounds[note] + np.searchsorted(starts, end)
                if first < last:
                    inside = range(np.searchsorted(builtin.last, first, "right"), np.searchsorted(builtin.first, last))
                    tagged = max(inside, key=lambda i: has_substance[i], default=None)
                    rows.append((first, last, 0 if tagged is None else builtin.what[tagged]))
                    cuis.append(cui)
                    names.append(name)
                    taken = last
        concepts = pa.table({"cui": pa.array(cuis, pa.string()), "name": pa.array(names, pa.string())})
        return Spans(*np.array(rows, np.int32).reshape(-1, 3).T.copy()), np.arange(len(rows)), concepts
