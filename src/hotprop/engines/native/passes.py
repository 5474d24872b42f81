"""Planning a prediction's pass through the layers, from packed weights or from the public arrays."""

from hotprop.engines.native.arena import Address, MatrixRef, matrix_ref
from hotprop.engines.native.forward import IDENTITY, ForwardPlan
from hotprop.engines.native.input_layout import InputLayout
from hotprop.engines.native.kernels import layers
from hotprop.engines.native.kernels.transpose import transpose_batch, transpose_inputs
from hotprop.engines.native.products import by_units
from hotprop.engines.native.program import Program
from hotprop.engines.native.weights import Weights
from hotprop.formulas.architecture import Parameters
from hotprop.formulas.tracing import Graph


class Pass(ForwardPlan):
    """One network's forward pass. The batch's rows are gathered, unless they are already in `gathered`."""

    def __init__(
        self, program: Program, weights: Weights, rows: int, layout: InputLayout, gathered: MatrixRef | None
    ) -> None:
        super().__init__(program, weights, rows, layout)
        self.gathered = self.x
        if not layout.in_place and self.x != gathered:
            self.gather(self.x)
        self.embed()
        self.formulas = [self.architecture.activation.graph] * (len(self.h) - 2) + [IDENTITY]

    def add_layers(self, public: Parameters | None) -> None:
        """The `public` arrays are read where they lie. Each way gives the same bits."""
        if public and self.batch_size >= self.program.target.lanes:
            self._add_with_examples_in_lanes(public)
            return
        for layer, formula in enumerate(self.formulas):
            if public:
                self._add_unpacked(layer, formula, public)
            else:
                self.layer(layer, formula, self.h[layer + 1], self.layout.in_place and layer == 0)

    def _add_unpacked(self, layer: int, formula: Graph, public: Parameters) -> None:
        program, weights = self.program, public.weights[layer]
        for thread, units in by_units(program, len(weights), 2 * program.target.lanes):
            program.call(
                thread,
                layers.forward_unpacked,
                rows=range(self.batch_size),
                x=self.h[layer],
                weights=matrix_ref(weights[units.start :]),
                units=len(units),
                biases=Address(public.biases[layer][units.start :].ctypes.data),
                h=self.h[layer + 1].at(0, units.start),
                formula=formula,
                height=min(self.batch_size, program.target.registers // 4),
            )

    def _add_with_examples_in_lanes(self, public: Parameters) -> None:
        """hᵀ = φ(W xᵀ + b), so that the batch is the panel, and W needs no packing."""
        program, rows = self.program, self.batch_size
        assert rows <= program.target.panel_width
        widths = self.architecture.widths
        panels = [
            MatrixRef(program.arena.floats(program.target.padded(width) * rows, f"hᵀ[{layer}]"), rows)
            for layer, width in enumerate(widths)
        ]
        if self.layout.in_place:
            program.stage()
            program.call(0, transpose_inputs, columns=widths[0], out=panels[0])
        else:
            self._transpose(self.h[0], widths[0], panels[0], is_back=False)
        for layer, formula in enumerate(self.formulas):
            product = self.dense.product(matrix_ref(public.weights[layer]), panels[layer], rows)
            biases = Address(public.biases[layer].ctypes.data)
            for thread, units in by_units(program, widths[layer + 1]):
                program.call(
                    thread,
                    layers.forward_transposed,
                    product=product,
                    units=units,
                    depth=widths[layer],
                    biases=biases,
                    h=panels[layer + 1],
                    formula=formula,
                )
        self._transpose(panels[-1], widths[-1], self.h[-1], is_back=True)

    def _transpose(self, source: MatrixRef, width: int, out: MatrixRef, is_back: bool) -> None:
        self.program.stage()
        width = self.program.target.padded(width)
        self.program.call(0, transpose_batch, source=source, width=width, out=out, is_back=is_back)
