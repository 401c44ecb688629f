"""Person-first wording for a finding, and a text rewritten with it."""

import re
from collections.abc import Iterable

_FINAL_ARTICLE = re.compile(r"\b(?P<initial>a)n?(?P<space>\s+)$", re.I)
_LAST_WORD = re.compile(r"[\s-]*\w+$")
_SENTENCE_START = re.compile(r"(^|[.!?:\n])\W*$")
# How many characters are looked at, to find a passage in capitals, the start of a sentence, and an article.
_CAPITALS_WINDOW = 20
_SENTENCE_WINDOW = 4
_ARTICLE_WINDOW = 8


def suggested_wording(template: str, text: str) -> str:
    """`{rest}` is the words less their last.

    >>> suggested_wording("person who uses {rest}", "heroin users")
    'people who use heroin'
    """
    wording = template.replace("{rest}", _LAST_WORD.sub("", text))
    if text.lower().endswith("s") and wording.startswith("person"):
        wording = wording.replace("person", "people", 1)
        wording = wording.replace("who uses", "who use").replace("who injects", "who inject")
    return wording


def _in_matching_case(wording: str, text: str, start: int, end: int) -> str:
    """Capitals are kept only if the words around have them too, so `IVDU` alone gives none."""
    replaced = text[start:end]
    around = text[max(0, start - _CAPITALS_WINDOW) : end + _CAPITALS_WINDOW]
    if replaced.isupper() and around.isupper():
        return wording.upper()
    if replaced[0].isupper() and _SENTENCE_START.search(text[max(0, start - _SENTENCE_WINDOW) : start]):
        return wording[0].upper() + wording[1:]
    return wording


def _with_matching_article(before: str, wording: str) -> str:
    """The text before some wording, with a final `a` or `an` made to suit it."""
    found = _FINAL_ARTICLE.search(before[-_ARTICLE_WINDOW:])
    if not found:
        return before
    article = found["initial"]
    if wording[0].lower() in "aeiou":
        article += "N" if wording.isupper() else "n"
    return before.removesuffix(found.group()) + article + found["space"]


def rewritten(text: str, replacements: Iterable[tuple[int, int, str]]) -> str:
    """Apply replacements that do not overlap, in the case of what they replace, and keep `a` and `an` right.

    >>> rewritten("He is an addict.", [(9, 15, "person who uses drugs")])
    'He is a person who uses drugs.'
    """
    parts = []
    position = 0
    for start, end, suggested in replacements:
        wording = _in_matching_case(suggested, text, start, end)
        parts.append(_with_matching_article(text[position:start], wording))
        parts.append(wording)
        position = end
    return "".join(parts) + text[position:]
