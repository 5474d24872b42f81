"""Checking the images that a caller gives: one array, or a list of files, Pillow images and arrays."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from hotprop.data.images.pixels import BYTE_RANGE, Pixels, Range, flatten_transparency, range_among, to_unit
from hotprop.data.images.reading import pixels_of, read_image
from hotprop.errors import DataError, ShapeError

Images = Pixels | list[Any]


def gather(images: Any) -> Images:
    """One checked array if the images make one, and otherwise a list whose files are not yet read."""
    if _is_file_or_pillow(images):
        return [images]
    if isinstance(images, Iterator):  # such as Path.glob gives
        images = list(images)
    if not isinstance(images, list | tuple):
        images = np.asarray(images)
        if images.ndim != 1 or images.dtype.kind not in "OU":
            return _checked(images, 0)
    if len(images) == 0:
        raise ShapeError("There are no images. Give at least one.")
    if any(map(_is_file_or_pillow, images)):
        return list(images)
    arrays = [np.asarray(image) for image in images]
    alike = len({(array.shape, array.dtype) for array in arrays}) == 1
    return _checked(np.stack(arrays), 0) if alike else arrays


def load(images: Images, index: int) -> Pixels:
    """One image as (height, width, channels)."""
    image = images[index]
    if _is_file_or_pillow(image):
        return read_image(image) if isinstance(image, str | os.PathLike) else pixels_of(image)
    picture = np.asarray(image)
    if picture.ndim not in (2, 3):
        raise ShapeError(
            f"Image {index} has shape {picture.shape}, not (height, width) or (height, width, channels). "
            "Reshape flat rows to (n, height, width), and put a single image in a list."
        )
    if picture.ndim == 3 and picture.shape[2] > 4 and len(picture) <= 4:
        raise ShapeError(
            f"Image {index} has shape {picture.shape}. Put channels last: np.moveaxis(images, 1, -1)."
        )
    return np.asarray(np.atleast_3d(_checked(picture[None], index)[0]))


def load_unit(images: Images, index: int, trained: Range, dtype: str, channels: int) -> Pixels:
    """One image from 0 to 1, either opaque grey or colour, or with the training images' own channels.

    Files are read as bytes. If the training images were bytes too, a file may be as dim as they were.
    """
    picture = load(images, index)
    has_own_range = dtype != "uint8" and _is_file_or_pillow(images[index])
    levels = BYTE_RANGE if has_own_range else range_among(picture, trained)
    unit = to_unit(picture, levels)
    if unit.shape[2] == channels:
        return unit
    if unit.shape[2] > 4 or channels not in (1, 3):
        raise ShapeError(
            f"{title(images, index)} has {unit.shape[2]} channels, but the model takes {channels}. Pass "
            "arrays like the training images, or train on grey or RGB, to which any picture can be converted."
        )
    return flatten_transparency(unit, 1) if unit.shape[2] in (2, 4) else unit


def title(images: Images, index: int) -> str:
    """What a message calls an image: its file, or else its position."""
    image = images[index]
    return os.fspath(image) if isinstance(image, str | os.PathLike) else f"Image {index}"


def _is_file_or_pillow(image: Any) -> bool:
    return isinstance(image, str | os.PathLike) or hasattr(image, "getbands")


def _checked(images: Pixels, first_index: int) -> Pixels:
    if images.dtype.kind not in "buif":
        raise DataError(
            f"Pixels must be numbers, but these are of type {images.dtype}. Give files as a list of paths."
        )
    if images.ndim < 2 or images.size == 0:
        raise ShapeError(f"Expected images of shape (n, height, width[, channels]), but got {images.shape}.")
    limit = float(np.finfo(np.float32).max)
    if images.dtype.kind == "f" and not -limit <= float(images.min()) <= float(images.max()) <= limit:
        index, *place = np.argwhere(~(np.abs(images) <= np.float64(limit)))[0].tolist()
        raise DataError(
            f"Image {first_index + index} has {images[index][*place]} at pixel {tuple(place)}. "
            "Replace it with a finite value, or leave the image out."
        )
    return images
