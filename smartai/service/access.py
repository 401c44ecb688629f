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
_ALGORITHMS = ["ES256", "ES384", "ES512", "RS256", "RS384", "RS512", "PS256", "PS384", "PS512"]
_CLOCK_SKEW_SECONDS = 30
_LONGEST_JWT_SECONDS = 3600


def _hashed(password: str, salt: bytes) -> bytes:
    return hashlib.scrypt(password.encode(), salt=salt, n=2**14, r=8, p=5)


def same_secret(given: str, expected: str) -> bool:
    """Compare in constant time."""
    return hmac.compare_digest(given.encode(), expected.encode())


def set_password(store: Store, name: str, password: str) -> None:
    """Add a user, or replace their password."""
    if len(password) < SHORTEST_PASSWORD:
        raise InputError(f"The password is under {SHORTEST_PASSWORD} characters. Choose a longer one.")
    salt = secrets.token_bytes(16)
    with store.writing() as connection:
        connection.execute(db.users.delete().where(db.users.c.name == name))
        connection.execute(db.users.insert(), {"name": name, "salt": salt, "password": _hashed(password, salt)})


def delete_user(store: Store, name: str) -> None:
    with store.writing() as connection:
        deleted = connection.execute(db.users.delete().where(db.users.c.name == name))
        if not deleted.rowcount:
            raise InputError(f"There is no user named '{name}'.")


class _Credentials(NamedTuple):
    salt: bytes
    password_hash: bytes


# No password matches these, and checking one takes as long as it does for a real user.
_UNKNOWN_USER = _Credentials(salt=b"unknown", password_hash=b"")


class Session(NamedTuple):
    user: str
    # The salt of the password that was used, by which a change of password is noticed.
    salt: bytes
    # Every form carries this, so that another site cannot submit one.
    form_key: str
    expires: float


class Sessions:
    """A session ends with the service, and when its user is removed or gets a new password."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._open: dict[str, Session] = {}

    def _credentials(self, name: str) -> _Credentials:
        rows = self._store.rows(sa.select(db.users).where(db.users.c.name == name.replace("\0", "")))
        if not rows:
            return _UNKNOWN_USER
        return _Credentials(salt=rows[0].salt, password_hash=rows[0].password)

    def sign_in(self, name: str, password: str) -> str | None:
        """Return the key of a new session, or None if the name or the password is wrong."""
        credentials = self._credentials(name)
        if not hmac.compare_digest(_hashed(password, credentials.salt), credentials.password_hash):
            return None
        now = time.time()
        self._open = {key: session for key, session in list(self._open.items()) if session.expires > now}
        key = secrets.token_urlsafe(32)
        self._open[key] = Session(
            user=name, salt=credentials.salt, form_key=secrets.token_urlsafe(32), expires=now + SESSION_SECONDS
        )
        return key

    def get(self, key: str) -> Session | None:
        session = self._open.get(key)
        if session is None or session.expires <= time.time():
            return None
        if self._credentials(session.user).salt != session.salt:
            return None
        return session

    def sign_out(self, key: str) -> None:
        self._open.pop(key, None)


class RecordSystem:
    """Verifies a CDS client's JWT against keys that the site configured. A token's own `jku` is never fetched."""

    def __init__(self, jwks: Path, settings: ServiceSettings) -> None:
        if not (settings.issuers and settings.public_url):
            raise InputError("service.jwks needs service.issuers and service.public_url, to check `iss` and `aud`.")
        self._jwks = jwks
        self._issuers = settings.issuers
        self._base_url = settings.public_url.rstrip("/")
        # For each issuer and token id that has been used, oldest first, when it may be forgotten.
        self._used: dict[tuple[str, str], float] = {}
        self._lock = threading.Lock()
        try:
            self._keys()
        except (jwt.PyJWTError, ValueError):
            raise InputError(
                f"{jwks}: is not a JSON Web Key Set. Save the record system's public keys there."
            ) from None

    def _keys(self) -> jwt.PyJWKSet:
        """The file is read each time, so that keys can be rotated without a restart."""
        return jwt.PyJWKSet.from_json(self._jwks.read_text(encoding="utf-8-sig"))

    def _use_once(self, issuer: str, token_id: str, expires: float) -> bool:
        """Return False for a token that was used before, or that would have to be remembered for too long."""
        with self._lock:
            now = time.time()
            if (issuer, token_id) in self._used or expires > now + _LONGEST_JWT_SECONDS:
                return False
            while self._used:
                oldest = next(iter(self._used))
                if self._used[oldest] >= now:
                    break
                del self._used[oldest]
            self._used[issuer, token_id] = expires + _CLOCK_SKEW_SECONDS
        return True

    def issuer_of(self, token: str, path: str) -> str | None:
        """Return who signed the token, or None if it is not good for a call to this path."""
        try:
            key_id = jwt.get_unverified_header(token)["kid"]
            claims = jwt.decode(
                token,
                key=self._keys()[key_id].key,
                algorithms=_ALGORITHMS,
                options={"require": ["iss", "aud", "exp", "iat", "jti"]},
                audience=self._base_url + path,
                issuer=self._issuers,
                leeway=_CLOCK_SKEW_SECONDS,
            )
        except (jwt.PyJWTError, KeyError, TypeError, ValueError):
            return None
        issuer = str(claims["iss"])
        if not self._use_once(issuer, claims["jti"], float(claims["exp"])):
            return None
        return issuer
