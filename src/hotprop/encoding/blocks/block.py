"""What every block does, and the tests for unfamiliar rows and changed columns that blocks share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from hotprop.encoding.schema import Schema
from hotprop.encoding.statistics import Statistics
from hotprop.encoding.values import Values
from hotprop.formulas import Array, Floats, Value
from hotprop.formulas.embedding import Lookup

FALSE_ALARM_SHARE = 0.006  # of ordinary rows, for each cause of a flag: range, missing cells and new levels
MIN_TELLING_ROWS = 3  # fewer say nothing of a column as a whole
MIN_SURPRISE = 14  # −log of the chance that ordinary rows would look so changed
MISSING_OBJECTS = ("None", "nan", "<NA>", "NaT")  # as they reach an ONNX graph


class GraphValues(Protocol):
    """An ONNX graph's counterpart of `Values`."""

    def take(self, columns: Sequence[int]) -> Value: ...

    def codes(self, at: int, table: Mapping[str, int]) -> Value:
        """Each cell's entry in the table, or 0."""


class Block(ABC):
    """It gives the network `width` plain inputs, and a position in each of its `lookups`."""

    kind: str  # its name in a model file
    columns: Sequence[int]  # the schema's columns that it reads

    @property
    @abstractmethod
    def width(self) -> int: ...

    @property
    @abstractmethod
    def lookups(self) -> list[Lookup]: ...

    @abstractmethod
    def origins(self) -> tuple[list[int], list[int]]:
        """The schema's column behind each plain input, and behind each look-up."""

    @abstractmethod
    def transform(self, values: Values, inputs: Floats, positions: Floats) -> None:
        """Fill in the block's own columns, which start as zeros."""

    @abstractmethod
    def graph(self, values: GraphValues) -> tuple[list[Value], list[Value]]:
        """The same columns, in an ONNX graph."""

    @abstractmethod
    def unfamiliar(self, values: Values) -> Array:
        """Which rows hold something unlike anything in training."""

    @abstractmethod
    def changes(self, values: Values, rows: Array) -> list[str]:
        """A sentence for each column that is unlike training's as a whole, to judge by these rows."""

    @abstractmethod
    def notes(self, statistics: Statistics) -> dict[int, str]:
        """Each column's line of the summary."""

    @abstractmethod
    def check(self, schema: Schema) -> None:
        """Raise a ValueError if a loaded block can't be right."""


def allowed_false_alarms(rows: int) -> float:
    """How many training rows may be such that they would be flagged, had they been left out of training."""
    return max(FALSE_ALARM_SHARE * rows, 2)


def are_most(counts: Array, totals: Array | int, usual: Floats | float) -> Array:
    """Whether counts fill over half of what their `usual` shares leave, and by no chance."""
    is_high = counts > totals * (1 + usual) / 2
    if not is_high.any():
        return np.asarray(is_high)
    share = np.clip(counts / np.maximum(totals, 1), 1e-9, 1 - 1e-9)
    usual = np.clip(usual, 1e-3, 1 - 1e-3)
    divergence = share * np.log(share / usual) + (1 - share) * np.log((1 - share) / (1 - usual))
    return np.asarray(is_high & (totals * divergence > MIN_SURPRISE))


def gone_empty(name: object) -> str:
    return f"Column {name!r} is empty in most or all of these rows, unlike in training."


def rescaled(name: object, is_larger: bool) -> str:
    return (
        f"Column {name!r} is far {'larger' if is_larger else 'smaller'} in most of these rows than in "
        "training. Has its unit or scale changed?"
    )
