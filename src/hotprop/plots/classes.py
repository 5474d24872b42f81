"""The plot of which classes are taken for which."""

from typing import TYPE_CHECKING

import numpy as np

from hotprop.plots.axes import axes_or_new, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from hotprop.formulas import Floats
    from hotprop.model.predictions import Predictions

MAX_CLASSES = 12


def confusion_matrix(predictions: Predictions, ax: Axes | None = None) -> Axes:
    """True classes down and predicted ones across; for a multilabel task, each label's four outcomes.

    Of many classes, those with the most mistakes are shown, and the rest are pooled.
    """
    predictions.require(classes=True)
    ax = axes_or_new(ax)
    shown = predictions.most_confused(MAX_CLASSES)
    names = [literal(predictions.names[at], 16) for at in shown]
    if predictions.task.is_multilabel:
        outcomes = ["found", "missed", "false\nalarm", "rightly\noff"]
        _draw_counts(ax, predictions.tallies()[shown], names, outcomes)
        return ax
    places = np.full(len(predictions.names), len(shown))
    places[shown] = np.arange(len(shown))
    if rest := len(places) - len(shown):
        names.append(f"({rest:,} more)")
    counts = np.zeros((len(names), len(names)))
    cells = places[predictions.y_true[:, 0]], places[predictions.decided[:, 0]]
    np.add.at(counts, cells, predictions.weights)
    _draw_counts(ax, counts, names, names)
    if len(names) * max(map(len, names)) > 30:
        ax.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor")
    ax.set(xlabel="predicted", ylabel="true")
    return ax


def _draw_counts(ax: Axes, counts: Floats, down: list[str], across: list[str]) -> None:
    """Each cell is shaded by the root of its share of the row, so that a few mistakes still show."""
    shades = np.sqrt(counts / np.maximum(counts.sum(axis=1, keepdims=True), np.finfo(float).tiny))
    ax.imshow(shades, cmap="Blues", vmin=0, vmax=1.1, aspect="auto", interpolation="none")
    is_crowded = len(across) > 6
    for (row, column), count in np.ndenumerate(counts):
        if count or not is_crowded:
            ax.text(
                column,
                row,
                _spell(float(count), is_crowded),
                ha="center",
                va="center",
                size="x-small" if is_crowded else "medium",
                color="white" if shades[row, column] > 0.65 else "black",
                in_layout=False,
            )
    ax.set_xticks(range(len(across)), across)
    ax.set_yticks(range(len(down)), down)
    ax.tick_params(length=0)
    ax.grid(False)
    ax.spines[:].set_visible(False)


def _spell(count: float, is_crowded: bool) -> str:
    if count < 10:
        return f"{count:.2g}"  # weights can be fractions
    if not is_crowded:
        return f"{count:,.0f}"
    return f"{count:.0f}" if count < 10_000 else f"{count / 1000:.0f}k"
