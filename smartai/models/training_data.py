"""What a method is given to learn from."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from smartai.cohort.cohort import Cohort
from smartai.concept_extraction.extractor import Extractor
from smartai.config import ExtractionSettings, TokenSettings
from smartai.errors import InputError
from smartai.models.rules.model import RuleModel
from smartai.models.screening_scores import warn_of_leaks
from smartai.models.tokens.encoding import encode, notes_digest
from smartai.models.tokens.features import GIVEN_CUIS, Featurizer
from smartai.models.tokens.model import Predictor, TokenModel
from smartai.models.tokens.partial_charts import lengths_of_partial_charts, no_partial_charts
from smartai.models.tokens.sequences import Sequences
from smartai.models.tokens.sharing import patients_sharing, shared_tokens
from smartai.schema import Array, Floats
from smartai.support.digests import array_digest, value_digest
from smartai.support.progress import log
from smartai.tasks import Task


@dataclass(frozen=True)
class Split:
    """A split's encounters that have text and a label. Each array has a row for each of them."""

    # Their rows in the encounters table.
    rows: Array
    # A column for each label, holding 1, 0, or NaN for unknown.
    truth: Floats
    # The same for groups of ICD codes. It has no columns unless `--aux` was given.
    auxiliary: Floats
    # Sampling weights, for measuring. They are 1 unless the labels come from a chart review.
    weights: Floats
    patients: Array


@dataclass(frozen=True)
class TokenData:
    """The encounters as tokens. `sequences.take(split.rows)` gives a split's, as positions in `names`."""

    names: list[str]
    sequences: Sequences
    # For each encounter, its length each time that a live service would score it before the last.
    partial_lengths: Sequences
    truncated: int
    leaking_notes: int


@dataclass(frozen=True)
class TrainingData:
    """A method learns from `training` and chooses by `selection`. It never sees the validation split's labels."""

    task: Task
    labels: list[str]
    training: Split
    selection: Split
    # What is scored, and each encounter's row there. They are the encounters, or the patients if the task says so.
    units: Cohort
    unit_of: Array
    site: ExtractionSettings
    tokenizing: TokenSettings
    # The model that `--init` names, and the digest of its weights.
    start: TokenModel | None
    start_digest: str | None
    # A private folder for checkpoints and other files that may hold patient data.
    cache: Path
    workers: int | None

    @cached_property
    def featurizer(self) -> Featurizer:
        if self.start:
            return self.start.featurizer
        chosen = self.tokenizing
        if chosen.features == "rules":
            return Featurizer(RuleModel.of_task(self.task, self.site).extractor, chosen.features)
        kind = GIVEN_CUIS if self.units.holds_concepts else chosen.features
        return Featurizer(Extractor.from_settings(self.site), kind, chosen.assertion_in_token, chosen.clean_posts)

    @cached_property
    def tokens(self) -> TokenData:
        """Only tokens that several training patients share are kept, so that a bundle can name no one."""
        encoded = encode(self.units, self.featurizer, self.cache, self.workers)
        warn_of_leaks(encoded.leaking_notes)
        training_units = self.unit_of[self.training.rows]
        sharing = patients_sharing(encoded.sequences, training_units, self.training.patients, len(encoded.names))
        names = shared_tokens(encoded.names, sharing, self.tokenizing.min_patients)
        if self.start:
            names = list(dict.fromkeys([*self.start.tokens, *names]))
        if not names:
            if "words" in self.tokenizing.features:
                remedy = "Give more notes, or lower min_patients."
            else:
                remedy = "Try --features words."
            raise InputError(f"{self.units.encounters.name}: the training notes share no concepts or words. {remedy}")
        position = {name: number for number, name in enumerate(names)}
        codes = np.array([position.get(name, -1) for name in encoded.names])

        limit = self.tokenizing.max_tokens
        truncated = int((encoded.sequences.lengths > (limit or np.inf)).sum())
        if truncated:
            log.warning(f"{truncated:,} encounters are cut at {limit:,} tokens.")
        partial_lengths = no_partial_charts(len(self.unit_of))
        if self.tokenizing.partial_charts and self.units.ends_a_partial_chart.any():
            partial_lengths = lengths_of_partial_charts(self.units, encoded, codes).take(self.unit_of)
        return TokenData(
            names=names,
            sequences=encoded.sequences.take(self.unit_of, codes, limit),
            partial_lengths=partial_lengths,
            truncated=truncated,
            leaking_notes=encoded.leaking_notes,
        )

    def token_model(self, predictor: Predictor) -> TokenModel:
        """A whole model, from the part that was fitted to `tokens`."""
        return TokenModel(self.labels, self.featurizer, self.tokens.names, self.tokenizing.max_tokens, predictor)

    @cached_property
    def digest(self) -> str:
        """Of all of this, so that a killed job resumes only on the same data."""
        splits = [
            array_digest(split.rows, split.truth, split.auxiliary, split.weights, self.unit_of[split.rows])
            for split in (self.training, self.selection)
        ]
        notes = notes_digest(self.units, self.featurizer)
        return value_digest([self.task.name, self.labels, notes, splits, self.start_digest])
