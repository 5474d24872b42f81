"""The training step. All that it reads is on the device, at fixed addresses, so that it can be captured."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hotprop.engines.contract import Examples, Inputs, NotFiniteError, StepConfig, Steps
from hotprop.engines.torch.capture import captured, has_triton
from hotprop.engines.torch.inputs import Distorter
from hotprop.engines.torch.stacked_networks import Batch, StackedNetworks
from hotprop.formulas import Array, Floats

CELLS_AT_ONCE = 2**22  # bounds the host's memory while data is sent
MAX_QUEUED_STEPS = 4096
MAX_QUEUED_ROWS = 2**20
MAX_BLOCK_STEPS = 64  # fused steps whose inputs are prepared together, and which are launched together
MAX_BLOCK_CELLS = 2**24
MAX_FUSED_OUTPUTS = 128  # one tile holds all of a row's outputs


class Request(NamedTuple):
    examples: Examples
    steps: Steps
    config: StepConfig


class DeviceRows:
    """X on the device. Bytes stay bytes."""

    def __init__(self, X: Inputs, stack: StackedNetworks) -> None:
        dtype = X.dtype if X.dtype == np.uint8 else stack.architecture.dtype
        self.source, self.at_once = (
            X,
            max(CELLS_AT_ONCE // max(stack.architecture.inputs, *stack.architecture.widths), 1),
        )
        self.tensor = torch.empty(X.shape, dtype=getattr(torch, dtype.name), device=stack.backend.device)
        for start in range(0, X.shape[0], self.at_once):
            piece = X[start : start + self.at_once]
            with np.errstate(over="ignore"):
                dense = np.require(
                    piece if isinstance(piece, np.ndarray) else piece.toarray(), dtype, ["C", "W", "A", "E"]
                )
            self.tensor[start : start + len(dense)] = torch.from_numpy(dense)
        self.is_finite: Array = (
            torch.cat([stack.read(x).isfinite().all(1) for x in self.pieces()]).cpu().numpy()
        )

    def pieces(self) -> tuple[Tensor, ...]:
        return tuple(torch.split(self.tensor, self.at_once))


class Queue:
    """Steps that wait on the device. Each tensor is (steps, members, …), and a cursor points at the next."""

    def __init__(self, stack: StackedNetworks, request: Request, batch_size: int) -> None:
        backend, (inputs, targets, _), self.config = stack.backend, request.examples, request.config
        self.stack, self.batch_size = stack, batch_size
        self.rows, self.targets = DeviceRows(inputs, stack), backend.numbers(targets)
        self.classes = backend.numbers(np.arange(stack.architecture.outputs))
        self.distorter = Distorter(self.config.distortion, backend) if self.config.distortion else None
        self.learn: Callable[[Batch, Tensor], None]
        if can_fuse(stack):
            from hotprop.engines.torch.fused_step import FusedStep

            self.learn = FusedStep(stack, batch_size, self.config.label_smoothing)
            cells = stack.members * batch_size * sum(stack.architecture.widths)
            count = len(request.steps.keys)
            blocks = math.ceil(count / np.clip(MAX_BLOCK_CELLS // cells, 1, MAX_BLOCK_STEPS))
            self.block = math.ceil(count / blocks)  # so that few idle steps fill the last one
        else:
            self.learn, self.block = partial(stack.step, label_smoothing=self.config.label_smoothing), 1
        fitting = min(MAX_QUEUED_ROWS // (stack.members * batch_size), MAX_QUEUED_STEPS)
        self.length = max(fitting // self.block, 1) * self.block
        # Whole numbers: the batch's rows and the key. Real numbers: each row's share of the gradient,
        # whether the member takes this step, dropout, distortion and the optimiser's rows.
        self.widths = [batch_size, 1, 1, 1, request.steps.updates[0].size]
        shape = self.length, stack.members
        self.whole = self.classes.new_zeros((*shape, batch_size + 1), dtype=torch.int64)
        self.real = self.classes.new_zeros((*shape, sum(self.widths)))
        self.losses, self.cursor = self.classes.new_zeros((*shape, batch_size)), backend.indices([0])
        self.places = backend.indices(np.arange(self.block))

    def take_block(self) -> None:
        places = (self.cursor + self.places) % self.length
        losses = self.losses.new_empty(self.block, *self.losses.shape[1:])
        for batch, its_losses in zip(self._batches(places), losses, strict=True):
            self.learn(batch, its_losses)
        self.losses.index_copy_(0, places, losses)
        self.cursor += self.block

    def _batches(self, places: Tensor) -> list[Batch]:
        """They are prepared as one, as if each step had members of its own."""
        stack, architecture = self.stack, self.stack.architecture
        whole, real = (table.index_select(0, places).flatten(0, 1) for table in (self.whole, self.real))
        rows, keys = torch.split(whole, [self.batch_size, 1], 1)
        shares, is_active, dropout, strength, updates = torch.split(real, self.widths, 1)
        x = stack.read(_batch(self.rows.tensor, rows))
        y = _batch(self.targets, rows)
        if architecture.task.are_indices(self.targets):
            y = (y == self.classes).to(y.dtype)
        if self.distorter:
            x = self.distorter.apply(x, keys[..., None], strength[..., None])
        hidden = architecture.widths[1:-1]
        masks = tuple[Tensor, ...]()
        if self.config.has_dropout and hidden:
            uniform = stack.backend.uniform(keys[..., None], self.batch_size, sum(hidden))
            rate = dropout[..., None]
            masks = torch.split((uniform >= rate) / (1 - rate), list(hidden), 2)
        y, updates = (
            y.expand(-1, -1, architecture.outputs),
            torch.unflatten(updates, 1, (len(stack.named), -1)),
        )
        by_step = (
            torch.split(part.contiguous(), stack.members)
            for part in (x, y, shares, is_active, updates, *masks)
        )
        return [
            Batch(x, y, share, active, row, masks)
            for x, y, share, active, row, *masks in zip(*by_step, strict=True)
        ]

    def fill(self, whole: Array, real: Floats, request: Request) -> None:
        """Write a member's entries. A short batch is filled with its first row, which then has no share."""
        steps, size, weights = request.steps, request.config.batch_size, request.examples.weights
        whole, real = whole[: len(steps.keys)], real[: len(steps.keys)]
        rows, shares = whole[:, : self.batch_size], real[:, : self.batch_size]
        full, rest = divmod(len(steps.order), size)
        rows[:, size:] = steps.order[::size, np.newaxis]
        rows[:full, :size], shares[:full, :size] = steps.order[: full * size].reshape(full, size), 1 / size
        if rest:
            rows[-1] = steps.order[-rest]
            rows[-1, :rest], shares[-1, :rest] = steps.order[-rest:], 1 / rest
        if weights is not None:
            shares *= weights[rows]
        whole[:, -1] = steps.keys
        settings = np.ones(len(rows)), steps.dropout, steps.distortion, steps.updates.reshape(len(rows), -1)
        real[:, self.batch_size :] = np.column_stack(settings)


def can_fuse(stack: StackedNetworks) -> bool:
    architecture = stack.architecture
    is_plain = architecture.dtype == np.float32 and not architecture.embedding
    return is_plain and architecture.outputs <= MAX_FUSED_OUTPUTS and has_triton(stack.backend.device)


class Stepper:
    def __init__(self, stack: StackedNetworks, requests: Mapping[int, Request]) -> None:
        """Members share their inputs, their targets and their method, but for the size of a batch."""
        batch_size = max(request.config.batch_size for request in requests.values())
        self.queue = Queue(stack, next(iter(requests.values())), batch_size)
        self.take_block = captured(self.queue.take_block, stack.backend.device)  # no member is active yet
        self.is_finite = self.queue.rows.is_finite.all()

    def run(self, requests: Mapping[int, Request]) -> dict[int, Floats]:
        """Take the steps that each member asks for, and return its losses."""
        queue = self.queue
        dtype = self.queue.stack.architecture.dtype
        used = (queue.rows.is_finite[request.steps.order].all() for request in requests.values())
        if not (self.is_finite or all(used)):
            raise NotFiniteError
        count = max(len(request.steps.keys) for request in requests.values())
        count += -count % queue.block
        whole = np.zeros((count, *queue.whole.shape[1:]), np.int64)
        real, losses = (np.zeros((count, *table.shape[1:]), dtype) for table in (queue.real, queue.losses))
        for member, request in requests.items():
            queue.fill(whole[:, member], real[:, member], request)
        for start in range(0, count, queue.length):
            part = slice(start, start + queue.length)
            length = min(queue.length, count - start)
            queue.whole[:length], queue.real[:length] = map(torch.from_numpy, (whole[part], real[part]))
            queue.cursor.zero_()
            for _ in range(length // queue.block):
                self.take_block()
            losses[part] = queue.losses[:length].cpu().numpy()
        return {member: _weighted(losses[:, member], request) for member, request in requests.items()}


def _batch(table: Tensor, rows: Tensor) -> Tensor:
    return table.index_select(0, rows.flatten()).view(*rows.shape, -1)


def _weighted(losses: Floats, request: Request) -> Floats:
    order, weights = request.steps.order, request.examples.weights
    losses = losses[:, : request.config.batch_size].ravel()[: len(order)]
    return losses if weights is None else losses * weights[order]
