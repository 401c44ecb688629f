"""A note with spans marked, as HTML that needs no style sheet."""

from collections.abc import Iterable
from dataclasses import dataclass
from html import escape
from typing import Any, NamedTuple

from smartai.schema import ASSERTIONS

SUBSTANCE_COLOUR, CONCEPT_COLOUR, NOT_CURRENT_COLOUR = "#ffd9a0", "#d3e7fb", "#e6e8eb"


class Mark(NamedTuple):
    start: int
    end: int
    colour: str
    title: str
    tag: str = ""


@dataclass(frozen=True)
class Highlighted:
    html: str

    def _repr_html_(self) -> str:
        return self.html


def highlight(text: str, marks: Iterable[Mark]) -> Highlighted:
    """Of marks that overlap, the first is drawn."""
    parts, position = [], 0
    for mark in sorted(marks, key=lambda mark: (mark.start, -mark.end)):
        if mark.start < position:
            continue
        tag = mark.tag and f'<small style="color:#49515c;margin-left:.35em">{escape(mark.tag)}</small>'
        parts.append(
            f'{escape(text[position : mark.start])}<mark title="{escape(mark.title)}" '
            f'style="background:{escape(mark.colour)};border-radius:3px;padding:1px 3px">'
            f"{escape(text[mark.start : mark.end])}{tag}</mark>"
        )
        position = mark.end
    body = "".join(parts) + escape(text[position:])
    return Highlighted(f'<div style="white-space:pre-wrap;line-height:1.8">{body}</div>')


def highlight_mentions(text: str, mentions: Any) -> Highlighted:
    marks = []
    for row in mentions.itertuples():
        asserted = [name.replace("_", " ") for name in ASSERTIONS if getattr(row, name)]
        colour = NOT_CURRENT_COLOUR if asserted else SUBSTANCE_COLOUR if row.substance else CONCEPT_COLOUR
        title = f"{row.name} ({row.cui})" + (f"; cue: {row.cue}" if row.cue else "")
        tag = ", ".join(filter(None, [*asserted, row.medication_context]))
        marks.append(Mark(row.start, row.end, colour, title, tag))
    return highlight(text, marks)
