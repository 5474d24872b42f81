"""Choosing the snapshot and the temperature on held-out rows, without flattering the score."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from hotprop.formulas import Array, Floats
from hotprop.formulas.tasks import Task

# Candidates for 1 / temperature. The loss is convex in it. They crowd about 1, where it may have a kink.
INVERSE_TEMPERATURES = np.array([0.001, 0.25, 0.5, 0.7, 0.85, 0.97, 1.0, 1.03, 1.2, 1.5, 2.0, 3.0, 4.5, 7.0])
CACHED_LOGITS = 1 << 14
HUGE_LOSS = 1e30


@dataclass
class Scorer:
    """Scores logits for held-out rows, block by block, so that some blocks can choose and others check."""

    task: Task
    targets: Array
    weights: Floats | None
    blocks: Array
    centre: Floats

    def losses(self, candidates: Iterable[Floats], doubt: float = 0.0) -> Floats:
        """Each block's total loss, with a column for each candidate's logits."""
        outputs = len(self.centre)
        y = self.task.smooth(self._y, doubt, outputs)
        totals = []
        waiting = iter(candidates)
        # As many at once as fit in the cache, with the rows innermost, since outputs are often few.
        while several := list(islice(waiting, max(CACHED_LOGITS // self._y.size, 1))):
            logits = np.array([each.T for each in several], np.float32).transpose(0, 2, 1)
            with np.errstate(over="ignore", invalid="ignore"):  # a log link may overflow when it is sharpened
                found = np.fmin(self.task.losses_of_several(logits, y), HUGE_LOSS)
            for losses in found:
                totals.append(
                    np.bincount(self.blocks, losses if self.weights is None else losses * self.weights)
                )
        return np.array(totals, np.float64).T

    def gradient(self, logits: Floats) -> Floats:
        """Of each row's weighted loss."""
        with np.errstate(over="ignore", invalid="ignore"):
            slopes = np.nan_to_num(self.task.gradient(logits, self._y, len(self.centre))).clip(-1e9, 1e9)
        return np.asarray(slopes if self.weights is None else slopes * self.weights[:, np.newaxis])

    def curves(self, logits: Floats) -> Floats:
        """Each block's loss at each inverse temperature.

        As in Platt's method, n rows with no mistake vouch for an error of 1/n, and no less.
        """
        offsets = np.asfortranarray(logits - self.centre)
        scaled = (self.centre + offsets * inverse_temperature for inverse_temperature in INVERSE_TEMPERATURES)
        return self.losses(scaled, doubt=1 / (len(logits) + 2))

    @cached_property
    def _y(self) -> Floats:
        return np.asfortranarray(self.task.target_rows(self.targets, len(self.centre)), np.float32)


def best_inverse_temperature(curve: Floats) -> float:
    """The bottom of the parabola through the lowest point and its neighbours."""
    lowest = int(curve.argmin())
    if lowest in (0, len(curve) - 1):
        return float(INVERSE_TEMPERATURES[lowest])
    x, y = INVERSE_TEMPERATURES[lowest - 1 : lowest + 2], curve[lowest - 1 : lowest + 2]
    slopes = np.diff(y) / np.diff(x)
    middles = (x[:-1] + x[1:]) / 2
    return float(np.interp(0, slopes, middles))


def for_ensemble(alone: float, averaged: float, count: float, members: int) -> float:
    """From a quantity for one member, and for the mean of `count`, to that for the mean of all.

    Members' own noise shrinks as 1/n, and so, nearly, do its effects.
    """
    if count <= 1:
        return averaged
    return averaged + (averaged - alone) * (1 / count - 1 / members) / (1 - 1 / count)
