"""The five tasks: their labels, their unit and their rules."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from smartai.config import Settings
from smartai.errors import InputError, suggestion

DEFAULT_WINDOW_HOURS = 24.0


@dataclass(frozen=True)
class Task:
    name: str
    labels: tuple[str, ...]
    unit: Literal["encounter", "patient", "note", "sentence"]
    windowed: bool = False

    def note_labels(self, labels: Sequence[str]) -> Sequence[str]:
        """Those that may be columns of the notes, and roll up to the encounter."""
        return labels if self.unit in ("note", "sentence") else ()

    def window_hours(self, settings: Settings) -> float | None:
        return settings.window_hours or (DEFAULT_WINDOW_HOURS if self.windowed else None)


_DRUGS = (
    "heroin",
    "cocaine",
    "methamphetamine",
    "benzodiazepine",
    "rx_opioid",
    "cannabis",
    "injection",
    "any",
)
TASKS = {
    task.name: task
    for task in (
        Task("misuse", ("alcohol", "opioid", "non_opioid"), "encounter", windowed=True),
        Task("drugs", (*_DRUGS, "fentanyl", "xylazine"), "sentence"),
        Task("oud", ("oud",), "patient"),
        Task("stigma", ("stigma",), "note"),
        Task("risk", ("high_risk",), "note"),
    )
}


def task_named(name: str) -> Task:
    if name not in TASKS:
        raise InputError(f"Unknown task '{name}'. {suggestion(name, TASKS)}")
    return TASKS[name]
