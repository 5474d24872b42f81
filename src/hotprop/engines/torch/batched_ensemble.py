"""Batching an ensemble without a second training loop.

Each member runs the usual loop, in a thread of its own, with a MemberHandle as its engine. A request for
steps waits until every member that is still training has made one. The last to ask runs them all at once.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

import numpy as np
import torch

from hotprop.engines.contract import Examples, Inputs, NotFiniteError, StepConfig, Steps
from hotprop.engines.torch.capture import DEVICE_LOCK
from hotprop.engines.torch.stacked_networks import StackedNetworks
from hotprop.engines.torch.steps import DeviceRows, Request, Stepper
from hotprop.errors import SettingError
from hotprop.formulas import Floats
from hotprop.formulas.architecture import Parameters

GPU_SPEED = 100  # in CPU cores


class BatchedEnsemble:
    def __init__(self, members: int, device: torch.device) -> None:
        self.members, self.present, self.device = members, set(range(members)), device
        self.stack: StackedNetworks | None = None
        self.stepper: Stepper | None = None
        self.requests: dict[int, Request] = {}
        self.answers: dict[int, Floats | Exception] = {}
        self.turn = threading.Condition()

    def ask(self, member: int, request: Request) -> Floats:
        with self.turn:
            self.requests[member] = request
            self.turn.wait_for(lambda: member in self.answers or self.present <= self.requests.keys())
            if member not in self.answers:
                self._answer_all()
            answer = self.answers.pop(member)
        if isinstance(answer, Exception):
            raise answer
        return answer

    def leave(self, member: int) -> None:
        with self.turn:
            self.present.discard(member)
            self.turn.notify_all()

    def _answer_all(self) -> None:
        requests = self.requests
        self.requests = {}
        try:
            with _using_device():
                assert self.stack
                self.stepper = self.stepper or Stepper(self.stack, requests)
                self.answers |= self.stepper.run(requests)
        except Exception as error:
            self.answers |= dict.fromkeys(requests, error)
        self.turn.notify_all()


class MemberHandle:
    """One member's engine, and its trainer. It must `leave` when it is done, or the others wait for it."""

    def __init__(self, ensemble: BatchedEnsemble, member: int) -> None:
        self.ensemble = ensemble
        self.member = member
        self.steps_taken = 0
        self.speed = max(GPU_SPEED // ensemble.members, 1) if ensemble.device.type == "cuda" else 1
        self._examples: Examples | None = None
        self._scored: DeviceRows | None = None

    def Trainer(self, parameters: Parameters, state: Floats, config: StepConfig, /) -> Self:
        ensemble = self.ensemble
        self.config = config
        with _using_device():
            architecture = parameters.architecture
            self.stack = ensemble.stack = ensemble.stack or StackedNetworks(
                architecture, config.optimizer, ensemble.members, ensemble.device
            )
            self.stack.memory[:, self.member] = torch.from_numpy(np.vstack([parameters.flat, state]))
        return self

    def run(self, examples: Examples, steps: Steps) -> Floats:
        if self._examples is not None and examples is not self._examples:
            self.ensemble.stepper = None  # it holds the earlier examples
        self._examples = examples
        losses = self.ensemble.ask(self.member, Request(examples, steps, self.config))
        self.steps_taken += len(steps.keys)
        return losses

    def logits(self, X: Inputs) -> Floats:
        stack = self.stack
        mine = slice(self.member, self.member + 1)
        with _using_device():
            if self._scored is None or self._scored.source is not X:
                self._scored = DeviceRows(X, stack)
            pieces = [stack.forward(stack.read(x)[None], (), mine).logits[0] for x in self._scored.pieces()]
            logits: Floats = torch.cat(pieces).cpu().numpy()
        if not (self._scored.is_finite.all() and np.isfinite(logits).all()):
            raise NotFiniteError
        return logits

    def export(self, parameters: Floats, state: Floats | None = None) -> None:
        with _using_device():
            parameters[:] = self.stack.memory[0, self.member].cpu().numpy()
            if state is not None:
                state[:] = self.stack.memory[1:, self.member].cpu().numpy()

    def leave(self) -> None:
        self.ensemble.leave(self.member)


@contextmanager
def _using_device() -> Iterator[None]:
    try:
        with DEVICE_LOCK:
            yield
    except torch.cuda.OutOfMemoryError as error:
        raise SettingError(
            "The data and the networks don't fit in the GPU's memory. Use fewer rows, or device=\"cpu\"."
        ) from error
