"""The parameters in the layout that the products want, and their packing from the public arrays."""

import math
from array import array
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from hotprop.cores import threads_for
from hotprop.engines.native.arena import Address, Arena, MatrixRef, odd_lines
from hotprop.engines.native.codegen.target import Target
from hotprop.engines.native.kernels import transpose
from hotprop.engines.native.kernels.calling import Run
from hotprop.engines.native.kernels.embedding import TableRange, build_tables
from hotprop.engines.native.kernels.records import Record
from hotprop.engines.native.program import Program
from hotprop.engines.native.rounds import Turns, addresses
from hotprop.formulas import Array, Floats
from hotprop.formulas.architecture import Architecture

PACKED_PER_THREAD = 200_000  # parameters


class Panel(NamedTuple):
    """Some of a layer's units: Wᵀ for those units, with a row for each input, then a row of biases."""

    units: range
    weights: MatrixRef
    biases: MatrixRef
    slot_stride: int


def cut_into_panels(columns: int, target: Target, threads: int = 1) -> list[range]:
    """Runs of columns that start on a vector, fit a tile, and where possible divide among the threads."""
    vectors = target.padded(columns) // target.lanes
    count = -(-vectors // target.tile_vectors)
    if count < threads:
        count = max(count, min(threads, vectors // 2))
    edges = (min(columns, vectors * part // count * target.lanes) for part in range(count + 1))
    return [range(start, stop) for start, stop in pairwise(edges)]


class EmbeddingArray(NamedTuple):
    """One of the embedding's arrays, which keep their public layout."""

    values: Address
    slot_stride: int


class _Copy(NamedTuple):
    """Part of a flat public array, and where it lies in the engine's memory."""

    offset: int
    units: int
    inputs: int
    packed: MatrixRef
    slot_stride: int


class Weights:
    """Each array is followed by its `slots` copies for the optimiser's state."""

    def __init__(
        self, architecture: Architecture, target: Target, arena: Arena, slots: int = 0, threads: int = 1
    ) -> None:
        self.architecture = architecture
        self.target = target
        self.arena = arena
        self.threads = threads
        self._copy_programs: dict[bool, Program] = {}
        self.layers: list[list[Panel]] = []
        for layer, (inputs, units) in enumerate(pairwise(architecture.widths)):
            self.layers.append([])
            for part in cut_into_panels(units, target, threads):
                width = target.padded(len(part))
                slot_stride = odd_lines((inputs + 1) * width)
                name = f"panel[{layer}][{part.start}:{part.stop}]"
                weights = MatrixRef(arena.floats(slot_stride * (1 + slots), name), width)
                self.layers[-1].append(Panel(part, weights, weights.at(inputs), slot_stride))
        self.embedding_arrays: dict[str, EmbeddingArray] = {}
        for name, shape in architecture.embedding.shapes.items() if architecture.embedding else ():
            slot_stride = odd_lines(math.prod(shape) + target.lanes * (name == "bag"))  # read by the vector
            values = arena.floats(slot_stride * (1 + slots), name)
            self.embedding_arrays[name] = EmbeddingArray(values, slot_stride)
        if architecture.embedding:
            self._table_index = arena.copy_of(np.column_stack(architecture.embedding.tables), "table_index")
            self.lookup_rows = arena.floats(self.embedding_arrays["tables"].slot_stride, "lookup_rows")

    def table_range(self, span: range) -> Record:
        return Record(TableRange, entries=self._table_index, span=span)

    def plan_tables(self, program: Program) -> None:
        """Add the building of `lookup_rows`, which must follow every change to the learned tables."""
        if self.architecture.embedding:
            learned = self.embedding_arrays["tables"].values
            for thread in program.stage():
                tables = self.table_range(program.share(len(self.architecture.embedding.tables.size), thread))
                program.call(
                    thread, build_tables, tables=tables, learned=learned, lookup_rows=self.lookup_rows
                )

    def pack(self, public: Sequence[Floats]) -> None:
        """Copy flat public arrays in: the parameters, then any slots of state."""
        self._copy(public, unpack=False)

    def unpack(self, public: Sequence[Floats]) -> None:
        self._copy(public, unpack=True)

    def unpacking_turns(self, places: Array) -> Turns:
        """In each round, the parameters go to the flat array at that address, if it is not 0."""
        program = self._copy_program(unpack=True)
        return Turns([program], Run(), len(places), inputs=addresses(places), steps=places > 0)

    def _copy(self, public: Sequence[Floats], unpack: bool) -> None:
        places = array("q", [flat.ctypes.data for flat in public])
        self._copy_program(unpack).run(Run(inputs=places.buffer_info()[0], steps=len(public)))

    def _copy_program(self, unpack: bool) -> Program:
        if unpack not in self._copy_programs:
            self._copy_programs[unpack] = self._plan_copy(unpack)
        return self._copy_programs[unpack]

    def _plan_copy(self, unpack: bool) -> Program:
        shapes = self.architecture.shapes
        copies = []
        starts = dict(zip(shapes, accumulate(map(math.prod, shapes.values()), initial=0), strict=False))
        for layer, (inputs, panels) in enumerate(zip(self.architecture.widths, self.layers, strict=False)):
            for units, weights, biases, slot_stride in panels:
                for kind, columns, packed in ("weights", inputs, weights), ("biases", 1, biases):
                    start = starts[f"{kind}.{layer}"] + units.start * columns
                    copies.append(_Copy(start, len(units), columns, packed, slot_stride))
        for name, (values, slot_stride) in self.embedding_arrays.items():
            packed = MatrixRef(values, slot_stride)
            copies.append(_Copy(starts[name], math.prod(shapes[name]), 1, packed, slot_stride))
        copies.sort(key=lambda each: each.units * each.inputs)  # so that threads taking turns get equal work
        program = Program(
            self.target, self.arena, threads_for(self.architecture.size, PACKED_PER_THREAD, self.threads)
        )
        program.stage()
        for number, copy in enumerate(copies):
            program.call(number % program.threads, transpose.copy_weights, **copy._asdict(), unpack=unpack)
        if not unpack:
            self.plan_tables(program)
        program.end()
        return program
