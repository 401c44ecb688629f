"""Is the feed alive, and does the screen behave as it did in validation?"""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import sqlalchemy as sa
from prometheus_client.core import GaugeMetricFamily

from smartai.cohort.times import read_times
from smartai.errors import InputError
from smartai.fairness.groups import STANDARD, group_of, in_order
from smartai.metrics.estimate import Estimate
from smartai.metrics.rates import clopper_pearson
from smartai.schema import Array
from smartai.service import alerts
from smartai.service import database as db
from smartai.service.core import Service, facts_of
from smartai.service.drift import Reference, drift_from
from smartai.service.scoring import encounter_sheet
from smartai.service.store import DAY, Store

RECENT_DAYS = 7


def share(events: float, trials: float) -> Estimate:
    return (
        Estimate(events / trials, *clopper_pearson(events, trials), events, trials)
        if trials
        else Estimate(np.nan, numerator=0, denominator=0)
    )


def running_ppv(store: Store) -> dict[str, Estimate]:
    """Of the worklist's answers, the share that confirmed."""
    alert = db.alerts.c
    query = sa.select(alert.label, sa.func.count().filter(alert.state == alerts.CONFIRMED), sa.func.count())
    rows = store.rows(query.where(alert.state.in_([alerts.CONFIRMED, alerts.DISMISSED])).group_by(alert.label))
    return {label: share(confirmed, answered) for label, confirmed, answered in rows}


class LabelState(NamedTuple):
    """`drift` is the Kolmogorov-Smirnov distance from the validation cohort's scores."""

    rate: Estimate
    expected: float
    drift: float
    drift_p: float
    groups: dict[tuple[str, str], Estimate]


@dataclass(frozen=True)
class State:
    silence: float
    counts: dict[str, int]
    problems: dict[str, int]
    labels: dict[str, LabelState]
    ppv: dict[str, Estimate]

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """As Prometheus metrics."""
        yield GaugeMetricFamily("smartai_feed_silence_seconds", "Since the last message was stored", self.silence)
        for name, count in self.counts.items():
            yield GaugeMetricFamily(f"smartai_{name}", f"Count of {name.replace('_', ' ')}", count)
        for name, meaning, values in (
            ("alert_rate", "Share of recent encounters flagged", {k: v.rate.value for k, v in self.labels.items()}),
            ("validation_alert_rate", "The same in validation", {k: v.expected for k, v in self.labels.items()}),
            (
                "score_drift",
                "Kolmogorov-Smirnov distance from validation",
                {k: v.drift for k, v in self.labels.items()},
            ),
            ("worklist_ppv", "Share of answers that confirmed", {k: v.value for k, v in self.ppv.items()}),
        ):
            family = GaugeMetricFamily(f"smartai_{name}", meaning, labels=["label"])
            for label, value in values.items():
                family.add_metric([label], value)
            yield family
        family = GaugeMetricFamily("smartai_subgroup_alert_rate", "By subgroup", labels=["label", "group_by", "group"])
        for label, state in self.labels.items():
            for group, rate in state.groups.items():
                family.add_metric([label, *group], rate.value)
        yield family


def _label_state(
    scores: pd.DataFrame, whole: Array, label: str, groups: dict[tuple[str, str], Array], reference: Reference
) -> LabelState:
    values, flags = scores.reindex(columns=[f"{label}_score", f"{label}_flag"]).to_numpy(float).T
    expected = drift = p = np.nan
    if label in reference:
        expected = reference[label].flag_rate
        drift, p = drift_from(reference[label], values[whole])
    rates = {group: share(flags[rows].sum(), rows.sum()) for group, rows in groups.items()}
    return LabelState(share(flags.sum(), len(flags)), expected, drift, p, rates)


def _whole_charts(rows: Sequence[sa.Row[Any]], service: Service) -> Array:
    """The encounters whose window has closed. The reference is of whole charts, and half a chart scores otherwise."""
    discharged = np.array([row.status != "admitted" for row in rows], bool)
    if service.model.window_hours is None or not rows:
        return np.ones(len(rows), bool)
    settings = service.settings
    sheet = encounter_sheet(list(map(facts_of, rows)), settings, ages=False)
    try:
        times = read_times(sheet, "admit_time", settings)
    except InputError:
        return discharged
    # With no zone set, a time without an offset is on the service's own clock.
    in_utc = times.has_offset | bool(settings.timezone)
    now = np.where(in_utc, np.datetime64(datetime.now(UTC).replace(tzinfo=None)), np.datetime64(datetime.now()))
    still_open = (now - times.instant) / np.timedelta64(1, "h") < service.model.window_hours
    return np.asarray(discharged | ~still_open)


def current_state(service: Service, reference: Reference, started: float) -> State:
    store, encounter, bands = service.store, db.encounters.c, service.settings.fairness.age_bands
    since = time.time() - RECENT_DAYS * DAY
    recent = store.rows(
        sa.select(db.encounters).where(encounter.created >= since, encounter.model == service.model.fingerprint)
    )
    scored, groups = [row for row in recent if row.scores["status"] == "scored"], dict[tuple[str, str], Array]()
    for by in STANDARD if scored else ():
        try:
            of_row = group_of(encounter_sheet(list(map(facts_of, scored)), service.settings, by == "age"), by, bands)
        except InputError:
            of_row = np.full(len(scored), "Unreadable in the feed")
        groups |= {(by, name): of_row == name for name in in_order(of_row, bands)}
    counted = {
        "recent_messages": sa.select(sa.func.count()).where(db.messages.c.received >= since),
        "recent_rejected_messages": sa.select(sa.func.count()).where(db.rejected.c.received >= since),
        "pending_encounters": sa.select(sa.func.count()).where(encounter.pending > 0),
        "waiting_alerts": sa.select(sa.func.count()).select_from(alerts.waiting(*alerts.WAITING).subquery()),
    }
    problems = pd.Series([row.problem for row in recent if row.problem]).value_counts().to_dict()
    counts = {name: store.rows(query)[0][0] for name, query in counted.items()}
    counts |= {"recent_scored_encounters": len(scored), "recent_held_encounters": sum(problems.values())}
    scores = pd.DataFrame([row.scores for row in scored])
    whole = _whole_charts(scored, service)
    labels = {label: _label_state(scores, whole, label, groups, reference) for label in service.model.labels}
    last = store.rows(sa.select(sa.func.max(db.messages.c.received)))[0][0]
    return State(time.time() - (last or started), counts, problems, labels, running_ppv(store))
