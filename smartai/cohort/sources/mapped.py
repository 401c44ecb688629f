"""Exports that are folders of tables, read through the column mappings of `exports.toml`."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from smartai.cohort.sheet import Sheet
from smartai.cohort.sources.encounter_table import joined_encounters
from smartai.cohort.tables import ROW, read_batches
from smartai.config import ReadingSettings
from smartai.errors import InputError
from smartai.support.data_files import read_toml

_NULLS = pa.array(["NULL", "\\N"], pa.large_string())


@cache
def mappings() -> dict[str, Any]:
    return read_toml(Path(__file__).with_name("exports.toml"))


def stem(path: Path) -> str:
    return path.name.partition(".")[0].lower()


@dataclass(frozen=True)
class MappedExport:
    kind: str
    files: list[Path]
    settings: ReadingSettings

    def paths(self, part: str) -> list[Path]:
        return [path for path in self.files if stem(path) in mappings()[self.kind].get(part, {}).get("files", ())]

    def _column(self, table: Any, names: list[str]) -> Any:
        concepts = mappings()[self.kind].get("concepts", {})
        result = pa.repeat(pa.scalar("", pa.large_string()), len(table))
        for name in (name for name in names[::-1] if name in table.column_names):
            values = table[name]
            if name.endswith("_concept_id"):
                values = pa.array(values.to_pandas().map(concepts).fillna("").astype("str"), pa.large_string())
            result = pc.if_else(pc.or_(pc.equal(values, ""), pc.is_in(values, _NULLS)), result, values)
        return result

    def batches(self, part: str) -> Iterator[Any]:
        mapping = mappings()[self.kind][part]
        if not self.paths(part):
            raise InputError(f"{self.files[0].parent}: has no {mapping['files'][0].upper()} table. Export it too.")
        columns = mapping["columns"]
        needs = [names[0] for names in list(columns.values())[:2]]
        for path in self.paths(part):
            for table in read_batches(path, needs, self.settings.model_copy(update={"columns": {}}), part):
                present = {ours: names for ours, names in columns.items() if set(names) & set(table.column_names)}
                yield pa.table(
                    {**{ours: self._column(table, names) for ours, names in present.items()}, ROW: table[ROW]}
                )

    def sheet(self, part: str) -> Sheet:
        tables = list(self.batches(part))
        return Sheet.of(str(self.paths(part)[0]), tables)

    def notes(self) -> Iterator[Any]:
        return self.batches("notes")

    def encounters(self) -> Sheet | None:
        if not self.paths("encounters"):
            return None
        patients = self.sheet("patients") if self.paths("patients") else None
        diagnoses = self.sheet("diagnoses").frame if self.paths("diagnoses") else None
        if diagnoses is not None:
            # ICD-9's E and V codes would be read as ICD-10's.
            ninth = diagnoses.get("version", pd.Series("9" if self.kind == "mimic3" else "", diagnoses.index)) == "9"
            diagnoses = diagnoses[~(ninth & diagnoses["code"].str.match("[EV]"))]
        return joined_encounters(self.sheet("encounters"), patients, diagnoses, self.settings)
