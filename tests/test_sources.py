import base64
import gzip
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

from smartai import InputError, Screener, Settings
from smartai.cohort.loading import read_cohort
from smartai.cohort.sources.hl7 import interpret
from smartai.cohort.sources.hl7_message import Message
from tests.feeds import message
from tests.test_cohort import texts

RTF = r"{\rtf1\ansi{\fonttbl{\f0 Arial;}}\f0 Uses \b her\b0 oin\par Caf\'e9}"
HTML = "<html><style>p {}</style><p>Denies\n alcohol</p><p>Uses <b>her</b>oin &amp; caf&eacute;</p></html>"


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def write(folder, **tables):
    folder.mkdir(exist_ok=True)
    for name, content in tables.items():
        (folder / f"{name}.csv").write_text(content)
    return folder


def only_texts(*arguments, **settings):
    return [text for _, text in texts(*arguments, **settings)]


def test_rtf_and_html_become_text():
    notes = pd.DataFrame({"text": [RTF, HTML, "<3 drinks", "<div>" + "<font>" * 5000 + "deep"]})
    assert only_texts(notes) == ["Uses heroin\nCafé", "Denies alcohol\nUses heroin & café", "<3 drinks", "deep"]


def test_a_folder_of_text_files(tmp_path):
    (tmp_path / "7").mkdir()
    for name, content in {
        "007.txt": "Café".encode("cp1252"),
        "7/a.txt": b"one",
        "7/b.rtf": RTF.encode(),
        ".hidden.txt": b"no",
    }.items():
        (tmp_path / name).write_bytes(content)
    assert texts(tmp_path) == [("007", "Café"), ("7", "one"), ("7", "Uses heroin\nCafé")]


def test_a_sql_query(tmp_path):
    with closing(sqlite3.connect(tmp_path / "notes.db")) as connection:
        pd.DataFrame({"csn": ["007", "7"], "body": ["100% heroin", None]}).to_sql("notes", connection)
    query = tmp_path / "notes.sql"
    query.write_text("select csn as encounter_id, body as text from notes where csn like '%7' and csn != ':x';")
    assert texts(query, database=f"sqlite:///{tmp_path}/notes.db") == [("007", "100% heroin")]
    query.write_text("select nothing_here from notes")
    with pytest.raises(InputError, match="no such column"):
        texts(query, database=f"sqlite:///{tmp_path}/notes.db")


def test_clarity_chunks_versions_deletions_and_utc(tmp_path):
    chunks = [("11", line, f"{line} ") for line in range(11, 0, -1)] + [
        ("12", 1, "late edit"),
        ("21", 1, "deleted"),
        ("31", 1, "draft"),
    ]
    folder = write(
        tmp_path / "clarity",
        HNO_NOTE_TEXT=pd.DataFrame(chunks, columns=["NOTE_CSN_ID", "LINE", "NOTE_TEXT"])
        .sample(frac=1, random_state=0)
        .to_csv(index=False),
        NOTE_ENC_INFO="CONTACT_SERIAL_NUM,NOTE_ID,NOTE_STATUS_C,NOTE_FILE_TIME_DTTM\n"
        "11,1,2,2024-03-02 15:30:00.000\n12,1,3,2024-03-02 16:30:00.000\n21,2,2,2024-03-01 17:00:00.000\n31,3,1,NULL\n",
        HNO_INFO="NOTE_ID,PAT_ENC_CSN_ID,DELETE_INSTANT_DTTM\n1,900,NULL\n2,900,2024-04-01 10:00\n3,900,\n",
    )
    encounters = pd.DataFrame({"encounter_id": ["900"], "admit_time": ["2024-03-01 10:00"]})
    assert texts(folder, encounters, timezone="America/Chicago") == [("900", "1 2 3 4 5 6 7 8 9 10 11 ")]
    assert only_texts(folder, encounters, timezone="America/Chicago", chunk_separator="|")[0].startswith("1 |2 |")
    with pytest.raises(InputError, match="Set timezone"):
        texts(folder, encounters)


def test_mimic_iv(tmp_path):
    write(tmp_path / "hosp", admissions=("subject_id,hadm_id,admittime,race\n1,20,2180-05-06 22:23:00,HISPANIC/LATINO "
    "- CUBAN\n"),
          patients="subject_id,gender,anchor_age,anchor_year\n1,F,52,2178\n",
          diagnoses_icd="subject_id,hadm_id,icd_code,icd_version\n1,20,F1020,10\n1,20,E8600,9\n"
          "1,20,4019,9\n")  # fmt: skip
    header = "note_id,subject_id,hadm_id,note_type,charttime,storetime,text\n"
    write(tmp_path / "note", discharge=header + "a,1,20,DS,2180-05-07 00:00:00,2180-05-09 15:26:00,late\n",
          radiology=header + ("b,1,20,RR,2180-05-06 21:00:00,,early\nc,1,,RR,2180-01-01 "
          "10:00:00,,outpatient\n"))  # fmt: skip
    assert texts(tmp_path) == [("20", "early")]
    row = read_cohort(tmp_path, None, Settings(), 24).encounters.frame.iloc[0]
    assert row[["age", "sex", "icd_codes"]].tolist() == ["54", "F", "F1020;4019"]


def test_the_mimic_iii_demo_with_labels_joined(shared, tmp_path):
    shutil.copytree(shared / "data/formats/mimic3_demo", tmp_path, dirs_exist_ok=True, copy_function=shutil.copyfile)
    with (tmp_path / "NOTEEVENTS.csv").open("a") as notes:
        notes.write(
            "\n1,10006,142345,2164-10-23,2164-10-23 "
            "22:00:00,,Nursing,,,,timed\n2,10006,142345,2164-10-23,,,ECG,,,,dated\n"
        )
        notes.write(
            "3,10006,142345,2164-10-24,,,Echo,,,,maybe late\n4,10006,142345,2164-10-23,2164-10-23 "
            "22:00:00,,Nursing,,,1,error\n"
        )
    assert sorted(only_texts(tmp_path)) == ["dated", "timed"]
    cohort = read_cohort(
        tmp_path / "NOTEEVENTS.csv", pd.DataFrame({"encounter_id": [142345], "alcohol": [1]}), Settings(), 24
    )
    assert cohort.encounters.frame.iloc[0][["age", "race", "alcohol"]].tolist() == ["70", "BLACK/AFRICAN AMERICAN", "1"]
    assert read_cohort(tmp_path, None, Settings(), 24).encounters.number("age").max() == 90


def test_omop_in_and_out(smartai, shared, tmp_path):
    shutil.copytree(shared / "data/formats/omop", tmp_path / "omop", copy_function=shutil.copyfile)
    with Path("omop/NOTE.csv").open("a") as notes:
        notes.write("5,1,2000-12-27,2000-12-27 09:00:00,0,0,H&P,Denies heroin. Drinks vodka.,0,0,,21,,,,\n")
    assert texts(Path("omop"), date_only="start-of-day") == [("21", "Denies heroin. Drinks vodka.")]
    person = read_cohort(Path("omop"), None, Settings(), None).encounters.frame.iloc[0]
    assert person[["age", "sex", "race", "ethnicity"]].tolist() == ["2", "Male", "White", "Not Hispanic"]
    smartai("extract", "omop", "--format", "note_nlp", "--out", "nlp.csv")
    rows = pd.read_csv("nlp.csv")
    assert rows.columns.tolist() == pd.read_csv("omop/NOTE_NLP.csv").columns.tolist()
    assert rows[["note_id", "offset", "lexical_variant", "term_exists"]].iloc[0].tolist() == [5, 7, "heroin", "N"]
    assert rows.term_modifiers[0].startswith("cui=C0011892;substance=opioid")


def test_a_fhir_bulk_export(smartai, shared):
    folder = shared / "data/formats/fhir_bulk"
    cohort = read_cohort(folder, None, Settings(), 24)
    assert len(cohort.notes) == len(cohort.encounters) == 1215
    row = cohort.encounters.frame.set_index("encounter_id").loc["63f23b73-1623-966a-ea00-876590af06a5"]
    assert row[["age", "sex", "race", "ethnicity"]].tolist() == ["60", "female", "White", "Not Hispanic or Latino"]
    assert "Chief Complaint" in next(cohort.batches()).texts[0].as_py()
    assert "Notes inside the 24-hour window" in smartai("check", folder).out


def test_fhir_replacements_errors_and_attachments(tmp_path):
    def document(name, kind, content, **more):
        attachment = {"attachment": {"contentType": kind, "data": encoded(content)}}
        context = {"encounter": [{"reference": "Encounter/e"}]}
        return json.dumps(
            {
                "resourceType": "DocumentReference",
                "id": name,
                "content": [attachment],
                "context": context,
                "date": f"2024-01-01T0{name}:00:00Z",
                **more,
            }
        )

    lines = [
        document("1", "text/plain", "old", status="superseded"),
        document(
            "2",
            "text/html",
            "new <i>text</i>",
            relatesTo=[{"code": "replaces", "target": {"reference": "DocumentReference/1"}}],
        ),
        document("3", "text/plain", "wrong patient", status="entered-in-error"),
        document("4", "application/pdf", "%PDF-1.4"),
    ]
    (tmp_path / "DocumentReference.ndjson").write_text("\n".join(lines))
    assert texts(tmp_path) == [("e", "new text")]
    assert sum(read_cohort(tmp_path, None, Settings(), 24).counts.values()) == 3


@pytest.mark.parametrize("line_end", ["\r", "\n", "\r\n"])
def test_an_hl7_feed(tmp_path, line_end):
    feed = [
        message("T02", text=r"first\.br\line~repeat \T\ more", admitted=""),
        message("A01"),
        message("T06", time="202403011300", text="addendum"),
        message("T02", note="N2", text="draft"),
        message("T08", note="N2", time="202403011400", text="^text^plain^Base64^" + encoded("edited")),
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
    ]
    (tmp_path / "feed.hl7").write_bytes("".join(feed + feed[:1]).replace("\r", line_end).encode())
    expected = ["first\nline\nrepeat & more", "addendum", "edited", "replacement", "Cocaine: Positive", "merged visit"]
    assert texts(tmp_path / "feed.hl7") == [("V1", text) for text in expected]
    row = read_cohort(tmp_path, None, Settings(), 24).encounters.frame.iloc[0]
    assert row[["patient_id", "age", "sex"]].tolist() == ["P2", "43", "F"]


def test_an_edit_under_the_same_time_replaces_its_note_as_in_the_service(tmp_path):
    feed = message("T02", text="Uses heroin"), message("T08", text="Denies heroin")
    (tmp_path / "feed.hl7").write_text("".join(feed))
    assert texts(tmp_path / "feed.hl7") == [("V1", "Denies heroin")]


def test_an_edit_keeps_a_replacement_and_a_resent_original_stays_corrected(tmp_path):
    later = {"note": "N2", "time": "202403011300"}
    feed = [message("T02", text="old"), message("T10", parent="N1", text="new", **later)]
    (tmp_path / "feed.hl7").write_text("".join([*feed, message("T08", text="edited", **later), *feed]))
    assert texts(tmp_path / "feed.hl7") == [("V1", "edited")]


def test_merging_back_undoes_a_merge(tmp_path):
    merges = [message("A42", encounter=new, extra=[f"MRG|||||{old}"]) for old, new in ("12", "21", "34")]
    (tmp_path / "feed.hl7").write_text("".join([message("T02", encounter="1", text="note"), *merges]))
    assert texts(tmp_path / "feed.hl7") == [("1", "note")]


def test_extraction_leaves_out_cancelled_notes_and_follows_merges(tmp_path, extractor):
    feed = [
        message("T02", text="heroin"),
        message("T06", text="fentanyl"),
        message("T02", note="N2", text="cocaine"),
        message("T11"),
        message("A42", encounter="V2", extra=["MRG|||||V1"]),
    ]
    (tmp_path / "feed.hl7").write_text("".join(feed))
    assert extractor.extract(tmp_path / "feed.hl7")[["encounter_id", "text"]].to_numpy().tolist() == [["V2", "cocaine"]]


def test_hl7_offsets_and_dates(tmp_path):
    path = tmp_path / "feed.hl7"
    path.write_text(message("T02", time="202403020945-0030", admitted="202403011000+0000", text="15 minutes late"))
    assert texts(path) == []
    path.write_text(message("T02", admitted="2024-03-10", text="note"))
    with pytest.raises(InputError, match="no time of day"):
        texts(path)


def test_real_hl7_samples_parse(shared):
    updates = {
        p.stem: interpret(Message(p.read_bytes(), p.name)) for p in (shared / "data/formats/hl7v2").glob("*.hl7")
    }
    assert updates["ADT-A01-01"].encounter["admit_time"] == "20150208113419+0110"
    assert updates["ADT-A40-02"].patient_merges == {"56789": "12345", "569": "145"}
    assert updates["MDM-T02-02"].notes[0]["text"].count("\n") == 1
    assert "PDF" in updates["MDM-T02-01"].notes[0]["_skipped"]


def test_ctakes_xmi(smartai, shared, tmp_path):
    (tmp_path / "xmi").mkdir()
    sample = (shared / "data/formats/ctakes_xmi/mts_sample_note_97_1152.txt.xmi").read_bytes()
    (tmp_path / "xmi/7.txt.xmi.gz").write_bytes(gzip.compress(sample))
    ((encounter, cuis),) = texts(tmp_path / "xmi")
    smartai("extract", "xmi", "--out", "mentions.csv")
    mentions = pd.read_csv("mentions.csv")
    assert (encounter, mentions.text[0].lower()) == ("7", "complaint")
    assert [cui[-8:] for cui in cuis.split()] == mentions.cui.tolist()
    assert "nC" in cuis
    assert Screener.from_rules().screen(tmp_path / "xmi").status.tolist() == ["scored"]


def test_the_original_tools_files_in_and_columns_out(smartai, refused, trained):
    Path("cuis").mkdir()
    labels = pd.DataFrame(
        {"encounter_id": range(300), **{name: [0, 0, 1] * 100 for name in ("alcohol", "opioid", "non_opioid")}}
    )
    labels.to_csv("labels.csv", index=False)
    for row in labels.itertuples():
        Path(f"cuis/{row.encounter_id}.txt").write_text("C0015967 " + "n" * (1 - row.opioid) + "C0011892")
    smartai("train", "--notes", "cuis", "--encounters", "labels.csv", "--epochs", 3, "--out", "run")
    smartai("screen", "cuis", "--model", "run", "--format", "original", "--out", "result.csv")
    result = pd.read_csv("result.csv").sort_values("FILENAME")
    assert (
        " ".join(result.columns)
        == "FILENAME ALCOHOL_PROB OPIOID_PROB NON_OPIOID_PROB ALCOHOL_PRED OPIOID_PRED NON_OPIOID_PRED"
    )
    assert result.OPIOID_PRED.tolist() == labels.opioid.tolist()
    assert "needs text" in refused("screen", "cuis", "--model", trained / "runs/cnn", "--out", "s.csv")
    assert "needs CUIs" in refused("screen", trained / "notes.csv", "--model", "run", "--out", "s.csv")
