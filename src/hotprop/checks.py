"""Checks on the user's arrays. Engines trust whatever has passed through here."""

import copy
import sys
from typing import Any

import numpy as np

from hotprop.engines.contract import Examples, Inputs
from hotprop.errors import DataError, LabelError, ShapeError
from hotprop.formulas import Array, Floats
from hotprop.formulas.architecture import Architecture

# Engines convert these as they read each batch, so the data is never copied.
READ_IN_PLACE = frozenset(np.dtype(code) for code in "fd?bBhHiIlLqQ")
ROWS_SCANNED_AT_ONCE = 4096


def is_sparse(X: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(X))


def check_inputs(X: Any, architecture: Architecture) -> Inputs:
    if type(X) is not np.ndarray:
        X = valid_csr(X) if is_sparse(X) else _as_array(X)
    if X.ndim != 2 or X.shape[1] != architecture.inputs:
        raise ShapeError(_wrong_shape(X.shape, architecture.inputs))
    X = X if X.dtype in READ_IN_PLACE else _as_numbers(X, architecture)
    if architecture.bag.width and type(X) is np.ndarray:  # a bag is read by its entries
        from scipy.sparse import csr_array

        return csr_array(X)
    return X


def _as_numbers(X: Inputs, architecture: Architecture) -> Inputs:
    if X.dtype.kind in "biufO":
        try:
            return X.astype(architecture.dtype)
        except TypeError, ValueError:
            pass
    raise DataError(
        f"X holds {X.dtype} values, but a Network reads real numbers. "
        "hotprop.Classifier and hotprop.Regressor take text, dates and gaps."
    )


def check_examples(X: Any, y: Any, sample_weight: Any, architecture: Architecture) -> Examples:
    inputs = check_inputs(X, architecture)
    targets = architecture.task.targets(y, architecture.outputs)
    count = inputs.shape[0]
    if len(targets) != count:
        raise ShapeError(
            f"X has shape {inputs.shape} and y has shape {np.shape(y)}, "
            "but axis 0 of each counts the examples."
        )
    if not count:
        raise ShapeError("X has no rows: there must be at least one example.")
    weights = (
        None if sample_weight is None else check_weights(sample_weight, count).astype(architecture.dtype)
    )
    with np.errstate(over="ignore"):
        targets = np.ascontiguousarray(targets, architecture.dtype)
    if not np.isfinite(targets).all():
        raise LabelError(
            f"y is too large for {architecture.dtype} at row {np.argwhere(~np.isfinite(targets))[0, 0]}."
        )
    return Examples(inputs, targets, weights)


def check_weights(sample_weight: Any, count: int) -> Floats:
    """The weights, scaled to a mean of 1."""
    weights = np.asarray(sample_weight, dtype=np.float64)
    if weights.shape != (count,):
        raise ShapeError(
            f"sample_weight has shape {weights.shape}, but needs ({count},): a weight an example."
        )
    if (wrong := np.flatnonzero(~((weights >= 0) & (weights < np.inf)))).size:
        raise DataError(
            f"sample_weight is {weights[wrong[0]]} at row {wrong[0]}, "
            "but weights must be finite and not negative."
        )
    if not weights.any():
        raise DataError("Every sample weight is zero, so there is nothing to learn from.")
    weights = weights / weights.max()  # so that the sum can't overflow
    return np.asarray(weights / weights.mean())


def refuse_non_finite(
    X: Inputs, architecture: Architecture, name: str = "X", rows: Array | None = None
) -> None:
    """Engines notice a NaN for free as they read. Only then is the data searched for its place."""
    rows = np.arange(X.shape[0]) if rows is None else rows
    for start in range(0, len(rows), ROWS_SCANNED_AT_ONCE):
        piece = X[rows[start : start + ROWS_SCANNED_AT_ONCE]]
        cells = piece.tocoo() if is_sparse(X) else None
        values = piece if cells is None else cells.data
        with np.errstate(all="ignore"):
            wrong = np.argwhere(
                ~np.isfinite(
                    values.astype(architecture.dtype) * architecture.input_scale + architecture.input_shift
                )
            )
        if len(wrong):
            row, column = wrong[0] if cells is None else (cells.row[wrong[0, 0]], cells.col[wrong[0, 0]])
            value = values[tuple(wrong[0])]
            raise DataError(
                f"{name} is {'NaN' if np.isnan(value) else value} at row {rows[start + row]}, "
                f"column {column}, but a Network needs finite {architecture.dtype} inputs. "
                "hotprop.Classifier and hotprop.Regressor handle gaps and scaling."
            ) from None


def _as_array(X: Any) -> Inputs:
    try:
        return X.astype(np.float64).filled(np.nan) if np.ma.is_masked(X) else np.asarray(X)
    except ValueError as error:
        raise ShapeError(f"X must have the same number of features in every row: {error}") from None


def valid_csr(X: Any) -> Inputs:
    """Native code follows the indices blindly, and so do SciPy's conversions."""
    from scipy.sparse import coo_array, csr_array

    try:
        if X.format == "coo":
            X = coo_array((X.data, X.coords), shape=X.shape)  # the constructor checks the indices
        elif X.format in ("csr", "csc", "bsr"):
            X = copy.copy(X)  # the check replaces attributes
            X.check_format(full_check=True)
            if (X.indptr[1:] < X.indptr[:-1]).any():  # SciPy skips this when indptr ends in 0
                raise ValueError("indptr must never decrease")
        X = X.tocsr()
        return csr_array(tuple(map(np.ascontiguousarray, (X.data, X.indices, X.indptr))), shape=X.shape)
    except ValueError as error:
        raise DataError(f"X is not a valid sparse matrix: {error}") from None


def _wrong_shape(shape: tuple[int, ...], inputs: int) -> str:
    if len(shape) == 1:
        repair = "For one example, pass X[None]; for one feature, X[:, None]."
    elif len(shape) == 2 and shape[0] == inputs:
        repair = "Are your examples in columns? Pass X.T."
    elif len(shape) > 2:
        repair = "Flatten each example with X.reshape(len(X), -1)."
    else:
        repair = "The network's first width must be the number of features."
    return (
        f"X has shape {shape}, but the first layer takes (examples, {inputs}): "
        f"a row an example (axis 0) and a column a feature (axis 1). {repair}"
    )
