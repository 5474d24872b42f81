"""The grammar of dates and times of day: a list of formats for the day, and one pattern for the clock."""

import re
from contextlib import suppress
from datetime import date
from functools import lru_cache
from math import nan

from hotprop.grammar.meaning import Meaning

SECONDS_A_DAY = 86_400
MICROSECONDS_A_DAY = 86_400e6
# Programs that have no type for a time of day put it on one of these days, counted from 1970.
_EPOCHS = [date(1899, 12, 30), date(1899, 12, 31), date(1900, 1, 1), date(1904, 1, 1), date(1970, 1, 1)]
EPOCH_DAYS = {float((day - _EPOCHS[-1]).days) for day in _EPOCHS}

_MONTH_NAMES = ["january", "february", "march", "april", "may", "june", "july", "august", "september",
                "october", "november", "december"]  # fmt: skip
_MONTHS = {name[:length]: number for number, name in enumerate(_MONTH_NAMES, 1) for length in (3, 4, None)}
_FIELDS = {
    "Y": "(?P<year>[12][0-9]{3})",
    "y": "(?P<year>[0-9]{2})",
    "m": "(?P<month>[0-9]{1,2})",
    "M": "(?P<month>[0-9]{2})",
    "b": f"(?P<month>{'|'.join(_MONTHS)})",
    "d": "(?P<day>[0-9]{1,2})(?:st|nd|rd|th)?",
    "D": "(?P<day>[0-9]{2})",
    "Q": "q(?P<quarter>[1-4])",
    "H": "h(?P<half>[12])",
    "W": "w(?P<week>[0-9]{2})",
    " ": "[-/.,_ ] ?",
    "_": "[-/., ]? ?",
    "/": "/",
    "-": "-",
}
# With a short year, numbers need a slash or two digits each, or versions such as 1.2.10 would pass for dates.
_MONTH_FIRST = ["m d Y", "m/d/y", "M D y"]
_DAY_FIRST = ["d m Y", "d/m/y", "D M y"]
_UNAMBIGUOUS = ["Y m d", "YMD", "Y_b_d", "d_b_Y", "d_b_y", "b_d Y", "b_d y"]
_PERIODS = ["Y-M", "Y/M", "m/Y", "b_Y", "Y_b", "Y_Q", "Q Y", "Y_H", "Y_W"]  # read as their first day
_MONTH_FIRST_FORMATS, _DAY_FIRST_FORMATS = (
    [re.compile("".join(map(_FIELDS.__getitem__, spelt)) + r"\.?") for spelt in _UNAMBIGUOUS + _PERIODS + own]
    for own in (_MONTH_FIRST, _DAY_FIRST)
)

_WEEKDAYS = "mon|tue|wed|thu|fri|sat|sun"
_WEEKDAY = f"(?:(?:{_WEEKDAYS})[a-z]*[.,]? )?"
WORDED_START = "|".join([_WEEKDAYS, "q[1-4]", *(name[:3] for name in _MONTH_NAMES)])
_MOMENT = re.compile(
    rf"{_WEEKDAY}(?P<day>[a-z]{{3,9}}[^:]*?[0-9]|q?[0-9][^:]*?)"
    r"(?:(?:t|,? +|:| at )(?P<clock>[0-9]{1,2}:[0-9]{2}.*|[0-9]{1,2} ?[ap]m))?"
)
_ZONE_HOURS = {
    "z": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9,
    "edt": -4, "est": -5, "cdt": -5, "cst": -6, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8,
}  # fmt: skip
# Excel shows a time's day as the 0th of January 1900, and .NET as the first day of the year 1.
_NO_DAY = "(?:0?1[-/.]0?0|0?0[-/.]0?1)[-/.]1900|1900-01-00|0001-01-01"
_CLOCK = re.compile(
    rf"(?:(?:{_NO_DAY})[t ])?"
    r"(?P<hour>[0-9]{1,3})(?:(?::|h|\.(?=.*m))(?P<minute>[0-5][0-9])(?::(?P<second>(?:[0-5][0-9]|60)"
    r"(?:[.,][0-9]+)?))?)? ?(?:(?P<half>[ap])\.?m\.?|h|hrs|uhr)? ?"
    rf"(?P<zone>{'|'.join(_ZONE_HOURS)})?"
    r"(?:(?P<sign>[-+])(?P<zone_hour>[0-9]{2}):?(?P<zone_minute>[0-9]{2})?)?"
)
# Other layouts of a moment, each with the way to write it as a day and then a clock.
_REWRITES = [
    (re.compile(r"(\w{3} \w{3}) +([0-9]{1,2}) ([0-9:]{8}.*) ([0-9]{4})"), r"\1 \2 \4 \3"),  # C's ctime
    (re.compile(r"([0-9]{4}):([0-9]{2}):([0-9]{2} .*)"), r"\1-\2-\3"),  # Exif
    (re.compile(r"([-_0-9]{8,10})[-_t ]([0-9]{2})[-_.]?([0-9]{2})[-_.]?([0-9]{2}.*)"), r"\1 \2:\3:\4"),
    (re.compile(r"([-0-9]{10})/[-0-9]{10}"), r"\1"),  # a period, as pandas writes a week
]
_DURATION = re.compile(r"(-?[0-9]{1,9}) days?,? \+?([0-9]{1,2}:.*)")  # as pandas writes one
_EAST_ASIAN = str.maketrans("年月년월", "----", "日일")
_EPOCH = date(1970, 1, 1).toordinal()
CENTURY_PIVOT = 69  # as in POSIX


def parse_date_or_time(cell: str) -> Meaning | None:
    """A duration in days and a clock is a number of seconds."""
    cell = cell.lower() if cell.isascii() else cell.lower().translate(_EAST_ASIAN)
    if moment := _parse_moment(cell):
        return moment
    if clock := _parse_clock(cell):
        seconds = clock.first % SECONDS_A_DAY if clock.is_zoned else clock.first
        return clock._replace(first=seconds, second=seconds)
    if (duration := _DURATION.fullmatch(cell)) and (clock := _parse_clock(duration[2])):
        seconds = int(duration[1]) * SECONDS_A_DAY + clock.first
        return Meaning("number", seconds, seconds)
    for layout, rewritten in _REWRITES:
        if match := layout.fullmatch(cell):
            return _parse_moment(match.expand(rewritten))
    return None


def _parse_moment(cell: str) -> Meaning | None:
    if not ((moment := _MOMENT.fullmatch(cell)) and (day := _parse_day(moment["day"]))):
        return None
    if not moment["clock"]:
        return day
    if not (clock := _parse_clock(moment["clock"])):
        return None
    shift = round(clock.first * 1e6)
    return Meaning("date", day.first + shift, day.second + shift, "", clock.is_zoned, day.has_short_year)


@lru_cache(maxsize=1 << 14)  # timestamps differ, but their days repeat
def _parse_day(text: str) -> Meaning | None:
    first, is_short = _first_fit(text, _MONTH_FIRST_FORMATS)
    second, is_short_too = _first_fit(text, _DAY_FIRST_FORMATS)
    if first != first and second != second:
        return None
    return Meaning("date", first, second, has_short_year=is_short or is_short_too)


def _first_fit(text: str, formats: list[re.Pattern[str]]) -> tuple[float, bool]:
    """The day by the first format that fits, and whether its year has two digits."""
    for match in filter(None, (each.fullmatch(text) for each in formats)):
        with suppress(ValueError):  # no such day
            days = _date(**match.groupdict()).toordinal() - _EPOCH
            return days * MICROSECONDS_A_DAY, len(match["year"]) == 2
    return nan, False


def _date(
    year: str, month: str = "1", day: str = "1", quarter: str = "1", half: str = "1", week: str = ""
) -> date:
    full_year = int(year) + (0 if len(year) > 2 else 2000 if int(year) < CENTURY_PIVOT else 1900)
    if week:
        return date.fromisocalendar(full_year, int(week), 1)
    months_in = 3 * (int(quarter) - 1) + 6 * (int(half) - 1)
    return date(full_year, (_MONTHS.get(month) or int(month)) + months_in, int(day))


def _parse_clock(text: str) -> Meaning | None:
    if not (match := _CLOCK.fullmatch(text)):
        return None
    hour, minute, second, half, zone, sign, zone_hour, zone_minute = match.groups("")
    if not (minute or half) or (half and int(hour) > 12):
        return None
    hours = int(hour) % 12 + 12 * (half == "p") if half else int(hour)
    minutes = 60 * (hours - _ZONE_HOURS.get(zone, 0)) + int(minute or 0)
    if sign:
        minutes -= int(sign + "1") * (60 * int(zone_hour) + int(zone_minute or 0))
    seconds = 60.0 * minutes + float(second.replace(",", ".") or 0)
    return Meaning("time", seconds, seconds, is_zoned=bool(zone or sign))
