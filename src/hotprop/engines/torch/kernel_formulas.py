"""Writes a traced formula as a Triton function, so that the kernels hold no copy of it."""

import hashlib
import linecache
from collections.abc import Sequence
from functools import cache
from typing import Any

import triton
import triton.language as tl

from hotprop.formulas.tracing import Graph

_EXPRESSIONS = {
    "constant": "tl.full((), float('{}'), tl.float32)",
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "{} / {}",
    "negative": "-{}",
    "absolute": "tl.abs({})",
    "maximum": "tl.maximum({}, {}, tl.PropagateNan.ALL)",
    "minimum": "tl.minimum({}, {}, tl.PropagateNan.ALL)",
    "sqrt": "tl.sqrt({})",
    "exp": "tl.exp({})",
    "log": "tl.log({})",
    "tanh": "_tanh({})",
    "less": "{} < {}",
    "less_equal": "{} <= {}",
    "greater": "{} > {}",
    "greater_equal": "{} >= {}",
    "equal": "{} == {}",
    "where": "tl.where({}, {}, {})",
    "row_sum": "tl.sum(tl.where(is_unit, {}, 0.0), 1, keep_dims=True)",
    "row_max": "tl.max(tl.where(is_unit, {}, float('-inf')), 1, keep_dims=True)",
}


@triton.jit
def _tanh(x: tl.tensor) -> tl.tensor:
    """Near 0, where the exponential's digits cancel, it is the Taylor series."""
    square = x * x
    series = x + x * square * (-1 / 3 + square * (2 / 15 - square * 17 / 315))
    return tl.where(square < 0.04, series, 1 - 2 / (tl.exp(2 * x) + 1))


@cache
def function(formula: Graph, *more_arguments: str) -> Any:
    """Takes the formula's inputs and returns its outputs. Reductions need the argument "is_unit"."""
    results = ", ".join(f"v{output}" for output in formula.outputs)
    inputs = [f"v{number}" for number in range(formula.inputs)]
    return _compiled([*inputs, *more_arguments], [*_statements(formula), f"return {results}"])


@cache
def update_rule(rule: Graph) -> Any:
    """Applies `Optimizer.graph` to the parameters at `cells`, and to their state, in place."""
    stored = [f"cells + {slot} * SLOT_STRIDE" for slot in range(len(rule.outputs))]
    parameter, *state = (f"tl.load({cells}, inside)" for cells in stored)
    settings = [f"tl.load(settings + {at})" for at in range(rule.inputs - len(stored) - 1)]
    reads = [f"v{at} = {value}" for at, value in enumerate([parameter, "gradient", *state, *settings])]
    writes = [f"tl.store({cells}, v{at}, inside)" for cells, at in zip(stored, rule.outputs, strict=True)]
    arguments = ["cells", "gradient", "settings", "inside", "SLOT_STRIDE: tl.constexpr"]
    return _compiled(arguments, [*reads, *_statements(rule), *writes])


def _statements(formula: Graph) -> list[str]:
    return [
        f"v{number} = "
        + _EXPRESSIONS[operation].format(*(at if operation == "constant" else f"v{at}" for at in operands))
        for number, (operation, operands) in enumerate(formula.nodes)
        if operation != "input"
    ]


def _compiled(arguments: Sequence[str], statements: Sequence[str]) -> Any:
    body = "\n    ".join([f"({', '.join(arguments)}):", *statements])
    name = f"formula_{hashlib.sha256(body.encode()).hexdigest()[:16]}"
    source, file = f"def {name}{body}\n", f"<{name}>"
    linecache.cache[file] = (len(source), None, source.splitlines(True), file)  # Triton reads the source
    scope = {"__name__": __name__, "tl": tl, "_tanh": _tanh}
    exec(compile(source, file, "exec"), scope)
    return triton.jit(scope[name])
