import gzip
import json
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from smartai import InputError, Settings
from smartai.cohort.demographics import age_groups, race_ethnicity_groups, sex_groups
from smartai.cohort.labels import read_labels
from smartai.cohort.loading import read_cohort
from smartai.cohort.sheet import Sheet
from smartai.cohort.times import read_times
from smartai.support.table_files import write_table

NOTES = pd.DataFrame({"encounter_id": ["007", "7", "8"], "text": ["None", 'Café; "quoted",\nnext line', "NA"]})


def sheet(**columns):
    frame = pd.DataFrame(columns)
    return Sheet.read(frame.assign(encounter_id=frame.index), "encounter_id", Settings(), "encounters")


def texts(notes, encounters=None, hours=24, **settings):
    cohort = read_cohort(notes, encounters, Settings(**settings), hours)
    found = [text for batch in cohort.batches() for text in batch.texts.to_pylist()]
    return list(zip(cohort.notes.encounter_id, found, strict=True))


def timed(admitted, *filed, **settings):
    notes = pd.DataFrame({"encounter_id": "1", "time": filed, "text": [f"note {n}" for n in range(len(filed))]})
    return [
        text for _, text in texts(notes, pd.DataFrame({"encounter_id": ["1"], "admit_time": [admitted]}), **settings)
    ]


SAVED = {
    "plain.csv": lambda path: NOTES.to_csv(path, index=False),
    "semicolons.csv": lambda path: NOTES.to_csv(path, index=False, sep=";", encoding="cp1252", lineterminator="\r\n"),
    "unicode.txt": lambda path: NOTES.to_csv(path, index=False, sep="\t", encoding="utf-16"),
    "marked.csv": lambda path: NOTES.rename(columns=str.upper).to_csv(path, index=False, encoding="utf-8-sig"),
    "titled.csv": lambda path: path.write_text("Export, March\n\n" + NOTES.to_csv(index=False) + ",\n\n", "utf-8"),
    "packed.csv.gz": lambda path: path.write_bytes(gzip.compress(NOTES.to_csv(index=False).encode())),
    "lines.jsonl": lambda path: NOTES.to_json(path, orient="records", lines=True),
    "columns.parquet": lambda path: NOTES.to_parquet(path),
    "book.xlsx": lambda path: NOTES.rename(columns={"encounter_id": "Encounter ID"}).to_excel(
        path, index=False, startrow=2
    ),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_reads_the_same(tmp_path, name):
    SAVED[name](tmp_path / name)
    assert texts(tmp_path / name) == list(NOTES.itertuples(index=False, name=None))


def test_a_glob_and_mapped_columns(tmp_path):
    for number in range(3):
        NOTES[number : number + 1].rename(columns={"text": "NOTE_TEXT"}).to_csv(tmp_path / f"{number}.csv", index=False)
    assert texts(tmp_path / "*.csv", columns={"text": "NOTE_TEXT"}) == texts(NOTES)


def test_a_row_larger_than_a_block(tmp_path):
    notes = pd.DataFrame({"text": ["short"] * 300_000 + ["long " * 700_000, "last"]})
    notes.to_csv(tmp_path / "notes.csv", index=False)
    assert [text for _, text in texts(tmp_path / "notes.csv")] == notes.text.tolist()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("text\n", "has no rows"),
        ("id,body\n1,secret\n", "no column 'text'"),
        ("encounter_id,text\n1,fine\n2,secret,extra\n", "row 3: has 3 columns"),
        ('encounter_id,text\n1,"secret\n2,more\n', "a quote is never closed"),
        ("encounter_id,text\n,secret\n", "row 2, column 'encounter_id'"),
        ("text,admit_time,time\nsecret,2024-01-01 10:00,noonish\n", "row 2, column 'time': 'noonish' is not a time"),
        ("text,admit_time,time\nsecret,2024-02-30 10:00,2024-03-01 10:00\n", "is not a time"),
        ("text,admit_time,time\nsecret,2024-01-01,2024-01-01 10:00\n", "has no time of day"),
        ("text,admit_time,time\nsecret,2024-01-01 10:00,\n", "leaves the window unknown"),
        ("text,admit_time,time\nsecret,2024-01-01 10:00,2024-01-01T11:00Z\n", "has no UTC offset"),
        ("text,admit_time,time\nsecret,01/02/2024 10:00,01/02/2024 11:00\n", "day or the month first"),
        (
            "encounter_id,text,admit_time,time\n1,a,2024-01-01 10:00,2024-01-01 10:00\n1,b,2024-01-05 "
            "10:00,2024-01-01 10:00\n",
            "differs",
        ),
    ],
)
def test_bad_input_is_named_and_no_note_text_is(refused, content, message):
    Path("notes.csv").write_text(content)
    line = refused("screen", "notes.csv", "--out", "scores.csv")
    assert line.startswith("smartai: notes.csv")
    assert message in line
    assert "secret" not in line


def test_the_window_includes_earlier_notes_and_its_last_instant():
    filed = "2024-03-01 06:00", "2024-03-02 10:00", "2024-03-02 10:00:01"
    assert timed("2024-03-01 10:00", *filed) == ["note 0", "note 1"]


def test_the_window_counts_real_hours():
    assert timed("2024-03-09 20:00", "2024-03-10 20:30", timezone="America/Chicago") == ["note 0"]
    assert timed("2024-03-09 20:00", "2024-03-10 20:30") == []
    assert timed("2024-03-09 20:00", "2024-03-11T01:30Z", "2024-03-11T02:00-0030", timezone="America/Chicago") == [
        "note 0"
    ]


def test_settings_say_what_to_do_with_an_unknown_window():
    assert timed("2024-03-01 10:00", "", blank_time="include") == ["note 0"]
    assert timed("2024-03-01 10:00", "", blank_time="exclude") == []
    assert timed("2024-03-01", "2024-03-02 12:00", date_only="end-of-day") == ["note 0"]
    assert timed("2024-03-01", "2024-03-02 12:00", date_only="start-of-day") == []


def test_a_note_counts_in_its_latest_version_by_the_cut_off():
    times = ["2024-01-02 16:00", "2024-01-01 03:00", "2024-01-01 02:00"]
    notes = pd.DataFrame({"encounter_id": "1", "note_id": "n", "admit_time": "2024-01-01 00:00", "time": times})
    notes["text"] = ["admits heroin", "denies drugs", "draft"]
    assert texts(notes) == [("1", "denies drugs")]
    assert texts(notes, hours=None) == [("1", "admits heroin")]


@given(
    st.datetimes(datetime(1970, 1, 1), datetime(2068, 1, 1)).map(lambda time: time.replace(second=0, microsecond=0)),
    st.sampled_from(
        [
            "%Y-%m-%dT%H:%M",
            "%d/%m/%Y %H:%M",
            "%d.%m.%y %I:%M %p",
            "%d-%b-%Y %H:%M:%S",
            "%B %d, %Y %I:%M%p",
            "%Y%m%d%H%M",
            "%a, %d %b %Y %H:%M",
        ]
    ),
)
def test_times_as_people_write_them(time, form):
    read = read_times(sheet(time=[time.strftime(form)]), "time", Settings(date_order="day-first"))
    assert read.written[0] == np.datetime64(time)


def test_day_and_month_follow_the_column_and_never_mix():
    days = read_times(sheet(time=["01/02/2024", "13/02/2024", "45352.5"]), "time", Settings()).written
    assert days.astype("M8[h]").astype(str).tolist() == ["2024-02-01T00", "2024-02-13T00", "2024-03-01T12"]
    with pytest.raises(InputError, match="other rows the month"):
        read_times(sheet(time=["02/13/2024", "13/02/2024"]), "time", Settings())


def test_labels_from_screening():
    answers = sheet(
        sex=["F", "M", "", "", "M", "M"],
        alcohol_prescreen=["1", "1", "1", "1", "No", "Yes"],
        audit_score=["5", "7", "6", "8", "", ""],
        drug_prescreen=["1", "1", "1", "1", "0", ""],
        dast_score=["2", "1", "4", "3", "", ""],
        drug_class=["Opioid", "both", "non-opioid", "", "", ""],
    )
    expected = [[1, 1, 0], [0, 0, 0], [np.nan, 0, 1], [1, np.nan, np.nan], [0, 0, 0], [np.nan] * 3]
    np.testing.assert_array_equal(read_labels(answers, ["alcohol", "opioid", "non_opioid"]), expected)


def test_weak_labels_from_codes_of_both_versions():
    codes = sheet(icd_codes=["f10.20; I10", "F1021", "304.01|4019", "T40.1X1A,F14.10", "T40.2X5A", ""])
    expected = [[1, 0, 0], [0, 0, 0], [0, 1, 0], [0, 1, 1], [0, 0, 0], [np.nan] * 3]
    np.testing.assert_array_equal(read_labels(codes, ["alcohol", "opioid", "non_opioid"], weak=True), expected)


def test_demographic_spellings_merge():
    people = sheet(
        age=["17", "44,5", "90+", "", "45"],
        sex=["f", "MALE", "nonbinary", "", "U"],
        race=["Black", "Black or African American", "WHITE", "Declined", "White, Asian"],
        ethnicity=["", "Not Spanish/Hispanic/Latino", "Puerto Rican", "", "Non-Hispanic"],
    )
    groups, by_race_alone = race_ethnicity_groups(people)
    assert groups.tolist() == ["Non-Hispanic Black", "Non-Hispanic Black", "Hispanic", "Unknown", "Other"]
    assert by_race_alone.sum() == 1
    assert age_groups(people, [18, 45]).tolist() == ["0-17", "18-44", "45+", "Unknown", "45+"]
    assert sex_groups(people).tolist() == ["Female", "Male", "Other", "Unknown", "Unknown"]


def test_written_text_is_no_formula_and_ids_join_back(tmp_path):
    table = pd.DataFrame({"encounter_id": ["=1+1", "-12", "@a"], "text": ["+cmd|x", "fine", "-2+3"]})
    write_table(tmp_path / "out.csv", [table])
    assert pd.read_csv(tmp_path / "out.csv", dtype=str).to_numpy().tolist() == [
        ["'=1+1", "'+cmd|x"],
        ["-12", "fine"],
        ["'@a", "'-2+3"],
    ]
    assert [encounter for encounter, _ in texts(tmp_path / "out.csv")] == table.encounter_id.tolist()
    assert (tmp_path / "out.csv").stat().st_mode & 0o077 == 0


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    def parts():
        yield NOTES
        raise InputError("late")

    write_table(tmp_path / "out.jsonl", [NOTES[:1]])
    with pytest.raises(InputError):
        write_table(tmp_path / "out.jsonl", parts())
    assert [json.loads(path.read_text())["text"] for path in tmp_path.iterdir()] == ["None"]


def test_the_synthetic_cohort(smartai, trained):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        smartai("synth", "--encounters", 30, "--seed", seed, "--out", name)
    first, same, other = (Path(name, "notes.csv").read_bytes() for name in "abc")
    assert first == same != other
    cohort = read_cohort(trained / "notes.csv", trained / "encounters.csv", Settings(), 24)
    misuse = pd.Series(read_labels(cohort.encounters, ["alcohol", "opioid", "non_opioid"]).max(axis=1))
    earlier, last_year = misuse.groupby(cohort.encounters.text("admit_time") >= "2020").mean()
    assert earlier == pytest.approx(0.035, abs=0.012)
    assert last_year == pytest.approx(0.06, abs=0.018)
    assert cohort.counts["notes filed more than 24 hours after admission"] > 0
    assert cohort.synthetic


def test_a_row_of_totals_is_no_encounter_and_a_full_stop_no_other_sex(tmp_path):
    path = tmp_path / "notes.csv"
    path.write_text("encounter_id,sex,alcohol,text\n1,Female.,1,a\n2,M,1,b\nTotal,,2,\n\n")
    encounters = read_cohort(path, None, Settings(), None).encounters
    assert sex_groups(encounters).tolist() == ["Female", "Male"]
    path.write_text("encounter_id,text\n1,a\nTotal,b\n")
    assert texts(path) == [("1", "a"), ("Total", "b")]
