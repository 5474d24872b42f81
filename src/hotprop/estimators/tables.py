"""Estimators for tables: arrays, frames and sparse matrices, just as they are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin, is_classifier
from sklearn.utils import Tags

from hotprop.data.files import TableFiles
from hotprop.encoding.labelled import Dataset, LabelledArray, read_examples
from hotprop.encoding.roles import Roles
from hotprop.encoding.table import TableEncoding
from hotprop.encoding.targets import TargetEncoding
from hotprop.ensemble.folds import ranks
from hotprop.ensemble.options import Options
from hotprop.errors import LabelError, SettingError
from hotprop.estimators.base import ClassifierMethods, Estimator
from hotprop.estimators.weights import row_count, shape_of, weighted_part
from hotprop.formulas import Array, Floats
from hotprop.formulas.losses import Loss
from hotprop.model import Model
from hotprop.model.model import Interval
from hotprop.recipes.online import Learner
from hotprop.recipes.streaming import fit_stream, is_worth_streaming, open_training_files
from hotprop.recipes.tables import fit_table


@dataclass(eq=False, repr=False, kw_only=True)
class _TableEstimator(Estimator):
    _reads_tables: ClassVar[bool] = True

    categorical: Sequence[Any] | None = None

    def out_of_range(self, X: Any) -> Array:
        """Which rows are unlike the training data in some column, so that their answers are guesses."""
        return self._fitted.out_of_range(X)

    def _fit_data(self, data: Dataset, options: Options) -> None:
        if isinstance(data.X, TableFiles):
            return self._learn(lambda: self._fit_files(data, options), options, rows=0)
        if is_worth_streaming(data.X):
            return self._learn(lambda: self._fit_mapped(data, options), options, rows=0)
        return super()._fit_data(data, options)

    def _fit_mapped(self, data: Dataset, options: Options) -> Model:
        groups, times = (
            None if given is None else ranks(given, name, len(data.X))
            for name, given in (("groups", data.groups), ("time", data.time))
        )
        known = options.init.target if options.init else None
        array = LabelledArray(
            data.X, data.y, data.sample_weight, is_classifier(self), options.categorical, groups, times, known
        )
        return fit_stream(array, options, validation=data.validation)

    def _fit_files(self, data: Dataset, options: Options) -> Model:
        targets = list(data.y) if isinstance(data.y, list | tuple) else [data.y]
        if not (targets and all(isinstance(each, str | int) for each in targets)):
            raise SettingError("With TableFiles, y must be the name of a column, or a list of names.")
        for name in ("sample_weight", "groups", "time"):
            if not isinstance(getattr(data, name), str | int | None):
                raise SettingError(f"With TableFiles, {name} must be the name of a column.")
        roles = Roles.of(
            data.X.names, targets, (), options.categorical, data.sample_weight, data.groups, data.time
        )
        table, started = open_training_files(data.X, roles, is_classifier(self), options, is_whole=False)
        table.target = replace(table.target, is_flat=not isinstance(data.y, list | tuple))
        validation = data.validation
        if validation and isinstance(validation[0], TableFiles):
            read = read_examples(validation[0], table.schema, table.target, validation[1])
            validation = read.X, read.y
        return fit_stream(table, options, started, validation=validation)

    def _fit(self, data: Dataset, options: Options) -> Model:
        return fit_table(data, is_classifier(self), options)

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, classes: Any = None) -> Self:
        options = self._options()
        is_fitted = "model_" in vars(self)
        if is_fitted and sample_weight is not None and np.array_equal(sample_weight, np.zeros(row_count(y))):
            return self
        with weighted_part(Dataset(X, y, sample_weight), is_table=True) as (batch, _):
            if is_fitted:
                learner = self._learner
            else:
                target = TargetEncoding.fit(batch.y if classes is None else classes, is_classifier(self))
                learner = Learner.begin(batch.X, batch.y, target, options)
            learner = learner.after(batch.X, batch.y, batch.sample_weight, options)
        self._adopt(learner.model, options)
        self._learner: Learner = learner
        return self

    def _adopt(self, model: Model, options: Options, judged_rows: int = 0) -> None:
        assert isinstance(model.encoding, TableEncoding)
        super()._adopt(model, options, judged_rows)
        self.n_features_in_ = len(model.encoding.columns)
        self._learner = Learner(model, replace(options, init=None))
        if hasattr(model, "feature_names_in_"):
            self.feature_names_in_ = model.feature_names_in_
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.multi_output = True
        return tags


@dataclass(eq=False, repr=False, kw_only=True)
class Classifier(ClassifierMethods, _TableEstimator):
    """A calibrated ensemble of networks for binary, multiclass or multilabel targets.

    >>> model = Classifier(random_state=0).fit(frame, labels)  # doctest: +SKIP

    Args:
        effort: "fast", "balanced" or "best".
        time_limit: seconds. Training is shortened to fit, so the result then depends on the machine.
        hidden_layers: the only layers to train. Otherwise several kinds of network race, and are blended.
        learning_rate, dropout, weight_decay, epochs, batch_size, activation: each overrides the recipe's
            own choice, for every kind. Those are about 0.005 to 0.01, 0 to 0.1, and 0.05 to 0.7.
        n_networks: how many networks the model has. They are then all of the kind that wins the race.
        optimizer: "adam", "sgd", or an `Optimizer`.
        class_weight: "balanced", or a dict from class to weight. Probabilities then reflect the weights.
        threshold, pos_label: the answer is `pos_label` when its probability is above `threshold`. By default
            that is the class whose label says yes, or else the rarer. Both can change with no refit.
        categorical: columns to read as categories, by name or position, though they hold numbers.
        n_jobs: the most cores to use; by default, all.
        device: "cpu", or "cuda" to train on a GPU through PyTorch. Prediction is always on the CPU.
    """

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """One pass over these rows at a constant rate. The first call fixes the classes and the encoding."""
        if shape_of(y)[1:] > (1,):  # multilabel: the columns are the classes
            classes = None
        if classes is not None and "model_" in vars(self):
            given = np.asarray(classes).tolist()
            known = self.classes_.tolist()
            if set(given) != set(known):
                raise LabelError(f"classes={given} is not the same as on the first call: {known}.")
        return self._partial_fit(X, y, sample_weight, classes)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


@dataclass(eq=False, repr=False, kw_only=True)
class Regressor(RegressorMixin, _TableEstimator):  # type: ignore[misc]
    """An ensemble of networks for numbers. Its arguments are `Classifier`'s, less those about classes.

    >>> lower, upper = Regressor().fit(frame, prices).predict_interval(frame)  # doctest: +SKIP

    Args:
        loss: "auto" predicts the mean, with whichever of "squared_error", "poisson", "gamma" and "tweedie"
            suits the target. "absolute_error" predicts the median, and "pinball:0.9" that quantile. It may
            also be a `hotprop.Loss`.
    """

    loss: str | Loss = "auto"

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R²."""
        return float(super().score(*self._fitted.labelled(X, y, sample_weight)))

    def predict_quantiles(self, X: Any, quantiles: Any) -> Floats:
        """The values that those shares of rows like each row fall below: (rows[, targets], quantiles)."""
        return self._fitted.predict_quantiles(X, quantiles, self._threads)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Interval:
        """Two quantiles, which hold the true value for about `coverage` of rows like the training rows."""
        return self._fitted.predict_interval(X, coverage, self._threads)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """One pass over these rows at a constant rate. The first call fixes the scaling and the encoding."""
        return self._partial_fit(X, y, sample_weight)
