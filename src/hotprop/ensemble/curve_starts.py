"""What a member's curves look like before training, where they don't start flat.

Gradient descent finds smooth shapes first. A curve that starts with steps or waves can keep sharp ones.
Each function gives a curve's rises, of shape (knots, TABLE_WIDTH).
"""

import numpy as np

from hotprop.formulas import Array, Floats
from hotprop.formulas.embedding import TABLE_WIDTH

WAVE_HEIGHT, WAVES = 0.7, 10  # a typical curve has about that many
STEP_HEIGHT, STEP_POWER = 14.0, 0.4  # of the step that gains most; the others are lower by this power
TREES, DEPTH, SHRINKAGE = 40, 3, 0.3
MIN_LEAF_ROWS = 5
MAX_CELLS = 40_000  # that the trees are grown on


def waves(knots: int, random: np.random.Generator) -> Floats:
    """Of random length and phase, as in the periodic embedding of Gorishniy and others (2022)."""
    turns = np.linspace(0, WAVES * random.standard_normal(TABLE_WIDTH), knots) + random.random(TABLE_WIDTH)
    heights = WAVE_HEIGHT * np.cos(2 * np.pi * turns)
    return np.asarray(np.diff(heights, axis=0, prepend=heights[:1]))


def steps(positions: Floats, knots: list[int], y: Floats) -> list[Floats]:
    """Each of a curve's outputs steps up at one of the knots where boosted trees gain most by splitting."""
    gains = _split_gains(np.rint(positions).astype(np.intp), max(knots), y)
    heights = STEP_HEIGHT * (gains / (gains.max() or 1)) ** STEP_POWER
    curves: list[Floats] = [np.zeros((count, TABLE_WIDTH)) for count in knots]
    for rises, own in zip(curves, heights, strict=True):
        best = np.argsort(-own[: len(rises) - 1], kind="stable")[:TABLE_WIDTH]
        rises[best + 1, np.arange(len(best))] = own[best]
    return curves


def _split_gains(bins: Array, width: int, y: Floats) -> Floats:
    """For each column and bin, the fall in squared error from the splits just above it."""
    rows, columns = bins.shape
    cells = bins + width * np.arange(columns)
    errors = y - y.mean(axis=0)
    gains = np.zeros(columns * width)
    for tree in range(TREES):
        error = errors[:, tree % errors.shape[1]]
        leaves = np.zeros(rows, np.intp)
        for depth in range(DEPTH):
            places = (cells + len(gains) * leaves[:, np.newaxis]).ravel()
            below, sums = (
                np.bincount(places, each, 2**depth * len(gains)).reshape(2**depth, columns, width).cumsum(2)
                for each in (None, error.repeat(columns))
            )
            sizes, totals = np.maximum(below[..., -1:], 1), sums[..., -1:]
            above = sizes - below
            found = np.square(sums - totals * below / sizes) * sizes / np.maximum(below * above, 1)
            found = np.where(np.minimum(below, above) >= MIN_LEAF_ROWS, found, 0).reshape(2**depth, -1)
            best = found.argmax(axis=1)
            np.add.at(gains, best, found.max(axis=1))
            split = best[leaves]
            leaves = 2 * leaves + (cells[np.arange(rows), split // width] > split)
        error -= SHRINKAGE * (np.bincount(leaves, error) / np.maximum(np.bincount(leaves), 1))[leaves]
    return gains.reshape(columns, width)
