"""Separating the writing in a picture from its paper, lighting, noise and specks."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from hotprop.data.images.pixels import Pixels, border

_FAINTEST_INK = 0.07  # of the range from black to white
_NOISE_DEVIATIONS = 7  # pure noise doesn't get this far from the paper
_SMALLEST_GLYPH = 0.04  # of the picture's longer side; anything smaller is a speck
_WIDEST_GAP = 0.5  # between the parts of one glyph, relative to the size of its main part
_ODDS = 6  # how strongly the likelier of light and dark ink is favoured
_TINY_SIDE = 32  # too little paper shows to measure its noise
_PHOTOGRAPH_SIDE = 128  # above this there are pixels to spare for smoothing


class _Writing(NamedTuple):
    score: float  # how much it looks like a pen's line; 0 if there is none
    thickness: float
    mask: Pixels


def find_ink(picture: Pixels) -> Pixels:
    """How much ink each pixel has, from 0 to 1, for a picture from 0 to 1. A blank page has none."""
    grey = _clearest_channel(picture)
    if max(grey.shape) > _PHOTOGRAPH_SIDE:
        grey = ndimage.gaussian_filter(grey, 0.8)
    (light, light_ink), (dark, dark_ink) = _light_ink(grey), _light_ink(-grey)
    # The gaps between bold strokes can look like strokes too, so favour the paper that the border shows.
    odds = _ODDS if np.median(border(grey[None])) < (grey.min() + grey.max()) / 2 else 1 / _ODDS
    # But the border may be a table, and then the sheet is far broader than the line on it.
    thinner, thicker = sorted([light.thickness, dark.thickness])
    if max(grey.shape) > _PHOTOGRAPH_SIDE and thicker > max(3 * thinner, max(grey.shape) / 10):
        odds = _ODDS if light.thickness == thinner else 1 / _ODDS
    return light_ink if light.score * odds > dark.score else dark_ink


def _clearest_channel(picture: Pixels) -> Pixels:
    """Yellow ink hardly shows in grey, but is dark in the blue channel."""
    detail = np.abs(picture[2:] - picture[:-2])
    return np.ascontiguousarray(picture[..., np.einsum("hwc,hwc,hwc->c", detail, detail, detail).argmax()])


def _light_ink(grey: Pixels) -> tuple[_Writing, Pixels]:
    """The writing and its ink, supposing that it is lighter than its paper."""
    contrast = _top_hat(grey, reach=max(max(grey.shape) // 4, 4))
    # The lowest third of the contrast is paper however bold the ink is, so it shows the noise.
    lowest, low = np.quantile(contrast, [0.05, 0.3])
    noise = (low - lowest) / 1.12  # how far apart those quantiles are in a normal distribution
    contrast -= low + noise / 2
    faintest = max(_FAINTEST_INK, _NOISE_DEVIATIONS * noise)
    if max(grey.shape) <= _TINY_SIDE:
        faintest = np.clip(faintest, 0.15, 0.35)

    thresholds = np.maximum(faintest / 2, contrast.max() * np.array([0.15, 0.35, 0.55]))
    writing = _find_writing(grey, contrast, thresholds[0], faintest)
    if max(grey.shape) > _PHOTOGRAPH_SIDE and _spans_page(writing.mask):
        # Ruled lines join the writing to the page's edges, but are fainter than it.
        bolder = (_find_writing(grey, contrast, threshold, faintest) for threshold in thresholds[1:])
        writing = next((found for found in bolder if found.score and not _spans_page(found.mask)), writing)
    if not writing.score:
        return writing, np.zeros_like(grey)
    full_ink = np.quantile(contrast[writing.mask], 0.9)
    ink = (contrast / full_ink).clip(0, 1) * ndimage.maximum_filter(writing.mask, 3)
    return writing, ink.astype(np.float32)


def _spans_page(mask: Pixels) -> bool:
    return bool(mask.any(axis=0).all() or mask.any(axis=1).all())


def _top_hat(grey: Pixels, reach: int) -> Pixels:
    """The height of bright details narrower than twice `reach`. Slopes and straight edges have none."""
    padded = np.pad(grey, reach, mode="edge")
    # A stroke along the edge would be smeared outward and pass for paper, so wipe it from the margin.
    for margin in (padded[:reach], padded[-reach:], padded.T[:reach], padded.T[-reach:]):
        margin[:] = ndimage.grey_opening(margin[0], margin.shape[1] - 2 * reach, mode="nearest")
    details: Pixels = ndimage.white_tophat(padded, 2 * reach + 1, mode="nearest")
    return details[reach:-reach, reach:-reach]


def _find_writing(grey: Pixels, contrast: Pixels, threshold: float, faintest: float) -> _Writing:
    """The mark most like a pen's line, with the sizeable ones near it, such as the loose bar of a 5."""
    marked = contrast > threshold
    side = max(grey.shape)
    bridge = side // _PHOTOGRAPH_SIDE  # a dry pen leaves gaps
    marks, count = ndimage.label(ndimage.maximum_filter(marked, 1 + 2 * bridge), np.ones((3, 3)))
    if count == 0:
        return _Writing(0, 0, marked)
    marks *= marked
    boxes = np.array([[(axis.start, axis.stop) for axis in box] for box in ndimage.find_objects(marks)])
    starts, stops = boxes[..., 0], boxes[..., 1]
    sizes = (stops - starts).max(axis=1)

    def total(labels: Pixels, values: Pixels | None = None) -> Pixels:
        return np.bincount(labels, values, minlength=count + 1)[1:]

    # Ink has a sharp step all round it. A shadow has a soft one, and a table runs off the picture.
    band = max(1, bridge)
    grown = ndimage.maximum_filter(marks, 2 * band + 1)
    inside = marked & ~ndimage.minimum_filter(marked, 2 * band + 1)
    outside = (grown > 0) & ~marked
    inner, outer = (total(grown[ring], grey[ring]) / total(grown[ring]).clip(1) for ring in (inside, outside))
    steps = inner - outer
    on_rim = total(border(marks[None])[0])
    outlines = sum(total(np.maximum(rows[1:], rows[:-1])[rows[1:] != rows[:-1]]) for rows in (marks, marks.T))
    is_ink = (
        (steps > faintest / 2)
        & ((outlines > 1.3 * on_rim) | (side <= _TINY_SIDE))
        & (total(marks[contrast > faintest]) > 0)
    )

    areas = total(marks[marked])
    scores = np.square(steps * np.maximum(outlines - on_rim, outlines / 5)) / areas * np.sqrt(sizes)
    scores *= is_ink & (sizes >= max(3, _SMALLEST_GLYPH * side))
    main = scores.argmax()
    weights = total(marks[marked], contrast[marked])
    gaps = np.maximum(starts - stops[main], starts[main] - stops).max(axis=1)
    kept = is_ink & (gaps <= _WIDEST_GAP * sizes[main]) & (weights >= 0.06 * weights[main])
    return _Writing(scores[main], 2 * areas[main] / (outlines + on_rim)[main], np.append(False, kept)[marks])
