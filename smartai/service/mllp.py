"""HL7 over the minimal lower layer protocol, which puts a start byte and two end bytes around each message."""

import re
import socket
import socketserver
import ssl
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from enum import StrEnum
from functools import partial
from typing import NamedTuple

from smartai.cohort.sources.hl7 import Update
from smartai.cohort.sources.hl7_message import Message
from smartai.errors import InputError
from smartai.service.core import Service
from smartai.service.intake import from_hl7
from smartai.service.limits import MOST_CONNECTIONS, RateLimit, is_allowed
from smartai.support.progress import log

START = b"\x0b"
END = b"\x1c\r"
# A frame ends at the first of its end bytes, without waiting for the carriage return.
_END_MARK = END[:1]
_BLOCK_BYTES = 1 << 16
_KEPT_OF_OVERSIZED = 1 << 16
_LONGEST_HEADER = 4096
_LONGEST_MSA_TEXT = 80
_BOM_AND_SPACES = b"\xef\xbb\xbf\r\n "
_DEFAULT_HEADER = "MSH|^~\\&"


class AckCode(StrEnum):
    STORED = "AA"
    UNUSABLE = "AE"
    SEND_AGAIN = "AR"


class Frame(NamedTuple):
    """Of a message that is over the limit, `data` is only the start."""

    data: bytes
    oversized: bool


def _header_of(data: bytes) -> str:
    """Return the MSH segment, or a bare one if there is none. Latin-1 lets its bytes be echoed as they came."""
    start = data.lstrip(_BOM_AND_SPACES)[:_LONGEST_HEADER]
    first_line = re.split(rb"[\r\n]", start, maxsplit=1)[0].decode("latin-1")
    return first_line if re.match(r"MSH[^\w\s]{5}", first_line) else _DEFAULT_HEADER


def _as_field(text: str, delimiters: str) -> str:
    """Put a space for each character that a field cannot hold."""
    return "".join(char if char.isascii() and char.isprintable() and char not in delimiters else " " for char in text)


def acknowledgement(data: bytes, code: AckCode, reason: str = "") -> bytes:
    """Write the framed reply to a message, in the sender's own delimiters."""
    header = _header_of(data)
    delimiters = header[3:8]
    field_separator = delimiters[0]
    component_separator = delimiters[1]
    # `msh[n]` is the field MSH-n, or blank.
    msh = defaultdict(str, enumerate(header.split(field_separator), start=1))
    message_type = msh[9].split(component_separator)
    event = message_type[1] if len(message_type) > 1 else ""

    reply_header = [
        "MSH",
        msh[2],  # the other delimiters
        msh[5],  # from the application and the facility that received
        msh[6],
        msh[3],  # to those that sent
        msh[4],
        time.strftime("%Y%m%d%H%M%S%z"),
        "",
        component_separator.join(("ACK", event, "ACK")),
        uuid.uuid4().hex[:20],  # the reply's control id
        msh[11] or "P",  # the processing id
        msh[12] or "2.5.1",  # the version
    ]
    control_id = msh[10]
    if reason:
        text = _as_field(reason, delimiters)
        error_code = component_separator.join(("207", "Application error", "HL70357"))
        segments = [
            reply_header,
            ["MSA", code, control_id, text[:_LONGEST_MSA_TEXT]],
            ["ERR", "", "", error_code, "E", "", "", "", text],
        ]
    else:
        segments = [reply_header, ["MSA", code, control_id]]
    reply = "".join(field_separator.join(segment) + "\r" for segment in segments)
    return START + reply.encode("latin-1") + END


def _after_start(buffer: bytearray, end: int) -> bytes:
    """Return what lies between the start byte and `end`. With no start byte, it is everything before `end`."""
    return bytes(buffer[buffer.find(START, 0, end) + 1 : end])


def frames(connection: socket.socket, max_bytes: int, idle_seconds: float) -> Iterator[Frame]:
    """Yield each message, until the connection closes or none is completed within `idle_seconds`."""
    buffer = bytearray()
    # The start of a message that has outgrown the limit, while the rest of it is being thrown away.
    oversized_start = b""
    deadline = time.monotonic() + idle_seconds
    while (seconds_left := deadline - time.monotonic()) > 0:
        connection.settimeout(seconds_left)
        block = connection.recv(_BLOCK_BYTES)
        if not block:
            return
        already_searched = len(buffer)
        buffer += block
        end = buffer.find(_END_MARK, already_searched)
        while end >= 0:
            data = oversized_start or _after_start(buffer, end)
            if oversized_start or len(data) > max_bytes:
                yield Frame(data[:_KEPT_OF_OVERSIZED], oversized=True)
            else:
                yield Frame(data, oversized=False)
            del buffer[: end + 1]
            oversized_start = b""
            deadline = time.monotonic() + idle_seconds
            end = buffer.find(_END_MARK)
        if len(buffer) > max_bytes + len(END):
            if not oversized_start:
                oversized_start = _after_start(buffer, len(buffer))[:_KEPT_OF_OVERSIZED]
            buffer.clear()


class Listener(socketserver.ThreadingTCPServer):
    """Each connection has a thread, which answers its messages in turn."""

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, service: Service, tls: ssl.SSLContext | None) -> None:
        self._service = service
        self._settings = service.settings
        self._tls = tls
        self._rate_limit = RateLimit(per_second=self._settings.max_rate, burst=self._settings.max_rate)
        self._free_connections = threading.Semaphore(MOST_CONNECTIONS)
        self.address_family = socket.AF_INET6 if ":" in self._settings.host else socket.AF_INET
        super().__init__((self._settings.host, self._settings.mllp_port), socketserver.BaseRequestHandler)

    def verify_request(self, request: object, client_address: tuple[str, int]) -> bool:
        if not is_allowed(client_address[0], self._settings.allow):
            return False
        return self._free_connections.acquire(blocking=False)

    def finish_request(self, request: object, client_address: tuple[str, int]) -> None:
        assert isinstance(request, socket.socket)
        try:
            with suppress(OSError):
                self._converse(request, sender=client_address[0])
        finally:
            self._free_connections.release()

    def _converse(self, connection: socket.socket, sender: str) -> None:
        connection.settimeout(self._settings.idle_seconds)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self._tls:
            connection = self._tls.wrap_socket(connection, server_side=True)
        with connection:
            for frame in frames(connection, self._settings.max_bytes, self._settings.idle_seconds):
                connection.sendall(self._answer(frame, sender))

    def _read(self, frame: Frame) -> Update:
        if frame.oversized:
            raise InputError(f"The message is over {self._settings.max_bytes:,} bytes. Send less, or raise max_bytes.")
        return from_hl7(Message(frame.data, "The message", self._service.reading.encoding))

    def _answer(self, frame: Frame, sender: str) -> bytes:
        if not self._rate_limit.allows(sender):
            return acknowledgement(frame.data, AckCode.SEND_AGAIN, "Too many messages. Send it again.")
        try:
            self._service.receive(frame.data, sender, partial(self._read, frame))
        except InputError as error:
            return acknowledgement(frame.data, AckCode.UNUSABLE, str(error))
        except Exception as error:
            log.warning(f"A message was not stored, because of {type(error).__name__}.")
            return acknowledgement(frame.data, AckCode.SEND_AGAIN, "The store is unavailable. Send it again.")
        return acknowledgement(frame.data, AckCode.STORED)
