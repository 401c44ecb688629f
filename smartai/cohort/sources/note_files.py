"""Folders with one file to a note: plain text, cTAKES XMI, or the original SMART-AI's lists of CUIs."""

import io
import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from smartai.cohort.delimited import decoded
from smartai.cohort.limits import read_whole
from smartai.cohort.sources.records import Record, record_tables
from smartai.config import ReadingSettings
from smartai.errors import InputError

# In a list of CUIs, a letter before one gives its assertion. The original tool knew only `n`.
ASSERTION_LETTERS = {"other_person": "f", "hypothetical": "i", "negated": "n", "uncertain": "u", "historical": "h"}
_CUI = re.compile(r"[finuh]?[Cc][0-9]{7}")
_CUI_LIST = re.compile(rf"\s*+(?:{_CUI.pattern}(?:\s++|\Z))*+")
_ENDINGS = re.compile(r"(\.(txt|text|rtf|html?|xmi|xml|gz|bz2|zst))+$", re.I)
_XMI_ID = "{http://www.omg.org/XMI}id"
_SURROGATE_PAIR_IN_JAVA = re.compile("[\U00010000-\U0010ffff]")


class Annotation(NamedTuple):
    start: int
    end: int
    cui: str
    name: str
    assertions: tuple[str, ...]


class _Concept(NamedTuple):
    cui: str
    name: str


class _Mention(NamedTuple):
    """A span as cTAKES wrote it, with Java's offsets."""

    start: int
    end: int
    concept_ids: list[str]
    assertions: tuple[str, ...]


class _Xmi(NamedTuple):
    text: str
    concepts: dict[str, _Concept]
    mentions: list[_Mention]


def is_cui_list(text: str) -> bool:
    return bool(_CUI_LIST.fullmatch(text))


def read_xmi(path: Path) -> tuple[str, list[Annotation]]:
    """The note, and each distinct CUI of each mention, in order. Offsets count characters, where Java's count pairs."""
    xmi = _parse_xmi(read_whole(path))
    if xmi is None:
        raise InputError(f"{path}: is not whole cTAKES XMI, or nests over 256 deep. Run cTAKES on that note again.")
    pairs = _surrogate_pairs(xmi.text)
    found = []
    for mention in xmi.mentions:
        start = mention.start - bisect_left(pairs, mention.start)
        end = mention.end - bisect_left(pairs, mention.end)
        for concept_id in mention.concept_ids:
            concept = xmi.concepts.get(concept_id)
            if concept and _CUI.fullmatch(concept.cui):
                found.append(Annotation(start, end, concept.cui, concept.name, mention.assertions))
    distinct = {(annotation.start, annotation.end, annotation.cui): annotation for annotation in sorted(found)}
    return xmi.text, list(distinct.values())


def _parse_xmi(data: bytes) -> _Xmi | None:
    """None if the file is damaged, or has no note."""
    from lxml import etree

    text = None
    concepts = {}
    mentions = []
    try:
        # The parser itself refuses more than 256 levels.
        for _, element in etree.iterparse(io.BytesIO(data), resolve_entities=False, no_network=True):
            # A "sofa" is the text of a view, of which a file may have several.
            if element.get("sofaString") is not None and (text is None or element.get("sofaID") == "_InitialView"):
                text = element.get("sofaString")
            elif element.get("cui"):
                concepts[element.get(_XMI_ID)] = _Concept(cui=element.get("cui"), name=element.get("preferredText", ""))
            elif element.get("ontologyConceptArr"):
                mentions.append(_mention(element.attrib))
            element.clear()
    except (etree.XMLSyntaxError, ValueError):
        return None
    return None if text is None else _Xmi(text=text, concepts=concepts, mentions=mentions)


def _mention(attributes: Mapping[str, str]) -> _Mention:
    holds = {
        "other_person": attributes.get("subject", "patient") != "patient",
        "hypothetical": attributes.get("conditional") == "true",
        "negated": attributes.get("polarity") == "-1",
        "uncertain": attributes.get("uncertainty") == "1",
        "historical": attributes.get("historyOf") == "1",
    }
    return _Mention(
        start=int(attributes.get("begin", "")),
        end=int(attributes.get("end", "")),
        concept_ids=attributes["ontologyConceptArr"].split(),
        assertions=tuple(name for name in ASSERTION_LETTERS if holds[name]),
    )


def _surrogate_pairs(text: str) -> list[int]:
    """Java's offset of each character that it counts as two.

    >>> _surrogate_pairs("a🍺b🍺")
    [1, 4]
    """
    matches = _SURROGATE_PAIR_IN_JAVA.finditer(text)
    return [match.start() + pairs_before for pairs_before, match in enumerate(matches)]


def _lettered_cui(annotation: Annotation) -> str:
    """The CUI, after the letter of its first assertion if it has any."""
    if not annotation.assertions:
        return annotation.cui
    return ASSERTION_LETTERS[annotation.assertions[0]] + annotation.cui


@dataclass(frozen=True)
class NoteFiles:
    """A file in a subfolder belongs to the encounter that the subfolder names; any other is its own."""

    kind: str
    root: Path
    files: list[Path]
    settings: ReadingSettings

    def ids(self, path: Path) -> Record:
        name = _ENDINGS.sub("", path.relative_to(self.root).as_posix())
        return {"encounter_id": name.partition("/")[0], "note_id": name}

    def _text(self, path: Path) -> str:
        if self.kind in ("xmi", "xmi-text"):
            text, annotations = read_xmi(path)
            return text if self.kind == "xmi-text" else " ".join(map(_lettered_cui, annotations))
        text = decoded(read_whole(path), str(path), self.settings.encoding)
        if self.kind == "cuis" and not is_cui_list(text):
            raise InputError(f'{path}: holds more than CUIs, unlike the first file. Remove it, or set source = "text".')
        return text

    def notes(self) -> Iterator[pa.Table]:
        records = (self.ids(path) | {"text": self._text(path)} for path in self.files)
        return record_tables(records, ("encounter_id", "note_id", "text"))

    def encounters(self) -> None:
        return None
