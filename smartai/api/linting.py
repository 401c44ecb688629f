"""`lint`: stigmatizing language, as a linter prints it."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Unpack

import pandas as pd

from smartai.api.options import SiteOptions, resolve
from smartai.api.results import Result
from smartai.cohort.delimited import decoded
from smartai.cohort.given import Notes, as_notes
from smartai.cohort.sheet import Sheet
from smartai.config import ReadingSettings
from smartai.models.rules.method import Rules
from smartai.reports.lint import diff_lines, finding_lines
from smartai.reports.page import Page, Section, Table
from smartai.screening import Screener
from smartai.support.progress import log, only_warnings
from smartai.tasks import task_named

_TASK = "stigma"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Lint(Result):
    """From `lint`."""

    findings: pd.DataFrame
    """For each finding: the `source`, `start` and `end` of its `text`, the `reason`, and a `suggestion`."""


class _Text(NamedTuple):
    source: str
    text: str


def _read_file(path: Path, encoding: str | None) -> _Text:
    content = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
    return _Text(str(path), decoded(content, str(path), encoding))


def _texts(files: Notes | Iterable[Path], reading: ReadingSettings) -> list[_Text]:
    """A text that has no file is named by its id, or else by its number from 1."""
    if isinstance(files, list | tuple) and files and all(isinstance(file, Path) for file in files):
        return [_read_file(file, reading.encoding) for file in files]
    notes = as_notes(files, reading)
    if not isinstance(notes, pd.DataFrame):
        return [_read_file(Path(notes), reading.encoding)]
    sheet = Sheet.read(notes, "text", reading, "notes")
    ids = [column for column in ("note_id", "encounter_id") if column in sheet]
    sources = sheet.text(ids[0]) if ids else map(str, range(1, len(sheet) + 1))
    return [_Text(source, text) for source, text in zip(sources, sheet.text("text"), strict=True)]


def lint(
    files: Notes | Iterable[Path], *, diff: bool = True, keywords: bool = False, **site: Unpack[SiteOptions]
) -> Lint:
    """Find stigmatizing language, and suggest person-first wording. No file is changed.

    `files` is a text file, a list of `Path`s to several, or notes as texts or a DataFrame. `diff` adds the rewrite to
    what is printed, and `keywords` takes the paper's keyword baseline in place of the rules.
    """
    settings = resolve(site)
    texts = _texts(files, settings.reading)
    screener = Screener.of_rules(task_named(_TASK), settings.extraction, keywords)
    assert isinstance(screener.method, Rules)
    replacing = screener.method.model.replacing_findings()
    with only_warnings():
        evidence = screener.evidence([text for _, text in texts])
    # Notes with no ids are numbered from 1.
    position = evidence["note_id"].astype(int) - 1

    lines: list[str] = []
    for number, findings in evidence.groupby(position, sort=False):
        source, text = texts[number]
        lines += finding_lines(source, text, findings)
        if diff:
            lines += diff_lines(source, text, findings, replacing)
    summary = f"{len(evidence):,} findings in {position.nunique():,} of {len(texts):,} files."
    log.info(summary)
    sources = pd.Series([texts[number].source for number in position], dtype="str")
    found = evidence.assign(source=sources)[["source", "start", "end", "text", "reason", "suggestion", "rule"]]

    def draw() -> Page:
        rows = found[["source", "text", "reason", "suggestion"]].to_numpy().tolist()
        table = Table(["Source", "Words", "Why", "Try"], rows, words=4)
        return Page("Stigmatizing language", summary, [Section("Findings", [table])], ["This page holds note text."])

    return Lint(text="\n".join(lines), draw=draw, findings=found)
