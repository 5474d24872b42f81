"""What a member reads of a table's encoded rows. Its means and its screening see only its training rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from hotprop.data.rows import shuffled_sample
from hotprop.encoding.bags import dense_part, with_bag
from hotprop.encoding.table import TableEncoding
from hotprop.encoding.target_statistics import TargetStatistics
from hotprop.engines.contract import Examples, Inputs
from hotprop.ensemble import curve_starts, screening
from hotprop.ensemble.copies import row_hashes
from hotprop.ensemble.level_means import PARTS, LevelSums, choose_tables
from hotprop.formulas import Array, Floats
from hotprop.formulas.embedding import Bag, Embedding, Selection
from hotprop.formulas.noise import scramble
from hotprop.formulas.tasks import Task
from hotprop.network import Network

MAX_CURVES = 100  # each widens the first layer by four inputs, so in a wide table only the best get one
MAX_SCREENED, SCREENED_SHARE = 48, 0.97
ROWS_A_VECTOR = 100  # a category with fewer for each level is better served by its target statistics
WHITENED_ROWS = 5000
DAMPING = 1e-3  # of the mean variance; directions with less than this are mostly noise, and stay small


@dataclass(frozen=True)
class Reading:
    """What a kind of member reads, beside the plain inputs."""

    curves: bool = True
    start: Literal["flat", "waves", "steps"] = "flat"  # of the curves
    statistics: bool = True
    all_vectors: bool = False  # even for categories that have few rows for each level
    screened: bool = False
    whitened: bool = False
    relaxed: bool = False  # which leaves out every look-up
    bag_width: int = 0


class Whitening(NamedTuple):
    """It gives collinear inputs' small differences as much say as what they have in common."""

    mean: Floats
    matrix: Floats


@dataclass(frozen=True)
class Preparation:
    """From encoded rows to what one member trains on, and from its network to one that needs no such step."""

    dense: int
    reads_bag: bool
    sums: LevelSums | None
    whitening: Whitening | None = None

    def training_inputs(self, inputs: Inputs, groups: Array | None) -> Inputs:
        return self._prepared(inputs, parts_of(inputs, groups) if self.sums else None)

    def held_out_inputs(self, inputs: Inputs) -> Inputs:
        return self._prepared(inputs, None)

    def finished(self, network: Network) -> Network:
        """Whitening is linear, so it becomes part of the first layer."""
        embedding = network.architecture.embedding
        if not (self.whitening and embedding):
            return network
        mean, matrix = self.whitening
        network = network.copy()
        scales = network.parameters.named["scales"][: len(mean)]
        weights = network.weights[0][:, embedding.looked_up :][:, : len(mean)]
        weights[:] = (weights * scales).astype(np.float64) @ matrix.T
        network.biases[0] -= weights.astype(np.float64) @ mean
        scales[:] = 1
        return network.frozen()

    def _prepared(self, inputs: Inputs, parts: Array | None) -> Inputs:
        if not (self.sums or self.whitening):
            return inputs if self.reads_bag else dense_part(inputs, self.dense)
        dense = dense_part(inputs, self.dense)
        columns = [dense]
        if self.whitening:
            mean, matrix = self.whitening
            columns = [(dense[:, : len(mean)] - mean) @ matrix, dense[:, len(mean) :]]
        if self.sums:
            places = self.sums.statistics.places(dense)
            if parts is None:
                columns.append(self.sums.for_new_rows().take(places, axis=0).reshape(len(dense), -1))
            else:
                columns.append(self.sums.for_own_rows(places, parts))
        return with_bag(np.hstack(columns), [inputs[:, self.dense :]] if self.reads_bag else [])


def parts_of(inputs: Inputs, groups: Array | None) -> Array:
    """Rows of one group, or else equal rows, are in one part, so that none sees another's target."""
    keys = row_hashes(inputs) if groups is None else groups.astype(np.int64)
    return np.asarray(scramble((keys ^ keys >> 32).astype(np.uint32)) % PARTS).astype(np.intp)


class MemberInputs:
    """For an ensemble that trains on `rows`. The encoding has no target statistics yet.

    `earlier` are those of a model that it carries on from.
    """

    def __init__(
        self,
        encoding: TableEncoding,
        examples: Examples,
        groups: Array | None,
        rows: Array,
        task: Task,
        outputs: int,
        earlier: TargetStatistics | None = None,
    ) -> None:
        self._encoding = encoding
        self._all = encoding.embedding
        self._examples = examples
        self._dense = dense_part(examples.inputs, self._all.dense)
        self._groups = groups
        self._rows = rows
        self._task = task
        self._outputs = outputs
        self._earlier = earlier
        self._lookups = dict(enumerate(self._all.lookups, start=self._all.values))
        self._sums: dict[int, LevelSums] = {}
        self._gains: dict[int, Floats] = {}

    def for_member(self, reading: Reading, fold: int, rows: Array) -> tuple[Embedding, Preparation]:
        statistics = self._statistics if reading.statistics else None
        if not (self._all.values or statistics or reading.bag_width):  # only look-ups are left to read
            reading = replace(reading, relaxed=False)
        plain, looked_up = self._columns(reading, fold, rows)
        added = statistics.width if statistics else 0
        dense = self._all.dense
        plain += range(dense, dense + added)
        embedding = Embedding(
            len(plain),
            tuple(self._lookups[at] for at in looked_up),
            Selection(dense + added, (*plain, *looked_up), reading.relaxed),
            Bag(self._all.bag.size, reading.bag_width) if reading.bag_width else Bag(),
        )
        if statistics and fold not in self._sums:
            self._sums[fold] = self._level_sums(rows)
        return embedding, Preparation(
            dense,
            bool(reading.bag_width),
            self._sums[fold] if statistics else None,
            self._whitening if reading.whitened else None,
        )

    def start_curves(self, network: Network, reading: Reading, rows: Array, seed: int) -> None:
        if reading.start == "flat":
            return
        embedding = network.architecture.embedding
        assert embedding and embedding.selection
        tables = embedding.tables
        column, start, size = (
            each[tables.ordered > 0].tolist() for each in (tables.column, tables.start, tables.size)
        )
        if not column:
            return
        random = np.random.default_rng([seed, 2])
        if reading.start == "waves":
            curves = [curve_starts.waves(knots, random) for knots in size]
        else:
            rows, y = self._sample(rows, curve_starts.MAX_CELLS // len(column), random)
            positions = self._dense[np.ix_(rows, np.take(embedding.selection.columns, column))]
            curves = curve_starts.steps(positions, size, y)
        for first, rises in zip(start, curves, strict=True):
            network.parameters.named["tables"][first : first + len(rises)] = rises

    def final_encoding(self) -> TableEncoding:
        """New rows get the statistics of all the rows."""
        if not self._statistics:
            return self._encoding
        features = self._level_sums(self._rows).for_new_rows()
        return replace(self._encoding, statistics=self._statistics.with_features(features))

    def _columns(self, reading: Reading, fold: int, rows: Array) -> tuple[list[int], list[int]]:
        plain = list(range(self._all.values))
        if reading.relaxed:
            return plain, []
        curves = [at for at, lookup in self._lookups.items() if lookup.ordered and reading.curves]
        if reading.screened or len(curves) > MAX_CURVES:
            origins = self._encoding.origins
            gains = self._column_gains(fold, rows)
            if reading.screened:
                order = np.argsort(-gains, kind="stable")[:MAX_SCREENED]
                kept = order[: 1 + np.cumsum(gains[order]).searchsorted(SCREENED_SHARE * gains.sum())]
                plain, curves = ([at for at in each if origins[at] in kept] for each in (plain, curves))
            curves = sorted(sorted(curves, key=lambda at: -gains[origins[at]])[:MAX_CURVES])
        vectors = [at for at, lookup in self._lookups.items() if not lookup.ordered]
        if self._statistics and reading.statistics and not reading.all_vectors:
            averaged = {table.first for table in self._statistics.tables if table.first == table.second}
            vectors = [
                at
                for at in vectors
                if at not in averaged or self._lookups[at].size * ROWS_A_VECTOR <= len(rows)
            ]
        return plain, curves + vectors

    def _column_gains(self, fold: int, rows: Array) -> Floats:
        """For each column of the table. Roots, since a strong column would hide the use of the weaker."""
        if fold not in self._gains:
            random = np.random.default_rng(fold)
            rows, y = self._sample(rows, screening.MAX_ROWS, random)
            gains = screening.input_gains(self._dense[rows, : self._all.values], y, random)
            origins = self._encoding.origins[: len(gains)]
            by_column = np.sqrt(np.bincount(origins, gains, len(self._encoding.columns)))
            by_column[origins] += 1e-9  # so that columns with plain inputs come first
            self._gains[fold] = by_column
        return self._gains[fold]

    def _sample(self, rows: Array, most: int, random: np.random.Generator) -> tuple[Array, Floats]:
        """Some of those rows, and their targets with a column for each output."""
        _, targets, weights = self._examples
        chances = None if weights is None else weights[rows] / weights[rows].sum(dtype=np.float64)
        rows = random.choice(rows, min(len(rows), most), replace=False, p=chances)
        return rows, self._task.target_rows(targets[rows], self._outputs)

    @cached_property
    def _statistics(self) -> TargetStatistics | None:
        categories = [at for at, lookup in self._lookups.items() if not lookup.ordered]
        if self._earlier or not categories:
            return self._earlier
        categories.sort(key=lambda at: -self._lookups[at].size)
        return choose_tables(
            self._of(self._rows), self._parts[self._rows], categories, self._task, self._outputs
        )

    @cached_property
    def _parts(self) -> Array:
        return parts_of(self._examples.inputs, self._groups)

    @cached_property
    def _places(self) -> Array:
        assert self._statistics
        return self._statistics.places(self._dense)

    def _level_sums(self, rows: Array) -> LevelSums:
        assert self._statistics
        sums = LevelSums.of(
            self._statistics, self._task, self._of(rows), self._places[rows], self._parts[rows]
        )
        return sums.beside_earlier(self._places[self._rows]) if self._earlier else sums

    def _of(self, rows: Array) -> Examples:
        return self._examples._replace(inputs=self._dense).of(rows)

    @cached_property
    def _whitening(self) -> Whitening:
        x = self._dense[self._rows[shuffled_sample(len(self._rows), WHITENED_ROWS)], : self._all.values]
        mean = x.mean(axis=0)
        centred = (x - mean).astype(np.float64)
        variances, axes = np.linalg.eigh(centred.T @ centred / len(x))
        damped = np.maximum(variances, 0) + DAMPING * variances.mean() + 1e-12
        size = np.sqrt(np.mean(variances / damped)) or 1
        return Whitening(mean, (axes / np.sqrt(damped) / size).astype(np.float32))
