"""Transposing: between the public layout of the weights and the engine's, and for the backward pass."""

from collections.abc import Sequence

import numpy as np

from hotprop.engines.native.codegen.control import Variable, either, loop, when
from hotprop.engines.native.codegen.functions import merge_nans, transposed
from hotprop.engines.native.codegen.memory import Matrix, Pointer, words
from hotprop.engines.native.codegen.values import Value, at_most, full, integer, lanes, select, vector_of
from hotprop.engines.native.kernels.calling import Step, kernel

QUAD = 4  # shuffles that stay within four lanes are the cheap ones


def strip_width() -> int:
    return max(lanes() // 2, QUAD)


def read_columns(rows: Sequence[Pointer]) -> list[Value]:
    """The first `strip_width` columns of `lanes` rows, as vectors. Loads do some of the shuffling."""
    lane = np.arange(lanes())
    width = strip_width()
    quads = [[_joined([row.vector(width) for row in rows[first::QUAD]]) for first in range(QUAD)]]
    if width > QUAD:
        quads = [
            [both.shuffled((lane // QUAD * width + start + lane % QUAD).tolist()) for both in quads[0]]
            for start in (0, QUAD)
        ]
    orders = [
        (lane - lane % QUAD + half + lane % QUAD // 2 + lanes() * (lane % 2)).tolist() for half in (0, 2)
    ]
    for _ in range(2):
        quads = [
            [four[row].shuffled(order, four[row + 2]) for row in (0, 1) for order in orders] for four in quads
        ]
    return [column for four in quads for column in four]


def _joined(pieces: list[Value]) -> Value:
    while len(pieces) > 1:
        pieces = [
            low.shuffled(range(2 * low.count), high)
            for low, high in zip(pieces[::2], pieces[1::2], strict=True)
        ]
    return pieces[0]


@kernel
def transpose(step: Step, source: Matrix, rows: Value, columns: Value, out: Matrix) -> None:
    """out = sourceᵀ, with zeros to the end of each row's last vector."""
    _transpose(source, rows, columns, out, out.stride)


@kernel
def transpose_inputs(step: Step, columns: Value, out: Matrix) -> None:
    """From the batch's rows of the user's float32 array to a column for each. Spare lanes repeat the last."""
    inputs = step.inputs
    whole = columns & -strip_width()
    nan_probe = Variable(full(0))
    with loop(0, step.size, lanes()) as top:
        rows = [inputs.at(at_most(top + lane, step.size - 1)) for lane in range(lanes())]

        def keep(first: Value, vectors: list[Value]) -> None:
            for column, vector in enumerate(vectors):
                out.at(first + column, top).store(vector)
                nan_probe.value = merge_nans(nan_probe.value, vector * 0)

        with loop(0, whole, strip_width()) as left:
            keep(left, read_columns([row + left for row in rows]))
        with loop(whole, columns) as left:
            keep(left, [vector_of([row[left] for row in rows])])
    step.flag_non_finite(nan_probe.value)


@kernel
def transpose_batch(step: Step, source: Matrix, width: Value, out: Matrix, *, is_back: bool) -> None:
    """From a row for each example to a column for each, or back, in whole squares of lanes × lanes."""
    sides = step.padded_size, width
    _transpose(source, *(sides[::-1] if is_back else sides), out, out.stride)


@kernel
def copy_weights(
    step: Step,
    offset: Value,
    units: Value,
    inputs: Value,
    packed: Matrix,
    slot_stride: Value,
    *,
    unpack: bool,
) -> None:
    """Step k packs or unpacks part of the run's k-th flat public array, from float number `offset` on."""
    public = Matrix(Pointer.at_address(words(step["inputs"])[step.index]) + offset, inputs)
    packed = Matrix(packed.start + step.index * slot_stride, packed.stride)
    if unpack:
        _transpose(packed, inputs, units, public, inputs)
    else:
        _transpose(public, units, inputs, packed, units)


def _transpose(source: Matrix, rows: Value, columns: Value, out: Matrix, out_columns: Value) -> None:
    """It touches nothing past `columns` of the source, or past `out_columns` of `out`."""
    with loop(0, rows, lanes()) as top, loop(0, columns, lanes()) as left:
        height, width = rows - top, columns - left
        corner = Matrix(source.at(top, left), source.stride)
        out_corner = Matrix(out.at(left, top), out.stride)
        for is_whole in either((height >= lanes()) & (width >= lanes())):
            if is_whole:
                for first in range(0, lanes(), strip_width()):
                    for row, vector in enumerate(
                        read_columns([corner.at(at, first) for at in range(lanes())])
                    ):
                        out_corner.at(first + row).store(vector)
                continue
            square = [
                corner.at(at_most(height - 1, row)).partial_vector(select(height > row, width, integer(0)))
                for row in range(lanes())
            ]
            for row, vector in enumerate(transposed(square)):
                with when(width > row):
                    out_corner.at(row).store_partial(vector, out_columns - top)
