"""`formulas.embedding`, with each table row in one small vector."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from hotprop.engines.native.codegen.control import Variable, either, loop, when
from hotprop.engines.native.codegen.functions import apply, split
from hotprop.engines.native.codegen.memory import Matrix, Pointer
from hotprop.engines.native.codegen.values import FLOAT, INT, U32, Value, constant, full, lanes
from hotprop.engines.native.kernels.calling import Step, kernel
from hotprop.engines.native.kernels.records import BatchRows, Span
from hotprop.formulas.embedding import TABLE_WIDTH, Tables
from hotprop.formulas.interpolation import between
from hotprop.formulas.tracing import Graph


class LookupTable(NamedTuple):
    number: Value
    column: Value
    start: Value
    size: Value
    ordered: Value

    def row(self, lookup_rows: Pointer, position: Value | int) -> Pointer:
        return lookup_rows + (self.start + position) * TABLE_WIDTH


class Places(NamedTuple):
    """What `find_places` has found. Its first column is for the input `first`."""

    below: Matrix
    beyond: Pointer
    first: Value

    def of(self, table: LookupTable, row: Value) -> tuple[Value, Value]:
        offset = self.below.stride * row + (table.column - self.first)
        return self.below.start.of(U32)[offset].to(INT, signed=False), self.beyond[offset]


class TableRange(NamedTuple):
    """`entries` has a row of 64-bit words for each table, in the order of the fields of `Tables`."""

    entries: Pointer
    span: Span

    @contextmanager
    def each(self) -> Iterator[LookupTable]:
        fields = len(Tables._fields)
        with self.span.each() as number:
            yield LookupTable(
                number, *(self.entries.of(INT)[number * fields + field] for field in range(fields))
            )


@kernel
def choose_columns(
    step: Step, rows: BatchRows, source: Matrix, columns: Pointer, count: Value, x: Matrix, *, formula: Graph
) -> None:
    """x = formula(source[:, columns]). `columns` are 64-bit words, padded to a whole number of vectors."""
    with loop(0, count, lanes()) as first:
        chosen = [columns.of(INT)[first + lane] for lane in range(lanes())]
        with rows.each() as row:
            x.at(row, first).store_partial(apply(formula, source.at(row).gather(chosen))[0], count - first)


@kernel
def build_tables(step: Step, tables: TableRange, learned: Pointer, lookup_rows: Pointer) -> None:
    with tables.each() as table:
        for is_ordered in either(table.ordered > 0):
            height, total = Variable(_zeros()), Variable(_zeros())
            with loop(0, table.size) as position:
                rise = table.row(learned, position).vector(TABLE_WIDTH)
                height.value = height.value + rise if is_ordered else rise
                total.value += height.value
                table.row(lookup_rows, position).store(height.value)
            if is_ordered:
                mean = total.value / table.size.to(FLOAT)
                with loop(0, table.size) as position:
                    place = table.row(lookup_rows, position)
                    place.store(place.vector(TABLE_WIDTH) - mean)


@kernel
def find_places(
    step: Step,
    rows: BatchRows,
    positions: Matrix,
    count: Value,
    sizes: Pointer,
    below: Matrix,
    beyond: Pointer,
) -> None:
    """For each position: the table row at or below it, and how far beyond that it lies.

    `sizes` are the tables', as 32-bit words padded to whole vectors. `beyond` is laid out as `below` is.
    """
    with loop(0, count, lanes()) as column:
        size = (sizes.of(U32) + column).vector()
        with rows.each() as row:
            before, past = split(positions.at(row, column).vector(), size, U32)
            below.at(row, column).store(before)
            Matrix(beyond, below.stride).at(row, column).store(past)


@kernel
def look_up(
    step: Step, rows: BatchRows, places: Places, tables: TableRange, lookup_rows: Pointer, h: Matrix
) -> None:
    with tables.each() as table, rows.each() as row:
        below, beyond = places.of(table, row)
        low, high = (table.row(lookup_rows, below + offset).vector(TABLE_WIDTH) for offset in (0, 1))
        h.at(row, table.number * TABLE_WIDTH).store(between(low, high, beyond))


@kernel
def table_gradients(step: Step, places: Places, dh: Matrix, tables: TableRange, gradients: Pointer) -> None:
    """The gradients start as zeros."""
    with tables.each() as table:
        total = Variable(_zeros())
        with loop(0, step.size) as row:
            below, beyond = places.of(table, row)
            upstream = dh.at(row, table.number * TABLE_WIDTH).vector(TABLE_WIDTH)
            total.value += upstream
            for offset, share in enumerate((1 - beyond, beyond)):
                place = table.row(gradients, below + offset)
                place.store(place.vector(TABLE_WIDTH) + share * upstream)
        with when(table.ordered > 0):
            mean = total.value / table.size.to(FLOAT)
            above = Variable(_zeros())
            with loop(0, table.size) as from_top:
                place = table.row(gradients, table.size - 1 - from_top)
                above.value += place.vector(TABLE_WIDTH) - mean
                place.store(above.value)
            table.row(gradients, 0).store(_zeros())


@kernel
def scale(step: Step, rows: BatchRows, x: Matrix, columns: Value, scales: Pointer, h: Matrix) -> None:
    with rows.each() as row, loop(0, columns, lanes()) as column:
        h.at(row, column).store(x.at(row, column).vector() * (scales + column).vector())


@kernel
def scale_gradients(step: Step, x: Matrix, dh: Matrix, columns: Span, gradients: Pointer) -> None:
    with columns.each(lanes()) as column:
        total = Variable(full(0))
        with loop(0, step.size) as row:
            total.value += x.at(row, column).vector() * dh.at(row, column).vector()
        (gradients + column).store_partial(total.value, columns.stop - column)  # other columns follow


def _zeros() -> Value:
    return constant(0, FLOAT, TABLE_WIDTH)
