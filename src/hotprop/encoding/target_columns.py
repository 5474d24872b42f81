"""Reading the y that a user gives: its columns, as numbers or as classes, with an error for each fault."""

from typing import Any

import numpy as np

from hotprop.checks import is_sparse
from hotprop.data.cells import Text, as_text, from_numpy
from hotprop.data.frames import as_chunk
from hotprop.encoding.labels import class_indices, usual_spellings
from hotprop.encoding.levels import SpellingCounts
from hotprop.encoding.roles import read_numbers
from hotprop.encoding.survey import Survey
from hotprop.errors import HotpropError, LabelError, ShapeError
from hotprop.formulas import Array, Floats

MAX_OUTPUTS = 10_000  # classes, labels or numeric targets


def read_columns(y: Any) -> tuple[list[Array], tuple[str, ...] | None, bool]:
    """y's columns, their names if they have any, and whether y has one axis."""
    if y is None:
        raise LabelError("This model requires y to be passed, but the target y is None.")
    if isinstance(y, str):
        raise LabelError(
            f"y is the name {y!r}, which only a TableFiles takes. Pass the column itself, and drop it from X."
        )
    shape: tuple[int, ...] = getattr(y, "shape", ())
    if len(shape) == 2 and shape[1] > MAX_OUTPUTS:
        raise LabelError(
            f"y has {shape[1]:,} columns; the limit is {MAX_OUTPUTS:,}. Fit a model for each group of them."
        )
    names: tuple[str, ...] | None
    labels = getattr(y, "column_names", getattr(y, "columns", None))
    if labels is not None:
        columns = [np.asarray(y[label]) for label in labels]
        names = tuple(map(str, labels))
        is_flat = False
    else:
        array = y.toarray() if is_sparse(y) else _as_array(y)
        if array.dtype.kind == "U" and isinstance(y, list | tuple):  # NumPy would have spelt a gap as "nan"
            refuse_gaps(np.array(y, object).ravel(), "y")
        if array.ndim not in (1, 2):
            raise ShapeError(f"y has shape {array.shape}, but needs a row an example and at most two axes.")
        name = getattr(y, "name", None)
        is_flat = array.ndim == 1
        columns = [array] if is_flat else list(array.T)
        names = (str(name),) if name and len(columns) == 1 else None
    if not (columns and len(columns[0])):
        raise ShapeError("y has 0 sample(s) or no columns, while a minimum of 1 is required.")
    for column, title in zip(columns, column_titles(names, len(columns)), strict=True):
        if column.dtype.kind == "c":
            raise LabelError("Complex data not supported.")
        refuse_gaps(column, title)
    return columns, names, is_flat


def _as_array(y: Any) -> Array:
    if np.ma.is_masked(y):
        return np.where(y.mask, np.array(None), y.data)
    try:
        return np.asarray(y)
    except ValueError:  # rows of several lengths
        return np.fromiter(y, object)


def column_titles(names: tuple[str, ...] | None, count: int) -> list[str]:
    """What a message calls each column of y."""
    if names:
        return [f"The target {name!r}" for name in names]
    return [f"Column {at} of y" for at in range(count)] if count > 1 else ["y"]


def _is_gap(value: object) -> bool:
    return value is None or str(value == value) != "True"  # NaN is not itself, and pandas's NA won't say


def refuse_gaps(column: Array, title: str) -> None:
    if column.dtype.kind in "fMm":
        wrong = ~np.isfinite(column)
    elif column.dtype.kind == "O":
        if isinstance(column[0], list | set | dict | np.ndarray):
            raise LabelError(
                f"{title} holds a collection in each row. For several labels a row, give a column of "
                "0 and 1 for each label, as sklearn.preprocessing.MultiLabelBinarizer does."
            )
        wrong = np.array(list(map(_is_gap, column if any(map(_is_gap, set(column))) else ())), bool)
    else:
        return
    if wrong.any():
        row = int(wrong.argmax())
        raise LabelError(
            f"{title} is {column[row]} at row {row}. It can't be missing, NaN or infinite: "
            f"drop such rows (there are {wrong.sum()}), or fill them in."
        )


def column_numbers(columns: list[Array], names: tuple[str, ...] | None) -> Floats:
    values = np.empty((len(columns[0]), len(columns)))
    for at, (column, title) in enumerate(zip(columns, column_titles(names, len(columns)), strict=True)):
        try:
            if column.dtype.kind in "Mm":
                raise ValueError("it holds dates or durations")
            values[:, at] = column if column.dtype.kind in "biuf" else _parsed(column)
        except (TypeError, ValueError) as error:
            raise LabelError(
                f"{title} must hold numbers for regression, but {error}. "
                "To predict classes, use a classifier."
            ) from None
        refuse_gaps(values[:, at], title)
    return values


def _parsed(column: Array) -> Floats:
    chunk = as_chunk(column[:, np.newaxis])._replace(names=["y"])
    try:
        return read_numbers(chunk, 0, Survey([chunk]).column(0, "number"), "value of")
    except HotpropError as error:
        raise ValueError(f"in {str(error)[0].lower()}{str(error)[1:-1]}") from None


def column_classes(column: Array, title: str, is_declared: bool) -> Array:
    classes = np.fromiter(set(column), object) if column.dtype.kind == "O" else np.unique(column)
    if len(classes) <= MAX_OUTPUTS and not is_declared and all(isinstance(label, str) for label in classes):
        counts = SpellingCounts()
        counts.add(as_text(from_numpy(column)))
        usual = set(usual_spellings(counts))
        classes = classes[[label in usual for label in classes.tolist()]]
    try:
        classes = np.sort(classes) if len(classes) <= MAX_OUTPUTS else classes
    except TypeError:
        raise LabelError(
            f"Unknown label type: {title} mixes kinds of value, such as text and numbers."
        ) from None
    values = np.array(classes.tolist()) if classes.dtype.kind == "O" else classes
    if values.dtype.kind == "f" and (values != np.floor(values)).any():
        raise LabelError(
            f"Unknown label type: continuous. {title} holds fractions; to predict numbers, use a regressor."
        )
    return values if values.dtype.kind in "biuf" else classes


def label_pair(classes: Array, title: str) -> Array:
    """One label of a multilabel task: off, then on. A label may well never be on."""
    if len(classes) == 2:
        return classes
    if len(classes) == 1 and classes[0] in (0, 1):
        return np.array([0, 1], classes.dtype)
    raise LabelError(
        f"{title} has {len(classes)} different values, but with several columns each must be a "
        "yes-or-no label. Fit a classifier for each column instead."
    )


def column_indices(column: Array, classes: Array, title: str) -> Array:
    if column.dtype.kind in "biuf" and classes.dtype.kind in "biuf":
        indices = np.minimum(classes.searchsorted(column), len(classes) - 1)
        indices[classes[indices] != column] = -1
    else:
        places = {label: index for index, label in enumerate(classes.tolist())}
        indices = np.array([places.get(label, -1) for label in column.tolist()])
    if len(missed := np.flatnonzero(indices < 0)):
        spellings, codes = np.unique([str(label) for label in column[missed].tolist()], return_inverse=True)
        others = Text([*spellings.tolist(), str(classes.tolist()[0])], np.full(len(column), len(spellings)))
        others.codes[missed] = codes
        indices[missed] = class_indices(others, classes, lambda row: f"{title} at row {row}:")[missed]
    return indices
