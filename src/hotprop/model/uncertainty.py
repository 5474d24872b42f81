"""What held-out rows taught about the networks' confidence."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from hotprop.errors import SettingError
from hotprop.formulas import Floats, Value

MAX_RESIDUALS = 1999


@dataclass(frozen=True)
class Calibration:
    """Temperature scaling. A high temperature falls back on `centre`, the best constant answer."""

    temperature: float = 1.0
    centre: tuple[float, ...] = (0.0,)

    def apply(self, logits: Value) -> Value:
        return self._centre + (logits - self._centre) / self.temperature

    @cached_property
    def _centre(self) -> Floats:
        return np.array(self.centre)


@dataclass(frozen=True)
class Residuals:
    """Sizes of held-out errors, ascending, with a column an output: the basis of conformal intervals."""

    sizes: tuple[tuple[float, ...], ...]

    @classmethod
    def of(cls, errors: Floats) -> Self:
        sizes = np.sort(abs(errors), axis=0)
        kept = min(len(sizes), MAX_RESIDUALS)
        ranks = np.ceil(np.arange(1, kept + 1) * (len(sizes) + 1) / (kept + 1)).astype(np.intp)
        return cls(tuple(map(tuple, sizes[np.minimum(ranks, len(sizes)) - 1].tolist())))

    def half_width(self, coverage: float) -> Floats:
        count = len(self.sizes)
        if not 0 < coverage < 1:
            raise SettingError(f"coverage is a share between 0 and 1, such as 0.9; got {coverage!r}.")
        rank = math.ceil((count + 1) * coverage - 1e-9)
        if rank > count:
            raise SettingError(
                f"{count} held-out errors vouch for a coverage of at most {count / (count + 1):.4f}."
            )
        return np.array(self.sizes[max(rank, 1) - 1])
