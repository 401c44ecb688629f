"""The service with a synthetic feed."""

import secrets
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from smartai.cohort.sources.hl7 import Update
from smartai.cohort.sources.hl7_message import Message
from smartai.cohort.synthetic.generator import write_cohort
from smartai.config import Settings
from smartai.service.access import set_password
from smartai.service.core import Service
from smartai.service.feed import cohort_messages, read_text_table
from smartai.service.intake import from_hl7
from smartai.service.server import serve

_ENCOUNTERS = 5000
_SECONDS_BETWEEN_MESSAGES = 0.005


def _read(data: bytes) -> Update:
    return from_hl7(Message(data, "The demo's feed"))


def serve_demo(model: Path, settings: Settings, token: str) -> None:
    with TemporaryDirectory() as scratch:
        folder = Path(scratch) / "feed"
        write_cohort(folder, _ENCOUNTERS, seed=1, brief=True)
        notes = read_text_table(folder / "notes.csv")
        encounters = read_text_table(folder / "encounters.csv")

    def feed(service: Service, address: str) -> None:
        password = secrets.token_urlsafe(12)
        set_password(service.store, "demo", password)
        print(f"Open {address} and sign in as demo, with the password {password}\nCtrl-C stops it.", flush=True)
        for data in cohort_messages(notes, encounters):
            service.receive(data, "demo", partial(_read, data))
            time.sleep(_SECONDS_BETWEEN_MESSAGES)

    serve(model, settings, token or secrets.token_urlsafe(32), demo=feed)
