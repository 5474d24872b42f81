"""Table files as typed Polars frames, for users. Training and prediction don't pass through here."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from hotprop.data.cells import as_text
from hotprop.data.chunks import Chunk
from hotprop.data.files import ReadOptions, TableFiles, writing_table
from hotprop.data.files.limits import within_limit
from hotprop.data.names import Name, find_columns
from hotprop.data.threads import map_ahead
from hotprop.encoding.schema import Column, Schema
from hotprop.encoding.survey import Survey
from hotprop.encoding.values import Values
from hotprop.extras import require_library
from hotprop.files import PathLike
from hotprop.grammar import MISSING_WORDS, tidy
from hotprop.grammar.dates import MICROSECONDS_A_DAY

if TYPE_CHECKING:
    import polars as pl

__all__ = ["Table", "writing_table"]


class Table:
    """A column is Float64, Boolean or Datetime in UTC if it holds nothing else, and otherwise String.

    Columns named in `verbatim` are strings as the file spells them, and only their blank cells are null.
    """

    def __init__(self, path: PathLike, options: ReadOptions | None = None, **reading: Any) -> None:
        require_library("polars", "polars", "Reading a table into a frame")
        self._files = TableFiles(path, options, **reading)
        self.names = self._files.names

    def read(self, verbatim: Iterable[Name] = ()) -> pl.DataFrame:
        import polars as pl

        survey = Survey()
        chunks = []
        for chunk in within_limit(self._files):  # surveyed while the next ones are being split
            survey.add(chunk)
            chunks.append(chunk)
        return pl.concat(list(self._frames(chunks, survey, verbatim)))

    def batches(self, verbatim: Iterable[Name] = ()) -> Iterator[pl.DataFrame]:
        """The table in order, a few million cells at a time. It is read through once first, to type it."""
        return self._frames(self._files, Survey(self._files), verbatim)

    def place(self, row: int) -> str:
        """Where the row with this index stands in the file, such as "line 12"."""
        for chunk in self._files:
            if row < chunk.rows:
                return chunk.place(row).rpartition(", ")[2]
            row -= chunk.rows
        raise IndexError(f"{self._files} has too few rows.")

    def _frames(
        self, chunks: Iterable[Chunk], survey: Survey, verbatim: Iterable[Name]
    ) -> Iterator[pl.DataFrame]:
        import polars as pl

        kept = find_columns(verbatim, self.names)
        columns = [
            survey.column(at, "category" if at in kept else survey.spelt_kind(at))
            for at in range(len(self.names))
        ]
        schema = Schema(tuple(map(_if_lossless, columns)))

        def frame(chunk: Chunk) -> pl.DataFrame:
            values = Values(schema, chunk)
            return pl.DataFrame({name: _series(values, at, at in kept) for at, name in enumerate(self.names)})

        return map_ahead(frame, chunks)


def _if_lossless(column: Column) -> Column:
    is_typed = column.kind in ("number", "boolean", "date") and not column.notation.has_words
    return column if is_typed and len(column.notation.units) == 1 else Column(column.name, "category")


def _series(values: Values, at: int, is_verbatim: bool) -> pl.Series:
    import polars as pl

    kind = values.schema.columns[at].kind
    if kind == "category":
        text = as_text(values.cells(at))
        missing = {""} if is_verbatim else MISSING_WORDS
        spellings = [None if cell in missing else cell for cell in map(tidy, text.spellings)]
        return pl.Series(spellings, dtype=pl.String).gather(text.codes)
    numbers = values.quantity(at).values.astype(float, copy=False)
    if (is_infinite := np.isinf(numbers)).any():
        raise values.infinite(at, int(is_infinite.argmax()))
    if kind == "date":
        microseconds = pl.Series(np.rint(numbers * MICROSECONDS_A_DAY), nan_to_null=True)
        return microseconds.cast(pl.Int64).cast(pl.Datetime("us"))
    return pl.Series(numbers, nan_to_null=True).cast(pl.Boolean if kind == "boolean" else pl.Float64)
