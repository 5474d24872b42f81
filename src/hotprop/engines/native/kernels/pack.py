"""Kernels that pack numbers into the layout that the products want."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from llvmlite import ir

from hotprop.engines.native.codegen.control import Variable, either, loop, when
from hotprop.engines.native.codegen.functions import merge_nans
from hotprop.engines.native.codegen.memory import CACHE_LINE, Matrix
from hotprop.engines.native.codegen.values import (
    BFLOAT,
    BYTE,
    FLOAT,
    INT,
    Value,
    at_most,
    constant,
    full,
    integer,
    intrinsic,
    lanes,
    select,
    vector_of,
)
from hotprop.engines.native.kernels.calling import Setting, Step, kernel
from hotprop.engines.native.kernels.records import BatchRows, Span
from hotprop.engines.native.kernels.sparse import SparseRowWriter

# Shuffled rows come from main memory, so they are prefetched about this far ahead.
ROWS_AHEAD, BYTES_AHEAD = 4, 2048


@kernel
def gather(step: Step, rows: BatchRows, columns: Value, x: Matrix, *, dtype: str, sparse: bool) -> None:
    """Convert the batch's rows of the user's array into `x`. Unless `sparse`, any strides will do."""
    element = _element(dtype)
    size = np.dtype(dtype).itemsize
    inputs = step.pointer("inputs").of(BYTE)
    row_stride = step["row_stride"]
    column_stride = step["column_stride"]
    scale = step.setting(Setting.INPUT_SCALE)
    shift = step.setting(Setting.INPUT_SHIFT)
    example = step.example_finder()
    last_row = step["count"] - step.first - 1
    nan_probe = Variable(full(0))
    whole = columns & -lanes()
    rows_ahead = integer(BYTES_AHEAD) // (columns * size + CACHE_LINE) + ROWS_AHEAD

    def keep(numbers: Value, column: Value) -> None:
        converted = numbers.to(FLOAT, signed=np.dtype(dtype).kind == "i") * scale + shift
        if entries:
            entries.add_vector(column, converted)
        else:
            x.at(row, column).store(converted)
            x.at(row + 2, column).prefetch(to_write=True)
        nan_probe.value = merge_nans(nan_probe.value, converted * 0)

    with rows.each() as row:
        source = inputs + example(row) * row_stride
        entries = SparseRowWriter(x.at(row)) if sparse else None
        for is_contiguous in [True] if sparse else either(column_stride.equals(size)):
            if is_contiguous:
                ahead = inputs + example(at_most(row + rows_ahead, last_row)) * row_stride
                with loop(0, whole, lanes()) as column:
                    for offset in range(0, lanes() * size, CACHE_LINE):
                        (ahead + (column * size + offset)).prefetch()
                    keep((source.of(element) + column).vector(), column)
                for byte in (whole * size, columns * size - 1):
                    (ahead + byte).prefetch()
                with when(whole < columns):
                    keep((source.of(element) + whole).partial_vector(columns - whole), whole)
            else:
                with loop(0, columns, lanes()) as column:
                    offsets = [at_most(column + lane, columns - 1) * column_stride for lane in range(lanes())]
                    keep(vector_of([(source + offset).of(element)[0] for offset in offsets]), column)
        if entries:
            entries.close()
    step.flag_non_finite(nan_probe.value)


class CsrRows:
    """The batch's rows of the user's CSR matrix."""

    def __init__(self, step: Step, dtype: str, index_dtype: str) -> None:
        self._values = step.pointer("inputs").of(_element(dtype))
        self._indices = step.pointer("csr_indices").of(_element(index_dtype))
        self._starts = step.pointer("csr_indptr").of(_element(index_dtype))
        self._is_signed = np.dtype(dtype).kind == "i"
        self._example = step.example_finder()

    @contextmanager
    def entries(self, row: Value) -> Iterator[tuple[Value, Value]]:
        """Loop over a row's columns and their numbers."""
        starts = self._starts + self._example(row)
        with loop(starts[0].to(INT), starts[1].to(INT)) as entry:
            yield self._indices[entry].to(INT), self._values[entry].to(FLOAT, signed=self._is_signed)


@kernel
def gather_csr(
    step: Step, rows: BatchRows, columns: Value, x: Matrix, *, dtype: str, index_dtype: str, sparse: bool
) -> None:
    """Unpack the first `columns` of a CSR matrix into `x`. If `sparse`, its format must be canonical."""
    csr = CsrRows(step, dtype, index_dtype)
    scale = step.setting(Setting.INPUT_SCALE).lane(0)
    shift = step.setting(Setting.INPUT_SHIFT)
    nan_probe = Variable(constant(0))
    with rows.each() as row:
        entries = SparseRowWriter(x.at(row)) if sparse else None
        if not entries:
            with loop(0, columns, lanes()) as column:
                x.at(row, column).store(shift)
        with csr.entries(row) as (column, number):
            value = number * scale
            if entries:
                entries.add(column, value)
            else:
                with when(column < columns):
                    x.at(row)[column] += value
            nan_probe.value = merge_nans(nan_probe.value, value * 0)
        if entries:
            entries.close()
    step.flag_non_finite(nan_probe.value.broadcast())


@kernel
def copy_rows(step: Step, source: Matrix, out: Matrix) -> None:
    """As much of each of the batch's rows as `out` holds."""
    with loop(0, step.size) as row, loop(0, out.stride, lanes()) as column:
        out.at(row, column).store(source.at(row, column).vector())


@kernel
def bf16_along_rows(step: Step, source: Matrix, rows: Span, columns: Value, out: Matrix) -> None:
    """Round to bfloat16, so that each cell of `out` holds two neighbours in a row."""
    with rows.each() as row, loop(0, columns, 2 * lanes()) as column:
        halves = (
            source.at(row, column + offset).partial_vector(columns - column - offset)
            for offset in (0, lanes())
        )
        out.at(row, column >> 1).store(_rounded(*halves))


@kernel
def bf16_along_columns(
    step: Step, source: Matrix, rows: Span, columns: Value, out: Matrix, *, of_batch: bool
) -> None:
    """Round to bfloat16, so that each cell of `out` holds two neighbours in a column. `rows` starts even."""
    stop = at_most(rows.stop, step.size) if of_batch else rows.stop
    interleave = [lane // 2 + lanes() * (lane % 2) for lane in range(2 * lanes())]
    with loop(rows.start, stop, 2) as row, loop(0, columns, lanes()) as column:
        lower = select(row + 1 < stop, source.at(at_most(row + 1, stop - 1), column).vector(), 0)
        out.at(row >> 1, column).store(_rounded(source.at(row, column).vector(), lower).shuffled(interleave))


def _rounded(first: Value, second: Value) -> Value:
    return intrinsic("x86.avx512bf16.cvtne2ps2bf16.512", ir.VectorType(BFLOAT, 2 * lanes()), second, first)


def _element(dtype: str) -> ir.Type:
    floats = {"float32": FLOAT, "float64": ir.DoubleType()}
    return floats.get(dtype) or ir.IntType(8 * np.dtype(dtype).itemsize)
