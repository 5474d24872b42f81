"""One column's cells, as a frame or a file holds them: typed values, or text that nothing has read yet."""

import datetime
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from hotprop.data.periods import PERIOD, period_starts
from hotprop.errors import DataError
from hotprop.formulas import Array

if TYPE_CHECKING:
    import pyarrow as pa

Rows = Array | slice
# What a dtype says of text: that it is categorical, times of day, or lists and mappings.
Declared = Literal["category", "time", "nested"] | None

FEW_ROWS = 500  # up to here, a Python dictionary finds distinct cells faster than Arrow does
COMPLEX = "Complex data not supported. Pass the real and imaginary parts as separate columns."
_WHOLE_TYPES = {int, *(np.dtype(code).type for code in np.typecodes["AllInteger"])}
_NUMBER_TYPES = {*_WHOLE_TYPES, float, np.float64, np.float32, Decimal, type(None)}
_ONE_FLOAT_TYPE = ({float}, {np.float64}, {np.float32})
_ONE_ROW = np.zeros(1, np.intp)


class Typed(NamedTuple):
    """Booleans, numbers or datetime64. A duration is its seconds, and a date with a zone is in UTC."""

    values: Array
    missing: Array | None = None  # for booleans and whole numbers, which have no NaN
    is_zoned: bool = False

    def take(self, rows: Rows) -> Typed:
        return Typed(self.values[rows], None if self.missing is None else self.missing[rows], self.is_zoned)


class Text:
    """Cells as their distinct spellings, so that each is read once. A missing cell is spelt ""."""

    def __init__(self, spellings: list[str], codes: Array, declared: Declared = None) -> None:
        """`codes` has each row's index in `spellings`."""
        self._distinct = spellings, codes
        self.declared = declared
        self.readings: dict[str, Any] = {}  # what the cells mean, kept by whoever reads them first

    @property
    def spellings(self) -> list[str]:
        return self._distinct[0]

    @property
    def codes(self) -> Array:
        return self._distinct[1]

    def is_filled(self) -> Array:
        return np.asarray(np.array(list(map(bool, self.spellings)))[self.codes])

    def counts(self) -> Array:
        """How many rows have each spelling."""
        return np.bincount(self.codes, minlength=len(self.spellings))

    def take(self, rows: Rows) -> Text:
        kept, codes = np.unique(self.codes[rows], return_inverse=True)
        return Text([self.spellings[at] for at in kept.tolist()], codes, self.declared)

    def to_list(self) -> list[str]:
        return [self.spellings[code] for code in self.codes.tolist()]


class ArrowText(Text):
    """Text that stays in Arrow until its spellings are asked for, which plain numbers never are."""

    def __init__(self, array: pa.Array, declared: Declared = None) -> None:
        self.array = array
        self.declared = declared
        self.readings = {}

    @cached_property
    def _distinct(self) -> tuple[list[str], Array]:  # type: ignore[override]
        if len(self.array) <= FEW_ROWS:
            return _distinct(self.array.to_pylist())
        encoded = self.array.dictionary_encode(null_encoding="encode")
        return [cell or "" for cell in encoded.dictionary.to_pylist()], encoded.indices.to_numpy()

    def take(self, rows: Rows) -> ArrowText:
        return ArrowText(
            self.array[rows] if isinstance(rows, slice) else self.array.take(rows), self.declared
        )


class DecimalText(ArrowText):
    """Cells that the CSV parser took straight to floats, for speed. Their text is made on demand."""

    def __init__(self, numbers: Array, array: Callable[[], pa.Array]) -> None:
        self.numbers = numbers
        self._array = array
        self.declared = None
        self.readings = {}

    @cached_property
    def array(self) -> pa.Array:
        return self._array()

    def take(self, rows: Rows) -> DecimalText:
        return DecimalText(self.numbers[rows], lambda: ArrowText.take(self, rows).array)


Cells = Typed | Text


def as_text(cells: Cells) -> Text:
    """Typed values as one would write them. Whole numbers keep every digit, and 3.0 is "3"."""
    if isinstance(cells, Text):
        return cells
    distinct, codes = np.unique(cells.values, return_inverse=True)
    if distinct.dtype.kind == "M":
        spellings = [_spell_date(each) for each in distinct.astype("datetime64[us]").astype(str).tolist()]
    else:
        spellings = list(map(_spell, distinct if distinct.dtype.kind == "f" else distinct.tolist()))
    if cells.missing is None:
        return Text(spellings, codes)
    return Text([*spellings, ""], np.where(cells.missing, len(spellings), codes))


def joined(parts: Sequence[Cells]) -> Cells:
    """Columns end to end. Where their types differ, all become text."""
    first = parts[0]
    if len(parts) == 1:
        return first
    typed = [part for part in parts if isinstance(part, Typed)]
    if len(typed) == len(parts) and _share_a_type([part.values for part in typed]):
        masks = [np.zeros(len(part.values), bool) if part.missing is None else part.missing for part in typed]
        missing = np.concatenate(masks)
        values = np.concatenate([part.values for part in typed])
        return Typed(values, missing if missing.any() else None, any(part.is_zoned for part in typed))
    declared = first.declared if isinstance(first, Text) else None
    if len(decimals := [part for part in parts if isinstance(part, DecimalText)]) == len(parts):
        return DecimalText(
            np.concatenate([part.numbers for part in decimals]), lambda: _joined_arrays(decimals)
        )
    if len(in_arrow := [part for part in parts if isinstance(part, ArrowText)]) == len(parts):
        return ArrowText(_joined_arrays(in_arrow), declared)
    texts = list(map(as_text, parts))
    spellings, merged = _distinct([spelling for text in texts for spelling in text.spellings])
    starts = np.cumsum([0, *(len(text.spellings) for text in texts)])
    codes = np.concatenate([text.codes + start for text, start in zip(texts, starts, strict=False)])
    return Text(spellings, merged[codes], declared)


def from_numpy(column: Array) -> Cells:
    kind = column.dtype.kind
    if kind in "biufM":
        return Typed(column)
    if kind == "m":
        return Typed(column / np.timedelta64(1, "s"))
    if kind == "c":
        raise DataError(COMPLEX)
    return from_objects((column.astype(str) if kind == "S" else column).tolist())


def from_objects(values: list[Any], declared: Declared = None) -> Cells:
    """Python's objects: as numbers if they all are, and otherwise as text."""
    types = set(map(type, values))
    if types == {str}:
        return Text(values, _ONE_ROW, declared) if len(values) == 1 else Text(*_distinct(values), declared)
    if types in _ONE_FLOAT_TYPE and not declared:
        return Typed(np.array(values))
    if types <= _NUMBER_TYPES and not declared:
        numbers = np.array(values, dtype=float)
        if types.isdisjoint(_WHOLE_TYPES) and Decimal not in types:
            return Typed(numbers)
        if not np.count_nonzero(abs(numbers) >= 2**53):  # or a long code would lose digits
            return Typed(numbers)
    if any(issubclass(each, complex | np.complexfloating) for each in types):
        raise DataError(COMPLEX)
    if any(issubclass(each, list | dict | set | tuple | np.ndarray) for each in types):
        return Text(*_distinct(list(map(_spell, values))), "nested")
    return Text(*_distinct(values), "time" if datetime.time in types else declared)


def from_arrow(array: pa.Array | pa.ChunkedArray) -> Cells:
    import pyarrow as pa

    kind, types = array.type, pa.types
    if isinstance(array, pa.ChunkedArray):
        array = array.cast(pa.large_string()) if types.is_string(kind) and array.num_chunks > 1 else array
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if types.is_string(kind) or types.is_large_string(kind):
        return ArrowText(array)
    if types.is_string_view(kind):
        return ArrowText(array.cast(pa.large_string()))
    if getattr(kind, "extension_name", None) == PERIOD:
        return Typed(period_starts(array.storage, kind.freq))
    if types.is_dictionary(kind):
        levels = as_text(from_arrow(array.dictionary)).to_list()
        codes = array.indices.cast(pa.int64()).fill_null(len(levels)).to_numpy()
        return Text([*levels, ""], codes, "category").take(slice(None))
    if (types.is_integer(kind) or types.is_boolean(kind)) and array.null_count:
        filled = array.fill_null(False if types.is_boolean(kind) else 0)
        return Typed(filled.to_numpy(zero_copy_only=False), array.is_null().to_numpy(zero_copy_only=False))
    if types.is_primitive(kind) and not (types.is_time(kind) or types.is_null(kind)):
        cells = from_numpy(array.to_numpy(zero_copy_only=False))
        is_zoned = bool(getattr(kind, "tz", None))
        return cells._replace(is_zoned=is_zoned) if isinstance(cells, Typed) else cells
    if types.is_time(kind):  # Python's own times stop at microseconds
        array = array.cast(pa.time64("us"), safe=False)
    return from_objects(array.to_pylist())


def _joined_arrays(parts: Sequence[ArrowText]) -> pa.Array:
    import pyarrow as pa

    return pa.concat_arrays([part.array.cast(pa.large_string()) for part in parts])


def _share_a_type(arrays: list[Array]) -> bool:
    """Whether they can be joined with no digit lost."""
    kinds = {array.dtype.kind for array in arrays}
    if len({array.dtype for array in arrays}) == 1 or kinds in ({"M"}, {"i"}, {"u"}):
        return True
    return kinds <= set("iuf") and all(a.dtype.kind == "f" or (abs(a) < 2**53).all() for a in arrays)


def _distinct(values: list[Any]) -> tuple[list[str], Array]:
    index = {value: code for code, value in enumerate(dict.fromkeys(values))}
    return list(map(_spell, index)), np.fromiter(map(index.__getitem__, values), np.intp, len(values))


def _spell(value: Any) -> str:
    if isinstance(value, str):
        return str(value)
    if value is None or type(value).__name__ == "NAType":  # pandas's own missing value
        return ""
    if isinstance(value, float | np.floating):
        return "" if value != value else str(int(value)) if float(value).is_integer() else str(value)
    if isinstance(value, datetime.timedelta):
        return _spell(value.total_seconds())
    if hasattr(value, "start_time"):  # a pandas period, whose own text may be a bare year
        start = value.start_time
        if value.freqstr[0] in "QY" and not value.freqstr.endswith("DEC"):
            # A fiscal period's own text names another date. No graph reads this form, so export is refused.
            return f"{start:%Y%m%d}T000000"
        return _spell_date(start.isoformat())
    return str(value)


def _spell_date(moment: str) -> str:
    moment = moment.removesuffix(".000000").removesuffix("T00:00:00")
    return "" if moment == "NaT" else moment.replace("T", " ")
