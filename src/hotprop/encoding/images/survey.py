"""Looking at a bounded sample of the training images."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from hotprop.data.images.pictures import Images, load, load_unit
from hotprop.data.images.pixels import BYTE_RANGE, Pixels, Range, Shape, has_colour, reshaped, usual_range
from hotprop.data.rows import shuffled_sample
from hotprop.encoding.images.glyphs import GlyphForm, are_strokes, plain_ink
from hotprop.formulas import Array

MAX_INPUTS = 4096
REDRAWN_SHAPE = (28, 28, 1)

_SAMPLE_IMAGES = 512
_SAMPLE_VALUES = 20_000_000  # fewer images are sampled when they are large
_TRIAL_CLASSES = 10
_TRIAL_IMAGES_PER_CLASS = 12


class ImageSurvey(NamedTuple):
    source_shape: Shape  # the median, if sizes differ
    shape: Shape  # reduced to at most MAX_INPUTS values
    levels: Range
    dtype: str
    sample: Pixels  # images of `shape`, from 0 to 1


def survey(images: Images) -> ImageSurvey:
    pictures = []
    values = 0
    for index in shuffled_sample(len(images), _SAMPLE_IMAGES):
        pictures.append(load(images, index))
        values += pictures[-1].size
        if values >= _SAMPLE_VALUES:
            break
    seen = np.concatenate([picture.reshape(-1) for picture in pictures])
    levels = usual_range(seen)
    dtype = "uint8" if seen.dtype == np.uint8 else "float32"
    if isinstance(images, np.ndarray):
        channels = pictures[0].shape[2]
        if (levels, dtype) != (BYTE_RANGE, "uint8"):  # the sample may have missed the extremes
            levels = usual_range(images)
    else:
        is_coloured = any(has_colour(picture[..., :3] / np.float32(levels[1])) for picture in pictures)
        channels = 3 if is_coloured else 1

    height, width = np.median([picture.shape[:2] for picture in pictures], axis=0).astype(int).tolist()
    factor = min(1, math.sqrt(MAX_INPUTS / (height * width * channels)))
    shape = max(1, int(height * factor)), max(1, int(width * factor)), channels
    units = (load_unit(pictures, index, levels, dtype, channels) for index in range(len(pictures)))
    sample = [reshaped(unit, shape) for unit in units]
    return ImageSurvey((height, width, channels), shape, levels, dtype, np.stack(sample))


def redrawing_helps(images: Images, labels: Array, found: ImageSurvey) -> bool:
    """Whether the images hold glyphs that look clearly more like others of their class once redrawn."""
    if found.shape[2] > 4 or not _could_be_writing(found.sample.mean(axis=3)):
        return False
    from hotprop.encoding.images.redrawing import redraw  # SciPy is slow to import

    rng = np.random.default_rng(0)
    classes = rng.permutation(np.unique(labels))[:_TRIAL_CLASSES]
    members = [
        rng.permutation(np.flatnonzero(labels == label))[:_TRIAL_IMAGES_PER_CLASS] for label in classes
    ]
    trial = np.concatenate(members)
    plain, redrawn = [], []
    for index in trial.tolist():
        load_with = partial(load_unit, images, index, found.levels, found.dtype)
        plain.append(reshaped(load_with(channels=found.shape[2]), found.shape))
        redrawn.append(redraw(load_with(channels=1), GlyphForm(), *REDRAWN_SHAPE[:2]))
    inked = [ink for ink in redrawn if ink.any()]
    if len(inked) < 0.95 * len(trial) or not are_strokes(np.stack(inked)):
        return False
    gain = _neighbour_accuracy(redrawn, labels[trial]) - _neighbour_accuracy(plain, labels[trial])
    return gain > 1.5 / math.sqrt(len(trial))  # two standard errors


def _could_be_writing(grey: Pixels) -> bool:
    """A quick look that rules out solid shapes on a plain background, and images with no smooth paper."""
    if (ink := plain_ink(grey)) is not None:
        return are_strokes(ink)
    steps = np.abs(np.diff(grey, axis=2)).reshape(len(grey), -1)
    return bool(np.median(np.median(steps, axis=1) - 0.1 * steps.max(axis=1)) < 0)


def _neighbour_accuracy(images: list[Pixels], labels: Array) -> float:
    """The share of images whose most similar other image has the same label."""
    rows = np.reshape(images, (len(images), -1))
    distances = np.square(rows).sum(axis=1) - 2 * rows @ rows.T
    np.fill_diagonal(distances, np.inf)
    return float(np.mean(labels[distances.argmin(axis=1)] == labels))
