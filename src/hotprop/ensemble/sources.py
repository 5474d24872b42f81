"""Where members get their training rows: from one chunk in memory, or from shuffled shards on disk."""

from collections.abc import Generator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from hotprop.data.shards import Shards, read_ahead
from hotprop.encoding.targets import TargetEncoding
from hotprop.engines.contract import Examples
from hotprop.ensemble.copies import row_hashes
from hotprop.ensemble.members import Job, Visit
from hotprop.ensemble.records import RecordLayout
from hotprop.formulas import Array, Floats
from hotprop.training.arguments import check_rows


class ChunkSource(Protocol):
    @property
    def chunks(self) -> int: ...

    @property
    def rows(self) -> int: ...

    @property
    def identity(self) -> Any:
        """What a checkpoint knows the data by."""

    def visits(self, first: int, epochs: int) -> Generator[Visit]: ...


@dataclass(frozen=True)
class InMemory:
    """A source of one chunk, and its one visit."""

    examples: Examples
    groups: Array | None = None
    weight_scale: float = 1.0  # the rows' mean weight, if they are one batch of many
    chunks: int = 1
    number: int = 0

    @property
    def rows(self) -> int:
        return len(self.examples.targets)

    @property
    def identity(self) -> Examples:
        return self.examples

    def visits(self, first: int, epochs: int) -> Generator[Visit]:
        yield self

    def examples_for(self, job: Job) -> tuple[Array, Examples]:
        rows, examples = check_rows(job.rows, self.examples)
        if self.weight_scale != 1:
            weights = (
                np.ones(len(examples.targets), np.float32) if examples.weights is None else examples.weights
            )
            examples = examples._replace(weights=weights * np.float32(self.weight_scale))
        return rows, examples


@dataclass(frozen=True)
class Streamed:
    """Every member learns from one shard while the next is read.

    Jobs name rows of a sample. What a job leaves out of the sample, it leaves out of the shards too: those
    rows, their groups or copies, and later times.
    """

    shards: Shards
    layout: RecordLayout
    target: TargetEncoding
    seed: int
    class_factors: Floats | None
    sample_rows: Array  # their numbers in the table
    sample_groups: Array | None  # with no groups in the layout, these are the hashes of copies
    sample_times: Array | None

    @property
    def chunks(self) -> int:
        return self.shards.count

    @property
    def rows(self) -> int:
        return self.shards.rows

    @property
    def identity(self) -> tuple[int, ...]:
        return self.shards.rows, self.shards.count, self.shards.checksum

    def visits(self, first: int, epochs: int) -> Generator[Visit]:
        numbers = range(first, 1 if self.chunks == 1 else epochs * self.chunks)
        return read_ahead(map(self._visit, numbers))

    def _visit(self, number: int) -> _ShardVisit:
        epoch, place = divmod(number, self.chunks)
        shard = int(np.random.default_rng([self.seed, 3, epoch]).permutation(self.chunks)[place])
        examples, groups, times = self.layout.split(self.shards.read(shard))
        if not self.target.classes:
            examples = examples._replace(targets=self.target.scaled(examples.targets))
        if self.class_factors is not None:
            factors = self.class_factors[examples.targets[:, 0].astype(np.intp)].astype(np.float32)
            examples = examples._replace(
                weights=factors if examples.weights is None else factors * examples.weights
            )
        if groups is None and self.sample_groups is not None:
            groups = row_hashes(examples.inputs)
        return _ShardVisit(self, number, self.chunks, shard, examples, groups, times)

    @cached_property
    def sample_places(self) -> tuple[Array, Array]:
        return self.shards.places(self.sample_rows)


@dataclass(frozen=True)
class _ShardVisit:
    source: Streamed
    number: int
    chunks: int
    shard: int
    examples: Examples
    groups: Array | None
    times: Array | None

    def examples_for(self, job: Job) -> tuple[Array, Examples]:
        examples = self.examples
        batch_size = job.recipe.batch_size
        is_used = np.ones(len(examples.targets), bool) if examples.weights is None else examples.weights > 0
        rows = np.flatnonzero(is_used & ~self._is_left_out(job))
        # A last batch of a few rows would jolt the weights after every shard, so a random few sit it out.
        # They are the same in each epoch, so that the epochs' losses can be compared.
        spare = len(rows) % batch_size
        if self.chunks > 1 and spare < min(len(rows), batch_size / 2):
            random = np.random.default_rng([job.seed, self.shard])
            rows = np.delete(rows, random.choice(len(rows), spare, replace=False))
        return check_rows(rows, examples) if len(rows) else (rows, examples)

    def _is_left_out(self, job: Job) -> Array:
        source = self.source
        shards, slots = source.sample_places
        is_kept = np.zeros(len(shards), bool)
        is_kept[job.rows] = True
        is_left_out = np.zeros(len(self.examples.targets), bool)
        is_left_out[slots[(shards == self.shard) & ~is_kept]] = True
        if self.groups is not None and source.sample_groups is not None:
            held = np.concatenate([job.validation_rows, job.future_rows])
            is_left_out |= np.isin(self.groups, source.sample_groups[held])
        if self.times is not None and source.sample_times is not None and len(job.future_rows):
            is_left_out |= self.times >= source.sample_times[job.future_rows].min()
        return is_left_out
