"""Prediction: a few rows at a time go through every layer, so that activations never leave the cache."""

import numpy as np

from hotprop.cores import threads_for
from hotprop.engines.contract import Inputs, NotFiniteError
from hotprop.engines.native.arena import Address, Arena, MatrixRef, matrix_ref
from hotprop.engines.native.codegen.target import current_target
from hotprop.engines.native.forward import IDENTITY, ForwardPlan, base_settings
from hotprop.engines.native.input_layout import InputLayout, set_inputs
from hotprop.engines.native.kernels import layers
from hotprop.engines.native.kernels.calling import Run
from hotprop.engines.native.kernels.outputs import store_outputs
from hotprop.engines.native.program import Program, run_from_queue
from hotprop.engines.native.weights import Weights
from hotprop.formulas import Array, Floats
from hotprop.formulas.architecture import Parameters, Trace
from hotprop.formulas.tracing import Graph

PRODUCTS_PER_THREAD = 12_000_000  # about twice the work that starting one costs
PRODUCTS_PER_CALL = 10**10  # about 100 ms, after which Python looks for Ctrl-C
TILE_ROWS = 96
# Small batches are rounded up to three sizes, so that few plans serve them all.
PADDED_ROWS = {count: next(size for size in (1, 4, 16) if size >= count) for count in range(1, 17)}


class _Pass(ForwardPlan):
    """One thread's forward pass. A pass of few rows can read the `public` arrays instead of `weights`."""

    def __init__(
        self,
        weights: Weights,
        rows: int,
        layout: InputLayout,
        logits: bool,
        public: Parameters | None = None,
    ) -> None:
        program = Program(weights.target, Arena(rows * 2 * sum(weights.architecture.widths)), 1)
        super().__init__(program, weights, rows, layout)
        architecture = self.architecture
        self.public = public
        if not layout.in_place:
            self.gather(self.x)
        self.embed()
        for layer, h in enumerate(self.h[1:]):
            self.add_layer(layer, IDENTITY if h == self.h[-1] else architecture.activation.graph, h)
        result = IDENTITY if logits else architecture.task.output_graph
        program.call(
            0,
            store_outputs,
            rows=range(rows),
            outputs=architecture.outputs,
            logits=self.h[-1],
            scratch=self.lane_scratch(),
            formula=result,
        )

    def add_layer(self, layer: int, formula: Graph, out: MatrixRef) -> None:
        if self.public is None:
            self.layer(layer, formula, out, reads_inputs=self.layout.in_place and layer == 0)
            return
        weights = self.public.weights[layer]
        self.program.call(
            0,
            layers.forward_unpacked,
            rows=range(self.batch_size),
            x=self.h[layer],
            weights=matrix_ref(weights),
            units=len(weights),
            biases=Address(self.public.biases[layer].ctypes.data),
            h=out,
            formula=formula,
            height=min(self.batch_size, self.program.target.registers // 4),
        )


class Forward:
    """Runs weights that are already in the engine's layout. Not for two callers at once."""

    def __init__(self, weights: Weights) -> None:
        self.weights = weights
        self.architecture = weights.architecture
        self._settings = base_settings(self.architecture, 1)
        self._settings_address = self._settings.ctypes.data
        self._passes: dict[tuple[InputLayout, bool, int], Program] = {}

    def results(self, X: Inputs, logits: bool, threads: int | None) -> Floats:
        count = X.shape[0]
        layout = InputLayout.of(X, self.architecture)
        threads = threads_for(count * self.architecture.products, PRODUCTS_PER_THREAD, threads)
        programs = [self._program(layout, logits, thread) for thread in range(threads)]
        size = min(TILE_ROWS, -(-count // threads)) or 1
        results = self.new_results(X)
        steps = range(-(-count // size))
        at_once = threads * (PRODUCTS_PER_CALL // (self.architecture.products * size) + 1)
        for start in steps[::at_once]:
            run = self.new_run(X, results, size)
            run_from_queue(programs, run, steps[start : start + at_once])
            if run.not_finite:
                raise NotFiniteError
        return results

    def trace(self, X: Inputs) -> Trace:
        """The pass keeps only h, so each z takes a second product."""
        count = X.shape[0]
        widths = self.architecture.widths
        output = self.new_results(X)
        run = self.new_run(X, output, count or 1)
        layout = InputLayout.of(X, self.architecture)._replace(max_nonzeros=0, in_place=False)
        whole = _Pass(self.weights, run.batch_size, layout, logits=False)
        sums = [whole.program.arena.matrix(run.batch_size, units, "z") for units in widths[1:]]
        for layer, matrix in enumerate(sums):
            whole.add_layer(layer, IDENTITY, matrix)
        whole.program.run(run)
        if run.not_finite:
            raise NotFiniteError
        z = [matrix.view(count, width).copy() for matrix, width in zip(sums, widths[1:], strict=True)]
        h = [
            matrix.view(count, width).copy() for matrix, width in zip(whole.h[:-1], widths[:-1], strict=True)
        ]
        return Trace(z, [*h, output])

    def new_results(self, X: Inputs) -> Floats:
        return np.empty((X.shape[0], self.architecture.outputs), np.float32)

    def new_run(self, X: Inputs, results: Floats, batch_size: int) -> Run:
        run = Run()
        run.settings = self._settings_address
        run.results = results.ctypes.data
        run.steps = 1
        run.count = len(results)
        run.batch_size = batch_size
        run.keep_alive = self, X, results
        set_inputs(X, run)
        return run

    def _program(self, layout: InputLayout, logits: bool, thread: int) -> Program:
        key = layout, logits, thread
        if key not in self._passes:
            self._passes[key] = _Pass(self.weights, TILE_ROWS, layout, logits).program
        return self._passes[key]


class _SmallBatch:
    """All is set up beforehand, so that a call copies the rows in, runs, and copies the answers out."""

    def __init__(self, forward: Forward, X: Array, logits: bool, public: Parameters | None) -> None:
        self.rows = np.empty((PADDED_ROWS[len(X)], X.shape[1]), X.dtype)
        self.results = forward.new_results(self.rows)
        self.run = forward.new_run(self.rows, self.results, len(self.rows))
        self.run.keep_alive = None  # it would make a cycle, and no other thread uses this run
        self.program = _Pass(forward.weights, len(self.rows), InputLayout(X.dtype), logits, public).program
        self.call = self.program.prepared(0, self.run)


class _Workspace:
    def __init__(self, parameters: Parameters) -> None:
        architecture = parameters.architecture
        target = current_target()
        arena = Arena(2 * parameters.flat.size)
        self.parameters = parameters
        self.forward = Forward(Weights(architecture, target, arena))
        self.is_current = False
        # Weights that may have changed must be read again. For few rows, that is best done as they are used.
        self.public = parameters if parameters.flat.flags.writeable and not architecture.embedding else None
        self.small_batches: dict[tuple[object, bool, int], _SmallBatch] = {}

    def loaded(self) -> Forward:
        if not self.is_current:
            self.forward.weights.pack([self.parameters.flat])
            self.is_current = not self.parameters.flat.flags.writeable
        return self.forward

    def results(self, X: Inputs, logits: bool, threads: int | None) -> Floats:
        count = X.shape[0]
        if type(X) is not np.ndarray or count not in PADDED_ROWS:
            return self.loaded().results(X, logits, threads)
        batch = self.small_batches.get(key := (X.dtype, logits, PADDED_ROWS[count]))
        if batch is None:
            batch = self.small_batches[key] = _SmallBatch(self.forward, X, logits, self.public)
        if self.public is None:
            self.loaded()
        batch.rows[:count] = X
        batch.run.count = count
        batch.call()
        if batch.run.not_finite:
            raise NotFiniteError
        return batch.results[:count].copy()


class Predictor:
    """A caller takes a workspace for itself, so threads may predict at once. One that failed is dropped."""

    def __init__(self, parameters: Parameters) -> None:
        self.parameters = parameters
        self._idle: list[_Workspace] = []

    def logits(self, X: Inputs, threads: int | None) -> Floats:
        return self.output(X, threads, logits=True)

    def output(self, X: Inputs, threads: int | None, logits: bool = False) -> Floats:
        workspace = self._workspace()
        results = workspace.results(X, logits, threads)
        self._idle.append(workspace)
        return results

    def trace(self, X: Inputs) -> Trace:
        workspace = self._workspace()
        trace = workspace.loaded().trace(X)
        self._idle.append(workspace)
        return trace

    def _workspace(self) -> _Workspace:
        try:
            return self._idle.pop()
        except IndexError:
            pass
        return _Workspace(self.parameters)
