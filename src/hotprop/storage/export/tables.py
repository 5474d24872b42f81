"""A table's inputs in the graph, read as its schema says. Each block adds its own part."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import count
from typing import Any

import numpy as np

from hotprop import grammar
from hotprop.encoding.blocks.block import MISSING_OBJECTS
from hotprop.encoding.schema import CLOCK, Column, Schema
from hotprop.encoding.table import TableEncoding
from hotprop.encoding.target_statistics import TargetStatistics
from hotprop.errors import SettingError
from hotprop.formulas import Value
from hotprop.storage.export import text
from hotprop.storage.export.graph import STRING, Builder

_READERS = {"number": text.numbers, "boolean": text.numbers, "date": text.days, "time": text.seconds}
_DATE = re.compile("[0-9]{4}-[0-9]{2}-[0-9]{2}")


def encode_table(builder: Builder, encoding: TableEncoding) -> tuple[Value, Value]:
    """What the networks read, and NaN for a row that `predict` would refuse or else 0."""
    for each in encoding.vocabularies:
        name = encoding.columns[each.column].name
        raise SettingError(
            f"Column {name!r} can't be exported, since the model reads its words, which a graph can't hash. "
            "Leave it out or list it in `categorical`, and train again. Or deploy the model file."
        )
    values = _GraphValues(builder, encoding.schema)
    plain, positions = zip(*(block.graph(values) for block in encoding.blocks), strict=True)
    inputs = np.hstack([part.astype(np.float32) for parts in (*plain, *positions) for part in parts])
    if encoding.statistics:
        inputs = np.hstack([inputs, *_statistics(encoding.statistics, inputs)])
    return inputs, values.refusal


def _statistics(statistics: TargetStatistics, inputs: Value) -> Iterator[Value]:
    first = 1
    for table in statistics.tables:
        places = dict(zip(table.keys, count(first))) or {-1: 0}
        found = text.look_up(table.keys_of(inputs), places, 0).columns(0)
        yield found.picks(statistics.rows)
        first += len(table.keys)


def array_type(name: str) -> np.dtype[Any]:
    dtype = STRING if name.startswith("StringDType") else np.dtype(name).newbyteorder("=")
    if dtype.kind not in "biufm":
        return STRING
    return np.dtype(np.float64) if dtype.kind == "m" or dtype.itemsize > 8 else dtype


class _GraphValues:
    def __init__(self, builder: Builder, schema: Schema) -> None:
        self._columns = schema.columns
        self._matrix: Value = None
        self.refusal: Value = 0.0
        if schema.dtype is None:
            used = ((at, schema.columns[at]) for at in schema.used)
            self._inputs = {
                at: builder.input(str(column.name), _input_type(column), [1]) for at, column in used
            }
        else:
            self._matrix = builder.input("X", array_type(schema.dtype), [len(schema.columns)])

    def take(self, columns: Sequence[int]) -> Value:
        is_numeric = self._matrix is not None and self._matrix.dtype != STRING
        if is_numeric and self._columns[columns[0]].kind != "date":
            x = self._matrix.columns(columns).astype(np.float64)
        else:
            x = np.hstack(list(map(self._quantity, columns)))
        self.refusal = self.refusal + np.where(abs(x) == np.inf, np.nan, 0.0).reduced("ReduceSum")
        return x

    def codes(self, at: int, table: Mapping[str, int]) -> Value:
        cells = self._cells(at)
        column = self._columns[at]
        if cells.dtype != STRING:
            return _look_up_numbers(cells, table)
        table = _with_missing_objects(column, table)
        tidied = text.stripped(cells)
        exact = text.look_up(cells, table, -1)
        codes: Value = np.where(exact < 0, text.look_up(tidied, table, 0), exact)
        if column.kind == "category":
            if moments := _by_moment(table):
                codes = np.where(codes == 0, text.look_up(text.moments(cells), moments, 0), codes)
            return codes
        no_word = table.get("", 0)
        codes = np.where(np.isnan(self._quantity(at)) & ~text.is_missing(cells), codes, no_word)
        for unit in column.notation.units[1:]:
            if unit not in ("", CLOCK):
                codes = np.where(text.has_unit(tidied, unit), table.get(unit, 0), codes)
        return codes

    def _cells(self, at: int) -> Value:
        return self._inputs[at] if self._matrix is None else self._matrix.columns([at])

    def _quantity(self, at: int) -> Value:
        cells = self._cells(at)
        column = self._columns[at]
        if cells.dtype != STRING:
            return text.days_of_numbers(cells.astype(np.float64)) if column.kind == "date" else cells
        if not column.notation.is_plain:
            written = {"date": "2024-03-09 14:30", "time": "14:30:05"}.get(column.kind, "1234.5")
            raise _refusal(
                column,
                f"its {column.kind}s are written in a way that a graph can't read",
                f"Write them as in {written}",
            )
        return _READERS[column.kind](cells, column)


def _input_type(column: Column) -> np.dtype[Any]:
    """Any number may be missing, which only a float can say. Numbers that were spelt out stay text."""
    notation = column.notation
    has_units = bool(set(notation.units) - {"", CLOCK})
    is_text = notation.has_words or has_units or (notation.is_text and column.kind == "number")
    return np.dtype(np.float64) if column.kind in ("number", "boolean") and not is_text else STRING


def _with_missing_objects(column: Column, table: Mapping[str, int]) -> Mapping[str, int]:
    """ONNX has no missing value, and ONNX Runtime spells a Python object as `str` does."""
    if column.kind != "category" or "" not in table:
        return table
    for spelling in MISSING_OBJECTS:
        if table.get(spelling, table[""]) != table[""]:
            raise _refusal(
                column,
                f"it has both missing cells and the level {spelling!r}, which ONNX Runtime spells alike",
                "Rename the level",
            )
    return dict.fromkeys(MISSING_OBJECTS, table[""]) | dict(table)


def _by_moment(table: Mapping[str, int]) -> dict[float, int]:
    """The codes of levels that are dates, which may be fed in any time zone."""
    meanings = ((grammar.parse(spelling), code) for spelling, code in table.items() if _DATE.match(spelling))
    return {meaning.first: code for meaning, code in meanings if meaning.kind == "date"}


def _look_up_numbers(cells: Value, table: Mapping[str, int]) -> Value:
    keys = cells.astype(np.float64 if cells.dtype.kind == "f" else np.int64)
    by_value = {}
    for spelling, code in table.items():
        value = {"True": 1, "False": 0}[spelling] if spelling in ("True", "False") else spelling or "nan"
        with suppress(ValueError, OverflowError), np.errstate(all="ignore"):  # no such cell has this dtype
            number = np.array(value).astype(np.uint8 if cells.dtype == bool else cells.dtype)
            by_value["nan" if number != number else number.item()] = number.astype(keys.dtype).item(), code
    return text.look_up(keys, dict(by_value.values()), 0)


def _refusal(column: Column, cause: str, repair: str) -> SettingError:
    return SettingError(
        f"Column {column.name!r} can't be exported, since {cause}. {repair} and train again, or deploy the "
        "model file."
    )
