"""A labelled cohort with scores that are fit to report on: none comes from a fit that saw its row."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from smartai.calibration.decision import Decision, Sample
from smartai.cohort.cohort import Cohort
from smartai.cohort.labels import has_label, patient_keys, read_labels, read_weights
from smartai.cohort.sheet import Sheet
from smartai.config import Settings, ThresholdPolicy
from smartai.errors import InputError
from smartai.metrics.design import Design, Strata, answer_weights
from smartai.metrics.resampling import Bootstrap
from smartai.schema import Array, Floats
from smartai.validation.notices import Notice
from smartai.validation.sampling import flaggable_rows, read_strata

ANY = "any"
OUTCOME = ("scores", "flags", "cutoffs")


@dataclass(frozen=True)
class Scored:
    """One column for each label; NaN is unknown or not scored.

    `raw` ranks. `scores` are what `flags` come from, and are probabilities unless `probabilities` is false.
    `cutoffs` are the raw scores from which each row is flagged.
    `moments` is the replay, where there is one, and `peaks` each row's highest raw score in it.
    `whole_sample` is false once rows of the table have been left out.
    `flaggable` marks the rows whose stratum can hold a flag, where more than these rows' own flags shows that.
    """

    name: str
    description: str
    encounters: Sheet
    labels: list[str]
    truth: Floats
    raw: Floats
    scores: Floats
    flags: Floats
    cutoffs: Floats
    settings: Settings
    thresholds: dict[str, float] = field(default_factory=dict)
    thresholds_by_group: dict[str, dict[str, float]] = field(default_factory=dict)
    policies: dict[str, ThresholdPolicy] = field(default_factory=dict)
    probabilities: bool = True
    calibrated: tuple[str, ...] = ()
    notices: tuple[Notice, ...] = ()
    cohort: Cohort | None = None
    moments: pd.DataFrame | None = None
    peaks: Floats | None = None
    whole_sample: bool = True
    flaggable: Array | None = None

    @cached_property
    def weights(self) -> Floats:
        """As the table gives them. A figure about a label takes `label_weights`, which allow for its blanks."""
        return read_weights(self.encounters)

    @cached_property
    def patients(self) -> Array:
        return patient_keys(self.encounters)

    @cached_property
    def strata(self) -> Strata | None:
        strata = read_strata(self.encounters, self.truth, self.whole_sample)
        if strata is None:
            return None
        flaggable = self.flaggable
        if flaggable is None:
            flaggable = flaggable_rows(strata.of_row, strata.weights, (self.flags == 1).any(axis=1), None)
        return strata._replace(flaggable=flaggable)

    @cached_property
    def design(self) -> Design:
        return Design(Bootstrap(self.patients, self.settings.bootstrap), self.strata)

    def label_weights(self, column: int) -> Floats:
        return answer_weights(self.strata, self.truth[:, column])

    @property
    def screened(self) -> Array:
        """Rows with at least one known label."""
        return np.asarray(~np.isnan(self.truth).all(axis=1))

    @property
    def counted(self) -> Array:
        """Rows with a score and a known label."""
        return np.asarray((~np.isnan(self.truth) & ~np.isnan(self.raw)).any(axis=1))

    def take(self, rows: Array) -> "Scored":
        return replace(
            self,
            encounters=self.encounters.take(rows),
            truth=self.truth[rows],
            raw=self.raw[rows],
            scores=self.scores[rows],
            flags=self.flags[rows],
            cutoffs=self.cutoffs[rows],
            cohort=self.cohort and self.cohort.take(rows),
            peaks=None if self.peaks is None else self.peaks[rows],
            whole_sample=self.whole_sample and len(rows) == len(self.raw),
            flaggable=None if self.flaggable is None else self.flaggable[rows],
        )

    def with_outcome(self, outcome: Floats) -> "Scored":
        return replace(self, scores=outcome[0], flags=outcome[1], cutoffs=outcome[2])

    def under(self, decisions: Mapping[str, Decision]) -> "Scored":
        """With these decisions named as the ones behind its flags."""
        by_group = {
            label: {name: own.threshold for name, own in decision.groups.items()}
            for label, decision in decisions.items()
            if any(own.threshold != decision.threshold for own in decision.groups.values())
        }
        return replace(
            self,
            thresholds=self.thresholds | {label: decision.threshold for label, decision in decisions.items()},
            thresholds_by_group=by_group,
            calibrated=tuple(label for label, decision in decisions.items() if decision.calibrator),
        )

    def noting(self, *notices: str | Notice) -> "Scored":
        added = (Notice(notice) if isinstance(notice, str) else notice for notice in notices)
        return replace(self, notices=(*self.notices, *added))

    def reportable(self) -> "Scored":
        """The rows with a score and a known label. A sample keeps its other rows, whose weights it needs."""
        rows = np.flatnonzero(self.counted)
        if not len(rows):
            raise InputError(f"{self.encounters.name}: no encounter has both a score and a label. Check the ids.")
        if len(rows) == len(self.raw) or self.strata is not None:
            return self
        return replace(self, cohort=None).take(rows)

    def sample(self, label: str, groups: Array | None = None) -> tuple[Array, Sample]:
        """The rows that can fit or test a label's decision."""
        column = self.labels.index(label)
        truth, raw = self.truth[:, column], self.raw[:, column]
        rows = np.flatnonzero(~np.isnan(truth) & ~np.isnan(raw))
        sample = Sample(
            scores=raw,
            peaks=raw if self.peaks is None else self.peaks[:, column],
            truth=truth,
            weights=self.label_weights(column),
            patients=self.patients,
            groups=np.zeros(len(raw)) if groups is None else groups,
        )
        return rows, sample.take(rows)

    def outcomes(self, flags: Floats | None = None) -> dict[str, tuple[Floats, Floats]]:
        """The truth and flags of each label that is switched on, and of `any` of them."""
        flags = self.flags if flags is None else flags
        on = [i for i, label in enumerate(self.labels) if self.thresholds.get(label) != np.inf]
        result = {self.labels[i]: (self.truth[:, i], flags[:, i]) for i in on}
        labelled = [i for i in on if not np.isnan(self.truth[:, i]).all()]
        if len(labelled) > 1 and ANY not in result:
            truth = self.truth[:, labelled]
            # A sample's blanks pass their weight on. If a half-answered chart counted only when it was a case, the
            # cases would get more than their share.
            any_truth = any_of(truth) if self.strata is None else truth.max(axis=1)
            result[ANY] = any_truth, any_of(flags[:, labelled])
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
