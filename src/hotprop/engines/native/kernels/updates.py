"""The optimiser's update, as the epilogue of the product that gives the gradient."""

from collections.abc import Callable
from typing import NamedTuple

from hotprop.engines.native.codegen.functions import apply
from hotprop.engines.native.codegen.memory import Pointer
from hotprop.engines.native.codegen.values import Value, full, lanes
from hotprop.engines.native.kernels.calling import Step, kernel
from hotprop.engines.native.kernels.product import Product, multiply_overlapped
from hotprop.engines.native.kernels.records import Span
from hotprop.formulas.tracing import Graph

FLOATS_AHEAD = 512  # a little more than a tile


class Trainable(NamedTuple):
    """Parameters. Each slot of the optimiser's state has the same layout, `slot_stride` floats further on."""

    values: Pointer
    slot_stride: Value
    settings: Value  # where this array's coefficients start in a step's settings


@kernel
def update(
    step: Step, product: Product, rows: Span, parameters: Trainable, *, rule: Graph, bf16: bool
) -> None:
    """Wᵀ's gradient is xᵀ dz. It goes straight into the optimiser's rule, and is never stored."""
    depth = (step.size + 1) >> 1 if bf16 else step.size
    multiply_overlapped(product, rows, depth, updater(step, parameters, rule), bf16)


@kernel
def update_from(step: Step, gradients: Pointer, span: Span, parameters: Trainable, *, rule: Graph) -> None:
    """Apply the rule to a run of parameters whose gradients are stored, and set those back to zero."""
    epilogue = updater(step, parameters, rule)
    with span.each(lanes()) as offset:
        epilogue(offset, (gradients + offset).vector())
        gradients[offset] = full(0)


def updater(step: Step, parameters: Trainable, rule: Graph) -> Callable[..., None]:
    """A function that updates the vector of parameters at an offset, or only its first `count` lanes."""
    stored = len(rule.outputs)

    def epilogue(offset: Value, gradient: Value, count: Value | None = None) -> None:
        # Read afresh each time, since a tile leaves no registers to keep them in.
        row = [(coefficients + position)[0].broadcast() for position in range(rule.inputs - stored - 1)]
        places = [parameters.values + (offset + parameters.slot_stride * slot) for slot in range(stored)]
        parameter, *state = (p.vector() if count is None else p.partial_vector(count) for p in places)
        for place, value in zip(places, apply(rule, parameter, gradient, *state, *row), strict=True):
            if count is None:
                place.store(value)
                (place + FLOATS_AHEAD).prefetch(to_write=True)
            else:
                place.store_partial(value, count)

    coefficients = step.settings + parameters.settings
    return epilogue
