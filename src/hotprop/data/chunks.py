"""Some rows of a table, split into cells: what every frame, array and file becomes."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from hotprop.data.cells import Cells, Rows, joined
from hotprop.data.names import Name
from hotprop.grammar import Locale

NO_LOCALE = Locale()


def row_of_x(row: int) -> str:
    return f"Row {row} (counting from 0)"


class Chunk(NamedTuple):
    rows: int
    width: int
    names: Sequence[Name] | None  # None for an array
    # By position. It gives the same object each time, if that is costly to read.
    cells: Callable[[int], Cells]
    place: Callable[[int], str] = row_of_x  # where a row stands, to begin a message: "a.csv, line 7"
    matrix: Any = None  # the whole table, when it is one numeric array or CSR matrix
    dtype: np.dtype[Any] | None = None  # of an array
    # The rest is for files.
    is_file: bool = False
    locale: Locale = NO_LOCALE  # what the user's options say or, as in JSON, the format itself
    separator: str | None = None

    @property
    def is_sparse(self) -> bool:
        return self.matrix is not None and not isinstance(self.matrix, np.ndarray)

    def take(self, rows: Rows) -> Chunk:
        """Those rows, which keep their places."""
        numbers = np.arange(self.rows)[rows]
        place = self.place
        return self._replace(
            rows=len(numbers),
            cells=remembered(lambda at: self.cells(at).take(rows)),
            place=lambda row: place(int(numbers[row])),
            matrix=None if self.matrix is None else self.matrix[rows],
        )

    def select(self, positions: Sequence[int]) -> Chunk:
        """Those columns."""
        return self._replace(
            width=len(positions),
            names=self.names and [self.names[at] for at in positions],
            cells=lambda at: self.cells(positions[at]),
            matrix=None if self.matrix is None else self.matrix[:, positions],
        )


def concatenate(chunks: Sequence[Chunk]) -> Chunk:
    """The rows of chunks that have the same columns."""
    if len(chunks) == 1:
        return chunks[0]
    starts = np.cumsum([0, *(chunk.rows for chunk in chunks)])
    places = [chunk.place for chunk in chunks]

    def place(row: int) -> str:
        number = int(starts.searchsorted(row, side="right")) - 1
        return places[number](row - int(starts[number]))

    return chunks[0]._replace(
        rows=int(starts[-1]),
        cells=remembered(lambda at: joined([chunk.cells(at) for chunk in chunks])),
        place=place,
        matrix=None,
        locale=reduce(Locale.shared_with, (chunk.locale for chunk in chunks)),
    )


def remembered(cells: Callable[[int], Cells]) -> Callable[[int], Cells]:
    """As `functools.cache`, which takes too long to set up for the prediction of one row."""
    known: dict[int, Cells] = {}

    def cached(at: int) -> Cells:
        if at not in known:
            known[at] = cells(at)
        return known[at]

    return cached
