"""Notes as Python callers give them, the ids that come back, and errors that repeat no note."""

import traceback
import uuid
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import smartai
from smartai import Extractor, InputError, Run, Screener, Settings
from smartai.sklearn import ConceptVectorizer, ScreeningClassifier

TEXTS = ["Injects heroin daily.", "Knee pain.", "Smokes crack, uses heroin."]
FLAGS = [1, 0, 1]


@pytest.fixture(scope="module")
def screener():
    return Screener.from_rules()


@pytest.mark.parametrize("container", [list, tuple, iter, np.array, pd.Series, pd.Index, pd.Categorical])
def test_texts_in_any_container_are_notes(screener, container):
    assert screener.screen(container(TEXTS)).opioid_flag.tolist() == FLAGS


def test_a_missing_text_is_not_scored(screener):
    assert screener.screen([None, "Well.", np.nan]).status.tolist() == ["not_scored", "scored", "not_scored"]


@pytest.mark.parametrize("index", [[30, 10, 20], [5, 5, 5]])
def test_scores_with_no_ids_keep_the_index_of_their_notes(screener, index):
    scores = screener.screen(pd.Series(TEXTS, index))
    assert list(zip(scores.index, scores.opioid_flag, strict=True)) == list(zip(index, FLAGS, strict=True))


def test_a_named_index_holds_the_ids(screener):
    scores = screener.screen(pd.Series(TEXTS, pd.Index([7, 8, 7], name="csn")))
    assert scores[["encounter_id", "opioid_flag"]].to_numpy().tolist() == [[7, 1], [8, 0]]


IDS = {
    "int": pd.Series([30, 1, 2**60]),
    "int32": pd.Series([3, 1, 2], dtype="int32"),
    "nullable": pd.Series([3, 1, 2], dtype="Int64"),
    "float": pd.Series([3.0, 1.0, 2.0]),
    "zeros": pd.Series(["007", "7", "07"]),
    "padded": pd.Series([" a", "b ", "c"]),
    "mixed": pd.Series([1, "b", 3]),
    "category": pd.Series([3, 1, 2], dtype="category"),
    "float category": pd.Series([3e10, 1.0, 2.0], dtype="category"),
    "decimal": pd.Series([Decimal(30), Decimal(1), Decimal(2)]),
    "uuid": pd.Series([uuid.UUID(int=number) for number in (3, 1, 2)]),
}


@pytest.mark.parametrize("kind", IDS)
def test_scores_merge_with_their_notes(screener, kind):
    notes = pd.DataFrame({"encounter_id": IDS[kind], "text": TEXTS})
    scores = screener.screen(notes)
    assert scores.encounter_id.dtype == notes.encounter_id.dtype
    assert notes.merge(scores).opioid_flag.tolist() == FLAGS


@pytest.mark.parametrize("find", [Screener.from_rules().evidence, Extractor().extract, smartai.extract])
def test_spans_merge_with_their_notes_by_both_ids(find):
    notes = pd.DataFrame({"encounter_id": [5, 5, 6], "note_id": [10, 11, 12], "text": TEXTS})
    spans = find(notes).merge(notes, on=["encounter_id", "note_id"], suffixes=("", "_of_note"))
    assert {10, 12} <= set(spans.note_id)
    assert all(span.text_of_note[span.start : span.end] == span.text for span in spans.itertuples())


def test_ids_come_back_from_a_column_of_another_name():
    notes = pd.DataFrame({"CSN": [3, 1, 2], "text": TEXTS})
    scores = smartai.screen(notes, settings=Settings(columns={"encounter_id": "csn"}))
    assert scores.encounter_id.tolist() == [3, 1, 2]


def test_ids_come_back_from_an_index_of_another_name():
    notes = pd.DataFrame({"text": TEXTS}, pd.Index([3, 1, 2], name="CSN"))
    assert smartai.screen(notes, settings=Settings(columns={"encounter_id": "csn"})).encounter_id.tolist() == [3, 1, 2]


COLUMNS = {
    "(0, 2]": pd.cut([1, 2, 3], [0, 2, 4]),
    "2024-01": pd.period_range("2024-01", periods=3, freq="M"),
    "2 days 00:00:00": pd.to_timedelta([2, 3, 4], unit="D"),
    "5": pd.arrays.SparseArray([5, 0, 0]),
    "ward": [b"ward", b"b", b"c"],
}


@pytest.mark.parametrize("shown", COLUMNS)
def test_a_column_of_any_type_is_read_as_pandas_shows_it(screener, shown):
    cohort = screener.read(pd.DataFrame({"text": TEXTS, "group": COLUMNS[shown]}))
    assert cohort.encounters.text("group")[0] == shown


@pytest.mark.parametrize("value", [b"\xff", "\udcff"])
def test_a_column_that_is_no_text_is_named(screener, value):
    with pytest.raises(InputError, match="column 'extra'"):
        screener.screen(pd.DataFrame({"text": ["Well."], "extra": pd.Series([value], dtype=object)}))


TIMED = pd.DataFrame({"encounter_id": [1], "time": ["2024-01-05 10:00"], "text": ["Injects heroin."]})
ADMITTED = pd.DataFrame({"encounter_id": [1], "ADMITTED": ["2024-01-01 10:00"]})


def test_a_mistyped_mapping_does_not_switch_the_window_off():
    with pytest.raises(InputError, match="no column 'ADMITED'"):
        smartai.screen(TIMED, ADMITTED, settings=Settings(columns={"admit_time": "ADMITED"}))


def test_a_mapping_is_not_required_of_a_folder_of_texts(tmp_path):
    (tmp_path / "1.txt").write_text("Injects heroin.")
    settings = Settings(columns={"time": "FILED", "admit_time": "ADMITTED"})
    assert smartai.screen(tmp_path, ADMITTED, settings=settings).opioid_flag.tolist() == [1]


def test_timed_notes_with_no_window_get_a_warning(screener, caplog):
    screener.screen(TIMED, ADMITTED)
    assert "no window applies" in caplog.text


@pytest.mark.parametrize("as_file", [False, True])
def test_an_encounter_with_no_notes_has_an_id_of_the_same_type(screener, tmp_path, as_file):
    encounters = pd.DataFrame({"encounter_id": [1, 2, 3, 4]})
    encounters.to_csv(tmp_path / "encounters.csv", index=False)
    notes = pd.DataFrame({"encounter_id": [1, 2, 3], "text": TEXTS})
    scores = screener.screen(notes, tmp_path / "encounters.csv" if as_file else encounters)
    assert scores.encounter_id.tolist() == [1, 2, 3, 4]


NOTES = {
    "sentence": "Zebulon injects heroin daily.",
    "word": "Zebulon",
    "long": "Zebulon s/p fall. " * 500,
    "pattern": "Zebulon [**Name**] drinks\x00?\n",
}
MISTAKES = {
    "as notes": lambda note: smartai.screen(note),
    "as encounters": lambda note: smartai.screen(["Well."], note),
    "to a screener": lambda note: Screener.from_rules().evidence(note),
    "to the extractor": lambda note: Extractor().extract(note),
    "to train": lambda note: smartai.train(note),
    "to lint": lambda note: smartai.lint(note),
    "as scores": lambda note: smartai.evaluate(note),
    "as a run": lambda note: Run.load(note),
    "as a model": lambda note: smartai.screen(["Well."], model=note),
    "as bytes": lambda note: smartai.screen(note.encode()),
    "in a list of lists": lambda note: smartai.screen([[note]]),
    "in a dict": lambda note: smartai.screen({note: note}),
    "as a task": lambda note: Screener.from_rules(note + " again"),
    "as a method": lambda note: smartai.train(["Well."], arch=note + " again"),
    "as a language model": lambda note: Screener.from_llm(note + " again"),
    "as a vocabulary": lambda note: smartai.extract(["Well."], vocab=note),
    "as an extractor": lambda note: Extractor(note),
    "as a path": lambda note: smartai.screen(Path(note + " again")),
    "as an output": lambda note: smartai.screen(["Well."], out=note + " again"),
    "as a label": lambda note: smartai.train(["Well."], labels=note + " is back again"),
    "as a time": lambda note: smartai.screen(pd.DataFrame({"text": ["Well."], "time": [note + " again"]})),
    "to the vectorizer": lambda note: ConceptVectorizer().fit(note),
    "as labels": lambda note: ScreeningClassifier().fit([note] * 3, [note, note + "a", note + "b"]),
}


@pytest.mark.parametrize("mistake", MISTAKES)
@pytest.mark.parametrize("note", NOTES)
def test_an_error_repeats_no_misplaced_note(mistake, note):
    with pytest.raises(InputError) as refused:
        MISTAKES[mistake](NOTES[note])
    assert "Zebulon" not in "".join(traceback.format_exception(refused.value))


@pytest.mark.parametrize("path", ["exports/notes.csv", Path("my exports/notes.csv")])
def test_a_missing_file_is_still_named(path):
    with pytest.raises(InputError, match=r"notes\.csv: no such file"):
        smartai.screen(path)
