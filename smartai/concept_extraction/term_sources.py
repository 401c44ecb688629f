"""Terms from a UMLS release, an OBO ontology or a table, as batches of one shape."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from smartai.cohort.sheet import Sheet
from smartai.cohort.tables import Source, read_batches, source_name
from smartai.config import ReadingSettings, VocabSettings
from smartai.errors import InputError
from smartai.schema import Array

_BATCH_SCHEMA = pa.schema(
    {"term": pa.large_string(), "cui": pa.string(), "preferred": pa.bool_(), "medicine": pa.bool_()}
)

_MEDICINE_TYPES = ("T121", "T195", "T200")
_DEFAULT_TYPES = (
    *_MEDICINE_TYPES,
    *("T109", "T125", "T127", "T131", "T197"),  # other chemicals, with hazardous substances
    *("T053", "T054", "T055"),  # behaviours
    *("T019", "T020", "T037", "T046", "T047", "T048", "T190", "T191"),  # disorders
    *("T033", "T034", "T184"),  # findings
    *("T058", "T059", "T060", "T061"),  # procedures
    *("T022", "T023", "T029", "T030"),  # anatomy
)
# The positions of the columns that are read.
_MRCONSO = {
    "cui": 0,
    "language": 1,
    "term_status": 2,
    "string_type": 4,
    "is_preferred": 6,
    "source": 11,
    "term": 14,
    "suppress": 16,
}
_MRSTY = {"cui": 0, "tui": 1}
_CUI_NUMBERS = 10**8
# Index forms such as "Pain, Chest" would match across the items of a list.
_INVERTED_TERM = r"^\pL+, \pL+$"

_OBO_STANZA_START = re.compile(r"^(?=\[\w+\])", re.M)
_OBO_CUI = re.compile(r"^(?:xref|property_value):.*?umls(?:_cui)?(?::|/id/|/)(C\d{7})", re.I | re.M)
_OBO_NAME = re.compile(r"^name: *(.+?) *$", re.M)
_OBO_SYNONYM = re.compile(r'^(?:synonym: *"((?:[^"\\]|\\.)+)" +EXACT|exact_synonym: *"((?:[^"\\]|\\.)+)")', re.M)


class _SemanticTypes(NamedTuple):
    """What MRSTY says of each concept, indexed by its CUI's number."""

    listed: Array
    wanted: Array
    medicine: Array


def _batch(terms: pa.ChunkedArray, cuis: pa.ChunkedArray, preferred: Array, medicine: Array) -> pa.Table:
    return pa.table([terms, cuis, preferred, medicine], names=_BATCH_SCHEMA.names).cast(_BATCH_SCHEMA)


def _rrf_files(folder: Path, name: str) -> list[Path]:
    return sorted(path for base in (folder, folder / "META") for path in base.glob(f"{name}.RRF*"))


def _read_rrf(paths: list[Path], columns: dict[str, int]) -> Iterator[pa.Table]:
    wanted = [f"f{position}" for position in columns.values()]
    for path in paths:
        try:
            with pyarrow.csv.open_csv(
                pa.input_stream(path),
                pyarrow.csv.ReadOptions(autogenerate_column_names=True, block_size=4 << 20),
                pyarrow.csv.ParseOptions(delimiter="|", quote_char=False),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(wanted, pa.string()), include_columns=wanted),
            ) as reader:
                for batch in reader:
                    yield pa.table(batch.columns, names=list(columns))
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{path}: not a whole RRF file ({str(error)[:120]}). Extract it again.") from None


def _cui_numbers(cuis: pa.ChunkedArray, origin: Path) -> Array:
    try:
        numbers: Array = pc.utf8_slice_codeunits(cuis, 1).cast(pa.uint32()).to_numpy()
    except pa.ArrowInvalid:
        raise InputError(f"{origin}: a row does not start with a CUI. Extract the release again.") from None
    return numbers % _CUI_NUMBERS


def _is_among(column: pa.ChunkedArray, codes: Sequence[str]) -> Array:
    """UMLS writes its codes in capitals, and `codes` need not be."""
    return np.asarray(pc.is_in(column, pa.array([code.upper() for code in codes], pa.string())).to_numpy())


def _read_semantic_types(paths: list[Path], wanted: Sequence[str]) -> _SemanticTypes:
    # Untouched pages cost no memory.
    types = _SemanticTypes(
        listed=np.zeros(_CUI_NUMBERS, bool),
        wanted=np.zeros(_CUI_NUMBERS, bool),
        medicine=np.zeros(_CUI_NUMBERS, bool),
    )
    for table in _read_rrf(paths, _MRSTY):
        numbers = _cui_numbers(table["cui"], paths[0])
        types.listed[numbers] = True
        types.wanted[numbers[_is_among(table["tui"], wanted)]] = True
        types.medicine[numbers[_is_among(table["tui"], _MEDICINE_TYPES)]] = True
    return types


def _is_preferred(rows: pa.Table) -> Array:
    preferred_term = _is_among(rows["term_status"], ["P"])
    preferred_form = _is_among(rows["string_type"], ["PF"])
    return np.asarray(preferred_term & preferred_form & _is_among(rows["is_preferred"], ["Y"]))


def umls_terms(folder: Path, filters: VocabSettings, skipped: Counter[str]) -> Iterator[pa.Table]:
    """A row that is left out is counted in `skipped`, under the first reason that applies."""
    term_files = _rrf_files(folder, "MRCONSO")
    if not term_files:
        raise InputError(f"{folder}: no MRCONSO.RRF here or in META. Name the folder of a UMLS release.")
    wanted_types = _DEFAULT_TYPES if filters.semantic_types is None else filters.semantic_types
    every_type = any(name.upper() == "ALL" for name in wanted_types)
    type_files = _rrf_files(folder, "MRSTY")
    if not type_files and not every_type:
        raise InputError(f"{folder}: no MRSTY.RRF. Add it, or keep every type with --semantic-types all.")
    types = _read_semantic_types(type_files, wanted_types)

    for rows in _read_rrf(term_files, _MRCONSO):
        numbers = _cui_numbers(rows["cui"], term_files[0])
        unwanted: dict[str, Array] = {}
        if filters.languages:
            unwanted["rows in other languages"] = ~_is_among(rows["language"], filters.languages)
        if filters.sources:
            unwanted["rows from other sources"] = ~_is_among(rows["source"], filters.sources)
        if not filters.keep_suppressed:
            unwanted["suppressed rows"] = ~_is_among(rows["suppress"], ["N", ""])
        if not every_type:
            unwanted["rows whose CUI is missing from MRSTY"] = ~types.listed[numbers]
            unwanted["rows of other semantic types"] = ~types.wanted[numbers]
        inverted = pc.match_substring_regex(rows["term"], _INVERTED_TERM).to_numpy()
        unwanted["inverted terms such as 'Pain, Chest'"] = inverted

        keep = np.ones(len(rows), bool)
        for reason, applies in unwanted.items():
            skipped[reason] += int((keep & applies).sum())
            keep &= ~applies
        yield _batch(rows["term"], rows["cui"], _is_preferred(rows), types.medicine[numbers]).filter(keep)


def _obo_synonyms(stanza: str) -> list[str]:
    """The exact synonyms, which have two spellings in the format, with their backslashes undone."""
    return [re.sub(r"\\(.)", r"\1", either or other) for either, other in _OBO_SYNONYM.findall(stanza)]


def obo_terms(path: Path, skipped: Counter[str]) -> Iterator[pa.Table]:
    try:
        with pa.input_stream(path) as stream:
            text = stream.read().decode("utf-8-sig").replace("\r\n", "\n")
    except (OSError, UnicodeError):
        raise InputError(f"{path}: cannot be read as an OBO file in UTF-8. Check the path.") from None
    rows = []
    for stanza in _OBO_STANZA_START.split(text):
        name_line = _OBO_NAME.search(stanza)
        if not stanza.startswith("[Term]") or not name_line:
            continue
        cui_line = _OBO_CUI.search(stanza)
        if "is_obsolete: true" in stanza or not cui_line:
            skipped["ontology terms that are obsolete or have no UMLS cross-reference"] += 1
            continue
        name = name_line[1]
        for term in (name, *_obo_synonyms(stanza)):
            rows.append({"term": term, "cui": cui_line[1].upper(), "preferred": term == name, "medicine": False})
    if not rows:
        raise InputError(f"{path}: no [Term] has a UMLS cross-reference. Give an ontology that has them.")
    yield pa.Table.from_pylist(rows, _BATCH_SCHEMA)


def table_terms(source: Source, settings: ReadingSettings) -> Iterator[pa.Table]:
    for table in read_batches(source, ("term", "cui"), settings, "terms"):
        sheet = Sheet.of(source_name(source, "terms"), [table])
        sheet.refuse(sheet.text("cui") == "", "cui", "is not an id", "Give each term a CUI or an id of your own.")
        medicine = sheet.text("tui").str.upper().str.contains("|".join(_MEDICINE_TYPES)).to_numpy()
        yield _batch(table["term"], table["cui"], sheet.binary("preferred") == 1, medicine)
