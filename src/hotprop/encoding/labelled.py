"""Tables that hold their own targets: for training, whole or a batch at a time, and for scoring."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from hotprop.checks import check_weights
from hotprop.data.cells import as_text
from hotprop.data.chunks import NO_LOCALE, Chunk, concatenate, row_of_x
from hotprop.data.files import FileLayout, TableFiles
from hotprop.data.files.limits import within_limit
from hotprop.data.frames import as_chunk
from hotprop.data.names import Name, find_column, find_columns
from hotprop.encoding import labels
from hotprop.encoding.levels import SpellingCounts
from hotprop.encoding.roles import (
    References,
    Roles,
    named_as_target,
    naming_inputs,
    read_groups,
    read_labels,
    read_numbers,
    read_times,
)
from hotprop.encoding.schema import Column, Schema
from hotprop.encoding.survey import Survey
from hotprop.encoding.target_columns import MAX_OUTPUTS
from hotprop.encoding.targets import TargetEncoding
from hotprop.errors import DataError, SettingError, ShapeError
from hotprop.formulas import Array, Floats
from hotprop.grammar import Locale, tidy
from hotprop.grammar.words import missing_words_among

CHUNK_CELLS = 2_000_000  # of a mapped array
NO_WEIGHT = "Every sample weight is zero, so there is nothing to learn from."


@dataclass(frozen=True)
class Dataset:
    """Rows of one group are held out together. With `time`, the latest rows are held out."""

    X: Any
    y: Any
    sample_weight: Any = None
    groups: Any = None
    time: Any = None
    validation: tuple[Any, Any] | None = None
    # What is known already, if the rows come from files.
    schema: Schema | None = None
    target: TargetEncoding | None = None


class Batch(NamedTuple):
    X: Chunk
    y_true: Array
    weights: Floats | None
    groups: Array | None = None  # keys that mean the same in every batch
    times: Array | None = None


class LabelledFiles:
    """Making one reads the files once, which decides the schema, the task and the classes.

    Rows of zero weight are never seen. A regression's `target` is not scaled yet.
    """

    def __init__(
        self,
        files: TableFiles,
        roles: Roles,
        is_classification: bool | None,
        *,
        is_whole: bool,
        keep_spelling: bool = False,
        known: TargetEncoding | None = None,
        tell: Callable[[int], None],
    ) -> None:
        """With `is_whole`, the rows are held in memory. `tell` hears how many have been read so far.

        `known` is the target of a model that training carries on from.
        """
        self._roles = roles
        self._chunks: Iterable[Chunk] = [concatenate(list(within_limit(files)))] if is_whole else files
        special = [at for at in (*roles.targets, roles.weight, roles.time) if at is not None]
        surveyed = list(dict.fromkeys([*roles.inputs, *special]))
        survey = Survey()
        counts = [SpellingCounts() for _ in roles.targets]
        for chunk in self._counted():
            survey.add(chunk.select(surveyed))
            if is_classification is not False:
                for at, each in zip(roles.targets, counts, strict=True):
                    _count_labels(chunk, at, each)
            tell(survey.rows)
        if not survey.rows:
            raise DataError(NO_WEIGHT)
        self.rows = survey.rows

        names = tuple(files.names[at] for at in roles.targets)
        layout = FileLayout(tuple(files.names), names, files.options, files.separator)
        declared = [place for place, at in enumerate(roles.inputs) if at in roles.categorical]
        self.schema = replace(survey.schema(declared, range(len(roles.inputs))), file=layout)
        for each in counts:
            _forget_missing(each)
        if is_classification is None:  # several columns of classes can only be yes-or-no labels
            most = labels.MAX_NUMBERED_CLASSES if len(names) == 1 else 2
            is_classification = all(
                labels.are_classes(*pair, most) for pair in zip(names, counts, strict=True)
            )
        numeric = [at for at in special if not (is_classification and at in roles.targets)]
        self._columns = {
            at: survey.column(place, survey.spelt_kind(place) if at == roles.time else "number")
            for at, place in zip(numeric, map(surveyed.index, numeric), strict=True)
        }
        self.target = TargetEncoding.unscaled(names)
        if known and bool(known.classes) == is_classification:
            self.target = _of_width(known, len(names))
        elif is_classification:
            classes = [labels.classes_in_file(each, keep_spelling) for each in counts]
            if not keep_spelling:
                for pair in zip(names, classes, strict=True):
                    labels.refuse_fractions(*pair)
            self.target = TargetEncoding.of_classes(classes, names, len(names) == 1, self.rows)

    def batches(self) -> Iterator[Batch]:
        return map(self._batch, self._counted())

    def whole(self) -> Dataset:
        X, y_true, weights, groups, times = self._batch(concatenate(list(self._counted())))
        y, target = self.target.spelt(y_true), self.target.scaled_for(y_true)
        return Dataset(X, y, weights, groups, times, schema=self.schema, target=target)

    def _batch(self, chunk: Chunk) -> Batch:
        roles = self._roles
        y_true = _read_truth(chunk, roles.targets, self.target, self._columns.__getitem__)
        at = roles.weight
        weights = None if at is None else read_numbers(chunk, at, self._columns[at], "weight")
        groups = None if roles.group is None else read_groups(chunk, roles.group)
        times = None if roles.time is None else read_times(chunk, roles.time, self._columns[roles.time])
        return Batch(chunk.select(roles.inputs), y_true, weights, groups, times)

    def _counted(self) -> Iterator[Chunk]:
        at = self._roles.weight
        for chunk in self._chunks:
            if at is not None:  # zero is zero in any locale
                column = Survey([chunk.select([at])]).column(0, "number", Locale("."))
                counted = np.flatnonzero(read_numbers(chunk, at, column, "weight"))
                chunk = chunk if len(counted) == chunk.rows else chunk.take(counted)
            if chunk.rows:
                yield chunk


class LabelledArray:
    """A memory-mapped array with its y and weights, which is read a batch at a time as files are."""

    def __init__(
        self,
        X: Any,
        y: Any,
        weights: Any,
        is_classification: bool,
        categorical: Iterable[Name],
        groups: Array | None = None,
        times: Array | None = None,
        known: TargetEncoding | None = None,
    ) -> None:
        self._keys = groups, times
        if not (isinstance(X, np.ndarray) and X.ndim == 2 and X.size and X.dtype.kind in "biuf"):
            raise ShapeError(
                "To stream X, it must be TableFiles or an array of numbers with a row an example."
            )
        self._X, self._y = np.asarray(X), np.asarray(y)
        if self._y.ndim not in (1, 2) or len(self._y) != len(X):
            raise ShapeError(f"X has {len(X)} rows, so y needs as many, but it has shape {self._y.shape}.")
        self._weights = None if weights is None else check_weights(weights, len(X))
        if known and bool(known.classes) == is_classification:
            self.target = _of_width(known, self._y[:1].size)
        else:
            counted = y if self._weights is None else self._y[self._weights > 0]
            self.target = TargetEncoding.fit(counted, is_classification)
        survey = Survey(batch.X for batch in self.batches())
        self.rows = survey.rows
        self.schema = survey.schema(categorical)

    def batches(self) -> Iterator[Batch]:
        step = max(CHUNK_CELLS // self._X.shape[1], 1)
        for first in range(0, len(self._X), step):
            rows = np.arange(first, min(first + step, len(self._X)))
            weights = None if self._weights is None else self._weights[rows]
            if weights is not None:
                rows, weights = rows[weights > 0], weights[weights > 0]
            if len(rows):
                yield self._batch(rows, weights)

    def _batch(self, rows: Array, weights: Floats | None) -> Batch:
        X = as_chunk(self._X[rows])._replace(place=lambda row: row_of_x(int(rows[row])))
        groups, times = (None if keys is None else keys[rows] for keys in self._keys)
        return Batch(X, self.target.y_true(self._y[rows]), weights, groups, times)


def read_examples(
    files: TableFiles,
    schema: Schema,
    target: TargetEncoding,
    named: References = (),
    weight: Name | None = None,
) -> Dataset:
    """Whole files, to score a model on. The true values are in the `named` columns, or as in training."""
    trained = (target.names or ()) if schema.names else ()
    parts = []
    for chunk in within_limit(schema.reopen(files, trained)):
        names = list(map(str, chunk.names or ()))
        special = _true_columns(files, names, named, trained, target.columns)
        special += [] if weight is None else [find_column(weight, names)]
        positions = naming_inputs(schema, names, special).positions_in(chunk)
        # An array's model counts its columns, so it gets a stand-in for any that it left out.
        inputs = [max(at, 0) for at in positions if at >= 0 or schema.names is None]
        parts.append(chunk.select([*special, *inputs]))
    chunk = concatenate(parts)
    trained_locale = Locale(schema.file.options.decimal) if schema.file else NO_LOCALE

    def column(at: int) -> Column:
        return Survey([chunk]).column(at, "number", trained_locale)

    y_true = _read_truth(chunk, range(target.columns), target, column)
    weights = (
        None if weight is None else read_numbers(chunk, target.columns, column(target.columns), "weight")
    )
    return Dataset(chunk.select(range(len(special), chunk.width)), target.spelt(y_true), weights)


def _of_width(known: TargetEncoding, columns: int) -> TargetEncoding:
    if known.columns != columns:
        raise SettingError(
            f"The model in `init` predicts {known.columns} column(s), but {columns} are named."
        )
    return known


def _true_columns(
    files: TableFiles, names: list[str], named: References, trained: Sequence[str], count: int
) -> list[int]:
    found = find_columns(named, names)
    if not found and (absent := [name for name in trained if name not in names]):
        raise DataError(
            f"{files.paths[0]} has no column {absent[0]!r} to score against. If the true values have "
            "another name, pass it as `target`."
        )
    found = found or list(map(names.index, trained))
    found = found or named_as_target(names, range(len(names)))
    if len(found) != count:
        raise SettingError(f"Name the {count} column(s) of true values in {files.paths[0]} with `target`.")
    return found


def _read_truth(
    chunk: Chunk, positions: Iterable[int], target: TargetEncoding, column: Callable[[int], Column]
) -> Array:
    if target.classes:
        return np.column_stack(
            [read_labels(chunk, *pair) for pair in zip(positions, target.classes, strict=True)]
        )
    return np.column_stack([read_numbers(chunk, at, column(at), "target") for at in positions])


def _count_labels(chunk: Chunk, at: int, counts: SpellingCounts) -> None:
    """From every row, since files may be sorted, until there are too many to be classes."""
    first = 0
    step = MAX_OUTPUTS + 100
    while first < chunk.rows and len(counts.rows) <= MAX_OUTPUTS:
        counts.add(as_text(chunk.cells(at).take(slice(first, first + step))))
        first += step
        step *= 2


def _forget_missing(counts: SpellingCounts) -> None:
    """They are no class. Reading them later is an error that gives their place."""
    missing = missing_words_among(map(tidy, counts.rows))
    for spelling in [spelling for spelling in counts.rows if tidy(spelling) in missing]:
        del counts.rows[spelling]
