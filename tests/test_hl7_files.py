import pytest

from smartai import InputError
from smartai.cohort.sources.hl7 import interpret
from smartai.cohort.sources.hl7_message import Message
from smartai.cohort.tables import SKIPPED
from tests.feeds import message
from tests.reading import cohort_of, ids_and_texts, in_base64

FIRST_MESSAGE = message("T02", text=r"first\.br\line~repeat \T\ more", admitted="")
EVERY_EVENT = [
    FIRST_MESSAGE,
    message("A01"),
    message("T06", time="202403011300", text="addendum"),
    message("T02", note="N2", text="draft"),
    message("T08", note="N2", time="202403011400", text="^text^plain^Base64^" + in_base64("edited")),
    message("T02", note="N3", text="replaced"),
    message("T10", note="N4", parent="N3", time="202403011500", text="replacement"),
    message("T02", note="N5", text="wrong patient"),
    message("T11", note="N5", time="202403091500"),
    message("T08", note="N2", time="202403051400", text="too late"),
    message("R01", time="202403011600", extra=["OBR|1||L1|UDS", "OBX|1|ST|1^Cocaine||Positive"]),
    message("T02", encounter="V2", text="cancelled visit"),
    message("A11", encounter="V2"),
    message("T02", encounter="V3", note="N6", time="202403011700", text="merged visit"),
    message("A42", extra=["MRG|||||V3"]),
    message("A40", patient="P2", extra=["MRG|P1"]),
    FIRST_MESSAGE,
]
EVERY_LINE_END = pytest.mark.parametrize("line_end", ["\r", "\n", "\r\n"])


@pytest.fixture
def feed(tmp_path):
    """Writes messages to a file, and returns its path."""

    def write(*messages, line_end="\r"):
        path = tmp_path / "feed.hl7"
        path.write_bytes("".join(messages).replace("\r", line_end).encode())
        return path

    return write


@EVERY_LINE_END
def test_a_feed_gives_the_notes_that_stand_at_the_cut_off(feed, line_end):
    expected = ["first\nline\nrepeat & more", "addendum", "edited", "replacement", "Cocaine: Positive", "merged visit"]
    assert ids_and_texts(feed(*EVERY_EVENT, line_end=line_end)) == [("V1", text) for text in expected]


@EVERY_LINE_END
def test_an_encounter_has_the_patient_who_survives_a_merge(feed, line_end):
    folder = feed(*EVERY_EVENT, line_end=line_end).parent
    encounter = cohort_of(folder).encounters.frame.iloc[0]
    assert encounter[["patient_id", "age", "sex"]].tolist() == ["P2", "43", "F"]


def test_an_edit_under_the_same_time_replaces_its_note_as_in_the_service(feed):
    path = feed(message("T02", text="Uses heroin"), message("T08", text="Denies heroin"))
    assert ids_and_texts(path) == [("V1", "Denies heroin")]


def test_an_edited_replacement_stands_when_the_earlier_messages_are_resent(feed):
    original = message("T02", text="old")
    replacement = message("T10", note="N2", parent="N1", time="202403011300", text="new")
    edit = message("T08", note="N2", time="202403011300", text="edited")
    assert ids_and_texts(feed(original, replacement, edit, original, replacement)) == [("V1", "edited")]


def test_merging_back_undoes_a_merge(feed):
    def merge(old, into):
        return message("A42", encounter=into, extra=[f"MRG|||||{old}"])

    note = message("T02", encounter="1", text="note")
    path = feed(note, merge("1", into="2"), merge("2", into="1"), merge("3", into="4"))
    assert ids_and_texts(path) == [("1", "note")]


def test_extraction_leaves_out_a_cancelled_note_and_its_addendum(feed, extractor):
    path = feed(
        message("T02", text="heroin"),
        message("T06", text="fentanyl"),
        message("T02", note="N2", text="cocaine"),
        message("T11"),
        message("A42", encounter="V2", extra=["MRG|||||V1"]),
    )
    assert extractor.extract(path).text.tolist() == ["cocaine"]


def test_extraction_follows_a_merge(feed, extractor):
    path = feed(message("T02", text="cocaine"), message("A42", encounter="V2", extra=["MRG|||||V1"]))
    assert extractor.extract(path).encounter_id.tolist() == ["V2"]


def test_offsets_count_towards_the_window(feed):
    path = feed(message("T02", time="202403020945-0030", admitted="202403011000+0000", text="15 minutes late"))
    assert ids_and_texts(path) == []


def test_an_admission_with_no_time_of_day_is_refused(feed):
    with pytest.raises(InputError, match="no time of day"):
        ids_and_texts(feed(message("T02", admitted="2024-03-10", text="note")))


@pytest.fixture(scope="module")
def real_samples(shared):
    """What each published sample says, by its name. Every one must parse."""
    paths = (shared / "data/formats/hl7v2").glob("*.hl7")
    return {path.stem: interpret(Message(path.read_bytes(), path.name)) for path in paths}


def test_a_real_admission_gives_its_time(real_samples):
    assert real_samples["ADT-A01-01"].encounter["admit_time"] == "20150208113419+0110"


def test_a_real_merge_gives_each_pair_of_patients(real_samples):
    assert real_samples["ADT-A40-02"].patient_merges == {"56789": "12345", "569": "145"}


def test_a_real_document_keeps_its_lines(real_samples):
    assert real_samples["MDM-T02-02"].notes[0]["text"].count("\n") == 1


def test_a_real_pdf_is_skipped(real_samples):
    assert "PDF" in real_samples["MDM-T02-01"].notes[0][SKIPPED]
