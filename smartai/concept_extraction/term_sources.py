"""Terms from a UMLS release, an OBO ontology or a table, as batches of one shape."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from smartai.cohort.sheet import Sheet
from smartai.cohort.tables import Source, read_batches, source_name
from smartai.config import ReadingSettings, VocabSettings
from smartai.errors import InputError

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
_MRCONSO = {
    "cui": 0,
    "language": 1,
    "status": 2,
    "form": 4,
    "first": 6,
    "source": 11,
    "term": 14,
    "suppress": 16,
}
_OBO_CUI = re.compile(r"^(?:xref|property_value):.*?umls(?:_cui)?(?::|/id/|/)(C\d{7})", re.I | re.M)
_OBO_NAME = re.compile(r"^name: *(.+?) *$", re.M)
_OBO_SYNONYM = re.compile(r'^(?:synonym: *"((?:[^"\\]|\\.)+)" +EXACT|exact_synonym: *"((?:[^"\\]|\\.)+)")', re.M)


def _batch(terms: Any, cuis: Any, preferred: Any, medicine: Any) -> Any:
    schema = [
        ("term", pa.large_string()),
        ("cui", pa.string()),
        ("preferred", pa.bool_()),
        ("medicine", pa.bool_()),
    ]
    return pa.table([terms, cuis, preferred, medicine], names=[name for name, _ in schema]).cast(pa.schema(schema))


def _rrf_files(folder: Path, name: str) -> list[Path]:
    return sorted(path for base in (folder, folder / "META") for path in base.glob(f"{name}.RRF*"))


def _read_rrf(paths: list[Path], columns: dict[str, int]) -> Iterator[Any]:
    wanted = [f"f{position}" for position in columns.values()]
    for path in paths:
        try:
            with pyarrow.csv.open_csv(
                pa.input_stream(path),
                pyarrow.csv.ReadOptions(autogenerate_column_names=True, block_size=4 << 20),
                pyarrow.csv.ParseOptions(delimiter="|", quote_char=False),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(wanted, pa.string()), include_columns=wanted),
            ) as reader:
                yield from (pa.table(batch.columns, names=list(columns)) for batch in reader)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{path}: not a whole RRF file ({str(error)[:120]}). Extract it again.") from None


def _cui_numbers(cuis: Any, origin: Path) -> Any:
    try:
        return pc.utf8_slice_codeunits(cuis, 1).cast(pa.uint32()).to_numpy() % 10**8
    except pa.ArrowInvalid:
        raise InputError(f"{origin}: a row does not start with a CUI. Extract the release again.") from None


def umls_terms(folder: Path, filters: VocabSettings, skipped: Counter[str]) -> Iterator[Any]:
    sources = _rrf_files(folder, "MRCONSO")
    if not sources:
        raise InputError(f"{folder}: no MRCONSO.RRF here or in META. Name the folder of a UMLS release.")
    types = [t.upper() for t in (_DEFAULT_TYPES if filters.semantic_types is None else filters.semantic_types)]
    type_files = _rrf_files(folder, "MRSTY")
    if not type_files and "ALL" not in types:
        raise InputError(f"{folder}: no MRSTY.RRF. Add it, or keep every type with --semantic-types all.")
    # Indexed by a CUI's number. Untouched pages cost no memory.
    typed, wanted, medicine = (np.zeros(10**8, bool) for _ in range(3))
    for table in _read_rrf(type_files, {"cui": 0, "tui": 1}):
        numbers = _cui_numbers(table["cui"], type_files[0])
        typed[numbers] = True
        wanted[numbers[pc.is_in(table["tui"], pa.array(types, pa.string())).to_numpy()]] = True
        medicine[numbers[pc.is_in(table["tui"], pa.array(_MEDICINE_TYPES)).to_numpy()]] = True

    def among(column: Any, values: list[str]) -> Any:
        return pc.is_in(column, pa.array([v.upper() for v in values], pa.string())).to_numpy() | (not values)

    for table in _read_rrf(sources, _MRCONSO):
        numbers, keep = _cui_numbers(table["cui"], sources[0]), np.ones(len(table), bool)
        for reason, passes in {
            "rows in other languages": among(table["language"], filters.languages),
            "rows from other sources": among(table["source"], filters.sources),
            "suppressed rows": among(table["suppress"], ["N", ""]) | filters.keep_suppressed,
            "rows whose CUI is missing from MRSTY": typed[numbers] | ("ALL" in types),
            "rows of other semantic types": wanted[numbers] | ("ALL" in types),
        }.items():
            skipped[reason] += int((keep & ~passes).sum())
            keep &= passes
        preferred = among(table["status"], ["P"]) & among(table["form"], ["PF"]) & among(table["first"], ["Y"])
        # Index forms such as "Pain, Chest" would match across the items of a list.
        inverted = keep & pc.match_substring_regex(table["term"], r"^\pL+, \pL+$").to_numpy()
        skipped["inverted terms such as 'Pain, Chest'"] += int(inverted.sum())
        yield _batch(table["term"], table["cui"], preferred, medicine[numbers]).filter(keep & ~inverted)


def obo_terms(path: Path, skipped: Counter[str]) -> Iterator[Any]:
    try:
        with pa.input_stream(path) as stream:
            text = stream.read().decode("utf-8-sig").replace("\r\n", "\n")
    except (OSError, UnicodeError):
        raise InputError(f"{path}: cannot be read as an OBO file in UTF-8. Check the path.") from None
    rows = []
    for stanza in re.split(r"^(?=\[\w+\])", text, flags=re.M):
        name, cuis = _OBO_NAME.search(stanza), _OBO_CUI.findall(stanza)
        if not stanza.startswith("[Term]") or not name:
            continue
        if "is_obsolete: true" in stanza or not cuis:
            skipped["ontology terms that are obsolete or have no UMLS cross-reference"] += 1
            continue
        synonyms = [re.sub(r"\\(.)", r"\1", "".join(match)) for match in _OBO_SYNONYM.findall(stanza)]
        rows += [(term, cuis[0].upper(), term == name[1], False) for term in (name[1], *synonyms)]
    if not rows:
        raise InputError(f"{path}: no [Term] has a UMLS cross-reference. Give an ontology that has them.")
    yield _batch(*map(list, zip(*rows, strict=True)))


def table_terms(source: Source, settings: ReadingSettings) -> Iterator[Any]:
    for table in read_batches(source, ("term", "cui"), settings, "terms"):
        sheet = Sheet.of(source_name(source, "terms"), [table])
        sheet.refuse(sheet.text("cui") == "", "cui", "is not an id", "Give each term a CUI or an id of your own.")
        medicine = sheet.text("tui").str.upper().str.contains("|".join(_MEDICINE_TYPES)).to_numpy()
        yield _batch(table["term"], table["cui"], sheet.binary("preferred") == 1, medicine)
