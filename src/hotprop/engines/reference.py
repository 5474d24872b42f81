"""The reference engine: forward pass, backpropagation and update, in NumPy, to be read."""

from collections.abc import Callable, Sequence

import numpy as np

from hotprop.engines.contract import Examples, Inputs, NotFiniteError, StepConfig, Steps
from hotprop.formulas import Array, Floats
from hotprop.formulas.architecture import Architecture, Parameters, Trace
from hotprop.formulas.noise import UNIFORM_STEPS, draw

ROWS_AT_ONCE = 1024  # bounds the memory that prediction needs


def forward(parameters: Parameters, x: Floats, masks: Sequence[Floats] = ()) -> Trace:
    """z = h Wᵀ + b and h = φ(z), layer by layer. `masks` are the hidden layers' dropout factors."""
    architecture = parameters.architecture
    h = architecture.embedding.forward(x, parameters.named) if architecture.embedding else x
    trace = Trace([], [h])
    for layer, (W, b) in enumerate(zip(parameters.weights, parameters.biases, strict=True)):
        z = h @ W.T + b
        is_last = layer == len(parameters.weights) - 1
        h = architecture.task.output(z) if is_last else architecture.activation.function(z)
        trace.preactivations.append(z)
        trace.activations.append(h)
        if masks and not is_last:
            h = h * masks[layer]
    return trace


def backward(
    parameters: Parameters, x: Floats, trace: Trace, dz: Floats, masks: Sequence[Floats]
) -> Parameters:
    """The chain rule, from `dz` = ∂loss/∂logits back to the gradient of every parameter."""
    architecture = parameters.architecture
    gradients = Parameters(architecture)
    for layer in reversed(range(len(parameters.weights))):
        h = trace.activations[layer]
        mask = masks[layer - 1] if masks and layer else 1
        gradients.weights[layer] = dz.T @ (h * mask)
        gradients.biases[layer] = dz.sum(axis=0)
        if layer:
            dh = (dz @ parameters.weights[layer]) * mask
            dz = dh * architecture.activation.slope(trace.preactivations[layer - 1], h)
    if architecture.embedding:
        for name, gradient in architecture.embedding.backward(x, dz @ parameters.weights[0]).items():
            gradients.named[name][:] = gradient
    return gradients


class Trainer:
    def __init__(self, parameters: Parameters, state: Floats, config: StepConfig) -> None:
        self.architecture = parameters.architecture
        self.config = config
        self.steps_taken = 0
        self.speed = 1
        self.memory = np.vstack([parameters.flat, state])
        self.parameters, *self.state = (Parameters(self.architecture, flat) for flat in self.memory)

    @np.errstate(all="ignore")  # the training loop watches the loss, and explains what went wrong
    def run(self, examples: Examples, steps: Steps) -> Floats:
        size = self.config.batch_size
        batches = np.split(steps.order, range(size, len(steps.order), size))
        return np.concatenate([self._step(examples, rows, steps, step) for step, rows in enumerate(batches)])

    def _step(self, examples: Examples, rows: Array, steps: Steps, step: int) -> Floats:
        architecture = self.architecture
        config = self.config
        key = steps.keys[step]
        x = _read(architecture, examples.inputs[rows])
        y = architecture.task.target_rows(examples.targets[rows], architecture.outputs).astype(
            architecture.dtype
        )
        weights = 1 if examples.weights is None else examples.weights[rows, np.newaxis]
        if config.distortion:
            uniform = _uniform(~key, len(rows), len(config.distortion.fields))
            x = config.distortion.apply(x, (2 * uniform - 1) * steps.distortion[step])
        masks = self._dropout_masks(key, len(rows), steps.dropout[step]) if config.has_dropout else []

        trace = forward(self.parameters, x, masks)
        losses, dz = architecture.task.score(trace.logits, y, config.label_smoothing, architecture.outputs)
        gradients = backward(self.parameters, x, trace, dz * weights / len(rows), masks)
        for name, row in zip(
            architecture.shapes, steps.updates[step].astype(architecture.dtype), strict=True
        ):
            parameter, *state = arrays = [part.named[name] for part in (self.parameters, *self.state)]
            updated = config.optimizer.update(parameter, gradients.named[name], state, row)
            touched = np.unique(x[:, -len(parameter) :].indices) if name == "bag" else slice(None)
            for array, values in zip(arrays, updated, strict=True):
                array[touched] = values[touched]
        self.steps_taken += 1
        return np.asarray((losses * weights)[:, 0])

    def _dropout_masks(self, key: np.uint32, rows: int, rate: float) -> list[Floats]:
        """Silence each unit with probability `rate`, and scale the rest up so that the mean is unchanged."""
        hidden = self.architecture.widths[1:-1]
        masks = (_uniform(key, rows, sum(hidden)) >= np.float32(rate)) / (1 - rate)
        return np.split(masks.astype(self.architecture.dtype), np.cumsum(hidden[:-1], dtype=int), axis=1)

    def logits(self, X: Inputs) -> Floats:
        return Predictor(self.parameters).logits(X, threads=None)

    def export(self, parameters: Floats, state: Floats | None = None) -> None:
        parameters[:] = self.memory[0]
        if state is not None:
            state[:] = self.memory[1:]


class Predictor:
    def __init__(self, parameters: Parameters) -> None:
        self.parameters = parameters

    @np.errstate(all="ignore")
    def trace(self, X: Inputs) -> Trace:
        trace = forward(self.parameters, _read(self.parameters.architecture, X))
        if not np.isfinite(trace.logits).all():
            raise NotFiniteError
        return trace

    def logits(self, X: Inputs, threads: int | None) -> Floats:
        return self._in_pieces(X, lambda trace: trace.logits)

    def output(self, X: Inputs, threads: int | None) -> Floats:
        return self._in_pieces(X, lambda trace: trace.output)

    def _in_pieces(self, X: Inputs, pick: Callable[[Trace], Floats]) -> Floats:
        starts = range(0, max(X.shape[0], 1), ROWS_AT_ONCE)
        return np.concatenate([pick(self.trace(X[start : start + ROWS_AT_ONCE])) for start in starts])


def _read(architecture: Architecture, rows: Inputs) -> Inputs:
    """Dense rows, unless they end in a bag."""
    x = rows.astype(architecture.dtype)
    if not architecture.bag.size:
        x = (
            x if isinstance(x, np.ndarray) else x.toarray()
        ) * architecture.input_scale + architecture.input_shift
    if not np.isfinite(x if isinstance(x, np.ndarray) else x.data).all():
        raise NotFiniteError
    return x


def _uniform(key: np.uint32, rows: int, columns: int) -> Floats:
    row, column = np.indices((rows, columns), dtype=np.uint32, sparse=True)
    return np.asarray(draw(key, row, column, columns) / UNIFORM_STEPS)
