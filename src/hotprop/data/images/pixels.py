"""Ranges, colours and sizes of pixel arrays. A picture's axes are (height, width, channels)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[Any]
Shape = tuple[int, int, int]
Range = tuple[float, float]

BYTE_RANGE = (0.0, 255.0)

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def usual_range(pixels: Pixels) -> Range:
    """The range that these pixels were evidently drawn from, although they may not reach its ends."""
    low, high = float(pixels.min()), float(pixels.max())
    if pixels.dtype == np.uint8 and high > 32:
        return BYTE_RANGE
    for white in (1.0, 16.0, 255.0):
        if low >= 0 and white / 2 < high <= white:
            return 0.0, white
    return (low, high) if low < high else (low, low + 1)


def range_among(pixels: Pixels, trained: Range) -> Range:
    """The training range, unless the pixels are plainly on another scale."""
    if trained == BYTE_RANGE and pixels.dtype == np.uint8:
        return trained
    low, high = float(pixels.min()), float(pixels.max())
    if low >= 0 and 4 * max(trained[1], 1) < high <= 255:
        return BYTE_RANGE
    if pixels.dtype == np.uint16 and high > 255 >= trained[1]:
        return 0.0, 65535.0
    if trained[1] >= 16 and low >= 0 and 0 < high <= 1 and pixels.dtype.kind in "fb":
        return 0.0, 1.0
    return trained


def to_unit(pixels: Pixels, levels: Range) -> Pixels:
    """Float32 pixels on which `levels` has become 0 to 1."""
    low, high = levels
    return (pixels.astype(np.float32) - low) / (high - low)


def from_unit(unit: Pixels, levels: Range, dtype: str) -> Pixels:
    """The way back from `to_unit`. The ONNX export runs both."""
    low, high = levels
    pixels = unit * (high - low) + low
    converted: Pixels = (np.clip(np.rint(pixels), 0, 255) if dtype == "uint8" else pixels).astype(dtype)
    return converted


def flatten_transparency(picture: Pixels, white: float) -> Pixels:
    """Drop the last channel, opacity, by laying the picture on a background that lets its ink show."""
    colour = picture[..., :-1].astype(np.float32)
    opacity = picture[..., -1:].astype(np.float32) / white
    visible = colour[opacity[..., 0] >= opacity.max() / 2]
    brightness = with_channels(visible, 1)
    background: Any = white if brightness.mean() < 0.6 * white else 0
    if opacity.mean() > 1 / 3 and np.ptp(brightness) > white / 4:  # it has paper of its own: extend that
        background = np.median(visible, axis=0)
    flattened: Pixels = colour * opacity + background * (1 - opacity)
    return flattened


def with_channels(pixels: Pixels, channels: int) -> Pixels:
    """Colour as grey, or grey as colour."""
    if pixels.shape[-1] == channels:
        return pixels
    grey = pixels if pixels.shape[-1] == 1 else (pixels @ _LUMA)[..., None]
    return grey.repeat(channels, axis=-1)


def has_colour(unit: Pixels) -> bool:
    return bool(np.abs(unit - unit[..., :1]).max() > 0.02) if unit.shape[-1] > 1 else False


def border(stack: Pixels) -> Pixels:
    """The outermost pixels of each of a stack of (height, width) images."""
    return np.concatenate([stack[:, 0], stack[:, -1], stack[:, :, 0], stack[:, :, -1]], axis=1)


def are_flat(stack: Pixels, levels: Range) -> NDArray[np.bool_]:
    """Which images are all one colour."""
    planes = stack.reshape(len(stack), -1, stack.shape[-1])
    spans = [np.ptp(planes[..., channel], axis=1) for channel in range(stack.shape[-1])]
    flat: NDArray[np.bool_] = np.max(spans, axis=0) < 0.05 * (levels[1] - levels[0])
    return flat


def resize(picture: Pixels, height: int, width: int) -> Pixels:
    """Stretch a float32 picture, averaging where it shrinks."""
    if picture.shape[:2] == (height, width):
        return picture
    from PIL import Image

    method = Image.Resampling.BOX if height <= len(picture) else Image.Resampling.BILINEAR
    planes = [Image.fromarray(plane).resize((width, height), method) for plane in np.moveaxis(picture, -1, 0)]
    return np.stack([np.asarray(plane) for plane in planes], axis=-1)


def reshaped(picture: Pixels, shape: Shape) -> Pixels:
    """Stretch a float32 picture and convert its colours."""
    return with_channels(resize(picture, *shape[:2]), shape[2])


def shrink(picture: Pixels, side: int) -> Pixels:
    """Reduce a float32 picture to at most `side` each way, keeping its proportions."""
    height, width = picture.shape[:2]
    factor = min(1, side / max(height, width))
    return resize(picture, max(1, round(height * factor)), max(1, round(width * factor)))


def sheet(tiles: Pixels, across: int, gap: float) -> Pixels:
    """A stack of pictures as one, `across` to a line, each in a frame of the level `gap`."""
    padded = np.pad(tiles, [(0, -len(tiles) % across), (1, 1), (1, 1), (0, 0)], constant_values=gap)
    return np.vstack([np.hstack(line) for line in padded.reshape(-1, across, *padded.shape[1:])])
