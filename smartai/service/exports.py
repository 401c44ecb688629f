"""What the store holds, as tables."""

from typing import Literal

import pandas as pd
import sqlalchemy as sa

from smartai.config import ReadingSettings
from smartai.errors import InputError
from smartai.service import database as db
from smartai.service.rows import GONE, Encounter
from smartai.service.scoring import encounter_sheet, with_ages
from smartai.service.store import Store, read_encounters
from smartai.support.progress import log

_MODEL_ID_LENGTH = 12
_DEMOGRAPHICS = ["patient_id", "admit_time", "age", "sex", "race", "ethnicity"]


def _short_model_id(encounter: Encounter) -> str:
    return str(encounter.model)[:_MODEL_ID_LENGTH]


def _scored_by(store: Store, model_id: str | None) -> list[Encounter]:
    """Return the encounters of the model whose fingerprint starts so, or else of the newest encounter's model."""
    columns = db.encounters.c
    query = sa.select(db.encounters).where(columns.model.is_not(None), columns.status.not_in(GONE))
    with store.reading() as connection:
        encounters = read_encounters(connection, query.order_by(columns.created))
    if encounters and not model_id:
        model_id = encounters[-1].model
    chosen = [encounter for encounter in encounters if str(encounter.model).startswith(str(model_id))]
    if not chosen:
        raise InputError("The store has no such scores yet.")
    other_ids = sorted(set(map(_short_model_id, encounters)) - {_short_model_id(chosen[0])})
    if other_ids:
        left_out = len(encounters) - len(chosen)
        log.warning(f"Left out: {left_out:,} encounters of other models. --model-id takes {', '.join(other_ids)}.")
    return chosen


def scores_table(store: Store, reading: ReadingSettings, who: str, model_id: str | None = None) -> pd.DataFrame:
    """Return one model's scores with demographics, as `evaluate --scores` reads them.

    Worklist answers are not labels, and are left out.
    """
    encounters = _scored_by(store, model_id)
    store.record_access(who, "exported scores", encounters)
    scores = pd.DataFrame([encounter.scores for encounter in encounters])
    scores = scores.astype({column: "Int8" for column in scores.columns if column.endswith("_flag")})
    sheet = with_ages(encounter_sheet([encounter.record() for encounter in encounters]), reading)
    return scores.join(sheet.frame[_DEMOGRAPHICS])


def _in_time_order(store: Store, table: sa.Table, time_column: str) -> pd.DataFrame:
    rows = store.rows(sa.select(table).order_by(table.c[time_column]))
    frame = pd.DataFrame(rows, columns=table.columns.keys())
    frame[time_column] = pd.to_datetime(frame[time_column].astype(float), unit="s", utc=True).dt.floor("s")
    return frame


def log_table(store: Store, name: Literal["alerts", "audit", "rejected"]) -> pd.DataFrame:
    if name == "alerts":
        return _in_time_order(store, db.alerts, "raised")
    if name == "audit":
        return _in_time_order(store, db.audit, "time")
    frame = _in_time_order(store, db.rejected, "received")
    return frame.assign(body=[body.decode(errors="replace") for body in frame["body"]])
