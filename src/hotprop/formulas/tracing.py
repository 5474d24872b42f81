"""Records what a NumPy formula does, so that it can be replayed as machine code or as an ONNX graph."""

import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from hotprop.errors import HotpropError
from hotprop.formulas import Value

# What every backend provides, under NumPy's names. "row_sum" and "row_max" reduce each example's outputs.
ARITHMETIC = frozenset(
    {"add", "subtract", "multiply", "divide", "negative", "absolute", "maximum", "minimum"}
    | {"sqrt", "exp", "log", "tanh"}
)
COMPARISONS = frozenset({"less", "less_equal", "greater", "greater_equal", "equal"})
REDUCTIONS = frozenset({"row_sum", "row_max"})


class UntraceableError(TypeError):
    """The formula uses something that only real arrays can do."""


class Node(NamedTuple):
    """One operation. `operands` are earlier nodes' numbers, an input's number, or a constant."""

    operation: str
    operands: tuple[Any, ...]


class Graph(NamedTuple):
    """A formula as a list of operations, each computed once. Equal formulas give equal graphs."""

    nodes: tuple[Node, ...]
    outputs: tuple[int, ...]

    @property
    def inputs(self) -> int:
        """They are the first nodes."""
        return sum(node.operation == "input" for node in self.nodes)

    def evaluate(self, operations: Mapping[str, Callable[..., Value]], *inputs: Value) -> list[Value]:
        """Replay the formula with a backend's own `operations`, which include "constant"."""
        known = dict(enumerate(inputs))
        return [self.value(output, operations, known) for output in self.outputs]

    def value(
        self, number: int, operations: Mapping[str, Callable[..., Value]], known: dict[int, Value]
    ) -> Value:
        """One node's value, computing only what it needs and `known` lacks."""
        if number not in known:
            operation, operands = self.nodes[number]
            if operation != "constant":
                operands = tuple(self.value(operand, operations, known) for operand in operands)
            known[number] = operations[operation](*operands)
        return known[number]


def trace(formula: Callable[..., Sequence[Value]], inputs: int) -> Graph:
    """Call `formula`, which returns a sequence, on stand-ins for its `inputs` arguments."""
    tape = _Tape()
    stand_ins = [tape.note(Node("input", (number,))) for number in range(inputs)]
    try:
        outputs = tuple(tape.as_number(result).number for result in formula(*stand_ins))
    except HotpropError:
        raise
    except (TypeError, AttributeError, ValueError) as error:
        raise UntraceableError(str(error)) from error
    return Graph(tuple(tape.nodes), outputs)


class _Tape:
    def __init__(self) -> None:
        self.nodes: dict[Node, int] = {}

    def note(self, node: Node) -> _StandIn:
        return _StandIn(self, self.nodes.setdefault(node, len(self.nodes)), node.operation in COMPARISONS)

    def as_number(self, value: Any) -> _StandIn:
        if isinstance(value, _StandIn):
            return self.apply("where", value, 1, 0) if value.is_condition else value
        if isinstance(value, numbers.Real):
            return self.note(Node("constant", (float(value),)))
        raise UntraceableError(f"a {type(value).__name__} can't be part of a compiled formula")

    def apply(self, operation: str, *operands: Any) -> _StandIn:
        if operation == "add" and all(getattr(operand, "is_condition", False) for operand in operands):
            operation = "bitwise_or"  # as in NumPy, True + True is True
        if operation in _REWRITES:
            return self.as_number(_REWRITES[operation](*map(self.as_number, operands[:1]), *operands[1:]))
        if operation == "where":
            condition, yes, no = operands
            if not getattr(condition, "is_condition", False):
                condition, yes, no = self.apply("equal", condition, 0), no, yes
            return self.note(
                Node("where", (condition.number, *(self.as_number(x).number for x in (yes, no))))
            )
        if operation not in ARITHMETIC | COMPARISONS | REDUCTIONS:
            raise UntraceableError(f"numpy.{operation} has no compiled form")
        return self.note(Node(operation, tuple(self.as_number(operand).number for operand in operands)))


class _StandIn(NDArrayOperatorsMixin):
    def __init__(self, tape: _Tape, number: int, is_condition: bool) -> None:
        self.tape, self.number, self.is_condition = tape, number, is_condition

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> _StandIn:
        if method != "__call__" or options:
            raise UntraceableError(f"this use of numpy.{ufunc.__name__} has no compiled form")
        return self.tape.apply(ufunc.__name__, *operands)

    def __array_function__(self, function: Any, _: Any, operands: Any, options: Any) -> _StandIn:
        if options == {"axis": 1, "keepdims": True}:
            return self.tape.apply(f"row_{function.__name__}", *operands)
        if options:
            raise UntraceableError(f"this use of numpy.{function.__name__} has no compiled form")
        return self.tape.apply(function.__name__, *operands)

    def __bool__(self) -> bool:
        raise UntraceableError("a formula can't branch on a value; use numpy.where")

    dtype = np.dtype(np.float32)

    def astype(self, dtype: Any) -> _StandIn:
        if not self.is_condition and np.dtype(dtype) not in (np.float32, np.float64):
            raise UntraceableError(f"rounding to {np.dtype(dtype)} has no compiled form")
        return self.tape.as_number(self)


def _whole_power(base: Value, exponent: Any) -> Value:
    if not isinstance(exponent, int | float) or exponent not in range(17):
        raise UntraceableError("only whole powers from 0 to 16 have a compiled form")
    return base * _whole_power(base, exponent - 1) if exponent else 1


def _log1p(x: Value) -> Value:
    # Kahan: the second term gives back what rounding 1 + x lost.
    return np.log(1 + x) + (x - ((1 + x) - 1)) / (1 + x)


# Operations that backends needn't know, in terms of those they do.
_REWRITES: dict[str, Callable[..., Value]] = {
    "power": _whole_power,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "expm1": lambda x: np.tanh(x / 2) * (np.exp(x) + 1),  # which cancels nothing near 0
    "log1p": _log1p,
    "logaddexp": lambda a, b: np.maximum(a, b) + _log1p(np.exp(-abs(a - b))),
    "sign": lambda x: (x > 0) - (x < 0),
    "clip": lambda x, low, high: np.minimum(np.maximum(x, low), high),
    "bitwise_and": lambda a, b: a * b,
    "bitwise_or": np.maximum,
    "ones_like": lambda _: 1,
    "zeros_like": lambda _: 0,
}
