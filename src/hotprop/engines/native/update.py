"""Planning the end of a training step: each gradient, and the optimiser's rule on it."""

from itertools import count

import numpy as np

from hotprop.engines.native.arena import Address, MatrixRef
from hotprop.engines.native.codegen.memory import CACHE_LINE_FLOATS
from hotprop.engines.native.forward import ForwardPlan
from hotprop.engines.native.kernels import bag, embedding, sparse, updates
from hotprop.engines.native.kernels.calling import Setting
from hotprop.engines.native.kernels.records import Record
from hotprop.engines.native.kernels.transpose import transpose
from hotprop.engines.native.products import (
    Piece,
    SparseOperands,
    by_units,
    update_pieces,
)
from hotprop.engines.native.weights import Panel
from hotprop.formulas.embedding import TABLE_WIDTH, Embedding
from hotprop.formulas.optimizers import Optimizer

MIN_SKIPPING_BATCH = 96  # with fewer rows, turning the gradient round costs more than is skipped
MIN_TURNED_CELLS, MIN_TURNED_UNITS = 2**15, 48


class UpdatePlan:
    """It follows `step`'s backward pass, which has left the gradients `dz`."""

    def __init__(self, step: ForwardPlan, dz: list[MatrixRef], optimizer: Optimizer) -> None:
        self.step = step
        self.dz = dz
        self.program = program = step.program
        self.weights = step.weights
        self.architecture = architecture = step.architecture
        self.batch_size = step.batch_size
        self.rule = optimizer.graph
        self.settings = dict(zip(architecture.shapes, count(Setting.UPDATES, optimizer.row_length)))
        self.ones = MatrixRef(program.arena.copy_of(np.ones(1, np.float32), "one"), 0)

    def add(self) -> None:
        factors = list(map(self._update_factors, range(len(self.weights.layers))))
        self.program.stage()
        for layer, (h, dz) in enumerate(factors):
            self._update(layer, h, dz)
        if self.architecture.embedding:
            self._update_embedding(self.architecture.embedding)
        self.weights.plan_tables(self.program)

    def _turns(self, layer: int) -> bool:
        """Whether the update gains by a transposed copy of the layer's inputs, which it can read in order."""
        inputs, units = self.architecture.widths[layer : layer + 2]
        is_large = self.batch_size * inputs >= MIN_TURNED_CELLS and units >= MIN_TURNED_UNITS
        return is_large and self.step.operands[layer] is self.step.dense and not self._update_skips(layer)

    def _update_skips(self, layer: int) -> bool:
        inputs, units = self.architecture.widths[layer : layer + 2]
        may_skip = self.step.is_hidden(layer) and self.batch_size >= MIN_SKIPPING_BATCH
        return may_skip and self.step.skips_zeros(
            layer, units // self.program.threads, self.batch_size, inputs
        )

    def _update_factors(self, layer: int) -> tuple[MatrixRef, MatrixRef]:
        operands = self.step.operands[layer]
        inputs, units = self.architecture.widths[layer : layer + 2]
        h = operands.summed_over_batch(self.step.h[layer], inputs)
        if self._turns(layer):
            h = self.program.arena.matrix(inputs, self.batch_size, f"hᵀ[{layer}]")
            for thread, columns in by_units(self.program, inputs, CACHE_LINE_FLOATS):
                self.program.call(
                    thread,
                    transpose,
                    source=self.step.as_seen_by(thread, self.step.h[layer]).at(0, columns.start),
                    rows=self.batch_size,
                    columns=len(columns),
                    out=h.at(columns.start),
                )
        dz = operands.summed_over_batch(self.dz[layer + 1], units)
        return h, dz

    def _update(self, layer: int, h: MatrixRef, dz: MatrixRef) -> None:
        program = self.program
        operands = self.step.operands[layer]
        panels = self.weights.layers[layer]
        if self._update_skips(layer):
            self._update_skipping(layer)
            return
        for piece in update_pieces(
            program, [panel.units for panel in panels], self.architecture.widths[layer], self.batch_size
        ):
            units, weights, _, slot_stride = panels[piece.panel]
            if isinstance(operands, SparseOperands):
                self._update_sparse(piece)
            else:
                left, right = self.step.as_seen_by(piece.thread, h), dz.at(0, units.start)
                if self._turns(layer):
                    right = operands.as_panel(piece.thread, right, len(units))
                program.call(
                    piece.thread,
                    updates.update,
                    product=operands.product(left, right, len(units), transposed=not self._turns(layer)),
                    rows=piece.rows,
                    parameters=self._trainable(f"weights.{layer}", weights.address, slot_stride),
                    rule=self.rule,
                    bf16=operands.bf16,
                )
            if piece.rows.start == 0:
                self._update_biases(piece.thread, layer, panels[piece.panel])

    def _update_skipping(self, layer: int) -> None:
        """Each thread takes whole panels."""
        inputs, panels = self.architecture.widths[layer], self.weights.layers[layer]
        for thread in range(self.program.threads):
            mine, h = (
                self.program.share(len(panels), thread),
                self.step.as_seen_by(thread, self.step.h[layer]),
            )
            own = panels[mine.start : mine.stop]
            for panel, gradients in self.step.skipping.gradients(thread, self.dz[layer + 1], h, inputs, own):
                self._update_from(thread, layer, panel, range(inputs), gradients)
                self._update_biases(thread, layer, panel)

    def _update_biases(self, thread: int, layer: int, panel: Panel) -> None:
        """A bias is the weight of an input that is always 1."""
        right = self.dz[layer + 1].at(0, panel.units.start)
        self.program.call(
            thread,
            updates.update,
            product=self.step.dense.product(self.ones, right, len(panel.units), transposed=True),
            rows=range(1),
            parameters=self._trainable(f"biases.{layer}", panel.biases.address, panel.slot_stride),
            rule=self.rule,
            bf16=False,
        )

    def _update_sparse(self, piece: Piece) -> None:
        """Only nonzero inputs have gradients, but momentum and decay move every weight."""
        thread, panel, inputs = piece
        own = self.weights.layers[0][panel]
        gradients = self.step.operands[0].scratch(thread, own.weights.stride)
        dz = self.dz[1].at(0, own.units.start)
        self.program.call(
            thread, sparse.add_gradients, x=self.step.x, inputs=inputs, dz=dz, gradients=gradients
        )
        self._update_from(thread, 0, own, inputs, gradients)

    def _update_from(
        self, thread: int, layer: int, panel: Panel, inputs: range, gradients: MatrixRef
    ) -> None:
        _, weights, _, slot_stride = panel
        self.program.call(
            thread,
            updates.update_from,
            gradients=gradients.address,
            span=range(inputs.start * weights.stride, inputs.stop * weights.stride),
            parameters=self._trainable(f"weights.{layer}", weights.address, slot_stride),
            rule=self.rule,
        )

    def _update_embedding(self, architecture: Embedding) -> None:
        program = self.program
        lanes = program.target.lanes
        sizes = {"scales": architecture.values, "tables": int(architecture.tables.size.sum()) * TABLE_WIDTH}
        gradients = {name: program.arena.floats(size, f"d_{name}") for name, size in sizes.items()}
        for thread in range(program.threads):
            program.call(
                thread,
                embedding.scale_gradients,
                x=self.step.x,
                dh=self.dz[0].at(0, architecture.looked_up),
                columns=program.share(architecture.values, thread, lanes),
                gradients=gradients["scales"],
            )
            program.call(
                thread,
                embedding.table_gradients,
                places=self.step.places,
                dh=self.dz[0],
                tables=self.weights.table_range(program.share(len(architecture.tables.size), thread)),
                gradients=gradients["tables"],
            )
        if architecture.bag.width:
            self._update_bag(architecture)
        for thread in program.stage():
            for name in sizes:
                program.call(
                    thread,
                    updates.update_from,
                    gradients=gradients[name],
                    span=program.share(sizes[name], thread, lanes),
                    parameters=self._trainable(name, *self.weights.embedding_arrays[name]),
                    rule=self.rule,
                )

    def _update_bag(self, architecture: Embedding) -> None:
        """On one thread, since any example may touch any row."""
        arena = self.program.arena
        size, width = architecture.bag.size, architecture.bag.width
        self.program.call(
            0,
            bag.update_touched,
            dh=self.dz[0].at(0, architecture.outputs - width),
            gradients=arena.floats(size * width, "d_bag"),
            is_touched=arena.floats(size, "is_touched"),
            parameters=self._trainable("bag", *self.weights.embedding_arrays["bag"]),
            rule=self.rule,
            **self.step.bag_arguments(),
        )

    def _trainable(self, name: str, values: Address, slot_stride: int) -> Record:
        return Record(updates.Trainable, values=values, slot_stride=slot_stride, settings=self.settings[name])
