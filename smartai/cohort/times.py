"""Times as ISO 8601 or as spreadsheets save them. Day and month are never guessed."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from smartai.cohort.sheet import BLANKS, Sheet
from smartai.config import ReadingSettings
from smartai.schema import Array

_CLOCK = (
    r"(?:(?:t|,? +(?:at )?|:)(?P<hour>\d{1,2})(?:[:.]?(?P<minute>\d\d)(?:[:.]?(?P<second>\d\d(?:[.,]\d+)?))?)?"
    r" *(?P<half>[ap])?(?:\.?m\.?)? *(?P<zone>z|utc|gmt|[+-]\d\d(?::?\d\d)?)?)?$"
)
_MONTH = r"(?P<name>[a-z]{3})[a-z]*\.?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_DATES = (
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)" + _CLOCK,
    r"(?P<first>\d\d?)[-/.](?P<other>\d\d?)[-/.]" + _YEAR + _CLOCK,
    r"(?P<day>\d\d?)(?:st|nd|rd|th)?[-/. ]*" + _MONTH + r"[-/, ]*" + _YEAR + _CLOCK,
    _MONTH + r"[- ]+(?P<day>\d\d?)(?:st|nd|rd|th)?[-, ]+" + _YEAR + _CLOCK,
    r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)" + _CLOCK.replace("(?:t|", "(?:t?|"),
    r"(?P<serial>\d{5}(?:[.,]\d+)?)$",
)
_WEEKDAY = r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
_MONTHS = pa.array(["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"])
_FIELDS = ("year", "month", "day", "first", "other", "hour", "minute", "second", "half", "zone", "serial")
_SPREADSHEET_EPOCH = np.datetime64("1899-12-30", "us")
_MIDNIGHTS_THAT_MEAN_DATES = 20


@dataclass(frozen=True)
class Times:
    """`written` is the clock as given, and `instant` is UTC wherever an offset or the site's zone tells."""

    written: Array
    instant: Array
    has_offset: Array
    date_only: Array


def _numbers(name: str, text: Any) -> Array:
    if name == "name":
        return np.asarray(pc.index_in(text, _MONTHS).to_numpy(zero_copy_only=False) + 1.0)
    if name == "half":
        return np.asarray(pc.index_in(text, pa.array(["a", "p"])).to_numpy(zero_copy_only=False))
    if name == "zone":
        zones = text.dictionary_encode()
        offsets = np.array([_offset_minutes(zone) for zone in zones.dictionary.to_pylist()])
        return np.asarray(offsets[zones.indices])
    text = pc.if_else(pc.equal(text, ""), None, pc.replace_substring(text, ",", "."))
    return np.asarray(text.cast(pa.float64()).to_numpy(zero_copy_only=False))


def _offset_minutes(zone: str) -> float:
    if zone[:1] not in ("+", "-"):
        return 0.0 if zone else np.nan
    minutes = int(zone[1:3]) * 60 + int(zone[3:].lstrip(":") or 0)
    return -minutes if zone[0] == "-" else minutes


def _fields(text: Any, unread: Array) -> dict[str, Array]:
    fields = {name: np.full(len(text), np.nan) for name in _FIELDS}
    for pattern in _DATES:
        rows = np.flatnonzero(unread)
        if not len(rows):
            break
        found = pc.extract_regex(text.take(rows), _WEEKDAY + pattern)
        rows, found = rows[found.is_valid().to_numpy(zero_copy_only=False)], found.drop_null()
        for group in found.type if len(rows) else ():
            target = "month" if group.name == "name" else group.name
            fields[target][rows] = _numbers(group.name, found.field(group.name))
        unread[rows] = False
    return fields


def _settle_day_and_month(sheet: Sheet, column: str, fields: dict[str, Array], order: str | None) -> None:
    first, other = fields["first"], fields["other"]
    if order is None:
        remedy = 'Set date_order = "month-first" or "day-first" in smartai.toml, or write dates as 2024-03-09.'
        if (first > 12).any() and (other > 12).any():
            sheet.refuse(first > 12, column, "has the day first, and other rows the month", remedy)
        if not (first > 12).any() and not (other > 12).any():
            sheet.refuse(abs(first - other) > 0, column, "could have the day or the month first", remedy)
        order = "day-first" if (first > 12).any() else "month-first"
    rows = ~np.isnan(first)
    day, month = (first, other) if order == "day-first" else (other, first)
    fields["day"][rows], fields["month"][rows] = day[rows], month[rows]


def _parse(sheet: Sheet, column: str, text: Any, order: str | None) -> tuple[Array, Array, Array]:
    """The clock as written, the offset in minutes or NaN, and whether only a date was given."""
    text = pc.replace_substring_regex(pc.utf8_lower(text), r"[\x{a0}\x{202f}]", " ")
    blank = pc.is_in(text, pa.array(BLANKS, text.type)).to_numpy(zero_copy_only=False)
    fields = _fields(text, ~blank)
    _settle_day_and_month(sheet, column, fields, order)
    year, half, serial = fields["year"], fields["half"], fields["serial"]
    year = np.where(year < 69, year + 2000, np.where(year < 100, year + 1900, year))
    hour, minute, second = (np.nan_to_num(fields[name]) for name in ("hour", "minute", "second"))
    valid = (hour < np.where(np.isnan(half), 24, 13)) & (minute < 60) & (second < 61)
    valid &= (fields["month"] >= 1) & (fields["month"] <= 12) & (fields["day"] >= 1)
    hour = np.where(np.isnan(half), hour, hour % 12 + 12 * half)
    months = np.where(valid, (year - 1970) * 12 + fields["month"] - 1, 0).astype(int).astype("M8[M]")
    days = months.astype("M8[D]") + np.where(valid, fields["day"] - 1, 0).astype(int)
    valid &= days.astype("M8[M]") == months
    clock = np.round((hour * 3600 + minute * 60 + second) * 1e6).astype(int).astype("m8[us]")
    written = np.where(valid, days + clock, np.datetime64("NaT", "us"))
    counted = ~np.isnan(serial)
    written[counted] = _SPREADSHEET_EPOCH + np.round(serial[counted] * 86400).astype(int).astype("m8[s]")
    sheet.refuse(np.isnat(written) & ~blank, column, "is not a time", "Write it as 2024-03-09 20:30.")
    return written, fields["zone"], np.where(counted, serial % 1 == 0, valid & np.isnan(fields["hour"]))


def read_times(sheet: Sheet, column: str, settings: ReadingSettings) -> Times:
    text = pa.chunked_array(pa.array(sheet.text(column))).combine_chunks()
    try:
        written = text.cast(pa.timestamp("us")).to_numpy(zero_copy_only=False)
        offset = np.full(len(text), np.nan)
        date_only = pc.binary_length(text).to_numpy() == len("2024-03-09")
    except pa.ArrowInvalid:
        written, offset, date_only = _parse(sheet, column, text, settings.date_order)
    given = written[~np.isnat(written)]
    if (given == given.astype("M8[D]")).all() and len(np.unique(given)) >= _MIDNIGHTS_THAT_MEAN_DATES:
        date_only = ~np.isnat(written)  # dates that an export wrote as midnights
    has_offset = ~np.isnan(offset)
    instant = written - np.nan_to_num(offset).astype(int).astype("m8[m]")
    if settings.timezone:
        # In the hour that clocks repeat, take the first pass.
        local = pd.DatetimeIndex(written[~has_offset]).tz_localize(
            settings.timezone, ambiguous=np.ones((~has_offset).sum(), bool), nonexistent=pd.Timedelta(hours=1)
        )
        instant[~has_offset] = local.tz_convert(None).to_numpy()
    return Times(written, instant, has_offset, date_only)


def local_days(times: Times, settings: ReadingSettings) -> Array:
    """Calendar dates at the site."""
    if not settings.timezone:
        return times.written.astype("M8[D]")
    local = pd.DatetimeIndex(times.instant, tz="UTC").tz_convert(settings.timezone).tz_localize(None)
    return np.asarray(local.to_numpy().astype("M8[D]"))
