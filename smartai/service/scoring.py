"""Stored rows through the `Screener`."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from smartai.cohort.cohort import Cohort
from smartai.cohort.loading import apply_window
from smartai.cohort.markup import without_markup
from smartai.cohort.sheet import Sheet
from smartai.cohort.sources.encounter_table import joined_encounters
from smartai.cohort.sources.records import Record
from smartai.cohort.tables import ROW
from smartai.cohort.text_store import TextStore, blank_texts
from smartai.config import ReadingSettings, Settings
from smartai.errors import InputError
from smartai.screening import Screener
from smartai.service.evidence import Span
from smartai.service.rows import Note, Scores

WAITING_FOR_ADMISSION = "waiting for the time of admission"
_ENCOUNTER_COLUMNS = ("encounter_id", "patient_id", "admit_time", "birth_date", "age", "sex", "race", "ethnicity")


class Case(NamedTuple):
    """What one score rests on: an encounter or, for a task whose unit is the patient, all of theirs."""

    encounters: list[Record]
    notes: list[Note]


class Outcome(NamedTuple):
    """An encounter's row of the scores table, or why it has none. One with no note has neither."""

    scores: Scores | None = None
    problem: str = ""


class ModelInfo(NamedTuple):
    """What the rest of the service knows of the `Screener`, which may be in another process."""

    task: str
    labels: list[str]
    by_patient: bool
    window_hours: float | None
    fingerprint: str
    score_type: str
    synthetic: bool
    description: str

    @property
    def scores_are_risks(self) -> bool:
        return self.score_type == "calibrated"

    def unscored(self, encounter_id: str) -> Scores:
        """Return the scores table's row for an encounter that has no score."""
        scores: Scores = {"encounter_id": encounter_id, "status": "not_scored"}
        for label in self.labels:
            scores[f"{label}_score"] = None
            scores[f"{label}_flag"] = None
        scores["score_type"] = self.score_type
        if self.synthetic:
            scores["trained_on"] = "synthetic"
        return scores


def _text_array(texts: list[str]) -> pa.Array:
    return pa.array(texts, pa.large_string())


def encounter_sheet(records: Sequence[Record]) -> Sheet:
    columns = {name: _text_array([record.get(name, "") for record in records]) for name in _ENCOUNTER_COLUMNS}
    columns[ROW] = np.arange(1, len(records) + 1)
    return Sheet("The encounter", pa.table(columns).to_pandas())


def with_ages(sheet: Sheet, reading: ReadingSettings) -> Sheet:
    """Work out each age from the birth date. Where there is none, the age that was given stays."""
    frame = joined_encounters(sheet, None, None, reading).frame
    ages = frame["age"].where(frame["age"] != "", sheet.frame["age"])
    return Sheet(sheet.name, frame.assign(age=ages))


def _note_sheet(notes: Sequence[Note], text_store: TextStore) -> Sheet:
    """Put the notes' text in `text_store`. A column that is blank throughout is left out, as if from a file."""
    columns = {
        "encounter_id": _text_array([note.encounter_id for note in notes]),
        "note_id": _text_array([note.note_id for note in notes]),
    }
    for name in ("time", "replaces", "cancelled"):
        values = [getattr(note, name) for note in notes]
        if any(values):
            columns[name] = _text_array(values)
    columns[ROW] = np.arange(1, len(notes) + 1)
    texts = without_markup(pa.chunked_array([_text_array([note.text for note in notes])]))
    columns.update(text_store.append(texts))
    columns["_blank"] = blank_texts(texts)
    return Sheet("The notes", pa.table(columns).to_pandas())


def _held(case: Case, problem: str) -> dict[str, Outcome]:
    return {record["encounter_id"]: Outcome(problem=problem) for record in case.encounters}


class Scoring:
    def __init__(self, screener: Screener, reading: ReadingSettings) -> None:
        self._screener = screener
        self._reading = reading

    def describe(self) -> ModelInfo:
        """This also scores once, which compiles and loads all that the first note would wait for."""
        screener = self._screener
        screener.screen(pd.DataFrame({"text": ["Denies alcohol use."], "age": "", "sex": "", "race": ""}))
        return ModelInfo(
            task=screener.task.name,
            labels=screener.labels,
            by_patient=screener.task.unit == "patient",
            window_hours=screener.window_hours,
            fingerprint=screener.fingerprint,
            score_type=screener.score_type,
            synthetic=screener.synthetic,
            description=screener.description,
        )

    def score(self, cases: Sequence[Case]) -> dict[str, Outcome]:
        """Return the outcome for each encounter. Every case must have a note."""
        outcomes: dict[str, Outcome] = {}
        # Notes with no times are scored apart, as a table that has no column for them.
        timed = []
        untimed = []
        for case in cases:
            admissions_are_known = all(record.get("admit_time") for record in case.encounters)
            if not any(note.time for note in case.notes):
                untimed.append(case)
            elif admissions_are_known or self._screener.window_hours is None:
                timed.append(case)
            else:
                outcomes |= _held(case, WAITING_FOR_ADMISSION)
        if timed:
            outcomes |= self._score_batch(timed)
        if untimed:
            outcomes |= self._score_batch(untimed)
        return outcomes

    def evidence(self, case: Case) -> list[Span]:
        try:
            cohort = self._cohort([case])
        except InputError:
            return []
        # Note ids may be blank or shared, so rows are numbered for the way back to their text.
        cohort.notes["note_id"] = pd.Series(range(len(cohort.notes))).astype("str")
        tables: list[pa.Table] = []
        self._screener.score(cohort, tables.append)
        texts = cohort.store.read(cohort.notes["position"].to_numpy(), cohort.notes["size"].to_numpy()).to_pylist()
        spans = []
        for table in tables:
            for row in table.to_pylist():
                text = texts[int(row["note_id"])]
                spans.append(
                    Span(label=row["label"], weight=row["weight"], start=row["start"], end=row["end"], note_text=text)
                )
        return spans

    def _cohort(self, cases: Sequence[Case]) -> Cohort:
        text_store = TextStore()
        notes = _note_sheet([note for case in cases for note in case.notes], text_store)
        encounters = encounter_sheet([record for case in cases for record in case.encounters])
        calibrated_by = self._screener.calibration.by or ""
        if "age" in calibrated_by:
            encounters = with_ages(encounters, self._reading)
        return apply_window(notes, encounters, text_store, self._reading, self._screener.window_hours).latest_versions()

    def _score_batch(self, cases: Sequence[Case]) -> dict[str, Outcome]:
        try:
            cohort = self._cohort(cases)
            table = self._screener.table(cohort.encounters, self._screener.score(cohort))
        except Exception as error:
            if len(cases) > 1:
                return self._score_one_by_one(cases)
            problem = str(error) if isinstance(error, InputError) else f"Scoring failed with {type(error).__name__}."
            return _held(cases[0], problem)
        return {row["encounter_id"]: Outcome(scores=row) for row in pa.Table.from_pandas(table).to_pylist()}

    def _score_one_by_one(self, cases: Sequence[Case]) -> dict[str, Outcome]:
        """One encounter that fails must not hold up the others."""
        outcomes: dict[str, Outcome] = {}
        for case in cases:
            outcomes |= self._score_batch([case])
        return outcomes


def open_scoring(model: Path | None, settings: Settings) -> Scoring:
    """Open a trained model or, with none, the task's rules. `settings` are handed on to `Screener`."""
    screener = Screener.load(model, settings) if model else Screener.from_rules(settings.task, settings)
    if not screener.method.reads_text:
        raise InputError(f"{model}: was trained on another tool's CUIs, and a feed carries text. Train on notes.")
    return Scoring(screener, settings.reading)
