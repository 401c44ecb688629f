"""The one path from notes to scores: window, extract, encode, score, calibrate, flag."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from smartai.bundle import Bundle, Calibration
from smartai.calibration.decision import Decision
from smartai.cohort.cohort import Cohort, NoteBatch
from smartai.cohort.loading import read_cohort
from smartai.cohort.sheet import Sheet
from smartai.cohort.tables import Source, column_key
from smartai.config import Settings, TrainSettings
from smartai.errors import InputError
from smartai.fairness.groups import group_of
from smartai.models.base import Method, Result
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


def units_of(cohort: Cohort, task: Task) -> tuple[Cohort, Array]:
    """What a task scores, and each encounter's row among those."""
    if task.unit == "patient" and not cohort.pooled:
        return cohort.by_patient()
    return cohort, np.arange(len(cohort.encounters))


def in_their_own_time(cohort: Cohort, task: Task, settings: Settings) -> Cohort:
    """For a split by date, in which no row may see a note from after its own time."""
    return cohort.with_history(settings) if task.unit == "patient" else cohort


def require_form(cohort: Cohort, reads_text: bool) -> None:
    """Another tool's concepts and ours are not interchangeable."""
    if cohort.holds_concepts == reads_text:
        given, needed = ("CUIs", "text") if reads_text else ("text", "CUIs from cTAKES, as in its training")
        raise InputError(
            f"{cohort.encounters.name}: the notes are {given}, and this method needs {needed}. Give those."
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
    results = [decision.apply(raw[:, i], groups) for i, decision in enumerate(calibration.decisions.values())]
    return np.column_stack([scores for scores, _ in results]), np.column_stack([flags for _, flags in results])


class Screener:
    """Scores encounters. A flag asks for a confirmatory screen; it is not a diagnosis."""

    def __init__(
        self,
        task: Task,
        method: Method,
        calibration: Calibration,
        window_hours: float | None,
        settings: Settings,
        synthetic: bool = False,
        method_digest: str = "",
        description: str = "",
    ) -> None:
        self.description = description
        self.fingerprint = value_digest([method_digest, calibration.to_json(), window_hours])
        self.task, self.method, self.calibration = task, method, calibration
        self.window_hours, self.settings, self.synthetic = window_hours, settings, synthetic
        self.labels = list(calibration.decisions)

    @classmethod
    def load(cls, path: Path | str | Bundle, settings: Settings | None = None) -> "Screener":
        """Open a run or its bundle. `settings` say how the site's tables are read."""
        bundle, settings = path if isinstance(path, Bundle) else Bundle(path), settings or Settings()
        card = bundle.card
        if settings.window_hours not in (None, card.window_hours):
            trained = f"{card.window_hours:g} hours" if card.window_hours else "none"
            raise InputError(
                f"{bundle.folder}: the model's window is {trained}, and window_hours is {settings.window_hours:g}. "
                "Drop the setting, or train with it."
            )
        calibration = bundle.calibration or bundle.uncalibrated
        return cls(
            task_named(card.task),
            bundle.method(settings.llm),
            calibration,
            card.window_hours,
            settings,
            card.synthetic,
            bundle.manifest.weights_digest,
            bundle.description,
        )

    @classmethod
    def from_rules(
        cls, task: str | None = None, settings: Settings | None = None, keywords: bool = False
    ) -> "Screener":
        """A task's rules, which need no training. `keywords` is the stigma paper's baseline."""
        settings = settings or Settings()
        chosen = task_named(task or settings.task)
        model = RuleModel.of_task(chosen, settings, keywords)
        calibration = Calibration(dict.fromkeys(chosen.labels, Decision(None, model.threshold)))
        return cls(
            chosen,
            Rules(model),
            calibration,
            (settings.window_hours or chosen.window_hours),
            settings,
            False,
            model.extractor.fingerprint,
            f"The {chosen.name} rules, version {model.extractor.fingerprint[:12]}, which have no calibration.",
        )

    @classmethod
    def from_llm(cls, name: str, task: str | None = None, settings: Settings | None = None) -> "Screener":
        """A prompted language model: a Hugging Face name, a folder, or an OpenAI-compatible server's URL."""
        from smartai.models.prompted.answers import prompted_model

        # Nothing is trained here, so a site's cleaning of posts must not take the negation out of its notes.
        settings = (settings or Settings()).model_copy(update={"train": TrainSettings()})
        chosen = task_named(task or settings.task)
        labels = list(dict.fromkeys(map(column_key, settings.labels))) or list(chosen.labels)
        model = prompted_model(name, chosen, labels, settings)
        calibration = Calibration(dict.fromkeys(labels, Decision(None, 0.5)))
        digest = value_digest([name, model.extractor.fingerprint, model.save(Path()), settings.llm.reasons])
        description = f"A prompted language model, version {digest[:12]}, with no calibration."
        return cls(
            chosen,
            model,
            calibration,
            (settings.window_hours or chosen.window_hours),
            settings,
            False,
            digest,
            description,
        )

    @property
    def model(self) -> TokenModel:
        """The trained model over tokens, for what works token by token."""
        if not isinstance(self.method, TokenModel):
            raise InputError("LIME needs a model over concepts or words. This method gives evidence instead.")
        return self.method

    @property
    def score_type(self) -> str:
        if isinstance(self.method, Rules):
            return "rule"
        calibrated = [decision.calibrator is not None for decision in self.calibration.decisions.values()]
        return "calibrated" if all(calibrated) else "partly_calibrated" if any(calibrated) else "uncalibrated"

    def read(
        self,
        notes: Source,
        encounters: Source | None = None,
        labels: Sequence[str] = (),
        every_version: bool = False,
    ) -> Cohort:
        """Read both tables under this screener's window. `labels` are label columns that will be needed."""
        cohort = read_cohort(
            notes,
            encounters,
            self.settings,
            self.window_hours,
            note_labels=self.task.note_labels(labels),
            every_version=every_version,
            text=self.method.reads_text,
        )
        require_form(cohort, self.method.reads_text)
        for line in () if every_version else cohort.summary():
            log.info(line)
        return cohort

    @cached_property
    def _lowest_cutoffs(self) -> Floats:
        return np.array([d.cutoffs(np.array(["", *d.groups])).min() for d in self.calibration.decisions.values()])

    def _results(self, batches: Iterable[NoteBatch], evidence: bool, cutoffs: Floats) -> Iterator[Result]:
        prepare = partial(self.method.prepare, evidence=evidence)
        return (self.method.finish(p, cutoffs) for p in map_in_order(prepare, batches, self.settings.workers))

    def score(
        self,
        cohort: Cohort,
        on_evidence: Callable[[Any], object] | None = None,
        journal: Journal | None = None,
        unflagged_too: bool = False,
    ) -> Result:
        """Raw scores, NaN for an encounter with no text. Evidence is handed over batch by batch, as Arrow tables."""
        (units, owner), evidence, parts = units_of(cohort, self.task), on_evidence is not None, []
        cutoffs = np.zeros(len(self.labels)) if unflagged_too else self._lowest_cutoffs
        if journal:
            stored = journal.through(
                units.batches(),
                attrgetter("digest"),
                lambda rest: map(Result.tables, self._results(rest, evidence, cutoffs)),
            )
            results: Iterator[Result] = map(Result.of_tables, stored)
        else:
            results = self._results(units.batches(), evidence, cutoffs)
        with progress("Scoring", len(units.encounters)) as advance:
            for result in results:
                if on_evidence:
                    on_evidence(result.evidence)
                parts.append(result._replace(evidence=None))
                advance(len(result.scores))
        if truncated := sum(part.truncated for part in parts):
            log.warning(f"{truncated:,} encounters were cut at the model's limit of tokens.")
        has_text = units.note_counts > 0
        raw = np.where(has_text[:, None], np.concatenate([part.scores for part in parts]), np.nan)
        columns = {
            name: np.where(has_text, np.concatenate([part.columns[name] for part in parts]), "")[owner]
            for name in parts[0].columns
        }
        return Result(raw[owner], columns, truncated=truncated)

    def raw_scores(self, cohort: Cohort) -> Floats:
        return self.score(cohort).scores

    def masked_scores(self, ids: Array, feature: Array, masks: Array) -> Floats:
        """One encounter's raw scores under each mask. Token `i` stays where `mask[feature[i]]` is true."""
        step = max(1, _MASKED_TOKENS_AT_ONCE // len(ids))
        blocks = (masks[start : start + step] for start in range(0, len(masks), step))
        return np.concatenate([self.model.scores(masked(ids, feature, block)) for block in blocks])

    def table(self, encounters: Sheet, result: Result) -> pd.DataFrame:
        """The scores table."""
        raw = result.scores
        scores, flags = decide(self.calibration, raw, encounters)
        columns = {
            "encounter_id": encounters.frame["encounter_id"],
            "status": np.where(np.isnan(raw).all(axis=1), "not_scored", "scored"),
        }
        for i, label in enumerate(self.labels):
            columns |= {f"{label}_score": scores[:, i], f"{label}_flag": pd.array(flags[:, i], "Int8")}
        columns |= {**result.columns, "score_type": self.score_type}
        if self.synthetic:
            columns["trained_on"] = "synthetic"
        return pd.DataFrame(columns)

    def screen(self, notes: Source, encounters: Source | None = None) -> pd.DataFrame:
        """One row for every encounter. Each table is a DataFrame or a path."""
        cohort = self.read(notes, encounters)
        return self.table(cohort.encounters, self.score(cohort))

    def evidence(self, notes: Source, encounters: Source | None = None) -> pd.DataFrame:
        """The spans behind the scores."""
        tables: list[Any] = []
        self.score(self.read(notes, encounters), tables.append)
        return pa.concat_tables(tables).to_pandas()
