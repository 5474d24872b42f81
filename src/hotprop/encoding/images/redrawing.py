"""Drawing the writing found in any picture as the training glyphs are drawn."""

import numpy as np
from scipy import ndimage

from hotprop.data.images.pixels import Pixels, resize, shrink
from hotprop.data.images.reading import LONGEST_SIDE
from hotprop.encoding.images.glyphs import GlyphForm, bounding_boxes, stroke_thickness
from hotprop.encoding.images.ink import find_ink

_FINENESS = 4  # a glyph is laid out on a grid this many times finer than the result


def redraw(picture: Pixels, glyphs: GlyphForm, height: int, width: int) -> Pixels:
    """The ink of a picture from 0 to 1, scaled, thickened and centred to `form`. A blank page has none."""
    ink = find_ink(shrink(picture, LONGEST_SIDE))
    if not ink.any():
        return np.zeros((height, width), np.float32)
    if ink.shape == (height, width):
        # Resampling blurs a small image, so first see whether only its colours or place were wrong.
        for candidate in (_nudged(ink, glyphs), _centred(ink, glyphs, 1, ink.shape)):
            if glyphs.matches(glyphs.paint(candidate)[None], (0, 1))[0]:
                return candidate

    glyph = _thickened(_cropped(ink), glyphs)
    extent = bounding_boxes(glyph[None])[1][0].clip(1)
    box = np.multiply(glyphs.box, _FINENESS)
    scales = np.minimum(box.max() / extent.max(), box / extent)
    scaled = _resized(glyph, *np.ceil(scales * glyph.shape - 0.5).clip(1).astype(int).tolist())
    fine = _centred(scaled, glyphs, _FINENESS, (height * _FINENESS, width * _FINENESS))
    return _nudged(_resized(fine, height, width), glyphs)


def _resized(ink: Pixels, height: int, width: int) -> Pixels:
    return resize(ink[..., None], height, width)[..., 0]


def _nudged(ink: Pixels, glyphs: GlyphForm) -> Pixels:
    return np.reshape(glyphs.nudged(ink.reshape(1, -1), ink.shape[1]), ink.shape)


def _cropped(ink: Pixels) -> Pixels:
    box: tuple[slice, ...] = ndimage.find_objects((ink > 0.05).astype(np.int8))[0]
    return ink[box]


def _thickened(glyph: Pixels, glyphs: GlyphForm) -> Pixels:
    """A fine pen's line would all but vanish when reduced, so widen it to the training strokes."""
    enlargement = -(-int(max(glyphs.box)) * _FINENESS // max(glyph.shape))
    height, width = glyph.shape
    strokes = _cropped(_resized(glyph, height * enlargement, width * enlargement) > 0.35)
    size = max(strokes.shape)
    thickness = stroke_thickness(strokes[None])[0]
    wanted = min(glyphs.thickness / max(glyphs.box), 0.5)
    if thickness > 0.8 * wanted * size:
        return glyph
    growth = (wanted * size - thickness) / (2 * (1 - wanted))  # on each side; the glyph's size grows with it
    distances = ndimage.distance_transform_edt(~np.pad(strokes, int(growth) + 1))
    thickened: Pixels = (growth + 1 - distances).clip(0, 1).astype(np.float32)
    return thickened


def _centred(ink: Pixels, glyphs: GlyphForm, fineness: int, shape: tuple[int, ...]) -> Pixels:
    offset = np.round(glyphs.centre_of(ink) - np.multiply(glyphs.centre, fineness))
    moved: Pixels = ndimage.affine_transform(ink, np.eye(2), offset, shape, order=0)
    return moved
