"""The service's tests that depend most on the database. Importing one here runs it with this module's `store`."""

import pytest

from tests.postgres import running_postgres
from tests.running_service import HEROIN
from tests.service.conftest import live
from tests.service.test_intake import (
    test_a_fhir_document_joins_its_encounter_under_the_visit_number,
    test_a_json_note_is_scored,
    test_unusable_hl7_is_refused_and_kept,
    test_unusable_json_is_refused_and_kept_unless_it_is_too_long,
)
from tests.service.test_lifecycle import (
    test_a_dismissal_is_final_even_after_a_merge,
    test_a_duplicate_and_a_restart_give_one_alert,
)
from tests.service.test_store import (
    test_a_store_has_one_service_at_a_time,
    test_a_store_of_a_later_format_is_refused,
    test_migrations_run_in_order_or_not_at_all,
    test_retention_removes_text_and_keeps_the_score,
)

# ruff: noqa: F401, F811


@pytest.fixture(scope="module")
def server():
    with running_postgres() as started:
        yield started


@pytest.fixture
def store(server):
    server.empty()
    return server.url


def test_the_metrics_can_be_read(live):
    live.send("T02", text=HEROIN)
    live.wait_for_scoring()
    assert "smartai_alert_rate" in live.web.get("/metrics").text
