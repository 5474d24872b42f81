"""The task's formulas. Each lane takes one example, so that few outputs waste no lanes."""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from hotprop.engines.native.codegen.control import Variable, loop, when
from hotprop.engines.native.codegen.functions import OPERATIONS, merge_nans, transposed
from hotprop.engines.native.codegen.memory import Matrix, Pointer
from hotprop.engines.native.codegen.values import (
    FLOAT,
    Value,
    at_least,
    at_most,
    full,
    integer,
    lanes,
    select,
)
from hotprop.engines.native.kernels.calling import Setting, Step, kernel
from hotprop.engines.native.kernels.records import BatchRows
from hotprop.formulas.tracing import Graph

_REDUCTIONS: dict[str, tuple[float, Callable[[Value, Value], Value]]] = {
    "row_sum": (0, operator.add),
    "row_max": (float("-inf"), at_least),
}


@kernel
def loss(
    step: Step,
    rows: BatchRows,
    outputs: Value,
    logits: Matrix,
    scratch: Pointer,
    dz: Matrix,
    *,
    formula: Graph,
    indices: bool,
) -> None:
    """Store each example's weighted loss in the results, and ∂(the batch's mean loss)/∂logits in `dz`."""
    targets = step.pointer("targets")
    example = step.example_finder()
    with _groups(rows, outputs, logits, scratch) as group:
        examples = [example(row) for row in group]
        for lane in range(lanes()):  # the next group's targets are scattered, and may be far from the cache
            later = example(at_most(group[0] + (lanes() + lane), step["count"] - step.first - 1))
            (targets + (later if indices else later * outputs)).prefetch()
        weight = Variable(full(1))
        with when(step["weights"] > 0):
            weight.value = step.pointer("weights").gather(examples)
        classes = targets.gather(examples) if indices else None

        def z_and_y(k: Value) -> list[Value]:
            z = (scratch + k * lanes()).vector()
            if classes is None:
                return [z, (targets + k).gather([number * outputs for number in examples])]
            return [z, select(classes.equals(k.to(FLOAT)), 1, 0)]

        shared = [step.setting(Setting.SMOOTHING), outputs.to(FLOAT).broadcast()]
        result = _across_outputs(formula, outputs, z_and_y, shared)
        losses = result(0, integer(0)) * weight.value
        share = weight.value / step.size.to(FLOAT)
        (step.pointer("results") + step.first + group[0]).store_partial(losses, rows.stop - group[0])
        with loop(0, outputs) as k:
            scratch[k * lanes()] = result(1, k) * share
        _transpose_back(group, outputs, scratch, lambda row, column, vector: dz.at(row, column).store(vector))


@kernel
def add_logits(
    step: Step,
    rows: BatchRows,
    outputs: Value,
    logits: Matrix,
    share: Pointer,
    total: Matrix,
    *,
    is_first: bool,
) -> None:
    """total += share × logits."""
    with rows.each() as row, loop(0, outputs, lanes()) as column:
        place = total.at(row, column)
        term = logits.at(row, column).vector() * share[0]
        place.store(term if is_first else place.vector() + term)


@kernel
def store_outputs(
    step: Step, rows: BatchRows, outputs: Value, logits: Matrix, scratch: Pointer, *, formula: Graph
) -> None:
    """Store formula(logits) in the results, which have `outputs` columns and no padding."""
    results = Matrix(step.pointer("results") + step.first * outputs, outputs)
    nan_probe = Variable(full(0))

    def store(row: Value, column: Value, vector: Value) -> None:
        results.at(row, column).store_partial(vector, outputs - column)

    with _groups(rows, outputs, logits, scratch) as group:
        result = _across_outputs(formula, outputs, lambda k: [(scratch + k * lanes()).vector()], [])
        with loop(0, outputs) as k:
            nan_probe.value = merge_nans(nan_probe.value, (scratch + k * lanes()).vector() * 0)
            scratch[k * lanes()] = result(0, k)
        _transpose_back(group, outputs, scratch, store)
    step.flag_non_finite(nan_probe.value)


@contextmanager
def _groups(rows: BatchRows, outputs: Value, logits: Matrix, scratch: Pointer) -> Iterator[list[Value]]:
    """Loop over groups with one row for each lane. `scratch` gets their logits, a vector for each output.

    A short group repeats its last row, which is then computed and stored twice over, to no harm.
    """
    with rows.each(lanes()) as top:
        group = [at_most(top + lane, rows.stop - 1) for lane in range(lanes())]
        with loop(0, outputs, lanes()) as column:
            for k, vector in enumerate(transposed([logits.at(row, column).vector() for row in group])):
                scratch[(column + k) * lanes()] = vector
        yield group


def _transpose_back(
    group: list[Value], outputs: Value, scratch: Pointer, store: Callable[[Value, Value, Value], None]
) -> None:
    with loop(outputs, (outputs + (lanes() - 1)) & -lanes()) as padding:
        scratch[padding * lanes()] = full(0)
    with loop(0, outputs, lanes()) as column:
        square = [(scratch + (column + k) * lanes()).vector() for k in range(lanes())]
        for row, vector in zip(group, transposed(square), strict=True):
            store(row, column, vector)


def _across_outputs(
    formula: Graph, outputs: Value, inputs_at: Callable[[Value], list[Value]], shared: list[Value]
) -> Callable[[int, Value], Value]:
    """Compute the formula's sums and maxima over the outputs, and all else that is the same for each output.

    The formula's first inputs differ from output to output; its last are `shared`. The function returned
    gives one of the formula's results at one output.
    """
    varying = set(range(formula.inputs - len(shared)))
    known = dict(enumerate(shared, start=len(varying)))

    def value_at(node: int, k: Value) -> Value:
        value: Value = formula.value(node, OPERATIONS, known | dict(enumerate(inputs_at(k))))
        return value

    for node, (operation, operands) in enumerate(formula.nodes[formula.inputs :], start=formula.inputs):
        if operation in _REDUCTIONS:
            initial, combine = _REDUCTIONS[operation]
            total = Variable(full(initial))
            with loop(0, outputs) as k:
                total.value = combine(total.value, value_at(operands[0], k))
            known[node] = total.value
        elif operation != "constant" and varying.intersection(operands):
            varying.add(node)
        else:
            formula.value(node, OPERATIONS, known)
    return lambda result, k: value_at(formula.outputs[result], k)
