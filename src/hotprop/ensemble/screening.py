"""Ranking inputs by how much small random trees gain from them, which also finds those that act together.

The thresholds are random, as in extremely randomised trees (Geurts, Ernst and Wehenkel, 2006). All the nodes
at one depth share a split, so that trying many inputs is one matrix product.
"""

import numpy as np

from hotprop.formulas import Array, Floats

TREES, INPUTS_A_TREE, DEPTH = 12, 25, 5  # a wide table gets more trees
MAX_ROWS = 3000
TRIED = (8, 200)  # at least and at most, for each split; otherwise a third of the inputs
MAX_OUTPUTS = 4  # more are mixed at random


def input_gains(inputs: Floats, y: Floats, random: np.random.Generator) -> Floats:
    """For each input, the fall in squared error from its splits, less what chance would give."""
    if y.shape[1] > MAX_OUTPUTS:
        y = y @ random.standard_normal((y.shape[1], MAX_OUTPUTS))
    y = y.astype(np.float32)
    columns = np.ascontiguousarray(inputs.T)
    width, rows = columns.shape
    means = columns.mean(axis=1)
    tried = min(int(np.clip(width // 3, *TRIED)), width)
    gains = np.zeros(width)
    for _ in range(TREES + width // INPUTS_A_TREE):
        leaves = np.zeros(rows, np.intp)
        for depth in range(DEPTH):
            chosen = random.permutation(width)[:tried]
            thresholds = (columns[chosen, random.integers(rows, size=tried)] + means[chosen]) / 2
            is_above = columns[chosen] > thresholds[:, np.newaxis]
            found = _split_gains(is_above, leaves, 2**depth, y)
            best = found.argmax()
            gains[chosen[best]] += max(found[best], 0)
            leaves = 2 * leaves + is_above[best]
    return gains


def _split_gains(is_above: Array, leaves: Array, count: int, y: Floats) -> Floats:
    sizes = np.bincount(leaves, minlength=count)
    totals = np.column_stack([np.bincount(leaves, column, count) for column in y.T])
    residuals = y - (totals / np.maximum(sizes, 1)[:, np.newaxis]).take(leaves, axis=0)
    by_leaf = np.zeros((len(y), count, 1 + y.shape[1]), np.float32)
    by_leaf[np.arange(len(y)), leaves] = np.column_stack([np.ones(len(y)), residuals])
    sums = (is_above.astype(np.float32) @ by_leaf.reshape(len(y), -1)).reshape(len(is_above), count, -1)
    above = sums[..., 0]
    below = sizes - above
    by_chance = np.bincount(leaves, np.square(residuals).sum(axis=1), count) / np.maximum(sizes - 1, 1)
    gains = np.square(sums[..., 1:]).sum(axis=2) * sizes / np.maximum(above * below, 1) - by_chance
    return np.asarray((gains * (above * below > 0)).sum(axis=1))
