"""A dense layer's forward and backward products, with epilogues that run while the sums are in cache."""

from collections.abc import Callable
from itertools import chain

from hotprop.engines.native.codegen.control import Variable, computed_now, loop
from hotprop.engines.native.codegen.functions import apply, merge_nans, multiply_add
from hotprop.engines.native.codegen.memory import Matrix, Pointer
from hotprop.engines.native.codegen.values import (
    FLOAT,
    U32,
    Value,
    at_most,
    full,
    lane_numbers,
    lanes,
    select,
    vector_of,
)
from hotprop.engines.native.kernels.calling import Setting, Step, kernel
from hotprop.engines.native.kernels.product import Product, multiply, narrowed
from hotprop.engines.native.kernels.records import BatchRows, Span
from hotprop.engines.native.kernels.transpose import read_columns, strip_width
from hotprop.formulas.noise import UNIFORM_STEPS, draw
from hotprop.formulas.tracing import Graph


@kernel
def forward(
    step: Step,
    product: Product,
    rows: BatchRows,
    depth: Value,
    biases: Pointer,
    h: Matrix,
    *,
    formula: Graph,
    reads_inputs: bool,
) -> None:
    """h = φ(x Wᵀ + b), where φ is the formula's first output. With `reads_inputs`, x is the user's array."""
    nan_probe = Variable(full(0))
    if reads_inputs:
        start, stride = step.inputs
        product = product._replace(a=start, a_row_stride=stride)

    def epilogue(row: Value, column: Value, sums: Value) -> None:
        h.at(row, column).store(apply(formula, sums + (biases + column).vector())[0])
        if reads_inputs:  # an input that isn't finite spoils all its row's sums
            nan_probe.value = merge_nans(nan_probe.value, sums * 0)

    multiply(product, rows, depth, [h], epilogue)
    step.flag_non_finite(nan_probe.value)


@kernel
def forward_transposed(
    step: Step, product: Product, units: Span, depth: Value, biases: Pointer, h: Matrix, *, formula: Graph
) -> None:
    """As `forward`, bit for bit, with a row for each unit and a lane for each example."""

    def epilogue(unit: Value, column: Value, sums: Value) -> None:
        h.at(unit, column).store(apply(formula, sums + biases[unit])[0])

    multiply(narrowed(product, step.padded_size // lanes()), units, depth, [h], epilogue)


@kernel
def forward_unpacked(
    step: Step,
    rows: BatchRows,
    x: Matrix,
    weights: Matrix,
    units: Value,
    biases: Pointer,
    h: Matrix,
    *,
    formula: Graph,
    height: int,
) -> None:
    """As `forward`, bit for bit, on the public W, transposed in registers for `height` rows at once.

    `x` and `h` must have a whole number of such groups of rows.
    """
    depth = weights.stride
    vectors = 2 if height == 1 else 1  # a lone sum would wait on its own last addition
    whole = depth & -strip_width()
    sums = Pointer.on_stack(FLOAT, height * vectors * lanes())
    with loop(0, units, vectors * lanes()) as first, rows.each(height) as top:
        starts = [first + vector * lanes() for vector in range(vectors)]
        strips = [
            [weights.at(at_most(start + lane, units - 1)) for lane in range(lanes())] for start in starts
        ]
        totals = [[Variable(full(0)) for _ in range(height)] for _ in starts]

        def add_terms(left: Value, read: Callable[[list[Pointer]], list[Value]]) -> None:
            for strip, column_totals in zip(strips, totals, strict=True):
                for k, column in enumerate(read([row + left for row in strip])):
                    for row, total in enumerate(column_totals):
                        term = multiply_add(x.at(top + row, left)[k].broadcast(), column, total.value)
                        total.value = computed_now(term) if height > 1 else term

        with loop(0, whole, strip_width()) as left:
            add_terms(left, read_columns)
        with loop(whole, depth) as left:
            add_terms(left, lambda places: [vector_of([place[0] for place in places])])
        for position, total in enumerate(chain(*totals)):
            sums[position * lanes()] = total.value
        with loop(first, at_most(units, first + vectors * lanes()), lanes()) as unit, loop(0, height) as row:
            z = (sums + ((unit - first) * height + row * lanes())).vector()
            z += (biases + unit).partial_vector(units - unit)
            h.at(top + row, unit).store(apply(formula, z)[0])


@kernel
def forward_training(
    step: Step,
    product: Product,
    rows: BatchRows,
    depth: Value,
    biases: Pointer,
    h: Matrix,
    slopes: Pointer,
    first_unit: Value,
    all_units: Value,
    *,
    formula: Graph,
    dropout: bool,
) -> None:
    """As `forward`, with dropout, and keeping dh/dz in `slopes`, which is laid out as `h` is."""
    if dropout:
        rate = step.setting(Setting.DROPOUT)
        threshold = rate * UNIFORM_STEPS
        keep_scale = 1 / (1 - rate)
        key = step.key

    def epilogue(row: Value, column: Value, sums: Value) -> None:
        value, slope = apply(formula, sums + (biases + column).vector())
        if dropout:
            unit = lane_numbers() + (first_unit + column).to(U32)
            mask = select(
                draw(key, row.to(U32), unit, all_units.to(U32)).to(FLOAT) >= threshold, keep_scale, 0
            )
            value, slope = value * mask, slope * mask
        h.at(row, column).store(value)
        Matrix(slopes, h.stride).at(row, column).store(slope)

    multiply(product, rows, depth, [h, Matrix(slopes, h.stride)], epilogue)


@kernel
def backward(
    step: Step, product: Product, rows: BatchRows, depth: Value, dz: Matrix, *, times_slope: bool
) -> None:
    """dz = (dz of the next layer) W ⊙ slope. It overwrites the slopes that the forward pass left in `dz`."""

    def epilogue(row: Value, column: Value, sums: Value) -> None:
        place = dz.at(row, column)
        place.store(sums * place.vector() if times_slope else sums)

    multiply(product, rows, depth, [dz], epilogue)
