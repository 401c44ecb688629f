"""A note with spans marked, as HTML that needs no style sheet."""

from collections.abc import Iterable
from dataclasses import dataclass
from html import escape
from typing import NamedTuple

import pandas as pd

from smartai.schema import ASSERTIONS

SUBSTANCE_COLOUR = "#ffd9a0"
CONCEPT_COLOUR = "#d3e7fb"
NOT_CURRENT_COLOUR = "#e6e8eb"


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


def _mark_html(text: str, mark: Mark) -> str:
    content = escape(text[mark.start : mark.end])
    if mark.tag:
        content += f'<small style="color:#49515c;margin-left:.35em">{escape(mark.tag)}</small>'
    style = f"background:{escape(mark.colour)};border-radius:3px;padding:1px 3px"
    return f'<mark title="{escape(mark.title)}" style="{style}">{content}</mark>'


def highlight(text: str, marks: Iterable[Mark]) -> Highlighted:
    """Of marks that overlap, the first is drawn."""
    parts = []
    position = 0
    for mark in sorted(marks, key=lambda mark: (mark.start, -mark.end)):
        if mark.start < position:
            continue
        parts.append(escape(text[position : mark.start]))
        parts.append(_mark_html(text, mark))
        position = mark.end
    body = "".join(parts) + escape(text[position:])
    return Highlighted(f'<div style="white-space:pre-wrap;line-height:1.8">{body}</div>')


def highlight_mentions(text: str, mentions: pd.DataFrame) -> Highlighted:
    marks = []
    for mention in mentions.itertuples():
        tags = [name.replace("_", " ") for name in ASSERTIONS if getattr(mention, name)]
        if tags:
            colour = NOT_CURRENT_COLOUR
        elif mention.substance:
            colour = SUBSTANCE_COLOUR
        else:
            colour = CONCEPT_COLOUR
        if mention.medication_context:
            tags.append(mention.medication_context)
        title = f"{mention.name} ({mention.cui})"
        if mention.cue:
            title += f"; cue: {mention.cue}"
        marks.append(Mark(start=mention.start, end=mention.end, colour=colour, title=title, tag=", ".join(tags)))
    return highlight(text, marks)
