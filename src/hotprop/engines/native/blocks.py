"""Running networks on many rows. A block of rows goes through every layer, and so stays in the cache."""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hotprop.cores import threads_for
from hotprop.engines.contract import Inputs, NotFiniteError
from hotprop.engines.native.arena import Arena, SharedArena
from hotprop.engines.native.forward import IDENTITY, base_settings
from hotprop.engines.native.input_layout import InputLayout, set_inputs
from hotprop.engines.native.kernels.calling import Run
from hotprop.engines.native.kernels.outputs import add_logits, store_outputs
from hotprop.engines.native.passes import Pass
from hotprop.engines.native.program import Program, from_queue
from hotprop.engines.native.rounds import Turns, addresses
from hotprop.engines.native.weights import Weights
from hotprop.formulas import Floats
from hotprop.formulas.architecture import Parameters, Trace

PRODUCTS_OF_A_WAKING = 200_000  # about 5 µs of the caller's time
PRODUCTS_OF_A_PLAN = 20_000_000  # for one network on one thread
PRODUCTS_PER_CALL = 10**10  # about 100 ms, after which Python looks for Ctrl-C
TILE_ROWS, MIN_BLOCK_ROWS = 96, 8


class Queue(NamedTuple):
    """Blocks of rows, each of which goes to whichever thread is free."""

    run: Run
    call: Callable[[], object]
    parts: list[range]  # of the blocks, a call for each
    shape: tuple[int, int]
    reads_public: bool  # or else the packed weights
    has_all_threads: bool  # that could help, or else a later queue may get more

    def results(self, X: Inputs) -> Floats:
        run, call, parts, shape, _, _ = self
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
    ) -> Queue:
        """For these rows, or for as many that are stored alike."""
        count = X.shape[0]
        target = self.weights[0].target
        rows, grain = (target.panel_width, target.lanes) if public else (TILE_ROWS, 1)
        # The caller wakes each thread and plans its program, so as many pay as the square root of the work.
        work = count * self._products
        useful = min(math.isqrt(work // PRODUCTS_OF_A_WAKING), -(-count // MIN_BLOCK_ROWS))
        planned = len(self._planned[layout, logits, public is None])
        affordable = max(math.isqrt(work // (PRODUCTS_OF_A_PLAN * len(self.weights))), 2 * planned)
        threads = threads_for(min(useful, affordable), 1, threads)
        has_all_threads = useful <= max(affordable, 1) or threads < affordable
        size = _block_rows(count, threads, rows, grain)
        steps = range(-(-count // size))
        programs = self._programs(min(threads, len(steps)) or 1, rows, layout, logits, public)
        at_once = threads * (PRODUCTS_PER_CALL // (self._products * size) + 1)
        run = self.new_run(X, size)
        parts = [steps[start : start + at_once] for start in steps[::at_once]]
        return Queue(
            run,
            from_queue(programs, run),
            parts,
            (count, self.architecture.outputs),
            public is not None,
            has_all_threads,
        )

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
