"""The live service's speed and durability: python -m benchmarks.service [speed] [sqlite] [postgres]"""

import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.plain_cnn import PAPER_SHAPE
from benchmarks.timing import PAPER_VOCABULARY, command
from smartai import Screener
from smartai.bundle import Bundle, save_bundle
from smartai.calibration.decision import Decision
from smartai.calibration.stored import Calibration
from smartai.config import load_settings
from smartai.models.networks.architectures import Network
from smartai.models.networks.predictor import NetworkPredictor
from tests.durability import survive_kills, synthetic_feed
from tests.postgres import running_postgres
from tests.service_process import Live, send

INTERLEAVED_ENCOUNTERS = 60
FLOOD_MESSAGES = 4000
PACED_MESSAGES = 2200
NOTES_A_SECOND = 100
KILLS = 20


def paper_sized_bundle(folder):
    """Save untrained weights of the paper's size, which cost as much to score as trained ones. They flag 5%."""
    command("train", "--arch", "logreg", "--epochs", 1, cwd=folder)
    small = Bundle(folder / "runs/logreg")
    padding = [str(number) for number in range(PAPER_VOCABULARY - len(small.model().tokens))]
    model = replace(
        small.model(), tokens=[*small.model().tokens, *padding], predictor=NetworkPredictor(Network(PAPER_SHAPE))
    )
    save_bundle(folder / "paper", small.card.model_copy(update={"synthetic": False}), model)

    screener = Screener.load(folder / "paper", load_settings(folder / "smartai.toml"))
    scores = screener.screen(folder / "notes.csv", folder / "encounters.csv")
    decisions = {label: Decision(None, scores[f"{label}_score"].quantile(0.95)) for label in small.card.labels}
    Bundle(folder / "paper").save_calibration(Calibration(decisions))


def encounter_of(message):
    """Return PV1-19."""
    pv1_fields = message.split(b"\rPV1|")[1].split(b"|")
    return pv1_fields[18].decode()


def is_note(message):
    return b"MDM^" in message[:80]


def interleaved(messages):
    """Have the encounters take turns, so that one round of scoring cannot serve several notes of the same one."""
    encounter_ids = pd.Series(map(encounter_of, messages))
    encounter_numbers, _ = pd.factorize(encounter_ids)
    turns = encounter_ids.groupby(encounter_ids).cumcount()
    order = np.lexsort((turns, encounter_numbers // INTERLEAVED_ENCOUNTERS))
    return [messages[row] for row in order]


def seconds_until_scored(live, message, sent):
    assert not live.get(f"/encounters/{encounter_of(message)}")["pending"]
    return time.perf_counter() - sent


def throughput(live, connection, messages):
    start = time.perf_counter()
    assert {send(connection, message) for message in messages} == {"AA"}
    seconds = seconds_until_scored(live, messages[-1], start)
    notes = sum(map(is_note, messages))
    print(f"{notes / seconds:.0f} notes a second, stored and scored, on one connection")


def latency(live, connection, messages):
    waits = []
    with ThreadPoolExecutor(32) as readers:
        due = time.perf_counter()
        for message in messages:
            if is_note(message):
                due += 1 / NOTES_A_SECOND
            time.sleep(max(0, due - time.perf_counter()))
            send(connection, message)
            if is_note(message):
                waits.append(readers.submit(seconds_until_scored, live, message, due))
    median, high = np.percentile([wait.result() * 1000 for wait in waits], [50, 99])
    print(
        f"At {NOTES_A_SECOND} notes a second, a score is read after {median:.0f} ms, "
        f"and {high:.0f} ms at the 99th percentile"
    )


def speed(feed):
    paper_sized_bundle(feed.folder)
    messages = interleaved(feed.messages)
    with Live(feed.folder, "serve", "--model", "paper") as live, live.connect() as connection:
        throughput(live, connection, messages[:FLOOD_MESSAGES])
        latency(live, connection, messages[FLOOD_MESSAGES : FLOOD_MESSAGES + PACED_MESSAGES])


def report(trial, damage):
    print(
        f"{trial}: {damage.notes_lost} notes lost, {damage.alerts_doubled} alerts doubled, "
        f"{damage.results_that_differ} results that differ from `screen`"
    )


def main(parts):
    with tempfile.TemporaryDirectory() as scratch:
        feed = synthetic_feed(Path(scratch) / "cohort", 800)
        if "speed" in parts:
            speed(feed)
        if "sqlite" in parts:
            report(f"SQLite, {KILLS} kills", survive_kills(feed, KILLS, str(feed.folder / "kills.db")))
        if "postgres" in parts:
            with running_postgres() as server:
                damage = survive_kills(feed, KILLS, server.url, restart_database=lambda: server.control("restart"))
            report(f"PostgreSQL, {KILLS} kills and a restart", damage)


if __name__ == "__main__":
    main(sys.argv[1:] or ["speed", "sqlite", "postgres"])
