"""Notes that come as markup, as files of their own, or from a query."""

import gzip
import sqlite3
from contextlib import chdir, closing
from pathlib import Path

import pandas as pd
import pytest

from smartai import InputError, Screener
from tests.conftest import invoke
from tests.reading import HTML, RTF, ids_and_texts, texts


def test_rtf_and_html_become_text():
    notes = pd.DataFrame({"text": [RTF, HTML, "<3 drinks", "<div>" + "<font>" * 5000 + "deep"]})
    assert texts(notes) == ["Uses heroin\nCafé", "Denies alcohol\nUses heroin & café", "<3 drinks", "deep"]


def test_a_text_file_is_a_note_and_a_subfolder_an_encounter(tmp_path):
    (tmp_path / "007.txt").write_text("Café", "cp1252")
    (tmp_path / ".hidden.txt").write_text("no")
    (tmp_path / "7").mkdir()
    (tmp_path / "7/a.txt").write_text("one")
    (tmp_path / "7/b.rtf").write_text(RTF)
    assert ids_and_texts(tmp_path) == [("007", "Café"), ("7", "one"), ("7", "Uses heroin\nCafé")]


@pytest.fixture
def database(tmp_path):
    with closing(sqlite3.connect(tmp_path / "notes.db")) as connection:
        pd.DataFrame({"csn": ["007", "7"], "body": ["100% heroin", None]}).to_sql("notes", connection)
    return f"sqlite:///{tmp_path}/notes.db"


def test_a_query_is_run_as_written(tmp_path, database):
    query = tmp_path / "notes.sql"
    query.write_text("select csn as encounter_id, body as text from notes where csn like '%7' and csn != ':x';")
    assert ids_and_texts(query, database=database) == [("007", "100% heroin")]


def test_a_failed_query_gives_the_databases_reason(tmp_path, database):
    query = tmp_path / "notes.sql"
    query.write_text("select nothing_here from notes")
    with pytest.raises(InputError, match="no such column"):
        texts(query, database=database)


@pytest.fixture
def xmi_folder(shared, tmp_path):
    folder = tmp_path / "xmi"
    folder.mkdir()
    sample = shared / "data/formats/ctakes_xmi/mts_sample_note_97_1152.txt.xmi"
    (folder / "7.txt.xmi.gz").write_bytes(gzip.compress(sample.read_bytes()))
    return folder


@pytest.fixture
def xmi_mentions(smartai, xmi_folder):
    smartai("extract", xmi_folder, "--out", "mentions.csv")
    return pd.read_csv("mentions.csv")


def test_an_xmi_file_is_an_encounter_with_its_negations_marked(xmi_folder):
    [(encounter, cuis)] = ids_and_texts(xmi_folder)
    assert encounter == "7"
    assert "nC" in cuis


def test_mentions_from_xmi_have_their_words(xmi_mentions):
    assert xmi_mentions.text[0].lower() == "complaint"


def test_mentions_from_xmi_have_the_cuis_that_a_model_reads(xmi_folder, xmi_mentions):
    [cuis] = texts(xmi_folder)
    assert [cui.lstrip("finuh") for cui in cuis.split()] == xmi_mentions.cui.tolist()


def test_rules_screen_the_text_within_xmi(xmi_folder):
    assert Screener.from_rules().screen(xmi_folder).status.tolist() == ["scored"]


@pytest.fixture(scope="module")
def cui_project(tmp_path_factory):
    """The original tool's files in `cuis`, their `labels.csv`, and a model of them in `run`."""
    folder = tmp_path_factory.mktemp("cui_project")
    misuse = [0, 0, 1] * 100
    labels = pd.DataFrame({"encounter_id": range(300), "alcohol": misuse, "opioid": misuse, "non_opioid": misuse})
    with chdir(folder):
        labels.to_csv("labels.csv", index=False)
        Path("cuis").mkdir()
        for row in labels.itertuples():
            heroin = "C0011892" if row.opioid else "nC0011892"
            Path(f"cuis/{row.encounter_id}.txt").write_text(f"C0015967 {heroin}")
        assert invoke("train", "--notes", "cuis", "--encounters", "labels.csv", "--epochs", 3, "--out", "run") == 0
    return folder


def test_the_original_tools_files_are_screened_into_its_columns(smartai, cui_project):
    smartai("screen", cui_project / "cuis", "--model", cui_project / "run", "--format", "original", "--out", "out.csv")
    result = pd.read_csv("out.csv").sort_values("FILENAME")
    columns = "FILENAME ALCOHOL_PROB OPIOID_PROB NON_OPIOID_PROB ALCOHOL_PRED OPIOID_PRED NON_OPIOID_PRED"
    assert " ".join(result.columns) == columns
    assert result.OPIOID_PRED.tolist() == pd.read_csv(cui_project / "labels.csv").opioid.tolist()


def test_a_model_of_text_refuses_cuis(refused, trained, cui_project):
    assert "needs text" in refused("screen", cui_project / "cuis", "--model", trained / "runs/cnn", "--out", "s.csv")


def test_a_model_of_cuis_refuses_text(refused, trained, cui_project):
    assert "needs CUIs" in refused("screen", trained / "notes.csv", "--model", cui_project / "run", "--out", "s.csv")
