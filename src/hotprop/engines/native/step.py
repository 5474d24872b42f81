"""Planning one training step: gather, forward pass, loss, backward pass, update."""

import numpy as np

from hotprop.engines.contract import StepConfig
from hotprop.engines.native.arena import MatrixRef
from hotprop.engines.native.forward import IDENTITY, ForwardPlan
from hotprop.engines.native.input_layout import InputLayout
from hotprop.engines.native.kernels import distortion, layers, outputs
from hotprop.engines.native.products import (
    Bf16Operands,
    Columns,
    divides_panels,
)
from hotprop.engines.native.program import Program
from hotprop.engines.native.update import UpdatePlan
from hotprop.engines.native.weights import Weights, cut_into_panels
from hotprop.formulas.distortion import Distortion

MIN_BF16_WIDTH = 32  # below this, converting costs more than the products save
MAX_BATCH_COPIES = 4


class StepPlan(ForwardPlan):
    def __init__(
        self, program: Program, weights: Weights, config: StepConfig, layout: InputLayout, are_indices: bool
    ) -> None:
        """`are_indices` is of the targets."""
        super().__init__(program, weights, config.batch_size, layout)
        self.config = config
        architecture = self.architecture
        # dz[l] is the gradient at what h[l] was computed from. Until the backward pass, it holds the slopes.
        self.dz = [
            program.arena.matrix(self.batch_size, h.stride, f"dz[{layer}]") for layer, h in enumerate(self.h)
        ]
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
        self._loss(are_indices)
        for layer in reversed(all_layers if architecture.embedding else all_layers[1:]):
            self._backward(layer)
        UpdatePlan(self, self.dz, config.optimizer).add()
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

    def _loss(self, are_indices: bool) -> None:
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
                indices=are_indices,
            )

    def _backward(self, layer: int) -> None:
        program = self.program
        inputs, units = self.architecture.widths[layer : layer + 2]
        dz = self.operands[layer].summed_along_rows(self.dz[layer + 1], units)
        parts = cut_into_panels(inputs, program.target, program.threads)
        for operands, group in self.groups(layer, parts, units, self.is_hidden(layer)):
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
