"""The one matrix product, A B, where B is a panel a few vectors wide.

Contract: A is read in place, with any two strides. Each sum runs over the depth in order, in one thread,
whatever the tile, so results don't depend on how rows and columns are shared out. Nothing is stored: each
complete vector of sums goes to the caller's `epilogue`.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from hotprop.engines.native.codegen.compiler import Routine
from hotprop.engines.native.codegen.control import (
    Variable,
    call,
    cases,
    computed_now,
    loop,
    when,
    while_below,
)
from hotprop.engines.native.codegen.functions import accumulate
from hotprop.engines.native.codegen.memory import CACHE_LINE_FLOATS, Matrix, Pointer, words
from hotprop.engines.native.codegen.target import MAX_TILE_ROWS
from hotprop.engines.native.codegen.values import (
    BFLOAT,
    FLOAT,
    INT,
    Value,
    at_most,
    full,
    integer,
    intrinsic,
    lanes,
    select,
    target,
)
from hotprop.engines.native.kernels.records import Span

MIN_REGISTERS_TO_OVERLAP = 32  # with fewer, an epilogue pushes a tile's sums out to memory


class Product(NamedTuple):
    tiles: Value  # the address of `tile_routine`
    tile_rows: Value
    vectors: Value
    a: Pointer
    a_row_stride: Value
    a_depth_stride: Value
    b: Matrix
    is_shared: Value  # whether other threads read and write the same memory


def narrowed(product: Product, vectors: Value) -> Product:
    """The product with only the first vectors of B."""
    tile_rows = product.tile_rows
    for count in range(1, target().tile_vectors):
        tile_rows = select(vectors.equals(count), target().tile_rows(count), tile_rows)
    return product._replace(vectors=vectors, tile_rows=tile_rows)


def multiply(
    product: Product,
    rows: Span,
    depth: Value,
    out: list[Matrix],
    epilogue: Callable[[Value, Value, Value], None],
) -> None:
    """Call `epilogue(row, column, sums)` for each vector of the product. It will write to `out`."""
    tiles = _Tiles(product, depth)
    with tiles.each(rows) as (top, height):
        with (  # taking a line back from another core is slow, so start on that first
            when(product.is_shared > 0),
            loop(top, top + height) as row,
            loop(0, tiles.width, CACHE_LINE_FLOATS) as column,
        ):
            for matrix in out:
                matrix.at(row, column).prefetch(to_write=True)
        tiles.compute(top, height)
        with loop(0, height) as row, loop(0, tiles.width, lanes()) as column:
            epilogue(top + row, column, (tiles.sums + (row * tiles.width + column)).vector())


def multiply_overlapped(
    product: Product,
    rows: Span,
    depth: Value,
    epilogue: Callable[[Value, Value], None],
    bf16: bool,
) -> None:
    """Call `epilogue(row × width + column, sums)` for each vector, in among the next tile's multiplications.

    This hides an epilogue that waits on memory and on the divider, as an optimiser's update does.
    """
    tiles = _Tiles(product, depth)
    if target().registers < MIN_REGISTERS_TO_OVERLAP:
        with tiles.each(rows) as (top, height):
            tiles.compute(top, height)
            with loop(0, height * tiles.width, lanes()) as offset:
                epilogue(top * tiles.width + offset, (tiles.sums + offset).vector())
        return
    pending = Variable(integer(0))
    pending_at = Variable(integer(0))

    def epilogue_at(vector: Value) -> None:
        epilogue(pending_at.value + vector * lanes(), (tiles.sums + vector * lanes()).vector())

    def epilogues_from(first: Value | int) -> None:
        with loop(first, pending.value) as vector:
            epilogue_at(vector)

    with tiles.each(rows) as (top, height):
        full_vectors = select(height.equals(product.tile_rows), product.vectors, 0)
        for vectors in cases(full_vectors, range(target().tile_vectors + 1)):
            if not vectors:  # a short tile, too rare to deserve code of its own
                epilogues_from(0)
                tiles.compute(top, height)
                continue
            tile = _Tile(target().tile_rows(vectors), vectors, tiles.at(top), bf16)
            overlap = at_most(pending.value, depth)
            with loop(0, overlap) as k:
                epilogue_at(k)
                tile.add_term(k)
                tile.prefetch_next(k)
            with loop(overlap, depth) as k:
                tile.add_term(k)
                tile.prefetch_next(k)
            epilogues_from(overlap)
            tile.store(tiles.sums)
        pending.value = height * product.vectors
        pending_at.value = top * tiles.width
    epilogues_from(0)


def tile_routine(bf16: bool) -> Routine:
    """Sums a tile of any shape. If `bf16`, each cell of A and B holds two bfloat16 numbers."""
    return Routine("tiles", _any_tile, 4, (("bf16", bf16),))


class _Operands(NamedTuple):
    a: Pointer
    a_row_stride: Value
    a_depth_stride: Value
    b: Matrix


class _Tile:
    """Sums that stay in registers."""

    def __init__(self, height: int, vectors: int, operands: _Operands, bf16: bool) -> None:
        self.operands = operands
        self.add_product = _add_bf16_products if bf16 else accumulate
        self.totals = [[Variable(full(0)) for _ in range(vectors)] for _ in range(height)]

    def add_term(self, k: Value) -> None:
        a, a_row_stride, a_depth_stride, b = self.operands
        right = [b.at(k, vector * lanes()).vector() for vector in range(len(self.totals[0]))]
        for row, totals in enumerate(self.totals):
            left = (a + k * a_depth_stride)[a_row_stride * row].broadcast()
            for total, operand in zip(totals, right, strict=True):
                total.value = self.add_product(left, operand, total.value)

    def prefetch_next(self, k: Value) -> None:
        """A transposed A is read a line from each row, which the CPU can't foresee."""
        (self.operands.a + (k * self.operands.a_depth_stride + CACHE_LINE_FLOATS + MAX_TILE_ROWS)).prefetch()

    def store(self, sums: Pointer) -> None:
        for position, total in enumerate(total for totals in self.totals for total in totals):
            sums[position * lanes()] = total.value


class _Tiles:
    """Cuts a product into tiles, and has the shared routine sum them into `sums`."""

    def __init__(self, product: Product, depth: Value) -> None:
        self.product = product
        self.width = product.vectors * lanes()
        self.sums = Pointer.on_stack(FLOAT, target().registers * lanes())
        fixed = product.a_row_stride, product.a_depth_stride, product.b.start.address, product.b.stride, depth
        self._layout = Pointer.on_stack(INT, len(fixed))
        for position, word in enumerate(fixed):
            self._layout[position] = word

    @contextmanager
    def each(self, rows: Span) -> Iterator[tuple[Value, Value]]:
        next_row = Variable(rows.start)
        tallest = self.product.tile_rows
        with while_below(next_row, rows.stop) as top:
            left = rows.stop - top
            # The last two tiles share what is left, since a very short tile can't keep the multipliers busy.
            height = select(left > tallest, at_most((left + 1) >> 1, tallest), left)
            yield top, height
            next_row.value = top + height

    def at(self, top: Value) -> _Operands:
        _, _, _, a, a_row_stride, a_depth_stride, b, _ = self.product
        return _Operands(a + top * a_row_stride, a_row_stride, a_depth_stride, b)

    def compute(self, top: Value, height: Value) -> None:
        shape = self.product.vectors * MAX_TILE_ROWS + height
        call(self.product.tiles, shape, self.at(top).a.address, self._layout.address, self.sums.address)


def split_shape(shape: Value) -> tuple[Value, Value]:
    """The tile's height and its width in vectors."""
    vectors = (shape - 1) // MAX_TILE_ROWS
    return shape - vectors * MAX_TILE_ROWS, vectors


def read_tile_arguments(a: Value, layout: Value) -> tuple[_Operands, Value]:
    """The operands and the depth, as `_Tiles.compute` passes them."""
    a_row_stride, a_depth_stride, b, b_stride, depth = (words(layout)[position] for position in range(5))
    right = Matrix(Pointer.at_address(b), b_stride)
    return _Operands(Pointer.at_address(a), a_row_stride, a_depth_stride, right), depth


def _any_tile(shape: Value, a: Value, layout: Value, sums: Value, *, bf16: bool) -> None:
    operands, depth = read_tile_arguments(a, layout)
    shapes = {
        vectors * MAX_TILE_ROWS + height: (height, vectors)
        for vectors in range(1, target().tile_vectors + 1)
        for height in range(1, target().tile_rows(vectors) + 1)
    }
    for choice in cases(shape, shapes):
        tile = _Tile(*shapes[choice], operands, bf16)
        with loop(0, depth) as k:
            tile.add_term(k)
        tile.store(Pointer.at_address(sums))


def _add_bf16_products(a: Value, b: Value, total: Value) -> Value:
    halves = (x.reinterpreted(BFLOAT, 2 * lanes()) for x in (a, b))
    return computed_now(intrinsic("x86.avx512bf16.dpbf16ps.512", total.raw.type, total, *halves))
