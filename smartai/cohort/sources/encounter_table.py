"""The encounters table, from an export's visits, patients and diagnoses."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from smartai.cohort.sheet import Sheet
from smartai.cohort.tables import ROW
from smartai.cohort.times import read_times
from smartai.config import ReadingSettings
from smartai.schema import Floats

# MIMIC-III shifts the birth of anyone over 89 by three centuries.
_SHIFTED_ABOVE_AGE = 150
_AGE_IF_SHIFTED = 90


class _Births(NamedTuple):
    """Each part is NaN where it is not given."""

    year: Floats
    month: Floats
    day: Floats


def _births(sheet: Sheet) -> _Births:
    if "birth_date" in sheet:
        parts = sheet.text("birth_date").str.extract(r"^(\d{4})-?(\d\d)?-?(\d\d)?(?:$|[ T\d+-])")
        year, month, day = parts.astype(float).to_numpy().T
        return _Births(year=year, month=month, day=day)
    return _Births(year=sheet.number("birth_year"), month=sheet.number("birth_month"), day=sheet.number("birth_day"))


def _ages(sheet: Sheet, settings: ReadingSettings) -> Floats:
    """Whole years at admission. Without a month of birth the birthday has passed, and without a day it is the 1st."""
    admitted = pd.DatetimeIndex(read_times(sheet, "admit_time", settings).written)
    if "anchor_age" in sheet:
        # MIMIC-IV gives a patient's age in one year, and no birth.
        return np.asarray(sheet.number("anchor_age") + admitted.year - sheet.number("anchor_year"), float)
    born = _births(sheet)
    # Days of the year are compared as numbers such as 309, for 9 March.
    before_birthday = admitted.month * 100 + admitted.day < born.month * 100 + np.nan_to_num(born.day, nan=1)
    years = np.asarray(admitted.year - born.year, float)
    years = np.where(before_birthday, years - 1, years)
    return np.where(years > _SHIFTED_ABOVE_AGE, _AGE_IF_SHIFTED, years)


def joined_encounters(
    visits: Sheet, patients: Sheet | None, diagnoses: pd.DataFrame | None, settings: ReadingSettings
) -> Sheet:
    """Add the patient's columns and `icd_codes` to each visit, and put `age` in place of any columns of birth.

    `diagnoses` has `encounter_id` and `code`.
    """
    frame = visits.frame
    if patients is not None:
        people = patients.frame.drop(columns=ROW).drop_duplicates("patient_id", keep="last")
        frame = frame.merge(people, how="left", on="patient_id").fillna("")
    if diagnoses is not None and len(diagnoses):
        codes = (diagnoses["code"] + ";").groupby(diagnoses["encounter_id"]).sum().str.removesuffix(";")
        frame = frame.assign(icd_codes=frame["encounter_id"].map(codes).fillna("").astype("str"))
    birth_columns = frame.filter(regex="^(birth|anchor)_").columns
    if len(birth_columns):
        ages = pd.Series(_ages(Sheet(visits.name, frame), settings), frame.index)
        as_text = ages.where(ages >= 0).astype("Int64").astype("str").fillna("")
        frame = frame.drop(columns=birth_columns).assign(age=as_text)
    return Sheet(visits.name, frame)
