"""The text of synthetic notes."""

import re
from pathlib import Path
from random import Random

from smartai.support.data_files import read_toml

_SLOT = re.compile(r"\{(\w+)\}")
_VARIANTS = 500
_HEADERS = {
    "history": ("HPI", "History of Present Illness"),
    "past": ("PMH", "Past Medical History"),
    "medicines": ("Meds", "Home Medications"),
    "social": ("SH", "Social History"),
    "systems": ("ROS", "Review of Systems"),
    "exam": ("Exam", "Physical Exam"),
    "plan": ("A/P", "Assessment and Plan"),
    "nursing": ("Narrative", "Subjective"),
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
        self.phrases = read_toml(Path(__file__).with_name("phrases.toml"))
        # Drawing whole paragraphs from a stock is what makes a large cohort quick to write.
        self._paragraphs = {
            section: [self._paragraph(options, 1 if brief else _SENTENCES[section]) for _ in range(_VARIANTS)]
            for section, options in self.phrases["background"].items()
        }

    def _filled(self, template: str) -> str:
        text = _SLOT.sub(lambda slot: self._random.choice(self.phrases["slots"][slot[1]]), template)
        return text[0].upper() + text[1:]

    def _paragraph(self, templates: list[str], sentences: int) -> str:
        return " ".join(self._filled(template) for template in self._random.choices(templates, k=sentences))

    def says(self, kind: str) -> str:
        return self._filled(self._random.choice(self.phrases["says"][kind]))

    def note(self, kind: str, social: str, finding: str) -> str:
        """Headed, run together as some exports are, or in capitals."""
        style, parts = self._random.random(), []
        for section in _SECTIONS[kind]:
            body = social if section == "social" else self._random.choice(self._paragraphs[section])
            body = f"{finding} {body}" if finding and section == "plan" else body
            parts.append(f"{_HEADERS[section][style > 0.4]}: {body}")
        text = ("  " if 0.6 < style < 0.8 else "\n").join(parts)
        return text.upper() if style < 0.08 else text
