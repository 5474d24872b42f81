"""A table's fitted encoding: its schema, and the blocks that turn its columns into a network's inputs."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from hotprop.data.files import TableFiles
from hotprop.data.frames import as_chunk
from hotprop.data.names import Name
from hotprop.encoding.bags import Vocabulary, bag_of, dense_part, with_bag
from hotprop.encoding.blocks import Block, SparseBlock
from hotprop.encoding.blocks.block import MIN_TELLING_ROWS
from hotprop.encoding.schema import Column, Schema
from hotprop.encoding.target_statistics import TargetStatistics
from hotprop.encoding.values import Values, read_new
from hotprop.engines.contract import Inputs
from hotprop.errors import require
from hotprop.formulas import Array, Floats
from hotprop.formulas.embedding import Bag, Embedding, Lookup, Selection
from hotprop.wording import warn

WATCHED_CELLS = 50_000  # of a chunk, to tell whether a column has changed
WATCHED_ROWS = (64, 256)  # at least, at most
USUAL_COLUMNS = 40  # in a summary
MAX_NAMED_CHANGES = 10


@dataclass(frozen=True, eq=False)
class TableEncoding:
    """The network gets every block's plain inputs, and then every block's positions in look-up tables.

    Then come any target statistics, and last the bag of the text's tokens.
    """

    schema: Schema
    blocks: tuple[Block, ...]
    statistics: TargetStatistics | None = None
    vocabularies: tuple[Vocabulary, ...] = ()

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.schema.columns

    @property
    def names(self) -> list[Name] | None:
        return self.schema.names

    @cached_property
    def is_sparse(self) -> bool:
        return any(isinstance(block, SparseBlock) for block in self.blocks)

    @cached_property
    def of_blocks(self) -> Embedding:
        """The blocks' own inputs."""
        lookups: list[Lookup] = [lookup for block in self.blocks for lookup in block.lookups]
        return Embedding(sum(block.width for block in self.blocks), tuple(lookups))

    @cached_property
    def embedding(self) -> Embedding:
        """One that reads every input, but for the bag, which it gives no width."""
        own = self.of_blocks
        embedding = replace(own, bag=Bag(sum(len(each.hashes) for each in self.vocabularies)))
        if not self.statistics:
            return embedding
        added = range(own.dense, own.dense + self.statistics.width)
        selection = Selection(added.stop, (*range(own.values), *added, *range(own.values, own.dense)))
        return replace(embedding, values=own.values + len(added), selection=selection)

    @cached_property
    def origins(self) -> Array:
        """For each of the network's inputs, the position of the column that it comes from."""
        found = [block.origins() for block in self.blocks]
        columns = [at for part in (0, 1) for origins in found for at in origins[part]]
        columns += [columns[at] for at in self.statistics.origins()] if self.statistics else []
        return np.array(columns + [each.column for each in self.vocabularies for _ in each.hashes], np.intp)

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
        """Finite float32 inputs: a C-contiguous array, or a CSR array for sparse training data or text."""
        if self.is_sparse and isinstance(first := self.blocks[0], SparseBlock):
            return first.inputs(values)
        inputs = np.zeros((values.rows, self.of_blocks.dense), np.float32)
        for block, plain, looked_up in self.slices:
            block.transform(values, inputs[:, plain], inputs[:, looked_up])
        return self._completed(inputs, bag_of(self.vocabularies, values)) if self._has_more else inputs

    def adapted(self, inputs: Inputs, encoded_by: TableEncoding) -> Inputs:
        """Its own inputs, from those of an encoding with the same blocks."""
        if not (self._has_more or encoded_by._has_more):
            return inputs
        bags = [inputs[:, encoded_by.embedding.dense :]] if self.vocabularies else []
        return self._completed(dense_part(inputs, self.of_blocks.dense), bags)

    def without_text(self) -> TableEncoding:
        columns = list(self.columns)
        for each in self.vocabularies:
            column = columns[each.column]
            if column.kind == "text":
                columns[each.column] = column.left_out("unused", "its words did not help")
            else:
                columns[each.column] = replace(column, note=column.note.removesuffix(f"; {each.note}"))
        return replace(self, schema=replace(self.schema, columns=tuple(columns)), vocabularies=())

    def unfamiliar(self, values: Values) -> Array:
        """Which rows have a value well outside the training range, or a surprising level or missing cell."""
        flags = (block.unfamiliar(values) for block in self.blocks)
        return np.asarray(np.logical_or.reduce([np.zeros(values.rows, bool), *flags]))

    def transform(self, X: Any) -> Inputs:
        return stacked(list(map(self.encode, self.read(X))))

    def out_of_range(self, X: Any) -> Array:
        return np.concatenate(list(map(self.unfamiliar, self.read(X))))

    def summary(self, max_columns: int | None = None) -> list[str]:
        """Of too many columns, it shows those that were left out before any others."""
        used = set(self.schema.used)
        shown = sorted(sorted(range(len(self.columns)), key=used.__contains__)[:max_columns])
        columns = [self.columns[at] for at in shown]
        width = max((len(str(column.name)) for column in columns), default=0)
        lines = ["Columns:", *(f"  {c.name!s:<{width}}  {c.kind:<8}  {c.note}" for c in columns)]
        if rest := Counter(c.kind for c in self.columns) - Counter(c.kind for c in columns):
            kinds = ", ".join(f"{count:,} {kind}" for kind, count in rest.most_common())
            lines.append(f"  and {rest.total():,} more ({kinds}), which summary(max_columns=None) shows")
        return lines

    def check(self) -> Embedding:
        """For a loaded encoding. Returns what the networks must read."""
        self.schema.check()
        require(self.blocks or self.vocabularies, "no column is read")
        require(not self.is_sparse or (len(self.blocks) == 1 and not self._has_more), "a block is sparse")
        for block in self.blocks:
            block.check(self.schema)
        # The sizes are not believed yet, so nothing of those sizes is made.
        read = {at for block in self.blocks for at in block.columns}
        read |= {each.column for each in self.vocabularies}
        for vocabulary in self.vocabularies:
            vocabulary.check()
        if self.statistics:
            self.statistics.check(self.of_blocks.dense)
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
        found = [change for block in self.blocks for change in block.changes(values, rows)]
        texts = [each for each in self.vocabularies if self.columns[each.column].kind == "text"]
        return found + [change for each in texts for change in each.changes(values, rows)]

    def _completed(self, inputs: Floats, bags: list[Any]) -> Inputs:
        if self.statistics:
            inputs = np.concatenate(
                [inputs[:, : self.of_blocks.dense], self.statistics.transform(inputs)], axis=1
            )
        return with_bag(inputs, bags)

    @cached_property
    def _has_more(self) -> bool:
        """Than the blocks' inputs."""
        return bool(self.statistics or self.vocabularies)

    @cached_property
    def _has_telling_cells(self) -> bool:
        """Whether one cell can show a change: a time zone, or a new word among numbers."""
        return self.schema.has_dates or any(column.notation.has_words for column in self.columns)

    @cached_property
    def slices(self) -> list[tuple[Block, slice, slice]]:
        """Each block with its plain inputs and its look-ups, among the network's inputs."""
        found = []
        plain = slice(0, 0)
        looked_up = slice(0, self.of_blocks.values)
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
