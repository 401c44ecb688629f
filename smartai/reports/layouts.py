"""Our tables in other tools' columns, and theirs in ours."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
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
_MODIFIERS_AFTER_CUI = ("substance", "section", *ASSERTIONS, "medication_context")
_NOT_IN_CTAKES = ("substance", "section", "medication_context")


def require_original_labels(screener: "Screener") -> None:
    """Those columns have no room to say what a score is, so it must be a real model's probability."""
    if screener.score_type == "rule" or not set(_ORIGINAL_LABELS) <= set(screener.labels):
        raise InputError("The original columns are probabilities for the three misuse labels. Name such a --model.")


def original_columns(scores: pd.DataFrame) -> pd.DataFrame:
    names = {"encounter_id": "FILENAME"}
    names |= {f"{label}_score": f"{label.upper()}_PROB" for label in _ORIGINAL_LABELS}
    names |= {f"{label}_flag": f"{label.upper()}_PRED" for label in _ORIGINAL_LABELS}
    return scores.filter([*names, "trained_on"]).rename(columns=names)


def _term_modifiers(mentions: pa.Table) -> pa.ChunkedArray:
    """Write each mention's attributes as `cui=...;substance=...;section=...` and so on."""
    parts = ["cui=", mentions["cui"].cast(pa.string())]
    for name in _MODIFIERS_AFTER_CUI:
        parts += [f";{name}=", mentions[name].cast(pa.string())]
    separator = ""
    return pc.binary_join_element_wise(*parts, separator)


def _term_exists(mentions: pa.Table) -> pa.Array:
    """A term in the patient's past still exists. Any other assertion says that it does not."""
    asserted = [mentions[name].to_numpy() for name in ASSERTIONS if name != "historical"]
    return pc.if_else(np.logical_or.reduce(asserted), "N", "Y")


def note_nlp(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Give OMOP CDM 5.4's NOTE_NLP. A CUI is no OMOP concept id, so those are 0 and it goes in `term_modifiers`."""
    now = datetime.now().replace(microsecond=0)
    next_id = 1
    for mentions in tables:
        size = len(mentions)
        yield pa.table(
            {
                "note_nlp_id": np.arange(next_id, next_id + size),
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
                "term_exists": _term_exists(mentions),
                "term_temporal": pc.if_else(mentions["historical"], "past", "present"),
                "term_modifiers": _term_modifiers(mentions),
            }
        )
        next_id += size


def ctakes_mentions(files: NoteFiles, path: Path, extractor: Extractor) -> pa.Table:
    """Give cTAKES's own concepts and assertions. The substance and section are those of our mention at that place."""
    text, annotations = read_xmi(path)
    ids = files.ids(path)
    note = {**ids, "text": text}
    ours = extractor.mentions(pa.table({name: [value] for name, value in note.items()}))
    our_starts = ours["start"].to_numpy()
    our_ends = ours["end"].to_numpy()
    rows = []
    for annotation in annotations:
        first = np.searchsorted(our_ends, annotation.start, side="right")
        stop = np.searchsorted(our_starts, annotation.end)
        overlapping = ours[first : max(first, stop)]
        row = {**ids, **annotation._asdict(), "text": text[annotation.start : annotation.end], "cue": ""}
        for name in _NOT_IN_CTAKES:
            # Where several of our mentions overlap, any value wins over a blank.
            row[name] = max(overlapping[name].to_pylist(), default="")
        for name in ASSERTIONS:
            row[name] = name in annotation.assertions
        rows.append(row)
    return pa.Table.from_pylist(rows, ours.schema)
