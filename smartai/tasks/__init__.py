"""What to screen for. A task is a folder here, which holds all that is particular to it.

| File | Holds |
|---|---|
| `task.toml` | Its labels, unit, window and card, as `Task` describes them |
| `rules.toml` | The rules that score it with no training |
| `guideline.toml` | What a language model is told, as `Guideline` describes it |
| `keywords.toml` | Optionally, a keyword search to compare the other methods with |
"""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Literal

from pydantic import field_validator

from smartai.config.training import Example
from smartai.errors import InputError, quoted, suggestion
from smartai.support.data_files import Strict, read_toml, validated


class AlertCard(Strict):
    """What the live service shows a clinician. In `summary`, `{label}` stands for the label's title."""

    summary: str
    # Follows the quotations, together with the estimated risk. A card that is not about the patient has none.
    caveat: str = ""
    orders: list[str] = []
    # In place of `orders`, for single labels.
    orders_for: dict[str, list[str]] = {}

    @field_validator("summary")
    @classmethod
    def _names_only_the_label(cls, summary: str) -> str:
        if re.search(r"[{}]", summary.replace("{label}", "")):
            raise ValueError("only {label} can stand in braces")
        return summary


class Guideline(Strict):
    """`candidates` is a pattern: in a cascade, only sentences that hold it or a rule's finding are asked about."""

    role: str
    questions: dict[str, str]
    entries: list[str]
    examples: list[Example]
    candidates: str


class Task(Strict):
    folder: Path
    summary: str
    labels: tuple[str, ...]
    # How reports write a label, where a capital letter and spaces for underscores are not enough.
    titles: dict[str, str] = {}
    # True if a site is expected to have labelled only some of them, so that training takes those that it finds.
    labels_are_optional: bool = False
    # What the rules judge at a time. Sentences and notes roll up to their encounter.
    unit: Literal["encounter", "patient", "note", "sentence"]
    window_hours: float | None = None
    card: AlertCard

    @field_validator("labels")
    @classmethod
    def _are_column_names(cls, labels: tuple[str, ...]) -> tuple[str, ...]:
        are_plain = all(re.fullmatch(r"[a-z][a-z0-9_]*", label) for label in labels)
        if not labels or not are_plain or len(set(labels)) < len(labels):
            raise ValueError("give one or more different names, in lower case with underscores")
        return labels

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def rules_file(self) -> Path:
        return self.folder / "rules.toml"

    @property
    def keywords_file(self) -> Path | None:
        path = self.folder / "keywords.toml"
        return path if path.exists() else None

    def guideline(self) -> Guideline:
        path = self.folder / "guideline.toml"
        return validated(Guideline, read_toml(path), str(path))

    def note_labels(self, labels: Sequence[str]) -> Sequence[str]:
        """Those that may be columns of the notes, and roll up to the encounter."""
        return labels if self.unit in ("note", "sentence") else ()


@cache
def _task_folders() -> dict[str, Path]:
    folders = sorted({path.parent for path in Path(__file__).parent.glob("*/*.toml")})
    return {folder.name: folder for folder in folders}


@cache
def read_task(folder: Path) -> Task:
    path = folder / "task.toml"
    return validated(Task, {**read_toml(path), "folder": folder}, str(path))


def all_tasks() -> dict[str, Task]:
    return {name: read_task(folder) for name, folder in _task_folders().items()}


def task_named(name: str) -> Task:
    folders = _task_folders()
    if not isinstance(name, str) or name not in folders:
        raise InputError(f"Unknown task {quoted(name)}. {suggestion(name, folders)}")
    return read_task(folders[name])
