"""Plots of how well a classifier's probabilities rank rows, and of whether they can be believed."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from hotprop.plots.axes import axes_or_new, diagonal, literal
from hotprop.scores import reliability_curve

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from hotprop.formulas import Floats
    from hotprop.model.predictions import Predictions

MAX_CURVES = 6
MAX_POINTS = 400


def roc_curves(predictions: Predictions, ax: Axes | None = None) -> Axes:
    """Each class against the rest, as the threshold falls. Of many classes, those with the most mistakes."""
    predictions.require(classes=True)
    ax = axes_or_new(ax)
    for name, hits, alarms in _sweeps(predictions):
        x, y = np.append(0, alarms / alarms[-1]), np.append(0, hits / hits[-1])
        _draw_curve(ax, x, y, f"{np.trapezoid(y, x):.3f} for {name}")
    diagonal(ax)
    return _finish(ax, "false positive rate", "true positive rate", "area", "lower right")


def precision_recall_curves(predictions: Predictions, ax: Axes | None = None) -> Axes:
    """For the classes of `roc_curves`, with each one's average precision."""
    predictions.require(classes=True)
    ax = axes_or_new(ax)
    for name, hits, alarms in _sweeps(predictions):
        recall = np.append(0, hits / hits[-1])
        precision = hits / (hits + alarms)
        label = f"{np.diff(recall) @ precision:.3f} for {name}"
        _draw_curve(ax, recall, np.append(precision[0], precision), label, "steps-pre")
    return _finish(ax, "recall", "precision", "average precision", "lower left")


def reliability_diagram(predictions: Predictions, ax: Axes | None = None) -> Axes:
    """How often things that were given each probability came true. Bars show where the rows lie."""
    predictions.require(classes=True)
    ax = axes_or_new(ax)
    labels = predictions.y_true[:, 0] if predictions.task.has_class_indices else predictions.y_true
    claimed, observed, share = reliability_curve(labels, predictions.output, 10, predictions.weights)
    centres = (np.minimum(claimed * 10, 9).astype(int) + 0.5) / 10
    ax.bar(centres, share, 0.092, color="C0", alpha=0.18, label="share of answers")
    ax.plot(claimed, observed, marker="o", label="observed")
    diagonal(ax)
    subject = "the chosen class" if predictions.task.has_one_class else "a label"
    across = (
        f"probability given to {literal(predictions.names[-1]) if predictions.task.is_binary else subject}"
    )
    return _finish(ax, across, "share that came true", None, "best")


def _sweeps(predictions: Predictions) -> Iterator[tuple[str, Floats, Floats]]:
    """For each class shown: the weight of its hits and of its false alarms at each falling threshold."""
    y_true, weights = predictions.y_true, predictions.weights
    positive = predictions.model.target.positive
    for at in [positive] if predictions.task.is_binary else predictions.most_confused(MAX_CURVES):
        is_on = y_true[:, at] == 1 if predictions.task.is_multilabel else y_true[:, 0] == at
        if is_on.any() and not is_on.all():
            rank = np.unique(-predictions.probabilities[:, at], return_inverse=True)[1]
            hits, alarms = (np.bincount(rank, weights * side).cumsum() for side in (is_on, ~is_on))
            yield literal(predictions.names[at]), hits, alarms


def _draw_curve(ax: Axes, x: Floats, y: Floats, label: str, style: str = "default") -> None:
    """Points are thinned evenly along the curve's length, which keeps its corners."""
    if len(x) > MAX_POINTS:
        length = np.append(0, np.hypot(np.diff(x), np.diff(y)).cumsum())
        ends = length.searchsorted(np.linspace(0, length[-1], MAX_POINTS))
        kept = np.union1d(ends, np.maximum(ends - 1, 0))
        x, y = x[kept], y[kept]
    ax.plot(x, y, label=label, drawstyle=style)


def _finish(ax: Axes, across: str, up: str, legend_title: str | None, place: Any) -> Axes:
    ax.set(xlabel=across, ylabel=up, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    if ax.get_legend_handles_labels()[0]:
        ax.legend(title=legend_title, loc=place, alignment="left")
    else:
        ax.text(0.5, 0.6, "needs rows both in and out of a class", ha="center")
    return ax
