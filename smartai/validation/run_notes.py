"""The notes behind a run's scores, read again for what needs more than one score for each encounter."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from smartai.cohort.cohort import Cohort
from smartai.errors import InputError
from smartai.schema import Array
from smartai.screening import Screener, in_their_own_time, units_of
from smartai.support.progress import log
from smartai.validation.overlap import KEY, encounter_keys
from smartai.validation.replay import moments_of, with_moments
from smartai.validation.runs import Run
from smartai.validation.scored import Scored


@dataclass(frozen=True)
class RunNotes:
    """The notes behind a scored cohort, read when first needed. A run's own must not have changed."""

    run: Run
    scored: Scored

    @cached_property
    def screener(self) -> Screener:
        settings = self.scored.settings
        return Screener.load(self.run.bundle, settings if self.scored.cohort else self.run.source_settings(settings))

    @cached_property
    def _tables(self) -> tuple[Cohort, Array]:
        """Every version of every note in the tables, and each scored encounter's row in them."""
        settings, encounters = self.screener.settings, self.scored.encounters.frame
        whole = self.screener.read(settings.notes, settings.encounters, every_version=True)
        rows = pd.Index(whole.ids).get_indexer(encounters["encounter_id"])
        in_place = (rows >= 0).all() and (np.diff(rows) > 0).all()
        if not in_place or (encounter_keys(whole.take(rows).latest_versions()) != encounters[KEY]).any():
            raise InputError(f"{settings.notes}: has changed since the run was trained. Name it with --notes.")
        return whole, rows

    @property
    def latest(self) -> Cohort:
        """Row for row with the scores."""
        if self.scored.cohort:
            return self.scored.cohort
        whole, rows = self._tables
        return whole.take(rows).latest_versions()

    @property
    def _are_timed(self) -> bool:
        if self.scored.cohort:
            return bool(self.scored.cohort.notes["filed"].any())
        return bool(self.run.card.training["timed"] or self.run.card.training.get("notes_arrive_over_time"))

    def _replay(self, wanted: Array) -> pd.DataFrame:
        (whole, rows), screener = self._tables, self.screener
        # As the rows were scored: new tables here, and a run's own when it was trained.
        if self.scored.cohort.pooled if self.scored.cohort else self.run.is_split_by_date:
            whole = in_their_own_time(whole, screener.task, screener.settings)
        units, owner = units_of(whole.take(rows[wanted]), screener.task)
        moments = moments_of(screener, units)
        if len(units.encounters) < len(owner):
            moments["hours"] = np.nan  # a patient has no one admission to count from
        keys = pd.DataFrame({KEY: self.scored.encounters.frame[KEY].to_numpy()[wanted], "encounter": owner})
        return keys.merge(moments).drop(columns="encounter")

    def with_replay(self) -> Scored:
        """The cohort with what a live service would have scored along the way, where its notes are timed."""
        scored = self.scored
        if not self._are_timed or not scored.counted.any():
            return scored
        try:
            if scored.cohort:
                return with_moments(scored, self._replay(scored.screened | (scored.strata is not None)))
            return with_moments(scored, self.run.replayed(lambda: self._replay(np.ones(len(scored.raw), bool))))
        except InputError as error:
            log.warning(f"No replay: {error}")
            return scored.noting("The notes were not replayed, so a live service may alert more than is shown here.")
