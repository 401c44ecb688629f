"""Everything that training needs, read, checked and split once."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from smartai.bundle import Bundle, Calibration
from smartai.calibration.decision import Decision
from smartai.cohort.cohort import Cohort
from smartai.cohort.icd import code_groups, coded
from smartai.cohort.labels import has_label, patient_keys, read_labels, read_weights
from smartai.cohort.loading import read_cohort
from smartai.cohort.tables import column_key
from smartai.concept_extraction.extractor import Extractor
from smartai.config import ESTIMATORS, NETWORKS, Settings, TrainSettings
from smartai.errors import InputError
from smartai.models.rules.model import RuleModel
from smartai.models.tokens.encoding import encode, lengths_of_partial_charts, shared_tokens
from smartai.models.tokens.features import GIVEN_CUIS, Featurizer
from smartai.models.tokens.model import TokenModel
from smartai.models.tokens.sequences import Sequences
from smartai.schema import Array, Floats
from smartai.screening import Screener, in_their_own_time, require_form, units_of
from smartai.support.digests import array_digest, value_digest
from smartai.support.progress import log
from smartai.tasks import Task, task_named
from smartai.training.applicability import inherited
from smartai.training.splits import SELECTION, TRAINING, VALIDATION, after_earlier_run, split_encounters
from smartai.validation.overlap import with_identities
from smartai.validation.runs import Run

if TYPE_CHECKING:
    from smartai.bundle import Trained

CACHE = ".smartai-cache"
DEFAULT_BASES = {
    "encoder": "thomas-sounack/BioClinical-ModernBERT-base",
    "setfit": "sentence-transformers/all-mpnet-base-v2",
    "llm": "Qwen/Qwen2.5-7B-Instruct",
    "prompt": "Qwen/Qwen2.5-7B-Instruct",
}


@dataclass(frozen=True)
class Data:
    """Rows of the cohort as a model sees them. `partial_lengths` has each row's length as each of its notes arrives."""

    sequences: Sequences
    partial_lengths: Sequences
    tokens: list[str]
    truncated: int
    leaking_notes: int
    digest: str

    @property
    def facts(self) -> dict[str, Any]:
        return {"tokens": len(self.tokens), "truncated": self.truncated, "leaking_notes": self.leaking_notes}


class Fit(NamedTuple):
    """A model, facts about its training and, where it has them, each label's weight for each token."""

    model: "Trained"
    facts: dict[str, Any]
    weights: dict[str, Floats] = {}


def base_model(train: TrainSettings) -> str:
    if not train.base:
        log.warning(f"No --base was named, so {DEFAULT_BASES[train.arch]} is used, from Hugging Face.")
    return train.base or DEFAULT_BASES[train.arch]


def warn_of_leaks(notes: int) -> None:
    if notes:
        log.warning(
            f"{notes:,} notes hold an AUDIT or DAST score, so the label has leaked into the text. "
            "Those words are kept from the model, now and when it screens."
        )


@dataclass(frozen=True)
class Job:
    settings: Settings
    task: Task
    labels: list[str]
    cohort: Cohort
    truth: Floats
    auxiliary: Floats
    split: Array
    patients_in_both: int
    window_hours: float | None
    cache: Path
    earlier: Run | None

    @property
    def start(self) -> Bundle | None:
        """The model to fine-tune."""
        return self.earlier.bundle if self.earlier else None

    @cached_property
    def weights(self) -> Floats:
        return read_weights(self.cohort.encounters)

    @cached_property
    def units(self) -> tuple[Cohort, Array]:
        if self.settings.train.validate_from:
            return units_of(in_their_own_time(self.cohort, self.task, self.settings), self.task)
        return units_of(self.cohort, self.task)

    @cached_property
    def has_text(self) -> Array:
        units, owner = self.units
        return np.asarray(units.note_counts[owner] > 0)

    def rows(self, split: str) -> Array:
        """A split's rows with text and a label, by id, so that the order of the files changes nothing."""
        rows = np.flatnonzero((self.split == split) & self.has_text & ~np.isnan(self.truth).all(axis=1))
        return np.asarray(rows[self.cohort.ids.iloc[rows].argsort().to_numpy()])

    @cached_property
    def featurizer(self) -> Featurizer:
        if self.start:
            return self.start.model.featurizer
        train = self.settings.train
        if train.features == "rules":
            return Featurizer(RuleModel.of_task(self.task, self.settings).extractor, train.features)
        kind = GIVEN_CUIS if self.cohort.holds_concepts else train.features
        return Featurizer(Extractor.from_settings(self.settings), kind, train.assertion_in_token, train.clean_posts)

    @cached_property
    def data(self) -> Data:
        """The vocabulary comes from training rows only."""
        train, (units, owner) = self.settings.train, self.units
        encoded = encode(units, self.featurizer, self.cache, self.settings.workers)
        warn_of_leaks(encoded.leaking_notes)
        rows = self.rows(TRAINING)
        tokens = shared_tokens(encoded, owner[rows], patient_keys(self.cohort.encounters)[rows], train.min_patients)
        if self.start:
            tokens = list(dict.fromkeys([*self.start.model.tokens, *tokens]))
        if not tokens:
            raise InputError(f"{self.settings.notes}: the training notes share no concepts. Try --features words.")
        index = {token: number for number, token in enumerate(tokens)}
        codes = np.array([index.get(name, -1) for name in encoded.names])
        truncated = int((encoded.sequences.lengths > (train.max_tokens or np.inf)).sum())
        if truncated:
            log.warning(f"{truncated:,} encounters are cut at {train.max_tokens:,} tokens.")
        targets = array_digest(self.truth, self.auxiliary, self.weights, rows, self.rows(SELECTION))
        digest = value_digest([encoded.digest, targets, tokens, self.start and self.start.manifest.weights_digest])
        partial_lengths = Sequences(np.zeros(0, np.int32), np.zeros(len(owner) + 1, np.int64))
        if train.partial_charts and units.ends_a_partial_chart.any():
            partial_lengths = lengths_of_partial_charts(units, encoded, codes).take(owner)
        return Data(
            encoded.sequences.take(owner, codes, train.max_tokens),
            partial_lengths,
            tokens,
            truncated,
            encoded.leaking_notes,
            digest,
        )

    def raw_scores(self, model: "Trained", rows: Array) -> Floats:
        if isinstance(model, TokenModel):
            return np.where(self.has_text[rows, None], model.scores(self.data.sequences.take(rows)), np.nan)
        (units, owner), undecided = self.units, Calibration(dict.fromkeys(self.labels, Decision(None, 0.5)))
        distinct, position = np.unique(owner[rows], return_inverse=True)
        return Screener(self.task, model, undecided, None, self.settings).raw_scores(units.take(distinct))[position]


def require_cases(job: Job) -> None:
    name = job.cohort.encounters.name
    for i, label in enumerate(job.labels):
        for value, kind in ((1, "cases"), (0, "non-cases")):
            total = int((job.truth[job.has_text, i] == value).sum())
            if not total:
                raise InputError(f"{name}, label '{label}': has no {kind}. Leave it out with --labels, or add some.")
            for split in (TRAINING, SELECTION):
                if not (job.truth[job.rows(split), i] == value).any():
                    raise InputError(
                        f"{name}, label '{label}': none of its {total} {kind} is in the {split} split. "
                        "Leave it out with --labels, or add more."
                    )


def prepare_job(settings: Settings, out: Path) -> Job:
    if settings.notes is None:
        raise InputError("No notes to train on. Give --notes, or set `notes` in smartai.toml.")
    earlier = Run(settings.train.init) if settings.train.init else None
    start = earlier.bundle if earlier else None
    if start:
        settings = settings.model_copy(update={"train": inherited(settings.train, start)})
    task = task_named(start.card.task if start and "task" not in settings.model_fields_set else settings.task)
    chosen = list(dict.fromkeys(map(column_key, settings.labels)))
    labels = chosen or (start.card.labels if start else list(task.labels))
    window = settings.window_hours or (
        start.card.window_hours if start else (settings.window_hours or task.window_hours)
    )
    needs_text = settings.train.features != "cuis" or settings.train.arch not in (*NETWORKS, *ESTIMATORS)
    reads_text = start.model.reads_text if start else needs_text
    cohort = read_cohort(
        settings.notes, settings.encounters, settings, window, note_labels=task.note_labels(labels), text=reads_text
    )
    require_form(cohort, reads_text if start or needs_text else not cohort.holds_concepts)
    if not chosen and task.labels_are_optional:
        labels = [label for label in labels if has_label(cohort.encounters, label)] or labels
    truth = read_labels(cohort.encounters, labels, settings.weak_labels == "icd")
    auxiliary = coded(cohort.encounters, code_groups("auxiliary")) if settings.train.aux else truth[:, :0]
    split, overlap = split_encounters(cohort.encounters, truth, settings)
    if earlier:
        seen = earlier.overlap(with_identities(cohort, labels, truth))
        split = after_earlier_run(split, seen, patient_keys(cohort.encounters), settings.train)
    job = Job(settings, task, labels, cohort, truth, auxiliary, split, overlap, window, out.parent / CACHE, earlier)
    require_cases(job)
    sizes = ", ".join(f"{len(job.rows(name)):,} {name}" for name in (TRAINING, SELECTION, VALIDATION))
    lines = [
        *cohort.summary(),
        f"Labelled encounters: {sizes}; {np.isnan(truth).all(axis=1).sum():,} have no label.",
    ]
    lines += [f"{overlap:,} validation patients also have an encounter before the date."] * bool(overlap)
    for line in lines:
        log.info(line)
    if "patient_id" not in cohort.encounters:
        log.warning(
            "There is no patient_id column, so each encounter is taken as another patient, in the split and in "
            "counting who shares a word. Add it if anyone has several."
        )
    return job
