"""Planning the forward pass, for training and for prediction."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hotprop.engines.native.arena import Address, MatrixRef
from hotprop.engines.native.input_layout import InputLayout
from hotprop.engines.native.kernels import bag, embedding, layers, pack
from hotprop.engines.native.kernels.calling import Setting
from hotprop.engines.native.kernels.records import Record
from hotprop.engines.native.kernels.sparse import sparse_row_floats
from hotprop.engines.native.products import Columns, Operands, Piece, SparseOperands, product_stage
from hotprop.engines.native.program import Program
from hotprop.engines.native.skipping import SkippingOperands, in_groups, is_wide, skipping_pays
from hotprop.engines.native.weights import Weights
from hotprop.formulas import Floats
from hotprop.formulas.architecture import Architecture
from hotprop.formulas.embedding import Embedding, Selection
from hotprop.formulas.scaling import RELAXED
from hotprop.formulas.tracing import Graph, trace

IDENTITY = trace(lambda z: [z], inputs=1)


class ForwardPlan:
    """Adds one batch's forward pass to a program. Its activations `h` run from the input to the logits."""

    def __init__(self, program: Program, weights: Weights, batch_size: int, layout: InputLayout) -> None:
        self.program = program
        self.weights = weights
        self.batch_size = batch_size
        self.architecture = weights.architecture
        self.layout = layout
        inputs, *units = self.architecture.widths
        # A vector of slack, since an embedding's plain columns and positions needn't start on a vector.
        slack = program.target.lanes if self.architecture.embedding else 0
        first = sparse_row_floats(layout.max_nonzeros) if layout.max_nonzeros else inputs + slack
        self.h = [
            program.arena.matrix(batch_size, width, f"h[{layer}]")
            for layer, width in enumerate((first, *units))
        ]
        self.columns = self.architecture.inputs - self.architecture.bag.size
        self.x = self.h[0]  # the batch's rows as they are gathered, less any bag
        if self.architecture.embedding:
            self.x = program.arena.matrix(batch_size, self.columns + slack, "x")
        self.own_inputs: list[MatrixRef] = []  # if each thread has a copy of the batch, in place of `x`
        self.dense = Operands(program, batch_size, max(self.architecture.widths))
        self.skipping = SkippingOperands(program, batch_size, max(self.architecture.widths))
        self.operands = [self.dense] * len(units)
        if layout.max_nonzeros:
            self.operands[0] = SparseOperands(program, batch_size, inputs)

    def gather(self, into: MatrixRef) -> None:
        for thread, rows in self.program.row_stage(self.batch_size):
            self.gather_rows(thread, rows, into)

    def gather_rows(self, thread: int, rows: range, into: MatrixRef) -> None:
        kernel = pack.gather
        layout = self.layout
        options = {"dtype": layout.dtype.name, "sparse": layout.max_nonzeros > 0}
        if layout.index_dtype:
            kernel = pack.gather_csr
            options["index_dtype"] = layout.index_dtype.name
        self.program.call(thread, kernel, rows=rows, columns=self.columns, x=into, **options)

    def as_seen_by(self, thread: int, matrix: MatrixRef) -> MatrixRef:
        return self.own_inputs[thread] if self.own_inputs and matrix == self.x else matrix

    def embed(self) -> None:
        if not (architecture := self.architecture.embedding):
            return
        if architecture.selection and not architecture.selection.changes_nothing:
            self._choose_columns(architecture.selection)
        scales = self.weights.embedding_arrays["scales"].values
        tables = self.weights.table_range(range(len(architecture.tables.size)))
        self._find_places(architecture)
        for thread, rows in self.program.row_stage(self.batch_size):
            self.program.call(
                thread,
                embedding.look_up,
                rows=rows,
                places=self.places,
                tables=tables,
                lookup_rows=self.weights.lookup_rows,
                h=self.h[0],
            )
            h = self.h[0].at(0, architecture.looked_up)
            self.program.call(
                thread, embedding.scale, rows=rows, x=self.x, columns=architecture.values, scales=scales, h=h
            )
            if architecture.bag.width:
                table = self.weights.embedding_arrays["bag"].values
                sums = h.at(0, architecture.values)
                self.program.call(thread, bag.add_up, rows=rows, table=table, h=sums, **self.bag_arguments())

    def bag_arguments(self) -> dict[str, Any]:
        assert self.layout.index_dtype
        return {
            "bag": Record(bag.BagShape, first=self.columns, width=self.architecture.bag.width),
            "dtype": self.layout.dtype.name,
            "index_dtype": self.layout.index_dtype.name,
        }

    def _find_places(self, architecture: Embedding) -> None:
        arena = self.program.arena
        count = len(architecture.lookups)
        sizes = np.full(self.program.target.padded(count), 2, np.uint32)
        sizes[:count] = [lookup.size for lookup in architecture.lookups]
        below, beyond = (arena.matrix(self.batch_size, count, name) for name in ("below", "beyond"))
        self.places = Record(embedding.Places, below=below, beyond=beyond.address, first=architecture.values)
        arguments = {"positions": self.x.at(0, architecture.values), "sizes": arena.copy_of(sizes, "sizes")}
        for thread, rows in self.program.row_stage(self.batch_size):
            self.program.call(
                thread,
                embedding.find_places,
                rows=rows,
                count=count,
                below=below,
                beyond=beyond.address,
                **arguments,
            )

    def _choose_columns(self, selection: Selection) -> None:
        """From here on, `x` holds only those."""
        arena = self.program.arena
        count = len(selection.columns)
        columns = np.zeros(self.program.target.padded(count), np.int64)
        columns[:count] = selection.columns
        source, self.x = self.x, arena.matrix(self.batch_size, count + self.program.target.lanes, "selected")
        arguments = {"source": source, "columns": arena.copy_of(columns, "selection"), "count": count}
        formula = RELAXED if selection.is_relaxed else IDENTITY
        for thread, rows in self.program.row_stage(self.batch_size):
            self.program.call(
                thread, embedding.choose_columns, rows=rows, x=self.x, formula=formula, **arguments
            )

    def layer_calls(self, layer: int) -> Iterator[tuple[int, int, dict[str, Any]]]:
        """For each piece of a product: its thread, its first unit, and the forward kernels' arguments."""
        panels = self.weights.layers[layer]
        inputs = self.architecture.widths[layer]
        h = self.operands[layer].summed_along_rows(self.h[layer], inputs)
        for operands, group in self.groups(layer, [panel.units for panel in panels], inputs, layer > 0):
            thread, _, rows = group[0]
            own = [panels[piece.panel] for piece in group]
            right = [Columns(operands.weights(thread, panel, inputs), len(panel.units)) for panel in own]
            products = operands.products(group[0], self.as_seen_by(thread, h), inputs, right)
            for panel, product in zip(own, products, strict=True):
                arguments = {
                    "product": product,
                    "rows": rows,
                    "depth": operands.cells(inputs),
                    "biases": panel.biases.address,
                }
                yield thread, panel.units.start, arguments

    def groups(
        self, layer: int, panels: list[range], depth: int, has_zeros: bool
    ) -> Iterator[tuple[Operands, list[Piece]]]:
        """Start a product's stage. Each panel goes alone, unless the zeros of a hidden layer are skipped."""
        target = self.program.target
        skips = has_zeros and self.skips_zeros(layer, self.batch_size, depth, panels[-1].stop)
        for group in in_groups(product_stage(self.program, panels, self.batch_size, depth), target):
            if skips and is_wide(sum(len(panels[piece.panel]) for piece in group), target):
                yield self.skipping, group
            else:
                yield from ((self.operands[layer], [piece]) for piece in group)

    def is_hidden(self, layer: int) -> bool:
        return layer + 2 < len(self.architecture.widths)

    def skips_zeros(self, layer: int, rows: int, depth: int, columns: int) -> bool:
        is_dense = self.operands[layer] is self.dense
        return is_dense and skipping_pays(self.architecture, self.program.target, rows, depth, columns)

    def layer(self, layer: int, formula: Graph, out: MatrixRef, reads_inputs: bool = False) -> None:
        options = {"formula": formula, "reads_inputs": reads_inputs}
        for thread, unit, arguments in self.layer_calls(layer):
            self.program.call(thread, layers.forward, **arguments, h=out.at(0, unit), **options)

    def lane_scratch(self) -> Address:
        """Room for a group of examples' logits, one vector for each output."""
        target = self.program.target
        return self.program.arena.floats(
            target.padded(self.architecture.outputs) * target.lanes, "logits_scratch"
        )


def base_settings(architecture: Architecture, steps: int, columns: int = Setting.UPDATES) -> Floats:
    settings = np.zeros((steps, columns), np.float32)
    settings[:, Setting.INPUT_SCALE] = architecture.input_scale
    settings[:, Setting.INPUT_SHIFT] = architecture.input_shift
    return settings
