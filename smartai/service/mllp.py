"""HL7 over the minimal lower layer protocol. AA means stored, AE unusable, and AR send it again later."""

import re
import socket
import socketserver
import ssl
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from smartai.cohort.sources.hl7_message import Message
from smartai.errors import InputError
from smartai.service.core import Service
from smartai.service.intake import of_hl7
from smartai.service.limits import MOST_CONNECTIONS, RateLimit, is_allowed
from smartai.support.progress import log

START, END = b"\x0b", b"\x1c\r"
_KEPT_OF_OVERSIZED = 1 << 16


def acknowledgement(data: bytes, code: str, reason: str = "") -> bytes:
    """In the sender's delimiters, with the header's bytes echoed as they came."""
    header = re.split(rb"[\r\n]", data.lstrip(b"\xef\xbb\xbf\r\n ")[:4096], maxsplit=1)[0].decode("latin-1")
    if not re.match(r"MSH[^\w\s]{5}", header):
        header = "MSH|^~\\&"
    separator, component = header[3], header[4]
    fields = ["", *header.split(separator), *[""] * 12]
    event = [*fields[9].split(component), ""][1]
    reply = ["MSH", fields[2], *fields[5:7], *fields[3:5], time.strftime("%Y%m%d%H%M%S%z"), ""]
    reply += [component.join(("ACK", event, "ACK")), uuid.uuid4().hex[:20], fields[11] or "P", fields[12] or "2.5.1"]
    reason = "".join(c if c.isascii() and c.isprintable() and c not in header[3:8] else " " for c in reason)
    segments = [reply, ["MSA", code, fields[10], reason[:80]] if reason else ["MSA", code, fields[10]]]
    if reason:
        segments.append(
            ["ERR", "", "", component.join(("207", "Application error", "HL70357")), "E", "", "", "", reason]
        )
    return START + "".join(separator.join(segment) + "\r" for segment in segments).encode("latin-1") + END


def frames(connection: socket.socket, limit: int, seconds: float) -> Iterator[tuple[bytes, bool]]:
    """Each message, and whether it is whole. Of one over the limit only the start is kept."""
    buffer, oversized, deadline = bytearray(), b"", time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        connection.settimeout(left)
        if not (block := connection.recv(1 << 16)):
            return
        searched = len(buffer)
        buffer += block
        while (end := buffer.find(END[:1], searched)) >= 0:
            frame = oversized or bytes(buffer[buffer.find(START, 0, end) + 1 : end])
            whole = not oversized and len(frame) <= limit
            yield frame if whole else frame[:_KEPT_OF_OVERSIZED], whole
            del buffer[: end + 1]
            oversized, searched, deadline = b"", 0, time.monotonic() + seconds
        if len(buffer) > limit + len(END):
            oversized = oversized or bytes(buffer[buffer.find(START) + 1 :][:_KEPT_OF_OVERSIZED])
            buffer.clear()


class Listener(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 128

    def __init__(self, service: Service, tls: ssl.SSLContext | None) -> None:
        self._service, self._tls, self._settings = service, tls, service.settings.service
        self._rate = RateLimit(self._settings.max_rate, self._settings.max_rate)
        self._slots = threading.Semaphore(MOST_CONNECTIONS)
        self.address_family = socket.AF_INET6 if ":" in self._settings.host else socket.AF_INET
        super().__init__((self._settings.host, self._settings.mllp_port), socketserver.BaseRequestHandler)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return is_allowed(client_address[0], self._settings) and self._slots.acquire(blocking=False)

    def _answer(self, data: bytes, whole: bool, sender: str) -> bytes:
        def read() -> Any:
            if not whole:
                raise InputError(
                    f"The message is over {self._settings.max_bytes:,} bytes. Send less, or raise max_bytes."
                )
            return of_hl7(Message(data, "The message", self._service.settings.encoding))

        if not self._rate.allows(sender):
            return acknowledgement(data, "AR", "Too many messages. Send it again.")
        try:
            self._service.receive(data, sender, read)
        except InputError as error:
            return acknowledgement(data, "AE", str(error))
        except Exception as error:
            log.warning(f"A message was not stored, because of {type(error).__name__}.")
            return acknowledgement(data, "AR", "The store is unavailable. Send it again.")
        return acknowledgement(data, "AA")

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            with suppress(OSError):
                request.settimeout(self._settings.idle_seconds)
                request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                with self._tls.wrap_socket(request, server_side=True) if self._tls else request as connection:
                    for data, whole in frames(connection, self._settings.max_bytes, self._settings.idle_seconds):
                        connection.sendall(self._answer(data, whole, client_address[0]))
        finally:
            self._slots.release()
