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
from hotprop.model import evaluation
from hotprop.model.model import Model
from hotprop.model.record import ScoredRows
from hotprop.model.subject import model_of
from hotprop.scores import choices, log_losses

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
    truth: Array  # from `TargetEncoding.truth`
    output: Floats  # from `TargetEncoding.output`
    weights: Floats
    available: int  # the rows there were before sampling
    X: Any = field(default=None, repr=False)
    blanks: int = 0  # images left out, since there is no answer for them
    threshold: float | None = None  # above which a yes-or-no answer is yes, if not the model's own

    @classmethod
    def of(cls, model: Any, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """The answers of a Model or fitted estimator for these rows, or for a sample of very many."""
        model = model_of(model)
        X, count = _indexable(model, X)
        truth = model.target.truth(y)
        evaluation.check_rows(count, truth)
        weights = np.ones(count)
        if sample_weight is not None:  # in the caller's own units, since they may be counts
            weights = check_weights(sample_weight, count) * np.mean(np.asarray(sample_weight, np.float64))
        counted = np.flatnonzero(weights)
        layers = model.networks[0].architecture
        rows = counted[sample(len(counted), _most_rows(max(layers.inputs, layers.outputs)))]
        answers = list(
            evaluation.answer(model, X if len(rows) == count else take(X, rows), truth[rows], None)
        )
        kept = rows[np.concatenate([each.rows for each in answers])]
        output = np.concatenate([each.output for each in answers])
        return cls(model, kept, truth[kept], output, weights[kept], len(counted), X, len(rows) - len(kept))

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
        found = cls(model, held.rows[kept], held.truth[kept], held.output[kept], weights, len(held.rows))
        if training is None:
            return found
        X, count = _indexable(model, training[0])
        truth = model.target.truth(training[1])
        # With a validation set, the positions are in that set, and would pick the wrong training rows.
        if held.rows.max() < count == len(truth) and np.array_equal(truth[held.rows], held.truth):
            return replace(found, X=X)
        return found

    @property
    def task(self) -> str:
        return self.model.task

    @cached_property
    def names(self) -> list[str]:
        return class_names(self.model)

    @cached_property
    def decided(self) -> Array:
        """A classifier's choices, in the form of `truth`."""
        return choices(self.task, self.output, self.threshold or self.model.threshold)

    @cached_property
    def probabilities(self) -> Floats:
        """A column for each of `names`."""
        return self.model.target.probabilities(self.output)

    def evaluate(self) -> evaluation.Evaluation:
        scored = ScoredRows(self.rows, self.truth, self.output, self.weights)
        return evaluation.score(self.model, [scored], self.threshold)

    def coverage(self, wanted: float) -> float:
        """The share of the true values that a regression model's intervals hold."""
        lower, upper = (bound.reshape(self.truth.shape) for bound in self.model.interval(self.output, wanted))
        return float(
            np.average(((lower <= self.truth) & (self.truth <= upper)).mean(axis=1), weights=self.weights)
        )

    def tallies(self) -> Floats:
        """A row for each of `names`: the weight of its hits, misses, false alarms and right rejections."""
        truth, decided, weights = self.truth, self.decided, self.weights
        if self.task == "multilabel":
            hits, actual, chosen = (weights @ marks for marks in (truth * decided, truth, decided))
        else:
            size, right = len(self.names), (truth == decided)[:, 0]
            hits = np.bincount(truth[:, 0], weights * right, size)
            actual, chosen = (np.bincount(labels[:, 0], weights, size) for labels in (truth, decided))
        others = weights.sum() - actual - chosen + hits
        return np.column_stack([hits, actual - hits, chosen - hits, others]).clip(0)

    def most_confused(self, count: int) -> Array:
        """The positions, in order, of the `count` names with the most misses and false alarms."""
        return np.sort(np.argsort(-self.tallies()[:, 1:3].sum(axis=1), kind="stable")[:count])

    def losses(self) -> Floats:
        """A column an output: the log loss, or the squared error in units of the target's spread."""
        if self.task == "regression":
            return np.asarray(np.square((self.output - self.truth) / self.model.target.scale))
        return log_losses(self.task, self.truth, self.output)

    def worst(self, count: int) -> Self:
        """The largest errors, or the mistakes made with most confidence, worst first."""
        badness = self._badness().max(axis=1)
        order = np.argsort(-badness, kind="stable")[:count]
        return self.part(order[badness[order] > 0])

    def answer(self, place: int) -> Answer:
        at = int(self._badness()[place].argmax())
        truth, output, target = self.truth[place, at], self.output[place], self.model.target
        name = self.names[at] if target.columns > 1 else None
        if self.task == "regression":
            decimals = 3 - int(np.floor(np.log10(target.scale[at])))  # four digits of the target's spread
            true, predicted = round(float(truth), decimals + 2), round(float(output[at]), decimals)
            return Answer(f"{true:.12g}", f"{predicted:.12g}", None, name)
        labels, decided = target.classes[at].tolist(), self.decided[place, at]
        confidence = output[decided] if self.task == "multiclass" else abs(1 - decided - output[at])
        return Answer(str(labels[truth]), str(labels[decided]), float(confidence), name)

    def part(self, at: Array) -> Self:
        arrays = {name: getattr(self, name)[at] for name in ("rows", "truth", "output", "weights")}
        return replace(self, **arrays)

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
        if classes != (self.task != "regression"):
            wanted = "classifier" if classes else "regression model"
            raise SettingError(f"This plot is for a {wanted}, but the model's task is {self.task}.")

    def _badness(self) -> Floats:
        if self.task == "regression":
            return self.losses()
        confidence = self.output.max(axis=1, keepdims=True) if self.task == "multiclass" else self.losses()
        return np.asarray(confidence * (self.decided != self.truth))


def class_names(model: Model) -> list[str]:
    """Or, with no single column of classes, the names of the labels or targets."""
    target = model.target
    if len(target.classes) == 1:
        return [str(label) for label in target.classes[0].tolist()]
    word = "label" if target.classes else "target"
    return list(target.names or (f"{word} {at}" for at in range(target.columns)))


def _indexable(model: Model, X: Any) -> tuple[Any, int]:
    """X in a form that `take` accepts, and its number of rows."""
    if isinstance(model.encoding, TableEncoding) or isinstance(X, Chunk):
        chunk = as_chunk(X)
        return chunk, chunk.rows
    images = gather(X)
    return images, len(images)


def _most_rows(width: int) -> int:
    return max(MAX_VALUES // width, MIN_SAMPLED_ROWS)
