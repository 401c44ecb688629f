"""Is the feed alive, and does the screen behave as it did in validation?"""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import pandas as pd
import sqlalchemy as sa

from smartai.cohort.sheet import Sheet
from smartai.cohort.times import read_times
from smartai.errors import InputError
from smartai.fairness.groups import STANDARD, group_of, in_order
from smartai.metrics.estimate import Estimate
from smartai.metrics.rates import clopper_pearson
from smartai.schema import Array
from smartai.service import alerts
from smartai.service import database as db
from smartai.service.alerts import AlertState
from smartai.service.core import Service
from smartai.service.drift import NOT_ESTIMABLE, Drift, Reference, drift_from
from smartai.service.rows import Encounter, Status
from smartai.service.scoring import encounter_sheet, with_ages
from smartai.service.store import DAY, Store, read_encounters

RECENT_DAYS = 7


class Subgroup(NamedTuple):
    by: str
    name: str


class LabelStatistics(NamedTuple):
    alert_rate: Estimate
    # NaN if the model has no reference.
    validation_alert_rate: float
    drift: Drift
    subgroup_alert_rates: dict[Subgroup, Estimate]


@dataclass(frozen=True)
class Snapshot:
    """What the monitoring page and the Prometheus metrics show."""

    silence_seconds: float
    counts: dict[str, int]
    # How many encounters are held, for each reason.
    problems: dict[str, int]
    subgroups: list[Subgroup]
    labels: dict[str, LabelStatistics]
    ppv: dict[str, Estimate]


def _share(events: float, trials: float) -> Estimate:
    if not trials:
        return Estimate(np.nan, numerator=0, denominator=0)
    low, high = clopper_pearson(events, trials)
    return Estimate(events / trials, low=low, high=high, numerator=events, denominator=trials)


def running_ppv(store: Store) -> dict[str, Estimate]:
    """Return, for each label, the share of the worklist's answers that confirmed."""
    columns = db.alerts.c
    confirmed = sa.func.count().filter(columns.state == AlertState.CONFIRMED).label("confirmed")
    answered = sa.func.count().label("answered")
    query = sa.select(columns.label, confirmed, answered).where(columns.state.in_(alerts.WORKLIST_ANSWERS))
    return {row.label: _share(row.confirmed, row.answered) for row in store.rows(query.group_by(columns.label))}


def _count(connection: sa.Connection, condition: sa.ColumnElement[bool]) -> int:
    return connection.execute(sa.select(sa.func.count()).where(condition)).scalar_one()


class Monitor:
    def __init__(self, service: Service, reference: Reference, age_bands: Sequence[int]) -> None:
        self._service = service
        self._reference = reference
        self._age_bands = age_bands
        self._started = time.time()

    def snapshot(self) -> Snapshot:
        """Describe the recent encounters of the model that is running."""
        store = self._service.store
        model = self._service.model
        columns = db.encounters.c
        since = time.time() - RECENT_DAYS * DAY
        with store.reading() as connection:
            recent = read_encounters(
                connection, sa.select(db.encounters).where(columns.created >= since, columns.model == model.fingerprint)
            )
            scored = [encounter for encounter in recent if encounter.is_scored]
            problems = [encounter.problem for encounter in recent if encounter.problem]
            counts = {
                "recent_messages": _count(connection, db.messages.c.received >= since),
                "recent_rejected_messages": _count(connection, db.rejected.c.received >= since),
                "pending_encounters": _count(connection, columns.pending > 0),
                "waiting_alerts": alerts.count_on_worklist(connection),
                "recent_scored_encounters": len(scored),
                "recent_held_encounters": len(problems),
            }
            last_message = connection.scalar(sa.select(sa.func.max(db.messages.c.received)))
            silence_seconds = time.time() - (last_message or self._started)

        scores = pd.DataFrame([encounter.scores for encounter in scored])
        sheet = encounter_sheet([encounter.record() for encounter in scored])
        members = self._subgroup_members(sheet)
        is_whole = self._whole_charts(scored, sheet)
        return Snapshot(
            silence_seconds=silence_seconds,
            counts=counts,
            problems=pd.Series(problems).value_counts().to_dict(),
            subgroups=list(members),
            labels={label: self._label_statistics(label, scores, is_whole, members) for label in model.labels},
            ppv=running_ppv(store),
        )

    def _groups(self, sheet: Sheet, by: str) -> Array:
        try:
            if by == "age":
                sheet = with_ages(sheet, self._service.reading)
            return group_of(sheet, by, self._age_bands)
        except InputError:
            return np.full(len(sheet), "Unreadable in the feed")

    def _subgroup_members(self, sheet: Sheet) -> dict[Subgroup, Array]:
        """Return a mask of the encounters for each subgroup that occurs."""
        if len(sheet) == 0:
            return {}
        members = {}
        for by in STANDARD:
            groups = self._groups(sheet, by)
            for name in in_order(groups, self._age_bands):
                members[Subgroup(by=by, name=name)] = groups == name
        return members

    def _whole_charts(self, encounters: list[Encounter], sheet: Sheet) -> Array:
        """Mark those whose window has closed. The reference is of whole charts, and half a chart scores otherwise."""
        window_hours = self._service.model.window_hours
        reading = self._service.reading
        if window_hours is None or not encounters:
            return np.ones(len(encounters), bool)
        has_left = np.array([encounter.status != Status.ADMITTED for encounter in encounters], bool)
        try:
            admitted = read_times(sheet, "admit_time", reading)
        except InputError:
            return has_left
        # With no zone set, a time without an offset is on the service's own clock.
        is_in_utc = admitted.has_offset | bool(reading.timezone)
        utc_now = np.datetime64(datetime.now(UTC).replace(tzinfo=None))
        local_now = np.datetime64(datetime.now())
        hours_in_hospital = (np.where(is_in_utc, utc_now, local_now) - admitted.instant) / np.timedelta64(1, "h")
        window_is_open = hours_in_hospital < window_hours
        return np.asarray(has_left | ~window_is_open)

    def _label_statistics(
        self, label: str, table: pd.DataFrame, is_whole: Array, members: dict[Subgroup, Array]
    ) -> LabelStatistics:
        # A table of no encounters has no columns either.
        table = table.reindex(columns=[f"{label}_score", f"{label}_flag"])
        scores = table[f"{label}_score"].to_numpy(float)
        flags = table[f"{label}_flag"].to_numpy(float)
        reference = self._reference.get(label)
        return LabelStatistics(
            alert_rate=_share(flags.sum(), len(flags)),
            validation_alert_rate=reference.flag_rate if reference else np.nan,
            drift=drift_from(reference, scores[is_whole]) if reference else NOT_ESTIMABLE,
            subgroup_alert_rates={group: _share(flags[mask].sum(), mask.sum()) for group, mask in members.items()},
        )
