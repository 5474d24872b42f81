"""Prediction: the way for each size of batch, and the memory that each caller works in."""

from collections.abc import Hashable, Sequence

import numpy as np

from hotprop.cores import partner_cores, threads_for
from hotprop.engines.contract import Inputs, NotFiniteError
from hotprop.engines.native.arena import Arena
from hotprop.engines.native.blocks import Forward, Queue
from hotprop.engines.native.codegen.target import current_target
from hotprop.engines.native.input_layout import MIN_ROWS_TO_SAMPLE, InputLayout
from hotprop.engines.native.skipping import skipping_share
from hotprop.engines.native.weights import Weights
from hotprop.formulas import Array, Floats
from hotprop.formulas.architecture import Parameters, Trace

PRODUCTS_PER_PARTNER = 1_000_000  # in a small batch, whose threads wait for each other to wake
ROWS_A_READ = 3  # reading the weights takes as long as multiplying them by this many rows
ROWS_TO_PACK = 200  # skipping the zeros of this many saves what packing the weights costs
MAX_QUEUES = 1024
# Small batches are rounded up to four sizes, so that few plans serve them all.
PADDED_ROWS = {count: next(size for size in (1, 4, 8, 16) if size >= count) for count in range(1, 17)}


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


class _CallersSpace:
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
        self.queues: dict[Hashable, Queue] = {}
        self.small_batches: dict[tuple[object, bool, int, int | None], _SmallBatch] = {}

    def loaded(self) -> Forward:
        if not self.is_current:
            for weights, each in zip(self.forward.weights, self.parameters, strict=True):
                # A weight that meets only skipped zeros would spoil no answer, as it does in a small batch.
                if skipping_share(each.architecture, weights.target) and not np.isfinite(each.flat).all():
                    raise NotFiniteError
                weights.pack([each.flat])
            self.is_current = not any(each.flat.flags.writeable for each in self.parameters)
        return self.forward

    def results(self, X: Inputs, logits: bool, threads: int | None) -> Floats:
        count = X.shape[0]
        if type(X) is not np.ndarray or not 0 < count <= self.max_small_rows:
            return self._queue(X, logits, threads).results(X)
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

    def _queue(self, X: Inputs, logits: bool, threads: int | None) -> Queue:
        count = X.shape[0]
        # Few rows are not searched for zeros, so their form alone decides their queue.
        is_kept = type(X) is np.ndarray and count < MIN_ROWS_TO_SAMPLE
        form = (count, X.dtype, X.strides, logits, threads) if is_kept else None
        if (queue := self.queues.get(form)) is None:
            layout = InputLayout.of(X, self.forward.architecture)
            packing_pays = layout.max_nonzeros or count * self.skipped > ROWS_TO_PACK
            public = None if packing_pays else self.public
            queue = self.forward.queue(X, layout, logits, threads, public)
            if is_kept and queue.has_all_threads:
                if len(self.queues) == MAX_QUEUES:
                    self.queues.clear()
                self.queues[form] = queue
        if not queue.reads_public:
            self.loaded()
        return queue


class Predictor:
    """A caller takes a workspace for itself, so threads may predict at once. One that failed is dropped."""

    def __init__(self, *parameters: Parameters, shares: Floats | None = None) -> None:
        """Several networks must scale their inputs alike."""
        self.parameters = parameters
        self._shares = shares
        self._idle: list[_CallersSpace] = []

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

    def _workspace(self) -> _CallersSpace:
        try:
            return self._idle.pop()
        except IndexError:
            pass
        return _CallersSpace(self.parameters, self._shares)
