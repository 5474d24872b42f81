"""Weights for several kinds of member, from their logits for held-out rows.

The blend's logits are c + Σ wₖ (zₖ − c), where c is the best constant's. No weight is negative, and all are
pulled towards equal ones, since a few held-out rows can't tell similar kinds apart.
"""

import numpy as np

from hotprop.ensemble.calibration import Scorer
from hotprop.formulas import Array, Floats

PULL = 10.0  # 1 / the variance that is expected of a weight before any row is seen
USUAL_KINDS = 4  # with more, each weight is smaller, and so is that variance
PULL_OF_TOTAL = 0.5  # towards 1, where each kind's own calibration has put it
NUDGE = 0.05  # to a weight, to measure the loss's curvature even where it has a kink
NEWTON_STEPS = 3
SWEEPS = 30


class Blend:
    """The loss is modelled as a quadratic about its minimum, in units of log likelihood."""

    def __init__(self, scorer: Scorer, logits: list[Floats]) -> None:
        self._scorer = scorer
        self._offsets = np.array([each - scorer.centre for each in logits], np.float32)
        self._around = np.full(len(logits), 1 / len(logits))
        for _ in range(NEWTON_STEPS):
            self._measure()
            step = self.weights() - self._around
            trials = [self._around + share * step for share in (1, 0.5, 0.1)]
            best = trials[int(scorer.losses(map(self._logits, trials)).sum(axis=0).argmin())]
            if abs(best - self._around).max() < NUDGE:
                break
            self._around = best
        else:
            self._measure()

    def weights(self, kinds: list[int] | None = None, without_block: int | None = None) -> Floats:
        """The best, with those of any kinds but these at 0."""
        slopes, curvature = self._slopes.sum(axis=0), self._curvature
        if without_block is not None:
            slopes, curvature = slopes - self._slopes[without_block], curvature * (1 - 1 / len(self._slopes))
        kinds = list(range(len(slopes))) if kinds is None else kinds
        count = len(kinds)
        pull = PULL * max(count / USUAL_KINDS, 1) ** 2
        matrix = curvature[np.ix_(kinds, kinds)] + pull * (np.eye(count) - 1 / count) + PULL_OF_TOTAL
        weights = np.zeros(len(slopes))
        weights[kinds] = _not_negative(matrix, (curvature @ self._around - slopes)[kinds] + PULL_OF_TOTAL)
        return weights

    def loss(self, kinds: list[int]) -> float:
        """Of the best blend of these, less a constant."""
        step = self.weights(kinds) - self._around
        return float(self._slopes.sum(axis=0) @ step + step @ self._curvature @ step / 2)

    def honest_logits(self, kinds: list[int]) -> Floats:
        """Each block's, with the weights that the other blocks choose."""
        blocks = range(len(self._slopes))
        weights = np.array([self.weights(kinds, block if blocks[1:] else None) for block in blocks])
        return np.asarray(
            self._scorer.centre + np.einsum("nk,kno->no", weights[self._scorer.blocks], self._offsets)
        )

    def _logits(self, weights: Floats) -> Floats:
        mixed = np.einsum("k,kno->no", weights.astype(np.float32), self._offsets)
        return np.asarray(mixed + self._scorer.centre.astype(np.float32))

    def _measure(self) -> None:
        logits = self._logits(self._around)

        def slopes_at(z: Floats) -> Floats:
            """Each row's, for each weight."""
            return np.asarray(np.einsum("no,kno->kn", self._scorer.gradient(z), self._offsets), np.float64)

        slopes = slopes_at(logits)
        nudged = np.array([slopes_at(logits + NUDGE * each).sum(axis=1) for each in self._offsets])
        curvature = (nudged - slopes.sum(axis=1)) / NUDGE
        sizes, axes = np.linalg.eigh(curvature + curvature.T)
        curvature = axes * np.maximum(sizes / 2, 0) @ axes.T
        # For a true log likelihood, the slopes' variance equals the curvature. This makes it so for any loss.
        unit = np.trace(curvature) / max(np.square(slopes).sum(), 1e-30)
        self._curvature = unit * curvature
        self._slopes = unit * np.column_stack([np.bincount(self._scorer.blocks, each) for each in slopes])


def _not_negative(matrix: Floats, target: Floats) -> Array:
    """The w ≥ 0 that minimises w·Mw/2 − target·w, by Lawson and Hanson's method."""
    weights = np.zeros(len(target))
    is_free = np.zeros(len(target), bool)
    for _ in range(SWEEPS):
        pulls = np.where(is_free, 0, target - matrix @ weights)
        if pulls.max() <= 1e-9 * abs(target).max():
            break
        is_free[pulls.argmax()] = True
        while True:
            trial = np.zeros(len(target))
            trial[is_free] = np.linalg.solve(matrix[np.ix_(is_free, is_free)], target[is_free])
            if (trial >= 0).all():
                break
            reach = np.where(trial < 0, weights / np.maximum(weights - trial, 1e-300), np.inf)
            weights += reach.min() * (trial - weights)
            is_free[reach.argmin()] = False
        weights = trial
    return weights
