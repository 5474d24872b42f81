"""A table's fitted encoding: its schema, and the blocks that turn its columns into a network's inputs."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hotprop.data.files import TableFiles
from hotprop.data.frames import as_chunk
from hotprop.data.names import Name
from hotprop.encoding.blocks import Block, SparseBlock
from hotprop.encoding.blocks.block import MIN_TELLING_ROWS
from hotprop.encoding.schema import Column, Schema
from hotprop.encoding.values import Values, read_new
from hotprop.engines.contract import Inputs
from hotprop.errors import require
from hotprop.formulas import Array
from hotprop.formulas.embedding import Embedding, Lookup
from hotprop.wording import warn

WATCHED_CELLS = 50_000  # of a chunk, to tell whether a column has changed
WATCHED_ROWS = (64, 256)  # at least, at most
MAX_NAMED_CHANGES = 10


@dataclass(frozen=True, eq=False)
class TableEncoding:
    """The network gets every block's plain inputs, and then every block's positions in look-up tables."""

    schema: Schema
    blocks: tuple[Block, ...]

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.schema.columns

    @property
    def names(self) -> list[Name] | None:
        return self.schema.names

    @cached_property
    def is_sparse(self) -> bool:
        return isinstance(self.blocks[0], SparseBlock)

    @cached_property
    def embedding(self) -> Embedding:
        """What the networks must read."""
        lookups: list[Lookup] = [lookup for block in self.blocks for lookup in block.lookups]
        return Embedding(sum(block.width for block in self.blocks), tuple(lookups))

    @cached_property
    def origins(self) -> Array:
        """For each of the network's inputs, the position of the column that it comes from."""
        plain, looked_up = zip(*(block.origins() for block in self.blocks), strict=True)
        return np.array([at for columns in (*plain, *looked_up) for at in columns], np.intp)

    def read(self, X: Any) -> Iterator[Values]:
        """New rows, a chunk at a time."""
        return self.watch(read_table(self.schema, X))

    def watch(self, chunks: Iterator[Values]) -> Iterator[Values]:
        """The same chunks, with a warning for any column that is unlike training's."""
        said: set[str] = set()
        for values in chunks:
            yield values
            if found := [change for change in self._changes(values) if change not in said]:
                said.update(found)
                if (more := len(found) - MAX_NAMED_CHANGES) > 0:
                    found[MAX_NAMED_CHANGES:] = [f"{more:,} more columns have changed."]
                warn(" ".join(found))

    def encode(self, values: Values) -> Inputs:
        """Finite float32 inputs: a C-contiguous array, or a CSR array if the training data was sparse."""
        if isinstance(first := self.blocks[0], SparseBlock):
            return first.inputs(values)
        inputs = np.zeros((values.rows, self.embedding.inputs), np.float32)
        for block, plain, looked_up in self.slices:
            block.transform(values, inputs[:, plain], inputs[:, looked_up])
        return inputs

    def unfamiliar(self, values: Values) -> Array:
        """Which rows have a value well outside the training range, or a surprising level or missing cell."""
        return np.logical_or.reduce([block.unfamiliar(values) for block in self.blocks])  # type: ignore[no-any-return]

    def transform(self, X: Any) -> Inputs:
        return stacked(list(map(self.encode, self.read(X))))

    def out_of_range(self, X: Any) -> Array:
        return np.concatenate(list(map(self.unfamiliar, self.read(X))))

    def summary(self) -> list[str]:
        width = max(len(str(column.name)) for column in self.columns)
        return ["Columns:", *(f"  {c.name!s:<{width}}  {c.kind:<8}  {c.note}" for c in self.columns)]

    def check(self) -> Embedding:
        """For a loaded encoding. Returns what the networks must read."""
        self.schema.check()
        require(self.blocks, "no column is read")
        require(
            len(self.blocks) == 1 or not any(b.kind == "sparse" for b in self.blocks), "a block is sparse"
        )
        for block in self.blocks:
            block.check(self.schema)
        # The sizes are not believed yet, so nothing of those sizes is made.
        read = {at for block in self.blocks for at in block.columns}
        require(read == set(self.schema.used), "other columns are read")
        return self.embedding

    def _changes(self, values: Values) -> list[str]:
        if values.rows < MIN_TELLING_ROWS and not self._has_telling_cells:
            return []
        # Steps of the golden ratio fall in with no pattern that repeats down the table.
        count = min(max(WATCHED_CELLS // len(self.columns), WATCHED_ROWS[0]), WATCHED_ROWS[1])
        rows = np.arange(min(values.rows, count))
        if values.rows > count:
            rows = (rows * 0.6180339887 % 1 * values.rows).astype(np.intp)
        return [change for block in self.blocks for change in block.changes(values, rows)]

    @cached_property
    def _has_telling_cells(self) -> bool:
        """Whether one cell can show a change: a time zone, or a new word among numbers."""
        return self.schema.has_dates or any(column.notation.has_words for column in self.columns)

    @cached_property
    def slices(self) -> list[tuple[Block, slice, slice]]:
        """Each block with its plain inputs and its look-ups, among the network's inputs."""
        found = []
        plain = slice(0, 0)
        looked_up = slice(0, self.embedding.values)
        for block in self.blocks:
            plain = slice(plain.stop, plain.stop + block.width)
            looked_up = slice(looked_up.stop, looked_up.stop + len(block.lookups))
            found.append((block, plain, looked_up))
        return found


def read_table(schema: Schema, X: Any) -> Iterator[Values]:
    """X is files, or a table in memory."""
    if isinstance(X, TableFiles):
        return read_new(schema, schema.reopen(X))
    return read_new(schema, [as_chunk(X, needs_dtypes=False)])


def stacked(parts: list[Any]) -> Any:
    """The rows of dense or sparse arrays."""
    if len(parts) == 1:
        return parts[0]
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    from scipy import sparse

    return sparse.vstack(parts, format="csr")
