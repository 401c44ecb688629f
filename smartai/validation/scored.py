"""A labelled cohort with scores that are fit to report on: none comes from a fit that saw its row."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from smartai.calibration.decision import Decision, Outcome, Sample
from smartai.cohort.cohort import Cohort
from smartai.cohort.labels import has_label, patient_keys, read_labels, read_weights
from smartai.cohort.sheet import Sheet
from smartai.config import ThresholdPolicy, ValidationSettings
from smartai.errors import InputError
from smartai.metrics.design import Design, Strata, answer_weights
from smartai.metrics.resampling import Bootstrap
from smartai.schema import Array, Floats
from smartai.validation.notices import Notice
from smartai.validation.sampling import flaggable_rows, read_strata

ANY = "any"


class TruthAndFlags(NamedTuple):
    truth: Floats
    flags: Floats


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
    settings: ValidationSettings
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
            cohort=None if self.cohort is None else self.cohort.take(rows),
            peaks=None if self.peaks is None else self.peaks[rows],
            whole_sample=self.whole_sample and len(rows) == len(self.raw),
            flaggable=None if self.flaggable is None else self.flaggable[rows],
        )

    @property
    def outcome(self) -> Outcome:
        return Outcome(self.scores, self.flags, self.cutoffs)

    def with_outcome(self, outcome: Outcome) -> "Scored":
        return replace(self, scores=outcome.scores, flags=outcome.flags, cutoffs=outcome.cutoffs)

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

    @cached_property
    def _counted_rows(self) -> "Scored":
        return replace(self, cohort=None).take(np.flatnonzero(self.counted))

    def reportable(self) -> "Scored":
        """The rows with a score and a known label. A sample keeps its other rows, whose weights it needs.

        It is the same object each time, so that its bootstrap is drawn only once.
        """
        if not self.counted.any():
            raise InputError(f"{self.encounters.name}: no encounter has both a score and a label. Check the ids.")
        if self.counted.all() or self.strata is not None:
            return self
        return self._counted_rows

    def rows_with(self, label: str) -> Array:
        """The rows that can fit or test a label's decision, as they have its score and its answer."""
        column = self.labels.index(label)
        return np.flatnonzero(~np.isnan(self.truth[:, column]) & ~np.isnan(self.raw[:, column]))

    def sample(self, label: str, groups: Array | None = None) -> Sample:
        """Those rows."""
        column = self.labels.index(label)
        every_row = Sample(
            scores=self.raw[:, column],
            peaks=self.raw[:, column] if self.peaks is None else self.peaks[:, column],
            truth=self.truth[:, column],
            weights=self.label_weights(column),
            patients=self.patients,
            groups=np.zeros(len(self.raw)) if groups is None else groups,
        )
        return every_row.take(self.rows_with(label))

    def outcomes(self, flags: Floats | None = None) -> dict[str, TruthAndFlags]:
        """For each label that is switched on, and for `any` of them."""
        flags = self.flags if flags is None else flags
        switched_on = [i for i, label in enumerate(self.labels) if self.thresholds.get(label) != np.inf]
        result = {self.labels[i]: TruthAndFlags(self.truth[:, i], flags[:, i]) for i in switched_on}
        labelled = [i for i in switched_on if not np.isnan(self.truth[:, i]).all()]
        if len(labelled) > 1 and ANY not in result:
            truth = self.truth[:, labelled]
            # A sample's blanks pass their weight on. If a half-answered chart counted only when it was a case, the
            # cases would get more than their share.
            any_truth = any_of(truth) if self.strata is None else truth.max(axis=1)
            result[ANY] = TruthAndFlags(any_truth, any_of(flags[:, labelled]))
        return result


def any_of(columns: Floats) -> Floats:
    """1 if any column is 1, 0 if all are 0, and otherwise unknown."""
    return np.where((columns == 1).any(axis=1), 1.0, columns.max(axis=1))


def known_truth(encounters: Sheet, labels: list[str], weak: bool) -> Floats:
    """An outside cohort may have labelled only some of the labels. `weak` ones come from ICD codes."""
    present = [label for label in labels if weak or has_label(encounters, label)] or labels
    truth = np.full((len(encounters), len(labels)), np.nan)
    truth[:, [labels.index(label) for label in present]] = read_labels(encounters, present, weak)
    return truth
