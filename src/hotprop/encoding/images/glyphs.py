"""The form of a set of glyphs: strokes on a plain background, of one size and position.

"Ink" is an array of (height, width), or a stack of them, that is 0 on the paper and 1 in the strokes.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np

from hotprop.data.images.pixels import Pixels, Range, border, to_unit
from hotprop.formulas import Value

_CHUNK_PIXELS = 50_000  # stays in cache, and is too small a product for BLAS to start threads
_COARSE_SIDE = 12  # up to here, a shift of one pixel hides among the ordinary differences between glyphs
_NUDGES = [(down, right) for down in (0, 1, -1) for right in (0, 1, -1)]
_NEARLY = np.array([0, 0, 0, 0.75, 0.75, 1.25])  # how far past the limits of `traits` a nudge still helps


@dataclass(frozen=True)
class GlyphForm:
    """How the training glyphs are drawn. The defaults are MNIST's conventions. Lengths are in pixels."""

    dark_ink: bool = False
    box: tuple[float, float] = (20.0, 20.0)  # the height and width that a glyph is scaled to fit
    centred_by_mass: bool = True  # or else by its bounding box
    centre: tuple[float, float] = (14.0, 14.0)
    thickness: float = 2.6
    # The lowest and highest `traits` of an image that is already in this form. Empty if none ever is.
    limits: tuple[tuple[float, float], ...] = ()
    # The mean and variance of each pixel's ink, kept for coarse images only.
    means: tuple[float, ...] = ()
    variances: tuple[float, ...] = ()

    @classmethod
    def learn(cls, grey: Pixels) -> Self | None:
        """The form shared by a stack of images from 0 to 1, or None if they aren't such glyphs."""
        if (ink := plain_ink(grey)) is None:
            return None
        box_centres, extents = bounding_boxes(ink)
        mass_centres = centres_of_mass(ink)
        sizes = extents.max(axis=1)
        size = np.median(sizes)
        by_mass = bool(mass_centres.std(axis=0).sum() < box_centres.std(axis=0).sum())
        centres = mass_centres if by_mass else box_centres
        centre = np.median(centres, axis=0)
        one_size = np.quantile(np.abs(sizes - size), 0.9) <= 0.12 * size and size >= min(ink.shape[1:]) / 2
        one_place = np.quantile(np.abs(centres - centre), 0.95) <= 0.6 + 0.02 * size
        thickness = float(np.median(stroke_thickness(ink)))
        if not (one_size and one_place and are_strokes(ink)) or thickness < 1:  # finer than that is speckle
            return None

        height, width = np.minimum(np.quantile(extents, 0.98, axis=0), size).tolist()
        glyphs = cls(_is_light_paper(grey), (height, width), by_mass, tuple(centre.tolist()), thickness)
        if max(ink.shape[1:]) <= _COARSE_SIDE:
            rows = ink.reshape(len(ink), -1)
            glyphs = replace(
                glyphs, means=tuple(rows.mean(0).tolist()), variances=tuple(rows.var(0).tolist())
            )
        glyphs = replace(glyphs, limits=_limits(glyphs.traits(glyphs.paint(ink), (0, 1))))
        return glyphs if glyphs.matches(glyphs.paint(ink), (0, 1)).mean() >= 0.9 else None

    def paint(self, ink: Pixels) -> Pixels:
        """Ink as grey levels from 0 to 1."""
        return 1 - ink if self.dark_ink else ink

    def matches(self, grey: Pixels, levels: Range) -> Pixels:
        """Which of a stack of images, of the training size, are in this form already."""
        if not self.limits:
            return np.zeros(len(grey), bool)
        within = self._within_limits(grey, levels, 0)
        if self.means:
            ink = self.paint(to_unit(grey, levels)).reshape(len(grey), -1)
            within &= (self.nudged(ink, grey.shape[2]) == ink).all(axis=1)
        return within

    def nearly_matches(self, grey: Pixels, levels: Range) -> Pixels:
        """Which of a stack of coarse images need at most a nudge."""
        return self._within_limits(grey, levels, _NEARLY)

    def _within_limits(self, grey: Pixels, levels: Range, slack: Value) -> Pixels:
        low, high = np.transpose(self.limits)
        traits = self.traits(grey, levels)
        return np.asarray(((low - slack <= traits) & (traits <= high + slack)).all(axis=1))

    def nudged(self, ink: Value, width: int) -> Value:
        """Flat rows of coarse glyphs, each moved a pixel if that makes it far more like those in training.

        The ONNX export runs this too.
        """
        if not self.means:
            return ink
        places = np.arange(len(self.means)).reshape(-1, width)
        means = np.array(self.means)
        weights = 1 / np.add(self.variances, 0.003)[:, np.newaxis]  # some pixels never vary
        top, bottom = (np.max(np.take(ink, places[at], axis=1), axis=1, keepdims=True) for at in (0, -1))
        # Where glyphs fill the height, an empty first or last line shows that this one has slipped.
        slip = np.where(np.minimum(top, bottom) > 0, 1.0, 4.0) if self.box[0] > len(places) - 0.5 else 1.0
        best = ink
        least = np.inf
        for (down, right), (sources, most) in zip(_NUDGES, _moves(self.means, width), strict=True):
            moved = np.minimum(np.take(ink, sources, axis=1), most)
            oddness = ((moved - means) * (moved - means)) @ weights
            if down:  # every glyph would look smoother without its first or last line
                oddness = np.where((bottom if down > 0 else top) > 0.3, np.inf, oddness)
            else:
                oddness = oddness * slip / (1 if right else 1.4)  # in doubt, stay
            best, least = np.where(oddness < least, moved, best), np.minimum(oddness, least)
        return best

    def traits(self, grey: Pixels, levels: Range) -> Pixels:
        """For each image: its least, most and mean ink, its centre's row and column, and its size."""
        paper, full = levels[::-1] if self.dark_ink else levels
        rows = grey.reshape(len(grey), -1)
        extremes = np.sort(to_unit(np.stack([rows.min(axis=1), rows.max(axis=1)], axis=1), (paper, full)))
        mass, centres, sizes = _moments(grey, paper, full)
        if not self.centred_by_mass:
            boxes = [bounding_boxes(to_unit(chunk, (paper, full))) for chunk in _chunks(grey)]
            centres, extents = map(np.concatenate, zip(*boxes, strict=True))
            sizes = extents.max(axis=1)
        return np.column_stack([extremes, mass, centres, sizes])

    def centre_of(self, ink: Pixels) -> Pixels:
        """The point of one glyph that belongs at `centre`."""
        centres = centres_of_mass(ink[None]) if self.centred_by_mass else bounding_boxes(ink[None])[0]
        return np.asarray(centres[0])


@lru_cache(maxsize=8)
def _moves(means: tuple[float, ...], width: int) -> list[tuple[Pixels, Pixels]]:
    """For each nudge: where each pixel comes from, and the most ink that it may have.

    A line that comes into view was lost. It is guessed from its neighbour, where ink is usual.
    """
    height = len(means) // width
    moves = []
    for nudge in _NUDGES:
        rows, columns = np.indices((height, width)).reshape(2, -1) - np.reshape(nudge, (2, 1))
        sources = rows.clip(0, height - 1) * width + columns.clip(0, width - 1)
        is_lost = (rows % height != rows) | (columns % width != columns)
        moves.append((sources, np.where(is_lost, 2 * np.array(means), np.inf).astype(np.float32)))
    return moves


def _limits(traits: Pixels) -> tuple[tuple[float, float], ...]:
    """Generous bounds, because a sample doesn't show the extremes of the whole set."""
    low, high = np.quantile(traits, [0.004, 0.996], axis=0)
    margins = np.array([0.03, 0.25, 0.5 * low[2], 0.1, 0.1, 0.1 * high[5]]) + 0.15 * (high - low)
    low, high = low - margins, high + margins
    high[2] = max(high[2], 0.5)  # any boldness will do, short of more ink than paper
    return tuple(zip(low.tolist(), high.tolist(), strict=True))


def plain_ink(grey: Pixels) -> Pixels | None:
    """The ink of the images that have some, or None unless most do, on pure black or white."""
    ink = 1 - grey if _is_light_paper(grey) else grey
    inked = ink.max(axis=(1, 2)) > 0.5
    return ink[inked] if np.mean(border(ink) < 0.05) >= 0.5 and inked.mean() >= 0.5 else None


def are_strokes(ink: Pixels) -> bool:
    """Whether a stack holds lines, not solid shapes. However fine, a line may cover three pixels."""
    sizes = bounding_boxes(ink)[1].max(axis=1)
    return bool(np.mean(stroke_thickness(ink > 0.1) <= np.maximum(3.2, 0.22 * sizes)) >= 0.7)


def stroke_thickness(ink: Pixels) -> Pixels:
    """Twice the area over the perimeter, which for a long line is its width."""
    padded = np.pad(ink.astype(np.float32), [(0, 0), (1, 1), (1, 1)])
    edges = np.hypot(np.diff(padded, axis=1)[:, :, 1:], np.diff(padded, axis=2)[:, 1:])
    thickness: Pixels = 2 * padded.sum(axis=(1, 2)) / edges.sum(axis=(1, 2))
    return thickness


def bounding_boxes(ink: Pixels) -> tuple[Pixels, Pixels]:
    """The centre and the extent of each image's ink, as (n, 2). A faint edge counts as part of a pixel."""
    starts, stops = [], []
    for profile in (ink.max(axis=2), ink.max(axis=1)):
        cover = (2 * profile - 0.1).clip(0, 1)
        starts.append((1 - np.maximum.accumulate(cover, axis=1)).sum(axis=1))
        stops.append(np.maximum.accumulate(cover[:, ::-1], axis=1).sum(axis=1))
    start, stop = np.transpose(starts), np.transpose(stops)
    return (start + stop) / 2, stop - start


def centres_of_mass(ink: Pixels) -> Pixels:
    return _moments(ink, 0, 1)[1]


def _moments(grey: Pixels, paper: float, full: float) -> tuple[Pixels, Pixels, Pixels]:
    """Each image's mean ink, centre of mass and radius of gyration, in one pass over the pixels."""
    y, x = np.indices(grey.shape[1:]).reshape(2, -1) + 0.5
    probes = np.stack([np.ones_like(y), y, x, y**2 + x**2], axis=1).astype(np.float32)
    rows = grey.reshape(len(grey), -1)
    sums = np.concatenate([chunk.astype(np.float32) @ probes for chunk in _chunks(rows)])
    sums = (sums - paper * probes.sum(axis=0, dtype=float)) / (full - paper)
    means = sums[:, 1:] / np.maximum(sums[:, :1], 1e-6)
    radii = np.sqrt(np.maximum(means[:, 2] - np.square(means[:, :2]).sum(axis=1), 0))
    return sums[:, 0] / len(y), means[:, :2], radii


def _chunks(stack: Pixels) -> list[Pixels]:
    step = max(1, _CHUNK_PIXELS // stack[0].size)
    return [stack[start : start + step] for start in range(0, len(stack), step)]


def _is_light_paper(grey: Pixels) -> bool:
    return bool(np.median(border(grey)) > 0.5)
