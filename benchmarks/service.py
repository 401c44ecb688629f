"""The live service's speed and durability: python -m benchmarks.service [speed] [sqlite] [postgres]"""

import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import sqlalchemy as sa

from benchmarks.live import Live, send
from benchmarks.plain_cnn import PAPER_SHAPE
from benchmarks.postgres import running_postgres
from benchmarks.timing import PAPER_VOCABULARY, command
from smartai import Screener
from smartai.bundle import Bundle, save_bundle
from smartai.config import load_settings
from smartai.service import database as db
from smartai.service.feed import cohort_messages
from smartai.service.store import Store


def synthetic_feed(folder, encounters, *options):
    command("synth", "--encounters", encounters, "--out", folder, *options)
    tables = [pd.read_csv(folder / f"{name}.csv", dtype=str, keep_default_na=False) for name in ("notes", "encounters")]
    return tables, list(cohort_messages(*tables))


def paper_sized_bundle(folder):
    """Untrained weights of the paper's size, which cost as much to score as trained ones. It flags 5%."""
    from dataclasses import replace

    from smartai.bundle import Calibration
    from smartai.calibration.decision import Decision
    from smartai.models.networks.architectures import Network

    command("train", "--arch", "logreg", "--epochs", 1, cwd=folder)
    small = Bundle(folder / "runs/logreg")
    tokens = [*small.model.tokens, *map(str, range(PAPER_VOCABULARY - len(small.model.tokens)))]
    network = Network(PAPER_SHAPE)
    save_bundle(
        folder / "paper",
        small.card.model_copy(update={"synthetic": False}),
        replace(small.model, tokens=tokens, scorer=network),
    )
    scores = Screener.load(folder / "paper", load_settings(folder / "smartai.toml")).screen(
        folder / "notes.csv", folder / "encounters.csv"
    )
    decisions = {label: Decision(None, scores[f"{label}_score"].quantile(0.95)) for label in small.card.labels}
    Bundle(folder / "paper").save_calibration(Calibration(decisions))


def encounter_of(message):
    return message.split(b"\rPV1|")[1].split(b"|")[18].decode()


def speed(folder, messages):
    def readable(message, sent):
        assert not live.get(f"/encounters/{encounter_of(message)}")["pending"]
        return time.perf_counter() - sent

    # Sixty encounters' notes are interleaved, so that one round of scoring cannot serve several of the same encounter.
    names = pd.Series(map(encounter_of, messages))
    order = np.lexsort((names.groupby(names).cumcount(), pd.factorize(names)[0] // 60))
    messages = [messages[i] for i in order]
    with Live(folder, "serve", "--model", "paper") as live, live.connect() as connection:
        start, flood = time.perf_counter(), messages[:4000]
        assert {send(connection, message) for message in flood} == {"AA"}
        readable(flood[-1], start)
        notes = sum(b"MDM^" in message[:80] for message in flood)
        print(f"{notes / (time.perf_counter() - start):.0f} notes a second, stored and scored, on one connection")
        with ThreadPoolExecutor(32) as readers:
            due, waits = time.perf_counter(), []
            for message in messages[4000:6200]:
                is_note = b"MDM^" in message[:80]
                time.sleep(max(0, (due := due + is_note / 100) - time.perf_counter()))
                send(connection, message)
                waits += [readers.submit(readable, message, due)] if is_note else []
        median, high = np.percentile([wait.result() * 1000 for wait in waits], [50, 99])
        print(f"At 100 notes a second, a score is read after {median:.0f} ms, and {high:.0f} ms at the 99th percentile")


def survive_kills(folder, tables, messages, kills, store, restart=None):
    """Returns the notes lost, the alerts doubled, and the encounters whose scores or alerts differ from `screen`'s."""
    live, position, rng = Live(folder, "serve", "--store", store), 0, np.random.default_rng(0)

    def send_rest(until):
        nonlocal position
        with suppress(OSError), live.connect() as connection:
            while position < until:
                position += send(connection, messages[position]) == "AA"

    for kill in range(kills):
        with live:
            target = len(messages) * (kill + 1) // (kills + 1)
            (sender := threading.Thread(target=send_rest, args=[len(messages)])).start()
            if restart and kill == kills // 2:
                time.sleep(0.02)
                restart()
            while position < target:
                time.sleep(rng.uniform(0, 0.01))
        sender.join()
    with live:
        send_rest(len(messages))
        served = pd.DataFrame([live.get(f"/encounters/{name}") for name in tables[1].encounter_id])
    expected, opened = (
        Screener.from_rules(settings=load_settings(folder / "smartai.toml")).screen(*tables),
        Store(store),
    )
    stored = len(opened.rows(sa.select(db.notes.c.id)))
    alerts = [
        tuple(row)
        for row in opened.rows(
            sa.select(db.alerts.c.encounter_id, db.alerts.c.label).where(db.alerts.c.state == "open")
        )
    ]
    opened.engine.dispose()
    flagged = {
        (name, c[:-5])
        for c in expected.filter(like="_flag")
        for name in expected.encounter_id[expected[c].fillna(0) == 1]
    }
    same = np.isclose(*(table.filter(regex="_score$").to_numpy(float) for table in (served, expected)), equal_nan=True)
    return (
        len(tables[0]) - stored,
        len(alerts) - len(set(alerts)),
        int((~same).any(axis=1).sum()) + len(flagged ^ set(alerts)),
    )


def main(parts):
    with tempfile.TemporaryDirectory() as name:
        tables, messages = synthetic_feed(folder := Path(name) / "cohort", 800)
        if "speed" in parts:
            paper_sized_bundle(folder)
            speed(folder, messages)
        report = "{}: {} notes lost, {} alerts doubled, {} results that differ from `screen`".format
        if "sqlite" in parts:
            print(report("SQLite, 20 kills", *survive_kills(folder, tables, messages, 20, str(folder / "kills.db"))))
        if "postgres" in parts:
            with running_postgres() as server:
                counts = survive_kills(folder, tables, messages, 20, server.url, lambda: server.control("restart"))
            print(report("PostgreSQL, 20 kills and a restart", *counts))


if __name__ == "__main__":
    main(sys.argv[1:] or ["speed", "sqlite", "postgres"])
