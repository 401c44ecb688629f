import gzip
import json
from pathlib import Path

import pandas as pd
import pytest

from smartai import InputError
from smartai.support.table_files import write_table
from tests.reading import cohort_of, ids_and_texts, texts

NOTES = pd.DataFrame({"encounter_id": ["007", "7", "8"], "text": ["None", 'Café; "quoted",\nnext line', "NA"]})
WAYS_OF_SAVING = {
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


@pytest.mark.parametrize("name", WAYS_OF_SAVING)
def test_every_way_of_saving_reads_the_same(tmp_path, name):
    save = WAYS_OF_SAVING[name]
    save(tmp_path / name)
    assert ids_and_texts(tmp_path / name) == list(NOTES.itertuples(index=False, name=None))


def test_a_glob_reads_its_files_in_order(tmp_path):
    for row in range(3):
        NOTES[row : row + 1].to_csv(tmp_path / f"{row}.csv", index=False)
    assert ids_and_texts(tmp_path / "*.csv") == ids_and_texts(NOTES)


def test_a_sites_column_is_read_under_our_name(tmp_path):
    NOTES.rename(columns={"text": "NOTE_TEXT"}).to_csv(tmp_path / "notes.csv", index=False)
    assert ids_and_texts(tmp_path / "notes.csv", columns={"text": "NOTE_TEXT"}) == ids_and_texts(NOTES)


def test_a_row_larger_than_a_block_is_read_with_no_row_lost_or_repeated(tmp_path):
    notes = pd.DataFrame({"text": ["short"] * 300_000 + ["long " * 700_000, "last"]})
    notes.to_csv(tmp_path / "notes.csv", index=False)
    assert texts(tmp_path / "notes.csv") == notes.text.tolist()


def test_a_row_of_totals_is_no_encounter(tmp_path):
    path = tmp_path / "notes.csv"
    path.write_text("encounter_id,alcohol,text\n1,1,a\n2,1,b\nTotal,2,\n\n")
    assert cohort_of(path).ids.tolist() == ["1", "2"]


def test_a_row_named_total_stays_if_it_has_a_note(tmp_path):
    path = tmp_path / "notes.csv"
    path.write_text("encounter_id,text\n1,a\nTotal,b\n")
    assert ids_and_texts(path) == [("1", "a"), ("Total", "b")]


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
            "encounter_id,text,admit_time,time\n"
            "1,a,2024-01-01 10:00,2024-01-01 10:00\n"
            "1,b,2024-01-05 10:00,2024-01-01 10:00\n",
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


@pytest.fixture
def written_formulas(tmp_path):
    table = pd.DataFrame({"encounter_id": ["=1+1", "-12", "@a"], "text": ["+cmd|x", "fine", "-2+3"]})
    write_table(tmp_path / "out.csv", [table])
    return tmp_path / "out.csv"


def test_written_text_is_no_formula(written_formulas):
    rows = pd.read_csv(written_formulas, dtype=str).to_numpy().tolist()
    assert rows == [["'=1+1", "'+cmd|x"], ["-12", "fine"], ["'@a", "'-2+3"]]


def test_written_ids_read_back_as_they_were(written_formulas):
    assert [encounter for encounter, _ in ids_and_texts(written_formulas)] == ["=1+1", "-12", "@a"]


def test_a_written_table_is_for_its_owner_only(written_formulas):
    assert written_formulas.stat().st_mode & 0o077 == 0


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    def parts():
        yield NOTES
        raise InputError("late")

    write_table(tmp_path / "out.jsonl", [NOTES[:1]])
    with pytest.raises(InputError):
        write_table(tmp_path / "out.jsonl", parts())
    assert [json.loads(path.read_text())["text"] for path in tmp_path.iterdir()] == ["None"]
