"""Exports that are folders of tables, read through the column mappings of `exports.toml`."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from smartai.cohort.sheet import Sheet
from smartai.cohort.sources.encounter_table import joined_encounters
from smartai.cohort.tables import ROW, read_batches
from smartai.config import ReadingSettings
from smartai.errors import InputError
from smartai.support.data_files import Strict, read_toml, validated

_NULLS = pa.array(["NULL", "\\N"], pa.large_string())


class TableMapping(Strict):
    """One table of an export. The default is for a table that the export does not have, and matches no file."""

    files: list[str] = []
    """The names of its files, in lower case and without endings."""
    columns: dict[str, list[str]] = {}
    """For each of our columns, theirs. The first that is not blank in a row gives its value."""

    @property
    def required_columns(self) -> list[str]:
        """Their first choice for each of our first two columns."""
        return [theirs[0] for theirs in self.columns.values()][:2]

    def among(self, paths: list[Path]) -> list[Path]:
        return [path for path in paths if path.name.partition(".")[0].lower() in self.files]


class ExportMapping(Strict):
    """One kind of export in `exports.toml`."""

    notes: TableMapping
    encounters: TableMapping = Field(default_factory=TableMapping)
    patients: TableMapping = Field(default_factory=TableMapping)
    diagnoses: TableMapping = Field(default_factory=TableMapping)
    versions: TableMapping = Field(default_factory=TableMapping)
    """Clarity's row for each version of a note."""
    headers: TableMapping = Field(default_factory=TableMapping)
    """Clarity's row for each note."""
    concepts: dict[str, str] = {}
    """The words for the ids in columns that are named `..._concept_id`."""
    icd_version: str = ""
    """The version of every code, where the diagnoses have no column for it."""
    known_by_notes_alone: bool = False
    """Whether the name of the notes' file is enough to tell this export from a plain table."""
    defaults: ReadingSettings = Field(default_factory=ReadingSettings)

    def recognises(self, files: list[Path], neighbours: list[Path]) -> bool:
        """`note.csv` alone is just a table; beside `visit_occurrence.csv` it is OMOP."""
        if not self.notes.among(files):
            return False
        return self.known_by_notes_alone or bool(self.encounters.among(neighbours))

    def with_defaults(self, settings: ReadingSettings) -> ReadingSettings:
        """The settings, with this export's defaults for any that the user did not set."""
        unset = self.defaults.model_fields_set - settings.model_fields_set
        return settings.model_copy(update=self.defaults.model_dump(include=unset))


class _ExportsFile(Strict):
    exports: dict[str, ExportMapping]


@cache
def export_mappings() -> dict[str, ExportMapping]:
    """The mapping of each kind of export, in the order in which they are detected."""
    path = Path(__file__).with_name("exports.toml")
    return validated(_ExportsFile, {"exports": read_toml(path)}, str(path)).exports


@dataclass(frozen=True)
class MappedExport:
    mapping: ExportMapping
    files: list[Path]
    settings: ReadingSettings

    def notes(self) -> Iterator[pa.Table]:
        return self.batches(self.mapping.notes)

    def encounters(self) -> Sheet | None:
        if not self._has(self.mapping.encounters):
            return None
        patients = self.sheet(self.mapping.patients) if self._has(self.mapping.patients) else None
        diagnoses = self._diagnoses() if self._has(self.mapping.diagnoses) else None
        return joined_encounters(self.sheet(self.mapping.encounters), patients, diagnoses, self.settings)

    def batches(self, table: TableMapping) -> Iterator[pa.Table]:
        """Yield the rows of one of the export's tables, under our column names."""
        if not self._has(table):
            raise InputError(f"{self.files[0].parent}: has no {table.files[0].upper()} table. Export it too.")
        # The site's `columns` setting is for its own tables. An export has the names that its maker gave it.
        file_settings = ReadingSettings(encoding=self.settings.encoding, database=self.settings.database)
        for path in table.among(self.files):
            for batch in read_batches(path, table.required_columns, file_settings, "export"):
                columns = {}
                for ours, theirs in table.columns.items():
                    if present := [name for name in theirs if name in batch.column_names]:
                        columns[ours] = self._first_given(batch, present)
                yield pa.table({**columns, ROW: batch[ROW]})

    def sheet(self, table: TableMapping) -> Sheet:
        batches = list(self.batches(table))
        return Sheet.of(self.name_of(table), batches)

    def name_of(self, table: TableMapping) -> str:
        """What messages call a table: the path of its first file."""
        return str(table.among(self.files)[0])

    def _has(self, table: TableMapping) -> bool:
        return bool(table.among(self.files))

    def _first_given(self, batch: pa.Table, names: list[str]) -> pa.Array | pa.ChunkedArray:
        """For each row, the first of these columns that is not blank."""
        result = pa.repeat(pa.scalar("", pa.large_string()), len(batch))
        for name in reversed(names):
            values = batch[name]
            if name.endswith("_concept_id"):
                words = values.to_pandas().map(self.mapping.concepts).fillna("").astype("str")
                values = pa.array(words, pa.large_string())
            blank = pc.or_(pc.equal(values, ""), pc.is_in(values, _NULLS))
            result = pc.if_else(blank, result, values)
        return result

    def _diagnoses(self) -> pd.DataFrame:
        diagnoses = self.sheet(self.mapping.diagnoses).frame
        if "version" not in diagnoses:
            diagnoses = diagnoses.assign(version=self.mapping.icd_version)
        # ICD-9's E and V codes would be read as ICD-10's.
        misleading = (diagnoses["version"] == "9") & diagnoses["code"].str.match("[EV]")
        return diagnoses[~misleading]
