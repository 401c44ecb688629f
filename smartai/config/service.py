"""Settings for the live service."""

from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field, ValidationInfo

from smartai.config.fields import Count, Location, Positive, beside_its_file
from smartai.support.data_files import Strict


def _url_or_location(text: str, info: ValidationInfo) -> str:
    return text if "://" in text else str(beside_its_file(Path(text), info))


def _network(text: str) -> str:
    return str(ip_network(text))


Port = Annotated[int, Field(ge=0, le=65535)]


class ServiceSettings(Strict):
    """Where the service listens, whom it lets in, and what it keeps."""

    host: str = "127.0.0.1"
    """The address to listen on. Any but loopback needs `certificate`, `private_key`, `allow` and a long token."""
    port: Port = 8000
    """The port for HTTP."""
    mllp_port: Port = 2575
    """The port for HL7."""
    store: Annotated[str, AfterValidator(_url_or_location)] = "smartai.db"
    """A SQLite file, or a PostgreSQL URL."""
    alerts: bool = False
    """Show cards in the record system. Otherwise the service scores silently."""
    certificate: Location | None = None
    """A PEM certificate, which turns on TLS for both ports."""
    private_key: Location | None = None
    """The certificate's private key."""
    client_ca: Location | None = None
    """The authority whose certificate an HL7 sender must present."""
    allow: list[Annotated[str, AfterValidator(_network)]] = []
    """The addresses or networks that may connect, such as `10.0.0.0/8`. Empty allows loopback only."""
    public_url: str | None = None
    """The address at which the record system and browsers reach the service, and the base of a call's `aud`."""
    jwks: Location | None = None
    """A file of the record system's public keys, which check its CDS Hooks calls. It needs `issuers`, `public_url`."""
    issuers: list[str] = []
    """The issuers whose signed calls are accepted."""
    identifier_system: str | None = None
    """The system of the FHIR Encounter identifier that holds HL7's visit number."""
    retention_days: Positive = 30
    """Note text is deleted after this many days with no message for its encounter."""
    silence_minutes: Positive = 15
    """After this many minutes with no message, the monitoring page warns that the feed is silent."""
    max_bytes: Count = 20_000_000
    """The largest message or request that is accepted."""
    max_rate: Count = 5000
    """The most messages a second from each sender, on each port."""
    idle_seconds: Positive = 600
    """After this many seconds with no message, a connection is closed. An HTTP request gets at most 60."""


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
