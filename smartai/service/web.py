"""The HTTP routes. Each but /health and the sign-in form needs a caller."""

from typing import Annotated
from urllib.parse import parse_qsl

from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from smartai.cohort.limits import json_object
from smartai.cohort.sources.hl7 import Update
from smartai.errors import InputError
from smartai.service import cds_hooks, pages
from smartai.service.access import SESSION_SECONDS, RecordSystem, Session, Sessions, same_secret
from smartai.service.alerts import WORKLIST_ANSWERS, AlertState
from smartai.service.core import Service
from smartai.service.intake import from_fhir, from_json
from smartai.service.limits import RateLimit
from smartai.service.monitoring import Monitor
from smartai.service.prometheus import SnapshotCollector
from smartai.support.progress import log

_COOKIE = "smartai_session"
_LONGEST_FORM = 4096
_SAFE_HEADERS = [
    (b"cache-control", b"no-store"),
    (
        b"content-security-policy",
        b"default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'",
    ),
    (b"referrer-policy", b"no-referrer"),
    (b"x-content-type-options", b"nosniff"),
]


def _guarded(app: ASGIApp, rate_limit: RateLimit) -> ASGIApp:
    """Limit the rate, add the safe headers, and keep any error's text out of the log."""

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_safely(message: Message) -> None:
            if "headers" in message:
                message = {**message, "headers": [*message["headers"], *_SAFE_HEADERS]}
            await send(message)

        host, _port = scope["client"]
        respond = app
        if not rate_limit.allows(host):
            respond = JSONResponse({"detail": "Too many requests."}, 429, headers={"Retry-After": "1"})
        try:
            await respond(scope, receive, send_safely)
        except Exception as error:
            log.warning(f"A request failed with {type(error).__name__}.")

    return guard


async def _read_body(request: Request, max_bytes: int) -> bytes:
    too_long = HTTPException(413, f"The body is over {max_bytes:,} bytes.")
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise too_long
    body = bytearray()
    async for block in request.stream():
        body += block
        if len(body) > max_bytes:
            raise too_long
    return bytes(body)


async def _read_form(request: Request) -> dict[str, str]:
    body = await _read_body(request, _LONGEST_FORM)
    return dict(parse_qsl(body.decode(errors="replace")))


Form = Annotated[dict[str, str], Depends(_read_form)]


def _bearer_token(request: Request) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def _unknown_caller() -> HTTPException:
    return HTTPException(401, "Send Authorization: Bearer with a valid token.", headers={"WWW-Authenticate": "Bearer"})


def _add_program_routes(app: FastAPI, service: Service, token: str, monitor: Monitor) -> None:
    """Add the routes for feeds, Prometheus and the record system. A caller is named as the audit log names it."""
    settings = service.settings
    record_system = RecordSystem(settings.jwks, settings) if settings.jwks else None

    async def program(request: Request) -> str:
        if not same_secret(_bearer_token(request), token):
            raise _unknown_caller()
        host = request.client.host if request.client else ""
        return f"the token at {host}"

    async def cds_client(request: Request) -> str:
        if record_system is None:
            return await program(request)
        issuer = record_system.issuer_of(_bearer_token(request), request.url.path)
        if not issuer:
            raise _unknown_caller()
        return issuer

    async def body(request: Request) -> bytes:
        return await _read_body(request, settings.max_bytes)

    @app.post("/notes")
    @app.post("/encounters")
    @app.post("/fhir/DocumentReference")
    @app.post("/fhir/Encounter")
    def receive(caller: Annotated[str, Depends(program)], data: Annotated[bytes, Depends(body)]) -> Response:
        def read() -> Update:
            given = json_object(data, "The body")
            return from_fhir(given, settings.identifier_system) if "resourceType" in given else from_json(given)

        update = service.receive(data, caller, read)
        return JSONResponse({"encounter_id": update.encounter["encounter_id"]}, 202)

    @app.get("/encounters/{encounter_id:path}")
    def scores(caller: Annotated[str, Depends(program)], encounter_id: str) -> Response:
        encounter = service.current(encounter_id)
        if not encounter:
            raise HTTPException(404, "No such encounter.")
        service.store.record_access(caller, "read scores", [encounter])
        return JSONResponse(service.scores_of(encounter))

    @app.get("/metrics", dependencies=[Depends(program)])
    def metrics() -> Response:
        return Response(generate_latest(SnapshotCollector(monitor.snapshot())), media_type=CONTENT_TYPE_LATEST)

    @app.get("/cds-services", dependencies=[Depends(cds_client)])
    async def discovery() -> Response:
        return JSONResponse(cds_hooks.DISCOVERY)

    @app.post(f"/cds-services/{cds_hooks.SERVICE_ID}")
    def hook(caller: Annotated[str, Depends(cds_client)], data: Annotated[bytes, Depends(body)]) -> Response:
        return JSONResponse({"cards": cds_hooks.cards(service, json_object(data, "The body"), caller)})

    @app.post(f"/cds-services/{cds_hooks.SERVICE_ID}/feedback")
    def feedback(caller: Annotated[str, Depends(cds_client)], data: Annotated[bytes, Depends(body)]) -> Response:
        cds_hooks.feedback(service, json_object(data, "The body"), caller)
        return JSONResponse({})


def _add_user_routes(app: FastAPI, service: Service, token: str, monitor: Monitor) -> None:
    """Add the pages, and the forms on them."""
    sessions = Sessions(service.store)
    sign_in_limit = RateLimit(per_second=1 / 30, burst=10)
    behind_https = (service.settings.public_url or "").startswith("https")

    def session_of(request: Request) -> Session | None:
        return sessions.get(request.cookies.get(_COOKIE, ""))

    def submitter(request: Request, form: Form) -> Session:
        session = session_of(request)
        if not session or not same_secret(form.get("key", ""), session.form_key):
            raise HTTPException(401, "Open the worklist again, and sign in.")
        return session

    @app.get("/")
    @app.get("/worklist")
    def worklist(request: Request, page: int = 1) -> Response:
        session = session_of(request)
        if not session:
            return HTMLResponse(pages.sign_in_page(), 401)
        return HTMLResponse(pages.worklist_page(service, session, page))

    @app.get("/monitoring")
    def monitoring(request: Request) -> Response:
        session = session_of(request)
        if not session and not same_secret(_bearer_token(request), token):
            return HTMLResponse(pages.sign_in_page(), 401)
        return HTMLResponse(pages.monitoring_page(service, monitor.snapshot(), session))

    @app.post("/sign-in")
    def sign_in(request: Request, form: Form) -> Response:
        name = form.get("name", "")
        if not sign_in_limit.allows(name):
            return HTMLResponse(pages.sign_in_page("Too many attempts. Wait a minute."), 429)
        key = sessions.sign_in(name, form.get("password", ""))
        if not key:
            return HTMLResponse(pages.sign_in_page("The name or the password is wrong."), 401)
        response = RedirectResponse("worklist", 303)
        secure = behind_https or request.url.scheme == "https"
        response.set_cookie(_COOKIE, key, max_age=SESSION_SECONDS, secure=secure, httponly=True, samesite="strict")
        return response

    @app.post("/sign-out", dependencies=[Depends(submitter)])
    def sign_out(request: Request) -> Response:
        sessions.sign_out(request.cookies[_COOKIE])
        return RedirectResponse("worklist", 303)

    @app.post("/answer")
    def answer(session: Annotated[Session, Depends(submitter)], form: Form) -> Response:
        if form.get("state") not in WORKLIST_ANSWERS:
            raise InputError("Confirm or dismiss.")
        service.answer(form.get("alert", ""), AlertState(form["state"]), session.user)
        return RedirectResponse("worklist", 303)


def _bad_input(_request: Request, error: Exception) -> Response:
    return JSONResponse({"detail": str(error)}, 400)


def _unavailable(_request: Request, _error: Exception) -> Response:
    return JSONResponse({"detail": "Unavailable. Try again."}, 503)


def create_app(service: Service, token: str, monitor: Monitor) -> ASGIApp:
    app = FastAPI(openapi_url=None)
    app.add_exception_handler(InputError, _bad_input)
    app.add_exception_handler(Exception, _unavailable)

    @app.get("/health")
    async def health() -> Response:
        if service.failure:
            return JSONResponse({"status": "failing"}, 503)
        return JSONResponse({"status": "ok"})

    _add_program_routes(app, service, token, monitor)
    _add_user_routes(app, service, token, monitor)
    max_rate = service.settings.max_rate
    return _guarded(app, RateLimit(per_second=max_rate, burst=max_rate))
