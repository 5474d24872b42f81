"""An image model's encoding, for images that have the training images' size and form."""

import math

import numpy as np

from hotprop.data.images.pixels import from_unit, resize, to_unit
from hotprop.encoding.images import ImageEncoding
from hotprop.formulas import Array, Value
from hotprop.storage.export.graph import Builder
from hotprop.storage.export.tables import array_type
from hotprop.wording import warn


def encode_images(builder: Builder, encoding: ImageEncoding) -> Value:
    always_redrawn = encoding.glyphs is not None and not encoding.glyphs.limits
    height, width, channels = given = encoding.shape if always_redrawn else encoding.source_shape
    if always_redrawn:
        warn(
            "This model finds and redraws the writing in each picture, which ONNX can't do. "
            f"Give the graph model.encode(pictures).reshape(-1, {height}, {width})."
        )
    shape: tuple[int, ...]
    dtype = encoding.dtype
    shape = given if channels > 1 else given[:2]
    if encoding.array_dtype and not always_redrawn:
        dtype, shape = encoding.array_dtype, encoding.array_shape
    pixels: Value = builder.input("X", array_type(dtype), shape).astype(np.float32)
    if given != encoding.shape:
        unit = _shrunk(to_unit(pixels.each_as(*given), encoding.levels), encoding)
        pixels = from_unit(unit, encoding.levels, encoding.dtype)
    rows = pixels.each_as(math.prod(encoding.shape))
    if encoding.nudges:
        return from_unit(encoding.nudged(to_unit(rows, encoding.levels)), encoding.levels, encoding.dtype)
    return rows


def _shrunk(unit: Value, encoding: ImageEncoding) -> Value:
    """Rounds just where Pillow does, or a mean of two bytes might round the other way."""
    planes, (height, width, _) = unit.apply("Transpose", perm=[0, 3, 1, 2]), encoding.source_shape
    planes = (planes @ _averaging(width, encoding.shape[1]).T).astype(np.float32)
    planes = (_averaging(height, encoding.shape[0]) @ planes).astype(np.float32)
    return planes.apply("Transpose", perm=[0, 2, 3, 1])


def _averaging(before: int, after: int) -> Array:
    """Resizing along an axis is linear, so doing it to the identity gives its matrix."""
    shares = resize(np.eye(before, dtype=np.float32)[..., None], after, before)[..., 0].astype(np.float64)
    return np.asarray(shares / shares.sum(axis=1, keepdims=True))
