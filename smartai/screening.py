"""The one path from notes to scores: window, extract, encode, score, calibrate, flag."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from operator import attrgetter
from pathlib import Path
from typing import Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from smartai.bundle import Bundle
from smartai.calibration.stored import Calibration
from smartai.cohort.cohort import Cohort, NoteBatch
from smartai.cohort.given import Notes, Table, Tables
from smartai.cohort.loading import read_cohort
from smartai.cohort.sheet import Sheet
from smartai.cohort.tables import label_columns
from smartai.config import ExtractionSettings, ReadingSettings, Settings
from smartai.errors import InputError
from smartai.fairness.groups import group_of
from smartai.models.base import Result, Scorer
from smartai.models.rules.method import Rules
from smartai.models.rules.model import RuleModel
from smartai.models.tokens.model import TokenModel
from smartai.models.tokens.sequences import masked
from smartai.schema import Array, Floats
from smartai.support.digests import value_digest
from smartai.support.journal import Journal
from smartai.support.progress import log, progress
from smartai.support.threads import map_in_order
from smartai.tasks import Task, task_named

_MASKED_TOKENS_AT_ONCE = 1 << 23
LIME_NEEDS_TOKENS = "LIME needs a model over concepts or words. This method gives evidence instead."

ScoreType = Literal["rule", "uncalibrated", "partly_calibrated", "calibrated"]


def units_of(cohort: Cohort, task: Task) -> tuple[Cohort, Array]:
    """What a task scores, and each encounter's row among those."""
    if task.unit == "patient" and not cohort.pooled:
        return cohort.by_patient()
    return cohort, np.arange(len(cohort.encounters))


def in_their_own_time(cohort: Cohort, task: Task, reading: ReadingSettings) -> Cohort:
    """For a split by date, in which no row may see a note from after its own time."""
    return cohort.with_history(reading) if task.unit == "patient" else cohort


def require_form(cohort: Cohort, reads_text: bool) -> None:
    """Another tool's concepts and ours are not interchangeable."""
    name = cohort.encounters.name
    if reads_text and cohort.holds_concepts:
        raise InputError(f"{name}: the notes are CUIs, and this method needs text. Give those.")
    if not reads_text and not cohort.holds_concepts:
        raise InputError(
            f"{name}: the notes are text, and this method needs CUIs from cTAKES, as in its training. Give those."
        )


def calibration_groups(calibration: Calibration, encounters: Sheet) -> Array:
    if not calibration.by:
        return np.zeros(len(encounters))
    for by in calibration.by.split("+"):
        if by not in encounters and not (by == "race_ethnicity" and "race" in encounters):
            raise InputError(f"{encounters.name}: no column for '{by}', by which the model is calibrated. Add it.")
    return group_of(encounters, calibration.by, calibration.age_bands)


def decide(calibration: Calibration, raw: Floats, encounters: Sheet) -> tuple[Floats, Floats]:
    """Final scores and flags from raw scores, with a column for each of the calibration's labels."""
    groups = calibration_groups(calibration, encounters)
    scores = np.empty(raw.shape)
    flags = np.empty(raw.shape)
    for column, decision in enumerate(calibration.decisions.values()):
        scores[:, column], flags[:, column] = decision.apply(raw[:, column], groups)
    return scores, flags


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Screener:
    """Scores encounters. A flag asks for a confirmatory screen; it is not a diagnosis.

    Keep one for as long as you can, since opening it costs far more than scoring a note.
    """

    task: Task
    method: Scorer
    calibration: Calibration
    window_hours: float | None = None
    reading: ReadingSettings = field(default_factory=ReadingSettings)
    workers: int | None = None
    synthetic: bool = False
    method_digest: str = ""
    # A sentence that names the model and its calibration.
    description: str = ""

    @classmethod
    def load(cls, path: Path | str | Bundle, settings: Settings | None = None) -> Self:
        """Open a run or its bundle. `settings` say how the site's tables are read."""
        settings = settings or Settings()
        bundle = path if isinstance(path, Bundle) else Bundle(path)
        card = bundle.card
        if settings.window_hours not in (None, card.window_hours):
            trained = f"{card.window_hours:g} hours" if card.window_hours else "none"
            raise InputError(
                f"{bundle.folder}: the model's window is {trained}, and window_hours is {settings.window_hours:g}. "
                "Drop the setting, or train with it."
            )
        return cls(
            task=task_named(card.task),
            calibration=bundle.calibration or bundle.uncalibrated,
            method=bundle.model(settings.llm),
            window_hours=card.window_hours,
            reading=settings.reading,
            workers=settings.workers,
            synthetic=card.synthetic,
            method_digest=bundle.manifest.weights_digest,
            description=bundle.description,
        )

    @classmethod
    def of_rules(cls, task: Task, site: ExtractionSettings, keywords: bool = False) -> Self:
        """The same as `from_rules`, for texts that have no site's tables or window."""
        model = RuleModel.of_task(task, site, keywords)
        version = model.extractor.fingerprint
        return cls(
            task=task,
            method=Rules(model),
            calibration=Calibration.of_thresholds(dict.fromkeys(task.labels, model.book.threshold)),
            method_digest=version,
            description=f"The {task.name} rules, version {version[:12]}, which have no calibration.",
        )

    @classmethod
    def from_rules(cls, task: str | None = None, settings: Settings | None = None, keywords: bool = False) -> Self:
        """A task's rules, which need no training. `keywords` takes its keyword baseline, if it has one."""
        settings = settings or Settings()
        return cls.of_rules(task_named(task or settings.task), settings.extraction, keywords)._at_site(settings)

    @classmethod
    def from_llm(cls, name: str, task: str | None = None, settings: Settings | None = None) -> Self:
        """A prompted language model: a Hugging Face name, a folder, or an OpenAI-compatible server's URL."""
        from smartai.models.passages.model import PassageModel
        from smartai.models.prompted.answers import Prompted, prompted_splitter
        from smartai.models.prompted.prompts import Prompter

        settings = settings or Settings()
        chosen = task_named(task or settings.task)
        labels = label_columns(settings.labels or chosen.labels)
        prompter = Prompter.of_task(chosen, labels, settings.llm, default="guideline")
        splitter = prompted_splitter(chosen, settings.extraction, settings.llm, settings.chunk_tokens)
        model = PassageModel(labels, splitter, Prompted.open(name, prompter, settings.llm))
        # A model with no adapter writes no file, and only describes itself.
        version = value_digest([name, model.extractor.fingerprint, model.save(Path()), settings.llm.reasons])
        screener = cls(
            task=chosen,
            method=model,
            calibration=Calibration.of_thresholds(dict.fromkeys(labels, 0.5)),
            method_digest=version,
            description=f"A prompted language model, version {version[:12]}, with no calibration.",
        )
        return screener._at_site(settings)

    def _at_site(self, settings: Settings) -> Self:
        window_hours = settings.window_hours or self.task.window_hours
        return replace(self, window_hours=window_hours, reading=settings.reading, workers=settings.workers)

    def for_tables(self, tables: Tables) -> Self:
        """One that reads these tables as they must be read."""
        return replace(self, reading=tables.reading)

    def __repr__(self) -> str:
        return f"<Screener for {', '.join(self.labels)}. {self.description}>"

    @cached_property
    def labels(self) -> list[str]:
        return list(self.calibration.decisions)

    @cached_property
    def fingerprint(self) -> str:
        """Of all that decides a flag."""
        return value_digest([self.method_digest, self.calibration.to_json(), self.window_hours])

    @property
    def model(self) -> TokenModel:
        """The trained model over tokens, for what works token by token."""
        if not isinstance(self.method, TokenModel):
            raise InputError(LIME_NEEDS_TOKENS)
        return self.method

    @property
    def score_type(self) -> ScoreType:
        if isinstance(self.method, Rules):
            return "rule"
        calibrated = [decision.calibrator is not None for decision in self.calibration.decisions.values()]
        if all(calibrated):
            return "calibrated"
        return "partly_calibrated" if any(calibrated) else "uncalibrated"

    def screen(self, notes: Notes, encounters: Table | None = None) -> pd.DataFrame:
        """The scores table, with one row for every encounter."""
        tables = Tables.given(notes, encounters, self.reading)
        cohort = self.read(tables.notes, tables.encounters)
        return tables.with_given_ids_and_index(self.table(cohort.encounters, self.score(cohort)))

    def evidence(self, notes: Notes, encounters: Table | None = None) -> pd.DataFrame:
        """The evidence table: the words behind the scores."""
        tables = Tables.given(notes, encounters, self.reading)
        parts: list[pa.Table] = []
        self.score(self.read(tables.notes, tables.encounters), parts.append)
        return tables.with_given_ids(pa.concat_tables(parts).to_pandas())

    def read(
        self, notes: Notes, encounters: Table | None = None, labels: Sequence[str] = (), every_version: bool = False
    ) -> Cohort:
        """Read both tables under this screener's window. `labels` are label columns that will be needed."""
        tables = Tables.given(notes, encounters, self.reading)
        cohort = read_cohort(
            tables.notes,
            tables.encounters,
            self.reading,
            self.window_hours,
            note_labels=self.task.note_labels(labels),
            every_version=every_version,
            text=self.method.reads_text,
        )
        require_form(cohort, self.method.reads_text)
        if not every_version:
            cohort.log_summary()
        return cohort

    @cached_property
    def _lowest_cutoffs(self) -> Floats:
        """For each label, the lowest raw score that is flagged in any group."""
        decisions = self.calibration.decisions.values()
        return np.array([decision.cutoffs(np.array(["", *decision.groups])).min() for decision in decisions])

    def _results(self, units: Cohort, evidence: bool, cutoffs: Floats, journal: Journal | None) -> Iterator[Result]:
        def scored(batches: Iterable[NoteBatch]) -> Iterator[Result]:
            for prepared in map_in_order(partial(self.method.prepare, evidence=evidence), batches, self.workers):
                yield prepared.finish(cutoffs)

        if journal is None:
            return scored(units.batches())
        stored = journal.resume(units.batches(), attrgetter("digest"), lambda rest: map(Result.to_tables, scored(rest)))
        return map(Result.from_tables, stored)

    def score(
        self,
        cohort: Cohort,
        on_evidence: Callable[[pa.Table], object] | None = None,
        journal: Journal | None = None,
        unflagged_too: bool = False,
    ) -> Result:
        """Raw scores, NaN for an encounter with no text. Evidence is handed to `on_evidence` batch by batch."""
        units, unit_of = units_of(cohort, self.task)
        cutoffs = np.zeros(len(self.labels)) if unflagged_too else self._lowest_cutoffs
        parts = []
        with progress("Scoring", len(units.encounters)) as advance:
            for result in self._results(units, on_evidence is not None, cutoffs, journal):
                if on_evidence:
                    on_evidence(result.evidence)
                parts.append(replace(result, evidence=None))
                advance(len(result.scores))
        truncated = sum(part.truncated for part in parts)
        if truncated:
            log.warning(f"{truncated:,} encounters were cut at the model's limit of tokens.")
        has_text = units.note_counts > 0
        raw = np.where(has_text[:, None], np.concatenate([part.scores for part in parts]), np.nan)
        columns = {}
        for name in parts[0].columns:
            values = np.concatenate([part.columns[name] for part in parts])
            columns[name] = np.where(has_text, values, "")[unit_of]
        return Result(raw[unit_of], columns, truncated=truncated)

    def raw_scores(self, cohort: Cohort) -> Floats:
        return self.score(cohort).scores

    def masked_scores(self, ids: Array, feature: Array, masks: Array) -> Floats:
        """One encounter's raw scores under each mask. Token `i` stays where `mask[feature[i]]` is true."""
        step = max(1, _MASKED_TOKENS_AT_ONCE // len(ids))
        blocks = (masks[start : start + step] for start in range(0, len(masks), step))
        return np.concatenate([self.model.scores(masked(ids, feature, block)) for block in blocks])

    def table(self, encounters: Sheet, result: Result) -> pd.DataFrame:
        """The scores table."""
        scores, flags = decide(self.calibration, result.scores, encounters)
        columns = {
            "encounter_id": encounters.frame["encounter_id"],
            "status": np.where(np.isnan(result.scores).all(axis=1), "not_scored", "scored"),
        }
        for column, label in enumerate(self.labels):
            columns[f"{label}_score"] = scores[:, column]
            columns[f"{label}_flag"] = pd.array(flags[:, column], "Int8")
        columns |= result.columns
        columns["score_type"] = self.score_type
        if self.synthetic:
            columns["trained_on"] = "synthetic"
        return pd.DataFrame(columns)
