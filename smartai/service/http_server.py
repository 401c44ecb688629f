"""Uvicorn, with an allow-list and a time limit on requests."""

import asyncio

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from smartai.config import ServiceSettings
from smartai.service.limits import MOST_CONNECTIONS, is_allowed

_REQUEST_SECONDS = 60


def guarded_protocol(settings: ServiceSettings) -> type[H11Protocol]:
    request_seconds = min(_REQUEST_SECONDS, settings.idle_seconds)

    class GuardedProtocol(H11Protocol):
        """Uvicorn has no allow-list, and waits for ever for a request to end."""

        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            super().connection_made(transport)
            self._start_clock()
            if not (self.client and is_allowed(self.client[0], settings.allow)):
                transport.abort()

        def _start_clock(self) -> None:
            self._clock = self.loop.call_later(request_seconds, self._end_if_unfinished)

        def _end_if_unfinished(self) -> None:
            # Only a whole request that is still being answered may take longer.
            if not self.cycle or self.cycle.more_body or self.cycle.response_complete:
                self.transport.abort()

        def on_response_complete(self) -> None:
            self._clock.cancel()
            self._start_clock()
            super().on_response_complete()

        def connection_lost(self, exc: Exception | None) -> None:
            self._clock.cancel()
            super().connection_lost(exc)

    return GuardedProtocol


def http_config(app: ASGIApp, settings: ServiceSettings) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        http=guarded_protocol(settings),
        interface="asgi3",
        ws="none",
        lifespan="off",
        log_level="error",
        access_log=False,
        server_header=False,
        proxy_headers=False,
        limit_concurrency=MOST_CONNECTIONS,
        timeout_graceful_shutdown=5,
        ssl_certfile=settings.certificate,
        ssl_keyfile=settings.private_key,
    )
