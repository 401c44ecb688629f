"""Killing the service again and again while a feed is sent to it, and counting what went wrong."""

import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import sqlalchemy as sa

from smartai import Screener
from smartai.config import load_settings
from smartai.service import database as db
from smartai.service.feed import cohort_messages, read_text_table
from smartai.service.store import Store
from tests.service_process import Live, send


class Feed(NamedTuple):
    """A synthetic project, and its tables as HL7 messages."""

    folder: Path
    notes: pd.DataFrame
    encounters: pd.DataFrame
    messages: list[bytes]


class Damage(NamedTuple):
    notes_lost: int
    alerts_doubled: int
    # The encounters whose scores differ from `screen`'s, and the alerts that differ from its flags.
    results_that_differ: int


def synthetic_feed(folder, encounter_count, *options):
    command = [sys.executable, "-m", "smartai", "synth", "--encounters", str(encounter_count), "--out", folder]
    subprocess.run([*command, *options], check=True, capture_output=True)
    notes = read_text_table(folder / "notes.csv")
    encounters = read_text_table(folder / "encounters.csv")
    return Feed(folder=folder, notes=notes, encounters=encounters, messages=list(cohort_messages(notes, encounters)))


class Sender:
    """It sends each message until it is acknowledged, as an interface engine does."""

    def __init__(self, live, messages):
        self.live = live
        self.messages = messages
        self.acknowledged = 0

    def send_the_rest(self):
        with suppress(OSError), self.live.connect() as connection:
            while self.acknowledged < len(self.messages):
                if send(connection, self.messages[self.acknowledged]) == "AA":
                    self.acknowledged += 1


def served_despite_kills(feed, kills, store, restart_database):
    """Return the service's scores once the whole feed is in. The kills are spread evenly over it."""
    live = Live(feed.folder, "serve", "--store", store)
    sender = Sender(live, feed.messages)
    rng = np.random.default_rng(0)
    for kill in range(kills):
        kill_after = len(feed.messages) * (kill + 1) // (kills + 1)
        sending = threading.Thread(target=sender.send_the_rest)
        with live:
            sending.start()
            if restart_database and kill == kills // 2:
                time.sleep(0.02)
                restart_database()
            while sender.acknowledged < kill_after:
                time.sleep(rng.uniform(0, 0.01))
        sending.join()
    with live:
        sender.send_the_rest()
        return pd.DataFrame([live.get(f"/encounters/{name}") for name in feed.encounters.encounter_id])


def flagged_in(scores):
    """Return the encounter and the label of each flag."""
    flagged = set()
    for column in scores.filter(like="_flag"):
        label = column.removesuffix("_flag")
        flagged |= {(name, label) for name in scores.encounter_id[scores[column].fillna(0) == 1]}
    return flagged


def score_matrix(scores):
    return scores.filter(regex="_score$").to_numpy(float)


def survive_kills(feed, kills, store, restart_database=None):
    served = served_despite_kills(feed, kills, store, restart_database)
    screener = Screener.from_rules(settings=load_settings(feed.folder / "smartai.toml"))
    expected = screener.screen(feed.notes, feed.encounters)
    with closing(Store(store)) as opened:
        stored_notes = opened.rows(sa.select(db.notes.c.id))
        open_alerts = opened.rows(sa.select(db.alerts).where(db.alerts.c.state == "open"))
    alerted = {(alert.encounter_id, alert.label) for alert in open_alerts}
    same_scores = np.isclose(score_matrix(served), score_matrix(expected), equal_nan=True).all(axis=1)
    return Damage(
        notes_lost=len(feed.notes) - len(stored_notes),
        alerts_doubled=len(open_alerts) - len(alerted),
        results_that_differ=int((~same_scores).sum()) + len(flagged_in(expected) ^ alerted),
    )
