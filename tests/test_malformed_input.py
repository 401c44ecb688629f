import gzip
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from smartai import InputError
from smartai.cohort.sources.fhir import document_record
from tests.feeds import message
from tests.reading import HTML, RTF, in_base64, texts


@pytest.fixture
def refusal_of(refused):
    """Screens a file with this content, and returns why it was refused."""

    def screen(name, content):
        Path(name).write_bytes(content)
        return refused("screen", name, "--out", "scores.csv")

    return screen


def test_deeply_nested_json_is_refused(refusal_of):
    assert "200 levels" in refusal_of("deep.jsonl", b'{"text":' + b"[" * 100_000)


def test_deeply_nested_xml_is_refused(refusal_of):
    assert "nests over 256" in refusal_of("deep.xmi", b"<a>" * 100_000)


def test_an_external_xml_entity_is_refused(refusal_of):
    content = b'<!DOCTYPE a [<!ENTITY e SYSTEM "file:///nowhere">]><a sofaString="&e;"/>'
    assert "not whole" in refusal_of("entity.xmi", content)


def test_a_file_that_expands_too_far_is_refused(refusal_of):
    ten_megabytes = gzip.compress((b"a" * 999 + b"\n") * 10_000)
    assert "expands" in refusal_of("bomb.csv.gz", gzip.compress(b"text\n") + ten_megabytes * 100)


def test_a_huge_note_is_refused(refusal_of):
    assert "over 50 MB" in refusal_of("huge.jsonl", b'{"text": "' + b"a" * 50_000_001 + b'"}')


SOUND_FILES = {
    "feed.hl7": (
        message("T02", text=r"a\X41\b")
        + message("T10", note="N2", parent="N1", text="^text^rtf^Base64^" + in_base64(RTF))
    ),
    "notes.csv": (
        "encounter_id,time,admit_time,text\n"
        f'1,3/13/24 1:00 PM,45364.5,"{RTF}"\n'
        f'2,2024-01-01T10:00,20240101100000,"{HTML}"\n'
    ),
    "note.xmi": (
        '<x xmlns:i="http://www.omg.org/XMI"><s sofaString="no pain"/>'
        '<m begin="3" end="7" ontologyConceptArr="1"/><c i:id="1" cui="C0030193"/></x>'
    ),
}
TROUBLESOME_BYTES = [bytes([byte]) for byte in b'|^~\\&\r\n",;<>{}0\xff\0']


def damaged(content):
    """A strategy for the content with up to eight short stretches replaced by a troublesome byte, or by nothing."""
    positions = st.integers(0, len(content))
    lengths = st.integers(0, 5)
    replacements = st.sampled_from([*TROUBLESOME_BYTES, b""])

    def apply(edits):
        data = content
        for position, length, replacement in edits:
            data = data[:position] + replacement + data[position + length :]
        return data

    return st.lists(st.tuples(positions, lengths, replacements), max_size=8).map(apply)


@pytest.mark.parametrize("name", SOUND_FILES)
@given(data=st.data())
def test_fuzzed_files_are_read_or_refused(tmp_path_factory, name, data):
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes(data.draw(damaged(SOUND_FILES[name].encode())))
    with suppress(InputError):
        assert all(isinstance(text, str) for text in texts(path))


FHIR_KEYS = st.sampled_from(
    [
        "content",
        "attachment",
        "data",
        "contentType",
        "context",
        "encounter",
        "reference",
        "relatesTo",
        "code",
        "id",
        "status",
    ]
)
FHIR_VALUES = st.recursive(
    st.none() | st.integers() | st.text(max_size=8),
    lambda inner: st.lists(inner) | st.dictionaries(FHIR_KEYS, inner),
)


@given(st.dictionaries(FHIR_KEYS, FHIR_VALUES))
def test_fuzzed_fhir_is_read_or_refused(resource):
    with suppress(InputError):
        assert all(isinstance(value, str) for value in document_record(resource, "here").values())
