"""RTF and HTML notes as plain text."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_START = r"(?i)^[\s\x{feff}]*(\{\\rtf|<(!doctype html|\?xml|html|head|body|div|p|span|table|h[1-6]|b|font|ul)[\s>])"
_BREAKS = {"br", "p", "div", "tr", "li", "ul", "ol", "table", "section", "pre", *(f"h{n}" for n in range(1, 7))}
_UNSEEN = {"script", "style", "title"}


class _HtmlText:
    """A target for lxml's parser, which then builds no tree."""

    def __init__(self) -> None:
        self.parts: list[str] = []
        self.unseen = self.verbatim = 0

    def _edge(self, tag: str, step: int) -> None:
        self.unseen += step * (tag in _UNSEEN)
        self.verbatim += step * (tag == "pre")
        if tag in _BREAKS and self.parts and (self.parts[-1] != "\n" or (tag == "br" and step > 0)):
            self.parts.append("\n")

    def start(self, tag: str, attributes: Any) -> None:
        self._edge(tag, 1)
        if tag == "input" and attributes.get("type") in ("checkbox", "radio"):
            self.parts.append(" ☒ " if "checked" in attributes else " ☐ ")

    def end(self, tag: str) -> None:
        self._edge(tag, -1)
        if tag in ("td", "th"):
            self.parts.append("\t")

    def data(self, text: str) -> None:
        text = text if self.verbatim else re.sub(r"[ \t\r\n]+", " ", text)
        if not self.unseen and (text != " " or self.parts[-1:] != ["\n"]):
            self.parts.append(text)

    def close(self) -> str:
        return "".join(self.parts).strip()


def html_text(html: str) -> str:
    from lxml import etree

    parser = etree.HTMLParser(target=_HtmlText(), encoding="utf-8", huge_tree=True, no_network=True)
    parser.feed(html.encode() or b" ")
    return str(parser.close())


def _plain(text: str) -> str:
    if text.lstrip("\ufeff \t\r\n").startswith("<"):
        return html_text(text)
    from striprtf.striprtf import rtf_to_text

    try:
        plain = rtf_to_text(text, errors="replace")  # type: ignore[no-untyped-call]
    except (ValueError, IndexError, LookupError, OverflowError):
        return text  # its words can still be read among the control words
    return str(plain).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def without_markup(texts: Any) -> Any:
    """Convert the notes that begin as RTF or HTML, and leave the rest as they are."""
    marked = pc.match_substring_regex(texts, _START)
    if not pc.any(marked).as_py():
        return texts
    texts, marked = texts.combine_chunks(), marked.combine_chunks()
    plain = [_plain(text) for text in texts.take(np.flatnonzero(marked)).to_pylist()]
    return pc.replace_with_mask(texts, marked, pa.array(plain, texts.type))
