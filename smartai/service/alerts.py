"""One alert for each encounter and label, and how its state may change."""

import time
import uuid
from collections.abc import Sequence
from enum import StrEnum

import sqlalchemy as sa

from smartai.service import database as db
from smartai.service.rows import Alert, Scores, Status


class AlertState(StrEnum):
    # Its card is shown.
    OPEN = "open"
    # Its card's suggestion was taken.
    ACCEPTED = "accepted"
    # The encounter is no longer flagged.
    WITHDRAWN = "withdrawn"
    # The rest are final: the worklist's two answers, and a card dismissed in the record system.
    CONFIRMED = "confirmed"
    DISMISSED = "dismissed"
    OVERRIDDEN = "overridden"


WAITING = (AlertState.OPEN, AlertState.ACCEPTED)
WORKLIST_ANSWERS = (AlertState.CONFIRMED, AlertState.DISMISSED)
_NOT_FINAL = (*WAITING, AlertState.WITHDRAWN)
_alerts = db.alerts.c
_UPDATE = db.alerts.update().where(_alerts.id == sa.bindparam("key"))


def _read(connection: sa.Connection, query: sa.Executable) -> list[Alert]:
    return [Alert(**row._asdict()) for row in connection.execute(query)]


def _of_encounters(connection: sa.Connection, encounter_ids: Sequence[str]) -> list[Alert]:
    return _read(connection, sa.select(db.alerts).where(_alerts.encounter_id.in_(encounter_ids)))


def _follow_flag(connection: sa.Connection, alert: Alert, scores: Scores) -> None:
    flagged = scores.get(f"{alert.label}_flag")
    if flagged and alert.state in _NOT_FINAL:
        state = AlertState.ACCEPTED if alert.answered_by else AlertState.OPEN
        connection.execute(_UPDATE, {"key": alert.id, "state": state, "score": scores[f"{alert.label}_score"]})
    elif not flagged and alert.state in WAITING:
        connection.execute(_UPDATE, {"key": alert.id, "state": AlertState.WITHDRAWN})


def follow_flags(connection: sa.Connection, scores_by_encounter: dict[str, Scores], labels: Sequence[str]) -> None:
    """Raise, withdraw and reopen alerts, so that they match these encounters' flags."""
    known = _of_encounters(connection, list(scores_by_encounter))
    for alert in known:
        _follow_flag(connection, alert, scores_by_encounter[alert.encounter_id])

    already_raised = {(alert.encounter_id, alert.label) for alert in known}
    new = []
    for encounter_id, scores in scores_by_encounter.items():
        for label in labels:
            if scores.get(f"{label}_flag") and (encounter_id, label) not in already_raised:
                score = scores[f"{label}_score"]
                new.append({"id": str(uuid.uuid4()), "encounter_id": encounter_id, "label": label, "score": score})
    if new:
        connection.execute(db.alerts.insert().values(state=AlertState.OPEN, raised=time.time()), new)


def answer(connection: sa.Connection, alert_id: str, state: AlertState, who: str) -> str | None:
    """Return the id of the alert's encounter, or None if there is no such alert or its answer is already final."""
    answerable = WAITING if state == AlertState.ACCEPTED else _NOT_FINAL
    encounter_id: str | None = connection.scalar(
        db.alerts.update()
        .where(_alerts.id == alert_id.replace("\0", ""), _alerts.state.in_(answerable))
        .values(state=state, answered_by=who)
        .returning(_alerts.encounter_id)
    )
    return encounter_id


def carry_over(connection: sa.Connection, old_id: str, new_id: str) -> None:
    """Move a merged encounter's alerts to its survivor. Of two alerts for a label, the answered one stands."""
    both = _of_encounters(connection, [old_id, new_id])
    moving = [alert for alert in both if alert.encounter_id == old_id]
    standing = {alert.label: alert for alert in both if alert.encounter_id == new_id}
    for alert in moving:
        rival = standing.get(alert.label)
        if rival:
            if rival.state not in _NOT_FINAL or not alert.answered_by:
                continue
            connection.execute(db.alerts.delete().where(_alerts.id == rival.id))
        connection.execute(_UPDATE, {"key": alert.id, "encounter_id": new_id})


# The alerts of patients who are still in hospital, highest score first.
_IN_HOSPITAL = (
    sa.select(db.alerts)
    .join(db.encounters, db.encounters.c.id == _alerts.encounter_id)
    .where(db.encounters.c.status == Status.ADMITTED, db.HAS_NOTES)
    .order_by(_alerts.score.desc(), _alerts.raised)
)
_WORKLIST = _IN_HOSPITAL.where(_alerts.state.in_(WAITING))


def on_worklist(connection: sa.Connection) -> list[Alert]:
    return _read(connection, _WORKLIST)


def count_on_worklist(connection: sa.Connection) -> int:
    return connection.execute(sa.select(sa.func.count()).select_from(_WORKLIST.subquery())).scalar_one()


def with_cards(connection: sa.Connection, encounter_id: str) -> list[Alert]:
    """Return those of an encounter's alerts that the record system should show."""
    return _read(connection, _IN_HOSPITAL.where(_alerts.state == AlertState.OPEN, _alerts.encounter_id == encounter_id))
