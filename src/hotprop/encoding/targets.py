"""Between the user's labels or numbers and the targets that a network learns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from hotprop.encoding.bounds import UNBOUNDED, bounds_of
from hotprop.encoding.outliers import tamed
from hotprop.encoding.positive import plainly_positive
from hotprop.encoding.target_columns import (
    MAX_OUTPUTS,
    column_classes,
    column_indices,
    column_numbers,
    column_titles,
    label_pair,
    read_columns,
)
from hotprop.errors import LabelError, SettingError, ShapeError, require
from hotprop.formulas import Array, Floats, Value
from hotprop.formulas.losses import Loss, mean_and_spread
from hotprop.formulas.metrics import Decision
from hotprop.formulas.tasks import Regression, Task, find_task


@dataclass(frozen=True, eq=False)
class TargetEncoding:
    """Classification has `classes`, an array for each column of y. Regression has `centre` and `scale`."""

    task: Task
    names: tuple[str, ...] | None
    is_flat: bool  # y had one axis
    classes: tuple[Array, ...] = ()
    centre: tuple[float, ...] = ()
    scale: tuple[float, ...] = ()
    threshold: float | None = None  # the probability of the positive class above which it is the answer
    positive: int = 1  # that class's index
    low: tuple[float, ...] = ()  # a regression's bounds, which no answer passes
    high: tuple[float, ...] = ()

    @classmethod
    def fit(cls, y: Any, is_classification: bool) -> TargetEncoding:
        columns, names, is_flat = read_columns(y)
        if not is_classification:
            return cls(find_task("regression"), names, is_flat).scaled_for(column_numbers(columns, names))
        is_declared = str(getattr(y, "dtype", "")).lower().startswith(("categor", "enum"))
        classes = [
            column_classes(*pair, is_declared)
            for pair in zip(columns, column_titles(names, len(columns)), strict=True)
        ]
        return cls.of_classes(classes, names, is_flat, len(columns[0]))

    @classmethod
    def of_classes(
        cls, classes: Sequence[Array], names: tuple[str, ...] | None, is_flat: bool, rows: int
    ) -> TargetEncoding:
        titles = column_titles(names, len(classes))
        for each, title in zip(classes, titles, strict=True):
            if len(each) > MAX_OUTPUTS:
                raise LabelError(
                    f"{title} has {len(each):,} different values; the limit is {MAX_OUTPUTS:,} classes. "
                    "Merge the rare ones or, to predict numbers, use a regressor."
                )
        if len(classes) > 1:
            return cls(
                find_task("multilabel"), names, is_flat, tuple(map(label_pair, classes, titles, strict=True))
            )
        if len(classes[0]) < 2:
            found = f"only one class, {classes[0].tolist()[0]!r}," if len(classes[0]) else "no class"
            raise LabelError(
                f"{titles[0]} has {found} in {rows} sample(s). A classifier needs examples of two or more."
            )
        return cls(
            find_task("binary" if len(classes[0]) == 2 else "multiclass"), names, is_flat, tuple(classes)
        )

    @classmethod
    def unscaled(cls, names: tuple[str, ...]) -> TargetEncoding:
        ends = np.repeat([[-1.0], [1.0]], len(names), axis=1)
        return cls(find_task("regression"), names, len(names) == 1).scaled_for(ends).widened_for(2 * ends)

    def scaled_for(self, y_true: Array) -> TargetEncoding:
        """With the centre, scale and bounds of these rows, if it is a regression."""
        if self.classes:
            return self
        values = tamed(y_true)
        centre, scale, low, high = (
            tuple(each.tolist()) for each in (*mean_and_spread(values), *bounds_of(values))
        )
        return replace(self, task=find_task("regression"), centre=centre, scale=scale, low=low, high=high)

    def with_loss(self, loss: Loss) -> TargetEncoding:
        """For one that `scaled_for` gave."""
        centre, scale = loss.scaling(np.array(self.centre), np.array(self.scale))
        task = find_task(self.task.name, loss)
        return replace(self, task=task, centre=tuple(centre.tolist()), scale=tuple(scale.tolist()))

    def widened_for(self, y_true: Array) -> TargetEncoding:
        """Without the bounds that these rows pass."""
        lowest, highest = y_true.min(axis=0), y_true.max(axis=0)
        low = np.where(lowest >= self.low, self.low, np.where(lowest >= 0, 0, -UNBOUNDED))
        high = np.where(highest <= self.high, self.high, UNBOUNDED)
        return replace(self, low=tuple(low.tolist()), high=tuple(high.tolist()))

    def check_domain(self, y_true: Array, place: Callable[[int], str]) -> None:
        for row, at in np.argwhere(self.loss.refuses(y_true))[:1]:
            repair = 'Choose another `loss`, such as "squared_error"' + ' or "tweedie"' * bool(
                y_true.min() >= 0
            )
            raise LabelError(
                f"{self.titles[at]} is {y_true[row, at]:g} {place(int(row))}, but the loss "
                f"{self.loss.name!r} needs targets that are {self.loss.domain}. {repair}."
            )

    @property
    def loss(self) -> Loss:
        assert isinstance(self.task, Regression)
        return self.task.formula

    @property
    def is_logged(self) -> bool:
        return self.task.link == "exp"

    def with_usual_positive(self, y_true: Array) -> TargetEncoding:
        """Of two classes, the positive one is that whose label says yes, or else the rarer in `y_true`."""
        if not self.task.is_binary:
            return self
        plain = plainly_positive(self.classes[0].tolist())
        return replace(self, positive=int(y_true.mean() <= 0.5) if plain is None else plain)

    def with_threshold(self, threshold: float | None, pos_label: Any = None) -> TargetEncoding:
        """Whichever is None stays as it is. A class that is named gets a threshold of a half by default."""
        task = self.task.name
        positive = self.positive
        if threshold is not None and not (isinstance(threshold, Real) and 0 < float(threshold) < 1):
            raise SettingError(f"`threshold` is a probability between 0 and 1; got {threshold!r}.")
        if threshold is not None and not self.task.is_yes_or_no:
            raise SettingError(f"`threshold` is for yes-or-no answers, but this task is {task}.")
        if pos_label is not None:
            if not self.task.is_binary:
                raise SettingError(f"`pos_label` names one of two classes, but this task is {task}.")
            positive = self._index_of(pos_label)
        chosen = threshold or self.threshold or (None if pos_label is None else 0.5)
        return replace(self, threshold=chosen and float(chosen), positive=positive)

    @property
    def decision(self) -> Decision:
        return Decision(self.threshold, self.positive)

    @property
    def pos_label(self) -> Any:
        """The class that a threshold belongs to, if there are two."""
        return self.classes[0].tolist()[self.positive] if self.task.is_binary else None

    def threshold_in_words(self) -> str | None:
        if not self.threshold:
            return None
        answer = f"The answer is {self.pos_label!r}" if self.task.is_binary else "A label is on"
        return f"{answer} when its probability is above {self.threshold:g}."

    def bounds_in_words(self) -> list[str]:
        """A line for each target that has any."""
        lines = []
        for title, low, high in zip(self.titles, self.low, self.high, strict=True):
            limits = [
                f"{side} {end:g}" for side, end in (("below", low), ("above", high)) if abs(end) < UNBOUNDED
            ]
            lines += [f"{title} is never predicted {' or '.join(limits)}."] if limits else []
        return lines

    @property
    def titles(self) -> list[str]:
        """What a message calls each column of y."""
        return column_titles(self.names, self.columns)

    @property
    def columns(self) -> int:
        return len(self.classes or self.centre)

    @property
    def outputs(self) -> int:
        """The network's last width."""
        return len(self.classes[0]) if self.task.has_class_indices else self.columns

    def y_true(self, y: Any) -> Array:
        """y with a row an example: the numbers themselves, or each label's index among its classes."""
        columns, names, _ = read_columns(y)
        if len(columns) != self.columns:
            raise ShapeError(f"y has {len(columns)} columns, but the model predicts {self.columns}.")
        if names and self.names and names != self.names and sorted(names) == sorted(self.names):
            columns = [columns[names.index(name)] for name in self.names]
        if not self.classes:
            return column_numbers(columns, self.names)
        return np.column_stack(list(map(column_indices, columns, self.classes, self.titles, strict=True)))

    def scaled(self, y_true: Array) -> Floats:
        """What the network is trained on."""
        return (y_true if self.classes else (y_true - self.centre) / self.scale).astype(np.float32)

    def output(self, logits: Floats) -> Floats:
        """Probabilities, or numbers in y's own units, with a column an output."""
        output = self.task.output(logits.astype(np.float64, copy=False))
        return np.asarray(output if self.classes else self.in_own_units(output))

    def in_own_units(self, scaled: Value) -> Value:
        centre, scale, _, _ = self._arrays
        return self.bounded(scaled * scale + centre)

    def bounded(self, y: Value) -> Value:
        _, _, low, high = self._arrays
        return np.minimum(np.maximum(y, low), high)

    @cached_property
    def _arrays(self) -> Floats:
        return np.array([self.centre, self.scale, self.low, self.high])

    def probabilities(self, output: Floats) -> Floats:
        """As scikit-learn gives them: a binary task gets a column for each class."""
        return np.concatenate([1 - output, output], axis=1) if self.task.is_binary else output

    def choices(self, output: Floats) -> Array:
        """The answers, in the form of `y_true`."""
        return self.task.metrics.choices(output, self.decision)

    def decide(self, output: Floats) -> Array:
        """Predictions spelt and shaped as y was."""
        return self.spelt(self.choices(output))

    def spelt(self, y_true: Array) -> Array:
        """The y that has this truth."""
        if not self.classes:
            return y_true[:, 0] if self.is_flat else y_true
        labels = list(map(np.take, self.classes, y_true.T, strict=True))
        return labels[0] if self.columns == 1 else np.column_stack(labels)

    def check(self) -> None:
        """For a loaded target."""
        require(bool(self.classes) == self.task.is_classification, "the classes don't suit the task")
        require(
            len(self.centre) == len(self.scale) == self.columns * (not self.classes), "a target has no scale"
        )
        require(self.names is None or len(self.names) == self.columns, "the targets have other names")
        require(self.columns == 1 or not (self.is_flat or self.task.has_class_indices), "too many targets")
        if not self.task.has_class_indices:
            require(all(len(pair) == 2 for pair in self.classes), "a yes-or-no label has other values")
        require(np.isfinite([self.centre, self.scale]).all(), "the target's scale is impossible")
        require(len(self.low) == len(self.high) == len(self.centre), "a target has no bounds")
        require(np.less_equal(self.low, self.high).all(), "the target's bounds are impossible")
        require(self.positive == 1 or (self.positive == 0 and self.task.is_binary), "no class is positive")
        require(
            self.threshold is None or (0 < self.threshold < 1 and self.task.is_yes_or_no),
            "the threshold is impossible",
        )

    def _index_of(self, label: Any) -> int:
        try:
            return int(column_indices(np.array([label], object), self.classes[0], "")[0])
        except LabelError:
            first, second = self.classes[0].tolist()
            raise SettingError(
                f"`pos_label` is {label!r}, but the classes are {first!r} and {second!r}."
            ) from None
