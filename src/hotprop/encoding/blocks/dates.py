"""Dates and times of day: numbers, with further features for the cycles that they lie in."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from hotprop.encoding.blocks.numbers import NumberBlock
from hotprop.encoding.schema import Column
from hotprop.encoding.statistics import LARGEST, Statistics
from hotprop.encoding.values import Values
from hotprop.formulas import Array, Floats, Value
from hotprop.grammar.dates import SECONDS_A_DAY

DAYS_A_YEAR = 365.2425
PERIODS = {"time of day": 1, "weekday": 7, "time of year": DAYS_A_YEAR}  # in days
MIN_PERIODS = 1.25  # a calendar part that hardly repeats only restates the day count
MIN_VARIATION = 0.005  # leap years alone move a date's place in the year by half of this


def _fraction(x: Value) -> Value:
    return x - np.floor(x)


def _any_size(ordered: Floats) -> tuple[Floats, Floats]:
    """A date's size depends on where the calendar starts, so it can't show a change of scale."""
    return np.zeros(len(ordered)), np.full(len(ordered), LARGEST)


@dataclass(frozen=True, eq=False)
class DateBlock(NumberBlock):
    """Days since 1970 in UTC, and the calendar parts that repeat and vary in training."""

    KINDS: ClassVar[tuple[str, ...]] = ("date",)
    PARTS: ClassVar[dict[str, Callable[[Value], Value]]] = {
        "time of day": _fraction,
        "weekday": lambda days: np.floor(days + 3) - 7 * np.floor((days + 3) / 7),
        "time of year": lambda days: _fraction(days / DAYS_A_YEAR),
    }
    DRIFTS: ClassVar[bool] = True

    kind: str = "date"

    _usual_sizes = staticmethod(_any_size)

    def unfamiliar(self, values: Values) -> Array:
        flagged = super().unfamiliar(values)
        for at in self._rezoned(values):
            flagged |= ~np.isnan(values.quantity(at).values)
        return flagged

    def changes(self, values: Values, rows: Array) -> list[str]:
        found = list(dict.fromkeys(super().changes(values, rows)))
        for at in self._rezoned(values):
            column = values.schema.columns[at]
            then, now = ("a", "none") if column.notation.is_zoned else ("no", "one")
            found.append(
                f"Column {column.name!r} had {then} time zone in training, and has {now} here. Times with "
                "no zone are taken as UTC, so its hours may be shifted. Write it as in training."
            )
        return found

    def _rezoned(self, values: Values) -> list[int]:
        """The columns that have gained or lost a time zone."""
        trained = {at: values.schema.columns[at].notation.is_zoned for at in self.columns}
        return [
            at
            for at, was_zoned in trained.items()
            if was_zoned == (not values.quantity(at).is_zoned)
            and not np.isnan(values.quantity(at).values).all()
        ]

    @classmethod
    def _parts_of(cls, statistics: Statistics, at: int) -> list[str]:
        (days,) = statistics.sample([at])
        days = np.append(days[~np.isnan(days)], statistics.low[at])
        span = statistics.high[at] - statistics.low[at]
        return [
            name
            for name, part in cls.PARTS.items()
            if span > MIN_PERIODS * PERIODS[name] and np.ptp(part(days)) > MIN_VARIATION
        ]

    @staticmethod
    def _shown(column: Column, value: float) -> str:
        moment = np.datetime64(round(value * SECONDS_A_DAY), "s")
        return str(moment).removesuffix("T00:00:00").replace("T", " ")


@dataclass(frozen=True, eq=False)
class TimeBlock(DateBlock):
    """Seconds since midnight, and the time since noon, in which 23:59 lies next to 00:01."""

    KINDS: ClassVar[tuple[str, ...]] = ("time",)
    PARTS: ClassVar[dict[str, Callable[[Value], Value]]] = {
        "time since noon": lambda seconds: _fraction(seconds / SECONDS_A_DAY + 0.5)
    }
    DRIFTS: ClassVar[bool] = False

    kind: str = "time"

    @classmethod
    def _parts_of(cls, statistics: Statistics, at: int) -> list[str]:
        wraps = statistics.low[at] < SECONDS_A_DAY / 2 < statistics.high[at] <= SECONDS_A_DAY
        return list(cls.PARTS) if wraps else []

    @staticmethod
    def _shown(column: Column, value: float) -> str:
        minutes, seconds = divmod(round(value), 60)
        return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
