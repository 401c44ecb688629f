"""The service without its ports: store what arrives, then rescore what changed."""

import hashlib
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import sqlalchemy as sa

from smartai.cohort.sources.hl7 import Update
from smartai.config import Settings
from smartai.errors import InputError
from smartai.service import alerts
from smartai.service import database as db
from smartai.service.intake import FROM_HL7, checked
from smartai.service.scoring import WAITING_FOR_ADMISSION, Case, Description, Scoring
from smartai.service.scoring_process import ScoringProcess
from smartai.service.store import GONE, Store
from smartai.support.progress import log

_AT_ONCE = 64
_RETRY_SECONDS, _UPKEEP_SECONDS, _LONGEST_WAIT = 1, 300, 5
_encounter = db.encounters.c
_PENDING = sa.select(db.encounters).where(_encounter.pending > 0).order_by(_encounter.updated).limit(_AT_ONCE)
_SETTLE = (
    db.encounters.update()
    .where(_encounter.id == sa.bindparam("key"))
    .values(pending=_encounter.pending - sa.bindparam("seen"))
)
_NOTES = (
    sa.select(db.notes)
    .where(db.notes.c.encounter_id.in_(sa.bindparam("names", expanding=True)))
    .order_by(db.notes.c.id)
)


def facts_of(row: Any) -> dict[str, Any]:
    return {**row.facts, "encounter_id": row.id, "patient_id": row.patient_id}


class Service:
    def __init__(self, store: Store, scoring: Scoring | ScoringProcess, settings: Settings) -> None:
        self.store, self._scoring, self.settings = store, scoring, settings
        self.model: Description = scoring.describe()
        self.failure = ""
        self._work, self._stopping, self._settled = threading.Event(), threading.Event(), threading.Condition()
        self._rounds = 0
        # Patients who have left keep the scores that they had, which a silent trial is judged on.
        self._requeue((_encounter.model != self.model.fingerprint) & (_encounter.status == "admitted"))

    def _requeue(self, chosen: Any) -> None:
        with self.store.writing() as connection:
            connection.execute(
                db.encounters.update().where(chosen, ~_encounter.purged).values(pending=_encounter.pending + 1)
            )

    def receive(self, body: bytes, sender: str, read: Callable[[], Update]) -> Update:
        """Returns once the message is stored. One that cannot be used is kept for review, and raises."""
        try:
            update = checked(read(), self.settings, self.model.window_hours is not None, self.store.encounter)
        except sa.exc.SQLAlchemyError:
            raise
        except Exception as error:
            # A library's message may quote the note.
            reason = (
                str(error) if isinstance(error, InputError) else f"The message cannot be read ({type(error).__name__})."
            )
            self.store.reject(body, sender, reason)
            raise InputError(reason) from None
        # Over HTTP, an encounter that returns to an earlier state is sent in the very same words.
        repeatable = not update.notes and not update.encounter.get(FROM_HL7)
        self.store.accept(uuid.uuid4().hex if repeatable else hashlib.sha256(body.strip()).hexdigest(), update)
        self._work.set()
        return update

    def _cases(self, connection: sa.Connection, rows: Sequence[Any]) -> list[Case]:
        groups: dict[tuple[str, str], Case] = defaultdict(lambda: Case([], []))
        owners = {}
        for row in (row for row in rows if row.status not in GONE):
            shared = self.model.by_patient and row.patient_id
            owners[row.id] = groups[("patient", row.patient_id) if shared else ("encounter", row.id)]
            owners[row.id].encounters.append(facts_of(row))
        for note in connection.execute(_NOTES, {"names": list(owners)}).mappings():
            owners[note["encounter_id"]].notes.append({**note, "text": note["text"].decode()})
        return [case for case in groups.values() if case.notes]

    def _with_same_patient(self, connection: sa.Connection, rows: Sequence[Any]) -> Sequence[Any]:
        if not self.model.by_patient:
            return rows
        patients, names = {row.patient_id for row in rows} - {""}, [row.id for row in rows]
        return connection.execute(
            sa.select(db.encounters).where(_encounter.patient_id.in_(patients) | _encounter.id.in_(names))
        ).all()

    def _unscored(self, name: str) -> dict[str, Any]:
        blanks = {f"{label}_{part}": None for label in self.model.labels for part in ("score", "flag")}
        marks = {"score_type": self.model.score_type, **({"trained_on": "synthetic"} if self.model.synthetic else {})}
        return {"encounter_id": name, "status": "not_scored", **blanks, **marks}

    def _outcome(self, row: Any, result: dict[str, Any] | str) -> dict[str, Any]:
        """A score stands while its encounter is held, and can only rise once its text is purged."""
        scores, problem = (self._unscored(row.id), result) if isinstance(result, str) else (result, "")
        stands = row.scores and row.scores["status"] == "scored" and row.status not in GONE
        if not (stands and (problem or row.purged)):
            return {"scores": scores, "problem": problem, "model": self.model.fingerprint}
        kept = row.scores | {"encounter_id": row.id}
        if scores["status"] == "scored" and row.model == self.model.fingerprint:
            lower = [
                name for name in self.model.labels if (scores[f"{name}_score"] or 0) <= (kept[f"{name}_score"] or 0)
            ]
            kept = scores | {column: kept[column] for column in kept if column.rpartition("_")[0] in lower}
        return {"scores": kept, "problem": problem, "model": row.model}

    def score_pending(self) -> int:
        """One round, which is repeated after a crash since nothing is settled until its end."""
        with self.store.engine.connect() as connection:
            if not (rows := self._with_same_patient(connection, connection.execute(_PENDING).all())):
                return 0
            cases = self._cases(connection, rows)
        results = self._scoring.score(cases) if cases else {}
        changes = {
            row.id: {"key": row.id, "seen": row.pending} | self._outcome(row, results.get(row.id, "")) for row in rows
        }
        with self.store.writing() as connection:
            connection.execute(_SETTLE, list(changes.values()))
            # A result that a newer message has overtaken must not raise an alert.
            settled = connection.scalars(
                sa.select(_encounter.id).where(_encounter.id.in_(changes), _encounter.pending == 0)
            )
            alerts.follow_flags(connection, {name: changes[name]["scores"] for name in settled}, self.model.labels)
        with self._settled:
            self._rounds += 1
            self._settled.notify_all()
        return len(rows)

    def current(self, name: str) -> Any:
        """An encounter's row, after a short wait for any note that is not yet scored."""
        deadline = time.monotonic() + _LONGEST_WAIT
        while True:
            rounds, row = self._rounds, self.store.encounter(name)
            if not row or not row.pending or time.monotonic() > deadline:
                return row
            with self._settled:
                if rounds == self._rounds:
                    self._settled.wait(deadline - time.monotonic())

    def scores_of(self, row: Any) -> dict[str, Any]:
        return {**(row.scores or self._unscored(row.id)), "pending": row.pending > 0, "problem": row.problem or None}

    def answer(self, alert: str, state: str, who: str) -> None:
        with self.store.writing() as connection:
            name = alerts.answer(connection, alert, state, who)
        if name:
            self.store.record_access(who, f"{state} an alert", [self.store.encounter(name)])

    def evidence(self, row: Any) -> list[dict[str, Any]]:
        with self.store.engine.connect() as connection:
            cases = self._cases(connection, self._with_same_patient(connection, [row]))
        return self._scoring.evidence(cases[0]) if cases else []

    def run(self) -> None:
        """Score until stopped. While the store or the model is down, keep trying."""
        next_upkeep = 0.0
        while not self._stopping.is_set():
            self._work.clear()
            try:
                if time.monotonic() >= next_upkeep:
                    self.store.purge(self.settings.service.retention_days)
                    self._requeue(_encounter.problem.not_in(["", WAITING_FOR_ADMISSION]))
                    next_upkeep = time.monotonic() + _UPKEEP_SECONDS
                scored, self.failure = self.score_pending(), ""
            except Exception as error:
                if self.failure != (failure := type(error).__name__):
                    log.warning(f"Scoring is held up by {failure}. Notes that were acknowledged are safe.")
                self.failure = failure
                self._stopping.wait(_RETRY_SECONDS)
                continue
            if not scored:
                self._work.wait(_RETRY_SECONDS)

    def stop(self) -> None:
        self._stopping.set()
        self._work.set()
