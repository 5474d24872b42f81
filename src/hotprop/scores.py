"""How well probabilities are calibrated, and how well they rank. It needs only NumPy.

`labels` are class indices, or 0/1 for binary and multilabel tasks. `probabilities` have a column a class,
or for binary and multilabel tasks the same shape as `labels`.
"""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hotprop.errors import LabelError, SettingError, ShapeError

_NOT_INDICES = "labels must be class indices, such as numpy.searchsorted(model.classes_, y)."


class ReliabilityCurve(NamedTuple):
    """An entry for each bin of claimed probability that holds any rows."""

    claimed: NDArray[Any]
    observed: NDArray[Any]
    share: NDArray[Any]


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


def area_under_roc(labels: NDArray[Any], probabilities: NDArray[Any], weights: NDArray[Any]) -> float:
    """The chance that a positive row outranks a negative one, with ties counting half."""
    _, rank = np.unique(probabilities, return_inverse=True)
    positive, negative = (np.bincount(rank, weights * (labels == side)) for side in (1, 0))
    return float(positive @ (np.cumsum(negative) - negative / 2) / (positive.sum() * negative.sum()))


def _claims(labels: NDArray[Any], probabilities: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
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
