"""Training: many steps in one native call."""

import weakref
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

import numpy as np

from hotprop.cores import partners_for, threads_for
from hotprop.engines.contract import EpochResults, Examples, Inputs, NotFiniteError, StepConfig, Steps
from hotprop.engines.native.arena import Arena
from hotprop.engines.native.blocks import Forward
from hotprop.engines.native.codegen.target import Target, current_target
from hotprop.engines.native.forward import base_settings
from hotprop.engines.native.input_layout import InputLayout, set_inputs
from hotprop.engines.native.kernels.calling import Run, Setting
from hotprop.engines.native.program import Program
from hotprop.engines.native.rounds import Turns, addresses, run_in_rounds
from hotprop.engines.native.step import StepPlan
from hotprop.engines.native.weights import Weights
from hotprop.formulas import Floats
from hotprop.formulas.architecture import Architecture, Parameters

MAX_IDLE_WORKSPACES = 4
MAX_IDLE_FLOATS = 4_000_000  # in each


class _Workspace:
    """A trainer's memory and plans. Planning takes a millisecond, so small ones are kept for reuse."""

    def __init__(
        self, architecture: Architecture, target: Target, slots: int, batch_size: int, threads: int
    ) -> None:
        self.floats = architecture.size * (2 + slots) + 3 * batch_size * sum(architecture.widths)
        self.weights = Weights(architecture, target, Arena(self.floats), slots, threads)
        self.forward = Forward(self.weights)
        self.steps: dict[tuple[InputLayout, bool], Program] = {}
        self.is_reusable = False  # a run that failed or was cut short may have left anything behind


_idle_workspaces: dict[Hashable, _Workspace] = {}


def _keep_idle(key: Hashable, workspace: _Workspace) -> None:
    if workspace.is_reusable and workspace.floats <= MAX_IDLE_FLOATS:
        _idle_workspaces[key] = workspace
        for oldest in list(_idle_workspaces)[:-MAX_IDLE_WORKSPACES]:
            _idle_workspaces.pop(oldest, None)  # another thread may have taken it


class Trainer:
    def __init__(self, parameters: Parameters, state: Floats, config: StepConfig) -> None:
        self.architecture = parameters.architecture
        self.config = config
        self.steps_taken = 0
        self.threads = config.threads or partners_for(self.architecture.products, config.batch_size)
        self.speed = threads_for(self.threads, 1)  # more threads than cores are no faster
        sizes = self.architecture, current_target(), len(state), config.batch_size, self.threads
        key = sizes, config.optimizer.graph, config.has_dropout, repr(config.distortion), config.precision
        self._workspace = workspace = _idle_workspaces.pop(key, None) or _Workspace(*sizes)
        self._latest: tuple[Inputs, InputLayout] | None = None
        workspace.is_reusable = False
        workspace.weights.pack([parameters.flat, *state])
        workspace.is_reusable = True
        weakref.finalize(self, _keep_idle, key, workspace)

    def run(self, examples: Examples, steps: Steps) -> Floats:
        settings, losses = self._settings(steps), np.empty(len(steps.order), np.float32)
        run = self._new_run(examples, steps, settings, losses)
        program = self._program(examples)
        with self._taking(steps, losses):
            program.run(run)
            if run.not_finite:
                raise NotFiniteError
        return losses

    def run_epochs(
        self, examples: Examples, steps: Steps, validation: Inputs | None, kept: list[int]
    ) -> EpochResults:
        workspace, epochs = self._workspace, len(steps.order)
        settings, losses = self._settings(steps), np.empty(steps.order.shape, np.float32)
        run = self._new_run(examples, steps, settings, losses)
        run.steps //= epochs
        arrays = {"order": steps.order, "keys": steps.keys, "settings": settings, "results": losses}
        starts = {name: addresses(array.reshape(epochs, -1)) for name, array in arrays.items()}
        all_turns = [training := Turns([self._program(examples)], run, epochs, **starts)]
        logits = None
        if validation is not None:
            logits = np.empty((epochs, validation.shape[0], self.architecture.outputs), np.float32)
            all_turns.append(scoring := workspace.forward.turns(validation, logits, self.threads))
        parameters: dict[int, Floats] = {
            epoch: np.empty(self.architecture.size, np.float32) for epoch in kept
        }
        places = np.zeros(epochs, np.int64)
        places[kept] = [flat.ctypes.data for flat in parameters.values()]
        if kept:
            all_turns.append(workspace.weights.unpacking_turns(places))
        with self._taking(steps, losses):
            run_in_rounds(all_turns)
            if training.runs["not_finite"].any():
                raise NotFiniteError
            if logits is not None and scoring.runs["not_finite"].any():
                logits[scoring.runs["not_finite"] > 0] = np.nan
        return EpochResults(losses, logits, parameters)

    def logits(self, X: Inputs) -> Floats:
        return self._workspace.forward.results(X, logits=True, threads=self.config.threads)

    def export(self, parameters: Floats, state: Floats | None = None) -> None:
        self._workspace.weights.unpack([parameters] if state is None else [parameters, *state])

    def _settings(self, steps: Steps) -> Floats:
        count = len(steps.keys)
        settings = base_settings(self.architecture, count, Setting.UPDATES + steps.updates[0].size)
        settings[:, Setting.SMOOTHING] = self.config.label_smoothing
        settings[:, Setting.DROPOUT] = steps.dropout
        settings[:, Setting.DISTORTION] = steps.distortion
        settings[:, Setting.UPDATES :] = steps.updates.reshape(count, -1)
        return settings

    def _new_run(self, examples: Examples, steps: Steps, settings: Floats, losses: Floats) -> Run:
        run = Run(count=losses.shape[-1], batch_size=self.config.batch_size, steps=len(settings))
        run.order, run.keys, run.settings, run.results, run.targets = (
            array.ctypes.data for array in (steps.order, steps.keys, settings, losses, examples.targets)
        )
        run.settings_stride = settings.shape[1]
        run.weights = 0 if examples.weights is None else examples.weights.ctypes.data
        set_inputs(examples.inputs, run)
        return run

    def _program(self, examples: Examples) -> Program:
        workspace = self._workspace
        form = self._layout_of(examples.inputs), self.architecture.task.are_indices(examples.targets)
        if form not in workspace.steps:
            program = Program(workspace.weights.target, workspace.weights.arena, self.threads)
            workspace.steps[form] = StepPlan(program, workspace.weights, self.config, *form).program
        return workspace.steps[form]

    @contextmanager
    def _taking(self, steps: Steps, losses: Floats) -> Iterator[None]:
        workspace = self._workspace
        was_reusable = workspace.is_reusable
        workspace.is_reusable = False
        self.steps_taken += len(steps.keys)  # Ctrl-C is seen only when the native call has taken them all
        yield
        workspace.is_reusable = was_reusable and bool(np.isfinite(losses.max()))

    def _layout_of(self, X: Inputs) -> InputLayout:
        if self._latest is None or self._latest[0] is not X:
            layout = InputLayout.of(X, self.architecture)
            self._latest = X, layout._replace(max_nonzeros=0) if self.config.distortion else layout
        return self._latest[1]
