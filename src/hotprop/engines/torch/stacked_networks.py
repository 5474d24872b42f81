"""Forward pass, backpropagation and update, as in `arrays`, for a stack of networks of one form."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hotprop.engines.torch.inputs import Embedder
from hotprop.engines.torch.operations import Backend
from hotprop.errors import SettingError
from hotprop.formulas.architecture import Architecture
from hotprop.formulas.optimizers import Optimizer
from hotprop.formulas.tracing import UntraceableError

ALIGNMENT = 16  # in numbers: each member's parameters start where wide loads can


class Batch(NamedTuple):
    """What one step reads. Each tensor is contiguous, and its first axis is the member."""

    x: Tensor
    y: Tensor  # a column for each output
    shares: Tensor  # each row's share of the gradient
    is_active: Tensor  # 1 if the member takes this step
    updates: Tensor  # (members, parameter arrays, `Optimizer.row_length`)
    masks: Sequence[Tensor]  # dropout's factors for each hidden layer, if there is dropout


class Pass(NamedTuple):
    logits: Tensor
    inputs: list[Tensor]  # of each layer, after dropout
    slopes: list[Tensor]  # of each hidden layer, after dropout


class StackedNetworks:
    def __init__(
        self, architecture: Architecture, optimizer: Optimizer, members: int, device: torch.device
    ) -> None:
        try:
            self.activation = architecture.activation.graph
            self.rule = optimizer.graph
            _ = architecture.task.score_graph
        except UntraceableError as error:
            raise SettingError(f'This formula can\'t run on tensors ({error}). Use device="cpu".') from None
        self.architecture, self.members, self.backend = (
            architecture,
            members,
            Backend(device, architecture.dtype),
        )
        # The parameters, then each slot of the optimiser's state.
        shape = 1 + optimizer.slots, members, math.ceil(architecture.size / ALIGNMENT) * ALIGNMENT
        self.memory = self.backend.constant(0.0).new_zeros(shape)[..., : architecture.size]
        sizes = [math.prod(shape) for shape in architecture.shapes.values()]
        parts = torch.split(self.memory[0], sizes, 1)
        self.named = {
            name: part.view(members, *shape)
            for (name, shape), part in zip(architecture.shapes.items(), parts, strict=True)
        }
        self.array_of_parameter = self.backend.indices(np.repeat(np.arange(len(sizes)), sizes))
        self.embedder = Embedder(architecture.embedding, self.backend) if architecture.embedding else None
        self.layers = len(architecture.widths) - 1

    def read(self, rows: Tensor) -> Tensor:
        x = rows.to(self.backend.dtype)
        scale = self.architecture.input_scale
        shift = self.architecture.input_shift
        return x if (scale, shift) == (1, 0) else x * scale + shift

    def step(self, batch: Batch, losses: Tensor, label_smoothing: float) -> None:
        """Train on one batch, and write each example's loss."""
        forward = self.forward(batch.x, batch.masks)
        constants = map(self.backend.constant, (label_smoothing, self.architecture.outputs))
        found, dz = self.backend.evaluate(
            self.architecture.task.score_graph, forward.logits, batch.y, *constants
        )
        gradient = self.backward(batch.x, forward, dz * batch.shares[..., None])
        self.update(gradient, batch.updates, batch.is_active > 0)
        losses.copy_(found[..., 0])

    def forward(self, x: Tensor, masks: Sequence[Tensor] = (), members: slice = slice(None)) -> Pass:
        named = {name: array[members] for name, array in self.named.items()}
        h = self.embedder.forward(x, named["scales"], named["tables"]) if self.embedder else x
        inputs, slopes = [], []
        for layer in range(self.layers):
            inputs.append(h)
            z = torch.baddbmm(named[f"biases.{layer}"][:, None], h, named[f"weights.{layer}"].mT)
            if layer < self.layers - 1:
                h, slope = self.backend.evaluate(self.activation, z)
                h, slope = (h * masks[layer], slope * masks[layer]) if masks else (h, slope)
                slopes.append(slope)
        return Pass(z, inputs, slopes)

    def backward(self, x: Tensor, forward: Pass, dz: Tensor) -> Tensor:
        """From `dz` = ∂loss/∂logits to each member's flat gradient."""
        gradients = {}
        for layer in reversed(range(self.layers)):
            gradients[f"weights.{layer}"] = dz.mT @ forward.inputs[layer]
            gradients[f"biases.{layer}"] = dz.sum(1)
            if layer:
                dz = (dz @ self.named[f"weights.{layer}"]) * forward.slopes[layer - 1]
        if self.embedder:
            at_inputs = dz @ self.named["weights.0"]
            tables = self.named["tables"]
            gradients["scales"], gradients["tables"] = self.embedder.backward(x, at_inputs, tables)
        return torch.cat([gradients[name].flatten(1) for name in self.named], dim=1)

    def update(self, gradient: Tensor, rows: Tensor, is_active: Tensor) -> None:
        """`rows` is (members, parameter arrays, `Optimizer.row_length`). Idle members stay as they are."""
        parameters, *state = arrays = self.memory.unbind()
        row = rows.permute(2, 0, 1).index_select(2, self.array_of_parameter).unbind()
        updated = self.backend.evaluate(self.rule, parameters, gradient, *state, *row)
        for array, values in zip(arrays, updated, strict=True):
            torch.where(is_active, values, array, out=array)
