"""Planning one training step: gather, forward pass, loss, backward pass, update."""

from itertools import count

import numpy as np

from hotprop.engines.contract import StepConfig
from hotprop.engines.native.arena import Address, MatrixRef
from hotprop.engines.native.codegen.memory import CACHE_LINE_FLOATS
from hotprop.engines.native.forward import IDENTITY, ForwardPlan
from hotprop.engines.native.input_layout import InputLayout
from hotprop.engines.native.kernels import bag, distortion, embedding, layers, outputs, sparse, updates
from hotprop.engines.native.kernels.calling import Setting
from hotprop.engines.native.kernels.records import Record
from hotprop.engines.native.kernels.transpose import transpose
from hotprop.engines.native.products import (
    Bf16Operands,
    Columns,
    Piece,
    SparseOperands,
    by_units,
    divides_panels,
    update_pieces,
)
from hotprop.engines.native.program import Program
from hotprop.engines.native.weights import Panel, Weights, cut_into_panels
from hotprop.formulas.distortion import Distortion
from hotprop.formulas.embedding import TABLE_WIDTH, Embedding

MIN_BF16_WIDTH = 32  # below this, converting costs more than the products save
MAX_BATCH_COPIES = 4
MIN_SKIPPING_BATCH = 96  # with fewer rows, turning the gradient round costs more than is skipped
MIN_TURNED_CELLS, MIN_TURNED_UNITS = 2**15, 48


class StepPlan(ForwardPlan):
    def __init__(self, program: Program, weights: Weights, config: StepConfig, layout: InputLayout) -> None:
        super().__init__(program, weights, config.batch_size, layout)
        self.config = config
        self.rule = config.optimizer.graph
        architecture = self.architecture
        self.settings = dict(zip(architecture.shapes, count(Setting.UPDATES, config.optimizer.row_length)))
        # dz[l] is the gradient at what h[l] was computed from. Until the backward pass, it holds the slopes.
        self.dz = [
            program.arena.matrix(self.batch_size, h.stride, f"dz[{layer}]") for layer, h in enumerate(self.h)
        ]
        self.ones = MatrixRef(program.arena.copy_of(np.ones(1, np.float32), "one"), 0)
        bf16 = Bf16Operands(program, self.batch_size, max(architecture.widths))
        may_use_bf16 = config.precision == "bfloat16" and program.target.has_bfloat16
        all_layers = range(len(architecture.widths) - 1)
        for layer in all_layers[1 if layout.max_nonzeros else 0 :]:
            if may_use_bf16 and min(architecture.widths[layer : layer + 2]) >= MIN_BF16_WIDTH:
                self.operands[layer] = bf16

        if config.distortion:
            self._gather_distorted(config.distortion)
        elif self._copies_beat_sharing():
            self.own_inputs = [
                program.arena.matrix(self.batch_size, architecture.inputs, "own_x")
                for _ in range(program.threads)
            ]
            for thread, copy in enumerate(self.own_inputs):
                self.gather_rows(thread, range(self.batch_size), copy)
        else:
            self.gather(self.x)
        self.embed()
        for layer in all_layers[:-1]:
            self._hidden_layer(layer)
        self.layer(all_layers[-1], IDENTITY, self.h[-1])
        self._loss()
        for layer in reversed(all_layers if architecture.embedding else all_layers[1:]):
            self._backward(layer)
        factors = [self._update_factors(layer) for layer in all_layers]
        program.stage()
        for layer in all_layers:
            self._update(layer, *factors[layer])
        if architecture.embedding:
            self._update_embedding(architecture.embedding)
        weights.plan_tables(program)
        program.end()

    def _copies_beat_sharing(self) -> bool:
        """Where every thread reads the whole batch, gathering it again beats passing it between cores."""
        if (
            self.architecture.embedding
            or self.operands[0] is not self.dense
            or not 1 < self.program.threads <= MAX_BATCH_COPIES
        ):
            return False
        panels = [panel.units for panel in self.weights.layers[0]]
        return divides_panels(self.program, panels, self.batch_size, self.architecture.inputs)

    def _gather_distorted(self, how: Distortion) -> None:
        program = self.program
        arena = program.arena
        inputs = self.architecture.inputs
        images, down, right = (
            arena.matrix(self.batch_size, inputs, name) for name in ("images", "down", "right")
        )
        fields = len(how.fields)
        mix = arena.matrix(self.batch_size, fields, "mix")
        channel_of = arena.copy_of(how.grid[2], "channel_of")
        self.gather(images)
        for thread, rows in program.row_stage(self.batch_size):
            program.call(thread, distortion.draw_mix, rows=rows, fields=fields, mix=mix)
        for axis, places in enumerate((down, right)):
            for part in cut_into_panels(inputs, program.target):
                # As for a layer: the fields are the weights, and each input's own place is its bias.
                panel = np.zeros((fields + 1, program.target.padded(len(part))), np.float32)
                panel[:, : len(part)] = np.vstack([how.fields[:, axis, part], how.grid[axis, part]])
                weights = MatrixRef(arena.copy_of(panel, "fields"), panel.shape[1])
                for thread, rows in program.row_stage(self.batch_size):
                    program.call(
                        thread,
                        layers.forward,
                        product=self.dense.product(mix, weights, len(part)),
                        rows=rows,
                        depth=fields,
                        biases=weights.at(fields).address,
                        h=places.at(0, part.start),
                        formula=IDENTITY,
                        reads_inputs=False,
                    )
        height, width, channels = how.shape
        for thread, rows in program.row_stage(self.batch_size):
            program.call(
                thread,
                distortion.resample,
                rows=rows,
                images=images,
                height=height,
                width=width,
                channels=channels,
                channel_of=channel_of,
                down=down,
                right=right,
                out=self.x,
                grey=channels == 1,
            )

    def _hidden_layer(self, layer: int) -> None:
        hidden = self.architecture.widths[1:-1]
        for thread, unit, arguments in self.layer_calls(layer):
            self.program.call(
                thread,
                layers.forward_training,
                **arguments,
                h=self.h[layer + 1].at(0, unit),
                slopes=self.dz[layer + 1].at(0, unit).address,
                first_unit=sum(hidden[:layer]) + unit,
                all_units=sum(hidden),
                formula=self.architecture.activation.graph,
                dropout=self.config.has_dropout,
            )

    def _loss(self) -> None:
        task = self.architecture.task
        for thread, rows in self.program.row_stage(self.batch_size):
            self.program.call(
                thread,
                outputs.loss,
                rows=rows,
                outputs=self.architecture.outputs,
                logits=self.h[-1],
                scratch=self.lane_scratch(),
                dz=self.dz[-1],
                formula=task.score_graph,
                indices=task.has_class_indices,
            )

    def _backward(self, layer: int) -> None:
        program = self.program
        inputs, units = self.architecture.widths[layer : layer + 2]
        dz = self.operands[layer].summed_along_rows(self.dz[layer + 1], units)
        parts = cut_into_panels(inputs, program.target, program.threads)
        for operands, group in self.groups(layer, parts, units, self._is_hidden(layer)):
            thread, _, rows = group[0]
            own = [parts[piece.panel] for piece in group]
            columns = range(own[0].start, own[-1].stop)
            weights = operands.weights_transposed(thread, self.weights.layers[layer], columns)
            right = [Columns(weights.at(0, part.start - columns.start), len(part)) for part in own]
            for part, product in zip(own, operands.products(group[0], dz, units, right), strict=True):
                program.call(
                    thread,
                    layers.backward,
                    product=product,
                    rows=rows,
                    depth=operands.cells(units),
                    dz=self.dz[layer].at(0, part.start),
                    times_slope=layer > 0,
                )

    def _is_hidden(self, layer: int) -> bool:
        return layer + 2 < len(self.architecture.widths)

    def _turns(self, layer: int) -> bool:
        """Whether the update gains by a transposed copy of the layer's inputs, which it can read in order."""
        inputs, units = self.architecture.widths[layer : layer + 2]
        is_large = self.batch_size * inputs >= MIN_TURNED_CELLS and units >= MIN_TURNED_UNITS
        return is_large and self.operands[layer] is self.dense and not self._update_skips(layer)

    def _update_skips(self, layer: int) -> bool:
        inputs, units = self.architecture.widths[layer : layer + 2]
        may_skip = self._is_hidden(layer) and self.batch_size >= MIN_SKIPPING_BATCH
        return may_skip and self.skips_zeros(layer, units // self.program.threads, self.batch_size, inputs)

    def _update_factors(self, layer: int) -> tuple[MatrixRef, MatrixRef]:
        operands = self.operands[layer]
        inputs, units = self.architecture.widths[layer : layer + 2]
        h = operands.summed_over_batch(self.h[layer], inputs)
        if self._turns(layer):
            h = self.program.arena.matrix(inputs, self.batch_size, f"hᵀ[{layer}]")
            for thread, columns in by_units(self.program, inputs, CACHE_LINE_FLOATS):
                self.program.call(
                    thread,
                    transpose,
                    source=self.as_seen_by(thread, self.h[layer]).at(0, columns.start),
                    rows=self.batch_size,
                    columns=len(columns),
                    out=h.at(columns.start),
                )
        dz = operands.summed_over_batch(self.dz[layer + 1], units)
        return h, dz

    def _update(self, layer: int, h: MatrixRef, dz: MatrixRef) -> None:
        program = self.program
        operands = self.operands[layer]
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
                left, right = self.as_seen_by(piece.thread, h), dz.at(0, units.start)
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
            mine, h = self.program.share(len(panels), thread), self.as_seen_by(thread, self.h[layer])
            own = panels[mine.start : mine.stop]
            for panel, gradients in self.skipping.gradients(thread, self.dz[layer + 1], h, inputs, own):
                self._update_from(thread, layer, panel, range(inputs), gradients)
                self._update_biases(thread, layer, panel)

    def _update_biases(self, thread: int, layer: int, panel: Panel) -> None:
        """A bias is the weight of an input that is always 1."""
        right = self.dz[layer + 1].at(0, panel.units.start)
        self.program.call(
            thread,
            updates.update,
            product=self.dense.product(self.ones, right, len(panel.units), transposed=True),
            rows=range(1),
            parameters=self._trainable(f"biases.{layer}", panel.biases.address, panel.slot_stride),
            rule=self.rule,
            bf16=False,
        )

    def _update_sparse(self, piece: Piece) -> None:
        """Only nonzero inputs have gradients, but momentum and decay move every weight."""
        thread, panel, inputs = piece
        own = self.weights.layers[0][panel]
        gradients = self.operands[0].scratch(thread, own.weights.stride)
        dz = self.dz[1].at(0, own.units.start)
        self.program.call(thread, sparse.add_gradients, x=self.x, inputs=inputs, dz=dz, gradients=gradients)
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
                x=self.x,
                dh=self.dz[0].at(0, architecture.looked_up),
                columns=program.share(architecture.values, thread, lanes),
                gradients=gradients["scales"],
            )
            program.call(
                thread,
                embedding.table_gradients,
                places=self.places,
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
            **self.bag_arguments(),
        )

    def _trainable(self, name: str, values: Address, slot_stride: int) -> Record:
        return Record(updates.Trainable, values=values, slot_stride=slot_stride, settings=self.settings[name])
