"""One alert for each encounter and label, and how its state may change."""

import time
import uuid
from typing import Any

import sqlalchemy as sa

from smartai.service import database as db

# A card is shown while its alert is `open`, and `accepted` once its suggestion is taken.
OPEN, ACCEPTED, WITHDRAWN = "open", "accepted", "withdrawn"
# Final: the worklist's two answers, and a card dismissed in the record system.
CONFIRMED, DISMISSED, OVERRIDDEN = "confirmed", "dismissed", "overridden"
WAITING = (OPEN, ACCEPTED)
_alert = db.alerts.c
_SET = db.alerts.update().where(_alert.id == sa.bindparam("key"))


def follow_flags(connection: sa.Connection, scores: dict[str, dict[str, Any]], labels: list[str]) -> None:
    known = {
        (row.encounter_id, row.label): row
        for row in connection.execute(sa.select(db.alerts).where(_alert.encounter_id.in_(scores)))
    }
    for (name, label), row in known.items():
        if not scores[name].get(f"{label}_flag"):
            if row.state in WAITING:
                connection.execute(_SET, {"key": row.id, "state": WITHDRAWN})
        elif row.state in (*WAITING, WITHDRAWN):
            state = ACCEPTED if row.answered_by else OPEN
            connection.execute(_SET, {"key": row.id, "state": state, "score": scores[name][f"{label}_score"]})
    new = [
        {"id": str(uuid.uuid4()), "encounter_id": name, "label": label, "score": found[f"{label}_score"]}
        for name, found in scores.items()
        for label in labels
        if found.get(f"{label}_flag") and (name, label) not in known
    ]
    if new:
        connection.execute(db.alerts.insert().values(state=OPEN, raised=time.time()), new)


def answer(connection: sa.Connection, alert: str, state: str, who: str) -> str | None:
    """The alert's encounter, or None if there is no such alert or its answer is already final."""
    change = db.alerts.update().where(
        _alert.id == alert.replace("\0", ""), _alert.state.in_(WAITING if state == ACCEPTED else (*WAITING, WITHDRAWN))
    )
    name: str | None = connection.scalar(change.values(state=state, answered_by=who).returning(_alert.encounter_id))
    return name


def carry_over(connection: sa.Connection, old: str, new: str) -> None:
    """When encounters merge, of two alerts for a label the answered one stands."""
    rows = connection.execute(sa.select(db.alerts).where(_alert.encounter_id.in_([old, new]))).all()
    standing = {row.label: row for row in rows if row.encounter_id == new}
    for row in (row for row in rows if row.encounter_id == old):
        rival = standing.get(row.label)
        if rival and (rival.state not in (*WAITING, WITHDRAWN) or not row.answered_by):
            continue
        if rival:
            connection.execute(db.alerts.delete().where(_alert.id == rival.id))
        connection.execute(_SET, {"key": row.id, "encounter_id": new})


def waiting(*states: str) -> Any:
    """A query for the alerts of patients who are still in hospital, highest score first."""
    encounter = db.encounters.c
    query = sa.select(db.alerts).join(db.encounters, encounter.id == _alert.encounter_id)
    return query.where(_alert.state.in_(states), encounter.status == "admitted", db.HAS_NOTES).order_by(
        _alert.score.desc(), _alert.raised
    )
