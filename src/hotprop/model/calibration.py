"""What held-out rows taught about the networks' confidence."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hotprop.errors import require
from hotprop.formulas import Floats, Value


@dataclass(frozen=True)
class Calibration:
    """Temperature scaling. A high temperature falls back on `centre`, the best constant answer."""

    temperature: float = 1.0
    centre: tuple[float, ...] = (0.0,)
    shift: tuple[float, ...] = (0.0,)  # makes predicted totals add up, of amounts and of small classes

    def apply(self, logits: Value) -> Value:
        centre, shifted = self._centres
        return shifted + (logits - centre) / self.temperature

    def check(self, outputs: int) -> None:
        require(
            all(len(each) in (1, outputs) and np.isfinite(each).all() for each in (self.centre, self.shift))
            and 0 < self.temperature < np.inf,
            "the calibration is impossible",
        )

    @cached_property
    def _centres(self) -> tuple[Floats, Floats]:
        return np.array(self.centre), np.add(self.centre, self.shift)
