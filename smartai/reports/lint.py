"""Findings as a linter prints them, and the rewrite as a diff."""

import re
from bisect import bisect
from collections.abc import Collection, Iterator
from difflib import unified_diff
from typing import Any

from smartai.models.rules.wording import rewritten

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def _printable(text: str) -> str:
    return _CONTROL.sub("\ufffd", text)


def finding_lines(name: str, text: str, findings: Any) -> Iterator[str]:
    starts = [0, *(match.end() for match in re.finditer(r"\r\n?|\n", text))]
    for row in findings.itertuples():
        line = bisect(starts, row.start)
        advice = f" Try: {row.suggestion}" if row.suggestion else ""
        place = f"{name}:{line}:{row.start - starts[line - 1] + 1}"
        yield _printable(f'{place}: "{" ".join(row.text.split())}": {row.reason}.{advice}')


def diff_lines(name: str, text: str, findings: Any, replacing: Collection[str]) -> Iterator[str]:
    usable = findings[findings["rule"].isin(replacing)]
    new = rewritten(text, zip(usable["start"], usable["end"], usable["suggestion"], strict=True))
    return map(_printable, unified_diff(text.splitlines(), new.splitlines(), name, name, n=0, lineterm=""))
