"""What one column's cells look like, counted chunk by chunk, and the kind that this makes it.

Everything here is a count or a small set, so the order of the rows and chunks makes no difference.
"""

import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from hotprop.data.cells import Cells, DecimalText, Declared, Text, Typed
from hotprop.encoding import parsing
from hotprop.encoding.schema import Kind
from hotprop.formulas import Array
from hotprop.grammar import Meaning, is_plain
from hotprop.grammar.dates import EPOCH_DAYS, MICROSECONDS_A_DAY
from hotprop.grammar.numbers import MAX_EXACT, ZERO_PADDED

MIN_VARIED_VALUES = 10  # among fewer distinct numbers, a word such as "3+" is one more level
MAX_FEW_WORDS = 8
STRAY_SHARE = 0.01  # words this rare are slips, however few the distinct numbers
MIN_ROWS_AROUND_STRAY = 20
MIN_UNIT_ROWS = 5
MAX_UNITS = 16
MAX_LONG_CODES = 4096
MAX_VERSIONS = 19
_MAX_COUNTED_UNITS = 10_000
_WHOLE = re.compile(r" *[-+]?[0-9]* *")
_POINTED = re.compile(r" *[-+]?[0-9]*\.[0-9]+ *")


class Example(NamedTuple):
    cell: str
    place: Callable[[], str]


class Tally:
    def __init__(self) -> None:
        self.rows = Counter[str]()  # for each kind of cell
        self.units = Counter[str]()  # rows, for each unit of its numbers
        # Rows that can only be read in the first way, or only in the second, for numbers and for dates.
        self.votes = {"number": [0, 0], "date": [0, 0]}
        self.ambiguous: dict[str, Example] = {}
        self.declared: Declared = None
        self.is_zoned = False
        self.has_short_years = False
        self.has_fractions = False
        self.is_text = False
        self.is_plain = True
        self._padded_rows = 0
        self._compact_date_rows = 0
        self._long_rows = 0
        self._is_varied = False
        # Each of these stops growing once it is past the size that matters.
        self._values: set[float] = set()
        self._words: set[str] = set()
        self._days: set[float] = set()
        self._long_codes: set[int] = set()
        self._pointed = Counter[str]()  # rows, for each spelling with a decimal point

    def add(self, cells: Cells, place: Callable[[int], str]) -> None:
        if isinstance(cells, Typed):
            self._is_varied = True
            self._add_typed(cells)
            return
        self.declared = self.declared or cells.declared
        if cells.declared in ("category", "nested"):
            return
        if not (cast := parsing.cast(cells)):
            self._add_text(cells, place)
            return
        self._add_typed(cast.cells)
        self.is_text |= bool(cast.decimal or cast.was_tidied)
        if (row := cast.ambiguous_row) is not None:
            cell = cells.take(slice(row, row + 1)).spellings[0]
            self._add_ambiguous("number", Example(cell, partial(place, row)))
        elif cast.decimal:
            self.votes["number"][cast.decimal == ","] += len(cast.cells.values)
        for some in (cast.cells.values[:100], cast.cells.values):
            if len(self._values) < MIN_VARIED_VALUES:
                self._values.update(np.unique(some[some == some])[:MIN_VARIED_VALUES].astype(float).tolist())
        if cast.decimal == "." and not isinstance(cells, DecimalText):
            self._add_pointed(cells.take(slice(100)))  # which nearly always shows that there are too many
            self._add_pointed(cells.take(slice(100, None)))

    def kind(self, rows: int) -> Kind:
        """`rows` also counts the plain numbers that were never added."""
        if self.declared in ("category", "nested"):
            return self.declared
        kind, values = self._commonest_value(rows)
        words = rows - self.rows["missing"] - values
        is_varied = self._is_varied or len(self._values) >= MIN_VARIED_VALUES
        if (
            not values
            or self._has_versions()
            or (self._has_codes() and not (is_varied and self.has_fractions))
        ):
            return "category"
        if not words and len(self.kept_units()) == 1:
            return kind
        if is_varied:
            distinct_words = len(self._words) + len(self.units.keys() - self.kept_units())
            return kind if values >= words or distinct_words <= MAX_FEW_WORDS else "category"
        are_strays = 0 < words <= max(1, STRAY_SHARE * rows) and rows >= MIN_ROWS_AROUND_STRAY
        return kind if are_strays and len(self._values) > 1 else "category"

    def has_words(self, rows: int) -> bool:
        return self._commonest_value(rows)[1] + self.rows["missing"] < rows

    def kept_units(self) -> tuple[str, ...]:
        """The commonest first. Bare numbers have the unit ""."""
        if len(self.units) < 2:
            return (*self.units,) or ("",)
        units = sorted(self.units, key=lambda unit: (-self.units[unit], unit))
        fewest = max(MIN_UNIT_ROWS, STRAY_SHARE * self.units.total())
        return (units[0], *(unit for unit in units[1:MAX_UNITS] if not unit or self.units[unit] >= fewest))

    def _has_codes(self) -> bool:
        """Numbers such as 01234, or repeated ones that are too long for a float."""
        return self._padded_rows > 1 or 0 < len(self._long_codes) <= min(MAX_LONG_CODES, self._long_rows / 2)

    def _has_versions(self) -> bool:
        """Whether a few numbers include a pair such as 3.1 and 3.10, which differ only in spelling."""
        if len(self._pointed) > MAX_VERSIONS:
            return False
        repeated = {cell for cell, rows in self._pointed.items() if rows > 1}
        return any(cell + "0" in repeated for cell in repeated if not cell.endswith(("0", ".")))

    def _add_pointed(self, text: Text) -> None:
        if len(self._pointed) <= MAX_VERSIONS:
            for cell, rows in zip(text.spellings, text.counts().tolist(), strict=True):
                if rows and _POINTED.fullmatch(cell):
                    self._pointed[cell.strip()] += rows
                    if len(self._pointed) > MAX_VERSIONS:
                        return

    def _commonest_value(self, rows: int) -> tuple[Kind, int]:
        """The kind of value that most cells hold, and how many do."""
        counts = self.rows
        numbers = rows - counts.total() + sum(self.units[unit] for unit in {"", *self.kept_units()})
        dates, times = counts["date"], counts["time"]
        if len(self._days) == 1 and self._days <= EPOCH_DAYS:
            dates, times = 0, times + dates
        if self._compact_date_rows == numbers:
            numbers, dates = 0, dates + numbers
        choices: list[tuple[Kind, int]] = [
            ("number" if numbers else "boolean", numbers + counts["boolean"]),
            ("date", dates),
            ("time", times),
        ]
        return max(choices, key=lambda choice: choice[1])

    def _add_typed(self, cells: Typed) -> None:
        values = cells.values
        kind = values.dtype.kind
        if cells.missing is not None:
            values = values[~cells.missing]
        elif kind in "fM" and (is_missing := np.isnan(values)).any():
            values = values[~is_missing]
        self.rows["missing"] += len(cells.values) - len(values)
        self.rows[{"b": "boolean", "M": "date"}.get(kind, "number")] += len(values)
        if kind == "b" or not len(values):
            return
        if kind == "M":
            self.is_zoned |= cells.is_zoned
            ends = np.array([values.min(), values.max()]).astype("datetime64[D]").astype(float)
            self._days.update(ends.tolist() if len(self._days) < 2 else ())
            return
        self.units[""] += len(values)
        self._add_numbers(values, None)
        if kind in "iu" and max(int(values.max()), -int(values.min())) >= MAX_EXACT:
            long = values[abs(values.astype(float)) >= MAX_EXACT]
            self._add_long_codes(np.unique(long)[: MAX_LONG_CODES + 1].tolist(), len(long))

    def _add_numbers(self, numbers: Array, counts: Array | None) -> None:
        if numbers.dtype.kind == "f" and not self.has_fractions:
            self.has_fractions = any((np.floor(some) != some).any() for some in (numbers[:16], numbers))
        if parsing.COMPACT_DATES[0] <= float(numbers[0]) <= parsing.COMPACT_DATES[1]:
            are_dates = ~np.isnan(parsing.compact_dates(numbers))
            self._compact_date_rows += int(are_dates.sum() if counts is None else counts @ are_dates)

    def _add_long_codes(self, codes: list[int], rows: int) -> None:
        self._long_rows += rows
        if len(self._long_codes) <= MAX_LONG_CODES:
            self._long_codes.update(codes)

    def _add_text(self, text: Text, place: Callable[[int], str]) -> None:
        self._add_pointed(text)
        numbers = []
        counts = []
        distinct = zip(text.spellings, parsing.meanings(text), text.counts().tolist(), strict=True)
        for code, (cell, meaning, rows) in enumerate(distinct):
            if not rows:
                continue
            self.rows[meaning.kind] += rows
            self.is_plain = self.is_plain and is_plain(cell, meaning)
            self.is_text = self.is_text or not (meaning.kind == "boolean" or _WHOLE.fullmatch(cell))
            if meaning.kind == "word" and len(self._words) <= MAX_FEW_WORDS:
                self._words.add(cell)
            if meaning.kind in ("word", "missing"):
                continue
            value = self._add_value(cell, meaning, rows, partial(_place_of, text, code, place))
            if meaning.kind == "number":
                numbers.append(value)
                counts.append(rows)
        if numbers:
            self._add_numbers(np.array(numbers), np.array(counts))
        if len(self.units) > _MAX_COUNTED_UNITS:
            self.units = Counter(dict(self.units.most_common(_MAX_COUNTED_UNITS // 2)))

    def _add_value(self, cell: str, meaning: Meaning, rows: int, place: Callable[[], str]) -> float:
        kind, first, second = meaning[:3]
        value = meaning.value
        if first != first or second != second:
            self.votes[kind][first != first] += rows
        elif first != second:
            self._add_ambiguous(kind, Example(cell, place))
        if len(self._values) < MIN_VARIED_VALUES:
            self._values.add(value)
        if kind == "number":
            self.units[meaning.unit] += rows
            self._padded_rows += rows if ZERO_PADDED.fullmatch(cell.strip()) else 0
            if abs(value) >= MAX_EXACT and _WHOLE.fullmatch(cell):
                self._add_long_codes([int(cell)], rows)
        self.is_zoned |= meaning.is_zoned
        if kind == "date":
            self.has_short_years |= meaning.has_short_year
            if len(self._days) < 2:
                self._days.add(value // MICROSECONDS_A_DAY)
        return value

    def _add_ambiguous(self, kind: str, example: Example) -> None:
        """One with a comma is kept before one with a point, which has a usual reading."""
        known = self.ambiguous.get(kind)
        if not known or ("," in example.cell and "," not in known.cell):
            self.ambiguous[kind] = example


def _place_of(text: Text, code: int, place: Callable[[int], str]) -> str:
    return place(int((text.codes == code).argmax()))
