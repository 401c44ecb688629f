"""Who is let in."""

import io
import json
import time
import uuid

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from smartai.service.access import delete_user, set_password
from tests.running_service import HEROIN, PASSWORD, running
from tests.service_process import TOKEN

RECORD_SYSTEMS_KEY = ec.generate_private_key(ec.SECP384R1())
STRANGERS_KEY = ec.generate_private_key(ec.SECP384R1())


@pytest.fixture(scope="module")
def flagged(tmp_path_factory):
    with running(tmp_path_factory.mktemp("access") / "store.db") as live:
        live.send("T02", text=HEROIN)
        yield live


@pytest.fixture(scope="module")
def trusts_a_record_system(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jwt")
    public_key = jwt.algorithms.ECAlgorithm.to_jwk(RECORD_SYSTEMS_KEY.public_key(), as_dict=True)
    (folder / "keys.json").write_text(json.dumps({"keys": [public_key | {"kid": "1"}]}))
    with running(folder / "store.db", jwks=folder / "keys.json", issuers=["ehr"], public_url="https://cds") as live:
        yield live


@pytest.fixture
def signed_in(live):
    set_password(live.service.store, "nurse", PASSWORD)
    response = live.web.post("/sign-in", data={"name": "nurse", "password": PASSWORD}, follow_redirects=True)
    assert response.status_code == 200
    return live


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def signed(key=RECORD_SYSTEMS_KEY, algorithm="ES384", **changes):
    now = time.time()
    claims = {"iss": "ehr", "aud": "https://cds/cds-services", "iat": now, "exp": now + 60, "jti": str(uuid.uuid4())}
    return jwt.encode(claims | changes, key, algorithm, {"kid": "1"})


def discovery_status(live, token):
    return live.web.get("/cds-services", headers=bearer(token)).status_code


@pytest.mark.parametrize("path", ["/", "/worklist", "/monitoring", "/metrics", "/encounters/V1", "/cds-services"])
def test_nothing_is_shown_for_a_wrong_token(flagged, path):
    assert flagged.web.get(path, headers=bearer("wrong")).status_code == 401


@pytest.mark.parametrize("path", ["/notes", "/answer", "/cds-services/smartai", "/cds-services/smartai/feedback"])
def test_nothing_is_taken_with_a_wrong_token(flagged, path):
    assert flagged.web.post(path, json={}, headers=bearer("wrong")).status_code == 401


def test_health_is_open(flagged):
    assert flagged.web.get("/health", headers=bearer("wrong")).json() == {"status": "ok"}


def test_the_token_does_not_open_the_worklist(flagged):
    assert flagged.web.get("/worklist", headers=bearer(TOKEN)).status_code == 401


def test_a_sender_outside_the_allow_list_is_cut_off(store):
    with running(store, allow=["127.0.0.2"]) as live:
        with pytest.raises(ConnectionError):
            live.send("A01")
        with pytest.raises(Exception, match=r"reset|disconnected"):
            live.web.get("/health")


def test_the_record_systems_jwt_is_good_once(trusts_a_record_system):
    token = signed()
    assert discovery_status(trusts_a_record_system, token) == 200
    assert discovery_status(trusts_a_record_system, token) == 401


@pytest.mark.parametrize(
    "fault",
    [
        pytest.param({"key": STRANGERS_KEY}, id="another key"),
        pytest.param({"iss": "x"}, id="another issuer"),
        pytest.param({"aud": "https://cds/x"}, id="another audience"),
        pytest.param({"exp": 1}, id="expired"),
        pytest.param({"key": None, "algorithm": "none"}, id="unsigned"),
    ],
)
def test_a_faulty_jwt_is_refused(trusts_a_record_system, fault):
    assert discovery_status(trusts_a_record_system, signed(**fault)) == 401


def test_the_token_does_not_stand_in_for_a_jwt(trusts_a_record_system):
    assert discovery_status(trusts_a_record_system, TOKEN) == 401


def test_a_wrong_password_is_refused(flagged):
    set_password(flagged.service.store, "nurse", PASSWORD)
    assert flagged.web.post("/sign-in", data={"name": "nurse", "password": "wrong"}).status_code == 401


def test_a_form_needs_its_sessions_key(signed_in):
    assert signed_in.web.post("/answer", data={"key": "forged", "state": "dismissed"}).status_code == 401


def test_a_removed_user_is_signed_out(signed_in):
    delete_user(signed_in.service.store, "nurse")
    assert signed_in.web.get("/worklist").status_code == 401


def test_a_short_password_is_refused(smartai, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("short\n"))
    assert "under 12" in smartai("store", "add-user", "nurse", status=2).err
