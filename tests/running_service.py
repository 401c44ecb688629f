"""A service in this process, and a client for both its ports."""

import base64
import socket
import threading
import uuid
from contextlib import closing, contextmanager
from functools import cache

import httpx
import sqlalchemy as sa
import uvicorn

from smartai.config import ServiceSettings, Settings
from smartai.service import database as db
from smartai.service.core import Service
from smartai.service.http_server import guarded_protocol
from smartai.service.monitoring import Monitor
from smartai.service.scoring import open_scoring
from smartai.service.server import open_ports
from smartai.service.store import Store
from smartai.service.web import create_app
from tests.feeds import message
from tests.service_process import AUTHORIZATION, TOKEN, send

HEROIN = "Injects heroin daily."
PASSWORD = "a long enough password"
VISIT_NUMBERS = "urn:visits"


def fhir_document(text, content_type, encounter_id, **fields):
    attachment = {"contentType": content_type, "data": base64.b64encode(text.encode()).decode()}
    return {
        "resourceType": "DocumentReference",
        "content": [{"attachment": attachment}],
        "context": {"encounter": [{"reference": f"Encounter/{encounter_id}"}]},
        **fields,
    }


def fhir_encounter(fhir_id, visit_number, **fields):
    identifier = {"system": VISIT_NUMBERS, "value": visit_number}
    return {"resourceType": "Encounter", "id": fhir_id, "identifier": [identifier], **fields}


class Running:
    def __init__(self, service, web, mllp):
        self.service = service
        self.web = web
        self.mllp = mllp

    def send(self, *arguments, **fields):
        """Send what `feeds.message` makes of the arguments, and return the acknowledgement's code."""
        return send(self.mllp, message(*arguments, **fields).encode())

    def rows(self, table):
        return self.service.store.rows(sa.select(table))

    def scores(self, encounter_id="V1"):
        return self.web.get(f"/encounters/{encounter_id}").json()

    def wait_for_scoring(self):
        """Asking for V1's scores waits until they are up to date."""
        self.scores()

    def alerts(self):
        self.wait_for_scoring()
        return [(row.encounter_id, row.label, row.state) for row in self.rows(db.alerts)]

    def cards(self, visit_number="V1", system=VISIT_NUMBERS):
        identifiers = [{"system": "urn:other", "value": "V2"}, {"system": system, "value": visit_number}]
        hook = {
            "hook": "patient-view",
            "hookInstance": str(uuid.uuid4()),
            "context": {"userId": "Practitioner/7", "patientId": "p", "encounterId": "e"},
            "prefetch": {"encounter": {"resourceType": "Encounter", "identifier": identifiers}},
        }
        return self.web.post("/cds-services/smartai", json=hook).json()["cards"]


@cache
def rules_scoring(task, timezone):
    return open_scoring(None, Settings(task=task, timezone=timezone))


@contextmanager
def running(store, model=None, task="misuse", timezone=None, **service_options):
    """Run a model or, with none, a task's rules. Cards are shown unless `alerts` says otherwise."""
    settings = Settings(task=task, timezone=timezone)
    scoring = open_scoring(model, settings) if model else rules_scoring(task, timezone)
    defaults = {"port": 0, "mllp_port": 0, "alerts": True, "identifier_system": VISIT_NUMBERS}
    service = Service(Store(str(store)), scoring, ServiceSettings(**defaults | service_options), settings.reading)
    app = create_app(service, TOKEN, Monitor(service, {}, settings.fairness.age_bands))
    # Unlike `http_config`, this leaves the process's logging alone.
    config = uvicorn.Config(
        app, http=guarded_protocol(service.settings), interface="asgi3", lifespan="off", ws="none", log_config=None
    )
    server = uvicorn.Server(config)
    with closing(service.store), open_ports(service, tls=None) as (listener, http_socket):
        address = f"http://127.0.0.1:{http_socket.getsockname()[1]}"
        web = httpx.Client(base_url=address, headers=AUTHORIZATION, trust_env=False)
        threads = [
            threading.Thread(target=service.run),
            threading.Thread(target=listener.serve_forever, kwargs={"poll_interval": 0.01}),
            threading.Thread(target=server.run, args=[[http_socket]]),
        ]
        for thread in threads:
            thread.start()
        try:
            with closing(web), socket.create_connection(listener.server_address) as mllp:
                yield Running(service, web, mllp)
        finally:
            server.should_exit = True
            service.stop()
            listener.shutdown()
            for thread in threads:
                thread.join()
