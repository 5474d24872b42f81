"""The training step. All that it reads is on the device, at fixed addresses, so that it can be captured."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hotprop.engines.contract import Examples, Inputs, NotFiniteError, StepConfig, Steps
from hotprop.engines.torch.capture import WARM_UP_STEPS, captured
from hotprop.engines.torch.inputs import Distorter
from hotprop.engines.torch.stacked_networks import StackedNetworks
from hotprop.formulas import Array, Floats

CELLS_AT_ONCE = 2**22  # bounds the host's memory while data is sent
MAX_QUEUED_STEPS = 512
MAX_QUEUED_ROWS = 2**20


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
                dense = np.array(
                    piece if isinstance(piece, np.ndarray) else piece.toarray(), dtype, order="C"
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
        fitting = MAX_QUEUED_ROWS // (stack.members * batch_size)
        self.length = int(np.clip(fitting, WARM_UP_STEPS, MAX_QUEUED_STEPS))
        # Whole numbers: the batch's rows and the key. Real numbers: each row's share of the gradient,
        # whether the member takes this step, dropout, distortion and the optimiser's rows.
        self.widths = [batch_size, 1, 1, 1, request.steps.updates[0].size]
        shape = self.length, stack.members
        self.whole = backend.indices(np.zeros((*shape, batch_size + 1), np.int64))
        self.real = backend.numbers(np.zeros((*shape, sum(self.widths))))
        self.losses, self.cursor = backend.numbers(np.zeros((*shape, batch_size))), backend.indices([0])

    def step(self) -> None:
        stack = self.stack
        architecture = self.stack.architecture
        backend = self.stack.backend
        whole, real = (table.index_select(0, self.cursor)[0] for table in (self.whole, self.real))
        rows, keys = torch.split(whole, [self.batch_size, 1], 1)
        shares, is_active, dropout, strength, updates = torch.split(real, self.widths, 1)
        x = stack.read(_batch(self.rows.tensor, rows))
        y = _batch(self.targets, rows)
        if architecture.task.has_class_indices:
            y = (y == self.classes).to(y.dtype)
        if self.distorter:
            x = self.distorter.apply(x, keys[..., None], strength[..., None])
        hidden = architecture.widths[1:-1]
        masks = tuple[Tensor, ...]()
        if self.config.has_dropout and hidden:
            uniform = backend.uniform(keys[..., None], self.batch_size, sum(hidden))
            rate = dropout[..., None]
            masks = torch.split((uniform >= rate) / (1 - rate), list(hidden), 2)

        forward = stack.forward(x, masks)
        constants = map(backend.constant, (self.config.label_smoothing, architecture.outputs))
        losses, dz = backend.evaluate(architecture.task.score_graph, forward.logits, y, *constants)
        gradient = stack.backward(x, forward, dz * shares[..., None])
        stack.update(gradient, updates.reshape(stack.members, len(architecture.shapes), -1), is_active > 0)
        self.losses.index_copy_(0, self.cursor, losses[None, ..., 0])
        self.cursor += 1

    def tables(self, request: Request) -> tuple[Array, Floats]:
        """One member's entries. A short batch is filled with its first row, at no share of the gradient."""
        steps = request.steps
        size = request.config.batch_size
        weights = request.examples.weights
        first = size * np.arange(len(steps.keys))[:, np.newaxis]
        sizes = np.minimum(len(steps.order) - first, size)
        is_real = np.arange(self.batch_size) < sizes
        rows = steps.order[first + is_real * np.arange(self.batch_size)]
        shares = is_real * (1 if weights is None else weights[rows]) / sizes
        is_active = np.ones(len(rows))
        updates = steps.updates.reshape(len(rows), -1)
        real = shares, is_active, steps.dropout, steps.distortion, updates
        return np.column_stack([rows, steps.keys]), np.column_stack(real)


class Stepper:
    def __init__(self, stack: StackedNetworks, requests: Mapping[int, Request]) -> None:
        """Members share their inputs, their targets and their method, but for the size of a batch."""
        batch_size = max(request.config.batch_size for request in requests.values())
        self.queue = Queue(stack, next(iter(requests.values())), batch_size)
        self.step = captured(self.queue.step, stack.backend.device)  # no member is active, so none changes

    def run(self, requests: Mapping[int, Request]) -> dict[int, Floats]:
        """Take the steps that each member asks for, and return its losses."""
        queue = self.queue
        dtype = self.queue.stack.architecture.dtype
        if not all(queue.rows.is_finite[request.steps.order].all() for request in requests.values()):
            raise NotFiniteError
        count = max(len(request.steps.keys) for request in requests.values())
        whole = np.zeros((count, *queue.whole.shape[1:]), np.int64)
        real, losses = (np.zeros((count, *table.shape[1:]), dtype) for table in (queue.real, queue.losses))
        for member, request in requests.items():
            mine = slice(len(request.steps.keys)), member
            whole[mine], real[mine] = queue.tables(request)
        for start in range(0, count, queue.length):
            part = slice(start, start + queue.length)
            length = min(queue.length, count - start)
            queue.whole[:length], queue.real[:length] = map(torch.from_numpy, (whole[part], real[part]))
            queue.cursor.zero_()
            for _ in range(length):
                self.step()
            losses[part] = queue.losses[:length].cpu().numpy()
        return {member: _weighted(losses[:, member], request) for member, request in requests.items()}


def _batch(table: Tensor, rows: Tensor) -> Tensor:
    return table.index_select(0, rows.flatten()).view(*rows.shape, -1)


def _weighted(losses: Floats, request: Request) -> Floats:
    order, weights = request.steps.order, request.examples.weights
    losses = losses[:, : request.config.batch_size].ravel()[: len(order)]
    return losses if weights is None else losses * weights[order]
