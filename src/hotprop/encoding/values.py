"""A chunk's cells, read as the schema says: what blocks are fitted on and what they transform."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hotprop.data.cells import Cells, Rows, Text, Typed, as_text
from hotprop.data.chunks import Chunk
from hotprop.encoding import parsing
from hotprop.encoding.schema import CLOCK, Column, Schema
from hotprop.encoding.survey import Survey, check_size
from hotprop.errors import DataError
from hotprop.formulas import Array, Floats
from hotprop.grammar import Locale, Meaning, tidy
from hotprop.grammar.dates import EPOCH_DAYS, MICROSECONDS_A_DAY, SECONDS_A_DAY
from hotprop.grammar.numbers import is_currency

CACHED_CELLS = 1 << 15  # a piece's temporaries stay in the processor's cache
GATHERED_CELLS = 1 << 21  # separate columns are gathered in larger pieces, as each costs a Python call
# A spreadsheet counts dates in days. Only 1927 to 2118 are believed, so that a year can't pass for one.
SERIALS = (10_000, 80_000)
SERIAL_OF_1970 = 25_569
_EPOCH = np.datetime64(0, "us")
_MICROSECOND = np.timedelta64(1, "us")


class Quantity(NamedTuple):
    """Numbers as they are, booleans as 0 and 1, dates as days since 1970 in UTC, and times as seconds."""

    values: Array  # NaN where a cell is missing or a word
    words: Text | None = None  # the cells that are no such value, and unusual units; "" elsewhere
    is_zoned: bool = False


class Values:
    def __init__(self, schema: Schema, chunk: Chunk, locale: Callable[[int], Locale] | None = None) -> None:
        """`locale` says how a column's ambiguous cells are read. By default, as in training."""
        self.schema = schema
        self.chunk = chunk
        self.rows = chunk.rows
        self._positions = schema.positions_in(chunk)
        self._locale = locale or (lambda at: schema.columns[at].notation.locale)
        self._quantities: dict[int, Quantity] = {}
        if chunk.is_file:
            parsing.read_in_threads(chunk, (self._positions[at] for at in schema.used))

    def cells(self, at: int) -> Cells:
        return self.chunk.cells(self._positions[at])

    def quantity(self, at: int) -> Quantity:
        if at not in self._quantities:
            column = self.schema.columns[at]
            self._quantities[at] = found = read_quantity(self.cells(at), column, lambda: self._locale(at))
            if found.words and not column.notation.has_words:
                self._refuse_words(column, found)
        return self._quantities[at]

    def levels(self, at: int) -> Text:
        """A category's cells, or the words among a quantity's."""
        if self.schema.columns[at].kind in ("category", "text"):
            return as_text(self.cells(at))
        return self.quantity(at).words or Text([""], np.zeros(self.rows, np.intp))

    def take(self, columns: Sequence[int], rows: Rows) -> Floats:
        """A fresh float64 copy of some quantities, with a row for each of `rows`."""
        matrix = self.chunk.matrix
        if matrix is None or self.schema.has_dates:
            return np.array([self._numbers(at)[rows] for at in columns], np.float64).T
        piece = matrix[rows]
        if len(columns) < self.chunk.width or not isinstance(self._positions, range):
            piece = piece[:, [self._positions[at] for at in columns]]
        return np.array(piece.toarray() if self.chunk.is_sparse else piece, np.float64)

    def pieces(self, columns: Sequence[int]) -> Iterator[tuple[slice, Floats]]:
        """All rows of some quantities, in order. Raises at an infinite cell."""
        step = max(1, CACHED_CELLS // len(columns))
        is_in_place = isinstance(self.chunk.matrix, np.ndarray) and len(columns) == self.chunk.width
        gathered = step if is_in_place else step * (GATHERED_CELLS // CACHED_CELLS)
        for first in range(0, self.rows, gathered):
            taken = self.take(columns, slice(first, first + gathered))
            if np.count_nonzero(np.isinf(taken)):
                row, at = np.argwhere(np.isinf(taken))[0].tolist()
                raise self.infinite(columns[at], first + row)
            for start in range(0, len(taken), step):
                piece = taken[start : start + step]
                yield slice(first + start, first + start + len(piece)), piece

    def place(self, row: int) -> str:
        """For the middle of a sentence."""
        place = self.chunk.place(row)
        return place if self.chunk.is_file else place.lower()

    def infinite(self, at: int, row: int) -> DataError:
        return DataError(
            f"Column {self.schema.columns[at].name!r} has inf in {self.place(row)}. "
            "Replace it with a number, or leave it missing."
        )

    def _numbers(self, at: int) -> Array:
        """A quantity's values. Floats need no reading, which shows in the time for one row."""
        cells = self.chunk.cells(self._positions[at])
        if (
            type(cells) is Typed
            and cells.values.dtype.kind == "f"
            and self.schema.columns[at].kind == "number"
        ):
            return cells.values
        return self.quantity(at).values

    def _refuse_words(self, column: Column, found: Quantity) -> None:
        assert found.words
        is_word = found.words.is_filled() & np.isnan(found.values)
        if is_word.any():
            row = int(is_word.argmax())
            cell = found.words.spellings[found.words.codes[row]]
            raise DataError(
                f"{self.chunk.place(row)}: column {column.name!r} held {column.kind}s in training, but "
                f"{cell[:80]!r} is not one. Correct the cell, or leave it empty."
            )


def read_new(schema: Schema, chunks: Iterable[Chunk]) -> Iterator[Values]:
    """Rows that may be written unlike training's. `chunks` is read again if a cell is ambiguous."""
    survey: list[Survey] = []

    def locale(at: int) -> Locale:
        surveyed = [each for each in schema.used if schema.columns[each].kind in ("number", "date")]
        if not survey:
            placed = ((chunk, schema.positions_in(chunk)) for chunk in chunks)
            survey.append(
                Survey(chunk.select([places[each] for each in surveyed]) for chunk, places in placed)
            )
        return survey[0].locale_after(at, schema, surveyed)

    for chunk in chunks:
        check_size(chunk, fewest_rows=0)
        yield Values(schema, chunk, locale)


def read_quantity(cells: Cells, column: Column, locale: Callable[[], Locale]) -> Quantity:
    if isinstance(cells, Typed):
        return _from_typed(cells, column)
    cast = parsing.cast(cells)
    if cast and (cast.ambiguous_row is None or locale().decimal == cast.decimal):
        found = _from_typed(cast.cells, column)
        if not found.words:
            return found
    return _from_text(cells, column, locale)


def _from_typed(cells: Typed, column: Column) -> Quantity:
    values = cells.values if cells.missing is None else np.where(cells.missing, np.nan, cells.values)
    is_dated = values.dtype.kind == "M"
    if not is_dated and column.kind in ("number", "boolean"):
        return Quantity(values)
    if is_dated:
        values = (values.astype("datetime64[us]", copy=False) - _EPOCH) / _MICROSECOND
        if column.kind == "date":
            return Quantity(values / MICROSECONDS_A_DAY, None, cells.is_zoned)
    read = _converted(values.astype(float), "date" if is_dated else "number", column)
    is_word = np.isnan(read) & ~np.isnan(values)
    return Quantity(read, as_text(Typed(cells.values, ~is_word)) if is_word.any() else None, cells.is_zoned)


def _from_text(text: Text, column: Column, locale: Callable[[], Locale]) -> Quantity:
    meanings = parsing.meanings(text)
    units = column.notation.units
    values = [meaning.first if meaning.first == meaning.first else meaning.second for meaning in meanings]
    is_own = _is_own_kind(column)
    ambiguous = [
        at
        for at, each in enumerate(meanings)
        if each.kind == column.kind and abs(each.first - each.second) > 0
    ]
    if ambiguous and (locale().day_first if column.kind == "date" else locale().decimal == ","):
        for at in ambiguous:
            values[at] = meanings[at].second
    read = np.array(values)
    words = [""] * len(values)
    if column.kind == "date":
        read /= MICROSECONDS_A_DAY
    others: dict[str, list[int]] = {}
    for at, meaning in enumerate(meanings):
        if not is_own(meaning):
            others.setdefault("word" if meaning.unit else meaning.kind, []).append(at)
        elif meaning.unit and meaning.unit in units[1:]:
            words[at] = meaning.unit
    for kind, places in others.items():
        read[places] = _converted(np.array([values[at] for at in places]), kind, column)
        for at in np.array(places)[np.isnan(read[places])].tolist():
            words[at] = tidy(text.spellings[at])
    is_zoned = any(meaning.is_zoned for meaning in meanings)
    return Quantity(read.take(text.codes), Text(words, text.codes) if any(words) else None, is_zoned)


def _is_own_kind(column: Column) -> Callable[[Meaning], bool]:
    units = column.notation.units
    kinds = {"missing", *(("number", "boolean") if column.kind in ("number", "boolean") else [column.kind])}
    kinds |= {"time"} if CLOCK in units else set()

    def is_own(meaning: Meaning) -> bool:
        if not meaning.unit or meaning.unit in units:
            return meaning.kind in kinds
        # A spreadsheet adds a currency sign to numbers that training saw bare.
        return meaning.kind in kinds and not units[0] and is_currency(meaning.unit)

    return is_own


def _converted(values: Floats, kind: str, column: Column) -> Floats:
    """Values of one kind as the column's own, where spreadsheets write one for the other. Otherwise NaN."""
    if kind == "date" and column.kind == "time":
        days, rest = np.divmod(values, MICROSECONDS_A_DAY)
        return np.where(np.isin(days, list(EPOCH_DAYS)), rest / 1e6, np.nan)
    if kind == "number" and column.kind == "date":
        is_serial = (values >= SERIALS[0]) & (values <= SERIALS[1])
        serials = np.round((values - SERIAL_OF_1970) * SECONDS_A_DAY) * 1e6
        return np.asarray(np.where(is_serial, serials, parsing.compact_dates(values)) / MICROSECONDS_A_DAY)
    if kind == "number" and column.kind == "time":  # a share of a day
        return np.where((values >= 0) & (values < 1), np.round(values * SECONDS_A_DAY, 3), np.nan)
    return np.full(len(values), np.nan)
