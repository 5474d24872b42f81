"""Cells that come as text. One that can't be read becomes infinity, which marks its row as refused."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hotprop.encoding.schema import Column
from hotprop.formulas import Value
from hotprop.grammar import plain
from hotprop.grammar.dates import CENTURY_PIVOT, MICROSECONDS_A_DAY
from hotprop.storage.export.graph import STRING


def look_up(keys: Value, table: Mapping[Any, Any], default: Any) -> Value:
    """`table.get(key, default)` for each key."""
    fallback = np.array([default])
    return keys.apply(
        "LabelEncoder",
        dtype=fallback.dtype,
        domain="ai.onnx.ml",
        keys_tensor=np.array(list(table), keys.dtype),
        values_tensor=np.array(list(table.values()), fallback.dtype),
        default_tensor=fallback,
    )


def stripped(text: Value) -> Value:
    return _pieces(text, "", 1)[0]


def is_missing(text: Value) -> Value:
    return look_up(stripped(text), dict.fromkeys(sorted(plain.MISSING), 1), 0) == 1


def numbers(text: Value, column: Column) -> Value:
    """Plain numbers, and true and false."""
    text, mark = (
        stripped(text),
        ((column.notation.is_text or column.notation.has_words) and column.notation.locale.decimal) or ".",
    )
    is_number = _fits(text, plain.NUMBER.replace("MARK", mark))
    digits = np.where(is_number, text, "0")
    if mark != ".":
        whole, fraction = _pieces(digits, mark, 2)
        digits = np.where(_fits(digits, f".*{mark}.*"), _joined(whole, ".", fraction), digits)
    return np.where(is_number, digits.astype(np.float64), _unparsed(text, column, plain.BOOLEANS))


def seconds(text: Value, column: Column) -> Value:
    text = stripped(text)
    is_time = _fits(text, plain.TIME)
    return np.where(is_time, _seconds(np.where(is_time, text, "")), _unparsed(text, column, {}))


def days(text: Value, column: Column) -> Value:
    """Days since 1970 in UTC, from ISO 8601. The year may come last if it did in training."""
    text, day_first = stripped(text), column.notation.locale.day_first
    is_date = _fits(text, f"({plain.YEAR_FIRST}|{plain.YEAR_LAST}){plain.CLOCK}")
    date, clock = _cut(np.where(is_date, text, "1970-01-01"), "T ")
    a, b, c = _fields(date, "-/.", 3)
    is_year_first = _fits(date, plain.YEAR_FIRST)
    year = np.where(is_year_first, a, c + np.where(c < CENTURY_PIVOT, 2000.0, np.where(c < 100, 1900.0, 0.0)))
    month = np.where(is_year_first, b, b if day_first else a)
    count = _day_count(year, month, np.where(is_year_first, c, a if day_first else b))
    if day_first is None:
        count = np.where(np.where(is_year_first, b, a) == b, count, np.inf)
    moment = (count * MICROSECONDS_A_DAY + np.rint(_seconds(clock) * 1e6)) / MICROSECONDS_A_DAY
    is_compact = _fits(text, plain.COMPACT_DATE)
    compact = compact_days(np.where(is_compact, text, "0").astype(np.float64))
    return np.where(is_date, moment, np.where(is_compact, compact, _unparsed(text, column, {})))


def compact_days(x: Value) -> Value:
    """From numbers such as 20240131."""
    year, months = np.floor(x / 10_000), np.floor(x / 100)
    return np.where(np.isnan(x), x, _day_count(year, months - 100 * year, x - 100 * months))


def _day_count(year: Value, month: Value, day: Value) -> Value:
    count = _month_start(year, month) + (day - 1)
    return np.where(
        (month >= 1) & (month <= 12) & (day >= 1) & (count < _month_start(year, month + 1)), count, np.inf
    )


def _month_start(year: Value, month: Value) -> Value:
    """Days since 1970. Counting years from March puts the leap day last."""
    year, month = np.where(month < 3, year - 1, year), np.where(month < 3, month + 9, month - 3)
    leap_days = np.floor(year / 4) - np.floor(year / 100) + np.floor(year / 400)
    return 365 * year + leap_days + np.floor((153 * month + 2) / 5) - 719_468


def _seconds(clock: Value) -> Value:
    """Since midnight in UTC."""
    local, zone = _cut(clock, "Z+-")
    hour, minute, second = _fields(local, ":", 3)
    zone_hour, zone_minute = _fields(zone, ":", 2)
    ahead = (60 * zone_hour + zone_minute) * np.where(_fits(clock, ".*-.*"), -1.0, 1.0)
    return (60 * hour + minute - ahead) * 60 + second


def _fields(text: Value, marks: str, count: int) -> list[Value]:
    """The numbers between the marks, with 0 for those that are left out."""
    found = []
    for _ in range(count - 1):
        field, text = _cut(text, marks)
        found.append(field)
    return [_joined("0", field).astype(np.float64) for field in (*found, text)]


def _cut(text: Value, marks: str) -> tuple[Value, Value]:
    """The text before and after the first mark, if all its marks are of one kind."""
    afters = []
    for mark in marks:
        text, after = _pieces(text, mark, 2)
        afters.append(after)
    return text, _joined(*afters)


def _pieces(text: Value, mark: str, count: int) -> list[Value]:
    """`text.split(mark, count - 1)`, filled up with "". The mark "" stands for spaces."""
    found = text.apply("StringSplit", spare=1, delimiter=mark, maxsplit=count - 1).apply("Flatten", axis=1)
    shape = text.apply("Shape", dtype=np.int64)
    blanks = text.builder.node("Expand", [np.full(count, "", STRING), shape], STRING)
    padded: Value = np.hstack([found, blanks])
    return [padded.columns([at]) for at in range(count)]


def _joined(first: Value, *rest: Value) -> Value:
    builder = next(each.builder for each in (first, *rest) if not isinstance(each, str))
    for piece in rest:
        operands = [np.array([each], STRING) if isinstance(each, str) else each for each in (first, piece)]
        first = builder.node("StringConcat", operands, STRING)
    return first


def _fits(text: Value, pattern: str) -> Value:
    return text.apply("RegexFullMatch", dtype=bool, pattern=pattern)


def _unparsed(text: Value, column: Column, words: dict[str, float]) -> Value:
    """Where training had words among the values, any word is missing. What may be a value is refused."""
    found = look_up(text, dict(sorted((dict.fromkeys(plain.MISSING, np.nan) | words).items())), np.inf)
    if not column.notation.has_words:
        return found
    return np.where(found == np.inf, np.where(_fits(text, plain.NO_WORD), np.inf, np.nan), found)
