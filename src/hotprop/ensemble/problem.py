"""The user's labels and weights, checked and encoded."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from hotprop.checks import check_weights
from hotprop.encoding.outliers import tamed, warn_of_wild
from hotprop.encoding.targets import TargetEncoding
from hotprop.engines.contract import Examples, Inputs
from hotprop.errors import LabelError, SettingError
from hotprop.formulas import Array, Floats
from hotprop.formulas.losses import Loss
from hotprop.model.evaluation import check_rows


@dataclass(frozen=True)
class Problem:
    target: TargetEncoding
    y_true: Array
    weights: Floats | None  # the sample weights times the class weights

    @classmethod
    def of(
        cls,
        target: TargetEncoding,
        y: Any,
        sample_weight: Any,
        class_weight: str | Mapping[Any, float] | None,
        source: str = "",
    ) -> Problem:
        y_true = target.y_true(y)
        weights = None if sample_weight is None else check_weights(sample_weight, len(y_true))
        if not target.classes:
            y_true, weights = _without_wild_rows(y_true, weights)
            target.check_domain(y_true, lambda row: f"at row {row}{source}")
        if class_weight is not None:
            factors = class_factors(class_weight, target, y_true, weights)[y_true[:, 0]]
            weights = check_weights(factors if weights is None else factors * weights, len(y_true))
        return cls(target, y_true, weights)

    def with_loss(self, loss: Loss) -> Problem:
        target = self.target.with_loss(loss)
        target.check_domain(self.y_true, lambda row: f"at row {row}")
        return replace(self, target=target)

    @property
    def class_indices(self) -> Array | None:
        """Each row's class, if it has exactly one."""
        return self.y_true[:, 0] if self.target.task.has_one_class else None

    @cached_property
    def rows(self) -> Array:
        """Those that count."""
        return np.arange(len(self.y_true)) if self.weights is None else np.flatnonzero(self.weights)

    @cached_property
    def constant_logits(self) -> Floats:
        task, outputs = self.target.task, self.target.outputs
        mean = task.best_constant(self.target.scaled(self.y_true), outputs, self.weights)
        if task.is_classification:  # one more row, shared among the classes, so that none is ruled out
            mean = task.smooth(mean, 1 / (len(self.rows) + 1), outputs)
        return task.constant_logits(mean)

    def examples(self, inputs: Inputs) -> Examples:
        check_rows(inputs.shape[0], self.y_true)
        weights = None if self.weights is None else self.weights.astype(np.float32)
        return Examples(inputs, np.ascontiguousarray(self.target.scaled(self.y_true)), weights)


def _without_wild_rows(y_true: Floats, weights: Floats | None) -> tuple[Floats, Floats | None]:
    tame = tamed(y_true)
    is_wild = (tame != y_true).any(axis=1)
    if not is_wild.any():
        return y_true, weights
    row, column = np.argwhere(tame != y_true)[0]
    warn_of_wild(f"y is {y_true[row, column]:g} at row {row}")
    return tame, check_weights(~is_wild if weights is None else ~is_wild * weights, len(y_true))


def class_factors(
    class_weight: str | Mapping[Any, float], target: TargetEncoding, y_true: Array, weights: Floats | None
) -> Floats:
    if not target.task.has_one_class:
        raise SettingError(
            f"`class_weight` is for one column of classes, but this task is {target.task.name}. "
            "Use `sample_weight`."
        )
    classes = target.classes[0].tolist()
    if class_weight == "balanced":
        totals = np.bincount(y_true[:, 0], weights, len(classes))
        return np.asarray(totals.sum() / (len(classes) * np.where(totals > 0, totals, np.inf)))
    if not isinstance(class_weight, Mapping):
        raise SettingError(
            f'class_weight must be "balanced" or a dict from class to weight, not {class_weight!r}.'
        )
    unknown = [label for label in class_weight if label not in classes]
    # A fold of a search may lack a rare class. That is a slip only if some class also has no weight.
    if unknown and any(label not in class_weight for label in classes):
        raise LabelError(f"class_weight names {unknown[0]!r}, but the classes are {classes[:20]}.")
    factors = np.array([class_weight.get(label, 1.0) for label in classes], np.float64)
    if not (np.isfinite(factors) & (factors >= 0)).all():
        raise SettingError(f"Class weights must be finite and not negative; got {dict(class_weight)}.")
    return factors
