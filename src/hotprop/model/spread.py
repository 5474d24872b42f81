"""A distribution for each row of a regression: a learned spread, conformalised on held-out rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from hotprop.errors import SettingError, require
from hotprop.formulas import Floats, Value
from hotprop.formulas.scaling import LIMIT, scaled
from hotprop.model.calibration import Calibration
from hotprop.network import Network

USUAL_COVERAGE = 0.9
MAX_SCORES = 1999
SIZE_BINS = 12  # of the curve through which the networks read the prediction
NARROWEST = 0.02  # in `unit`s, so that no row's band shrinks to nothing


@dataclass(frozen=True)
class Warp:
    """Errors are measured on the scale g(y) = y ** power, on which they are most alike for all sizes of y.

    There they are counted in `unit`s. `centre` and `scale` are those of g(prediction). Each field has an
    entry for each target.
    """

    power: tuple[float, ...]
    unit: tuple[float, ...]
    centre: tuple[float, ...]
    scale: tuple[float, ...]

    def errors(self, output: Floats, y_true: Floats) -> Floats:
        return np.asarray((self._warped(y_true) - self._warped(output)) / self.unit)

    def value_at(self, output: Value, errors: Value) -> Value:
        """The y that would have those errors."""
        warped = np.maximum(self._warped(output) + errors * np.array(self.unit), self._floor)
        return warped ** (1 / np.array(self.power))

    def sizes(self, output: Value) -> list[Value]:
        """The predictions as a network's plain inputs, and as positions on a curve."""
        plain = scaled(self._warped(output), np.array(self.centre), np.array(self.scale))
        return [plain.astype(np.float32), ((plain + LIMIT) * (SIZE_BINS / (2 * LIMIT))).astype(np.float32)]

    def _warped(self, y: Value) -> Value:
        return np.maximum(y, self._floor) ** np.array(self.power)

    @cached_property
    def _floor(self) -> Floats:
        return np.where(np.array(self.power) < 1, 0, -np.inf)


@dataclass(frozen=True)
class Spread:
    """A row's error is taken to be middle + half_width × t, where t is spread as the `scores` are.

    The networks give each row's band, from a low quantile of its error to a high one. They read the encoded
    row's first `columns` inputs, and the prediction. With none, every row has the band −1 to 1.
    """

    warp: Warp
    scores: tuple[tuple[float, ...], ...]  # held-out values of t, ascending, with a column for each target
    is_symmetric: bool  # the scores are then sizes, with no sign
    columns: int = 0
    calibration: Calibration = field(default_factory=Calibration)
    networks: tuple[Network, ...] = ()

    @property
    def weights(self) -> Floats:
        return np.full(len(self.networks), 1 / len(self.networks))

    def network_inputs(self, dense: Value, output: Value) -> Value:
        return np.hstack([*([dense[:, 0 : self.columns]] if self.columns else []), *self.warp.sizes(output)])

    def band(self, mean_logits: Value) -> tuple[Value, Value]:
        return band(self.calibration.apply(mean_logits), len(self.warp.power))

    def quantiles(
        self, output: Value, middle: Value, half_width: Value, levels: Sequence[float]
    ) -> list[Value]:
        return [self.warp.value_at(output, middle + half_width * self._score(level)) for level in levels]

    def vouches_for(self, level: float) -> bool:
        return 0 <= self._rank(level) <= len(self.scores) and (self.is_symmetric or self._rank(level) > 0)

    def check(self, targets: int, dense: int) -> None:
        warp = np.array([self.warp.power, self.warp.unit, self.warp.scale, self.warp.centre])
        require(warp.shape == (4, targets) and np.isfinite(warp).all(), "the spread has other targets")
        require((warp[:3] > 0).all() and 0.01 <= min(warp[0]) <= max(warp[0]) <= 1, "the spread has no scale")
        scores = np.array(self.scores)
        require(scores.shape[1:] == (targets,) and np.isfinite(scores).all(), "the scores are impossible")
        require((np.diff(scores, axis=0) >= 0).all(), "the spread's scores are out of order")
        require(not self.is_symmetric or (scores >= 0).all(), "the sizes of errors are negative")
        require(0 <= self.columns <= dense, "the spread reads other inputs")
        self.calibration.check(2 * targets)
        for network in self.networks:
            layers = network.architecture
            require(
                (layers.inputs, layers.outputs) == (self.columns + 2 * targets, 2 * targets),
                "a network doesn't match the spread",
            )

    def _rank(self, level: float) -> int:
        """Counted from 1, and rounded outwards, as conformal prediction does."""
        places = len(self.scores) + 1
        if self.is_symmetric:
            return math.ceil(places * abs(2 * level - 1) - 1e-9)
        return math.ceil(places * level - 1e-9) if level >= 0.5 else math.floor(places * level + 1e-9)

    def _score(self, level: float) -> Floats:
        if not self.vouches_for(level):
            count = len(self.scores)
            tail = 1 / (count + 1) / (1 + self.is_symmetric)
            raise SettingError(
                f"{count} held-out errors vouch for a coverage of at most {1 - 2 * tail:.4f}, and for "
                f"quantiles from {tail:.4g} to {1 - tail:.4g}."
            )
        score = np.array(self.scores[max(self._rank(level), 1) - 1])
        return score * np.sign(level - 0.5) if self.is_symmetric else score


def band(logits: Value, targets: int) -> tuple[Value, Value]:
    """The middles and half-widths. The logits are high quantiles of the errors, then of their negatives."""
    above, below = logits[:, 0:targets], logits[:, targets : 2 * targets]
    return (above - below) / 2, np.maximum((above + below) / 2, NARROWEST)


def check_levels(levels: Any) -> list[float]:
    try:
        array = np.atleast_1d(np.asarray(levels, np.float64))
    except (TypeError, ValueError):
        array = np.zeros(0)
    if array.ndim != 1 or not array.size or not ((array > 0) & (array < 1)).all():
        raise SettingError(f"`quantiles` are shares between 0 and 1, such as [0.1, 0.9]; got {levels!r}.")
    return list(array.tolist())


def levels_of(coverage: float) -> list[float]:
    """The quantiles at the ends of a central interval."""
    if not 0 < coverage < 1:
        raise SettingError(f"coverage is a share between 0 and 1, such as 0.9; got {coverage!r}.")
    return [(1 - coverage) / 2, (1 + coverage) / 2]
