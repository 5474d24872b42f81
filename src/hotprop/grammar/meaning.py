"""What a cell can mean, and what settles it when it can mean two things."""

from dataclasses import dataclass
from math import nan
from typing import Literal, NamedTuple

CellKind = Literal["missing", "number", "boolean", "date", "time", "word"]


class Meaning(NamedTuple):
    """Dates are microseconds since 1970 in UTC, and times are seconds since midnight."""

    kind: CellKind
    first: float = nan  # read with a decimal point, or with the month first; NaN if it can't be
    second: float = nan  # read with a decimal comma, or with the day first
    unit: str = ""  # of a number, such as "kg" or "$"
    is_zoned: bool = False
    has_short_year: bool = False

    @property
    def value(self) -> float:
        """The first reading, or else the second."""
        return self.first if self.first == self.first else self.second


MISSING = Meaning("missing")
WORD = Meaning("word")


@dataclass(frozen=True)
class Locale:
    """How numbers and dates are written. None means that it is not known."""

    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None

    def shared_with(self, other: Locale) -> Locale:
        """What both say."""
        decimal = self.decimal if self.decimal == other.decimal else None
        return Locale(decimal, self.day_first if self.day_first == other.day_first else None)

    def otherwise(self, other: Locale) -> Locale:
        """This locale, completed by `other`."""
        day_first = other.day_first if self.day_first is None else self.day_first
        return Locale(self.decimal or other.decimal, day_first)
