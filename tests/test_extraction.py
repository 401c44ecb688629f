import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from smartai import Extractor, InputError
from smartai.concept_extraction.rules import builtin_rules
from smartai.config import ExtractionSettings
from smartai.schema import ASSERTIONS
from tests.conftest import ROOT
from tests.labelled_cases import CASES

TAGGED = [line for line in (CASES / "pitfalls.txt").read_text("utf-8").splitlines() if not line.startswith("#")]

WORDS = ["heroin", "no ", "Denies ", "EtOH w/d", "5"]
MARKS = [". ", ", ", ":", "“", "'", "-", "[x]"]
AWKWARD_CHARACTERS = ["İ", "🙂", "é", "\r\n", "\n", "  ", "\0"]
PIECES = st.sampled_from(WORDS + MARKS + AWKWARD_CHARACTERS) | st.text(max_size=3)
NOTES = st.lists(st.lists(PIECES, max_size=25).map("".join), min_size=1, max_size=5)

NOTE_WITH_MARKUP = "<script>alert(1)</script> denies heroin"


class Tag(NamedTuple):
    start: int
    end: int
    facts: list[str]


def parse_tagged(line):
    """The text and the tags of a line of pitfalls.txt, whose first lines explain the format."""
    text = ""
    tags = []
    for number, part in enumerate(re.split("[«»]", line.replace("⏎", "\r\n"))):
        words, _, facts = part.partition("|")
        is_tagged = number % 2 == 1
        if is_tagged:
            tags.append(Tag(start=len(text), end=len(text) + len(words), facts=facts.split()))
        text += words
    return text, tags


def assert_no_substance(mentions, tag):
    overlapping = mentions[(mentions.start < tag.end) & (mentions.end > tag.start)]
    assert (overlapping.substance == "").all()


def assert_mention_as_tagged(mentions, tag):
    (mention,) = mentions[(mentions.start == tag.start) & (mentions.end == tag.end)].itertuples()
    flags = {name for name in ASSERTIONS if getattr(mention, name)}
    if mention.medication_context:
        flags.add(mention.medication_context)
    assert flags == {fact for fact in tag.facts if fact.islower()}
    assert all(mention.substance == fact.lower() for fact in tag.facts if fact.isupper())
    assert bool(mention.cue) == bool(flags)


@pytest.mark.parametrize("line", TAGGED)
def test_tagged_sentence(extractor, line):
    text, tags = parse_tagged(line)
    mentions = extractor.extract([text])
    for tag in tags:
        if tag.facts == ["-"]:
            assert_no_substance(mentions, tag)
        else:
            assert_mention_as_tagged(mentions, tag)


@given(NOTES)
def test_offsets_index_the_note(extractor, texts):
    for mention in extractor.extract(texts).itertuples():
        text = texts[int(mention.note_id) - 1]
        assert text[mention.start : mention.end] == mention.text


@given(NOTES)
def test_neighbouring_notes_change_nothing(extractor, texts):
    ids = ["encounter_id", "note_id"]
    together = extractor.extract(texts)
    apart = pd.concat([extractor.extract([text]) for text in texts], ignore_index=True)
    pd.testing.assert_frame_equal(together.drop(columns=ids), apart.drop(columns=ids), check_dtype=False)


def test_sections_and_cues_are_reported(extractor):
    found = extractor.extract(["HPI: denies fever.\nSocial History:\nMother used to smoke crack."]).set_index("text")
    assert found.loc["fever", ["section", "cue"]].tolist() == ["present_illness", "denies"]
    assert found.loc["crack", ["section", "historical", "other_person"]].tolist() == ["social_history", True, True]


@pytest.mark.parametrize("unit", ["no heroin ", "denies , ", "@ : ", "☒ meth ", "a"])
def test_a_long_note_with_no_full_stop(extractor, unit):
    text = unit * (2_000_000 // len(unit))
    assert len(extractor.extract([text])) == text.count("heroin") + text.count("meth")


def test_output_is_the_same_for_any_workers_and_hash_seed(trained, tmp_path):
    for number in (1, 2):
        line = [sys.executable, "-m", "smartai", "extract", trained / "notes.csv", "--workers", str(number)]
        environment = os.environ | {"PYTHONHASHSEED": str(number), "XDG_CACHE_HOME": str(tmp_path / str(number))}
        subprocess.run([*line, "--out", tmp_path / f"{number}.parquet"], env=environment, check=True)
    assert (tmp_path / "1.parquet").read_bytes() == (tmp_path / "2.parquet").read_bytes()


def test_highlighting_escapes_the_note(extractor):
    assert "<script>" not in extractor.highlight(NOTE_WITH_MARKUP)._repr_html_()


def test_highlighting_names_the_cue(extractor):
    assert re.search("<mark[^>]*cue: denies[^>]*>heroin", extractor.highlight(NOTE_WITH_MARKUP)._repr_html_())


def test_a_page_has_each_highlighted_note_under_its_escaped_id(extractor, smartai):
    pd.DataFrame({"text": [NOTE_WITH_MARKUP], "note_id": ["<b>"]}).to_csv("notes.csv", index=False)
    smartai("extract", "notes.csv", "--out", "notes.html")
    page = Path("notes.html").read_text()
    assert extractor.highlight(NOTE_WITH_MARKUP).html in page
    assert "note &lt;b&gt;" in page


def test_site_recipes_extend_the_lexicon_and_rules():
    recipes = ROOT / "concept_extraction"
    settings = ExtractionSettings(lexicons=[recipes / "site-lexicon.toml"], rules=[recipes / "site-rules.toml"])
    extractor = Extractor.from_settings(settings)
    found = extractor.extract(
        ["Smokes scramble. Egg scramble.", "Screened out for heroin", "Going home checklist:\nbeer"]
    )
    found = found[found.substance != ""]
    assert found[["name", "negated", "hypothetical"]].to_numpy().tolist() == [
        ["Illicit fentanyl", False, False],
        ["Heroin", True, False],
        ["Beer", False, True],
    ]


@pytest.mark.parametrize(
    ("cue", "message"),
    [
        ({"match": "(no | not"}, "never closed"),
        ({"match": "<tak>"}, "Did you mean 'take'"),
        ({"match": "@opiod"}, "Did you mean 'opioid'"),
        ({"match": "no", "sets": ["negatd"]}, "Did you mean 'negated'"),
        ({"match": "no", "directon": "forward"}, "Did you mean 'direction'"),
    ],
)
def test_a_mistake_in_rules_is_named(cue, message):
    with pytest.raises(InputError, match=f"mine.toml.*{message}"):
        Extractor(rules=[*builtin_rules(), {"origin": "mine.toml", "cue": [{"name": "mine", **cue}]}])
