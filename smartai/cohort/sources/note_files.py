"""Folders with one file to a note: plain text, cTAKES XMI, or the original SMART-AI's lists of CUIs."""

import io
import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from smartai.cohort.delimited import decoded
from smartai.cohort.limits import read_whole
from smartai.cohort.sources.records import record_tables
from smartai.config import ReadingSettings
from smartai.errors import InputError

# In a list of CUIs, a letter before one gives its assertion. The original tool knew only `n`.
ASSERTION_LETTERS = {"other_person": "f", "hypothetical": "i", "negated": "n", "uncertain": "u", "historical": "h"}
_CUI = re.compile(r"[finuh]?[Cc][0-9]{7}")
_CUI_LIST = re.compile(rf"\s*+(?:{_CUI.pattern}(?:\s++|\Z))*+")
_ENDINGS = re.compile(r"(\.(txt|text|rtf|html?|xmi|xml|gz|bz2|zst))+$", re.I)


class Annotation(NamedTuple):
    start: int
    end: int
    cui: str
    name: str
    assertions: tuple[str, ...]


def is_cui_list(text: str) -> bool:
    return bool(_CUI_LIST.fullmatch(text))


def read_xmi(path: Path) -> tuple[str, list[Annotation]]:
    """The note, and each distinct CUI of each mention, in order. Offsets count characters, where Java's count pairs."""
    from lxml import etree

    text, concepts, mentions = None, {}, []
    try:
        # The parser itself refuses more than 256 levels.
        for _, element in etree.iterparse(io.BytesIO(read_whole(path)), resolve_entities=False, no_network=True):
            get = element.get
            if get("sofaString") is not None and (text is None or get("sofaID") == "_InitialView"):
                text = get("sofaString")
            elif get("cui"):
                concepts[get("{http://www.omg.org/XMI}id")] = get("cui"), get("preferredText", "")
            elif get("ontologyConceptArr"):
                holds = get("subject", "patient") != "patient", get("conditional") == "true", get("polarity") == "-1"
                states = (*holds, get("uncertainty") == "1", get("historyOf") == "1")
                asserted = tuple(name for name, state in zip(ASSERTION_LETTERS, states, strict=True) if state)
                mentions.append(
                    (int(get("begin", "")), int(get("end", "")), get("ontologyConceptArr").split(), asserted)
                )
            element.clear()
    except (etree.XMLSyntaxError, ValueError):
        text = None
    if text is None:
        raise InputError(f"{path}: is not whole cTAKES XMI, or nests over 256 deep. Run cTAKES on that note again.")
    wide = [match.start() + count for count, match in enumerate(re.finditer("[\U00010000-\U0010ffff]", text))]
    found = {
        Annotation(start - bisect_left(wide, start), end - bisect_left(wide, end), *concepts[reference], asserted)
        for start, end, references, asserted in mentions
        for reference in references
        if reference in concepts and _CUI.fullmatch(concepts[reference][0])
    }
    return text, list({annotation[:3]: annotation for annotation in sorted(found)}.values())


@dataclass(frozen=True)
class NoteFiles:
    """A file in a subfolder belongs to the encounter that the subfolder names; any other is its own."""

    kind: str
    root: Path
    files: list[Path]
    settings: ReadingSettings

    def ids(self, path: Path) -> dict[str, str]:
        name = _ENDINGS.sub("", path.relative_to(self.root).as_posix())
        return {"encounter_id": name.partition("/")[0], "note_id": name}

    def _text(self, path: Path) -> str:
        if self.kind.startswith("xmi"):
            text, annotations = read_xmi(path)
            cuis = ("".join(ASSERTION_LETTERS[name] for name in a.assertions[:1]) + a.cui for a in annotations)
            return text if self.kind == "xmi-text" else " ".join(cuis)
        text = decoded(read_whole(path), str(path), self.settings.encoding)
        if self.kind == "cuis" and not is_cui_list(text):
            raise InputError(f'{path}: holds more than CUIs, unlike the first file. Remove it, or set source = "text".')
        return text

    def notes(self) -> Iterator[Any]:
        records = (self.ids(path) | {"text": self._text(path)} for path in self.files)
        return record_tables(records, ("encounter_id", "note_id", "text"))

    def encounters(self) -> None:
        return None
