"""What the target is on average at each level of a large category, and at each pair of levels.

A learned vector for each of thousands of levels soon memorises its few rows. A mean does not, so long as no
row's own target is part of it. `ensemble.member_inputs` sees to that in training.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from hotprop.errors import require
from hotprop.formulas import Array, Floats, Value

CODES = 1 << 16  # more than a category has levels
PRIOR_ROWS = 4  # a mean is shrunk as if it had this many more rows at the overall mean


class LevelTable(NamedTuple):
    """The levels of one input, or the pairs of levels of two. None of them has only one row."""

    first: int  # the inputs that hold the codes; they are the same for one category
    second: int
    keys: list[int]  # rising

    def keys_of(self, inputs: Value) -> Value:
        return pair_keys(inputs[:, self.first : self.first + 1], inputs[:, self.second : self.second + 1])


def pair_keys(first: Value, second: Value) -> Value:
    return first.astype(np.int64) * CODES + second.astype(np.int64)


@dataclass(frozen=True, eq=False)
class TargetStatistics:
    """`features` has a row for an unknown level, and then one for each key of each table.

    A row holds the number of rows, and the mean of each of a few outputs, as a network should read them.
    """

    tables: list[LevelTable]
    outputs: list[int]
    features: Floats

    @property
    def width(self) -> int:
        """How many inputs it adds."""
        return len(self.tables) * (1 + len(self.outputs))

    @property
    def size(self) -> int:
        return 1 + sum(len(table.keys) for table in self.tables)

    def origins(self) -> list[int]:
        """The input behind each that it adds. For a pair, that is the first."""
        return [table.first for table in self.tables for _ in range(1 + len(self.outputs))]

    def places(self, inputs: Floats) -> Array:
        """For each row and table, its row of `features`."""
        firsts, seconds, numbers, known = self._lookup
        keys = pair_keys(inputs.take(firsts, axis=1), inputs.take(seconds, axis=1)) + numbers
        places = known.searchsorted(keys, side="right") - 1
        return np.asarray(places * (known.take(places) == keys))

    def transform(self, inputs: Floats) -> Floats:
        return self.rows.take(self.places(inputs), axis=0).reshape(len(inputs), self.width)

    @cached_property
    def rows(self) -> Floats:
        return self.features.astype(np.float32).reshape(self.size, -1)

    def with_features(self, features: Floats) -> Self:
        return replace(self, features=features.ravel())

    def check(self, inputs: int) -> None:
        require(self.tables, "the target statistics have no table")
        for first, second, keys in self.tables:
            require(min(first, second) >= 0 and max(first, second) < inputs, "an index is out of range")
            require(all(0 <= key < CODES**2 for key in keys) and keys == sorted(keys), "a key is impossible")
        require(
            self.features.size == self.size * (1 + len(self.outputs)) and np.isfinite(self.features).all(),
            "the target statistics are impossible",
        )

    @cached_property
    def _lookup(self) -> tuple[Array, Array, Array, Array]:
        """All the tables as one, with each one's number in the keys' high bits."""
        firsts, seconds, keys = zip(*self.tables, strict=True)
        numbers = np.arange(len(keys)) * CODES**2
        known = [np.array(each, np.int64) + number for each, number in zip(keys, numbers, strict=True)]
        return np.array(firsts), np.array(seconds), numbers, np.concatenate([[-1], *known])
