"""A learned encoding in front of the first layer: look-up tables, and a scale for each plain input.

For a number, the table is the piecewise-linear embedding of Gorishniy and others (2022).
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hotprop.errors import SettingError
from hotprop.formulas import Array, Floats, Value
from hotprop.formulas.interpolation import between, split
from hotprop.formulas.scaling import relaxed

TABLE_WIDTH = 4  # one vector on the narrowest CPU


@dataclass(frozen=True)
class Lookup:
    """An input column that holds a position, from 0 to `size - 1`, in a learned table of `size` rows.

    A category's position is a whole number. A number's position (`ordered`) may lie between two rows.
    """

    size: int
    ordered: bool
    width: int = TABLE_WIDTH

    def __post_init__(self) -> None:
        if self.size < 2 or self.width < 1 or self.width % TABLE_WIDTH:
            raise SettingError(
                f"A look-up needs 2 rows or more, and a width that {TABLE_WIDTH} divides: {self}."
            )


@dataclass(frozen=True)
class Selection:
    """Which of X's first `among` columns an embedding reads, in its own order."""

    among: int
    columns: tuple[int, ...]
    is_relaxed: bool = False  # whether they pass through `relaxed`

    def __post_init__(self) -> None:
        if not all(0 <= column < self.among for column in self.columns):
            raise SettingError(f"A selected column is not among the first {self.among}.")

    @property
    def changes_nothing(self) -> bool:
        return not self.is_relaxed and self.columns == tuple(range(len(self.columns)))


@dataclass(frozen=True)
class Bag:
    """X's last `size` columns, which are mostly zeros. Each has a learned row of `width` numbers.

    An example gets the sum of the rows, each times its entry. A step of training updates only the rows that
    its batch has entries for. With a width of 0, those columns are ignored.
    """

    size: int = 0
    width: int = 0

    def __post_init__(self) -> None:
        if min(self.size, self.width) < 0 or (self.width and not self.size):
            raise SettingError(f"A bag's size and width can't be negative, and a width needs a size: {self}.")


class Tables(NamedTuple):
    """An entry a table. Tables are TABLE_WIDTH wide and stacked in one array; a wide look-up has several."""

    column: Array
    start: Array
    size: Array
    ordered: Array


@dataclass(frozen=True)
class Embedding:
    """X has `values` plain columns, then a column for each look-up.

    With a `selection`, those are only the columns that it names. Any `bag` comes last. The first layer gets
    the rows that were looked up, then the plain columns times their scales, and then the bag's sum.
    """

    values: int
    lookups: tuple[Lookup, ...] = ()
    selection: Selection | None = None
    bag: Bag = Bag()

    def __post_init__(self) -> None:
        if self.selection and len(self.selection.columns) != self.values + len(self.lookups):
            raise SettingError("A selection must name a column for each plain input and each look-up.")
        if self.selection and self.selection.is_relaxed and self.lookups:
            raise SettingError("A position in a look-up table can't be relaxed.")

    @cached_property
    def dense(self) -> int:
        """How many of X's columns stand before the bag."""
        return self.selection.among if self.selection else self.values + len(self.lookups)

    @property
    def inputs(self) -> int:
        return self.dense + self.bag.size

    @cached_property
    def looked_up(self) -> int:
        return sum(lookup.width for lookup in self.lookups)

    @property
    def outputs(self) -> int:
        return self.looked_up + self.values + self.bag.width

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Its parameter arrays."""
        shapes = {"scales": (self.values,), "tables": (int(self.tables.size.sum()), TABLE_WIDTH)}
        return shapes | ({"bag": (self.bag.size, self.bag.width)} if self.bag.width else {})

    def selected(self, X: Value) -> Value:
        """The plain columns and the positions, from the columns before the bag."""
        if not self.selection:
            return X
        chosen = np.take(X, np.array(self.selection.columns, np.intp), axis=1)
        return relaxed(chosen) if self.selection.is_relaxed else chosen

    @cached_property
    def tables(self) -> Tables:
        entries = [
            (column, lookup.size, lookup.ordered)
            for column, lookup in enumerate(self.lookups, start=self.values)
            for _ in range(lookup.width // TABLE_WIDTH)
        ]
        column, size, ordered = np.array(entries, dtype=np.int64).reshape(-1, 3).T
        return Tables(column, np.cumsum(size) - size, size, ordered)

    def table_rows(self, learned: Floats) -> Floats:
        """An ordered table learns the rises between its rows, so that neighbouring values learn together."""
        rows = learned.copy()
        for span in self._ordered_spans():
            heights = np.cumsum(learned[span], axis=0)
            rows[span] = heights - heights.mean(axis=0)
        return rows

    def forward(self, inputs: Value, named: Mapping[str, Floats]) -> Floats:
        """`inputs` may be sparse, and `named` holds the parameter arrays."""
        X = self._dense_part(inputs)
        rows = self.table_rows(named["tables"])
        below, beyond = self._places(X)
        found = between(rows[below], rows[below + 1], beyond)
        summed = [inputs[:, self.dense :] @ named["bag"]] if self.bag.width else []
        return np.hstack(
            [found.reshape(len(X), self.looked_up), X[:, : self.values] * named["scales"], *summed]
        )

    def backward(self, inputs: Value, gradient: Floats) -> dict[str, Floats]:
        """From the gradient at the outputs to that of each parameter array."""
        X = self._dense_part(inputs)
        below, beyond = self._places(X)
        at_found = gradient[:, : self.looked_up].reshape(*below.shape, TABLE_WIDTH)
        at_rows = np.zeros((self.tables.size.sum(), TABLE_WIDTH), gradient.dtype)
        np.add.at(at_rows, below, (1 - beyond) * at_found)
        np.add.at(at_rows, below + 1, beyond * at_found)
        for span in self._ordered_spans():
            centred = at_rows[span] - at_rows[span].mean(axis=0)
            at_rows[span] = np.cumsum(centred[::-1], axis=0)[::-1]
            at_rows[span.start] = 0  # centring cancels the first rise; Adam would magnify the rounding left
        at_plain, at_sum = np.split(gradient[:, self.looked_up :], [self.values], axis=1)
        gradients = {"scales": (X[:, : self.values] * at_plain).sum(axis=0), "tables": at_rows}
        return gradients | ({"bag": inputs[:, self.dense :].T @ at_sum} if self.bag.width else {})

    def _dense_part(self, inputs: Value) -> Floats:
        X = inputs[:, : self.dense]
        return np.asarray(self.selected(X if isinstance(X, np.ndarray) else X.toarray()))

    def _places(self, X: Floats) -> tuple[Array, Floats]:
        """For each example and table: the row at or below its position, and how far beyond that it lies."""
        column, start, size, _ = self.tables
        below, beyond = split(X[:, column], size)
        return start + below, beyond[:, :, np.newaxis]

    def _ordered_spans(self) -> list[slice]:
        return [
            slice(start, start + size)
            for _, start, size, ordered in zip(*self.tables, strict=True)
            if ordered
        ]
