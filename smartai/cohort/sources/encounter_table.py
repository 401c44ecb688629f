"""The encounters table, from an export's visits, patients and diagnoses."""

from typing import Any

import numpy as np
import pandas as pd

from smartai.cohort.sheet import Sheet
from smartai.cohort.tables import ROW
from smartai.cohort.times import read_times
from smartai.config import ReadingSettings

# MIMIC-III shifts the birth of anyone over 89 by three centuries.
_SHIFTED_FROM, _OLDEST = 150, 90


def _ages(sheet: Sheet, settings: ReadingSettings) -> Any:
    admitted = pd.DatetimeIndex(read_times(sheet, "admit_time", settings).written)
    if "anchor_age" in sheet:
        return sheet.number("anchor_age") + admitted.year - sheet.number("anchor_year")
    year, month, day = (sheet.number(f"birth_{part}") for part in ("year", "month", "day"))
    if "birth_date" in sheet:
        parts = sheet.text("birth_date").str.extract(r"^(\d{4})-?(\d\d)?-?(\d\d)?(?:$|[ T\d+-])")
        year, month, day = parts.astype(float).to_numpy().T
    years = admitted.year - year - (admitted.month * 100 + admitted.day < month * 100 + np.nan_to_num(day, nan=1))
    return np.where(years > _SHIFTED_FROM, _OLDEST, years)


def joined_encounters(visits: Sheet, patients: Sheet | None, diagnoses: Any | None, settings: ReadingSettings) -> Sheet:
    """`diagnoses` has `encounter_id` and `code`."""
    frame = visits.frame
    if patients is not None:
        people = patients.frame.drop(columns=ROW).drop_duplicates("patient_id", keep="last")
        frame = frame.merge(people, how="left", on="patient_id").fillna("")
    if diagnoses is not None and len(diagnoses):
        codes = (diagnoses["code"] + ";").groupby(diagnoses["encounter_id"]).sum().str.removesuffix(";")
        frame = frame.assign(icd_codes=frame["encounter_id"].map(codes).fillna("").astype("str"))
    births = frame.filter(regex="^(birth|anchor)_").columns
    if len(births):
        ages = pd.Series(np.asarray(_ages(Sheet(visits.name, frame), settings), float), frame.index)
        frame = frame.drop(columns=births).assign(age=ages.where(ages >= 0).astype("Int64").astype("str").fillna(""))
    return Sheet(visits.name, frame)
