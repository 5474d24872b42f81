"""How good predictions are. It needs only NumPy, so that scoring a model starts quickly.

`labels` are class indices, or 0/1 for binary and multilabel tasks. `probabilities` have a column a class,
or for binary and multilabel tasks the same shape as `labels`.
"""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from hotprop.errors import LabelError, SettingError, ShapeError
from hotprop.formulas import Array, Floats

YES_OR_NO = ("binary", "multilabel")  # the tasks that have a threshold
SMALLEST_PROBABILITY = 1e-15
_NOT_INDICES = "labels must be class indices, such as numpy.searchsorted(model.classes_, y)."


class ReliabilityCurve(NamedTuple):
    """An entry for each bin of claimed probability that holds any rows."""

    claimed: Floats
    observed: Floats
    share: Floats


def reliability_curve(
    labels: Any, probabilities: Any, bins: int = 10, weights: Any = None
) -> ReliabilityCurve:
    """How often things that were given each probability came true.

    With more than two classes, that is the probability of the predicted class.
    """
    if not (isinstance(bins, Integral) and bins > 0):
        raise SettingError(f"bins must be a whole number above 0, not {bins!r}.")
    claimed, came_true = _claims(np.asarray(labels), np.asarray(probabilities, np.float64))
    weights = np.ones(len(claimed)) if weights is None else np.asarray(weights)
    weights = np.repeat(weights, claimed[0].size)
    claimed, came_true = claimed.ravel(), came_true.ravel()
    place = np.minimum((claimed * bins).astype(np.int64), bins - 1)
    total, *sums = (np.bincount(place, weights * values, bins) for values in (1, claimed, came_true))
    filled = total > 0
    return ReliabilityCurve(
        sums[0][filled] / total[filled], sums[1][filled] / total[filled], total[filled] / total.sum()
    )


def calibration_error(labels: Any, probabilities: Any, bins: int = 10, weights: Any = None) -> float:
    """The mean gap between the reliability curve and the diagonal."""
    claimed, observed, share = reliability_curve(labels, probabilities, bins, weights)
    return float(share @ abs(claimed - observed))


def area_under_roc(labels: Array, probabilities: Floats, weights: Floats) -> float:
    """The chance that a positive row outranks a negative one, with ties counting half."""
    _, rank = np.unique(probabilities, return_inverse=True)
    positive, negative = (np.bincount(rank, weights * (labels == side)) for side in (1, 0))
    return float(positive @ (np.cumsum(negative) - negative / 2) / (positive.sum() * negative.sum()))


def condensed(task: str, truth: Array, output: Floats) -> Floats:
    """All that `task_scores` needs of an output. Of many classes: the choice, its chance and the loss."""
    output = output.astype(np.float64, copy=False)
    if task != "multiclass":
        return output
    return np.hstack(
        [choices(task, output), output.max(axis=1, keepdims=True), log_losses(task, truth, output)]
    )


def task_scores(
    task: str, truth: Array, output: Floats, weights: Floats | None = None, threshold: float | None = None
) -> dict[str, float]:
    """The usual scores. `truth` is as `Task.targets` gives it, and `output` is `condensed`.

    A `threshold` is for yes-or-no answers. It adds precision and recall, which are what it trades.
    """
    weights = np.ones(len(truth)) if weights is None else weights

    def mean(values: Array) -> Any:
        return np.average(values, axis=0, weights=weights)

    if task == "regression":
        squares, spread = mean((output - truth) ** 2), mean((truth - mean(truth)) ** 2)
        scores = {"rmse": np.sqrt(squares).mean(), "mae": mean(abs(output - truth)).mean()}
        if spread.all():
            scores["r2"] = (1 - squares / spread).mean()
        return {name: float(score) for name, score in scores.items()}

    if task == "multiclass":
        chosen, claimed, losses = output[:, :1], output[:, 1:2], output[:, 2:]
        came_true = chosen == truth
    else:
        chosen, claimed, losses = choices(task, output, threshold), output, log_losses(task, truth, output)
        came_true = truth
    scores = {
        "accuracy": mean(chosen == truth).mean(),
        "log_loss": mean(losses).mean(),
        "calibration_error": calibration_error(came_true, claimed, weights=weights),
    }
    if task == "multilabel":
        scores["exact_match"] = mean((chosen == truth).all(axis=1))
    if task == "binary" and np.unique(truth[weights > 0]).size == 2:
        scores["auc"] = area_under_roc(truth[:, 0], output[:, 0], weights)
    if threshold:
        hits, wholes = mean(chosen * truth).sum(), {"precision": chosen, "recall": truth}
        scores |= {name: hits / total for name, whole in wholes.items() if (total := mean(whole).sum())}
    return {name: float(score) for name, score in scores.items()}


def choices(task: str, output: Floats, threshold: float | None = None) -> Array:
    """A classifier's answers, in the form of its `truth`. Yes is above `threshold`, or else above a half."""
    if task == "multiclass":
        return np.asarray(output.argmax(axis=1, keepdims=True))
    return (output > (threshold or 0.5)).astype(np.intp)


def log_losses(task: str, truth: Array, output: Floats) -> Floats:
    """−log of the probability that was given to the truth, in the form of `truth`."""
    if task == "multiclass":
        given = np.take_along_axis(output, truth.astype(np.intp), axis=1)
    else:
        given = np.where(truth == 1, output, 1 - output)
    return np.asarray(-np.log(np.maximum(given, SMALLEST_PROBABILITY)))


def _claims(labels: Array, probabilities: Floats) -> tuple[Floats, Array]:
    if labels.dtype.kind not in "biuf":
        raise LabelError(_NOT_INDICES)
    if labels.shape == probabilities.shape:
        if not np.isin(labels, (0, 1)).all():
            raise LabelError("With one probability a label, the labels must be 0 or 1.")
        return probabilities, labels == 1
    if probabilities.ndim != 2 or labels.shape != probabilities.shape[:1]:
        raise ShapeError(
            f"labels have shape {labels.shape}, which doesn't fit probabilities of {probabilities.shape}."
        )
    if not np.isin(labels, np.arange(probabilities.shape[1])).all():
        raise LabelError(_NOT_INDICES)
    if probabilities.shape[1] == 2:
        return probabilities[:, 1], labels == 1
    return probabilities.max(axis=1), probabilities.argmax(axis=1) == labels
