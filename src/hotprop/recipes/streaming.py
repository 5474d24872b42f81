"""The recipe for tables larger than memory.

After the pass that decides the schema, a second gathers what the encoding is fitted from. A third encodes
every row into shuffled shards on disk, to train from, and keeps a sample, from which rows are held out.
"""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hotprop.checks import check_weights
from hotprop.data.chunks import Chunk
from hotprop.data.files import TableFiles
from hotprop.data.rows import sample
from hotprop.data.shards import Shards, read_ahead
from hotprop.encoding.bags import dense_part, with_bag
from hotprop.encoding.fitting import fit_encoding
from hotprop.encoding.labelled import Batch, Dataset, LabelledArray, LabelledFiles
from hotprop.encoding.outliers import Tails
from hotprop.encoding.roles import Roles
from hotprop.encoding.table import TableEncoding, stacked
from hotprop.encoding.targets import TargetEncoding
from hotprop.encoding.values import Values, read_new
from hotprop.ensemble.fitting import Fit, Interrupted
from hotprop.ensemble.options import Options
from hotprop.ensemble.problem import Problem, class_factors
from hotprop.ensemble.records import RecordLayout
from hotprop.ensemble.sources import Streamed
from hotprop.ensemble.warm_start import carried_on, check_init, with_target
from hotprop.errors import DataError
from hotprop.formulas import Array, Floats
from hotprop.formulas.losses import find_loss
from hotprop.model import Model
from hotprop.recipes.loss_choice import with_chosen_loss
from hotprop.recipes.portfolio import TableRecipes
from hotprop.recipes.tables import bins_for, fit_table, warn_of_findings
from hotprop.training.checkpoint import check_checkpoint
from hotprop.training.progress import Reporter, reporting

Labelled = LabelledFiles | LabelledArray

CELLS_WORTH_STREAMING = 100_000_000  # encoded, they take about 800 MB
MAX_BAG_ENTRIES = 2048  # of a row on disk
ENCODING_SHARE = 0.1  # of the progress bar


@dataclass(frozen=True)
class Limits:
    """What bounds the memory that a fit needs."""

    sample_rows: int = 200_000
    sample_cells: int = 8_000_000
    shard_cells: int = 16_000_000  # two shards are in memory at once
    held_logits: int = 1_000_000  # of all members, at one checkpoint

    def sample_size(self, columns: int) -> int:
        return min(self.sample_rows, max(self.sample_cells // columns, 1000))


def is_worth_streaming(X: Any) -> bool:
    """Whether X is a memory-mapped array too large to encode in memory."""
    base = X
    while isinstance(base, np.ndarray) and not isinstance(base, np.memmap):
        base = base.base
    return isinstance(base, np.memmap) and base.filename is not None and X.size > CELLS_WORTH_STREAMING


def open_training_files(
    files: TableFiles, roles: Roles, is_classification: bool | None, options: Options, **reading: bool
) -> tuple[LabelledFiles, float]:
    """The first pass over the files, and when it began."""
    started = time.monotonic()
    if options.checkpoint is not None:  # a slip shows before the long passes
        check_checkpoint(options.checkpoint, options.resume)
    if options.init and is_classification is None:
        is_classification = bool(options.init.target.classes)
    with reporting(options.progress) as report:
        table = LabelledFiles(
            files,
            roles,
            is_classification,
            known=options.init.target if options.init else None,
            tell=lambda rows: report(0, f"reading, {rows:,} rows so far"),
            **reading,
        )
    return table, started


def fit_stream(
    table: Labelled,
    options: Options,
    started: float | None = None,
    limits: Limits | None = None,
    validation: tuple[Any, Any] | None = None,
) -> Model:
    """`started` is when the first pass began, by `time.monotonic`."""
    started, limits = started or time.monotonic(), limits or Limits()
    is_classification = bool(table.target.classes)
    sampled = sample(table.rows, limits.sample_size(len(table.schema.columns) + table.target.columns))
    if len(sampled) == table.rows and isinstance(table, LabelledFiles):  # the sample would hold it all anyway
        return fit_table(replace(table.whole(), validation=validation), is_classification, options, started)
    # A slip shows before the long passes.
    check_init(options, True, is_classification)
    _class_weights(options, table.target, np.ones(table.target.outputs + 1))

    with reporting(options.progress) as report:
        weighing = _Weighing(table.target)
        first = next(table.batches())
        encoding, target, leaks = _encodings(table, weighing, options, first, validation is not None)
        layout = RecordLayout(
            encoding.embedding.dense,
            encoding.embedding.bag.size,
            min(sum(each.longest for each in encoding.vocabularies), MAX_BAG_ENTRIES),
            target.columns,
            not is_classification,
            weighing.is_needed,
            first.groups is not None,
            first.times is not None,
        )
        del first
        with closing(Shards(table.rows, layout.width, limits.shard_cells, options.seed)) as shards:
            batches = _within_domain(map(weighing.apply, _unchanged(table)), target, options)
            data, class_totals = _fill(shards, layout, batches, encoding, target, sampled, report)
            class_weight = _class_weights(options, target, class_totals)
            options = replace(
                options,
                class_weight=class_weight,
                progress=lambda done, note: report(ENCODING_SHARE + (1 - ENCODING_SHARE) * done, note),
            )
            data = replace(data, validation=validation)
            if options.init:
                options = replace(options, init=with_target(options.init, target))
            fit = with_chosen_loss(
                Fit(encoding, _problem(target, data, options), data.X, data, options, started)
            )
            factors = None if class_weight is None else np.array([*class_weight.values()])
            together = fit.copies if data.groups is None else data.groups
            fit.source = Streamed(
                shards, layout, fit.target, options.seed, factors, sampled, together, data.time
            )
            portfolio = TableRecipes(encoding, table.rows, target.outputs, options).portfolio()
            # Each member holds out as many rows as is usual, so far as the sample and memory allow. A
            # group that is held out takes its rows outside the sample with it, so there the share stays.
            held = portfolio.held_share * (table.rows if data.groups is None else len(sampled))
            held = min(held, limits.held_logits / target.outputs / portfolio.members)
            portfolio = replace(portfolio, held_share=min(max(held, 1) / len(sampled), 0.5))
            numbers = None if validation else sampled
            try:
                return _of_the_table(fit.model(portfolio, leaks), table.rows, numbers)
            except Interrupted as interruption:
                raise Interrupted(_of_the_table(interruption.model, table.rows, numbers)) from None


def _encodings(
    table: Labelled, weighing: _Weighing, options: Options, first: Batch, has_validation: bool
) -> tuple[TableEncoding, TargetEncoding, tuple[tuple[str, str], ...]]:
    """The second pass: the encodings of inputs and target, and any suspected leaks."""
    batches = weighing.watch(_unchanged(table))
    if init := options.init:
        assert isinstance(init.encoding, TableEncoding)
        deque(batches, maxlen=0)  # only the weights and the target's tails are wanted of it
        target = carried_on(init.target, weighing.ends, options.loss)
        return replace(init.encoding, statistics=None), target, init.record.leaks
    fitted = fit_encoding(table.schema, table.rows, batches, bins_for(table.rows))
    assert fitted.y_true is not None
    is_grouped = has_validation or first.groups is not None
    warn_of_findings(fitted, table.target, None if is_grouped else Values(fitted.encoding.schema, first.X))
    return fitted.encoding, table.target.scaled_for(weighing.typical(fitted.y_true)), fitted.leaks


class _Weighing:
    """Each row's weight as a share of the heaviest. A wild target gets none, as in memory."""

    def __init__(self, target: TargetEncoding) -> None:
        self._tails = None if target.classes else Tails(target.titles)
        self._heaviest = 0.0

    def watch(self, batches: Iterator[Batch]) -> Iterator[tuple[Chunk, Array]]:
        for X, y_true, weights, *_ in batches:
            if self._tails:
                self._tails.add(y_true)
            if weights is not None:
                self._heaviest = max(self._heaviest, float(weights.max()))
            yield X, y_true

    @property
    def is_needed(self) -> bool:
        return bool(self._heaviest or (self._tails and self._tails.has_wild))

    @property
    def ends(self) -> Floats:
        return self._tails.ends if self._tails else np.zeros((0, 0))

    def typical(self, sampled: Array) -> Array:
        """The ends count too, since a target that is nearly always 0 may never vary in the sample."""
        return np.vstack([sampled.clip(*self._tails.ends), self._tails.ends]) if self._tails else sampled

    def apply(self, batch: Batch) -> Batch:
        y_true = batch.y_true.clip(*self._tails.ends) if self._tails else batch.y_true
        if not self.is_needed:
            return batch
        weights = 1.0 if batch.weights is None else batch.weights / self._heaviest
        return batch._replace(y_true=y_true, weights=weights * (y_true == batch.y_true).all(axis=1))


def _unchanged(table: Labelled) -> Iterator[Batch]:
    rows = 0
    for batch in read_ahead(table.batches()):
        if (rows := rows + batch.X.rows) > table.rows:
            break
        yield batch
    if rows != table.rows:
        raise DataError(
            "The data changed while it was being read. Train again once nothing is writing to it."
        )


def _within_domain(batches: Iterator[Batch], target: TargetEncoding, options: Options) -> Iterator[Batch]:
    """The sample may miss a target that the loss refuses."""
    if not (target.classes or options.init or options.loss in (None, "auto")):
        target = target.with_loss(find_loss(options.loss))
    for batch in batches:
        if not target.classes:
            target.check_domain(batch.y_true, lambda row, batch=batch: f"in {batch.X.place(row)}")  # type: ignore[misc]
        yield batch


def _problem(target: TargetEncoding, sample: Dataset, options: Options) -> Problem:
    if target.classes:
        return Problem.of(target, sample.y, sample.sample_weight, options.class_weight)
    # A value that looks wild in the sample may be common in the table, and must count in the scores.
    weights = None if sample.sample_weight is None else check_weights(sample.sample_weight, len(sample.y))
    return Problem(target, target.y_true(sample.y), weights)


def _class_weights(options: Options, target: TargetEncoding, totals: Floats) -> dict[Any, float] | None:
    """They come from the whole table's classes, not the sample's."""
    if options.class_weight is None:
        return None
    classes = target.classes[0].tolist() if target.classes else []
    y_true = np.arange(len(classes))[:, np.newaxis]
    factors = class_factors(options.class_weight, target, y_true, totals[: len(classes)])
    return dict(zip(classes, factors.tolist(), strict=True))


def _fill(
    shards: Shards,
    layout: RecordLayout,
    batches: Iterator[Batch],
    encoding: TableEncoding,
    target: TargetEncoding,
    sampled: Array,
    report: Reporter,
) -> tuple[Dataset, Floats]:
    """The third pass, which writes every row. Gives the encoded sample, and each class's total weight."""
    kept_inputs = np.empty((len(sampled), layout.dense), np.float32)
    kept_bags = []
    kept = []
    totals = np.zeros(target.outputs + 1)
    for X, y_true, weights, groups, times in batches:
        inputs = encoding.encode(next(read_new(encoding.schema, [X])))
        places = slice(*sampled.searchsorted([shards.added, shards.added + X.rows]))
        rows = sampled[places] - shards.added
        kept_inputs[places] = dense_part(inputs[rows], layout.dense)
        kept_bags += [inputs[rows][:, layout.dense :]] if layout.bag_size else []
        kept.append([None if part is None else part[rows] for part in (y_true, weights, groups, times)])
        shards.add(layout.join(inputs, y_true, weights, groups, times))
        if target.classes:
            totals += np.bincount(y_true[:, 0], weights, len(totals))
        report(ENCODING_SHARE * shards.added / shards.rows, "encoding and shuffling")
    kept_y, *others = (
        None if parts[0] is None else np.concatenate(parts) for parts in zip(*kept, strict=True)
    )
    assert kept_y is not None
    return Dataset(
        with_bag(kept_inputs, [stacked(kept_bags)] if kept_bags else []),
        target.spelt(kept_y),
        others[0],
        others[1],
        others[2],
    ), totals


def _of_the_table(model: Model, rows: int, sampled: Array | None) -> Model:
    """The record counts and numbers the table's rows, not the sample's."""
    held = model.record.held_out
    if held and sampled is not None:
        held = held._replace(rows=sampled[held.rows])
    return replace(model, record=replace(model.record, rows=rows, held_out=held))
