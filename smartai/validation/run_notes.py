"""The notes behind a run's scores, for what needs more than one score for each encounter."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from smartai.cohort.cohort import Cohort
from smartai.cohort.given import Tables
from smartai.cohort.tables import source_name
from smartai.errors import InputError
from smartai.schema import Array
from smartai.screening import Screener, in_their_own_time, units_of
from smartai.support.progress import log
from smartai.validation.overlap import KEY, encounter_keys
from smartai.validation.replay import moments_of, with_moments
from smartai.validation.runs import RunFolder
from smartai.validation.scored import Scored


@dataclass(frozen=True, kw_only=True)
class RunNotes:
    """New tables, or else the run's own. The model is opened and the tables are read once, when first needed.

    A run's own cohort needs neither for most figures, since the run stores its scores.
    """

    run: RunFolder
    are_new: bool
    find_tables: Callable[[], Tables]
    open_screener: Callable[[], Screener]

    @cached_property
    def tables(self) -> Tables:
        return self.find_tables()

    @cached_property
    def screener(self) -> Screener:
        return self.open_screener().for_tables(self.tables)

    @cached_property
    def _every_version(self) -> Cohort:
        labels = self.run.card.labels if self.are_new else ()
        return self.screener.read(self.tables.notes, self.tables.encounters, labels, every_version=True)

    def whole_cohort(self) -> Cohort:
        cohort = self._every_version.latest_versions()
        cohort.log_summary()
        return cohort

    def _rows_of(self, scored: Scored) -> Array:
        """Each scored encounter's row in the tables. A run's own must not have changed."""
        whole = self._every_version
        encounters = scored.encounters.frame
        rows: Array = pd.Index(whole.ids).get_indexer(encounters["encounter_id"])
        if self.are_new:
            return rows
        in_place = (rows >= 0).all() and (np.diff(rows) > 0).all()
        if not in_place or (encounter_keys(whole.take(rows).latest_versions()) != encounters[KEY]).any():
            name = source_name(self.tables.notes, "notes")
            raise InputError(f"{name}: has changed since the run was trained. Name it with --notes.")
        return rows

    def behind(self, scored: Scored) -> Cohort:
        """Row for row with the scores."""
        if scored.cohort is not None:
            return scored.cohort
        return self._every_version.take(self._rows_of(scored)).latest_versions()

    def _are_timed(self, scored: Scored) -> bool:
        if scored.cohort is not None:
            return scored.cohort.has_filing_times
        return self.run.card.training.timed or self.run.card.training.notes_arrive_over_time

    def _replay(self, scored: Scored, wanted: Array) -> pd.DataFrame:
        screener = self.screener
        whole = self._every_version
        # As the rows were scored: new tables just now, and a run's own when it was trained.
        by_date = self.run.card.training.is_split_by_date if scored.cohort is None else scored.cohort.pooled
        if by_date:
            whole = in_their_own_time(whole, screener.task, screener.reading)
        units, unit_of = units_of(whole.take(self._rows_of(scored)[wanted]), screener.task)
        moments = moments_of(screener, units)
        if len(units.encounters) < len(unit_of):
            moments["hours"] = np.nan  # a patient has no one admission to count from
        keys = pd.DataFrame({KEY: scored.encounters.frame[KEY].to_numpy()[wanted], "encounter": unit_of})
        return keys.merge(moments).drop(columns="encounter")

    def with_replay(self, scored: Scored) -> Scored:
        """The cohort with what a live service would have scored along the way, where its notes are timed."""
        if not self._are_timed(scored) or not scored.counted.any():
            return scored
        every_row = np.ones(len(scored.raw), bool)
        try:
            if self.are_new:
                # A sample needs its unanswered rows too, for their weights.
                moments = self._replay(scored, scored.screened if scored.strata is None else every_row)
            else:
                moments = self.run.replayed(lambda: self._replay(scored, every_row))
        except InputError as error:
            log.warning(f"No replay: {error}")
            return scored.noting("The notes were not replayed, so a live service may alert more than is shown here.")
        return with_moments(scored, moments)
