"""Plots of a regression model's errors. `target` is a position among the model's targets."""

from typing import TYPE_CHECKING

from hotprop.data.rows import sample
from hotprop.errors import SettingError
from hotprop.plots.axes import axes_or_new, diagonal, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from hotprop.formulas import Floats
    from hotprop.model.predictions import Predictions

MAX_POINTS = 3000


def predicted_against_true(predictions: Predictions, ax: Axes | None = None, *, target: int = 0) -> Axes:
    """A point a row. Perfect predictions lie on the diagonal."""
    true, predicted, name = _points(predictions, target)
    ax = _scatter(ax, predicted, true)
    diagonal(ax, through=float(true[0]))
    ax.set(xlabel=f"predicted {name}", ylabel=f"true {name}")
    return ax


def residuals(predictions: Predictions, ax: Axes | None = None, *, target: int = 0) -> Axes:
    """Errors against predictions. A curve or a funnel shows a pattern that the model has missed."""
    true, predicted, name = _points(predictions, target)
    ax = _scatter(ax, predicted, true - predicted)
    ax.axhline(0, color="grey", linestyle="--", linewidth=1)
    ax.set(xlabel=f"predicted {name}", ylabel="true − predicted")
    return ax


def _points(predictions: Predictions, target: int) -> tuple[Floats, Floats, str]:
    predictions.require(classes=False)
    if target not in range(len(predictions.names)):
        raise SettingError(f"target is a position from 0 to {len(predictions.names) - 1}; got {target!r}.")
    shown = predictions.part(sample(len(predictions.rows), MAX_POINTS))
    return shown.y_true[:, target], shown.output[:, target], literal(predictions.names[target], 30)


def _scatter(ax: Axes | None, x: Floats, y: Floats) -> Axes:
    ax = axes_or_new(ax)
    is_crowded = len(x) > 500
    ax.scatter(x, y, 8 if is_crowded else 18, alpha=0.35 if is_crowded else 0.6, lw=0, rasterized=is_crowded)
    ax.locator_params(nbins=5)
    return ax
