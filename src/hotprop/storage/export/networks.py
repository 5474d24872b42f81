"""A network's forward pass."""

import numpy as np

from hotprop.errors import SettingError
from hotprop.formulas import Value
from hotprop.formulas.activations import Activation
from hotprop.formulas.architecture import Parameters
from hotprop.formulas.embedding import Embedding
from hotprop.formulas.interpolation import between, split
from hotprop.formulas.tracing import Graph, UntraceableError, trace
from hotprop.storage.export.graph import replay


def logits(parameters: Parameters, x: Value) -> Value:
    architecture = parameters.architecture
    h = x.astype(architecture.dtype)
    if (architecture.input_scale, architecture.input_shift) != (1, 0):
        h = h * architecture.input_scale + architecture.input_shift
    if architecture.embedding:
        h = _embedded(architecture.embedding, parameters, h)
    for layer, (W, b) in enumerate(zip(parameters.weights, parameters.biases, strict=True)):
        if layer:
            h = replay(_traced(architecture.activation), h)
        h = h.apply("Gemm", W, b, transB=1)
    return h


def _embedded(embedding: Embedding, parameters: Parameters, x: Value) -> Value:
    parts = []
    summed = []
    if embedding.bag.width:
        summed = [x.columns(range(embedding.dense, embedding.inputs)) @ parameters.named["bag"]]
    x = embedding.selected(x)
    if embedding.lookups:
        column, start, size, _ = embedding.tables
        rows = embedding.table_rows(parameters.named["tables"])
        below: Value
        beyond: Value
        below, beyond = split(x.columns(column), size)
        low, high = ((below + start + step).picks(rows) for step in (0, 1))
        parts.append(between(low, high, beyond.each_as(len(column), 1)).each_as(embedding.looked_up))
    if embedding.values:
        parts.append(x.columns(range(embedding.values)) * parameters.named["scales"])
    return np.hstack(parts + summed)


def _traced(activation: Activation) -> Graph:
    try:
        return trace(lambda z: [activation.function(z)], inputs=1)
    except UntraceableError as error:
        raise SettingError(
            f"This activation can't be exported: {error}. "
            "Write it with arithmetic, comparisons and NumPy's exp, log, sqrt, tanh, maximum and where."
        ) from None
