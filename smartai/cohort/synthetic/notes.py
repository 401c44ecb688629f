"""The text of synthetic notes."""

import re
from pathlib import Path
from random import Random
from typing import NamedTuple

from smartai.support.data_files import Strict, read_toml, validated


class Phrases(Strict):
    """`phrases.toml`. In a template, `{name}` is filled from the slot of that name."""

    slots: dict[str, list[str]]
    background: dict[str, list[str]]
    """For each section, templates that say nothing about substance use."""
    says: dict[str, list[str]]
    """Templates about substance use, by what is true of the patient."""
    codes: dict[str, list[str]]
    """ICD codes for each label, and `common` ones for anyone."""


class _Header(NamedTuple):
    short: str
    full: str


_SLOT = re.compile(r"\{(\w+)\}")
_PARAGRAPHS_IN_STOCK = 500
_HEADERS = {
    "history": _Header("HPI", "History of Present Illness"),
    "past": _Header("PMH", "Past Medical History"),
    "medicines": _Header("Meds", "Home Medications"),
    "social": _Header("SH", "Social History"),
    "systems": _Header("ROS", "Review of Systems"),
    "exam": _Header("Exam", "Physical Exam"),
    "plan": _Header("A/P", "Assessment and Plan"),
    "nursing": _Header("Narrative", "Subjective"),
}
_SECTIONS = {
    "ED": ("history", "past", "social", "systems", "exam", "plan"),
    "H&P": ("history", "past", "medicines", "social", "systems", "exam", "plan"),
    "Progress": ("history", "medicines", "systems", "exam", "plan"),
    "Nursing": ("nursing", "systems", "exam", "plan"),
    "Consult": ("history", "past", "social", "exam", "plan"),
}
# A full note has about as many concepts as the paper's, 123.
_SENTENCES = {"history": 8, "past": 3, "medicines": 5, "systems": 7, "exam": 8, "plan": 11, "nursing": 13}


class NoteWriter:
    def __init__(self, random: Random, brief: bool) -> None:
        self._random = random
        path = Path(__file__).with_name("phrases.toml")
        self.phrases = validated(Phrases, read_toml(path), str(path))
        # Drawing whole paragraphs from a stock is what makes a large cohort quick to write.
        self._paragraphs = {}
        for section, templates in self.phrases.background.items():
            sentences = 1 if brief else _SENTENCES[section]
            self._paragraphs[section] = [self._paragraph(templates, sentences) for _ in range(_PARAGRAPHS_IN_STOCK)]

    def _filled(self, template: str) -> str:
        text = _SLOT.sub(lambda slot: self._random.choice(self.phrases.slots[slot[1]]), template)
        return text[0].upper() + text[1:]

    def _paragraph(self, templates: list[str], sentences: int) -> str:
        return " ".join(self._filled(template) for template in self._random.choices(templates, k=sentences))

    def says(self, topic: str) -> str:
        return self._filled(self._random.choice(self.phrases.says[topic]))

    def note(self, note_type: str, social_history: str, findings: str) -> str:
        """Write a note with a line for each section, or run together as some exports are, or in capitals."""
        style = self._random.random()
        in_capitals = style < 0.08
        full_headers = style > 0.4
        run_together = 0.6 < style < 0.8

        sections = []
        for section in _SECTIONS[note_type]:
            body = social_history if section == "social" else self._random.choice(self._paragraphs[section])
            if section == "plan" and findings:
                body = f"{findings} {body}"
            header = _HEADERS[section].full if full_headers else _HEADERS[section].short
            sections.append(f"{header}: {body}")
        separator = "  " if run_together else "\n"
        text = separator.join(sections)
        return text.upper() if in_capitals else text
