import gzip
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from smartai import InputError
from smartai.cohort.sources.fhir import document_record
from tests.feeds import message
from tests.test_sources import HTML, RTF, encoded, only_texts


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("deep.jsonl", lambda: b'{"text":' + b"[" * 100_000, "200 levels"),
        ("deep.xmi", lambda: b"<a>" * 100_000, "nests over 256"),
        (
            "laughs.xmi",
            lambda: b'<!DOCTYPE a [<!ENTITY e SYSTEM "file:///nowhere">]><a sofaString="&e;"/>',
            "not whole",
        ),
        (
            "bomb.csv.gz",
            lambda: gzip.compress(b"text\n") + gzip.compress((b"a" * 999 + b"\n") * 10_000) * 100,
            "expands",
        ),
        ("huge.jsonl", lambda: b'{"text": "' + b"a" * 50_000_001 + b'"}', "over 50 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_limits(refused, name, content, problem):
    Path(name).write_bytes(content())
    assert problem in refused("screen", name, "--out", "scores.csv")


def mutations(seed):
    edits = st.lists(
        st.tuples(
            st.integers(0, len(seed)),
            st.integers(0, 5),
            st.sampled_from([*(bytes([b]) for b in b'|^~\\&\r\n",;<>{}0\xff\0'), b""]),
        ),
        max_size=8,
    )

    def edited(changes):
        data = seed
        for position, length, new in changes:
            data = data[:position] + new + data[position + length :]
        return data

    return edits.map(edited)


SEEDS = {
    "feed.hl7": (
        message("T02", text=r"a\X41\b")
        + message("T10", note="N2", parent="N1", text="^text^rtf^Base64^" + encoded(RTF))
    ).encode(),
    "notes.csv": f'encounter_id,time,admit_time,text\n1,3/13/24 1:00 PM,45364.5,"{RTF}"\n'
    f'2,2024-01-01T10:00,20240101100000,"{HTML}"\n'.encode(),
    "note.xmi": b'<x xmlns:i="http://www.omg.org/XMI"><s sofaString="no pain"/>'
    b'<m begin="3" end="7" ontologyConceptArr="1"/><c i:id="1" cui="C0030193"/></x>',
}


@pytest.mark.parametrize("name", SEEDS)
@given(data=st.data())
def test_fuzzed_files_are_read_or_refused(tmp_path_factory, name, data):
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes(data.draw(mutations(SEEDS[name])))
    with suppress(InputError):
        assert all(isinstance(text, str) for text in only_texts(path))


KEYS = st.sampled_from(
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


@given(
    st.dictionaries(
        KEYS,
        st.recursive(
            st.none() | st.integers() | st.text(max_size=8),
            lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner),
        ),
    )
)
def test_fuzzed_fhir_is_read_or_refused(resource):
    with suppress(InputError):
        assert all(isinstance(value, str) for value in document_record(resource, "here").values())
