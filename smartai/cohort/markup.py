"""RTF and HTML notes as plain text."""

import re
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_MARKUP_START = (
    r"(?i)^[\s\x{feff}]*"
    r"(\{\\rtf|<(!doctype html|\?xml|html|head|body|div|p|span|table|h[1-6]|b|font|ul)[\s>])"
)
_HEADING_TAGS = {"h1", "h2", "h3", "h4", "h5", "h6"}
_LINE_BREAK_TAGS = {"br", "p", "div", "tr", "li", "ul", "ol", "table", "section", "pre", *_HEADING_TAGS}
_HIDDEN_TAGS = {"script", "style", "title"}


class _HtmlText:
    """A target for lxml's parser, which then builds no tree."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        self._open_hidden_tags = 0
        self._open_pre_tags = 0

    def _after_line_break(self) -> bool:
        return bool(self._parts) and self._parts[-1] == "\n"

    def _end_line(self, even_if_empty: bool = False) -> None:
        if self._parts and (even_if_empty or not self._after_line_break()):
            self._parts.append("\n")

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        if tag in _HIDDEN_TAGS:
            self._open_hidden_tags += 1
        if tag == "pre":
            self._open_pre_tags += 1
        if tag in _LINE_BREAK_TAGS:
            self._end_line(even_if_empty=tag == "br")
        if tag == "input" and attributes.get("type") in ("checkbox", "radio"):
            self._parts.append(" ☒ " if "checked" in attributes else " ☐ ")

    def end(self, tag: str) -> None:
        if tag in _HIDDEN_TAGS:
            self._open_hidden_tags -= 1
        if tag == "pre":
            self._open_pre_tags -= 1
        if tag in _LINE_BREAK_TAGS:
            self._end_line()
        if tag in ("td", "th"):
            self._parts.append("\t")

    def data(self, text: str) -> None:
        if self._open_hidden_tags:
            return
        if not self._open_pre_tags:
            text = re.sub(r"[ \t\r\n]+", " ", text)
        if text == " " and self._after_line_break():
            return
        self._parts.append(text)

    def close(self) -> str:
        return "".join(self._parts).strip()


def html_text(html: str) -> str:
    from lxml import etree

    parser = etree.HTMLParser(target=_HtmlText(), encoding="utf-8", huge_tree=True, no_network=True)
    parser.feed(html.encode() or b" ")
    return str(parser.close())


def _rtf_text(text: str) -> str:
    from striprtf.striprtf import rtf_to_text

    try:
        plain = rtf_to_text(text, errors="replace")  # type: ignore[no-untyped-call]
    except (ValueError, IndexError, LookupError, OverflowError):
        return text  # its words can still be read among the control words
    # RTF writes a character such as an emoji as two surrogates, which this joins.
    return str(plain).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _plain(text: str) -> str:
    is_html = text.lstrip("\ufeff \t\r\n").startswith("<")
    return html_text(text) if is_html else _rtf_text(text)


def without_markup(texts: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Convert the notes that begin as RTF or HTML, and leave the rest as they are."""
    marked = pc.match_substring_regex(texts, _MARKUP_START)
    if not pc.any(marked).as_py():
        return texts
    texts = texts.combine_chunks()
    marked = marked.combine_chunks()
    plain = [_plain(text) for text in texts.take(np.flatnonzero(marked)).to_pylist()]
    return pc.replace_with_mask(texts, marked, pa.array(plain, texts.type))
