"""Person-first wording for a finding, and a text rewritten with it."""

import re
from collections.abc import Iterable

_ARTICLE = re.compile(r"\b(an?)(\s+)$", re.I)
_LAST_WORD = re.compile(r"[\s-]*\w+$")


def suggested_wording(template: str, text: str) -> str:
    """`{rest}` is the words less their last, so `heroin users` can become `people who use heroin`."""
    wording = template.replace("{rest}", _LAST_WORD.sub("", text))
    if text.lower().endswith("s") and wording.startswith("person"):
        wording = (
            wording.replace("person", "people", 1).replace("who uses", "who use").replace("who injects", "who inject")
        )
    return wording


def rewritten(text: str, replacements: Iterable[tuple[int, int, str]]) -> str:
    """Apply replacements that do not overlap, in the case of what they replace, and keep `a` and `an` right."""
    parts, position = [], 0
    for start, end, wording in replacements:
        before, old = text[position:start], text[start:end]
        if old.isupper() and text[max(0, start - 20) : end + 20].isupper():
            wording = wording.upper()
        elif old[0].isupper() and re.search(r"(^|[.!?:\n])\W*$", text[max(0, start - 4) : start]):
            wording = wording[0].upper() + wording[1:]
        if article := _ARTICLE.search(before[-8:]):
            letter = "" if wording[0].lower() not in "aeiou" else "N" if wording.isupper() else "n"
            before = before[: -len(article[0])] + article[1][0] + letter + article[2]
        parts += [before, wording]
        position = end
    return "".join(parts) + text[position:]
