"""The embedding's bag. Its entries are read from the user's CSR matrix, where they lie."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from hotprop.engines.native.codegen.control import Variable, loop, when
from hotprop.engines.native.codegen.functions import multiply_add
from hotprop.engines.native.codegen.memory import Matrix, Pointer
from hotprop.engines.native.codegen.values import FLOAT, Value, constant, full, lanes
from hotprop.engines.native.kernels.calling import Step, kernel
from hotprop.engines.native.kernels.pack import CsrRows
from hotprop.engines.native.kernels.records import BatchRows
from hotprop.engines.native.kernels.updates import Trainable, updater
from hotprop.formulas.tracing import Graph


class BagShape(NamedTuple):
    first: Value  # its first column in X
    width: Value

    @contextmanager
    def entries(self, csr: CsrRows, row: Value) -> Iterator[tuple[Value, Value]]:
        """Each of an example's entries: its row of the bag's table, and its weight."""
        with csr.entries(row) as (column, weight), when(column >= self.first):
            yield column - self.first, weight.broadcast()


@kernel
def add_up(
    step: Step, rows: BatchRows, bag: BagShape, table: Pointer, h: Matrix, *, dtype: str, index_dtype: str
) -> None:
    csr = CsrRows(step, dtype, index_dtype)
    with rows.each() as row, loop(0, bag.width, lanes()) as column:
        total = Variable(full(0))
        with bag.entries(csr, row) as (entry, weight):
            found = (table + (entry * bag.width + column)).vector()
            total.value = multiply_add(weight, found, total.value)
        h.at(row, column).store_partial(total.value, bag.width - column)


@kernel
def update_touched(
    step: Step,
    bag: BagShape,
    dh: Matrix,
    gradients: Pointer,
    is_touched: Pointer,
    parameters: Trainable,
    *,
    dtype: str,
    index_dtype: str,
    rule: Graph,
) -> None:
    """Update only the rows that the batch has entries for. `gradients` and `is_touched` are left as zeros."""
    csr = CsrRows(step, dtype, index_dtype)
    with loop(0, step.size) as row, bag.entries(csr, row) as (entry, weight):
        is_touched[entry] = constant(1, FLOAT)
        with loop(0, bag.width, lanes()) as column:
            place = gradients + (entry * bag.width + column)
            count = bag.width - column
            upstream = dh.at(row, column).partial_vector(count)
            place.store_partial(multiply_add(weight, upstream, place.partial_vector(count)), count)
    update = updater(step, parameters, rule)
    with loop(0, step.size) as row, bag.entries(csr, row) as (entry, _), when(is_touched[entry] > 0):
        is_touched[entry] = constant(0, FLOAT)
        with loop(0, bag.width, lanes()) as column:
            offset = entry * bag.width + column
            count = bag.width - column
            update(offset, (gradients + offset).partial_vector(count), count)
            (gradients + offset).store_partial(full(0), count)
