"""Evidence as short excerpts of the notes."""

from typing import Any, NamedTuple

_CONTEXT, _MOST_EXCERPTS, _LONGEST_SPAN = 70, 3, 300


class Excerpt(NamedTuple):
    before: str
    words: str
    after: str


def excerpts(evidence: list[dict[str, Any]], label: str) -> list[Excerpt]:
    """The weightiest spans that are not already inside another's excerpt."""
    chosen: list[dict[str, Any]] = []
    for row in sorted((row for row in evidence if row["label"] == label), key=lambda row: -row["weight"]):
        if not any(row["note"] == other["note"] and abs(row["start"] - other["start"]) < _CONTEXT for other in chosen):
            chosen.append(row)
        if len(chosen) == _MOST_EXCERPTS:
            break
    found = []
    for row in chosen:
        note, start, end = row["note"], row["start"], min(row["end"], row["start"] + _LONGEST_SPAN)
        before, after = note[max(0, start - _CONTEXT) : start], note[end : end + _CONTEXT]
        before = "… " + before.partition(" ")[2] if start > _CONTEXT else before
        after = after.rpartition(" ")[0] + " …" if end + _CONTEXT < len(note) else after
        found.append(Excerpt(before, note[start:end], after))
    return found
