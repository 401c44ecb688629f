"""What the store holds, as tables."""

from typing import Any

import pandas as pd
import sqlalchemy as sa

from smartai.config import Settings
from smartai.errors import InputError
from smartai.service import database as db
from smartai.service.core import facts_of
from smartai.service.scoring import encounter_sheet
from smartai.service.store import GONE, Store
from smartai.support.progress import log


def scores_table(store: Store, settings: Settings, who: str, model: str | None = None) -> pd.DataFrame:
    """One model's scores with demographics, as `evaluate --scores` reads them. Worklist answers are not labels."""
    encounter = db.encounters.c
    rows = store.rows(
        sa.select(db.encounters)
        .where(encounter.model.is_not(None), encounter.status.not_in(GONE))
        .order_by(encounter.created)
    )
    chosen = [row for row in rows if row.model.startswith(model or rows[-1].model)]
    if not chosen:
        raise InputError("The store has no such scores yet.")
    if others := sorted({row.model[:12] for row in rows} - {chosen[0].model[:12]}):
        log.warning(
            f"Left out: {len(rows) - len(chosen):,} encounters of other models. --model-id takes {', '.join(others)}."
        )
    store.record_access(who, "exported scores", chosen)
    scores = pd.DataFrame([row.scores for row in chosen])
    scores = scores.astype(dict.fromkeys(scores.filter(regex="_flag$").columns, "Int8"))
    facts = encounter_sheet(list(map(facts_of, chosen)), settings).frame
    return scores.join(facts[["patient_id", "admit_time", "age", "sex", "race", "ethnicity"]])


def _table(store: Store, table: sa.Table, time: str) -> pd.DataFrame:
    frame = pd.DataFrame(store.rows(sa.select(table).order_by(table.c[time])), columns=table.columns.keys())
    return frame.assign(**{time: pd.to_datetime(frame[time].astype(float), unit="s", utc=True).dt.floor("s")})


def log_table(store: Store, name: str) -> Any:
    if name == "rejected":
        frame = _table(store, db.rejected, "received")
        return frame.assign(body=[body.decode(errors="replace") for body in frame["body"]])
    return _table(store, db.audit, "time") if name == "audit" else _table(store, db.alerts, "raised")
