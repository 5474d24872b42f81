"""`StackedNetworks.step` in two kernels a layer or fewer, where PyTorch's operations launch dozens."""

import itertools
from typing import NamedTuple

import triton
from torch import Tensor

from hotprop.engines.torch import kernel_formulas, kernels
from hotprop.engines.torch.stacked_networks import Batch, StackedNetworks

MIN_SIDE = 16  # of a product on the tensor cores
PROGRAMS = 96  # about as many as a large GPU runs at once; a layer with fewer gets smaller tiles
TILE_SIDES = ((64, 64), (32, 64), (32, 32), (16, 32), (16, 16))
CELLS_IN_DEPTH = 4096  # of one operand, which bounds shared memory
MAX_DEPTH = 128
WARPS = 4


class Tile(NamedTuple):
    """The part of a matrix product that one program computes, and the terms that it sums at once."""

    rows: int
    columns: int
    depth: int

    def counts(self, rows: int, columns: int) -> tuple[int, int]:
        return triton.cdiv(rows, self.rows), triton.cdiv(columns, self.columns)


class FusedStep:
    def __init__(self, stack: StackedNetworks, batch_size: int, label_smoothing: float) -> None:
        self.stack, self.batch_size, self.label_smoothing = stack, batch_size, float(label_smoothing)
        self.widths = widths = tuple(stack.architecture.widths)
        self.outputs, self.slopes, self.deltas = (
            [stack.memory.new_empty(stack.members, batch_size, units) for units in layers]
            for layers in (widths[1:-1], widths[1:-1], widths[1:])
        )
        self.weights, self.biases = (
            tuple(stack.named[f"{kind}.{layer}"] for layer in range(stack.layers))
            for kind in ("weights", "biases")
        )

    def __call__(self, batch: Batch, losses: Tensor) -> None:
        inputs = (batch.x, *self.outputs)
        for layer in range(self.stack.layers - 1):
            self._forward(layer, inputs[layer], batch.masks[layer] if batch.masks else None)
        self._head(inputs[-1], batch, losses)
        for layer in reversed(range(1, self.stack.layers - 1)):
            self._backward(layer)
        self._update(inputs, batch)

    def _forward(self, layer: int, h: Tensor, mask: Tensor | None) -> None:
        result = self.batch_size, self.widths[layer + 1]
        tile = self._tile([result], self.widths[layer])
        arrays = h, self.weights[layer], self.biases[layer], mask, self.outputs[layer], self.slopes[layer]
        kernels.forward[*tile.counts(*result), self.stack.members](
            *arrays,
            kernel_formulas.function(self.stack.activation),
            *self._sizes(layer),
            tuple(tile),
            num_warps=WARPS,
        )

    def _head(self, h: Tensor, batch: Batch, losses: Tensor) -> None:
        layer, units = self.stack.layers - 1, _side(self.widths[-1])
        tile = Tile(MIN_SIDE, units, min(_side(self.widths[-2]), CELLS_IN_DEPTH // units))
        earlier = (self.slopes[-1], self.deltas[-2]) if layer else (None, None)
        arrays = h, self.weights[layer], self.biases[layer], batch.y, batch.shares, losses, self.deltas[layer]
        score = kernel_formulas.function(self.stack.architecture.task.score_graph, "is_unit")
        kernels.head[*tile.counts(self.batch_size, units), self.stack.members](
            *arrays, *earlier, self.label_smoothing, score, *self._sizes(layer), tuple(tile), num_warps=WARPS
        )

    def _backward(self, layer: int) -> None:
        result = self.batch_size, self.widths[layer]
        tile = self._tile([result], self.widths[layer + 1])
        arrays = self.deltas[layer], self.weights[layer], self.slopes[layer - 1], self.deltas[layer - 1]
        kernels.backward[*tile.counts(*result), self.stack.members](
            *arrays, *self._sizes(layer), tuple(tile), num_warps=WARPS
        )

    def _update(self, inputs: tuple[Tensor, ...], batch: Batch) -> None:
        stack = self.stack
        results = [(units, width) for width, units in itertools.pairwise(self.widths)]
        tile = self._tile(results, self.batch_size)
        first_tiles = (0, *itertools.accumulate(_programs(tile, [result]) for result in results))
        arrays = inputs, tuple(self.deltas), self.weights, self.biases, batch.updates, batch.is_active
        strides = stack.memory.stride(1), stack.memory.stride(0), batch.updates.shape[-1]
        sizes = self.batch_size, self.widths, first_tiles, tuple(tile)
        kernels.update[first_tiles[-1], 1, stack.members](
            *arrays, kernel_formulas.update_rule(stack.rule), *strides, *sizes, num_warps=WARPS
        )

    def _sizes(self, layer: int) -> tuple[int, ...]:
        return self.stack.memory.stride(1), self.batch_size, *self.widths[layer : layer + 2]

    def _tile(self, results: list[tuple[int, int]], depth: int) -> Tile:
        """The largest that keeps the GPU busy."""
        tiles = [
            Tile(*sides, min(_side(depth), MAX_DEPTH, CELLS_IN_DEPTH // max(sides))) for sides in TILE_SIDES
        ]
        busy = (tile for tile in tiles if self.stack.members * _programs(tile, results) >= PROGRAMS)
        return next(busy, tiles[-1])


def _programs(tile: Tile, results: list[tuple[int, int]]) -> int:
    return sum(down * across for down, across in itertools.starmap(tile.counts, results))


def _side(length: int) -> int:
    side: int = max(triton.next_power_of_2(length), MIN_SIDE)
    return side
