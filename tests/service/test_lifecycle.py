"""How scores and alerts follow admissions, corrections, discharges and merges."""

from contextlib import closing
from functools import partial

import pytest

from smartai import Extractor, Settings
from smartai.service import database as db
from smartai.service.core import Service
from smartai.service.intake import from_json
from smartai.service.scoring import open_scoring
from smartai.service.store import Store
from tests.feeds import segment
from tests.running_service import HEROIN, fhir_encounter, running

LATER = "202403011300"
MERGE_OF_V1 = segment("MRG", f1="P1", f5="V1")


def test_a_duplicate_and_a_restart_give_one_alert(store):
    for _ in range(2):
        with running(store) as live:
            assert live.send("T02", text=HEROIN) == "AA"
            assert live.send("T02", text=HEROIN) == "AA"
            assert live.alerts() == [("V1", "opioid", "open")]
            assert len(live.rows(db.notes)) == 1


def test_a_note_waits_for_its_admission(live):
    live.send("T02", text=HEROIN, admitted="", time="202403031200")
    assert live.scores()["status"] == "not_scored"
    assert live.alerts() == []

    live.send("A01", admitted="202403011000")  # the note is outside this admission's window
    assert live.scores()["status"] == "not_scored"
    assert live.alerts() == []

    live.send("A08", admitted="202403031000")
    assert live.scores()["opioid_flag"] == 1


@pytest.mark.parametrize(
    "withdrawal",
    [
        pytest.param({"event": "T11"}, id="note cancelled"),
        pytest.param({"event": "A11"}, id="admission cancelled"),
        pytest.param({"event": "T08", "text": "Denies heroin."}, id="note edited"),
        pytest.param({"event": "T10", "text": "Denies heroin.", "note": "N2", "parent": "N1"}, id="note replaced"),
    ],
)
def test_a_withdrawn_note_withdraws_its_alert(live, withdrawal):
    live.send("T02", text=HEROIN)
    assert len(live.cards()) == 1
    live.send(**withdrawal, time=LATER)
    assert live.alerts() == [("V1", "opioid", "withdrawn")]
    assert live.cards() == []


def test_an_edit_of_a_replacement_does_not_bring_back_the_original(live):
    live.send("T02", text=HEROIN)
    live.send("T10", note="N2", parent="N1", time=LATER, text="Knee pain.")
    live.send("T08", note="N2", parent="N1", time=LATER, text="Knee pain, edited.")
    assert live.scores()["opioid_flag"] == 0


def test_a_correction_over_http_withdraws_the_card(live):
    live.web.post("/notes", json={"encounter_id": "V1", "note_id": "n", "text": HEROIN})
    assert len(live.cards()) == 1
    live.web.post("/notes", json={"encounter_id": "V1", "note_id": "n", "text": "Denies heroin."})
    assert live.cards() == []


def test_a_later_result_that_says_nothing_leaves_the_alert(live):
    order = segment("OBR", f1=1, f3="O1", f4="NOTE")
    live.send("R01", extra=[order, segment("OBX", f2="TX", f5=HEROIN)])
    assert live.send("R01", time=LATER, extra=[order]) == "AA"
    assert live.alerts() == [("V1", "opioid", "open")]


def test_a_discharge_ends_the_card(live):
    live.send("T02", text=HEROIN)
    assert len(live.cards()) == 1
    live.send("A03")
    assert live.cards() == []


def test_a_discharge_can_be_undone_over_http(live):
    live.web.post("/notes", json={"encounter_id": "V1", "text": HEROIN})
    for status, card_count in [("admitted", 1), ("discharged", 0), ("admitted", 1)]:
        live.web.post("/encounters", json={"encounter_id": "V1", "status": status})
        assert len(live.cards()) == card_count


def test_a_dismissal_is_final_even_after_a_merge(live):
    live.send("T02", text=HEROIN)
    (card,) = live.cards()
    feedback = {"card": card["uuid"], "outcome": "overridden", "outcomeTimestamp": "2024-03-01T12:00:00Z"}
    assert live.web.post("/cds-services/smartai/feedback", json={"feedback": [feedback]}).status_code == 200

    live.send("T06", text="Overdosed on fentanyl.", time=LATER)
    live.send("A42", encounter="V9", extra=[MERGE_OF_V1])
    assert live.scores("V1")["encounter_id"] == "V9"
    assert live.scores("V9")["opioid_flag"] == 1
    assert live.alerts() == [("V9", "opioid", "overridden")]
    assert live.cards("V9") == []


def test_a_new_visit_number_keeps_the_discharge(live):
    live.send("T02", text=HEROIN)
    live.send("A03")
    live.send("A50", encounter="V9", extra=[MERGE_OF_V1])
    assert live.scores("V9")["opioid_flag"] == 1
    assert live.cards("V9") == []


def test_a_fhir_id_that_is_spelled_like_a_visit_number_does_not_take_its_notes(live):
    live.send("T02", text=HEROIN)
    live.web.post("/fhir/Encounter", json=fhir_encounter("V1", visit_number="V5"))
    assert len(live.cards("V1")) == 1
    assert live.cards("V5") == []


def test_a_patients_encounters_share_an_oud_score(store):
    with running(store, task="oud") as live:
        history = "Opioid use disorder, on buprenorphine. Injects heroin daily."
        live.send("T02", text=history, patient="P0", encounter="V0")
        live.send("T02", text="Knee pain.")
        assert live.scores()["oud_flag"] == 0
        live.send("A40", extra=[segment("MRG", f1="P0")])
        assert live.scores()["oud_flag"] == 1


def test_an_encounter_that_cannot_be_scored_holds_up_no_other(store, monkeypatch):
    read = Extractor.read

    def failing(self, texts):
        if "poison" in "".join(texts.to_pylist()):
            raise ValueError("poison")
        return read(self, texts)

    monkeypatch.setattr(Extractor, "read", failing)
    settings = Settings()
    with closing(Store(str(store))) as opened:
        service = Service(opened, open_scoring(None, settings), settings.service, settings.reading)
        service.receive(b"1", "test", partial(from_json, {"encounter_id": "bad", "text": "poison"}))
        service.receive(b"2", "test", partial(from_json, {"encounter_id": "good", "text": HEROIN}))
        assert service.score_pending() == 2
        assert service.score_pending() == 0
        bad = service.scores_of(service.current("bad"))
        good = service.scores_of(service.current("good"))
    assert bad["status"] == "not_scored"
    assert bad["problem"] == "Scoring failed with ValueError."
    assert good["opioid_flag"] == 1
