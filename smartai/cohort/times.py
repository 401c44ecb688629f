"""Times as ISO 8601 or as spreadsheets save them. Day and month are never guessed."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from smartai.cohort.sheet import BLANKS, Sheet
from smartai.config import ReadingSettings
from smartai.schema import Array, Floats

# The patterns are matched against lower case.
_CLOCK = (
    r"(?P<hour>\d{1,2})(?:[:.]?(?P<minute>\d\d)(?:[:.]?(?P<second>\d\d(?:[.,]\d+)?))?)?"
    r" *(?P<meridiem>[ap])?(?:\.?m\.?)?"
    r" *(?P<zone>z|utc|gmt|[+-]\d\d(?::?\d\d)?)?"
)
_THEN_CLOCK = rf"(?:(?:t|,? +(?:at )?|:){_CLOCK})?$"
_THEN_CLOCK_UNSEPARATED = rf"(?:(?:t?|,? +(?:at )?|:){_CLOCK})?$"
_MONTH_NAME = r"(?P<month_name>[a-z]{3})[a-z]*\.?"
_ORDINAL_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_FORMS = (
    # 2024-03-09 20:30
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)" + _THEN_CLOCK,
    # 3/9/24 8:30 pm, where the day may be `left` or `right`
    r"(?P<left>\d\d?)[-/.](?P<right>\d\d?)[-/.]" + _YEAR + _THEN_CLOCK,
    # 9-mar-2024
    _ORDINAL_DAY + r"[-/. ]*" + _MONTH_NAME + r"[-/, ]*" + _YEAR + _THEN_CLOCK,
    # march 9th, 2024
    _MONTH_NAME + r"[- ]+" + _ORDINAL_DAY + r"[-, ]+" + _YEAR + _THEN_CLOCK,
    # 202403092030, as in HL7
    r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)" + _THEN_CLOCK_UNSEPARATED,
    # 45360.85, a spreadsheet's count of days
    r"(?P<serial>\d{5}(?:[.,]\d+)?)$",
)
_WEEKDAY = r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
_MONTHS = pa.array(["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"])
_SPREADSHEET_EPOCH = np.datetime64("1899-12-30", "us")
_MIDNIGHTS_THAT_MEAN_DATES = 20

# For each of these groups of the patterns, its value in each row; NaN where a row lacks it.
_Fields = dict[str, Floats]
_FIELDS = ("year", "month", "day", "left", "right", "hour", "minute", "second", "meridiem", "zone", "serial")


@dataclass(frozen=True)
class Times:
    """`written` is the clock as given, and `instant` is UTC wherever an offset or the site's zone tells.

    Both are NaT for a blank.
    """

    written: Array
    instant: Array
    has_offset: Array
    date_only: Array


class _Parsed(NamedTuple):
    written: Array
    offset_minutes: Floats
    """NaN where a time has no offset."""
    date_only: Array


def read_times(sheet: Sheet, column: str, settings: ReadingSettings) -> Times:
    text = pa.chunked_array(pa.array(sheet.text(column))).combine_chunks()
    try:
        parsed = _parse_iso(text)
    except pa.ArrowInvalid:
        parsed = _parse_any_form(sheet, column, text, settings.date_order)
    written = parsed.written
    has_offset = ~np.isnan(parsed.offset_minutes)
    instant = written - np.nan_to_num(parsed.offset_minutes).astype(int).astype("m8[m]")
    if settings.timezone:
        instant[~has_offset] = _in_utc(written[~has_offset], settings.timezone)
    date_only = ~np.isnat(written) if _dates_as_midnights(written) else parsed.date_only
    return Times(written=written, instant=instant, has_offset=has_offset, date_only=date_only)


def local_clock(instants: Array, timezone: str) -> Array:
    """What the clocks of a zone show at these UTC instants."""
    return np.asarray(pd.DatetimeIndex(instants, tz="UTC").tz_convert(timezone).tz_localize(None).to_numpy())


def local_days(times: Times, settings: ReadingSettings) -> Array:
    """Calendar dates at the site."""
    clock = local_clock(times.instant, settings.timezone) if settings.timezone else times.written
    return clock.astype("M8[D]")


def _in_utc(clock: Array, timezone: str) -> Array:
    # In the hour that clocks repeat, take the first pass.
    first_pass = np.ones(len(clock), bool)
    local = pd.DatetimeIndex(clock).tz_localize(timezone, ambiguous=first_pass, nonexistent=pd.Timedelta(hours=1))
    return np.asarray(local.tz_convert(None).to_numpy())


def _dates_as_midnights(written: Array) -> bool:
    """Whether the column holds dates that an export wrote as midnights."""
    given = written[~np.isnat(written)]
    if not (given == given.astype("M8[D]")).all():
        return False
    return len(np.unique(given)) >= _MIDNIGHTS_THAT_MEAN_DATES


def _parse_iso(text: pa.Array) -> _Parsed:
    """The fast path. Arrow raises unless every cell is ISO 8601 with no offset."""
    return _Parsed(
        written=text.cast(pa.timestamp("us")).to_numpy(zero_copy_only=False),
        offset_minutes=np.full(len(text), np.nan),
        date_only=pc.binary_length(text).to_numpy() == len("2024-03-09"),
    )


def _parse_any_form(sheet: Sheet, column: str, text: pa.Array, date_order: str | None) -> _Parsed:
    text = pc.replace_substring_regex(pc.utf8_lower(text), r"[\x{a0}\x{202f}]", " ")
    blank = pc.is_in(text, pa.array(BLANKS, text.type)).to_numpy(zero_copy_only=False)
    fields = _match_fields(text, blank)
    _place_day_and_month(fields, date_order or _date_order_shown(sheet, column, fields))

    written = _dates(fields["year"], fields["month"], fields["day"]) + _times_of_day(fields)
    date_only = np.isnan(fields["hour"]) & ~np.isnat(written)

    is_serial = ~np.isnan(fields["serial"])
    serial_days = fields["serial"][is_serial]
    written[is_serial] = _SPREADSHEET_EPOCH + np.round(serial_days * 86400).astype(int).astype("m8[s]")
    date_only[is_serial] = serial_days % 1 == 0

    sheet.refuse(np.isnat(written) & ~blank, column, "is not a time", "Write it as 2024-03-09 20:30.")
    return _Parsed(written=written, offset_minutes=fields["zone"], date_only=date_only)


def _match_fields(text: pa.Array, blank: Array) -> _Fields:
    """Read each cell by the first form that fits it.

    >>> fields = _match_fields(pa.array(["9 mar 2024 8:30 pm", "3/9/24"]), blank=np.zeros(2, bool))
    >>> [fields[name].tolist() for name in ("year", "month", "left", "hour", "meridiem")]
    [[2024.0, 24.0], [3.0, nan], [nan, 3.0], [8.0, nan], [1.0, nan]]
    """
    fields = {name: np.full(len(text), np.nan) for name in _FIELDS}
    unread = np.flatnonzero(~blank)
    for form in _FORMS:
        if not len(unread):
            break
        matches = pc.extract_regex(text.take(unread), _WEEKDAY + form)
        fits = matches.is_valid().to_numpy(zero_copy_only=False)
        if not fits.any():
            continue
        rows = unread[fits]
        matches = matches.drop_null()
        for group in matches.type:
            field = "month" if group.name == "month_name" else group.name
            fields[field][rows] = _group_values(group.name, matches.field(group.name))
        unread = unread[~fits]
    return fields


def _group_values(group: str, text: pa.Array) -> Array:
    """A group's text as numbers: months from 1, `meridiem` as 0 for am and 1 for pm, and zones in minutes."""
    if group == "month_name":
        return np.asarray(pc.index_in(text, _MONTHS).to_numpy(zero_copy_only=False) + 1.0)
    if group == "meridiem":
        return np.asarray(pc.index_in(text, pa.array(["a", "p"])).to_numpy(zero_copy_only=False))
    if group == "zone":
        zones = text.dictionary_encode()
        offsets = np.array([_offset_minutes(zone) for zone in zones.dictionary.to_pylist()])
        return np.asarray(offsets[zones.indices])
    text = pc.if_else(pc.equal(text, ""), None, pc.replace_substring(text, ",", "."))
    return np.asarray(text.cast(pa.float64()).to_numpy(zero_copy_only=False))


def _offset_minutes(zone: str) -> float:
    if not zone:
        return np.nan
    if zone in ("z", "utc", "gmt"):
        return 0.0
    minutes = int(zone[1:3]) * 60 + int(zone[3:].lstrip(":") or 0)
    return -minutes if zone.startswith("-") else minutes


def _date_order_shown(sheet: Sheet, column: str, fields: _Fields) -> str:
    """The order that a day above 12 shows. The column is refused if it shows both, or needs one and shows none."""
    day_is_left = fields["left"] > 12
    day_is_right = fields["right"] > 12
    remedy = 'Set date_order = "month-first" or "day-first" in smartai.toml, or write dates as 2024-03-09.'
    if day_is_left.any() and day_is_right.any():
        sheet.refuse(day_is_left, column, "has the day first, and other rows the month", remedy)
    if not day_is_left.any() and not day_is_right.any():
        order_matters = abs(fields["left"] - fields["right"]) > 0
        sheet.refuse(order_matters, column, "could have the day or the month first", remedy)
    return "day-first" if day_is_left.any() else "month-first"


def _place_day_and_month(fields: _Fields, date_order: str) -> None:
    rows = ~np.isnan(fields["left"])
    day, month = ("left", "right") if date_order == "day-first" else ("right", "left")
    fields["day"][rows] = fields[day][rows]
    fields["month"][rows] = fields[month][rows]


def _dates(year: Floats, month: Floats, day: Floats) -> Array:
    """The dates, or NaT where there is no such day. A year of two digits is from 1969 to 2068.

    >>> _dates(np.array([24.0, 69, 2023]), np.array([2.0, 7, 2]), np.array([29.0, 20, 29])).astype(str).tolist()
    ['2024-02-29', '1969-07-20', 'NaT']
    """
    year = np.select([year < 69, year < 100], [year + 2000, year + 1900], year)
    valid = (month >= 1) & (month <= 12) & (day >= 1)
    months = np.where(valid, (year - 1970) * 12 + month - 1, 0).astype(int).astype("M8[M]")
    dates = months.astype("M8[D]") + np.where(valid, day - 1, 0).astype(int)
    # 30 February has run over into March.
    valid &= dates.astype("M8[M]") == months
    return np.where(valid, dates, np.datetime64("NaT", "D"))


def _times_of_day(fields: _Fields) -> Array:
    """The time since midnight: zero for a row with no clock, and NaT for one such as 25:00 or 13:00 pm."""
    hour = np.nan_to_num(fields["hour"])
    minute = np.nan_to_num(fields["minute"])
    second = np.nan_to_num(fields["second"])
    on_24_hour_clock = np.isnan(fields["meridiem"])
    valid = (hour < np.where(on_24_hour_clock, 24, 13)) & (minute < 60) & (second < 61)
    hour = np.where(on_24_hour_clock, hour, hour % 12 + 12 * fields["meridiem"])
    since_midnight = np.round((hour * 3600 + minute * 60 + second) * 1e6).astype(int).astype("m8[us]")
    return np.where(valid, since_midnight, np.timedelta64("NaT", "us"))
