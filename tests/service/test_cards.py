"""What the record system is shown through CDS Hooks."""

import pytest

from smartai.config import ServiceSettings
from smartai.service import database as db
from tests.running_service import HEROIN, fhir_document, running


@pytest.fixture(scope="module")
def flagged(tmp_path_factory):
    """A service in which V1 is flagged for opioids, and V3 for alcohol."""
    with running(tmp_path_factory.mktemp("cards") / "store.db") as live:
        live.send("T02", text=f"{HEROIN} <img src=x> [a](http://b)")
        live.send("T02", text="Drinks a pint of vodka daily.", encounter="V3")
        yield live


@pytest.fixture
def card(flagged):
    (only_card,) = flagged.cards()
    return only_card


def hook_for(fhir_id):
    return {"hook": "patient-view", "context": {"patientId": "p", "encounterId": fhir_id}}


def test_the_summary_names_the_label_and_fits_the_standard(card):
    assert card["summary"].startswith("Opioid: ")
    assert len(card["summary"]) < 140


def test_the_detail_quotes_the_evidence_and_ends_in_the_caveat(card):
    assert "**heroin**" in card["detail"]
    assert card["detail"].endswith("This is a screen, not a diagnosis.")


def test_a_note_cannot_become_markup(card):
    assert r"\<img src\=x\> \[a\]\(http\:" in card["detail"]


def test_a_suggestion_is_an_order_for_the_hooks_patient(card):
    (action,) = card["suggestions"][0]["actions"]
    assert action["resource"]["subject"] == {"reference": "Patient/p"}


@pytest.mark.parametrize(("visit_number", "questionnaire"), [("V1", "DAST"), ("V3", "AUDIT")])
def test_the_orders_depend_on_the_label(flagged, visit_number, questionnaire):
    (card,) = flagged.cards(visit_number)
    orders = [suggestion["label"] for suggestion in card["suggestions"]]
    assert orders == [f"{questionnaire} questionnaire", "Addiction medicine consult"]


def test_a_task_with_no_caveat_or_orders_has_a_card_of_quotations_alone(store):
    with running(store, task="stigma") as live:
        live.send("T02", text="He is a known addict.")
        (card,) = live.cards()
    assert card["detail"] == r"> He is a known **addict**\."
    assert "suggestions" not in card
    assert "selectionBehavior" not in card


def test_a_card_that_is_seen_is_audited(flagged):
    flagged.cards()
    assert "Practitioner/7" in flagged.rows(db.audit)[-1].who


def test_an_identifier_of_another_system_finds_nothing(flagged):
    assert flagged.cards(system="urn:elsewhere") == []


def test_the_encounter_must_be_prefetched(flagged):
    assert flagged.web.post("/cds-services/smartai", json=hook_for("e")).status_code == 412


@pytest.mark.parametrize(("fhir_id", "card_count"), [("V1", 0), ("e", 1)])
def test_a_hooks_fhir_id_finds_only_an_encounter_that_came_in_under_it(flagged, fhir_id, card_count):
    flagged.web.post("/fhir/DocumentReference", json=fhir_document(HEROIN, "text/plain", encounter_id="e"))
    hook = hook_for(fhir_id) | {"prefetch": {"encounter": {"resourceType": "Encounter", "id": fhir_id}}}
    assert len(flagged.web.post("/cds-services/smartai", json=hook).json()["cards"]) == card_count


def test_the_service_is_silent_by_default(store):
    with running(store, alerts=ServiceSettings().alerts) as live:
        live.send("T02", text=HEROIN)
        assert live.scores()["opioid_flag"] == 1
        assert live.cards() == []
