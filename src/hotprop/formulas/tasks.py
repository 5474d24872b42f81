"""The four tasks. Each ties together an output function, a label format, a loss and its scores."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, ClassVar

import numpy as np

from hotprop.errors import LabelError, SettingError, ShapeError
from hotprop.formulas import Array, Floats, Value
from hotprop.formulas.activations import sigmoid
from hotprop.formulas.losses import FORGOTTEN, SQUARED_ERROR, Loss, find_loss
from hotprop.formulas.metrics import (
    BinaryMetrics,
    Metrics,
    MulticlassMetrics,
    MultilabelMetrics,
    RegressionMetrics,
)
from hotprop.formulas.tracing import Graph, trace

ROUNDED_PROBABILITY = 0.011  # by which a row of soft targets may miss 1, as 0.33 three times does


def row_sum(x: Value) -> Value:
    return np.sum(x, axis=1, keepdims=True)


def softplus(z: Value) -> Value:
    """log(1 + eᶻ), without overflow."""
    return np.maximum(z, 0) + np.log1p(np.exp(-abs(z)))


def log_softmax(z: Value) -> Value:
    shifted = z - np.max(z, axis=1, keepdims=True)  # changes nothing, and keeps the exponentials finite
    return shifted - np.log(row_sum(np.exp(shifted)))


class Task(ABC):
    """Logits `z` and targets `y` have a row an example, and `outputs` columns."""

    name: ClassVar[str]
    title: ClassVar[str]
    link: ClassVar[str]  # the name of `output`
    metrics: ClassVar[Metrics]
    is_classification: ClassVar[bool] = True
    is_yes_or_no: ClassVar[bool] = False  # each output is a probability of its own, so a threshold applies
    has_one_class: ClassVar[bool] = False  # for each example
    # Whether `targets` holds a class index an example, which stands for a one-hot row.
    has_class_indices: ClassVar[bool] = False

    @property
    def loss_name(self) -> str:
        return "cross_entropy"

    @property
    def is_custom(self) -> bool:
        return self.loss_name == "custom"

    @property
    def is_forgotten(self) -> bool:
        """Whether its loss was a custom one, which a file could not keep."""
        return False

    @property
    def is_binary(self) -> bool:
        return self.is_yes_or_no and self.has_one_class

    @property
    def is_multilabel(self) -> bool:
        return self.is_yes_or_no and not self.has_one_class

    @abstractmethod
    def output(self, z: Value) -> Value:
        """The network's answer: probabilities, or the predicted numbers."""

    @abstractmethod
    def loss(self, z: Value, y: Value, outputs: Value) -> Value:
        """Each example's loss, as a column."""

    def gradient(self, z: Value, y: Value, outputs: Value) -> Value:
        """∂loss/∂z. For sigmoid and softmax alike, cross-entropy leaves just the error."""
        return self.output(z) - y

    def smooth(self, y: Value, amount: Value, outputs: Value) -> Value:
        """Label smoothing: move the targets part of the way to "don't know"."""
        return y + amount * (0.5 - y)

    @abstractmethod
    def decide(self, output: Floats) -> Array:
        """From the output function's values to predictions, in the labels' format."""

    def constant_logits(self, constant: Floats) -> Floats:
        """The logits that give this output."""
        share = np.clip(constant, 1e-12, 1 - 1e-12)
        return np.log(share / (1 - share))

    @abstractmethod
    def check_outputs(self, outputs: int) -> None:
        """Refuse a last layer that doesn't suit the task."""

    def targets(self, labels: Any, outputs: int) -> Array:
        """Check the user's labels, and give them a row an example."""
        y = _numbers(labels)
        if y.ndim == 1 and outputs == 1:
            y = y[:, np.newaxis]
        if y.ndim != 2 or y.shape[1] != outputs:
            raise ShapeError(
                f"y has shape {y.shape}, but this {self.name} network needs (examples, {outputs}): "
                "a row an example (axis 0) and a column an output (axis 1)."
            )
        if self.is_classification:
            _refuse(y, (y < 0) | (y > 1), f"{self.name} labels must be 0 or 1, or probabilities")
        return y

    def target_rows(self, targets: Array, outputs: int) -> Array:
        """`targets` with a column an output, as `loss` takes them."""
        return targets

    def best_constant(self, targets: Array, outputs: int, weights: Floats | None = None) -> Floats:
        """The best output that ignores the inputs."""
        return np.asarray(np.average(targets.astype(np.float64), axis=0, weights=weights))

    def losses(self, logits: Floats, targets: Array) -> Floats:
        outputs = logits.shape[1]
        y = self.target_rows(targets, outputs).astype(logits.dtype, copy=False)
        return np.asarray(self.loss(logits, y, outputs)[:, 0])

    def mean_loss(self, logits: Floats, targets: Array, weights: Floats | None = None) -> float:
        return float(self.mean_losses(logits[np.newaxis], targets, weights)[0])

    def mean_losses(self, several: Floats, targets: Array, weights: Floats | None = None) -> Floats:
        """One for each of several matrices of logits."""
        outputs = several.shape[2]
        y = self.target_rows(targets, outputs).astype(several.dtype, copy=False)
        losses = self.losses_of_several(several, y).astype(np.float64)
        return np.asarray(losses.mean(axis=1) if weights is None else np.average(losses, 1, weights))

    def accuracies(self, several: Floats, targets: Array, weights: Floats | None = None) -> Floats:
        """A classifier's share of right answers, for each of several matrices of logits."""
        return np.asarray(np.average(((several > 0) == (targets > 0.5)).mean(axis=2), 1, weights))

    def are_indices(self, targets: Value) -> bool:
        """Whether these targets number the classes, where others have a column for each output."""
        return self.has_class_indices and targets.shape[-1] == 1

    def losses_of_several(self, several: Floats, y: Floats) -> Floats:
        """A row for each matrix of logits. `y` has a column an output."""
        outputs = y.shape[1]
        if self.is_custom:  # the user's function expects one matrix, with a row an example
            return np.array([self.loss(z, y, outputs)[:, 0] for z in several]).reshape(len(several), len(y))
        by_output = np.ascontiguousarray(several.transpose(0, 2, 1))  # faster, since outputs are often few
        return np.asarray(self.loss(by_output, y.T, outputs)[:, 0])

    def score(self, z: Value, y: Value, smoothing: Value, outputs: Value) -> tuple[Value, Value]:
        """What a training step needs: the losses and their gradient."""
        y = self.smooth(y, smoothing, outputs)
        return self.loss(z, y, outputs), self.gradient(z, y, outputs)

    @cached_property
    def score_graph(self) -> Graph:
        return trace(self.score, inputs=4)

    @cached_property
    def output_graph(self) -> Graph:
        return trace(lambda z: [self.output(z)], inputs=1)

    def __reduce__(self) -> tuple[Any, ...]:
        return find_task, (self.name,)


@dataclass(frozen=True)
class Regression(Task):
    """Each output has the same loss, and an example's loss is their mean."""

    formula: Loss = SQUARED_ERROR

    name = "regression"
    title = "Regression"
    is_classification = False

    @property
    def loss_name(self) -> str:
        return self.formula.name

    @property
    def is_forgotten(self) -> bool:
        return self.formula in FORGOTTEN.values()

    @property
    def link(self) -> str:  # type: ignore[override]
        return "exp" if self.formula.link == "log" else "identity"

    @property
    def metrics(self) -> Metrics:  # type: ignore[override]
        return RegressionMetrics(self.formula)

    def output(self, z: Value) -> Value:
        return self.formula.prediction(z)

    def loss(self, z: Value, y: Value, outputs: Value) -> Value:
        return row_sum(self.formula.function(z, y)) / outputs

    def gradient(self, z: Value, y: Value, outputs: Value) -> Value:
        return self.formula.slope(z, y) / outputs

    def smooth(self, y: Value, amount: Value, outputs: Value) -> Value:
        return y

    def decide(self, output: Floats) -> Array:
        return output[:, 0] if output.shape[1] == 1 else output

    def best_constant(self, targets: Array, outputs: int, weights: Floats | None = None) -> Floats:
        return self.formula.best_constant(targets.astype(np.float64), weights)

    def constant_logits(self, constant: Floats) -> Floats:
        return self.formula.logits(constant)

    def check_outputs(self, outputs: int) -> None:
        """Any number will do."""

    def targets(self, labels: Any, outputs: int) -> Array:
        y = super().targets(labels, outputs)
        _refuse(
            y,
            self.formula.refuses(y),
            f"the loss {self.loss_name!r} needs targets that are {self.formula.domain}",
        )
        return y

    def __reduce__(self) -> tuple[Any, ...]:
        return find_task, (self.name, self.formula)


class Multilabel(Task):
    name = "multilabel"
    title = "Multilabel classification"
    link = "sigmoid"
    metrics: ClassVar[Metrics] = MultilabelMetrics()
    is_yes_or_no = True

    def output(self, z: Value) -> Value:
        return sigmoid(z)

    def loss(self, z: Value, y: Value, outputs: Value) -> Value:
        """−y log σ(z) − (1 − y) log(1 − σ(z)), summed over the labels."""
        return row_sum(y * softplus(-z) + (1 - y) * softplus(z))

    def decide(self, output: Floats) -> Array:
        return (output > 0.5).astype(np.int64)

    def check_outputs(self, outputs: int) -> None:
        """Any number will do."""


class Binary(Multilabel):
    name = "binary"
    title = "Binary classification"
    metrics = BinaryMetrics()
    has_one_class = True

    def decide(self, output: Floats) -> Array:
        return super().decide(output)[:, 0]

    def check_outputs(self, outputs: int) -> None:
        if outputs != 1:
            raise ShapeError(
                f"A binary network has 1 output, but the last width is {outputs}. "
                'Make it 1, or use task="multiclass".'
            )


class Multiclass(Task):
    name = "multiclass"
    title = "Multiclass classification"
    link = "softmax"
    metrics = MulticlassMetrics()
    has_one_class = True
    has_class_indices = True

    def output(self, z: Value) -> Value:
        return np.exp(log_softmax(z))

    def loss(self, z: Value, y: Value, outputs: Value) -> Value:
        return row_sum(-y * log_softmax(z))

    def smooth(self, y: Value, amount: Value, outputs: Value) -> Value:
        return y + amount * (1 / outputs - y)

    def decide(self, output: Floats) -> Array:
        return np.asarray(output.argmax(axis=1))

    def constant_logits(self, constant: Floats) -> Floats:
        return np.log(np.maximum(constant, 1e-12))

    def check_outputs(self, outputs: int) -> None:
        if outputs < 2:
            raise ShapeError(
                "A multiclass network has an output a class, but the last width is 1. "
                'Give it the number of classes, or use task="binary" or task="regression".'
            )

    def targets(self, labels: Any, outputs: int) -> Array:
        y = _numbers(labels)
        if y.ndim == 2 and y.shape[1] > 1:
            totals = super().targets(y, outputs).sum(axis=1, dtype=np.float64)
            if (wrong := np.flatnonzero(abs(totals - 1) > ROUNDED_PROBABILITY)).size:
                raise LabelError(
                    f"Row {wrong[0]} of y marks {totals[wrong[0]]:g} classes, but a one-hot row marks "
                    "exactly one, and probabilities add up to 1. For several labels an example, use "
                    'task="multilabel".'
                )
            is_one_hot = (y.max(axis=1) == 1).all()
            return np.asarray(y.argmax(axis=1)[:, np.newaxis] if is_one_hot else y / totals[:, np.newaxis])
        if y.ndim not in (1, 2) or y.size != len(y):
            raise ShapeError(
                f"y has shape {y.shape}, but multiclass labels are (examples,) class indices "
                f"or (examples, {outputs}) one-hot rows."
            )
        is_wrong = (y < 0) | (y >= outputs)
        if y.dtype.kind == "f":
            is_wrong |= y != np.floor(y)
        _refuse(y, is_wrong, f"a network with {outputs} outputs takes class indices from 0 to {outputs - 1}")
        return y.astype(np.int64, copy=False).reshape(-1, 1)

    def target_rows(self, targets: Array, outputs: int) -> Array:
        return np.asarray(targets == np.arange(outputs)) if self.are_indices(targets) else targets

    def accuracies(self, several: Floats, targets: Array, weights: Floats | None = None) -> Floats:
        classes = targets[:, 0] if self.are_indices(targets) else targets.argmax(axis=1)
        return np.asarray(np.average(several.argmax(axis=2) == classes, 1, weights))

    def best_constant(self, targets: Array, outputs: int, weights: Floats | None = None) -> Floats:
        if not self.are_indices(targets):
            return super().best_constant(targets, outputs, weights)
        counts = np.bincount(targets[:, 0].astype(np.int64), weights, minlength=outputs)
        return np.asarray(counts / counts.sum())


TASKS: dict[str, Task] = {task.name: task for task in (Regression(), Binary(), Multiclass(), Multilabel())}


_regression = lru_cache(maxsize=32)(Regression)  # so that a loss is traced once


def find_task(name: str, loss: str | Loss | None = None) -> Task:
    if name not in TASKS:
        raise SettingError(f"Unknown task {name!r}. Choose from {', '.join(TASKS)}.")
    if loss is None:
        return TASKS[name]
    if TASKS[name].is_classification:
        raise SettingError(f"`loss` is for regression, but this task is {name}, which uses cross-entropy.")
    return _regression(find_loss(loss))


def _numbers(labels: Any) -> Array:
    try:
        y = np.asarray(labels)
    except ValueError as error:
        raise ShapeError(f"y must have the same number of labels in every row: {error}") from None
    if y.dtype.kind not in "biuf":
        raise LabelError(
            f"y holds {y.dtype} values, but a Network's labels are numbers. "
            "hotprop.Classifier takes labels of any kind."
        )
    if np.ma.is_masked(labels):
        y = np.where(labels.mask, np.nan, y)
    if y.dtype.kind == "f" and y.ndim:
        _refuse(y, ~np.isfinite(y), "labels must be finite, and not NaN")
    return y


def _refuse(y: Array, wrong: Array, rule: str) -> None:
    if wrong.any():
        place = tuple(np.argwhere(wrong)[0])
        column = f", column {place[1]}" if y.ndim == 2 and y.shape[1] > 1 else ""
        raise LabelError(f"y is {y[place]} at row {place[0]}{column}, but {rule}.")
