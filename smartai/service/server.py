"""Starting the service: what it refuses to start with, and its two ports."""

import socket
import ssl
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

import uvicorn

from smartai.config import ServiceSettings, Settings, is_loopback, with_options
from smartai.errors import InputError
from smartai.service.claim import claimed
from smartai.service.core import Service
from smartai.service.drift import Reference, reference_of
from smartai.service.http_server import http_config
from smartai.service.mllp import Listener
from smartai.service.monitoring import Monitor
from smartai.service.scoring import open_scoring
from smartai.service.scoring_process import ScoringProcess
from smartai.service.store import Store
from smartai.service.web import create_app
from smartai.support.progress import log
from smartai.validation.runs import RunFolder

_SHORTEST_REMOTE_TOKEN = 24


def _check_exposure(settings: ServiceSettings, token: str) -> None:
    if not token:
        raise InputError(
            "SMARTAI_TOKEN is not set. Set it to a long random secret, such as `openssl rand -hex 32` gives."
        )
    if settings.client_ca and not settings.certificate:
        raise InputError("service.client_ca needs TLS. Set service.certificate and service.private_key.")
    if is_loopback(settings.host):
        return
    if not (settings.certificate and settings.allow):
        raise InputError(
            f"{settings.host}: is not loopback. First set certificate, private_key and allow under [service]."
        )
    if len(token) < _SHORTEST_REMOTE_TOKEN:
        raise InputError(f"SMARTAI_TOKEN is under {_SHORTEST_REMOTE_TOKEN} characters. Choose a longer one.")


def _checked_reference(model: Path, is_demo: bool) -> Reference:
    """Refuse a model that must not screen patients. Of any other, return the scores that drift is measured from."""
    run = RunFolder(model)
    if run.card.synthetic and not is_demo:
        raise InputError(
            f"{model}: was trained on synthetic notes, so it must not screen patients. Try `smartai demo --serve`."
        )
    calibration = run.bundle.calibration
    if calibration is None:
        raise InputError(f"{model}: is not calibrated. Run `smartai calibrate --model {model}`.")
    if not run.has_predictions:
        log.warning("The bundle came without its run, so drift from the validation cohort is not monitored.")
        return {}
    return reference_of(run, calibration)


def _mllp_tls(settings: ServiceSettings) -> ssl.SSLContext | None:
    if not settings.certificate:
        return None
    try:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=settings.client_ca)
        context.load_cert_chain(settings.certificate, settings.private_key)
    except OSError:
        raise InputError("service.certificate, private_key or client_ca cannot be loaded. Give PEM files.") from None
    context.verify_mode = ssl.CERT_REQUIRED if settings.client_ca else ssl.CERT_NONE
    return context


@contextmanager
def open_ports(service: Service, tls: ssl.SSLContext | None) -> Iterator[tuple[Listener, socket.socket]]:
    """Bind the HL7 listener and the HTTP socket."""
    settings = service.settings
    with ExitStack() as stack:
        try:
            listener = stack.enter_context(Listener(service, tls))
            http_socket = socket.create_server((settings.host, settings.port), family=listener.address_family)
        except OSError as error:
            raise InputError(
                f"{settings.host}, port {settings.port} or {settings.mllp_port}: {error.strerror}. Choose others."
            ) from None
        stack.enter_context(http_socket)
        http_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        yield listener, http_socket


@contextmanager
def _listening_and_scoring(service: Service, listener: Listener) -> Iterator[None]:
    threading.Thread(target=listener.serve_forever, kwargs={"poll_interval": 0.1}, daemon=True).start()
    scorer = threading.Thread(target=service.run)
    scorer.start()
    try:
        yield
    finally:
        service.stop()
        scorer.join()
        listener.shutdown()


def _worklist_address(settings: ServiceSettings, http_socket: socket.socket) -> str:
    scheme = "https" if settings.certificate else "http"
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    port = http_socket.getsockname()[1]
    return f"{scheme}://{host}:{port}"


def serve(
    model: Path | None, settings: Settings, token: str, demo: Callable[[Service, str], object] | None = None
) -> None:
    """Run until interrupted. `demo` is run beside the service, with the worklist's address."""
    _check_exposure(settings.service, token)
    reference = _checked_reference(model, is_demo=demo is not None) if model else {}
    tls = _mllp_tls(settings.service)
    scoring = ScoringProcess(partial(open_scoring, model, with_options(settings, workers=1)))
    with ExitStack() as stack:
        stack.enter_context(closing(scoring))
        # A model that cannot be opened is refused before a store is made.
        scoring.describe()
        store = stack.enter_context(closing(Store(settings.service.store)))
        stack.enter_context(claimed(store.engine))
        service = Service(store, scoring, settings.service, settings.reading)
        app = create_app(service, token, Monitor(service, reference, settings.fairness.age_bands))
        listener, http_socket = stack.enter_context(open_ports(service, tls))
        stack.enter_context(_listening_and_scoring(service, listener))

        address = _worklist_address(settings.service, http_socket)
        log.info(f"Worklist at {address}, and HL7 on port {listener.server_address[1]}.")
        log.info("Cards are shown." if settings.service.alerts else "Silent: no card is shown until you add --alerts.")
        if demo:
            threading.Thread(target=demo, args=[service, address], daemon=True).start()
        uvicorn.Server(http_config(app, settings.service)).run([http_socket])
