"""Shifting logits so that predicted totals match the held-out rows', where the gap is clearly not chance."""

import numpy as np

from hotprop.ensemble.calibration import Scorer
from hotprop.formulas import Floats
from hotprop.formulas.activations import sigmoid
from hotprop.formulas.tasks import Regression, softplus

MAX_SMALL_ROWS = 100  # a larger class sets the temperature, and is well served by it
MAX_SHIFT = 8.0
SHIFT_VARIANCE = 25.0  # that is expected before any row is seen
BY_CHANCE = 2.0  # a gain in log likelihood
HALVINGS = 12


def shifts(scorer: Scorer, logits: Floats) -> tuple[Floats, Floats]:
    """A shift for each output, and the logits with each block shifted as the other blocks would have it."""
    task = scorer.task
    y = task.target_rows(scorer.targets, logits.shape[1])
    weights = np.ones(len(y)) if scorer.weights is None else scorer.weights / scorer.weights.mean()
    found = np.zeros(logits.shape[1])
    if isinstance(task, Regression):
        if task.formula.link != "log" or not task.formula.estimates_mean:
            return found, logits
        outputs, scores, solve = np.arange(len(found)), logits, _of_means
    else:
        counts = y.sum(axis=0)
        outputs = np.flatnonzero(np.minimum(counts, len(y) - counts) <= MAX_SMALL_ROWS)
        chances = task.output(logits)[:, outputs].clip(1e-15, 1 - 1e-15)
        scores, solve = np.log(chances / (1 - chances)), _of_small_classes
    y = y[:, outputs]
    found[outputs] = solve(scores, y, weights)
    moved = np.flatnonzero(found[outputs])
    shifted = logits.copy()
    for block in np.unique(scorer.blocks) if len(moved) else ():
        is_own = scorer.blocks == block
        own = solve(scores[:, moved], y[:, moved], weights * ~is_own)
        shifted[np.ix_(is_own, outputs[moved])] += own
    return found, shifted


def _of_means(scores: Floats, y: Floats, weights: Floats) -> Floats:
    """Under a log link, a mean of logits is a geometric mean, which is too low."""
    y, predicted = (each * weights[:, np.newaxis] for each in (y, np.exp(scores.clip(max=200))))
    total = np.maximum(predicted.sum(axis=0), 1e-30)
    ratio = y.sum(axis=0) / total
    variance = np.square(y - ratio * predicted).sum(axis=0) / np.maximum(y.sum(axis=0), 1e-30) ** 2
    gap = np.log(ratio.clip(0.1, 10)) * (ratio > 0)
    return np.asarray(gap * np.maximum(1 - variance / np.maximum(gap**2, 1e-30), 0))


def _of_small_classes(scores: Floats, y: Floats, weights: Floats) -> Floats:
    """From log odds. A few rows pull too weakly on the networks and on the temperature."""
    low, high = np.full((2, scores.shape[1]), [[-MAX_SHIFT], [MAX_SHIFT]])
    total = weights @ y
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        is_too_high = weights @ sigmoid(scores + middle) - total + middle / SHIFT_VARIANCE > 0
        low, high = np.where(is_too_high, low, middle), np.where(is_too_high, middle, high)
    gain = weights @ (softplus(scores) - softplus(scores + high)) + total * high
    return np.asarray(np.where(gain > BY_CHANCE, high, 0))
