"""A product that skips the zeros of A, such as those that ReLU leaves.

A tile is one row of A by many vectors of B, so each multiplication loads its own operand. That keeps pace
only from the first cache, so B is copied there a block at a time. Sums run in the same order as a dense
product's, so they come out the same.
"""

from hotprop.engines.native.codegen.compiler import Routine
from hotprop.engines.native.codegen.control import Variable, cases, each_bit, loop, when
from hotprop.engines.native.codegen.functions import multiply_add, nonzero_bits
from hotprop.engines.native.codegen.memory import CACHE_LINE_FLOATS, Matrix, Pointer
from hotprop.engines.native.codegen.values import (
    INT,
    Value,
    at_most,
    full,
    integer,
    lanes,
)
from hotprop.engines.native.kernels.calling import Step, kernel
from hotprop.engines.native.kernels.product import read_tile_arguments, split_shape
from hotprop.engines.native.kernels.records import Span

MIN_VECTORS, MAX_VECTORS = 6, 12  # fewer sums would wait on their own additions, and more would spill
ROWS_AHEAD = 3
BLOCK = 64  # terms, one for each bit of a word


@kernel
def sum_nonzeros(
    step: Step,
    a: Matrix,
    rows: Span,
    depth: Value,
    b: Pointer,
    vectors: Value,
    scratch: Pointer,
    sums: Matrix,
    *,
    over_batch: bool,
) -> None:
    """sums = A B. `b` has two words for each of B's vectors: its address and its stride.

    The batch is the axis that is summed if `over_batch`, and else the rows.
    """
    depth = step.size if over_batch else depth
    rows = rows if over_batch else Span(rows.start, at_most(rows.stop, step.size))
    block = Matrix(scratch, vectors * lanes())
    with loop(0, depth, BLOCK) as first:
        terms = at_most(depth - first, BLOCK)
        with loop(0, vectors) as vector:
            source = Matrix(Pointer.at_address(b.of(INT)[2 * vector]), b.of(INT)[2 * vector + 1])
            with loop(0, terms) as k:
                block.at(k, vector * lanes()).store(source.at(first + k).vector())
        for count in cases(vectors, range(MIN_VECTORS, MAX_VECTORS + 1)):
            # A row's zeros are found a row early, so that the loop's length is known in good time.
            bits = Variable(_nonzeros(a.at(rows.start, first), terms))
            with rows.each() as row:
                own = bits.value
                bits.value = _nonzeros(a.at(at_most(row + 1, rows.stop - 1), first), terms)
                for ahead in range(0, BLOCK, CACHE_LINE_FLOATS):
                    a.at(row + ROWS_AHEAD, first + ahead).prefetch()
                _add_block(a.at(row, first), own, block.start, count, sums.at(row), is_later=first > 0)


def _add_block(a: Pointer, bits: Value, block: Pointer, vectors: int, sums: Pointer, is_later: Value) -> None:
    totals = [Variable(full(0)) for _ in range(vectors)]
    with when(is_later):
        for vector, total in enumerate(totals):
            total.value = (sums + vector * lanes()).vector()
    with each_bit(bits) as k:
        left, right = a[k].broadcast(), block + k * (vectors * lanes())
        for vector, total in enumerate(totals):
            total.value = multiply_add(left, (right + vector * lanes()).vector(), total.value)
    for vector, total in enumerate(totals):
        sums[vector * lanes()] = total.value


def _nonzeros(numbers: Pointer, count: Value) -> Value:
    bits = Variable(integer(0))
    with loop(0, count, lanes()) as first:
        bits.value |= nonzero_bits((numbers + first).vector()) << first
    return bits.value & (integer(-1) >> (BLOCK - count))


def _summed_tile(shape: Value, a: Value, layout: Value, sums: Value) -> None:
    """As `product.tile_routine`, where A already holds the sums."""
    (rows, row_stride, _, _), _ = read_tile_arguments(a, layout)
    height, vectors = split_shape(shape)
    out = Matrix(Pointer.at_address(sums), vectors * lanes())
    with loop(0, height) as row, loop(0, out.stride, lanes()) as column:
        out.at(row, column).store(Matrix(rows, row_stride).at(row, column).vector())


SUMMED_TILES = Routine("summed_tiles", _summed_tile, 4)
