"""The HTTP routes. Each but /health and the sign-in form needs a caller."""

import time
from collections.abc import Awaitable, Callable
from typing import Annotated, Any
from urllib.parse import parse_qsl

from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from smartai.cohort.limits import json_object
from smartai.errors import InputError
from smartai.service import alerts, cds_hooks, pages
from smartai.service.access import SESSION_SECONDS, RecordSystem, Session, Sessions, same
from smartai.service.core import Service
from smartai.service.drift import Reference
from smartai.service.intake import of_fhir, of_json
from smartai.service.limits import RateLimit
from smartai.service.monitoring import current_state
from smartai.support.progress import log

_COOKIE = "smartai_session"
_LONGEST_FORM = 4096
_HEADERS = [
    (b"cache-control", b"no-store"),
    (
        b"content-security-policy",
        b"default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'",
    ),
    (b"referrer-policy", b"no-referrer"),
    (b"x-content-type-options", b"nosniff"),
]
_UNKNOWN_CALLER = 401, "Send Authorization: Bearer with a valid token.", {"WWW-Authenticate": "Bearer"}
Asgi = Callable[[Any, Any, Any], Awaitable[None]]


def _guarded(app: Asgi, rate: RateLimit) -> Asgi:
    """Limits the rate, adds the safe headers, and keeps any error's text out of the log."""

    async def guard(scope: Any, receive: Any, send: Any) -> None:
        async def send_safely(message: Any) -> None:
            await send(message | {"headers": [*message["headers"], *_HEADERS]} if "headers" in message else message)

        busy = not rate.allows(scope["client"][0])
        try:
            await (JSONResponse({"detail": "Too many requests."}, 429, {"Retry-After": "1"}) if busy else app)(
                scope, receive, send_safely
            )
        except Exception as error:
            log.warning(f"A request failed with {type(error).__name__}.")

    return guard


async def _read(request: Request, limit: int) -> bytes:
    body, too_long = bytearray(), HTTPException(413, f"The body is over {limit:,} bytes.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_long
    async for block in request.stream():
        body += block
        if len(body) > limit:
            raise too_long
    return bytes(body)


async def _form(request: Request) -> dict[str, str]:
    return dict(parse_qsl((await _read(request, _LONGEST_FORM)).decode(errors="replace")))


def _bearer(request: Request) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def _sender(request: Request) -> str:
    return request.client.host if request.client else ""


def _add_program_routes(app: FastAPI, service: Service, token: str, state: Callable[[], Any]) -> None:
    settings = service.settings.service
    record_system = RecordSystem(settings.jwks, settings) if settings.jwks else None

    async def program(request: Request) -> str:
        if not same(_bearer(request), token):
            raise HTTPException(*_UNKNOWN_CALLER)
        return f"the token at {_sender(request)}"

    async def cds_client(request: Request) -> str:
        if record_system is None:
            return await program(request)
        if issuer := record_system.issuer_of(_bearer(request), request.url.path):
            return issuer
        raise HTTPException(*_UNKNOWN_CALLER)

    async def body(request: Request) -> bytes:
        return await _read(request, settings.max_bytes)

    @app.post("/notes")
    @app.post("/encounters")
    @app.post("/fhir/DocumentReference")
    @app.post("/fhir/Encounter")
    def receive(caller: Annotated[str, Depends(program)], data: Annotated[bytes, Depends(body)]) -> Response:
        def read() -> Any:
            given = json_object(data, "The body")
            return of_fhir(given, settings.identifier_system) if "resourceType" in given else of_json(given)

        return JSONResponse({"encounter_id": service.receive(data, caller, read).encounter["encounter_id"]}, 202)

    @app.get("/encounters/{name:path}")
    def scores(caller: Annotated[str, Depends(program)], name: str) -> Response:
        if not (row := service.current(name)):
            raise HTTPException(404, "No such encounter.")
        service.store.record_access(caller, "read scores", [row])
        return JSONResponse(service.scores_of(row))

    @app.get("/metrics", dependencies=[Depends(program)])
    def metrics() -> Response:
        return Response(generate_latest(state()), media_type=CONTENT_TYPE_LATEST)

    @app.get("/cds-services", dependencies=[Depends(cds_client)])
    async def discovery() -> Response:
        return JSONResponse(cds_hooks.DISCOVERY)

    @app.post(f"/cds-services/{cds_hooks.SERVICE_ID}")
    def hook(caller: Annotated[str, Depends(cds_client)], data: Annotated[bytes, Depends(body)]) -> Response:
        return JSONResponse(cds_hooks.cards(service, json_object(data, "The body"), caller))

    @app.post(f"/cds-services/{cds_hooks.SERVICE_ID}/feedback")
    def feedback(caller: Annotated[str, Depends(cds_client)], data: Annotated[bytes, Depends(body)]) -> Response:
        cds_hooks.feedback(service, json_object(data, "The body"), caller)
        return JSONResponse({})


def _add_user_routes(app: FastAPI, service: Service, token: str, state: Callable[[], Any]) -> None:
    sessions, attempts = Sessions(service.store), RateLimit(1 / 30, 10)

    def session_of(request: Request) -> Session | None:
        return sessions.of(request.cookies.get(_COOKIE, ""))

    def submitter(request: Request, form: Annotated[dict[str, str], Depends(_form)]) -> Session:
        if not (session := session_of(request)) or not same(form.get("key", ""), session.form_key):
            raise HTTPException(401, "Open the worklist again, and sign in.")
        return session

    @app.get("/")
    @app.get("/worklist")
    def worklist(request: Request, page: int = 1) -> Response:
        session = session_of(request)
        return (
            HTMLResponse(pages.worklist_page(service, session, page))
            if session
            else HTMLResponse(pages.sign_in_page(), 401)
        )

    @app.get("/monitoring")
    def monitoring(request: Request) -> Response:
        if (session := session_of(request)) or same(_bearer(request), token):
            return HTMLResponse(pages.monitoring_page(service, state(), session))
        return HTMLResponse(pages.sign_in_page(), 401)

    @app.post("/sign-in")
    def sign_in(request: Request, form: Annotated[dict[str, str], Depends(_form)]) -> Response:
        if not attempts.allows(form.get("name", "")):
            return HTMLResponse(pages.sign_in_page("Too many attempts. Wait a minute."), 429)
        if not (key := sessions.sign_in(form.get("name", ""), form.get("password", ""))):
            return HTMLResponse(pages.sign_in_page("The name or the password is wrong."), 401)
        response = RedirectResponse("worklist", 303)
        secure = request.url.scheme == "https" or (service.settings.service.public_url or "").startswith("https")
        response.set_cookie(_COOKIE, key, SESSION_SECONDS, secure=secure, httponly=True, samesite="strict")
        return response

    @app.post("/sign-out", dependencies=[Depends(submitter)])
    def sign_out(request: Request) -> Response:
        sessions.sign_out(request.cookies[_COOKIE])
        return RedirectResponse("worklist", 303)

    @app.post("/answer")
    def answer(
        session: Annotated[Session, Depends(submitter)], form: Annotated[dict[str, str], Depends(_form)]
    ) -> Response:
        if form.get("state") not in (alerts.CONFIRMED, alerts.DISMISSED):
            raise InputError("Confirm or dismiss.")
        service.answer(form.get("alert", ""), form["state"], session.user)
        return RedirectResponse("worklist", 303)


def create_app(service: Service, token: str, reference: Reference) -> Asgi:
    app, started = FastAPI(openapi_url=None), time.time()
    app.add_exception_handler(InputError, lambda _, error: JSONResponse({"detail": str(error)}, 400))
    app.add_exception_handler(Exception, lambda *_: JSONResponse({"detail": "Unavailable. Try again."}, 503))

    @app.get("/health")
    async def health() -> Response:
        return JSONResponse({"status": "failing"}, 503) if service.failure else JSONResponse({"status": "ok"})

    for add_routes in (_add_program_routes, _add_user_routes):
        add_routes(app, service, token, lambda: current_state(service, reference, started))
    return _guarded(app, RateLimit(service.settings.service.max_rate, service.settings.service.max_rate))
