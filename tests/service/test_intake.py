"""What the two ports take in, and what they refuse."""

import socket

from smartai.service import database as db
from tests.running_service import HEROIN, fhir_document, fhir_encounter, running
from tests.service_process import send


def test_a_json_note_is_scored(live):
    live.web.post("/notes", json={"encounter_id": "007", "text": "Drinks a pint of vodka daily."})
    assert live.scores("007")["alcohol_flag"] == 1


def test_a_fhir_document_joins_its_encounter_under_the_visit_number(store):
    # It is filed a minute before the window closes, in Chicago's time.
    document = fhir_document(f"<p>{HEROIN}</p>", "text/html", encounter_id="e", id="d", date="2024-03-02T15:59:00Z")
    encounter = fhir_encounter("e", visit_number="V1", period={"start": "2024-03-01T10:00:00"})
    with running(store, timezone="America/Chicago") as live:
        live.web.post("/fhir/DocumentReference", json=document)
        live.web.post("/fhir/Encounter", json=encounter)
        assert len(live.cards("V1")) == 1


def test_unusable_hl7_is_refused_and_kept(store):
    with running(store, max_bytes=2000) as live:
        assert send(live.mllp, b"not hl7") == "AE"
        assert live.send("T02", text=HEROIN, encounter="") == "AE"
        assert live.send("T02", text=HEROIN, time="202413451200") == "AE"
        assert live.send("T02", text=HEROIN, admitted="20240301") == "AE"
        assert live.send("T02", text="x" * 200_000) == "AE"
        assert live.send("R01", text=HEROIN) == "AA"
        assert len(live.rows(db.rejected)) == 5


def test_unusable_json_is_refused_and_kept_unless_it_is_too_long(store):
    with running(store, max_bytes=2000) as live:
        assert live.web.post("/notes", content=b"[").status_code == 400
        assert live.web.post("/notes", content=b"{}").status_code == 400
        assert live.web.post("/notes", content=b"x" * 3000).status_code == 413
        assert [row.body for row in live.rows(db.rejected)] == [b"[", b"{}"]


def test_a_note_that_writes_its_time_otherwise_is_refused_and_leaves_the_alert(live):
    live.send("T02", text=HEROIN)
    no_time = {"encounter_id": "V1", "text": "Well."}
    with_offset = {"encounter_id": "V1", "text": "Well.", "time": "2024-03-01T13:00Z"}
    assert live.web.post("/notes", json=no_time).status_code == 400
    assert live.web.post("/notes", json=with_offset).status_code == 400
    assert live.alerts() == [("V1", "opioid", "open")]


def test_idle_connections_are_closed(store):
    with running(store, idle_seconds=0.5) as live:
        assert live.send("A01") == "AA"
        with socket.create_connection(("127.0.0.1", live.web.base_url.port), timeout=20) as idle_http:
            assert live.mllp.recv(1) == b""
            assert idle_http.recv(1) == b""


def test_a_sender_that_is_too_fast_is_told_to_wait(store):
    with running(store, max_rate=1) as live:
        assert "AR" in [live.send("A01") for _ in range(5)]
        assert 429 in [live.web.get("/health").status_code for _ in range(5)]
