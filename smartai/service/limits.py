"""Who may connect, and how fast they may send."""

import threading
import time
from collections.abc import Sequence
from ipaddress import IPv6Address, ip_address, ip_network
from typing import NamedTuple

MOST_CONNECTIONS = 256
_BUCKETS_BEFORE_SWEEP = 10_000


def is_allowed(sender: str, networks: Sequence[str]) -> bool:
    """With no networks, only loopback is allowed."""
    address = ip_address(sender)
    if isinstance(address, IPv6Address) and address.ipv4_mapped:
        address = address.ipv4_mapped
    if not networks:
        return address.is_loopback
    return any(address in ip_network(network) for network in networks)


class _Bucket(NamedTuple):
    tokens: float
    updated: float


class RateLimit:
    """Each key has a token bucket."""

    def __init__(self, per_second: float, burst: float) -> None:
        self._per_second = per_second
        self._burst = burst
        self._lock = threading.Lock()
        self._buckets: dict[str, _Bucket] = {}

    def _forget_full_buckets(self, now: float) -> None:
        seconds_to_fill = self._burst / self._per_second
        self._buckets = {key: bucket for key, bucket in self._buckets.items() if now - bucket.updated < seconds_to_fill}

    def allows(self, key: str) -> bool:
        with self._lock:
            now = time.monotonic()
            if len(self._buckets) > _BUCKETS_BEFORE_SWEEP:
                self._forget_full_buckets(now)
            bucket = self._buckets.get(key) or _Bucket(tokens=self._burst, updated=now)
            tokens = min(self._burst, bucket.tokens + (now - bucket.updated) * self._per_second)
            allowed = tokens >= 1
            if allowed:
                tokens -= 1
            self._buckets[key] = _Bucket(tokens=tokens, updated=now)
            return allowed
