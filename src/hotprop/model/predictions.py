"""A model's answers beside the truth: what the plots of its quality are drawn from."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from hotprop.checks import check_weights
from hotprop.data.chunks import Chunk
from hotprop.data.frames import as_chunk
from hotprop.data.images.pictures import gather
from hotprop.data.rows import sample, take
from hotprop.encoding.table import TableEncoding
from hotprop.errors import SettingError
from hotprop.formulas import Array, Floats
from hotprop.formulas.tasks import Task
from hotprop.model import evaluation
from hotprop.model.model import Model
from hotprop.model.record import ScoredRows
from hotprop.model.spread import USUAL_COVERAGE, levels_of
from hotprop.model.subject import BareModel, as_model, model_of

MAX_VALUES = 50_000_000  # rows times the wider of inputs and outputs; beyond that, rows are sampled
MIN_SAMPLED_ROWS = 5000


class Answer(NamedTuple):
    """One row's truth and prediction in words. Of several outputs, it is the worst."""

    true: str
    predicted: str
    confidence: float | None  # the probability of what was predicted
    output: str | None  # its name, if there are several


@dataclass(frozen=True, eq=False)
class Predictions:
    """The arrays have an entry a row.

    >>> plots.confusion_matrix(Predictions.of(model, X_test, y_test))  # doctest: +SKIP
    """

    model: Model
    rows: Array  # positions in X
    y_true: Array  # from `TargetEncoding.y_true`
    output: Floats  # from `TargetEncoding.output`
    weights: Floats
    available: int  # the rows there were before sampling
    X: Any = field(default=None, repr=False)
    blanks: int = 0  # images left out, since there is no answer for them
    interval: Floats | None = field(
        default=None, repr=False
    )  # of held-out rows, from networks that never saw them

    @classmethod
    def of(cls, model: Any, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """The answers of an estimator, a Model or a Network for these rows, or for a sample of very many."""
        model = as_model(model)
        X, y, sample_weight = model.labelled(X, y, sample_weight)
        X, count = _indexable(model, X)
        y_true = model.target.y_true(y)
        evaluation.check_rows(count, y_true)
        weights: Floats = np.ones(count)
        if sample_weight is not None:  # in the caller's own units, since they may be counts
            weights = check_weights(sample_weight, count) * np.mean(np.asarray(sample_weight, np.float64))
        counted = np.flatnonzero(weights)
        layers = model.networks[0].architecture
        rows = counted[sample(len(counted), _most_rows(max(layers.inputs - layers.bag.size, layers.outputs)))]
        answers = list(
            evaluation.answer(model, X if len(rows) == count else take(X, rows), y_true[rows], None)
        )
        kept = rows[np.concatenate([each.rows for each in answers])]
        output = np.concatenate([each.output for each in answers])
        return cls(model, kept, y_true[kept], output, weights[kept], len(counted), X, len(rows) - len(kept))

    @classmethod
    def held_out(cls, model: Any, training: tuple[Any, Any] | None = None) -> Self:
        """The answers for rows that were held out during the fit. `training` is the fit's `(X, y)`."""
        model = model_of(model)
        if (held := model.record.held_out) is None:
            raise SettingError(
                "This model has no held-out predictions, which no model file or pickle stores. Give test "
                "rows."
            )
        kept = sample(len(held.rows), _most_rows(model.target.outputs))
        weights = np.ones(len(kept)) if held.weights is None else held.weights[kept]
        found = cls(model, held.rows[kept], held.y_true[kept], held.output[kept], weights, len(held.rows))
        found = found if held.interval is None else replace(found, interval=held.interval[kept])
        if training is None:
            return found
        X, count = _indexable(model, training[0])
        y_true = model.target.y_true(training[1])
        # With a validation set, the positions are in that set, and would pick the wrong training rows.
        if held.rows.max() < count == len(y_true) and np.array_equal(y_true[held.rows], held.y_true):
            return replace(found, X=X)
        return found

    @property
    def task(self) -> Task:
        return self.model.target.task

    @cached_property
    def names(self) -> list[str]:
        return class_names(self.model)

    @cached_property
    def decided(self) -> Array:
        """A classifier's choices, in the form of `y_true`."""
        return self.model.target.choices(self.output)

    @cached_property
    def probabilities(self) -> Floats:
        """A column for each of `names`."""
        return self.model.target.probabilities(self.output)

    def evaluate(self) -> evaluation.Evaluation:
        scored = ScoredRows(self.rows, self.y_true, self.output, self.weights)
        return evaluation.score(self.model.target, [scored])

    def bounds(self, coverage: float = USUAL_COVERAGE) -> Floats:
        """(rows, targets, 2): the ends of a regression model's intervals."""
        if self.interval is not None and coverage == USUAL_COVERAGE:
            return self.interval
        return self.model.quantiles_of_encoded(self.inputs(), levels_of(coverage), self.output)

    def is_covered(self, coverage: float = USUAL_COVERAGE) -> Array:
        bounds = self.bounds(coverage)
        return np.asarray((bounds[..., 0] <= self.y_true) & (self.y_true <= bounds[..., 1]))

    def coverage(self, wanted: float) -> float:
        """The share of the true values that a regression model's intervals hold."""
        return float(np.average(self.is_covered(wanted).mean(axis=1), weights=self.weights))

    def tallies(self) -> Floats:
        """A row for each of `names`: the weight of its hits, misses, false alarms and right rejections."""
        y_true, decided, weights = self.y_true, self.decided, self.weights
        if self.task.is_multilabel:
            hits, actual, chosen = (weights @ marks for marks in (y_true * decided, y_true, decided))
        else:
            size = len(self.names)
            right = (y_true == decided)[:, 0]
            hits = np.bincount(y_true[:, 0], weights * right, size)
            actual, chosen = (np.bincount(labels[:, 0], weights, size) for labels in (y_true, decided))
        others = weights.sum() - actual - chosen + hits
        return np.column_stack([hits, actual - hits, chosen - hits, others]).clip(0)

    def most_confused(self, count: int) -> Array:
        """The positions, in order, of the `count` names with the most misses and false alarms."""
        return np.sort(np.argsort(-self.tallies()[:, 1:3].sum(axis=1), kind="stable")[:count])

    def losses(self) -> Floats:
        """A column an output: the log loss, or the squared error in units of the target's spread."""
        if not self.task.is_classification:
            return np.asarray(np.square((self.output - self.y_true) / self.model.target.scale))
        return self.task.metrics.losses(self.y_true, self.output)

    def worst(self, count: int) -> Self:
        """The largest errors, or the mistakes made with most confidence, worst first."""
        badness = self._badness().max(axis=1)
        order = np.argsort(-badness, kind="stable")[:count]
        return self.part(order[badness[order] > 0])

    def answer(self, place: int) -> Answer:
        at = int(self._badness()[place].argmax())
        y_true = self.y_true[place, at]
        output = self.output[place]
        target = self.model.target
        name = self.names[at] if target.columns > 1 else None
        if not self.task.is_classification:
            decimals = 3 - int(np.floor(np.log10(target.scale[at])))  # four digits of the target's spread
            true = round(float(y_true), decimals + 2)
            predicted = round(float(output[at]), decimals)
            return Answer(f"{true:.12g}", f"{predicted:.12g}", None, name)
        labels = target.classes[at].tolist()
        decided = self.decided[place, at]
        confidence = output[decided] if self.task.has_class_indices else abs(1 - decided - output[at])
        return Answer(str(labels[y_true]), str(labels[decided]), float(confidence), name)

    def part(self, at: Array) -> Self:
        arrays = {name: getattr(self, name)[at] for name in ("rows", "y_true", "output", "weights")}
        return replace(self, **arrays, interval=None if self.interval is None else self.interval[at])

    def examples(self) -> Any:
        """The rows of X that these are the predictions for."""
        if self.X is None:
            raise SettingError(
                "This needs the rows themselves: Predictions.held_out(model, training=(X, y))."
            )
        return take(self.X, self.rows)

    def inputs(self) -> Any:
        """What the networks read for `examples`."""
        return self.model.encode_with_blanks(self.examples())[0]

    def require(self, *, classes: bool) -> None:
        if classes != (self.task.is_classification):
            wanted = "classifier" if classes else "regression model"
            raise SettingError(f"This plot is for a {wanted}, but the model's task is {self.task.name}.")

    def _badness(self) -> Floats:
        if not self.task.is_classification:
            return self.losses()
        confidence = self.output.max(axis=1, keepdims=True) if self.task.has_class_indices else self.losses()
        return np.asarray(confidence * (self.decided != self.y_true))


def class_names(model: Model) -> list[str]:
    """Or, with no single column of classes, the names of the labels or targets."""
    target = model.target
    if len(target.classes) == 1:
        return [str(label) for label in target.classes[0].tolist()]
    word = "label" if target.classes else "target"
    return list(target.names or (f"{word} {at}" for at in range(target.columns)))


def _indexable(model: Model, X: Any) -> tuple[Any, int]:
    """X in a form that `take` accepts, and its number of rows."""
    if isinstance(model, BareModel):
        inputs = model.encode_with_blanks(X)[0]
        return inputs, inputs.shape[0]
    if isinstance(model.encoding, TableEncoding) or isinstance(X, Chunk):
        chunk = as_chunk(X)
        return chunk, chunk.rows
    images = gather(X)
    return images, len(images)


def _most_rows(width: int) -> int:
    return max(MAX_VALUES // width, MIN_SAMPLED_ROWS)
