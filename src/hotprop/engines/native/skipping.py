"""Planning products that skip the zeros which ReLU leaves in activations and in their gradients."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise

import numpy as np

from hotprop.engines.native.arena import MatrixRef
from hotprop.engines.native.codegen.target import Target
from hotprop.engines.native.kernels.records import Record
from hotprop.engines.native.kernels.skipping import (
    BLOCK,
    MAX_VECTORS,
    MIN_VECTORS,
    SUMMED_TILES,
    sum_nonzeros,
)
from hotprop.engines.native.kernels.transpose import transpose
from hotprop.engines.native.products import Columns, Operands, Piece
from hotprop.engines.native.program import Program
from hotprop.engines.native.weights import Panel
from hotprop.formulas.architecture import Architecture

MIN_ROWS, MIN_DEPTH = 32, 48
PANELS_OF_GRADIENTS = 8  # that are summed at once


def skipping_pays(architecture: Architecture, target: Target, rows: int, depth: int, columns: int) -> bool:
    """For a product of this shape. With wider vectors than AVX2's, too few terms fit the first cache."""
    is_large = rows >= MIN_ROWS and depth >= MIN_DEPTH and is_wide(columns, target)
    return is_large and target.name == "avx2" and architecture.activation.name == "relu"


def skipping_share(architecture: Architecture, target: Target) -> float:
    """The share of a large batch's forward pass that is in products which skip zeros."""
    later = pairwise(architecture.widths[1:])
    products = (a * b for a, b in later if skipping_pays(architecture, target, MIN_ROWS, a, b))
    return sum(products) / architecture.products


def is_wide(columns: int, target: Target) -> bool:
    return target.padded(columns) > MIN_VECTORS * target.lanes


def in_groups(pieces: Iterable[Piece], target: Target) -> Iterator[list[Piece]]:
    """Neighbouring panels that one thread takes for the same rows, as many as it can sum at once."""
    for _, alike in groupby(pieces, key=lambda piece: (piece.thread, piece.rows)):
        own = list(alike)
        for part in _even_parts(len(own), MAX_VECTORS // target.tile_vectors):
            yield own[part.start : part.stop]


class SkippingOperands(Operands):
    """The sums of several panels are made at once, and then handed to each one's epilogue."""

    tiles = SUMMED_TILES

    def __init__(self, program: Program, batch_size: int, max_depth: int) -> None:
        super().__init__(program, batch_size, max_depth)
        self.scratch_width = MAX_VECTORS * program.target.lanes
        self._matrices: dict[tuple[int, str], MatrixRef] = {}

    def products(self, piece: Piece, a: MatrixRef, depth: int, panels: Sequence[Columns]) -> list[Record]:
        sums = self._matrix(piece.thread, self.batch_size, self.scratch_width, "sums")
        self._add_sums(piece.thread, a, piece.rows, depth, panels, sums)
        products = []
        for b, columns in panels:
            products.append(self.product(sums, b, columns))
            sums = sums.at(0, self.program.target.padded(columns))
        return products

    def gradients(
        self, thread: int, dz: MatrixRef, h: MatrixRef, inputs: int, panels: Sequence[Panel]
    ) -> Iterator[tuple[Panel, MatrixRef]]:
        """Each panel, and where its gradient then lies. W's gradient is dzᵀ h, and dz has the zeros."""
        program, lanes = self.program, self.program.target.lanes
        most = PANELS_OF_GRADIENTS * program.target.panel_width
        turned = self._matrix(thread, most, self.batch_size, "dzᵀ")
        sums = self._matrix(thread, most, self.max_depth, "dW")
        for part in _even_parts(len(panels), PANELS_OF_GRADIENTS):
            own = panels[part.start : part.stop]
            first, units = own[0].units.start, range(own[-1].units.stop - own[0].units.start)
            source = dz.at(0, first)
            program.call(
                thread, transpose, source=source, rows=self.batch_size, columns=len(units), out=turned
            )
            for vectors in _even_parts(-(-inputs // lanes), MAX_VECTORS):
                column = vectors.start * lanes
                b = [Columns(h.at(0, column), len(vectors) * lanes)]
                self._add_sums(thread, turned, units, None, b, sums.at(0, column))
            for panel in own:
                source, out = sums.at(panel.units.start - first), self.scratch(thread, panel.weights.stride)
                program.call(thread, transpose, source=source, rows=len(panel.units), columns=inputs, out=out)
                yield panel, out

    def _add_sums(
        self, thread: int, a: MatrixRef, rows: range, depth: int | None, b: Sequence[Columns], sums: MatrixRef
    ) -> None:
        """Without a depth, they run over the batch."""
        lanes = self.program.target.lanes
        vectors = [start.at(0, column) for start, count in b for column in range(0, count, lanes)]
        assert MIN_VECTORS <= len(vectors) <= MAX_VECTORS
        self.program.call(
            thread,
            sum_nonzeros,
            a=a,
            rows=rows,
            depth=depth or 0,
            b=self.program.arena.copy_of(np.array(vectors, np.int64), "vectors"),
            vectors=len(vectors),
            scratch=self._matrix(thread, BLOCK, self.scratch_width, "block").address,
            sums=sums,
            over_batch=depth is None,
        )

    def _matrix(self, thread: int, rows: int, columns: int, name: str) -> MatrixRef:
        if (thread, name) not in self._matrices:
            self._matrices[thread, name] = self.program.arena.matrix(rows, columns, f"{name}[{thread}]")
        return self._matrices[thread, name]


def _even_parts(count: int, most: int) -> list[range]:
    parts = -(-count // most)
    return [range(count * part // parts, count * (part + 1) // parts) for part in range(parts)]
