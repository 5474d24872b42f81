"""When a run keeps a copy of its weights, so that one of them can be chosen afterwards."""

import time
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hotprop.engines.contract import Examples
from hotprop.formulas import Array, Floats


class Snapshot(NamedTuple):
    epoch: int
    parameters: Floats
    logits: Floats | None  # of the validation rows


@dataclass(frozen=True)
class Pace:
    """From a run's own progress to that of the whole training, of which it is part `part` of `parts`.

    Under a time limit the clock drives it too, so that the rate still winds down.
    """

    part: int = 0
    parts: int = 1
    seconds: float | None = None
    started: float = 0.0  # by `time.monotonic`

    def __call__(self, progress: Array | float) -> Array:
        spent = min((time.monotonic() - self.started) / self.seconds, 1) if self.seconds else 0
        return np.asarray(np.maximum((self.part + progress) / self.parts, spent))


@dataclass(frozen=True)
class Validation:
    """What the loop scores and keeps at the ends of epochs."""

    examples: Examples | None = None
    snapshot_points: tuple[float, ...] = ()  # ascending values of `pace`
    pace: Pace = field(default_factory=Pace)
    scores_every_epoch: bool = True  # or else only for a snapshot

    def snapshots_reached(self, progress: Array | float) -> Array:
        return np.asarray(np.searchsorted(self.snapshot_points, self.pace(progress) + 1e-12))
