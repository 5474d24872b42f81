"""How the user's array is stored, which decides how the first layer gets its rows."""

from typing import Any, NamedTuple

import numpy as np

from hotprop.engines.contract import Inputs
from hotprop.engines.native.arena import FLOAT_BYTES
from hotprop.engines.native.kernels.calling import Run
from hotprop.formulas.architecture import Architecture

MIN_SPARSE_COLUMNS = 64
ROWS_SAMPLED = 16
MIN_ROWS_TO_SAMPLE = 512
SPARSE_PACKING_COST = 512  # packing one nonzero costs as much as this many dense products
SPARSE_PRODUCT_COST = 6  # and so does each of its own products


class InputLayout(NamedTuple):
    dtype: np.dtype[Any]
    index_dtype: np.dtype[Any] | None = None
    max_nonzeros: int = 0  # in a row, if rows are to be packed as sparse; 0 keeps them dense
    in_place: bool = False  # whether a product can read the rows just as they lie

    @classmethod
    def of(cls, X: Inputs, architecture: Architecture) -> InputLayout:
        keeps_zeros = not (architecture.input_shift or architecture.embedding)
        may_be_sparse = keeps_zeros and architecture.inputs >= MIN_SPARSE_COLUMNS
        if not isinstance(X, np.ndarray):
            is_sparse = (
                may_be_sparse and _sparse_pays(X.nnz, X.shape[0], architecture) and X.has_canonical_format
            )
            # A power of two, so that matrices much alike share a plan.
            max_nonzeros = 1 << int(np.diff(X.indptr).max()).bit_length() if is_sparse else 0
            return cls(X.dtype, X.indices.dtype, max_nonzeros)
        if X.strides[1] != X.itemsize:
            return cls(X.dtype)
        if may_be_sparse and len(X) >= MIN_ROWS_TO_SAMPLE:
            sample = X[:: len(X) // ROWS_SAMPLED]
            if _sparse_pays(np.count_nonzero(sample != 0), len(sample), architecture):
                return cls(X.dtype, max_nonzeros=architecture.inputs)
        is_float32 = X.dtype == np.float32 and X.strides[0] % FLOAT_BYTES == 0
        return cls(X.dtype, in_place=is_float32 and keeps_zeros and architecture.input_scale == 1)


def set_inputs(X: Inputs, run: Run) -> None:
    """The caller keeps X alive."""
    if isinstance(X, np.ndarray):
        run.inputs = X.ctypes.data
        run.row_stride, run.column_stride = X.strides
    else:
        parts = X.data, X.indices, X.indptr
        run.inputs, run.csr_indices, run.csr_indptr = (part.ctypes.data for part in parts)


def _sparse_pays(nonzeros: Any, rows: int, architecture: Architecture) -> bool:
    inputs, units = architecture.widths[:2]
    return bool(int(nonzeros) * (SPARSE_PACKING_COST + SPARSE_PRODUCT_COST * units) < rows * inputs * units)
