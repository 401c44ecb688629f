from datetime import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from smartai import InputError
from smartai.cohort.times import read_times
from smartai.config import ReadingSettings
from tests.reading import encounter_sheet

FORMS = [
    "%Y-%m-%dT%H:%M",
    "%d/%m/%Y %H:%M",
    "%d.%m.%y %I:%M %p",
    "%d-%b-%Y %H:%M:%S",
    "%B %d, %Y %I:%M%p",
    "%Y%m%d%H%M",
    "%a, %d %b %Y %H:%M",
]


def written_times(cells, **settings):
    return read_times(encounter_sheet(time=cells), "time", ReadingSettings(**settings)).written


@given(st.datetimes(datetime(1970, 1, 1), datetime(2068, 1, 1)), st.sampled_from(FORMS))
def test_times_are_read_as_people_write_them(time, form):
    time = time.replace(second=0, microsecond=0)
    assert written_times([time.strftime(form)], date_order="day-first")[0] == np.datetime64(time)


def test_day_and_month_follow_the_rest_of_the_column():
    assert written_times(["01/02/2024", "13/02/2024"]).tolist() == [datetime(2024, 2, 1), datetime(2024, 2, 13)]


def test_a_spreadsheets_count_of_days_may_stand_among_dates():
    assert written_times(["13/02/2024", "45352.5"]).tolist() == [datetime(2024, 2, 13), datetime(2024, 3, 1, 12)]


def test_a_column_that_mixes_day_first_and_month_first_is_refused():
    with pytest.raises(InputError, match="other rows the month"):
        written_times(["02/13/2024", "13/02/2024"])
