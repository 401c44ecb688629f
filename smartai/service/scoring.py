"""Stored rows through the `Screener`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from smartai.cohort.cohort import Cohort
from smartai.cohort.loading import windowed
from smartai.cohort.markup import without_markup
from smartai.cohort.sheet import Sheet
from smartai.cohort.sources.encounter_table import joined_encounters
from smartai.cohort.tables import ROW
from smartai.cohort.text_store import TextStore, blank_texts
from smartai.config import Settings
from smartai.errors import InputError
from smartai.screening import Screener

WAITING_FOR_ADMISSION = "waiting for the time of admission"
_FACTS = ("encounter_id", "patient_id", "admit_time", "birth_date", "age", "sex", "race", "ethnicity")


class Case(NamedTuple):
    """What one score rests on: an encounter or, for a task whose unit is the patient, all of theirs."""

    encounters: list[dict[str, Any]]
    notes: list[dict[str, Any]]


class Description(NamedTuple):
    task: str
    labels: list[str]
    by_patient: bool
    window_hours: float | None
    fingerprint: str
    score_type: str
    synthetic: bool
    sentence: str


def _text_table(records: Sequence[dict[str, Any]], names: Sequence[str], **more: Any) -> Any:
    columns = {name: pa.array([record.get(name, "") for record in records], pa.large_string()) for name in names}
    return pa.table({**columns, ROW: np.arange(1, len(records) + 1), **more}).to_pandas()


def encounter_sheet(records: Sequence[dict[str, Any]], settings: Settings, ages: bool = True) -> Sheet:
    sheet = Sheet("The encounter", _text_table(records, _FACTS))
    if not ages:
        return sheet
    born = joined_encounters(sheet, None, None, settings).frame
    return Sheet(sheet.name, born.assign(age=born["age"].where(born["age"] != "", sheet.frame["age"])))


class Scoring:
    def __init__(self, model: Path | None, settings: Settings) -> None:
        settings = settings.model_copy(update={"workers": 1})
        self._screener = Screener.load(model, settings) if model else Screener.from_rules(settings.task, settings)
        if not self._screener.method.reads_text:
            raise InputError(f"{model}: was trained on another tool's CUIs, and a feed carries text. Train on notes.")

    def describe(self) -> Description:
        """Scoring once also compiles and loads all that the first note would wait for."""
        s = self._screener
        s.screen(pd.DataFrame({"text": ["Denies alcohol use."], "age": "", "sex": "", "race": ""}))
        return Description(
            s.task.name,
            s.labels,
            s.task.unit == "patient",
            s.window_hours,
            s.fingerprint,
            s.score_type,
            s.synthetic,
            s.description,
        )

    def _cohort(self, cases: Sequence[Case]) -> Cohort:
        screener, store = self._screener, TextStore()
        notes = [note for case in cases for note in case.notes]
        texts = without_markup(pa.chunked_array([pa.array([note["text"] for note in notes], pa.large_string())]))
        names = [
            "encounter_id",
            "note_id",
            *(name for name in ("time", "replaces", "cancelled") if any(n[name] for n in notes)),
        ]
        sheet = Sheet("The notes", _text_table(notes, names, **store.append(texts), _blank=blank_texts(texts)))
        records = [record for case in cases for record in case.encounters]
        table = encounter_sheet(records, screener.settings, "age" in (screener.calibration.by or ""))
        return windowed(sheet, table, store, screener.settings, screener.window_hours).latest_versions()

    def _scored(self, cases: Sequence[Case]) -> dict[str, dict[str, Any] | str]:
        try:
            cohort = self._cohort(cases)
            table = self._screener.table(cohort.encounters, self._screener.score(cohort))
        except Exception as error:
            # One encounter must not hold up the others.
            if len(cases) > 1:
                return {name: result for case in cases for name, result in self._scored([case]).items()}
            problem = str(error) if isinstance(error, InputError) else f"Scoring failed with {type(error).__name__}."
            return {record["encounter_id"]: problem for record in cases[0].encounters}
        return {row["encounter_id"]: row for row in pa.Table.from_pandas(table).to_pylist()}

    def score(self, cases: Sequence[Case]) -> dict[str, dict[str, Any] | str]:
        """For each encounter, its row of the scores table, or why it has none. Each case has a note."""
        results: dict[str, dict[str, Any] | str] = {}
        timed, untimed = list[Case](), list[Case]()
        for case in cases:
            if not any(note["time"] for note in case.notes):
                untimed.append(case)
            elif self._screener.window_hours is None or all(e.get("admit_time") for e in case.encounters):
                timed.append(case)
            else:
                results |= {record["encounter_id"]: WAITING_FOR_ADMISSION for record in case.encounters}
        for group in filter(None, (timed, untimed)):
            results |= self._scored(group)
        return results

    def evidence(self, case: Case) -> list[dict[str, Any]]:
        """The evidence table's rows, each with the text of its note as it was scored."""
        try:
            cohort = self._cohort([case])
        except InputError:
            return []
        # Note ids may be blank or shared, so rows are numbered for the way back to their text.
        cohort.notes["note_id"] = pd.Series(range(len(cohort.notes))).astype("str")
        tables: list[Any] = []
        self._screener.score(cohort, tables.append)
        texts = cohort.store.read(cohort.notes["position"].to_numpy(), cohort.notes["size"].to_numpy()).to_pylist()
        return [row | {"note": texts[int(row["note_id"])]} for table in tables for row in table.to_pylist()]
