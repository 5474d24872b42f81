"""An encoded row as one record of a shard: a fixed number of 32-bit words."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hotprop.encoding.bags import dense_part, with_bag
from hotprop.engines.contract import Examples, Inputs
from hotprop.formulas import Array, Floats


@dataclass(frozen=True)
class RecordLayout:
    """Dense inputs, the bag's columns and their numbers, the truth, and any of weight, group and time.

    A regression's truth, a group and a time take 64 bits each.
    """

    dense: int
    bag_size: int
    bag_entries: int  # a row that has more keeps its heaviest
    targets: int
    is_regression: bool
    has_weights: bool
    has_groups: bool
    has_times: bool

    @property
    def width(self) -> int:
        return sum(self._widths)

    def join(
        self, inputs: Inputs, y_true: Array, weights: Floats | None, groups: Array | None, times: Array | None
    ) -> Floats:
        rows = len(y_true)
        columns = [
            dense_part(inputs, self.dense),
            *(self._padded(inputs[:, self.dense :]) if self.bag_size else ()),
        ]
        truth = np.float64 if self.is_regression else np.float32
        for part, dtype in ((y_true, truth), (weights, np.float32), (groups, np.int64), (times, np.float64)):
            if part is not None:
                columns.append(np.ascontiguousarray(part, dtype).view(np.float32).reshape(rows, -1))
        return np.concatenate(columns, axis=1, out=np.empty((rows, self.width), np.float32))

    def split(self, records: Floats) -> tuple[Examples, Array | None, Array | None]:
        """The examples, with the truth in place of their targets, then the groups and the times."""
        dense, columns, numbers, *rest = np.split(records, np.cumsum(self._widths)[:-1], axis=1)
        y_true, weights, groups, times = map(np.ascontiguousarray, rest)
        inputs = with_bag(dense, [self._compressed(columns, numbers)] if self.bag_size else [])
        y_true = y_true.view(np.float64) if self.is_regression else y_true
        return (
            Examples(inputs, y_true, weights.ravel() if self.has_weights else None),
            groups.ravel().view(np.int64) if self.has_groups else None,
            times.ravel().view(np.float64) if self.has_times else None,
        )

    def _padded(self, bag: Any) -> tuple[Floats, Floats]:
        counts = np.diff(bag.indptr)
        for row in np.flatnonzero(counts > self.bag_entries):
            own = bag.data[bag.indptr[row] : bag.indptr[row + 1]]
            own[np.argsort(own, kind="stable")[: -self.bag_entries]] = 0
        bag.eliminate_zeros()
        is_filled = np.arange(self.bag_entries) < counts[:, np.newaxis]
        columns, numbers = np.zeros((2, *is_filled.shape), np.float32)
        columns[is_filled], numbers[is_filled] = bag.indices, bag.data
        return columns, numbers

    def _compressed(self, columns: Floats, numbers: Floats) -> Any:
        from scipy import sparse

        is_filled = numbers != 0
        starts = np.append(0, np.cumsum(is_filled.sum(axis=1))).astype(np.int32)
        parts = numbers[is_filled], columns[is_filled].astype(np.int32), starts
        return sparse.csr_array(parts, (len(numbers), self.bag_size))

    @property
    def _widths(self) -> list[int]:
        truth = self.targets * (1 + self.is_regression)
        bag = [self.bag_entries] * 2
        return [self.dense, *bag, truth, self.has_weights, 2 * self.has_groups, 2 * self.has_times]
