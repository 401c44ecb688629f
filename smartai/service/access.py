"""Who is asking: a program with the token, a named user, or the record system with its JWT."""

import hashlib
import hmac
import secrets
import threading
import time
from pathlib import Path
from typing import NamedTuple

import jwt
import sqlalchemy as sa

from smartai.config import ServiceSettings
from smartai.errors import InputError
from smartai.service import database as db
from smartai.service.store import Store

SHORTEST_PASSWORD = 12
SESSION_SECONDS = 8 * 3600
# CDS Hooks forbids `none` and the symmetric algorithms.
_ALGORITHMS = [f"{family}{bits}" for family in ("ES", "RS", "PS") for bits in (256, 384, 512)]
_CLOCK_SKEW, _LONGEST_LIFE = 30, 3600


def _hashed(password: str, salt: bytes) -> bytes:
    return hashlib.scrypt(password.encode(), salt=salt, n=2**14, r=8, p=5)


def same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(), expected.encode())


def set_password(store: Store, name: str, password: str | None) -> None:
    """With no password, the user is removed."""
    if password is not None and len(password) < SHORTEST_PASSWORD:
        raise InputError(f"The password is under {SHORTEST_PASSWORD} characters. Choose a longer one.")
    with store.writing() as connection:
        removed = connection.execute(db.users.delete().where(db.users.c.name == name)).rowcount
        if password:
            salt = secrets.token_bytes(16)
            connection.execute(db.users.insert(), {"name": name, "salt": salt, "password": _hashed(password, salt)})
        elif not removed:
            raise InputError(f"There is no user named '{name}'.")


class Session(NamedTuple):
    user: str
    salt: bytes
    form_key: str
    expires: float


class Sessions:
    """They end with the service, and when their user is removed or gets a new password."""

    def __init__(self, store: Store) -> None:
        self._store, self._open = store, dict[str, Session]()

    def _user(self, name: str) -> tuple[bytes, bytes]:
        rows = self._store.rows(sa.select(db.users).where(db.users.c.name == name.replace("\0", "")))
        return (rows[0].salt, rows[0].password) if rows else (b"unknown", b"")

    def sign_in(self, name: str, password: str) -> str | None:
        salt, expected = self._user(name)
        if not hmac.compare_digest(_hashed(password, salt), expected):
            return None
        self._open = {key: session for key, session in list(self._open.items()) if session.expires > time.time()}
        key = secrets.token_urlsafe(32)
        self._open[key] = Session(name, salt, secrets.token_urlsafe(32), time.time() + SESSION_SECONDS)
        return key

    def of(self, key: str) -> Session | None:
        session = self._open.get(key)
        return (
            session
            if session and session.expires > time.time() and self._user(session.user)[0] == session.salt
            else None
        )

    def sign_out(self, key: str) -> None:
        self._open.pop(key, None)


class RecordSystem:
    """Verifies a CDS client's JWT against keys that the site configured. A token's own `jku` is never fetched."""

    def __init__(self, jwks: Path, settings: ServiceSettings) -> None:
        if not (settings.issuers and settings.public_url):
            raise InputError("service.jwks needs service.issuers and service.public_url, to check `iss` and `aud`.")
        self._jwks, self._issuers, self._base = jwks, settings.issuers, settings.public_url.rstrip("/")
        self._used, self._lock = dict[tuple[str, str], float](), threading.Lock()
        try:
            self._keys()
        except (jwt.PyJWTError, ValueError):
            raise InputError(
                f"{jwks}: is not a JSON Web Key Set. Save the record system's public keys there."
            ) from None

    def _keys(self) -> jwt.PyJWKSet:
        """Read each time, so that keys can be rotated without a restart."""
        return jwt.PyJWKSet.from_json(self._jwks.read_text(encoding="utf-8-sig"))

    def issuer_of(self, token: str, path: str) -> str | None:
        try:
            claims = jwt.decode(
                token,
                self._keys()[jwt.get_unverified_header(token)["kid"]].key,
                _ALGORITHMS,
                {"require": ["iss", "aud", "exp", "iat", "jti"]},
                audience=self._base + path,
                issuer=self._issuers,
                leeway=_CLOCK_SKEW,
            )
        except (jwt.PyJWTError, KeyError, TypeError, ValueError):
            return None
        with self._lock:
            now, nonce = time.time(), (claims["iss"], claims["jti"])
            if nonce in self._used or float(claims["exp"]) > now + _LONGEST_LIFE:
                return None
            while self._used and next(iter(self._used.values())) < now:
                del self._used[next(iter(self._used))]
            self._used[nonce] = float(claims["exp"]) + _CLOCK_SKEW
        return str(claims["iss"])
