"""Evidence as short excerpts of the notes."""

from typing import NamedTuple

# How many characters are shown on each side of a span.
_CONTEXT = 70
_LONGEST_SPAN = 300
_MOST_EXCERPTS = 3


class Span(NamedTuple):
    """Words that count toward a label. The offsets index `note_text`, which is the note as it was scored."""

    label: str
    weight: float
    start: int
    end: int
    note_text: str


class Excerpt(NamedTuple):
    before: str
    words: str
    after: str


def _are_close(span: Span, other: Span) -> bool:
    return span.note_text == other.note_text and abs(span.start - other.start) < _CONTEXT


def _excerpt(span: Span) -> Excerpt:
    """Where the context cuts the note, the broken word gives way to an ellipsis."""
    text = span.note_text
    end = min(span.end, span.start + _LONGEST_SPAN)
    before = text[max(0, span.start - _CONTEXT) : span.start]
    if span.start > _CONTEXT:
        _, _, whole_words = before.partition(" ")
        before = f"… {whole_words}"
    after = text[end : end + _CONTEXT]
    if end + _CONTEXT < len(text):
        whole_words, _, _ = after.rpartition(" ")
        after = f"{whole_words} …"
    return Excerpt(before=before, words=text[span.start : end], after=after)


def excerpts(evidence: list[Span], label: str) -> list[Excerpt]:
    """Return excerpts of a label's weightiest spans, leaving out any that is already inside another's excerpt."""
    spans = [span for span in evidence if span.label == label]
    chosen: list[Span] = []
    for span in sorted(spans, key=lambda span: -span.weight):
        if not any(_are_close(span, other) for other in chosen):
            chosen.append(span)
        if len(chosen) == _MOST_EXCERPTS:
            break
    return [_excerpt(span) for span in chosen]
