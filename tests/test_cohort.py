"""Which notes count for an encounter, and what a cohort says about them."""

import pandas as pd
import pytest

from smartai.cohort.note_index import BLANK_TIME, NO_TIME_COLUMN, NOTE_INDEX
from smartai.config import ReadingSettings
from tests.reading import cohort_of, ids_and_texts, texts

CHICAGO = "America/Chicago"


def notes_filed(*times):
    return pd.DataFrame({"encounter_id": "1", "time": times, "text": [f"note {n}" for n in range(len(times))]})


def admitted(time):
    return pd.DataFrame({"encounter_id": ["1"], "admit_time": [time]})


def test_the_window_includes_earlier_notes_and_its_last_instant():
    notes = notes_filed("2024-03-01 06:00", "2024-03-02 10:00", "2024-03-02 10:00:01")
    assert texts(notes, admitted("2024-03-01 10:00")) == ["note 0", "note 1"]


def test_the_window_counts_real_hours_when_the_clocks_go_forward():
    assert texts(notes_filed("2024-03-10 20:30"), admitted("2024-03-09 20:00"), timezone=CHICAGO) == ["note 0"]


def test_without_a_timezone_times_are_compared_as_written():
    assert texts(notes_filed("2024-03-10 20:30"), admitted("2024-03-09 20:00")) == []


def test_times_with_offsets_are_compared_with_the_sites_own():
    notes = notes_filed("2024-03-11T01:30Z", "2024-03-11T02:00-0030")
    assert texts(notes, admitted("2024-03-09 20:00"), timezone=CHICAGO) == ["note 0"]


@pytest.mark.parametrize(("blank_time", "expected"), [("include", ["note 0"]), ("exclude", [])])
def test_a_setting_says_whether_a_note_with_a_blank_time_counts(blank_time, expected):
    assert texts(notes_filed(""), admitted("2024-03-01 10:00"), blank_time=blank_time) == expected


@pytest.mark.parametrize(("date_only", "expected"), [("end-of-day", ["note 0"]), ("start-of-day", [])])
def test_a_setting_says_when_a_date_alone_is(date_only, expected):
    assert texts(notes_filed("2024-03-02 12:00"), admitted("2024-03-01"), date_only=date_only) == expected


@pytest.mark.parametrize(("hours", "expected"), [(24, "denies drugs"), (None, "admits heroin")])
def test_a_note_counts_in_its_latest_version_by_the_cut_off(hours, expected):
    notes = notes_filed("2024-01-02 16:00", "2024-01-01 03:00", "2024-01-01 02:00")
    notes = notes.assign(note_id="n", admit_time="2024-01-01 00:00", text=["admits heroin", "denies drugs", "draft"])
    assert ids_and_texts(notes, hours=hours) == [("1", expected)]


def test_late_notes_are_counted():
    cohort = cohort_of(notes_filed("2024-03-01 11:00", "2024-03-05 11:00"), admitted("2024-03-01 10:00"))
    assert cohort.late_notes == 1
    assert cohort.counts["notes filed more than 24 hours after admission"] == 1


def test_a_window_is_applied_even_if_no_note_is_late():
    assert cohort_of(notes_filed("2024-03-01 11:00"), admitted("2024-03-01 10:00")).window_applied


@pytest.mark.parametrize("missing", ["time", "admit_time"])
def test_no_window_is_applied_without_both_times(missing):
    notes = notes_filed("2024-03-05 11:00").assign(admit_time="2024-03-01 10:00")
    assert not cohort_of(notes.drop(columns=missing)).window_applied


def test_no_window_is_applied_unless_one_is_asked_for():
    assert not cohort_of(notes_filed("2024-03-05 11:00"), admitted("2024-03-01 10:00"), hours=None).window_applied


def test_the_note_index_has_optional_columns_only_where_they_apply():
    index = cohort_of(pd.DataFrame({"text": ["a"], "borrowed": ["a column of the user's"]})).notes
    assert list(index.columns) == [name for name, column in NOTE_INDEX.items() if not column.optional]


def test_the_note_index_has_the_types_of_its_schema():
    notes = notes_filed("2024-03-01 11:00").assign(replaces="")
    index = cohort_of(notes, admitted("2024-03-01 10:00")).with_history(ReadingSettings()).notes
    assert index.dtypes.astype(str).to_dict() == {name: column.dtype for name, column in NOTE_INDEX.items()}


def test_a_blank_time_has_its_own_mark():
    assert cohort_of(notes_filed("")).notes.filed.tolist() == [BLANK_TIME]


def test_notes_with_no_time_column_have_their_own_mark():
    assert cohort_of(pd.DataFrame({"text": ["a"]})).notes.filed.tolist() == [NO_TIME_COLUMN]


def test_an_encounter_borrows_only_earlier_notes_filed_by_its_own_last():
    notes = notes_filed("2024-03-01 12:00", "2024-03-20 12:00", "2024-03-10 12:00").assign(
        encounter_id=["1", "1", "2"],
        patient_id="p",
        admit_time=["2024-03-01 10:00", "2024-03-01 10:00", "2024-03-10 10:00"],
    )
    index = cohort_of(notes, hours=None).with_history(ReadingSettings()).notes
    assert index[["encounter", "note_id", "borrowed"]].to_numpy().tolist() == [
        [0, "1", False],
        [0, "2", False],
        [1, "1", True],
        [1, "3", False],
    ]


def test_a_partial_chart_ends_at_each_filing_time_but_the_last():
    notes = notes_filed("2024-03-01 01:00", "2024-03-01 02:00", "2024-03-01 02:00", "2024-03-01 03:00")
    assert cohort_of(notes).ends_a_partial_chart.tolist() == [True, False, True, False]
