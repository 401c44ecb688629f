"""Who may connect, and how fast they may send."""

import threading
import time
from ipaddress import ip_address, ip_network

from smartai.config import ServiceSettings

MOST_CONNECTIONS = 256


def is_allowed(sender: str, settings: ServiceSettings) -> bool:
    address = ip_address(sender)
    address = getattr(address, "ipv4_mapped", None) or address
    return any(address in ip_network(network) for network in settings.allow) if settings.allow else address.is_loopback


class RateLimit:
    """A token bucket for each key."""

    def __init__(self, per_second: float, burst: float) -> None:
        self._rate, self._burst, self._lock = per_second, burst, threading.Lock()
        self._buckets: dict[str, tuple[float, float]] = {}

    def allows(self, key: str) -> bool:
        with self._lock:
            now = time.monotonic()
            if len(self._buckets) > 10_000:
                self._buckets = {k: v for k, v in self._buckets.items() if now - v[1] < self._burst / self._rate}
            tokens, then = self._buckets.get(key, (self._burst, now))
            tokens = min(self._burst, tokens + (now - then) * self._rate)
            self._buckets[key] = (tokens - 1 if tokens >= 1 else tokens, now)
            return tokens >= 1
