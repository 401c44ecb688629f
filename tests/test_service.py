import base64
import io
import json
import socket
import time
import uuid
from functools import partial
from pathlib import Path

import jwt
import pandas as pd
import pytest
import sqlalchemy as sa
from cryptography.hazmat.primitives.asymmetric import ec
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.live import TOKEN, send
from smartai import Extractor, Screener
from smartai.config import Settings, load_settings
from smartai.errors import InputError
from smartai.service import claim
from smartai.service import database as db
from smartai.service.access import set_password
from smartai.service.core import Service
from smartai.service.feed import cohort_messages
from smartai.service.intake import of_json
from smartai.service.scoring import Scoring
from smartai.service.store import Store
from tests.feeds import segment
from tests.running_service import HEROIN, PASSWORD, running


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store.db"


@pytest.fixture
def live(store):
    with running(store) as started:
        yield started


def test_a_duplicate_and_a_restart_give_one_alert(store):
    for _ in range(2):
        with running(store) as live:
            assert [live.send("T02", text=HEROIN) for _ in range(2)] == ["AA", "AA"]
            assert live.alerts() == [("V1", "opioid", "open")]
            assert len(live.service.store.rows(sa.select(db.notes))) == 1


def test_a_note_waits_for_its_admission(live):
    live.send("T02", text=HEROIN, admitted="", time="202403031200")
    assert (live.scores()["status"], live.alerts()) == ("not_scored", [])
    live.send("A01")
    assert (live.scores()["status"], live.alerts()) == ("not_scored", [])
    live.send("A08", admitted="202403031000")
    assert live.scores()["opioid_flag"] == 1


@pytest.mark.parametrize(
    "withdrawal",
    [
        {"event": "T11"},
        {"event": "A11"},
        {"event": "T08", "text": "Denies heroin."},
        {"event": "T10", "text": "Denies heroin.", "note": "N2", "parent": "N1"},
    ],
    ids=lambda fields: fields["event"],
)
def test_a_withdrawn_note_withdraws_its_alert(live, withdrawal):
    live.send("T02", text=HEROIN)
    assert len(live.cards()) == 1
    live.send(**withdrawal, time="202403011300")
    assert (live.alerts(), live.cards()) == ([("V1", "opioid", "withdrawn")], [])


def test_a_dismissal_is_final_even_after_a_merge(live):
    live.send("T02", text=HEROIN)
    feedback = {"card": live.cards()[0]["uuid"], "outcome": "overridden", "outcomeTimestamp": "2024-03-01T12:00:00Z"}
    assert live.web.post("/cds-services/smartai/feedback", json={"feedback": [feedback]}).status_code == 200
    live.send("T06", text="Overdosed on fentanyl.", time="202403011300")
    live.send("A42", encounter="V9", extra=[segment("MRG", f1="P1", f5="V1")])
    assert (live.scores()["encounter_id"], live.scores("V9")["opioid_flag"]) == ("V9", 1)
    assert (live.alerts(), live.cards("V9")) == ([("V9", "opioid", "overridden")], [])


def test_cards(live):
    live.send("T02", text=f"{HEROIN} <img src=x> [a](http://b)")
    (card,) = live.cards()
    assert len(card["summary"]) < 140
    assert "**heroin**" in card["detail"]
    assert r"\<img src\=x\> \[a\]\(http\:" in card["detail"]
    assert card["suggestions"][0]["actions"][0]["resource"]["subject"] == {"reference": "Patient/p"}
    assert live.cards(system="urn:elsewhere") == []
    assert "Practitioner/7" in live.service.store.rows(sa.select(db.audit))[-1].who
    unfetched = {"hook": "patient-view", "context": {"patientId": "p", "encounterId": "e"}}
    assert live.web.post("/cds-services/smartai", json=unfetched).status_code == 412
    live.send("A03")
    assert live.cards() == []


def test_it_starts_silent(store):
    with running(store, alerts=Settings().service.alerts) as live:
        live.send("T02", text=HEROIN)
        assert (live.scores()["opioid_flag"], live.cards()) == (1, [])


def test_unusable_messages_are_refused_and_kept(store):
    with running(store, max_bytes=2000, idle_seconds=1) as live:
        codes = [
            send(live.mllp, b"not hl7"),
            live.send("T02", text=HEROIN, encounter=""),
            live.send("T02", text=HEROIN, time="202413451200"),
            live.send("T02", text=HEROIN, admitted="20240301"),
            live.send("T02", text="x" * 200_000),
        ]
        assert (codes, live.send("R01", text=HEROIN)) == (["AE"] * 5, "AA")
        assert [live.web.post("/notes", content=body).status_code for body in (b"[", b"{}", b"x" * 3000)] == [
            400,
            400,
            413,
        ]
        assert len(live.service.store.rows(sa.select(db.rejected))) == 7
        with socket.create_connection(("127.0.0.1", live.web.base_url.port), 20) as slow:
            assert (live.mllp.recv(1), slow.recv(1)) == (b"", b"")


def test_the_rate_and_the_allow_list(store):
    with running(store, max_rate=1) as live:
        assert "AR" in [live.send("A01") for _ in range(5)]
        assert 429 in [live.web.get("/health").status_code for _ in range(5)]
    with running(store, allow=["127.0.0.2"]) as live:
        with pytest.raises(ConnectionError):
            live.send("A01")
        with pytest.raises(Exception, match=r"reset|disconnected"):
            live.web.get("/health")


def test_json_and_fhir(store):
    with running(store, settings={"timezone": "America/Chicago"}) as live:
        live.web.post("/notes", json={"encounter_id": "007", "text": "Drinks a pint of vodka daily."})
        assert live.scores("007")["alcohol_flag"] == 1
        attachment = {"contentType": "text/html", "data": base64.b64encode(f"<p>{HEROIN}</p>".encode()).decode()}
        document = {
            "resourceType": "DocumentReference",
            "id": "d",
            "date": "2024-03-02T15:59:00Z",
            "content": [{"attachment": attachment}],
        }
        live.web.post(
            "/fhir/DocumentReference", json=document | {"context": {"encounter": [{"reference": "Encounter/e"}]}}
        )
        visit = {"resourceType": "Encounter", "id": "e", "identifier": [{"system": "urn:visits", "value": "V1"}]}
        live.web.post("/fhir/Encounter", json=visit | {"period": {"start": "2024-03-01T10:00:00"}})
        assert len(live.cards()) == 1


def test_a_patients_encounters_share_an_oud_score(store):
    with running(store, settings={"task": "oud"}) as live:
        live.send(
            "T02", text="Opioid use disorder, on buprenorphine. Injects heroin daily.", patient="P0", encounter="V0"
        )
        live.send("T02", text="Knee pain.")
        assert live.scores()["oud_flag"] == 0
        live.send("A40", extra=[segment("MRG", f1="P0")])
        assert live.scores()["oud_flag"] == 1


def test_nothing_is_open_but_health(live):
    live.send("T02", text=HEROIN)
    assert live.web.get("/worklist").status_code == 401
    live.web.headers["Authorization"] = "Bearer wrong"
    for path in ("/", "/worklist", "/monitoring", "/metrics", "/encounters/V1", "/cds-services"):
        assert live.web.get(path).status_code == 401
    for path in ("/notes", "/answer", "/cds-services/smartai", "/cds-services/smartai/feedback"):
        assert live.web.post(path, json={}).status_code == 401
    assert live.web.get("/health").json() == {"status": "ok"}


def test_the_record_systems_jwt(store, tmp_path):
    key, stranger = (ec.generate_private_key(ec.SECP384R1()) for _ in range(2))
    public = jwt.algorithms.ECAlgorithm.to_jwk(key.public_key(), as_dict=True)
    (tmp_path / "keys.json").write_text(json.dumps({"keys": [public | {"kid": "1"}]}))

    def signed(key=key, algorithm="ES384", **changes):
        claims = {
            "iss": "ehr",
            "aud": "https://cds/cds-services",
            "iat": time.time(),
            "exp": time.time() + 60,
            "jti": str(uuid.uuid4()),
        }
        return jwt.encode(claims | changes, key, algorithm, {"kid": "1"})

    with running(store, jwks=tmp_path / "keys.json", issuers=["ehr"], public_url="https://cds") as live:
        tokens = [
            good := signed(),
            good,
            signed(stranger),
            signed(iss="x"),
            signed(aud="https://cds/x"),
            signed(exp=1),
            signed(None, "none"),
            TOKEN,
        ]
        codes = [
            live.web.get("/cds-services", headers={"Authorization": f"Bearer {token}"}).status_code for token in tokens
        ]
        assert codes == [200, *[401] * 7]


def test_a_removed_user_is_signed_out(live):
    set_password(live.service.store, "nurse", PASSWORD)
    assert live.web.post("/sign-in", data={"name": "nurse", "password": "wrong"}).status_code == 401
    assert (
        live.web.post("/sign-in", data={"name": "nurse", "password": PASSWORD}, follow_redirects=True).status_code
        == 200
    )
    assert live.web.post("/answer", data={"key": "forged", "state": "dismissed"}).status_code == 401
    set_password(live.service.store, "nurse", None)
    assert live.web.get("/worklist").status_code == 401


def test_retention_removes_text_and_keeps_the_score(live, store):
    live.send("T02", text=HEROIN)
    assert live.scores()["opioid_flag"] == 1
    live.service.store.purge(0)
    live.send("T02", text="Knee pain.", note="N2", time="202404011200")
    assert live.scores()["opioid_flag"] == 1
    assert [row.note_id for row in live.service.store.rows(sa.select(db.notes))] == ["N2"]
    if isinstance(store, Path):
        assert not any(b"heroin" in path.read_bytes() for path in store.parent.iterdir())


def test_migrations_run_in_order_or_not_at_all(store, monkeypatch):
    with running(store) as live:
        live.send("T02", text=HEROIN)
    steps = {
        1: lambda c: c.exec_driver_sql("alter table notes add kind text"),
        2: lambda c: c.exec_driver_sql("nonsense"),
    }
    monkeypatch.setattr(db, "MIGRATIONS", steps)
    with pytest.raises(InputError, match="cannot be opened"):
        Store(str(store))
    del steps[2]
    with running(store) as live:
        assert live.service.store.rows(sa.text("select note_id, kind from notes")) == [("N1", None)]
    steps.clear()
    with pytest.raises(InputError, match="has format 2"):
        Store(str(store))


def test_a_replay_scores_as_screen_does_and_ends_in_a_report(project, smartai, refused, monkeypatch):
    monkeypatch.setenv("SMARTAI_TOKEN", TOKEN)
    assert "synthetic" in refused("serve", "--model", "runs/cnn")
    assert "is not loopback" in refused("serve", "--host", "0.0.0.0")
    smartai("calibrate")
    notes, encounters = (
        pd.read_csv(f"{name}.csv", dtype=str, keep_default_na=False) for name in ("notes", "encounters")
    )
    encounters, settings = encounters[:150], load_settings()
    expected = Screener.load("runs/cnn", settings).screen(notes, encounters)
    with running("smartai.db", Path("runs/cnn"), {"timezone": settings.timezone}) as live:
        assert {send(live.mllp, data) for data in list(cohort_messages(notes, encounters))[::-1]} == {"AA"}
        served = pd.DataFrame(map(live.scores, encounters.encounter_id))[expected.columns]
        pd.testing.assert_frame_equal(served, expected, check_dtype=False, atol=1e-5)
        metrics = {
            family.name: family.samples for family in text_string_to_metric_families(live.web.get("/metrics").text)
        }
        assert metrics["smartai_alert_rate"][0].value == pytest.approx(expected.alcohol_flag.mean())
        assert "Non-Hispanic Black" in live.web.get("/monitoring").text
    for table in ("scores", "alerts", "audit", "rejected"):
        smartai("store", "export", table, "--out", f"{table}.csv")
    assert set(pd.read_csv("audit.csv").action) == {"read scores", "exported scores"}
    assert (
        "lcohol"
        in smartai("evaluate", "--scores", "scores.csv", "--encounters", "encounters.csv", "--out", "trial").out
    )
    monkeypatch.setattr("sys.stdin", io.StringIO("short\n"))
    assert "under 12" in refused("store", "add-user", "nurse")


def test_a_patient_registered_long_before_is_still_scored(live):
    live.send("A05", admitted="")
    assert live.scores()["status"] == "not_scored"
    live.service.store.purge(0)
    live.send("T02", text=HEROIN)
    assert len(live.cards()) == 1


def test_after_a_purge_a_score_can_only_rise(store):
    with running(store, settings={"task": "drugs"}) as live:
        live.send("T02", text=HEROIN)
        live.scores()
        live.service.store.purge(0)
        live.send("T02", text="Smokes crack daily.", note="N2")
        assert (live.scores()["heroin_flag"], live.scores()["cocaine_flag"]) == (1, 1)


def test_later_messages_that_say_nothing_leave_the_alert(live):
    order = segment("OBR", f1=1, f3="O1", f4="NOTE")
    live.send("R01", extra=[order, segment("OBX", f2="TX", f5=HEROIN)])
    assert live.send("R01", time="202403011300", extra=[order]) == "AA"
    for note in ({"text": "No time."}, {"text": "An offset.", "time": "2024-03-01T13:00Z"}):
        assert live.web.post("/notes", json=note | {"encounter_id": "V1"}).status_code == 400
    assert live.alerts() == [("V1", "opioid", "open")]


def test_corrections_and_undone_discharges_over_http(live):
    live.web.post("/notes", json={"encounter_id": "V1", "note_id": "n", "text": HEROIN})
    for status, cards in (("admitted", 1), ("discharged", 0), ("admitted", 1)):
        live.web.post("/encounters", json={"encounter_id": "V1", "status": status})
        assert len(live.cards()) == cards
    live.web.post("/notes", json={"encounter_id": "V1", "note_id": "n", "text": "Denies heroin."})
    assert live.cards() == []


def test_a_new_visit_number_keeps_the_discharge_and_a_fhir_id_takes_nobodys(live):
    live.send("T02", text=HEROIN)
    live.web.post(
        "/fhir/Encounter",
        json={"resourceType": "Encounter", "id": "V1", "identifier": [{"system": "urn:visits", "value": "V5"}]},
    )
    assert (len(live.cards()), live.cards("V5")) == (1, [])
    live.send("A03")
    live.send("A50", encounter="V9", extra=[segment("MRG", f1="P1", f5="V1")])
    assert (live.scores("V9")["opioid_flag"], live.cards("V9")) == (1, [])


def test_an_encounter_that_cannot_be_scored_holds_up_no_other(store, monkeypatch):
    read = Extractor.read

    def failing(self, texts):
        if "poison" in "".join(texts.to_pylist()):
            raise ValueError("poison")
        return read(self, texts)

    monkeypatch.setattr(Extractor, "read", failing)
    service = Service(Store(str(store)), Scoring(None, Settings()), Settings())
    for name, text in (("bad", "poison"), ("good", HEROIN)):
        service.receive(name.encode(), "test", partial(of_json, {"encounter_id": name, "text": text}))
    assert (service.score_pending(), service.score_pending()) == (2, 0)
    bad, good = (service.scores_of(service.current(name)) for name in ("bad", "good"))
    assert (bad["status"], bad["problem"], good["opioid_flag"]) == ("not_scored", "Scoring failed with ValueError.", 1)
    service.store.engine.dispose()


def test_a_hooks_fhir_id_finds_only_an_encounter_that_came_in_under_it(live):
    live.send("T02", text=HEROIN)
    attachment = {"contentType": "text/plain", "data": base64.b64encode(HEROIN.encode()).decode()}
    context = {"encounter": [{"reference": "Encounter/e"}]}
    document = {"resourceType": "DocumentReference", "content": [{"attachment": attachment}], "context": context}
    live.web.post("/fhir/DocumentReference", json=document)
    for name, cards in (("V1", 0), ("e", 1)):
        hook = {
            "hook": "patient-view",
            "context": {"patientId": "p", "encounterId": name},
            "prefetch": {"encounter": {"resourceType": "Encounter", "id": name}},
        }
        assert len(live.web.post("/cds-services/smartai", json=hook).json()["cards"]) == cards


def test_a_second_service_on_a_store_is_refused(store, monkeypatch):
    monkeypatch.setattr(claim, "_WAIT_SECONDS", 0.2)
    first, second = (Store(str(store)).engine for _ in range(2))
    with claim.claimed(first), pytest.raises(InputError, match="Another service"), claim.claimed(second):
        pass
    monkeypatch.undo()
    with claim.claimed(second):
        first.dispose()
    second.dispose()


def test_an_edit_of_a_replacement_does_not_bring_back_the_original(live):
    live.send("T02", text=HEROIN)
    for event in ("T10", "T08"):
        live.send(event, note="N2", parent="N1", time="202403011300", text=f"Knee pain, {event}.")
    assert live.scores()["opioid_flag"] == 0
