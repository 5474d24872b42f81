"""Cells that come as text. One that can't be read becomes infinity, which marks its row as refused."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hotprop.encoding.parsing import COMPACT_DATES
from hotprop.encoding.schema import CLOCK, Column
from hotprop.encoding.values import SERIAL_OF_1970, SERIALS
from hotprop.formulas import Value
from hotprop.grammar import plain
from hotprop.grammar.dates import CENTURY_PIVOT, EPOCH_DAYS, MICROSECONDS_A_DAY, SECONDS_A_DAY
from hotprop.grammar.numbers import is_currency
from hotprop.storage.export.graph import STRING

_CURRENCY_SIGNS = "$€£¥₹"  # which a spreadsheet may add to numbers that training saw bare
_OTHER_FORMS = {"2": "²", "3": "³", "μ": "µ"}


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
    """Numbers without their units, and true and false."""
    text = stripped(text)
    notation = column.notation
    unparsed = _unparsed(text, column, plain.BOOLEANS)
    if CLOCK in notation.units:
        unparsed = _times(text, unparsed)
    units = [unit for unit in notation.units if unit not in ("", CLOCK)]
    units += [] if notation.units[0] else [sign for sign in _CURRENCY_SIGNS if sign not in units]
    found = _number(text, units, notation.locale.decimal)
    return np.where(found < np.inf, found, unparsed)


def has_unit(text: Value, unit: str) -> Value:
    """Which cells are numbers in this unit."""
    return _fits(text, _number_in([unit], ".,"))


def seconds(text: Value, column: Column) -> Value:
    """Since midnight in UTC: from a clock, from a clock on a spreadsheet's first day, or a share of a day."""
    text = stripped(text)
    share = _stray_number(text, column)
    is_share = (share >= 0) & (share < 1)
    found = np.where(is_share, np.rint(share * SECONDS_A_DAY * 1e3) / 1e3, _unparsed(text, column, {}))
    moment = _microseconds(text, None)
    day = np.floor(moment / MICROSECONDS_A_DAY)
    is_epoch = look_up(day, dict.fromkeys(sorted(EPOCH_DAYS), 1), 0) == 1
    return _times(text, np.where(is_epoch, (moment - day * MICROSECONDS_A_DAY) / 1e6, found))


def days(text: Value, column: Column) -> Value:
    """Since 1970 in UTC."""
    text = stripped(text)
    if not column.notation.has_words:
        text = _years_as_dates(text)
    found = _microseconds(text, column.notation.locale.day_first) / MICROSECONDS_A_DAY
    found = np.where(found < np.inf, found, days_of_numbers(_stray_number(text, column)))
    return np.where(found < np.inf, found, _unparsed(text, column, {}))


def days_of_numbers(x: Value) -> Value:
    """From a spreadsheet's count of days, or from numbers such as 20240131."""
    year, months = np.floor(x / 10_000), np.floor(x / 100)
    compact = _day_count(year, months - 100 * year, x - 100 * months)
    is_compact = (x >= COMPACT_DATES[0]) & (x <= COMPACT_DATES[1]) & (x == np.floor(x))
    serial = np.rint((x - SERIAL_OF_1970) * SECONDS_A_DAY) / SECONDS_A_DAY
    found = np.where((x >= SERIALS[0]) & (x <= SERIALS[1]), serial, np.where(is_compact, compact, np.inf))
    return np.where(np.isnan(x), x, found)


def moments(text: Value) -> Value:
    """Microseconds since 1970 in UTC, for dates that can be read in only one way."""
    return _microseconds(_years_as_dates(stripped(text)), None)


def _years_as_dates(text: Value) -> Value:
    """A yearly pandas period is spelt as a bare year."""
    return np.where(_fits(text, "[12][0-9]{3}"), _joined(text, "-01-01"), text)


def _number(text: Value, units: list[str], decimal: str | None) -> Value:
    """Bare, or in one of these units. It is infinite for anything else."""
    has_point, has_comma = (_fits(text, _number_in(["", *units], mark)) for mark in ".,")
    takes_comma = has_comma if decimal == "," else has_comma & ~has_point
    is_number = has_point | has_comma
    digits: Value = np.where(is_number, text, "0")
    for unit in units:
        digits = np.where(has_unit(digits, unit), _without_unit(digits, unit), digits)
    for mark in f"{plain.SPACES}'’)":
        digits = _without(digits, mark, plain.MAX_GROUPS + 3)  # a space may also stand at a unit, or an end
    pointed = _replaced(_without(digits, ".", plain.MAX_GROUPS), ",", ".")
    digits = np.where(takes_comma, pointed, _without(digits, ",", plain.MAX_GROUPS))
    for old, new in {"−": "-", "(": "-", "%": "e-2"}.items():
        digits = _replaced(digits, old, new)
    return np.where(is_number, digits.astype(np.float64), np.inf)


def _stray_number(text: Value, column: Column) -> Value:
    """Among dates or times. Only a column that held such cells pays for reading every notation."""
    if column.notation.has_words:
        return _number(text, [], None)
    is_number = _fits(text, plain.BARE_NUMBER)
    return np.where(is_number, np.where(is_number, text, "0").astype(np.float64), np.inf)


def _number_in(units: list[str], marks: str) -> str:
    """The pattern of numbers in any of these units."""
    spelt = {unit: "".join(f"[{_letter_forms(letter)}]" for letter in unit) for unit in units if unit}
    before = "|".join(each for unit, each in spelt.items() if is_currency(unit))
    # Letter case tells m from M, but not kg from KG.
    after = "|".join(each + r"\.?" if len(unit) > 1 else f"[{unit}]" for unit, each in spelt.items())
    patterns = [plain.number(marks)] if "" in units else []
    return "|".join([*patterns, plain.number(marks, before, after)] if after else patterns)


def _without_unit(text: Value, unit: str) -> Value:
    before, _ = _cut(text, _letter_forms(unit[0]))
    if not is_currency(unit):
        return before
    _, after = _cut(text, _letter_forms(unit[-1]))
    return np.where(_fits(before, ".*[0-9].*"), before, _joined(before, after))


def _letter_forms(letter: str) -> str:
    """A column's units are stored in lower case, and in Unicode's plainest form."""
    return "".join(sorted({letter, letter.upper()[0], *_OTHER_FORMS.get(letter, "")}))


def _times(text: Value, otherwise: Value) -> Value:
    is_time = _fits(text, plain.TIME)
    found = _seconds(np.where(is_time, text, ""))
    days = np.where(_fits(text, ".*[-+ZUG].*"), np.floor(found / SECONDS_A_DAY), 0.0)  # a zone wraps round
    return np.where(is_time, found - days * SECONDS_A_DAY, otherwise)


def _microseconds(text: Value, day_first: bool | None) -> Value:
    """Since 1970 in UTC. It is infinite for what is no date, or for one whose order is unknown."""
    is_date = _fits(text, plain.DATE)
    text = np.where(is_date, text, "1970-01-01")
    text = np.where(_fits(text, plain.WEEK), _cut(text, "/")[0], text)
    text = np.where(_fits(text, f"{plain.WEEKDAY}.*"), _pieces(text, " ", 2)[1], text)

    def is_like(pattern: str) -> Value:
        return _fits(text, f"({pattern})([T, ].*:.*)?")

    head, minutes = _cut(text, ":")
    head = np.where(_fits(head, "[^a-zA-Z]*T[0-9]+"), _replaced(head, "T", " "), head)
    for mark in "-/.,Q":
        head = _without(head, mark, 3, " ")
    *spelt, hour = _pieces(head, "", 4)
    a, b, c = map(_field_value, spelt)

    if day_first is None:
        is_date = is_date & (~is_like(plain.YEAR_LAST) | (a > 12) | (b > 12) | (a == b))
    is_day_first = b <= 12 if day_first else a > 12
    is_day_first = is_like(plain.NAMED_MONTH_SECOND) | (is_like(plain.YEAR_LAST) & is_day_first)
    year = c + np.where(c < CENTURY_PIVOT, 2000.0, np.where(c < 100, 1900.0, 0.0))
    date = [year, np.where(is_day_first, b, a), np.where(is_day_first, a, b)]
    for pattern, fields in (
        (plain.YEAR_FIRST, (a, b, c)),
        (plain.YEAR_AND_MONTH, (a, b, 1.0)),
        (plain.MONTH_AND_YEAR, (b, a, 1.0)),
        (plain.QUARTER, (a, 3 * b - 2, 1.0)),
    ):
        date = [np.where(is_like(pattern), new, old) for new, old in zip(fields, date, strict=True)]
    clock = np.rint(_seconds(_joined(hour, ":", minutes)) * 1e6)
    return np.where(is_date, _day_count(*date) * MICROSECONDS_A_DAY + clock, np.inf)


def _field_value(field: Value) -> Value:
    month = look_up(field, plain.MONTHS, 0.0)
    return month + _joined("0", np.where(month > 0, "", field)).astype(np.float64)


def _day_count(year: Value, month: Value, day: Value) -> Value:
    count = _month_start(year, month) + (day - 1)
    is_real = (month >= 1) & (month <= 12) & (day >= 1) & (count < _month_start(year, month + 1))
    return np.where(is_real, count, np.inf)


def _month_start(year: Value, month: Value) -> Value:
    """Days since 1970. Counting years from March puts the leap day last."""
    year, month = np.where(month < 3, year - 1, year), np.where(month < 3, month + 9, month - 3)
    leap_days = np.floor(year / 4) - np.floor(year / 100) + np.floor(year / 400)
    return 365 * year + leap_days + np.floor((153 * month + 2) / 5) - 719_468


def _seconds(clock: Value) -> Value:
    """Since midnight in UTC."""
    local, zone = _cut(clock, "+-")
    hour, minute, second = _fields(_cut(local, " AaPpZUG")[0], ":", 3)
    hour = np.where(_fits(clock, "12.*[AaPp][Mm].*"), 0.0, hour) + 12.0 * _fits(clock, ".*[Pp][Mm].*")
    zone = _without(zone, ":", 2)
    digits = _joined("0", zone).astype(np.float64)  # as HHMMSS
    digits = digits * np.where(_fits(zone, ".."), 1e4, np.where(_fits(zone, "...."), 1e2, 1.0))
    ahead = digits - 40 * np.floor(digits / 100) - 2400 * np.floor(digits / 10_000)
    return (60 * hour + minute) * 60 - np.where(_fits(clock, ".*-.*"), -ahead, ahead) + second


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


def _without(text: Value, mark: str, count: int, filler: str = "") -> Value:
    """With up to `count` marks taken out. Any `filler` takes their places, and may also end up at the end."""
    first, *rest = _pieces(text, mark, count + 1)
    return _joined(first, *(_joined(filler, piece) if filler else piece for piece in rest))


def _replaced(text: Value, old: str, new: str) -> Value:
    """`text.replace(old, new, 1)`, where `old` is one character."""
    before, after = _pieces(text, old, 2)
    return np.where(_fits(text, f".*[{old}].*"), _joined(before, new, after), text)


def _unparsed(text: Value, column: Column, words: dict[str, float]) -> Value:
    """Where training had words among the values, any word is missing. What may be a value is refused."""
    found = look_up(text, dict(sorted((dict.fromkeys(plain.MISSING, np.nan) | words).items())), np.inf)
    if not column.notation.has_words:
        return found
    is_doubtful = _fits(text, plain.MAYBE_VALUE) & ~_fits(text, plain.VALUE)
    if column.kind == "number" and not column.notation.units[0]:
        is_doubtful = is_doubtful | _fits(text, plain.number(".,", plain.CURRENCY, plain.CURRENCY))
    return np.where(found == np.inf, np.where(is_doubtful, np.inf, np.nan), found)
