"""Our tables in other tools' columns, and theirs in ours."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from smartai.cohort.sources.note_files import NoteFiles, read_xmi
from smartai.concept_extraction.extractor import Extractor
from smartai.errors import InputError
from smartai.schema import ASSERTIONS

if TYPE_CHECKING:
    from smartai.screening import Screener

_ORIGINAL_LABELS = ("alcohol", "opioid", "non_opioid")
_LONGEST_VALUE = 250  # OMOP's varchar


def require_original_labels(screener: "Screener") -> None:
    """Those columns have no room to say what a score is, so it must be a real model's probability."""
    if screener.score_type == "rule" or not set(_ORIGINAL_LABELS) <= set(screener.labels):
        raise InputError("The original columns are probabilities for the three misuse labels. Name such a --model.")


def original_columns(scores: Any) -> Any:
    names = {"encounter_id": "FILENAME"}
    for ours, theirs in (("score", "PROB"), ("flag", "PRED")):
        names |= {f"{label}_{ours}": f"{label.upper()}_{theirs}" for label in _ORIGINAL_LABELS}
    return scores.filter([*names, "trained_on"]).rename(columns=names)


def note_nlp(tables: Iterable[Any]) -> Iterator[Any]:
    """OMOP CDM 5.4's NOTE_NLP. A CUI is no OMOP concept id, so those are 0 and it goes in `term_modifiers`."""
    done, now = 0, datetime.now().replace(microsecond=0)
    for mentions in tables:
        size = len(mentions)
        modifiers = [
            part
            for name in ("cui", "substance", "section", *ASSERTIONS, "medication_context")
            for part in (f";{name}=", mentions[name].cast(pa.string()))
        ]
        absent = np.logical_or.reduce([mentions[name].to_numpy() for name in ASSERTIONS if name != "historical"])
        yield pa.table(
            {
                "note_nlp_id": np.arange(done + 1, done + size + 1),
                "note_id": mentions["note_id"],
                "section_concept_id": np.zeros(size, int),
                "snippet": pa.nulls(size, pa.string()),
                "offset": mentions["start"].cast(pa.string()),
                "lexical_variant": pc.utf8_slice_codeunits(mentions["text"], 0, _LONGEST_VALUE),
                "note_nlp_concept_id": np.zeros(size, int),
                "note_nlp_source_concept_id": np.zeros(size, int),
                "nlp_system": pa.repeat(f"smartai {version('smartai-screen')}", size),
                "nlp_date": pa.repeat(now.date(), size),
                "nlp_datetime": pa.repeat(pa.scalar(now, pa.timestamp("s")), size),
                "term_exists": pc.if_else(absent, "N", "Y"),
                "term_temporal": pc.if_else(mentions["historical"], "past", "present"),
                "term_modifiers": pc.binary_join_element_wise("cui=", *modifiers[1:], ""),
            }
        )
        done += size


def ctakes_mentions(files: NoteFiles, path: Path, extractor: Extractor) -> Any:
    """cTAKES's own concepts and assertions. The substance and section are those of our mention at the same place."""
    text, annotations = read_xmi(path)
    ids = files.ids(path)
    ours = extractor.mentions(pa.table({name: [value] for name, value in {**ids, "text": text}.items()}))
    starts, ends, rows = ours["start"].to_numpy(), ours["end"].to_numpy(), []
    for found in annotations:
        first = np.searchsorted(ends, found.start, "right")
        near = ours[first : max(first, np.searchsorted(starts, found.end))]
        rows.append(
            {
                **ids,
                **found._asdict(),
                "text": text[found.start : found.end],
                **{
                    name: max(near[name].to_pylist(), default="")
                    for name in ("substance", "section", "medication_context")
                },
                **{name: name in found.assertions for name in ASSERTIONS},
                "cue": "",
            }
        )
    return pa.Table.from_pylist(rows, ours.schema)
