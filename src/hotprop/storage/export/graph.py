"""NumPy's notation for ONNX: computing with a `Tensor` adds nodes to its graph."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from hotprop import __version__
from hotprop.formulas import Array, Value
from hotprop.formulas.tracing import Graph

OPSETS = {"": 20, "ai.onnx.ml": 4}  # the first that can split text and look up doubles
STRING = np.dtype(object)
ROWS = "rows"  # the name of axis 0, which has any length

_OPERATORS = {
    "add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "negative": "Neg",
    "absolute": "Abs", "maximum": "Max", "minimum": "Min", "floor": "Floor", "rint": "Round",
    "sqrt": "Sqrt", "exp": "Exp", "log": "Log", "tanh": "Tanh", "matmul": "MatMul", "power": "Pow",
    "less": "Less", "less_equal": "LessOrEqual", "greater": "Greater", "greater_equal": "GreaterOrEqual",
    "equal": "Equal", "isnan": "IsNaN", "bitwise_and": "And", "bitwise_or": "Or", "invert": "Not",
}  # fmt: skip


class Builder:
    def __init__(self) -> None:
        self._inputs: list[ValueInfoProto] = []
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._known: dict[tuple[Any, ...], Tensor] = {}  # so that members share their common work
        self._names: set[str] = set()
        self._numbers = count()

    def input(self, name: str, dtype: DTypeLike, shape: Sequence[int]) -> Tensor:
        """`shape` is one example's. Declare inputs first, while their names are free."""
        tensor = Tensor(self, self._unused(name), dtype)
        self._inputs.append(tensor.declared(shape))
        return tensor

    def constant(self, value: Any, dtype: DTypeLike | None = None) -> Tensor:
        array = np.asarray(value, dtype)
        key = (array.dtype, array.shape, tuple(array.flat) if array.dtype == STRING else array.tobytes())
        if key not in self._known:
            self._known[key] = tensor = Tensor(self, self._unused(f"c{next(self._numbers)}"), array.dtype)
            self._constants.append(numpy_helper.from_array(array, tensor.name))
        return self._known[key]

    def node(
        self, operator: str, operands: Sequence[Any], dtype: DTypeLike, spare: int = 0, **attributes: Any
    ) -> Tensor:
        """The first output of an ONNX operator, which has `spare` more. Arrays become constants."""
        inputs = [(each if isinstance(each, Tensor) else self.constant(each)).name for each in operands]
        for name, value in attributes.items():
            if isinstance(value, np.ndarray):
                attributes[name] = numpy_helper.from_array(value)
        node = helper.make_node(operator, inputs, [], **attributes)
        key = (node.SerializeToString(),)
        if key not in self._known:
            node.output.extend(self._unused(f"{operator}{next(self._numbers)}") for _ in range(1 + spare))
            node.name = node.output[0]
            self._nodes.append(node)
            self._known[key] = Tensor(self, node.name, dtype)
        return self._known[key]

    def finish(
        self, results: Mapping[str, tuple[Tensor, Sequence[int]]], facts: dict[str, str]
    ) -> ModelProto:
        """Each result has its name, and one example's shape."""
        nodes = list(self._nodes)
        outputs = []
        for name, (result, shape) in results.items():
            output = Tensor(self, self._unused(name), result.dtype)
            nodes.append(helper.make_node("Identity", [result.name], [output.name]))
            outputs.append(output.declared(shape))
        used = {node.domain for node in nodes}
        model = helper.make_model_gen_version(  # the oldest file version that has these operators
            helper.make_graph(nodes, "hotprop", self._inputs, outputs, self._constants),
            opset_imports=[helper.make_opsetid(*opset) for opset in OPSETS.items() if opset[0] in used],
            producer_name="hotprop",
            producer_version=__version__,
        )
        helper.set_model_props(model, facts)
        return model

    def _unused(self, name: str) -> str:
        while not name or name in self._names:
            name += "_"
        self._names.add(name)
        return name


class Tensor(NDArrayOperatorsMixin):
    """A value in the graph. Axis 0 counts the examples, and types are promoted as in NumPy."""

    def __init__(self, builder: Builder, name: str, dtype: DTypeLike) -> None:
        self.builder, self.name, self.dtype = builder, name, np.dtype(dtype)

    def apply(self, operator: str, *others: Any, dtype: DTypeLike | None = None, **attributes: Any) -> Tensor:
        return self.builder.node(operator, (self, *others), dtype or self.dtype, **attributes)

    def astype(self, dtype: DTypeLike) -> Tensor:
        return self if dtype == self.dtype else self.apply("Cast", dtype=dtype, to=_element_type(dtype))

    def columns(self, chosen: int | Sequence[int] | Array) -> Tensor:
        """`self[:, chosen]`."""
        return self.apply("Gather", np.asarray(chosen, np.int64), axis=1)

    def __getitem__(self, index: tuple[slice, slice]) -> Tensor:
        """Only `self[:, start:stop]`."""
        return self.columns(range(index[1].start, index[1].stop))

    def each_as(self, *shape: int) -> Tensor:
        """With each example reshaped."""
        return self.apply("Reshape", np.array([-1, *shape], np.int64))

    def picks(self, table: Array) -> Tensor:
        """`table[self]`."""
        return self.builder.node("Gather", (table, self), table.dtype)

    def reduced(self, operator: str, axis: int = 1, keepdims: bool = True) -> Tensor:
        return self.apply(operator, np.array([axis], np.int64), keepdims=int(keepdims))

    def declared(self, shape: Sequence[int]) -> ValueInfoProto:
        return helper.make_tensor_value_info(self.name, _element_type(self.dtype), [ROWS, *shape])

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Value:
        if method != "__call__" or options or ufunc.__name__ not in _OPERATORS:
            return NotImplemented
        kinds = [type(each) if _is_weak(each) else _dtype(each) for each in operands]
        *dtypes, result = ufunc.resolve_dtypes((*kinds, None))
        return self.builder.node(
            _OPERATORS[ufunc.__name__], list(map(self._as, operands, dtypes, strict=True)), result
        )

    def __array_function__(self, function: Any, _: Any, operands: Any, options: Any) -> Value:
        if function is np.clip:
            x, low, high = operands
            return np.minimum(np.maximum(x, low), high)
        if function is np.hstack or (function is np.concatenate and options == {"axis": 1}):
            first, *rest = operands[0]
            return first.apply("Concat", *rest, axis=1) if rest else first
        if function is np.take and options == {"axis": 1}:
            return self.columns(operands[1])
        if function is np.max and options == {"axis": 1, "keepdims": True}:
            return self.reduced("ReduceMax")
        if function is np.where:
            condition, *choices = operands
            dtype = np.result_type(*(each if _is_weak(each) else _dtype(each) for each in choices))
            return condition.apply("Where", *(self._as(each, dtype) for each in choices), dtype=dtype)
        return NotImplemented

    def __bool__(self) -> bool:
        raise TypeError("a graph can't branch on a value; use numpy.where")

    def _as(self, value: Any, dtype: np.dtype[Any]) -> Tensor:
        return value.astype(dtype) if isinstance(value, Tensor) else self.builder.constant(value, dtype)


def replay(formula: Graph, x: Tensor) -> Value:
    """A traced formula's first result."""
    operations: dict[str, Callable[..., Value]] = {name: getattr(np, name) for name in (*_OPERATORS, "where")}
    operations |= {
        "constant": partial(x.builder.constant, dtype=x.dtype),
        "row_sum": partial(Tensor.reduced, operator="ReduceSum"),
        "row_max": partial(Tensor.reduced, operator="ReduceMax"),
    }
    return formula.value(formula.outputs[0], operations, {0: x})


def _is_weak(value: Any) -> bool:
    """As in NumPy, Python's own numbers take the other operand's precision."""
    return type(value) in (int, float)


def _dtype(value: Any) -> np.dtype[Any]:
    return STRING if isinstance(value, str) else value.dtype


def _element_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
