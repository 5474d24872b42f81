"""Plots for a model of images."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from hotprop.data.images.pixels import sheet
from hotprop.encoding.bags import dense_part
from hotprop.model.predictions import Predictions
from hotprop.model.subject import BareModel, as_model, image_encoding, image_shape
from hotprop.plots.axes import axes_or_new, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_MISTAKES = 12
MAX_UNITS = 48


def confident_mistakes(predictions: Predictions, ax: Axes | None = None) -> Axes:
    """The images that were got wrong with most confidence, as the network saw them."""
    model, shape = predictions.model, image_shape(predictions.model)
    ax = axes_or_new(ax)
    worst = predictions.worst(MAX_MISTAKES)
    ax.set_axis_off()
    if not len(worst.rows):
        ax.text(0.5, 0.5, "no mistakes", ha="center")
        return ax
    inputs = worst.inputs()
    is_bare = isinstance(model, BareModel)
    pictures = (
        dense_part(inputs, inputs.shape[1]).reshape(-1, *shape)
        if is_bare
        else image_encoding(model).pictures(inputs)
    )
    for place, picture in enumerate(pictures):
        mistake = worst.answer(place)
        line, column = divmod(place, 4)
        cell = ax.inset_axes((column / 4 + 0.01, (2 - line) / 3, 0.23, 0.24))
        cell.imshow(picture, cmap="gray", interpolation="none")
        title = f"{literal(mistake.true, 12)}\n→ {literal(mistake.predicted, 12)}"
        cell.set_title(title, size="small", pad=3)
        cell.set_axis_off()
    return ax


def first_layer_weights(model: Any, ax: Axes | None = None) -> Axes:
    """What the first network's most influential first-layer units look for.

    For grey images, red pixels excite a unit and blue ones inhibit it. For colour, grey is no weight.
    """
    model = as_model(model)
    shape = image_shape(model)
    weights = model.networks[0].weights
    influence = np.linalg.norm(weights[0], axis=1)
    if len(weights) > 1:
        influence *= np.linalg.norm(weights[1], axis=0)
    units = weights[0][np.argsort(-influence)[:MAX_UNITS]].reshape(-1, *shape)
    if shape[2] != 3:
        units = units.mean(axis=3, keepdims=True)
    units /= np.maximum(abs(units).max(axis=(1, 2, 3), keepdims=True), np.finfo(units.dtype).tiny)
    across = min(len(units), math.ceil(math.sqrt(4 / 3 * len(units) * shape[0] / shape[1])))
    white = 1 if shape[2] == 3 else np.nan
    ax = axes_or_new(ax)
    ax.imshow(sheet(units / 2 + 0.5, across, white), cmap="RdBu_r", vmin=0, vmax=1, interpolation="none")
    ax.set_axis_off()
    return ax
