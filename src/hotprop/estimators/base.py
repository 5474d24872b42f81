"""What the estimators share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from hotprop.cores import cores_for
from hotprop.encoding.findings import in_the_indexes, warn_of
from hotprop.encoding.labelled import Dataset
from hotprop.encoding.table import USUAL_COLUMNS
from hotprop.ensemble.fitting import Interrupted
from hotprop.ensemble.options import Options
from hotprop.errors import SettingError
from hotprop.estimators.weights import row_count, weighted_part
from hotprop.files import PathLike
from hotprop.formulas import Array, Floats
from hotprop.formulas.activations import Activation
from hotprop.formulas.optimizers import Optimizer
from hotprop.model import Model
from hotprop.saving import Saveable
from hotprop.scores import ReliabilityCurve, reliability_curve
from hotprop.training import History


@dataclass(eq=False, repr=False)
class Estimator(Saveable, BaseEstimator):  # type: ignore[misc]
    """Everything that is learned lives in `model_`, which a fit replaces only when it succeeds."""

    _reads_tables: ClassVar[bool] = False

    effort: str = "balanced"
    _: KW_ONLY
    time_limit: float | None = None
    hidden_layers: Sequence[int] | None = None
    activation: str | Activation | None = None
    optimizer: str | Optimizer | None = None
    learning_rate: float | None = None
    dropout: float | None = None
    weight_decay: float | None = None
    n_networks: int | None = None
    epochs: int | None = None
    batch_size: int | None = None
    random_state: Any = None
    n_jobs: int | None = None
    device: str = "cpu"
    verbose: bool = False

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        validation: tuple[Any, Any] | None = None,
        groups: Any = None,
        time: Any = None,
        init: Any = None,
        checkpoint: PathLike | None = None,
        resume: bool = False,
    ) -> Self:
        """Rows are held out, to choose the epoch and calibrate, at random unless one of these is given.

        Args:
            X: for a table, it may be `TableFiles`. `y`, `sample_weight`, `groups` and `time` then name
                columns.
            validation: `(X, y)` to use instead. Every row of X is then trained on.
            groups: an entry a row. Rows of one group, such as a patient, are held out together.
            time: an entry a row. The fit is scored on the latest rows, and then made again on all.
            init: a model, a fitted estimator or a model file to carry on from. It is left unchanged.
            checkpoint: a path where progress is kept. With `resume`, the fit carries on from it.
        """
        if validation is not None and not (isinstance(validation, tuple | list) and len(validation) == 2):
            raise SettingError(
                "validation must be a pair (X, y). Leave it out to have rows held out for you."
            )
        data = Dataset(X, y, sample_weight, groups, time, validation)
        options = self._options(checkpoint, resume)
        if init is not None:
            from hotprop.storage.model_file import find_model

            options = replace(options, init=find_model(init)[0])
        self._fit_data(data, options)
        return self

    def predict(self, X: Any) -> Array:
        return self._fitted.predict(X, self._threads)

    def hidden_features(self, X: Any, layer: int = -1) -> Floats:
        """A hidden layer's activations, with the ensemble's networks side by side."""
        return self._fitted.hidden_features(X, layer)

    def evaluate(self, X: Any, y: Any = (), sample_weight: Any = None) -> dict[str, float]:
        """Accuracy, log loss and calibration error, or RMSE, MAE and R²."""
        return self._fitted.evaluate(X, y, sample_weight)

    def summary(self, max_columns: int | None = USUAL_COLUMNS) -> str:
        """The networks, the held-out scores, how each column was read, and any suspected leaks."""
        return self._fitted.summary(max_columns)

    @property
    def oof_scores_(self) -> dict[str, float]:
        """Scores on rows that were held out from training, and from choosing their epoch and calibration."""
        return self._fitted.record.scores

    @property
    def oof_predictions_(self) -> Floats:
        """What `oof_scores_` scored: probabilities or numbers for each row of X, or of the validation data.

        Rows that no network held out are NaN.
        """
        target = self._fitted.target
        if self._out_of_fold is None:
            raise AttributeError(
                "There are no out-of-fold predictions, since X was streamed or none was held out."
            )
        count, rows, answers = self._out_of_fold
        output = np.full((count, target.outputs), np.nan)
        output[rows] = answers
        return target.probabilities(output) if target.classes else target.decide(output)

    @property
    def baseline_scores_(self) -> dict[str, float]:
        """The best constant answer's scores on the same rows."""
        return self._fitted.record.baseline

    @property
    def histories_(self) -> tuple[History, ...]:
        """One for each network."""
        return self._fitted.record.histories

    @property
    def _fitted(self) -> Model:
        if "model_" not in vars(self):
            check_is_fitted(self)
        return self.model_

    @property
    def _threads(self) -> int | None:
        return cores_for(self.n_jobs) if self.n_jobs else None

    def _fit_data(self, data: Dataset, options: Options) -> None:
        others = {"y": data.y, "sample_weight": data.sample_weight, "groups": data.groups, "time": data.time}
        warn_of(list(in_the_indexes(data.X, **others)))
        if data.validation:
            warn_of(list(in_the_indexes(data.validation[0], y=data.validation[1])))
        with weighted_part(data, self._reads_tables) as (part, kept):
            if data.validation is None:
                self._learn(lambda: self._fit(part, options), options, row_count(data.y), kept)
            else:
                self._learn(lambda: self._fit(part, options), options, row_count(data.validation[1]))

    def _fit(self, data: Dataset, options: Options) -> Model:
        raise NotImplementedError

    def _learn(
        self, fit: Callable[[], Model], options: Options, rows: int, kept: Array | None = None
    ) -> None:
        """`kept` are the places, among the user's `rows`, of those that `fit` might hold out."""
        try:
            self._adopt(_renumbered(fit(), kept), options, rows)
        except Interrupted as interruption:
            self._adopt(_renumbered(interruption.model, kept), options, rows)
            raise KeyboardInterrupt from None

    def _adopt(self, model: Model, options: Options, judged_rows: int = 0) -> None:
        held = model.record.held_out
        self.model_ = model
        self._out_of_fold = (judged_rows, held.rows, held.output) if held and judged_rows else None

    def _options(self, checkpoint: PathLike | None = None, resume: bool = False) -> Options:
        given = {
            field.name: value
            for field in fields(Options)
            if (value := getattr(self, field.name, None)) is not None
        }
        # A run can only be resumed with the seed that it began with.
        seed = 0 if self.random_state is None and checkpoint is not None else self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31 - 1)
        if seed < 0:
            raise SettingError(f"random_state can't be negative; got {seed}.")
        return Options(
            **given, seed=int(seed), progress=bool(self.verbose), checkpoint=checkpoint, resume=resume
        )


def _renumbered(model: Model, kept: Array | None) -> Model:
    held = model.record.held_out
    if held is None or kept is None:
        return model
    return replace(model, record=replace(model.record, held_out=held._replace(rows=kept[held.rows])))


@dataclass(eq=False, repr=False, kw_only=True)
class ClassifierMethods(ClassifierMixin, Estimator):  # type: ignore[misc]
    class_weight: str | Mapping[Any, float] | None = None
    threshold: float | None = None
    pos_label: Any = None

    @property
    def model_(self) -> Model:
        """With the present `threshold` and `pos_label`, so that they can change with no refit."""
        if "model_" not in vars(self):
            raise AttributeError(f"This {type(self).__name__} has no model_, as it is not fitted yet.")
        learned: Model = vars(self)["model_"]
        return learned.with_threshold(self.threshold, self.pos_label)

    @model_.setter
    def model_(self, model: Model) -> None:
        model.with_threshold(self.threshold, self.pos_label)  # a fit with a wrong one is not taken up
        self.__dict__["model_"] = model

    @property
    def classes_(self) -> Array:
        return self._fitted.classes_

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy."""
        return float(super().score(*self._fitted.labelled(X, y, sample_weight)))

    def predict_proba(self, X: Any) -> Floats:
        """Calibrated probabilities: a column for each of `classes_`, or for each label."""
        return self._fitted.predict_proba(X, self._threads)

    def predict_log_proba(self, X: Any) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def decision_function(self, X: Any) -> Floats:
        """The calibrated logits, of shape (n,) for two classes."""
        logits = self._fitted.logits(X, self._threads)
        return logits[:, 0] if self.model_.target.task.is_binary else logits

    def reliability_curve(self, X: Any, y: Any, bins: int = 10) -> ReliabilityCurve:
        """How often things that were given each probability came true, on rows not trained on."""
        y_true = self._fitted.target.y_true(y)
        return reliability_curve(y_true if y_true.shape[1] > 1 else y_true[:, 0], self.predict_proba(X), bins)
