"""Where notes come from. Every source gives the same notes table, and some an encounters table too."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import pandas as pd
import pyarrow as pa

from smartai.cohort.delimited import decoded
from smartai.cohort.limits import read_whole
from smartai.cohort.sheet import Sheet
from smartai.cohort.sources.clarity import ClarityExport
from smartai.cohort.sources.fhir import FhirExport, holds
from smartai.cohort.sources.hl7_files import Hl7Export
from smartai.cohort.sources.mapped import MappedExport, export_mappings
from smartai.cohort.sources.note_files import NoteFiles, is_cui_list
from smartai.cohort.tables import Source, matching_files, read_batches
from smartai.config import ReadingSettings

_ENDINGS = {
    "hl7": r"hl7",
    "xmi": r"xmi",
    "text": r"txt|text|rtf|html?",
    "table": r"csv|tsv|parquet|pq|jsonl|ndjson|xlsx",
}


class Reader(Protocol):
    def notes(self) -> Iterator[pa.Table]:
        """Yield batches of text columns under our names, with `_row` and perhaps `_skipped`."""

    def encounters(self) -> Sheet | None:
        """The source's own encounters table, if it has one."""


@dataclass(frozen=True)
class _Tables:
    parts: Sequence[Source]
    settings: ReadingSettings
    needs: tuple[str, ...]

    def notes(self) -> Iterator[pa.Table]:
        for part in self.parts:
            yield from read_batches(part, self.needs, self.settings, "notes")

    def encounters(self) -> None:
        return None


@dataclass(frozen=True)
class NoteSource:
    """`kind` is as the `source` setting names it. `settings` include the export's own defaults."""

    kind: str
    reader: Reader
    settings: ReadingSettings

    @property
    def holds_concepts(self) -> bool:
        return self.kind in ("xmi", "cuis")


class _Listing(NamedTuple):
    """The files that a path, folder or pattern stands for."""

    root: Path
    """The folder that names are relative to."""
    files: list[Path]
    neighbours: list[Path]
    """Those files and the others in their folder, among which an export's other tables are looked for."""
    is_folder: bool


def open_notes(
    source: Source, settings: ReadingSettings, needs: tuple[str, ...] = ("text",), text: bool = False
) -> NoteSource:
    """Choose the reader for a source. `needs` are the columns that a plain table must have.

    With `text`, a source that has both notes and their concepts gives the notes.
    """
    if isinstance(source, pd.DataFrame):
        return NoteSource(kind="table", reader=_Tables([source], settings, needs), settings=settings)
    listing = _list_files(Path(source))
    kind = settings.source or _detect_kind(listing, settings.encoding)
    if kind == "xmi" and text:
        kind = "xmi-text"
    if kind in export_mappings():
        settings = export_mappings()[kind].with_defaults(settings)
    return NoteSource(kind=kind, reader=_reader(kind, listing, settings, needs), settings=settings)


def _list_files(path: Path) -> _Listing:
    if path.is_dir():
        files = sorted(file for file in path.rglob("*") if file.is_file() and not _hidden(file.relative_to(path)))
        return _Listing(root=path, files=files, neighbours=files, is_folder=True)
    files = sorted(matching_files(path))
    root = Path(os.path.commonpath([file.parent for file in files]))
    return _Listing(root=root, files=files, neighbours=sorted(root.iterdir()), is_folder=False)


def _hidden(path: Path) -> bool:
    return any(part.startswith((".", "_")) for part in path.parts)


def _with_ending(files: list[Path], kind: str) -> list[Path]:
    pattern = re.compile(rf"\.({_ENDINGS[kind]})(\.(gz|bz2|zst))?$", re.I)
    return [path for path in files if pattern.search(path.name)]


def _detect_kind(listing: _Listing, encoding: str | None) -> str:
    for kind, mapping in export_mappings().items():
        if mapping.recognises(listing.files, listing.neighbours):
            return kind
    if any(holds(path, "DocumentReference") for path in listing.files):
        return "fhir"
    for kind in ("hl7", "xmi"):
        if _with_ending(listing.files, kind):
            return kind
    # One `.txt` file alone is a table, as a spreadsheet saves it.
    text_files = _with_ending(listing.files, "text")
    if text_files and (listing.is_folder or len(listing.files) > 1):
        return _kind_of_text_files(text_files, encoding)
    return "table"


def _kind_of_text_files(files: list[Path], encoding: str | None) -> str:
    """The first file that is not blank decides."""
    for path in files:
        text = decoded(read_whole(path), str(path), encoding)
        if not text.strip():
            continue
        if text.lstrip().startswith("MSH|"):
            return "hl7"
        return "cuis" if is_cui_list(text) else "text"
    return "text"


def _reader(kind: str, listing: _Listing, settings: ReadingSettings, needs: tuple[str, ...]) -> Reader:
    """Of an export's notes, only the files that were named are read. Its other tables may lie beside them."""
    files = listing.files
    if kind in export_mappings():
        mapping = export_mappings()[kind]
        other_notes = set(mapping.notes.among(listing.neighbours))
        others = [path for path in listing.neighbours if path not in other_notes]
        tables = _with_ending(list(dict.fromkeys([*files, *others])), "table") or files
        export = ClarityExport if kind == "clarity" else MappedExport
        return export(mapping, tables, settings)
    if kind == "fhir":
        others = [path for path in listing.neighbours if path not in files and not holds(path, "DocumentReference")]
        return FhirExport([*files, *others], settings)
    if kind == "hl7":
        return Hl7Export(_with_ending(files, "hl7") or files, settings)
    if kind == "table":
        return _Tables(_with_ending(files, "table") if listing.is_folder else files, settings, needs)
    ending = "xmi" if kind in ("xmi", "xmi-text") else "text"
    return NoteFiles(kind=kind, root=listing.root, files=_with_ending(files, ending) or files, settings=settings)
