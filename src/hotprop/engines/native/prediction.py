"""Prediction: a few rows at a time go through every layer, so that activations never leave the cache."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from hotprop.cores import partner_cores, threads_for
from hotprop.engines.contract import Inputs, NotFiniteError
from hotprop.engines.native.arena import Arena, SharedArena
from hotprop.engines.native.codegen.target import current_target
from hotprop.engines.native.forward import IDENTITY, base_settings
from hotprop.engines.native.input_layout import MIN_ROWS_TO_SAMPLE, InputLayout, set_inputs
from hotprop.engines.native.kernels.calling import Run
from hotprop.engines.native.kernels.outputs import add_logits, store_outputs
from hotprop.engines.native.passes import Pass
from hotprop.engines.native.program import Program, from_queue
from hotprop.engines.native.rounds import Turns, addresses
from hotprop.engines.native.skipping import skipping_share
from hotprop.engines.native.weights import Weights
from hotprop.formulas import Array, Floats
from hotprop.formulas.architecture import Parameters, Trace

PRODUCTS_PER_HELPER = 400_000  # about 10 µs, or twice what waking one costs the caller
PRODUCTS_PER_PARTNER = 1_000_000  # in a small batch, whose threads wait for each other to wake
MAX_QUEUES = 1024
ROWS_A_READ = 3  # reading the weights takes as long as multiplying them by this many rows
PRODUCTS_PER_CALL = 10**10  # about 100 ms, after which Python looks for Ctrl-C
ROWS_TO_PACK = 200  # skipping the zeros of this many saves what packing the weights costs
TILE_ROWS = 96
# Small batches are rounded up to four sizes, so that few plans serve them all.
PADDED_ROWS = {count: next(size for size in (1, 4, 8, 16) if size >= count) for count in range(1, 17)}


class _Queue(NamedTuple):
    """Blocks of rows, each of which goes to whichever thread is free."""

    run: Run
    call: Callable[[], object]
    parts: list[range]  # of the blocks, a call for each
    shape: tuple[int, int]

    def results(self, X: Inputs) -> Floats:
        run, call, parts, shape = self
        results = np.empty(shape, np.float32)
        run.results = results.ctypes.data
        set_inputs(X, run)
        for part in parts:
            run.next_step, run.steps = part.start, part.stop
            call()
            if run.not_finite:
                raise NotFiniteError
        return results


class Forward:
    """Runs weights that are already in the engine's layout. Not for two callers at once.

    With `shares`, it runs several networks on each block of rows, and its logits are their weighted sum.
    """

    def __init__(self, *weights: Weights, shares: Floats | None = None) -> None:
        self.weights = weights
        self._shares = shares
        architectures = [each.architecture for each in weights]
        # One with an embedding needs its rows as they are, so it decides how they are read.
        self.architecture = max(architectures, key=lambda each: each.embedding is not None)
        self._products = sum(each.products for each in architectures)
        self._settings = base_settings(self.architecture, 1)
        self._settings_address = self._settings.ctypes.data
        self._planned = defaultdict[tuple[InputLayout, bool, bool], list[Program]](list)

    def plan(
        self, rows: int, layout: InputLayout, logits: bool, public: Parameters | None = None, threads: int = 1
    ) -> Pass:
        """A program for one block of rows, as the last network's pass holds it."""
        architecture = self.architecture
        arena = (Arena if self._shares is None else SharedArena)(rows * 2 * sum(architecture.widths))
        program = Program(self.weights[0].target, arena, threads)
        total = gathered = None
        for number, weights in enumerate(self.weights):
            own = Pass(program, weights, rows, layout, gathered)
            own.add_layers(public)
            gathered = own.gathered
            program.stage()
            if self._shares is not None:
                total = arena.matrix(rows, architecture.outputs, "total")
                share = arena.copy_of(self._shares[number : number + 1].astype(np.float32), "share")
                program.call(
                    0,
                    add_logits,
                    rows=range(rows),
                    outputs=architecture.outputs,
                    logits=own.h[-1],
                    share=share,
                    total=total,
                    is_first=not number,
                )
        program.call(
            0,
            store_outputs,
            rows=range(rows),
            outputs=architecture.outputs,
            logits=total or own.h[-1],
            scratch=own.lane_scratch(),
            formula=IDENTITY if logits else architecture.task.output_graph,
        )
        program.end()
        return own

    def results(self, X: Inputs, logits: bool, threads: int | None) -> Floats:
        return self.queue(X, InputLayout.of(X, self.architecture), logits, threads).results(X)

    def queue(
        self,
        X: Inputs,
        layout: InputLayout,
        logits: bool,
        threads: int | None,
        public: Parameters | None = None,
    ) -> _Queue:
        """For these rows, or for as many that are stored alike."""
        count = X.shape[0]
        target = self.weights[0].target
        rows, grain = (target.panel_width, target.lanes) if public else (TILE_ROWS, 1)
        threads = threads_for(count * self._products, PRODUCTS_PER_HELPER, threads)
        size = _block_rows(count, threads, rows, grain)
        steps = range(-(-count // size))
        programs = self._programs(min(threads, len(steps)) or 1, rows, layout, logits, public)
        at_once = threads * (PRODUCTS_PER_CALL // (self._products * size) + 1)
        run = self.new_run(X, size)
        parts = [steps[start : start + at_once] for start in steps[::at_once]]
        return _Queue(run, from_queue(programs, run), parts, (count, self.architecture.outputs))

    def turns(self, X: Inputs, logits: Floats, threads: int) -> Turns:
        """Each round's logits go to its own entry of `logits`."""
        programs = self._programs(threads, TILE_ROWS, InputLayout.of(X, self.architecture), logits=True)
        run = self.new_run(X, _block_rows(X.shape[0], threads, TILE_ROWS, 1))
        run.steps, run.is_queued = -(-run.count // run.batch_size), 1
        return Turns(programs, run, len(logits), results=addresses(logits))

    def trace(self, X: Inputs) -> Trace:
        """The pass keeps only h, so each z takes a second product."""
        count = X.shape[0]
        widths = self.architecture.widths
        output = self.new_results(X)
        run = self.new_run(X, count or 1, output)
        layout = InputLayout.of(X, self.architecture)._replace(max_nonzeros=0, in_place=False)
        whole = self.plan(run.batch_size, layout, logits=False)
        sums = [whole.program.arena.matrix(run.batch_size, units, "z") for units in widths[1:]]
        for layer, matrix in enumerate(sums):
            whole.layer(layer, IDENTITY, matrix)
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

    def new_run(self, X: Inputs, batch_size: int, results: Floats | None = None) -> Run:
        run = Run()
        run.settings = self._settings_address
        run.results = 0 if results is None else results.ctypes.data
        run.steps = 1
        run.count = X.shape[0]
        run.batch_size = batch_size
        set_inputs(X, run)
        return run

    def _programs(
        self, count: int, rows: int, layout: InputLayout, logits: bool, public: Parameters | None = None
    ) -> list[Program]:
        """One for each thread."""
        programs = self._planned[layout, logits, public is None]
        while len(programs) < count:
            programs.append(self.plan(rows, layout, logits, public).program)
        return programs[:count]


def _block_rows(count: int, threads: int, most: int, grain: int) -> int:
    """Rows for one step, so that each thread gets about as many steps."""
    steps = threads * -(-count // (threads * most)) or 1
    return grain * -(-count // (steps * grain)) or grain


class _SmallBatch:
    """All is set up beforehand, so that a call copies the rows in, runs, and copies the answers out."""

    def __init__(
        self, forward: Forward, X: Array, logits: bool, threads: int | None, public: Parameters | None
    ) -> None:
        rows = PADDED_ROWS[len(X)]
        self.rows = np.empty((rows, X.shape[1]), X.dtype)
        self.results = forward.new_results(self.rows)
        self.run = forward.new_run(self.rows, rows, self.results)
        work = max(rows, ROWS_A_READ) * max(each.architecture.products for each in forward.weights)
        useful = threads_for(work, PRODUCTS_PER_PARTNER, threads)
        threads = useful if threads or useful == 1 else min(useful, partner_cores())
        self.program = forward.plan(rows, InputLayout(X.dtype), logits, public, threads).program
        self.call = self.program.prepared(self.run)


class _Workspace:
    def __init__(self, parameters: Sequence[Parameters], shares: Floats | None) -> None:
        target = current_target()
        arena = Arena(2 * sum(each.flat.size for each in parameters))
        self.parameters = parameters
        self.forward = Forward(
            *(Weights(each.architecture, target, arena) for each in parameters), shares=shares
        )
        self.is_current = False
        # Weights that may have changed must be read again, which is best done as they are used.
        first = parameters[0]
        is_public = shares is None and first.flat.flags.writeable and not first.architecture.embedding
        self.public = first if is_public else None
        self.skipped = skipping_share(first.architecture, target)
        self.max_small_rows = min(max(PADDED_ROWS), target.panel_width)
        self.queues: dict[tuple[object, ...], _Queue] = {}
        self.small_batches: dict[tuple[object, bool, int, int | None], _SmallBatch] = {}

    def loaded(self) -> Forward:
        if not self.is_current:
            for weights, each in zip(self.forward.weights, self.parameters, strict=True):
                weights.pack([each.flat])
            self.is_current = not any(each.flat.flags.writeable for each in self.parameters)
        return self.forward

    def results(self, X: Inputs, logits: bool, threads: int | None) -> Floats:
        count = X.shape[0]
        if type(X) is not np.ndarray or not 0 < count <= self.max_small_rows:
            if type(X) is not np.ndarray or count >= MIN_ROWS_TO_SAMPLE:
                return self._queue(X, logits, threads).results(X)
            if (queue := self.queues.get(form := (count, X.dtype, X.strides, logits, threads))) is None:
                if len(self.queues) == MAX_QUEUES:
                    self.queues.clear()
                queue = self.queues[form] = self._queue(X, logits, threads)
            elif not self._reads_public(count):
                self.loaded()
            return queue.results(X)
        batch = self.small_batches.get(key := (X.dtype, logits, PADDED_ROWS[count], threads))
        if batch is None:
            batch = self.small_batches[key] = _SmallBatch(self.forward, X, logits, threads, self.public)
        if self.public is None:
            self.loaded()
        batch.rows[:count] = X
        batch.run.count = count
        batch.call()
        if batch.run.not_finite:
            raise NotFiniteError
        return batch.results[:count].copy()

    def _queue(self, X: Inputs, logits: bool, threads: int | None) -> _Queue:
        layout = InputLayout.of(X, self.forward.architecture)
        if self._reads_public(X.shape[0]) and not layout.max_nonzeros:
            return self.forward.queue(X, layout, logits, threads, self.public)
        return self.loaded().queue(X, layout, logits, threads)

    def _reads_public(self, rows: int) -> bool:
        return self.public is not None and rows * self.skipped <= ROWS_TO_PACK


class Predictor:
    """A caller takes a workspace for itself, so threads may predict at once. One that failed is dropped."""

    def __init__(self, *parameters: Parameters, shares: Floats | None = None) -> None:
        """Several networks must scale their inputs alike."""
        self.parameters = parameters
        self._shares = shares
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
        return _Workspace(self.parameters, self._shares)
