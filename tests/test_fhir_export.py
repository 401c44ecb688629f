import json

import pytest

from tests.reading import cohort_of, ids_and_texts, in_base64


@pytest.fixture(scope="module")
def bulk_folder(shared):
    return shared / "data/formats/fhir_bulk"


@pytest.fixture(scope="module")
def bulk_cohort(bulk_folder):
    return cohort_of(bulk_folder)


def test_every_document_and_encounter_is_read(bulk_cohort):
    assert len(bulk_cohort.notes) == 1215
    assert len(bulk_cohort.encounters) == 1215


def test_an_encounter_has_its_patients_demographics(bulk_cohort):
    row = bulk_cohort.encounters.frame.set_index("encounter_id").loc["63f23b73-1623-966a-ea00-876590af06a5"]
    assert row[["age", "sex", "race", "ethnicity"]].tolist() == ["60", "female", "White", "Not Hispanic or Latino"]


def test_attachments_are_decoded(bulk_cohort):
    assert "Chief Complaint" in next(bulk_cohort.batches()).texts[0].as_py()


def test_check_reports_the_window(smartai, bulk_folder):
    assert "Notes inside the 24-hour window" in smartai("check", bulk_folder).out


def document(number, media_type, content, **fields):
    return {
        "resourceType": "DocumentReference",
        "id": str(number),
        "content": [{"attachment": {"contentType": media_type, "data": in_base64(content)}}],
        "context": {"encounter": [{"reference": "Encounter/e"}]},
        "date": f"2024-01-01T0{number}:00:00Z",
        **fields,
    }


@pytest.fixture
def documents_of_which_one_counts(tmp_path):
    replaces_the_first = [{"code": "replaces", "target": {"reference": "DocumentReference/1"}}]
    documents = [
        document(1, "text/plain", "old", status="superseded"),
        document(2, "text/html", "new <i>text</i>", relatesTo=replaces_the_first),
        document(3, "text/plain", "wrong patient", status="entered-in-error"),
        document(4, "application/pdf", "%PDF-1.4"),
    ]
    (tmp_path / "DocumentReference.ndjson").write_text("\n".join(map(json.dumps, documents)))
    return tmp_path


def test_replaced_documents_errors_and_pdfs_are_left_out(documents_of_which_one_counts):
    assert ids_and_texts(documents_of_which_one_counts) == [("e", "new text")]


def test_documents_that_are_left_out_are_counted(documents_of_which_one_counts):
    assert sum(cohort_of(documents_of_which_one_counts).counts.values()) == 3
