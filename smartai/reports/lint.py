"""Findings as a linter prints them, and the rewrite as a diff."""

import re
from bisect import bisect
from collections.abc import Collection, Iterator
from difflib import unified_diff

import pandas as pd

from smartai.models.rules.wording import rewritten

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_LINE_END = re.compile(r"\r\n?|\n")


def _printable(text: str) -> str:
    return _CONTROL.sub("\ufffd", text)


def finding_lines(name: str, text: str, findings: pd.DataFrame) -> Iterator[str]:
    """Start each finding with `name:line:column`, both counted from 1."""
    line_starts = [0, *(match.end() for match in _LINE_END.finditer(text))]
    for finding in findings.itertuples():
        line = bisect(line_starts, finding.start)
        column = finding.start - line_starts[line - 1] + 1
        words = " ".join(finding.text.split())
        message = f'{name}:{line}:{column}: "{words}": {finding.reason}.'
        if finding.suggestion:
            message += f" Try: {finding.suggestion}"
        yield _printable(message)


def diff_lines(name: str, text: str, findings: pd.DataFrame, replacing: Collection[str]) -> Iterator[str]:
    """`replacing` names the rules whose suggestion can be put in place of the words found."""
    usable = findings[findings["rule"].isin(replacing)]
    new_text = rewritten(text, zip(usable["start"], usable["end"], usable["suggestion"], strict=True))
    diff = unified_diff(text.splitlines(), new_text.splitlines(), fromfile=name, tofile=name, n=0, lineterm="")
    return map(_printable, diff)
