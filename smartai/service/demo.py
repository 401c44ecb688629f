"""The service with a synthetic feed."""

import secrets
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from smartai.cohort.sources.hl7 import Update
from smartai.cohort.sources.hl7_message import Message
from smartai.cohort.synthetic.generator import write_cohort
from smartai.config import Settings
from smartai.service.access import set_password
from smartai.service.core import Service
from smartai.service.feed import cohort_messages
from smartai.service.intake import of_hl7
from smartai.service.server import serve

_ENCOUNTERS, _SECONDS_BETWEEN_MESSAGES = 5000, 0.005


def _read(data: bytes) -> Update:
    return of_hl7(Message(data, "The demo's feed"))


def serve_demo(model: Path, settings: Settings, token: str) -> None:
    with TemporaryDirectory() as name:
        write_cohort(folder := Path(name) / "feed", _ENCOUNTERS, seed=1, brief=True)
        tables = [
            pd.read_csv(folder / f"{table}.csv", dtype=str, keep_default_na=False) for table in ("notes", "encounters")
        ]

    def feed(service: Service, address: str) -> None:
        set_password(service.store, "demo", password := secrets.token_urlsafe(12))
        print(f"Open {address} and sign in as demo, with the password {password}\nCtrl-C stops it.", flush=True)
        for data in cohort_messages(*tables):
            service.receive(data, "demo", partial(_read, data))
            time.sleep(_SECONDS_BETWEEN_MESSAGES)

    serve(model, settings, token or secrets.token_urlsafe(32), feed)
