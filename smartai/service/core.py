"""The service without its ports: store what arrives, then rescore what changed."""

import hashlib
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from smartai.cohort.sources.hl7 import Update
from smartai.config import ReadingSettings, ServiceSettings
from smartai.errors import InputError
from smartai.service import alerts
from smartai.service import database as db
from smartai.service.alerts import AlertState
from smartai.service.evidence import Span
from smartai.service.intake_checks import UpdateChecker
from smartai.service.rows import FROM_HL7, GONE, Encounter, Note, Scores, Status
from smartai.service.scoring import WAITING_FOR_ADMISSION, Case, Outcome, Scoring
from smartai.service.scoring_process import ScoringProcess
from smartai.service.store import Store, read_encounters
from smartai.support.data_files import JsonObject
from smartai.support.progress import log

_ENCOUNTERS_A_ROUND = 64
_RETRY_SECONDS = 1
_UPKEEP_SECONDS = 300
_LONGEST_WAIT_SECONDS = 5
_encounters = db.encounters.c
_SELECT_PENDING = (
    sa.select(db.encounters).where(_encounters.pending > 0).order_by(_encounters.updated).limit(_ENCOUNTERS_A_ROUND)
)
_SELECT_NOTES = (
    sa.select(db.notes)
    .where(db.notes.c.encounter_id.in_(sa.bindparam("encounter_ids", expanding=True)))
    .order_by(db.notes.c.id)
)
# Changes that arrived while the round was scoring stay pending.
_SETTLE = (
    db.encounters.update()
    .where(_encounters.id == sa.bindparam("key"))
    .values(pending=_encounters.pending - sa.bindparam("changes_seen"))
)


class _Settlement(NamedTuple):
    """What a round of scoring writes to an encounter's row."""

    scores: Scores
    problem: str
    model: str | None


def _digest_of(body: bytes, update: Update) -> str:
    """Return the key by which a message that is sent twice is recognised."""
    if update.notes or update.encounter.get(FROM_HL7):
        return hashlib.sha256(body.strip()).hexdigest()
    # Over HTTP, an encounter that returns to an earlier state is sent in the very same words.
    return uuid.uuid4().hex


def _score_or_zero(scores: Scores, label: str) -> float:
    score = scores[f"{label}_score"]
    return score if isinstance(score, int | float) else 0


def _higher_of(earlier: Scores, later: Scores, labels: Sequence[str]) -> Scores:
    """Return the later row, with the earlier row's columns for each label whose score did not rise."""
    not_risen = [label for label in labels if _score_or_zero(later, label) <= _score_or_zero(earlier, label)]
    combined = dict(later)
    for column, value in earlier.items():
        label, _, _ = column.rpartition("_")
        if label in not_risen:
            combined[column] = value
    return combined


def _notes_of(connection: sa.Connection, encounter_ids: list[str]) -> list[Note]:
    return [
        Note(
            encounter_id=row.encounter_id,
            note_id=row.note_id,
            time=row.time,
            replaces=row.replaces,
            cancelled=row.cancelled,
            text=row.text.decode(),
        )
        for row in connection.execute(_SELECT_NOTES, {"encounter_ids": encounter_ids})
    ]


class Service:
    """The ports' threads call `receive` and read scores, while one thread does the scoring in `run`."""

    def __init__(
        self, store: Store, scoring: Scoring | ScoringProcess, settings: ServiceSettings, reading: ReadingSettings
    ) -> None:
        self.store = store
        self.settings = settings
        self.reading = reading
        self.model = scoring.describe()
        # The type of the error that is holding up scoring, or blank.
        self.failure = ""
        self._scoring = scoring
        self._checker = UpdateChecker(store, reading, has_window=self.model.window_hours is not None)
        self._work_arrived = threading.Event()
        self._stopping = threading.Event()
        self._round_ended = threading.Condition()
        self._rounds = 0
        # Patients who have left keep the scores that they had, which a silent trial is judged on.
        self._requeue((_encounters.model != self.model.fingerprint) & (_encounters.status == Status.ADMITTED))

    def receive(self, body: bytes, sender: str, read: Callable[[], Update]) -> Update:
        """Return once the message is stored. One that cannot be used is kept for review, and raises."""
        try:
            update = self._checker.checked(read())
        except sa.exc.SQLAlchemyError:
            raise
        except Exception as error:
            # A library's message may quote the note, so only its type is given.
            reason = f"The message cannot be read ({type(error).__name__})."
            if isinstance(error, InputError):
                reason = str(error)
            self.store.reject(body, sender, reason)
            raise InputError(reason) from None
        self.store.accept(_digest_of(body, update), update)
        self._work_arrived.set()
        return update

    def current(self, encounter_id: str) -> Encounter | None:
        """Return an encounter, after a short wait for any note that is not yet scored."""
        deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
        while True:
            rounds_before = self._rounds
            encounter = self.store.encounter(encounter_id)
            if not encounter or not encounter.pending or time.monotonic() > deadline:
                return encounter
            with self._round_ended:
                if self._rounds == rounds_before:
                    self._round_ended.wait(deadline - time.monotonic())

    def scores_of(self, encounter: Encounter) -> JsonObject:
        scores = encounter.scores or self.model.unscored(encounter.id)
        return {**scores, "pending": encounter.pending > 0, "problem": encounter.problem or None}

    def evidence(self, encounter: Encounter) -> list[Span]:
        with self.store.reading() as connection:
            cases = self._cases(connection, self._scored_together(connection, [encounter]))
        return self._scoring.evidence(cases[0]) if cases else []

    def answer(self, alert_id: str, state: AlertState, who: str) -> None:
        with self.store.writing() as connection:
            encounter_id = alerts.answer(connection, alert_id, state, who)
        encounter = self.store.encounter(encounter_id) if encounter_id else None
        if encounter:
            self.store.record_access(who, f"{state} an alert", [encounter])

    def run(self) -> None:
        """Score until stopped. While the store or the model is down, keep trying."""
        next_upkeep = 0.0
        while not self._stopping.is_set():
            self._work_arrived.clear()
            try:
                if time.monotonic() >= next_upkeep:
                    self._do_upkeep()
                    next_upkeep = time.monotonic() + _UPKEEP_SECONDS
                scored = self.score_pending()
            except Exception as error:
                self._report_failure(type(error).__name__)
                self._stopping.wait(_RETRY_SECONDS)
                continue
            self.failure = ""
            if not scored:
                self._work_arrived.wait(_RETRY_SECONDS)

    def stop(self) -> None:
        self._stopping.set()
        self._work_arrived.set()

    def score_pending(self) -> int:
        """Score one round, and return its number of encounters.

        Nothing is settled until the round's end, so after a crash it is simply repeated.
        """
        with self.store.reading() as connection:
            encounters = self._scored_together(connection, read_encounters(connection, _SELECT_PENDING))
            if not encounters:
                return 0
            cases = self._cases(connection, encounters)
        outcomes = self._scoring.score(cases) if cases else {}
        self._settle(encounters, outcomes)
        with self._round_ended:
            self._rounds += 1
            self._round_ended.notify_all()
        return len(encounters)

    def _report_failure(self, failure: str) -> None:
        if failure != self.failure:
            log.warning(f"Scoring is held up by {failure}. Notes that were acknowledged are safe.")
        self.failure = failure

    def _do_upkeep(self) -> None:
        """Delete old text, and try again those whose scoring failed."""
        self.store.purge(self.settings.retention_days)
        self._requeue(_encounters.problem.not_in(["", WAITING_FOR_ADMISSION]))

    def _requeue(self, condition: sa.ColumnElement[bool]) -> None:
        with self.store.writing() as connection:
            connection.execute(
                db.encounters.update().where(condition, ~_encounters.purged).values(pending=_encounters.pending + 1)
            )

    def _scored_together(self, connection: sa.Connection, encounters: list[Encounter]) -> list[Encounter]:
        """Return these encounters and, if the task's unit is the patient, their patients' others."""
        if not self.model.by_patient:
            return encounters
        same_patient = _encounters.patient_id.in_({encounter.patient_id for encounter in encounters} - {""})
        themselves = _encounters.id.in_([encounter.id for encounter in encounters])
        return read_encounters(connection, sa.select(db.encounters).where(same_patient | themselves))

    def _cases(self, connection: sa.Connection, encounters: list[Encounter]) -> list[Case]:
        """Group the encounters that still stand with their notes. A case with no note is left out."""
        cases: dict[tuple[str, str], Case] = {}
        case_of_encounter = {}
        for encounter in encounters:
            if encounter.status in GONE:
                continue
            if self.model.by_patient and encounter.patient_id:
                unit = ("patient", encounter.patient_id)
            else:
                unit = ("encounter", encounter.id)
            case = cases.setdefault(unit, Case(encounters=[], notes=[]))
            case.encounters.append(encounter.record())
            case_of_encounter[encounter.id] = case
        for note in _notes_of(connection, list(case_of_encounter)):
            case_of_encounter[note.encounter_id].notes.append(note)
        return [case for case in cases.values() if case.notes]

    def _settlement(self, encounter: Encounter, outcome: Outcome) -> _Settlement:
        """A score stands while its encounter is held, and can only rise once its text is purged."""
        scores = outcome.scores or self.model.unscored(encounter.id)
        has_score = encounter.is_scored and encounter.status not in GONE
        if not (has_score and (outcome.problem or encounter.purged)):
            return _Settlement(scores=scores, problem=outcome.problem, model=self.model.fingerprint)
        # A merge may have given the encounter a new id since it was scored.
        kept: Scores = {**(encounter.scores or {}), "encounter_id": encounter.id}
        if scores["status"] == "scored" and encounter.model == self.model.fingerprint:
            kept = _higher_of(kept, scores, self.model.labels)
        return _Settlement(scores=kept, problem=outcome.problem, model=encounter.model)

    def _settle(self, encounters: list[Encounter], outcomes: dict[str, Outcome]) -> None:
        """Write a round's scores and alerts, in one transaction."""
        changes = []
        scores = {}
        for encounter in encounters:
            settlement = self._settlement(encounter, outcomes.get(encounter.id, Outcome()))
            changes.append({"key": encounter.id, "changes_seen": encounter.pending, **settlement._asdict()})
            scores[encounter.id] = settlement.scores
        with self.store.writing() as connection:
            connection.execute(_SETTLE, changes)
            # A result that a newer message has overtaken must not raise an alert.
            up_to_date = sa.select(_encounters.id).where(_encounters.id.in_(scores), _encounters.pending == 0)
            current_scores = {encounter_id: scores[encounter_id] for encounter_id in connection.scalars(up_to_date)}
            alerts.follow_flags(connection, current_scores, self.model.labels)
