"""A table in memory as a chunk: an array, a list of rows, records, a frame or a sparse matrix."""

import datetime
import os
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from hotprop.checks import is_sparse, valid_csr
from hotprop.data.cells import (
    COMPLEX,
    FEW_ROWS,
    Cells,
    Text,
    Typed,
    as_text,
    from_arrow,
    from_numpy,
    from_objects,
)
from hotprop.data.chunks import Chunk, remembered
from hotprop.errors import DataError, ShapeError

HANDFUL_OF_ROWS = 16  # up to here, pandas hands over all its cells sooner than each of its columns
FEW_PLAIN_ROWS = 200  # and up to here, if all are numbers or strings


class NestedCellError(DataError, TypeError):
    """A cell of an array holds a list or a mapping. scikit-learn expects a TypeError for that."""


def as_chunk(X: Any, needs_dtypes: bool = True) -> Chunk:
    """Only training needs dtypes, so otherwise a few rows may be read as plain Python values."""
    if isinstance(X, Chunk):
        return X
    if isinstance(X, Mapping):
        return _from_mapping(X)
    if isinstance(X, list | tuple) and X and isinstance(X[0], Mapping):
        return _from_records(X)
    if isinstance(X, np.ndarray | list | tuple):
        return _from_array(X)
    if is_sparse(X):
        return _from_sparse(X)
    if (pandas := sys.modules.get("pandas")) and isinstance(X, pandas.DataFrame):
        return _from_pandas(X, needs_dtypes)
    if (polars := sys.modules.get("polars")) and isinstance(X, polars.DataFrame):
        columns = X.get_columns()
        return Chunk(X.height, X.width, X.columns, remembered(lambda at: _from_polars(columns[at])))
    if (arrow := sys.modules.get("pyarrow")) and isinstance(X, arrow.Table | arrow.RecordBatch):
        names = _distinct_names(X.column_names)
        return Chunk(X.num_rows, len(names), names, remembered(lambda at: from_arrow(X.column(at))))
    if isinstance(X, str | os.PathLike):
        raise DataError(f"X is a path. Read the table first, or pass TableFiles({X!r}).")

    import narwhals as nw

    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        return as_chunk(frame.collect().to_native())
    return as_chunk(frame.to_arrow()) if isinstance(frame, nw.DataFrame) else _from_array(X)


def _check_matrix(X: Any) -> None:
    if X.ndim != 2:
        raise ShapeError(
            f"X must be a table with a row for each example, but has shape {X.shape}. Reshape your data: "
            "X.reshape(-1, 1) for a column, X.reshape(1, -1) for a row, X.reshape(len(X), -1) for images. "
            "Make a DataFrame of a Series."
        )
    if X.dtype.kind == "c":
        raise DataError(COMPLEX)


def _from_array(X: Any) -> Chunk:
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(float if X.dtype.kind in "biuf" else object), np.nan)
    try:
        array = np.asarray(X)
    except ValueError as error:
        raise ShapeError("The rows of X differ in length. Give each row a cell for every column.") from error
    if isinstance(X, list | tuple) and array.dtype.kind in "Uf":
        array = np.array(X, dtype=object) if _has_changed_cells(array) else array
    _check_matrix(array)
    rows, width = array.shape
    if array.dtype.kind in "biuf":
        return Chunk(rows, width, None, lambda at: Typed(array[:, at]), matrix=array, dtype=array.dtype)

    def cells(at: int) -> Cells:
        found = from_numpy(array[:, at])
        if isinstance(found, Text) and found.declared == "nested":
            raise NestedCellError(
                f"Column {at} holds lists or mappings, but each cell of the X argument must be a string, "
                "a date or a number. Split the column or drop it."
            )
        return found

    return Chunk(rows, width, None, remembered(cells), dtype=array.dtype)


def _from_records(records: Sequence[Any]) -> Chunk:
    """A name that a record lacks is a missing cell."""
    for row, record in enumerate(records):
        if not isinstance(record, Mapping):
            raise DataError(f"Row {row} of X is a {type(record).__name__}, but row 0 is a dict.")
    labels = list(dict.fromkeys(chain.from_iterable(records)))
    cells = remembered(lambda at: from_objects([record.get(labels[at]) for record in records]))
    return Chunk(len(records), len(labels), _distinct_names(labels), cells)


def _from_mapping(X: Mapping[Any, Any]) -> Chunk:
    """One record, or a sequence for each column."""
    lengths = {name: len(each) if _is_column(each) else None for name, each in X.items()}
    rows = next(iter(lengths.values()), None)
    if odd := [name for name, length in lengths.items() if length != rows]:
        raise ShapeError(
            f"In X, {odd[0]!r} and {next(iter(X))!r} differ in length. Give each column a list with a cell "
            "for every row, or give one row's values with no lists."
        )
    if rows is None:
        return _from_records([X])
    columns = list(X.values())
    return Chunk(
        rows, len(columns), _distinct_names(list(X)), remembered(lambda at: _from_column(columns[at]))
    )


def _is_column(values: Any) -> bool:
    return isinstance(values, list | tuple | range) or len(getattr(values, "shape", ())) == 1


def _from_column(values: Any) -> Cells:
    if isinstance(values, np.ndarray):
        return from_numpy(values)
    return as_chunk(values.to_frame()).cells(0) if hasattr(values, "to_frame") else from_objects(list(values))


def _has_changed_cells(array: np.ndarray[Any, Any]) -> bool:
    """Whether NumPy may have turned numbers into text, or long whole numbers into floats."""
    return array.dtype.kind == "U" or bool((abs(array) >= 2**53).any())


def _from_sparse(X: Any) -> Chunk:
    _check_matrix(X)
    matrix = valid_csr(X)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    rows, width = matrix.shape
    return Chunk(
        rows,
        width,
        None,
        lambda at: Typed(matrix[:, [at]].toarray()[:, 0]),
        matrix=matrix,
        dtype=matrix.dtype,
    )


def _distinct_names(labels: list[Any]) -> list[str | int]:
    names = [label if type(label) is int else str(label) for label in labels]
    if len(set(names)) < len(names):
        ((repeated, _),) = Counter(names).most_common(1)
        raise DataError(f"More than one column is named {repeated!r}. Rename or drop one.")
    return names


def _from_pandas(frame: Any, needs_dtypes: bool) -> Chunk:
    labels = frame.columns.tolist()
    names = _distinct_names(labels)
    # One row of mixed kinds comes whole far sooner than column by column.
    if not needs_dtypes and len(frame) == 1 and (row := frame.iloc[0]).dtype.kind == "O":
        values = row.tolist()
        return Chunk(1, len(names), names, [from_objects([value]) for value in values].__getitem__)
    dtype, *others = set(frame.dtypes.tolist()) or {None}
    if not others and isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        matrix = frame.to_numpy()
        return Chunk(len(frame), len(names), names, lambda at: Typed(matrix[:, at]), matrix=matrix)
    is_plain = dtype is not None and all(each.kind in "iuf" or each.type is str for each in (dtype, *others))
    has_halves = np.dtype(np.float16) in (dtype, *others)  # as Python's floats, they are spelled otherwise
    if not (needs_dtypes or has_halves) and len(frame) <= (FEW_PLAIN_ROWS if is_plain else HANDFUL_OF_ROWS):
        columns = frame.to_numpy(object).T.tolist()
        return Chunk(len(frame), len(names), names, remembered(lambda at: from_objects(columns[at])))
    return Chunk(len(frame), len(names), names, remembered(lambda at: from_series(frame[labels[at]])))


def from_series(series: Any) -> Cells:
    """A pandas column."""
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return from_numpy(series.to_numpy())
    if dtype.name == "category":
        levels = as_text(from_series(dtype.categories.to_series())).to_list()
        codes = series.array.codes.astype(np.intp) % (len(levels) + 1)  # -1 is missing
        return Text([*levels, ""], codes, "category").take(slice(None))
    if getattr(dtype, "tz", None):
        return Typed(series.dt.tz_convert(None).to_numpy(), is_zoned=True)
    is_few_strings = dtype.type is str and len(series) <= FEW_ROWS
    is_columnar = dtype.kind in "biuf" or getattr(dtype, "storage", None) == "pyarrow"
    if is_columnar and hasattr(series.array, "__arrow_array__") and not is_few_strings:
        return from_arrow(series.array.__arrow_array__())
    if dtype.kind in "biufM" and dtype.type is not datetime.date:  # such as a sparse column
        return from_numpy(series.to_numpy())
    return from_objects(np.asarray(series.array, dtype=object).tolist())


def _from_polars(series: Any) -> Cells:
    """With nothing that starts Polars's threads, for which a forked process would wait for ever."""
    dtype = series.dtype
    if dtype.is_float() or (dtype.is_integer() and str(dtype)[-3:] != "128" and not series.has_nulls()):
        return Typed(series.to_numpy())
    if str(dtype) in ("Object", "Int128", "UInt128") or (str(dtype) == "String" and len(series) <= FEW_ROWS):
        return from_objects(series.to_list())
    return from_arrow(series.to_arrow())
