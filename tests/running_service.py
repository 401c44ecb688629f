"""A service in this process, and a client for both its ports."""

import socket
import threading
import uuid
from contextlib import closing, contextmanager

import sqlalchemy as sa
import uvicorn
from httpx import Client

from benchmarks.live import TOKEN, send
from smartai.config import Settings
from smartai.service import database as db
from smartai.service.core import Service
from smartai.service.mllp import Listener
from smartai.service.scoring import Scoring
from smartai.service.server import _protocol
from smartai.service.store import Store
from smartai.service.web import create_app
from tests.feeds import message

HEROIN, PASSWORD = "Injects heroin daily.", "a long enough password"


class Running:
    def __init__(self, service, web, mllp):
        self.service, self.web, self.mllp = service, web, mllp

    def send(self, *arguments, **fields):
        return send(self.mllp, message(*arguments, **fields).encode())

    def scores(self, name="V1"):
        return self.web.get(f"/encounters/{name}").json()

    def alerts(self):
        self.scores()
        return [(row.encounter_id, row.label, row.state) for row in self.service.store.rows(sa.select(db.alerts))]

    def cards(self, name="V1", system="urn:visits"):
        visit = {
            "resourceType": "Encounter",
            "identifier": [{"system": "urn:other", "value": "V2"}, {"system": system, "value": name}],
        }
        context = {"userId": "Practitioner/7", "patientId": "p", "encounterId": "e"}
        hook = {
            "hook": "patient-view",
            "hookInstance": str(uuid.uuid4()),
            "context": context,
            "prefetch": {"encounter": visit},
        }
        return self.web.post("/cds-services/smartai", json=hook).json()["cards"]


@contextmanager
def running(store, model=None, settings=None, **own):
    own = {"mllp_port": 0, "alerts": True, "identifier_system": "urn:visits"} | own
    settings = Settings(**(settings or {}), service=own)
    service = Service(Store(str(store)), Scoring(model, settings), settings)
    app = create_app(service, TOKEN, {})
    server = uvicorn.Server(
        uvicorn.Config(
            app, http=_protocol(settings.service), interface="asgi3", lifespan="off", ws="none", log_config=None
        )
    )
    with Listener(service, None) as listener, socket.create_server(("127.0.0.1", 0)) as port:
        port.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        jobs = service.run, lambda: listener.serve_forever(0.01), lambda: server.run([port])
        web = Client(
            base_url=f"http://127.0.0.1:{port.getsockname()[1]}",
            headers={"Authorization": f"Bearer {TOKEN}"},
            trust_env=False,
        )
        for thread in (threads := [threading.Thread(target=job) for job in jobs]):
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
            service.store.engine.dispose()
