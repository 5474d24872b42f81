"""Planning a product: its operands, in float32 or in bfloat16 pairs, and its division among threads."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hotprop.engines.native.arena import Address, MatrixRef, odd_lines
from hotprop.engines.native.kernels.pack import bf16_along_columns, bf16_along_rows, copy_rows
from hotprop.engines.native.kernels.product import Product, tile_routine
from hotprop.engines.native.kernels.records import Record
from hotprop.engines.native.kernels.sparse import SPARSE_TILES
from hotprop.engines.native.kernels.transpose import transpose
from hotprop.engines.native.program import Program
from hotprop.engines.native.weights import Panel

SMALL_WEIGHTS = 4096


class Columns(NamedTuple):
    """Some columns of a product's right operand."""

    start: MatrixRef
    columns: int


class Operands:
    """Float32 operands, which are read in place wherever the layout allows."""

    bf16 = False
    tiles = tile_routine(bf16=False)

    def __init__(self, program: Program, batch_size: int, max_depth: int) -> None:
        self.program = program
        self.batch_size = batch_size
        self.max_depth = max_depth
        self.scratch_width = program.target.panel_width
        self._scratches: dict[tuple[int, int], Address] = {}

    def product(self, a: MatrixRef, b: MatrixRef, columns: int, transposed: bool = False) -> Record:
        """A B, or Aᵀ B if `transposed`."""
        target = self.program.target
        vectors = target.padded(columns) // target.lanes
        return Record(
            Product,
            tiles=self.program.address_of(self.tiles),
            tile_rows=target.tile_rows(vectors),
            vectors=vectors,
            a=a.address,
            a_row_stride=1 if transposed else a.stride,
            a_depth_stride=a.stride if transposed else 1,
            b=b,
            is_shared=self.program.threads > 1,
        )

    def products(self, piece: Piece, a: MatrixRef, depth: int, panels: Sequence[Columns]) -> list[Record]:
        """A times each of a group of panels, for that piece's rows."""
        return [self.product(a, *panel) for panel in panels]

    def cells(self, count: int) -> int:
        return count

    def summed_along_rows(self, batch: MatrixRef, columns: int) -> MatrixRef:
        return batch

    def summed_over_batch(self, batch: MatrixRef, columns: int) -> MatrixRef:
        return batch

    def weights(self, thread: int, panel: Panel, inputs: int) -> MatrixRef:
        return panel.weights

    def weights_transposed(self, thread: int, panels: Sequence[Panel], inputs: range) -> MatrixRef:
        """W for some of a layer's inputs, with a row for each unit: the backward pass's right operand."""
        transposed = self.scratch(thread, self.program.target.padded(len(inputs)))
        for units, weights, _, _ in panels:
            source = weights.at(inputs.start)
            out = transposed.at(units.start)
            self.program.call(thread, transpose, source=source, rows=len(inputs), columns=len(units), out=out)
        return transposed

    def as_panel(self, thread: int, batch: MatrixRef, columns: int) -> MatrixRef:
        """A copy of the batch's first columns, with no gaps between its rows."""
        panel = self.scratch(thread, self.program.target.padded(columns))
        self.program.call(thread, copy_rows, source=batch, out=panel)
        return panel

    def scratch(self, thread: int, stride: int, number: int = 0) -> MatrixRef:
        """A panel's worth of one thread's own memory, which stays in its cache."""
        if (thread, number) not in self._scratches:
            size = (max(self.max_depth, self.batch_size) + 4 * self.program.target.lanes) * self.scratch_width
            self._scratches[thread, number] = self.program.arena.floats(size, f"scratch[{number}]")
        return MatrixRef(self._scratches[thread, number], stride)


class SparseOperands(Operands):
    """The left operand's rows hold only their nonzeros."""

    tiles = SPARSE_TILES


class Bf16Operands(Operands):
    """Copies rounded to bfloat16. A cell holds two neighbours along the axis that is summed."""

    bf16 = True
    tiles = tile_routine(bf16=True)

    def cells(self, count: int) -> int:
        return (count + 1) // 2

    def summed_along_rows(self, batch: MatrixRef, columns: int) -> MatrixRef:
        pairs = self.program.arena.matrix(self.batch_size, self.cells(columns), "bf16_rows")
        for thread, rows in self.program.row_stage(self.batch_size):
            self.program.call(thread, bf16_along_rows, source=batch, rows=rows, columns=columns, out=pairs)
        return pairs

    def summed_over_batch(self, batch: MatrixRef, columns: int) -> MatrixRef:
        pairs = self.program.arena.matrix(self.cells(self.batch_size), columns, "bf16_columns")
        for thread, rows in self.program.row_stage(self.batch_size):
            self.program.call(
                thread, bf16_along_columns, source=batch, rows=rows, columns=columns, out=pairs, of_batch=True
            )
        return pairs

    def weights(self, thread: int, panel: Panel, inputs: int) -> MatrixRef:
        pairs = self.scratch(thread, panel.weights.stride)
        self.program.call(
            thread,
            bf16_along_columns,
            source=panel.weights,
            rows=range(inputs),
            columns=len(panel.units),
            out=pairs,
            of_batch=False,
        )
        return pairs

    def weights_transposed(self, thread: int, panels: Sequence[Panel], inputs: range) -> MatrixRef:
        padded = self.program.target.padded
        cells = self.cells(panels[-1].units.stop)
        pairs = self.scratch(thread, odd_lines(cells + 8), 1)
        transposed = self.scratch(thread, padded(len(inputs)))
        for units, weights, _, _ in panels:
            source = weights.at(inputs.start)
            out = pairs.at(0, units.start // 2)
            self.program.call(
                thread, bf16_along_rows, source=source, rows=range(len(inputs)), columns=len(units), out=out
            )
        self.program.call(thread, transpose, source=pairs, rows=len(inputs), columns=cells, out=transposed)
        return transposed


class Piece(NamedTuple):
    """One thread's rows of one panel."""

    thread: int
    panel: int
    rows: range


def by_panels(program: Program, panels: Sequence[range], rows: int) -> Iterator[Piece]:
    """Each thread takes whole panels as far as that is fair, so that weights stay in one core's cache."""
    widths = [program.target.padded(len(panel)) for panel in panels]
    for thread in range(program.threads):
        mine = program.share(sum(widths) * rows, thread)
        before = 0
        for panel, width in enumerate(widths):
            start, stop = (min(max((edge - before) // width, 0), rows) for edge in (mine.start, mine.stop))
            if start < stop:
                yield Piece(thread, panel, range(start, stop))
            before += width * rows


def by_units(program: Program, units: int, grain: int = 1) -> Iterator[tuple[int, range]]:
    """Start a stage in which each thread takes some of a layer's units."""
    for thread in program.stage():
        if mine := program.share(units, thread, grain):
            yield thread, mine


def divides_panels(program: Program, panels: Sequence[range], rows: int, depth: int) -> bool:
    """Whichever way has each thread read less of the two operands, if that is worth a wait."""
    columns, threads = panels[-1].stop, program.threads
    sharing = min(len(panels), threads)  # more threads than panels divide each panel's rows
    by_panel, by_rows = rows * sharing / threads + columns / sharing, rows / threads + columns
    return by_panel < by_rows and columns * depth > SMALL_WEIGHTS


def product_stage(program: Program, panels: Sequence[range], rows: int, depth: int) -> Iterator[Piece]:
    if divides_panels(program, panels, rows, depth):
        program.stage()
        yield from by_panels(program, panels, rows)
    else:
        for thread, mine in program.row_stage(rows):
            yield from (Piece(thread, panel, mine) for panel in range(len(panels)))


def update_pieces(program: Program, panels: Sequence[range], inputs: int, batch_size: int) -> Iterator[Piece]:
    """A thread updates the panels that it alone multiplies by, or else a share of the larger side."""
    if divides_panels(program, panels, batch_size, inputs) or panels[-1].stop > inputs:
        yield from by_panels(program, panels, inputs)
        return
    for thread in range(program.threads):
        if mine := program.share(inputs, thread):
            yield from (Piece(thread, panel, mine) for panel in range(len(panels)))
