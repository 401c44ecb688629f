"""Exports that are folders of tables: Clarity, MIMIC and OMOP."""

import shutil

import pandas as pd
import pytest

from smartai import InputError
from tests.reading import cohort_of, ids_and_texts, texts

CHICAGO = "America/Chicago"
CLARITY_ENCOUNTERS = pd.DataFrame({"encounter_id": ["900"], "admit_time": ["2024-03-01 10:00"]})


def write_tables(folder, **tables):
    """Each table is a list of its lines."""
    folder.mkdir(exist_ok=True)
    for name, lines in tables.items():
        (folder / f"{name}.csv").write_text("\n".join(lines) + "\n")


def append_lines(path, *lines):
    with path.open("a") as file:
        file.write("\n".join(lines) + "\n")


def first_encounter(cohort, *columns):
    return cohort.encounters.frame.iloc[0][list(columns)].tolist()


@pytest.fixture
def clarity(tmp_path):
    """Note 1 has a version in 11 chunks and a late edit, note 2 was deleted, and note 3 was never filed."""
    shuffled_chunks = [f"11,{line},{line} " for line in (7, 10, 2, 11, 5, 1, 9, 3, 8, 6, 4)]
    write_tables(
        tmp_path,
        HNO_NOTE_TEXT=[
            "NOTE_CSN_ID,LINE,NOTE_TEXT",
            "21,1,deleted",
            *shuffled_chunks[:5],
            "12,1,late edit",
            *shuffled_chunks[5:],
            "31,1,draft",
        ],
        NOTE_ENC_INFO=[
            "CONTACT_SERIAL_NUM,NOTE_ID,NOTE_STATUS_C,NOTE_FILE_TIME_DTTM",
            "11,1,2,2024-03-02 15:30:00.000",  # in UTC, and so half an hour inside the window
            "12,1,3,2024-03-02 16:30:00.000",
            "21,2,2,2024-03-01 17:00:00.000",
            "31,3,1,NULL",
        ],
        HNO_INFO=["NOTE_ID,PAT_ENC_CSN_ID,DELETE_INSTANT_DTTM", "1,900,NULL", "2,900,2024-04-01 10:00", "3,900,"],
    )
    return tmp_path


def test_clarity_gives_the_version_that_counts_with_its_chunks_in_order(clarity):
    assert ids_and_texts(clarity, CLARITY_ENCOUNTERS, timezone=CHICAGO) == [("900", "1 2 3 4 5 6 7 8 9 10 11 ")]


def test_clarity_chunks_are_joined_by_the_separator(clarity):
    [text] = texts(clarity, CLARITY_ENCOUNTERS, timezone=CHICAGO, chunk_separator="|")
    assert text.startswith("1 |2 |")


def test_clarity_needs_a_timezone(clarity):
    with pytest.raises(InputError, match="Set timezone"):
        texts(clarity, CLARITY_ENCOUNTERS)


@pytest.fixture
def mimic_iv(tmp_path):
    write_tables(
        tmp_path / "hosp",
        admissions=["subject_id,hadm_id,admittime,race", "1,20,2180-05-06 22:23:00,HISPANIC/LATINO - CUBAN"],
        patients=["subject_id,gender,anchor_age,anchor_year", "1,F,52,2178"],
        diagnoses_icd=["subject_id,hadm_id,icd_code,icd_version", "1,20,F1020,10", "1,20,E8600,9", "1,20,4019,9"],
    )
    header = "note_id,subject_id,hadm_id,note_type,charttime,storetime,text"
    write_tables(
        tmp_path / "note",
        discharge=[header, "a,1,20,DS,2180-05-07 00:00:00,2180-05-09 15:26:00,late"],
        radiology=[header, "b,1,20,RR,2180-05-06 21:00:00,,early", "c,1,,RR,2180-01-01 10:00:00,,outpatient"],
    )
    return tmp_path


def test_mimic_iv_notes_count_by_the_time_that_they_were_stored(mimic_iv):
    assert ids_and_texts(mimic_iv) == [("20", "early")]


def test_mimic_iv_encounters_have_their_patient_and_diagnoses(mimic_iv):
    assert first_encounter(cohort_of(mimic_iv), "age", "sex", "icd_codes") == ["54", "F", "F1020;4019"]


@pytest.fixture
def mimic_iii(shared, tmp_path):
    """The public demo, which has no notes of its own, with four added."""
    shutil.copytree(shared / "data/formats/mimic3_demo", tmp_path, dirs_exist_ok=True, copy_function=shutil.copyfile)
    append_lines(
        tmp_path / "NOTEEVENTS.csv",
        "",
        "1,10006,142345,2164-10-23,2164-10-23 22:00:00,,Nursing,,,,timed",
        "2,10006,142345,2164-10-23,,,ECG,,,,dated",
        "3,10006,142345,2164-10-24,,,Echo,,,,maybe late",
        "4,10006,142345,2164-10-23,2164-10-23 22:00:00,,Nursing,,,1,error",
    )
    return tmp_path


def test_mimic_iii_leaves_out_errors_and_notes_that_may_be_late(mimic_iii):
    assert sorted(texts(mimic_iii)) == ["dated", "timed"]


def test_a_users_labels_are_joined_to_an_exports_encounters(mimic_iii):
    cohort = cohort_of(mimic_iii / "NOTEEVENTS.csv", pd.DataFrame({"encounter_id": [142345], "alcohol": [1]}))
    assert first_encounter(cohort, "age", "race", "alcohol") == ["70", "BLACK/AFRICAN AMERICAN", "1"]


def test_mimic_iii_shifted_births_give_an_age_of_90(mimic_iii):
    assert cohort_of(mimic_iii).encounters.number("age").max() == 90


@pytest.fixture
def omop(shared, tmp_path):
    folder = tmp_path / "omop"
    shutil.copytree(shared / "data/formats/omop", folder, copy_function=shutil.copyfile)
    note = "5,1,2000-12-27,2000-12-27 09:00:00,0,0,H&P,Denies heroin. Drinks vodka.,0,0,,21,,,,"
    append_lines(folder / "NOTE.csv", note)
    return folder


def test_omop_notes_belong_to_their_visit(omop):
    assert ids_and_texts(omop, date_only="start-of-day") == [("21", "Denies heroin. Drinks vodka.")]


def test_omop_concept_ids_become_words(omop):
    person = first_encounter(cohort_of(omop, hours=None), "age", "sex", "race", "ethnicity")
    assert person == ["2", "Male", "White", "Not Hispanic"]


def test_mentions_are_written_as_omops_note_nlp(smartai, omop):
    smartai("extract", omop, "--format", "note_nlp", "--out", "nlp.csv")
    rows = pd.read_csv("nlp.csv")
    assert rows.columns.tolist() == pd.read_csv(omop / "NOTE_NLP.csv").columns.tolist()
    assert rows[["note_id", "offset", "lexical_variant", "term_exists"]].iloc[0].tolist() == [5, 7, "heroin", "N"]
    assert rows.term_modifiers[0].startswith("cui=C0011892;substance=opioid")
