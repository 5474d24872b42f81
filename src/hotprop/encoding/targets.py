"""Between the user's labels or numbers and the targets that a network learns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from hotprop.checks import is_sparse
from hotprop.data.cells import Text, as_text, from_numpy
from hotprop.data.frames import as_chunk
from hotprop.encoding.bounds import UNBOUNDED, bounds_of
from hotprop.encoding.labels import class_indices, usual_spellings
from hotprop.encoding.levels import SpellingCounts
from hotprop.encoding.outliers import tamed
from hotprop.encoding.positive import plainly_positive
from hotprop.encoding.roles import read_numbers
from hotprop.encoding.survey import Survey
from hotprop.errors import HotpropError, LabelError, SettingError, ShapeError, require
from hotprop.formulas import Array, Floats, Value
from hotprop.formulas.losses import Loss, mean_and_spread
from hotprop.formulas.metrics import Decision
from hotprop.formulas.tasks import Regression, Task, find_task

MAX_OUTPUTS = 10_000  # classes, labels or numeric targets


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
        columns, names, is_flat = _read(y)
        if not is_classification:
            return cls(find_task("regression"), names, is_flat).scaled_for(_numbers(columns, names))
        is_declared = str(getattr(y, "dtype", "")).lower().startswith(("categor", "enum"))
        classes = [
            _classes(*pair, is_declared) for pair in zip(columns, _titles(names, len(columns)), strict=True)
        ]
        return cls.of_classes(classes, names, is_flat, len(columns[0]))

    @classmethod
    def of_classes(
        cls, classes: Sequence[Array], names: tuple[str, ...] | None, is_flat: bool, rows: int
    ) -> TargetEncoding:
        titles = _titles(names, len(classes))
        for each, title in zip(classes, titles, strict=True):
            if len(each) > MAX_OUTPUTS:
                raise LabelError(
                    f"{title} has {len(each):,} different values; the limit is {MAX_OUTPUTS:,} classes. "
                    "Merge the rare ones or, to predict numbers, use a regressor."
                )
        if len(classes) > 1:
            return cls(
                find_task("multilabel"), names, is_flat, tuple(map(_pair, classes, titles, strict=True))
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
        return _titles(self.names, self.columns)

    @property
    def columns(self) -> int:
        return len(self.classes or self.centre)

    @property
    def outputs(self) -> int:
        """The network's last width."""
        return len(self.classes[0]) if self.task.has_class_indices else self.columns

    def y_true(self, y: Any) -> Array:
        """y with a row an example: the numbers themselves, or each label's index among its classes."""
        columns, names, _ = _read(y)
        if len(columns) != self.columns:
            raise ShapeError(f"y has {len(columns)} columns, but the model predicts {self.columns}.")
        if names and self.names and names != self.names and sorted(names) == sorted(self.names):
            columns = [columns[names.index(name)] for name in self.names]
        if not self.classes:
            return _numbers(columns, self.names)
        return np.column_stack(list(map(_indices, columns, self.classes, self.titles, strict=True)))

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
            return int(_indices(np.array([label], object), self.classes[0], "")[0])
        except LabelError:
            first, second = self.classes[0].tolist()
            raise SettingError(
                f"`pos_label` is {label!r}, but the classes are {first!r} and {second!r}."
            ) from None


def _read(y: Any) -> tuple[list[Array], tuple[str, ...] | None, bool]:
    """y's columns, their names if they have any, and whether y has one axis."""
    if y is None:
        raise LabelError("This model requires y to be passed, but the target y is None.")
    if isinstance(y, str):
        raise LabelError(
            f"y is the name {y!r}, which only a TableFiles takes. Pass the column itself, and drop it from X."
        )
    shape: tuple[int, ...] = getattr(y, "shape", ())
    if len(shape) == 2 and shape[1] > MAX_OUTPUTS:
        raise LabelError(
            f"y has {shape[1]:,} columns; the limit is {MAX_OUTPUTS:,}. Fit a model for each group of them."
        )
    names: tuple[str, ...] | None
    labels = getattr(y, "column_names", getattr(y, "columns", None))
    if labels is not None:
        columns = [np.asarray(y[label]) for label in labels]
        names = tuple(map(str, labels))
        is_flat = False
    else:
        array = y.toarray() if is_sparse(y) else _as_array(y)
        if array.dtype.kind == "U" and isinstance(y, list | tuple):  # NumPy would have spelt a gap as "nan"
            refuse_gaps(np.array(y, object).ravel(), "y")
        if array.ndim not in (1, 2):
            raise ShapeError(f"y has shape {array.shape}, but needs a row an example and at most two axes.")
        name = getattr(y, "name", None)
        is_flat = array.ndim == 1
        columns = [array] if is_flat else list(array.T)
        names = (str(name),) if name and len(columns) == 1 else None
    if not (columns and len(columns[0])):
        raise ShapeError("y has 0 sample(s) or no columns, while a minimum of 1 is required.")
    for column, title in zip(columns, _titles(names, len(columns)), strict=True):
        if column.dtype.kind == "c":
            raise LabelError("Complex data not supported.")
        refuse_gaps(column, title)
    return columns, names, is_flat


def _as_array(y: Any) -> Array:
    if np.ma.is_masked(y):
        return np.where(y.mask, np.array(None), y.data)
    try:
        return np.asarray(y)
    except ValueError:  # rows of several lengths
        return np.fromiter(y, object)


def _titles(names: tuple[str, ...] | None, count: int) -> list[str]:
    """What a message calls each column of y."""
    if names:
        return [f"The target {name!r}" for name in names]
    return [f"Column {at} of y" for at in range(count)] if count > 1 else ["y"]


def _is_gap(value: object) -> bool:
    return value is None or str(value == value) != "True"  # NaN is not itself, and pandas's NA won't say


def refuse_gaps(column: Array, title: str) -> None:
    if column.dtype.kind in "fMm":
        wrong = ~np.isfinite(column)
    elif column.dtype.kind == "O":
        if isinstance(column[0], list | set | dict | np.ndarray):
            raise LabelError(
                f"{title} holds a collection in each row. For several labels a row, give a column of "
                "0 and 1 for each label, as sklearn.preprocessing.MultiLabelBinarizer does."
            )
        wrong = np.array(list(map(_is_gap, column if any(map(_is_gap, set(column))) else ())), bool)
    else:
        return
    if wrong.any():
        row = int(wrong.argmax())
        raise LabelError(
            f"{title} is {column[row]} at row {row}. It can't be missing, NaN or infinite: "
            f"drop such rows (there are {wrong.sum()}), or fill them in."
        )


def _numbers(columns: list[Array], names: tuple[str, ...] | None) -> Floats:
    values = np.empty((len(columns[0]), len(columns)))
    for at, (column, title) in enumerate(zip(columns, _titles(names, len(columns)), strict=True)):
        try:
            if column.dtype.kind in "Mm":
                raise ValueError("it holds dates or durations")
            values[:, at] = column if column.dtype.kind in "biuf" else _parsed(column)
        except (TypeError, ValueError) as error:
            raise LabelError(
                f"{title} must hold numbers for regression, but {error}. "
                "To predict classes, use a classifier."
            ) from None
        refuse_gaps(values[:, at], title)
    return values


def _parsed(column: Array) -> Floats:
    chunk = as_chunk(column[:, np.newaxis])._replace(names=["y"])
    try:
        return read_numbers(chunk, 0, Survey([chunk]).column(0, "number"), "value of")
    except HotpropError as error:
        raise ValueError(f"in {str(error)[0].lower()}{str(error)[1:-1]}") from None


def _classes(column: Array, title: str, is_declared: bool) -> Array:
    classes = np.fromiter(set(column), object) if column.dtype.kind == "O" else np.unique(column)
    if len(classes) <= MAX_OUTPUTS and not is_declared and all(isinstance(label, str) for label in classes):
        counts = SpellingCounts()
        counts.add(as_text(from_numpy(column)))
        usual = set(usual_spellings(counts))
        classes = classes[[label in usual for label in classes.tolist()]]
    try:
        classes = np.sort(classes) if len(classes) <= MAX_OUTPUTS else classes
    except TypeError:
        raise LabelError(
            f"Unknown label type: {title} mixes kinds of value, such as text and numbers."
        ) from None
    values = np.array(classes.tolist()) if classes.dtype.kind == "O" else classes
    if values.dtype.kind == "f" and (values != np.floor(values)).any():
        raise LabelError(
            f"Unknown label type: continuous. {title} holds fractions; to predict numbers, use a regressor."
        )
    return values if values.dtype.kind in "biuf" else classes


def _pair(classes: Array, title: str) -> Array:
    """One label of a multilabel task: off, then on. A label may well never be on."""
    if len(classes) == 2:
        return classes
    if len(classes) == 1 and classes[0] in (0, 1):
        return np.array([0, 1], classes.dtype)
    raise LabelError(
        f"{title} has {len(classes)} different values, but with several columns each must be a "
        "yes-or-no label. Fit a classifier for each column instead."
    )


def _indices(column: Array, classes: Array, title: str) -> Array:
    if column.dtype.kind in "biuf" and classes.dtype.kind in "biuf":
        indices = np.minimum(classes.searchsorted(column), len(classes) - 1)
        indices[classes[indices] != column] = -1
    else:
        places = {label: index for index, label in enumerate(classes.tolist())}
        indices = np.array([places.get(label, -1) for label in column.tolist()])
    if len(missed := np.flatnonzero(indices < 0)):
        spellings, codes = np.unique([str(label) for label in column[missed].tolist()], return_inverse=True)
        others = Text([*spellings.tolist(), str(classes.tolist()[0])], np.full(len(column), len(spellings)))
        others.codes[missed] = codes
        indices[missed] = class_indices(others, classes, lambda row: f"{title} at row {row}:")[missed]
    return indices
