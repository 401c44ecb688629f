"""Starting the service: what it refuses to start with, and its two ports."""

import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from smartai.config import ServiceSettings, Settings, is_loopback
from smartai.errors import InputError
from smartai.service.claim import claimed
from smartai.service.core import Service
from smartai.service.drift import Reference, reference_of
from smartai.service.limits import MOST_CONNECTIONS, is_allowed
from smartai.service.mllp import Listener
from smartai.service.scoring_process import ScoringProcess
from smartai.service.store import Store
from smartai.service.web import create_app
from smartai.support.progress import log
from smartai.validation.runs import Run

_SHORTEST_REMOTE_TOKEN = 24
_REQUEST_SECONDS = 60


def _tls(settings: ServiceSettings, client_ca: Path | None) -> ssl.SSLContext | None:
    if not settings.certificate:
        return None
    try:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=client_ca)
        context.load_cert_chain(settings.certificate, settings.private_key)
    except OSError:
        raise InputError("service.certificate, private_key or client_ca cannot be loaded. Give PEM files.") from None
    context.verify_mode = ssl.CERT_REQUIRED if client_ca else ssl.CERT_NONE
    return context


def _check_exposure(settings: ServiceSettings, token: str) -> None:
    if not token:
        raise InputError(
            "SMARTAI_TOKEN is not set. Set it to a long random secret, such as `openssl rand -hex 32` gives."
        )
    if settings.client_ca and not settings.certificate:
        raise InputError("service.client_ca needs TLS. Set service.certificate and service.private_key.")
    if not is_loopback(settings.host):
        if not (settings.certificate and settings.allow):
            raise InputError(
                f"{settings.host}: is not loopback. First set certificate, private_key and allow under [service]."
            )
        if len(token) < _SHORTEST_REMOTE_TOKEN:
            raise InputError(f"SMARTAI_TOKEN is under {_SHORTEST_REMOTE_TOKEN} characters. Choose a longer one.")


def _reference(model: Path, settings: Settings, demo: bool) -> Reference:
    run = Run(model)
    if run.card.synthetic and not demo:
        raise InputError(
            f"{model}: was trained on synthetic notes, so it must not screen patients. Try `smartai demo --serve`."
        )
    if run.bundle.calibration is None:
        raise InputError(f"{model}: is not calibrated. Run `smartai calibrate --model {model}`.")
    if not run.has_predictions:
        log.warning("The bundle came without its run, so drift from the validation cohort is not monitored.")
        return {}
    return reference_of(run, run.bundle.calibration, settings)


def _protocol(settings: ServiceSettings) -> type[H11Protocol]:
    class Guarded(H11Protocol):
        """Uvicorn has no allow-list, and waits for ever for a request to end."""

        def connection_made(self, transport: Any) -> None:
            super().connection_made(transport)
            self._start_clock()
            if not (self.client and is_allowed(self.client[0], settings)):
                transport.abort()

        def _start_clock(self) -> None:
            self._clock = self.loop.call_later(min(_REQUEST_SECONDS, settings.idle_seconds), self._end_if_unfinished)

        def _end_if_unfinished(self) -> None:
            if not self.cycle or self.cycle.more_body or self.cycle.response_complete:
                self.transport.abort()

        def on_response_complete(self) -> None:
            self._clock.cancel()
            self._start_clock()
            super().on_response_complete()

        def connection_lost(self, exc: Exception | None) -> None:
            self._clock.cancel()
            super().connection_lost(exc)

    return Guarded


def serve(
    model: Path | None, settings: Settings, token: str, demo: Callable[[Service, str], object] | None = None
) -> None:
    """Run until interrupted. `demo` is run beside the service, with the worklist's address."""
    own = settings.service
    _check_exposure(own, token)
    reference, tls = _reference(model, settings, demo is not None) if model else {}, _tls(own, own.client_ca)
    with ExitStack() as stack:
        scoring = stack.enter_context(closing(ScoringProcess(model, settings)))
        scoring.describe()
        store = Store(own.store)
        stack.callback(store.engine.dispose)
        stack.enter_context(claimed(store.engine))
        service = Service(store, scoring, settings)
        app = create_app(service, token, reference)
        try:
            listener = stack.enter_context(Listener(service, tls))
            web = stack.enter_context(socket.create_server((own.host, own.port), family=listener.address_family))
        except OSError as error:
            raise InputError(
                f"{own.host}, port {own.port} or {own.mllp_port}: {error.strerror}. Choose others."
            ) from None
        web.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        threading.Thread(target=listener.serve_forever, args=[0.1], daemon=True).start()
        stack.callback(listener.shutdown)
        (scorer := threading.Thread(target=service.run)).start()
        stack.callback(scorer.join)
        stack.callback(service.stop)
        host = f"[{own.host}]" if ":" in own.host else own.host
        address = f"http{'s' * bool(tls)}://{host}:{web.getsockname()[1]}"
        log.info(f"Worklist at {address}, and HL7 on port {listener.server_address[1]}.")
        log.info("Cards are shown." if own.alerts else "Silent: no card is shown until you add --alerts.")
        if demo:
            threading.Thread(target=demo, args=[service, address], daemon=True).start()
        config = uvicorn.Config(
            app,
            http=_protocol(own),
            interface="asgi3",
            ws="none",
            lifespan="off",
            log_level="error",
            access_log=False,
            server_header=False,
            proxy_headers=False,
            limit_concurrency=MOST_CONNECTIONS,
            timeout_graceful_shutdown=5,
            ssl_certfile=own.certificate,
            ssl_keyfile=own.private_key,
        )
        uvicorn.Server(config).run([web])
