"""Sparse rows, which hold only their nonzeros, and the first layer's products on them.

A row is a 64-bit count, then a (column, number) pair for each nonzero, by rising column. Sums run in the same
order as a dense product's, so they come out the same.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from hotprop.engines.native.codegen.compiler import Routine
from hotprop.engines.native.codegen.control import Variable, cases, each_bit, loop, when
from hotprop.engines.native.codegen.functions import multiply_add, nonzero_bits
from hotprop.engines.native.codegen.memory import Matrix, Pointer
from hotprop.engines.native.codegen.values import (
    FLOAT,
    INT,
    U32,
    Value,
    full,
    integer,
    lanes,
    target,
)
from hotprop.engines.native.kernels.calling import Step, kernel
from hotprop.engines.native.kernels.product import read_tile_arguments, split_shape
from hotprop.engines.native.kernels.records import Span


def sparse_row_floats(entries: int) -> int:
    return 2 + 2 * entries


class SparseRowWriter:
    def __init__(self, start: Pointer) -> None:
        self.start = start
        self.length = Variable(integer(0))

    def add(self, column: Value, number: Value) -> None:
        self.length.value += 1
        entry = self.start + self.length.value * 2
        entry.of(U32)[0] = column.to(U32)
        entry[1] = number

    def add_vector(self, first_column: Value, numbers: Value) -> None:
        """Add those that aren't zero."""
        spilled = Pointer.on_stack(FLOAT, lanes())
        spilled.store(numbers)
        with each_bit(nonzero_bits(numbers)) as lane:
            self.add(first_column + lane, spilled[lane])

    def close(self) -> None:
        self.start.of(INT)[0] = self.length.value


@contextmanager
def _entries(start: Pointer) -> Iterator[tuple[Value, Value]]:
    with loop(1, start.of(INT)[0] + 1) as position:
        entry = start + position * 2
        yield entry.of(U32)[0].to(INT, signed=False), entry[1].broadcast()


def _sparse_tile(shape: Value, a: Value, layout: Value, sums: Value) -> None:
    """As `product.tile_routine`, where A's rows are sparse."""
    (rows, row_stride, _, b), _ = read_tile_arguments(a, layout)
    height, any_vectors = split_shape(shape)
    for vectors in cases(any_vectors, range(1, target().tile_vectors + 1)):
        with loop(0, height) as row:
            totals = [Variable(full(0)) for _ in range(vectors)]
            with _entries(rows + row * row_stride) as (column, number):
                for vector, total in enumerate(totals):
                    total.value = multiply_add(number, b.at(column, vector * lanes()).vector(), total.value)
            for vector, total in enumerate(totals):
                Pointer.at_address(sums)[(row * vectors + vector) * lanes()] = total.value


SPARSE_TILES = Routine("sparse_tiles", _sparse_tile, 4)


@kernel
def add_gradients(step: Step, x: Matrix, inputs: Span, dz: Matrix, gradients: Matrix) -> None:
    """gradients += xᵀ dz, for some of the inputs and for one panel, whose width is the gradients' stride."""
    for vectors in cases(gradients.stride // lanes(), range(1, target().tile_vectors + 1)):
        with loop(0, step.size) as row:
            upstream = [dz.at(row, vector * lanes()).vector() for vector in range(vectors)]
            with (
                _entries(x.at(row)) as (column, number),
                when((column >= inputs.start) & (column < inputs.stop)),
            ):
                for vector, operand in enumerate(upstream):
                    place = gradients.at(column, vector * lanes())
                    place.store(multiply_add(number, operand, place.vector()))
