"""Where notes come from. Every source gives the same notes table, and some an encounters table too."""

import glob
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import pandas as pd

from smartai.cohort.delimited import decoded
from smartai.cohort.limits import read_whole
from smartai.cohort.sheet import Sheet
from smartai.cohort.sources.clarity import ClarityExport
from smartai.cohort.sources.fhir import FhirExport, holds
from smartai.cohort.sources.hl7_files import Hl7Export
from smartai.cohort.sources.mapped import MappedExport, mappings, stem
from smartai.cohort.sources.note_files import NoteFiles, is_cui_list
from smartai.cohort.tables import Source, read_batches
from smartai.config import ReadingSettings
from smartai.errors import InputError

_ENDINGS = {
    "hl7": r"hl7",
    "xmi": r"xmi",
    "text": r"txt|text|rtf|html?",
    "table": r"csv|tsv|parquet|pq|jsonl|ndjson|xlsx",
}


class Reader(Protocol):
    def notes(self) -> Iterator[Any]: ...

    def encounters(self) -> Sheet | None: ...


@dataclass(frozen=True)
class _Tables:
    parts: list[Source]
    settings: ReadingSettings
    needs: tuple[str, ...]

    def notes(self) -> Iterator[Any]:
        return (table for part in self.parts for table in read_batches(part, self.needs, self.settings, "notes"))

    def encounters(self) -> None:
        return None


@dataclass(frozen=True)
class Opened:
    """`settings` include the export's own defaults. `kind` is as the `source` setting names it."""

    kind: str
    reader: Reader
    settings: ReadingSettings

    @property
    def holds_concepts(self) -> bool:
        return self.kind in ("xmi", "cuis")


def _ending(files: list[Path], kind: str) -> list[Path]:
    pattern = re.compile(rf"\.({_ENDINGS[kind]})(\.(gz|bz2|zst))?$", re.I)
    return [path for path in files if pattern.search(path.name)]


def _files(path: Path) -> tuple[Path, list[Path]]:
    """The folder that names are relative to, and the files that a path, folder or pattern stands for."""
    if path.is_dir():
        found = (file for file in path.rglob("*") if file.is_file())
        return path, sorted(f for f in found if not any(part[0] in "._" for part in f.relative_to(path).parts))
    files = [path] if path.exists() else sorted(map(Path, glob.glob(str(path))))  # noqa: PTH207 - may be absolute
    if not files:
        raise InputError(f"{path}: no such file. Check the path.")
    return Path(os.path.commonpath([file.parent for file in files])), files


def _detected(files: list[Path], beside: list[Path], is_folder: bool, settings: ReadingSettings) -> str:
    named, present = {stem(path) for path in files}, {stem(path) for path in beside}
    for kind, mapping in mappings().items():
        companion = mapping.get("encounters") or mapping["versions"]
        # `note.csv` alone is just a table; beside `visit_occurrence.csv` it is OMOP.
        if named & set(mapping["notes"]["files"]) and (
            present & set(companion["files"]) or kind in ("clarity", "mimic3")
        ):
            return kind
    if any(holds(path, "DocumentReference") for path in files):
        return "fhir"
    for kind in ("hl7", "xmi"):
        if _ending(files, kind):
            return kind
    texts = _ending(files, "text")
    if texts and (is_folder or len(files) > 1):
        contents = (decoded(read_whole(path), str(path), settings.encoding) for path in texts)
        first = next((text for text in contents if text.strip()), "none")
        return "hl7" if first.lstrip().startswith("MSH|") else "cuis" if is_cui_list(first) else "text"
    return "table"


def open_notes(
    source: Source, settings: ReadingSettings, needs: tuple[str, ...] = ("text",), text: bool = False
) -> Opened:
    """With `text`, a source that has both notes and their concepts gives the notes."""
    if isinstance(source, pd.DataFrame):
        return Opened("table", _Tables([source], settings, needs), settings)
    path = Path(source)
    root, files = _files(path)
    beside = files if path.is_dir() else sorted(root.iterdir())
    kind = settings.source or _detected(files, beside, path.is_dir(), settings)
    kind = "xmi-text" if kind == "xmi" and text else kind
    reader: Reader
    if kind in mappings():
        defaults = {k: v for k, v in mappings()[kind].get("defaults", {}).items() if k not in settings.model_fields_set}
        settings = settings.model_copy(update=defaults)
        others = [file for file in beside if stem(file) not in mappings()[kind]["notes"]["files"]]
        tables = _ending(list(dict.fromkeys([*files, *others])), "table") or files
        reader = (ClarityExport if kind == "clarity" else MappedExport)(kind, tables, settings)
    elif kind == "fhir":
        reader = FhirExport(
            [*files, *(f for f in beside if f not in files and not holds(f, "DocumentReference"))], settings
        )
    elif kind == "hl7":
        reader = Hl7Export(_ending(files, "hl7") or files, settings)
    elif kind == "table":
        reader = _Tables(_ending(files, "table") if path.is_dir() else files, settings, needs)
    else:
        reader = NoteFiles(kind, root, _ending(files, "xmi" if "xmi" in kind else "text") or files, settings)
    return Opened(kind, reader, settings)
