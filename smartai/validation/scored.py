"""A labelled cohort with scores that are fit to report on: none comes from a fit that saw its row."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from smartai.calibration.decision import Sample
from smartai.cohort.cohort import Cohort
from smartai.cohort.labels import has_label, patient_keys, read_labels, read_weights
from smartai.cohort.sheet import Sheet
from smartai.config import Settings, ThresholdPolicy
from smartai.errors import InputError
from smartai.metrics.resampling import Bootstrap
from smartai.schema import Array, Floats

ANY = "any"
OUTCOME = ("scores", "flags", "cutoffs")


@dataclass(frozen=True)
class Scored:
    """One column for each label; NaN is unknown or not scored.

    `raw` ranks. `scores` are what `flags` come from, and are probabilities unless `probabilities` is false.
    `cutoffs` are the raw scores from which each row is flagged.
    """

    name: str
    encounters: Sheet
    labels: list[str]
    truth: Floats
    raw: Floats
    scores: Floats
    flags: Floats
    cutoffs: Floats
    settings: Settings
    thresholds: dict[str, float] = field(default_factory=dict)
    policies: dict[str, ThresholdPolicy] = field(default_factory=dict)
    probabilities: bool = True
    calibrated: tuple[str, ...] = ()
    notices: tuple[str, ...] = ()
    cohort: Cohort | None = None

    @cached_property
    def weights(self) -> Floats:
        return read_weights(self.encounters)

    @cached_property
    def patients(self) -> Array:
        return patient_keys(self.encounters)

    @cached_property
    def bootstrap(self) -> Bootstrap:
        strata = self.encounters.text("stratum").to_numpy() if "stratum" in self.encounters else None
        return Bootstrap(self.patients, strata, self.settings.bootstrap)

    @property
    def screened(self) -> Array:
        """Rows with at least one known label."""
        return np.asarray(~np.isnan(self.truth).all(axis=1))

    def take(self, rows: Array) -> "Scored":
        arrays: dict[str, Any] = {
            name: getattr(self, name)[rows] for name in ("truth", "raw", "scores", "flags", "cutoffs")
        }
        return replace(
            self,
            encounters=self.encounters.take(rows),
            cohort=self.cohort and self.cohort.take(rows),
            **arrays,
        )

    def with_outcome(self, outcome: Floats) -> "Scored":
        return replace(self, scores=outcome[0], flags=outcome[1], cutoffs=outcome[2])

    def noting(self, *notices: str) -> "Scored":
        return replace(self, notices=(*self.notices, *notices))

    def reportable(self) -> "Scored":
        """The rows with a score and a known label."""
        rows = np.flatnonzero((~np.isnan(self.truth) & ~np.isnan(self.raw)).any(axis=1))
        if not len(rows):
            raise InputError(f"{self.encounters.name}: no encounter has both a score and a label. Check the ids.")
        return self if len(rows) == len(self.raw) else replace(self, cohort=None).take(rows)

    def sample(self, label: str, groups: Array | None = None) -> tuple[Array, Sample]:
        """The rows that can fit or test a label's decision."""
        column = self.labels.index(label)
        rows = np.flatnonzero(~np.isnan(self.truth[:, column]) & ~np.isnan(self.raw[:, column]))
        groups = np.zeros(len(self.raw)) if groups is None else groups
        return rows, Sample(self.raw[:, column], self.truth[:, column], self.weights, self.patients, groups).take(rows)

    def outcomes(self) -> dict[str, tuple[Floats, Floats]]:
        """The truth and flags of each label that is switched on, and of `any` of them."""
        on = [i for i, label in enumerate(self.labels) if self.thresholds.get(label) != np.inf]
        result = {self.labels[i]: (self.truth[:, i], self.flags[:, i]) for i in on}
        labelled = [i for i in on if not np.isnan(self.truth[:, i]).all()]
        if len(labelled) > 1 and ANY not in result:
            truth, flags = self.truth[:, labelled], self.flags[:, labelled]
            result[ANY] = any_of(truth), any_of(flags)
        return result


def any_of(columns: Floats) -> Floats:
    return np.where((columns == 1).any(axis=1), 1.0, columns.max(axis=1))


def known_truth(encounters: Sheet, labels: list[str], settings: Settings) -> Floats:
    """An outside cohort may have labelled only some of the labels."""
    weak = settings.weak_labels == "icd"
    present = [label for label in labels if weak or has_label(encounters, label)] or labels
    truth = np.full((len(encounters), len(labels)), np.nan)
    truth[:, [labels.index(label) for label in present]] = read_labels(encounters, present, weak)
    return truth
