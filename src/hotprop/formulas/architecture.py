"""A network as engines see it: its fixed form, and its parameters in one flat array."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from hotprop.errors import SettingError, ShapeError
from hotprop.formulas import Floats
from hotprop.formulas.activations import Activation
from hotprop.formulas.embedding import Bag, Embedding
from hotprop.formulas.tasks import Task

MAX_PARAMETERS, MAX_LAYERS = 1_000_000_000, 1000
CACHE_LINE = 64  # bytes


@dataclass(frozen=True)
class Architecture:
    widths: tuple[int, ...]
    task: Task
    activation: Activation
    dtype: np.dtype[Any]
    input_scale: float = 1.0
    input_shift: float = 0.0
    embedding: Embedding | None = None

    def __post_init__(self) -> None:
        if len(self.widths) < 2 or min(self.widths) < 1:
            raise ShapeError(
                f"widths runs from the inputs to the outputs, each at least 1; got {list(self.widths)}."
            )
        if (layers := len(self.widths) - 1) > MAX_LAYERS:
            raise SettingError(f"That is {layers:,} layers; the limit is {MAX_LAYERS:,}. Use fewer layers.")
        self.task.check_outputs(self.outputs)
        if self.embedding and self.embedding.outputs != self.widths[0]:
            raise ShapeError(
                f"The embedding gives {self.embedding.outputs} inputs, "
                f"but the first width is {self.widths[0]}."
            )
        if self.bag.size and (self.input_scale, self.input_shift) != (1, 0):
            raise SettingError("A network with a bag can't scale or shift its inputs.")
        if self.dtype not in (np.float32, np.float64):
            raise SettingError(f'dtype must be "float32" or "float64", not {self.dtype}.')
        # Kernels count on 0 × input_scale being 0.
        if not (np.abs([self.input_scale, self.input_shift]) <= np.finfo(self.dtype).max).all():
            raise SettingError(f"input_scale and input_shift must be finite in {self.dtype}.")
        if self.size > MAX_PARAMETERS:
            raise SettingError(
                f"That is {self.size:,} parameters; the limit is {MAX_PARAMETERS:,}. Use narrower layers."
            )

    @cached_property
    def inputs(self) -> int:
        """The number of columns of X."""
        return self.embedding.inputs if self.embedding else self.widths[0]

    @cached_property
    def bag(self) -> Bag:
        return self.embedding.bag if self.embedding else Bag()

    @property
    def outputs(self) -> int:
        return self.widths[-1]

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Each parameter array by name, in the order of the flat array."""
        shapes: dict[str, tuple[int, ...]] = {}
        for layer, (inputs, units) in enumerate(pairwise(self.widths)):
            shapes |= {f"weights.{layer}": (units, inputs), f"biases.{layer}": (units,)}
        return shapes | (self.embedding.shapes if self.embedding else {})

    @cached_property
    def size(self) -> int:
        return sum(map(math.prod, self.shapes.values()))

    @cached_property
    def products(self) -> int:
        """Multiplications in one example's forward pass."""
        return sum(inputs * units for inputs, units in pairwise(self.widths))


class LayerArrays(list[Floats]):
    """An array a layer. Assigning to an entry writes into the array, so the network sees the change."""

    def __setitem__(self, layer: Any, values: Any) -> None:
        if isinstance(layer, slice):
            LayerArrays(self[layer]).assign(values)
        elif np.shape(values) != self[layer].shape:
            raise ShapeError(
                f"Layer {layer} holds shape {self[layer].shape}, but got {np.shape(values)}. "
                "Weights are (units, inputs) and biases are (units,)."
            )
        else:
            self[layer][...] = values

    def assign(self, arrays: Iterable[Any]) -> None:
        arrays = list(arrays)
        if len(arrays) != len(self):
            raise ShapeError(f"The network has {len(self)} layers, but got {len(arrays)} arrays.")
        for layer, values in enumerate(arrays):
            self[layer] = values


class Parameters:
    """Named views of one flat array. Gradients and an optimiser's state have the same form."""

    def __init__(self, architecture: Architecture, flat: Floats | None = None) -> None:
        self.architecture = architecture
        self.flat = _aligned_zeros(architecture.size, architecture.dtype) if flat is None else flat
        if (self.flat.shape, self.flat.dtype) != ((architecture.size,), architecture.dtype) or (
            not self.flat.flags.c_contiguous  # native code is given only its address
        ):
            raise ShapeError(
                f"The parameters must be one contiguous array of {architecture.size} {architecture.dtype} "
                f"numbers; got {self.flat.dtype} of shape {self.flat.shape} and strides {self.flat.strides}."
            )
        self.named: dict[str, Floats] = {}
        start = 0
        for name, shape in architecture.shapes.items():
            self.named[name] = self.flat[start : start + math.prod(shape)].reshape(shape)
            start += math.prod(shape)
        layers = range(len(architecture.widths) - 1)
        self.weights = LayerArrays(self.named[f"weights.{layer}"] for layer in layers)
        self.biases = LayerArrays(self.named[f"biases.{layer}"] for layer in layers)

    def __reduce__(self) -> tuple[Any, ...]:
        return Parameters, (self.architecture, self.flat)  # copies of the views would no longer be views


def _aligned_zeros(size: int, dtype: np.dtype[Any]) -> Floats:
    """They start on a cache line, so that fewer loads straddle two."""
    memory = np.zeros(size + CACHE_LINE // dtype.itemsize, dtype)
    return memory[-memory.ctypes.data % CACHE_LINE // dtype.itemsize :][:size]


class Trace(NamedTuple):
    """One forward pass: `preactivations` are z(1) … z(L); `activations` are h(0) = x … h(L) = output."""

    preactivations: list[Floats]
    activations: list[Floats]

    @property
    def logits(self) -> Floats:
        return self.preactivations[-1]

    @property
    def output(self) -> Floats:
        return self.activations[-1]
