"""A distribution for each row of a regression: a learned spread, calibrated on held-out rows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np

from hotprop.errors import SettingError, require
from hotprop.formulas import Floats, Value
from hotprop.formulas.scaling import LIMIT, scaled
from hotprop.model.calibration import Calibration
from hotprop.model.committee import Committee
from hotprop.network import Network

USUAL_COVERAGE = 0.9
MAX_SCORES = 1999
SIZE_BINS = 12  # of the curve through which the networks read the prediction
LEVELS = (0.95, 0.75)  # learned for the errors and for their negatives, which gives four knots
PLACES = (-1.0, -0.4, 0.4, 1.0)  # of the knots, on the scale of the scores; about as for a normal error
NARROWEST = 0.01  # between two knots, in `unit`s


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
    """Networks give each row four knots, which are quantiles of its error. A score is an error's place among
    its row's knots. So the held-out `scores` say which place a row's quantile at any level must have.

    The networks read the encoded row's first `columns` inputs, and the prediction. With none, every row has
    its knots at `PLACES`.
    """

    warp: Warp
    scores: tuple[tuple[float, ...], ...]  # ascending, with a column for each target
    is_symmetric: bool  # the scores are then sizes, with no sign
    columns: int = 0
    calibrations: tuple[Calibration, ...] = ()  # one for each of `LEVELS`
    networks: tuple[Network, ...] = ()  # as many for each of those, in turn

    @cached_property
    def committees(self) -> list[Committee]:
        count = len(self.networks) // len(LEVELS)
        teams = [self.networks[at : at + count] for at in range(0, len(self.networks), count or 1)]
        return [Committee(team, np.full(count, 1 / count)) for team in teams]

    def knots(self, dense: Value, output: Value, logits: Callable[[Committee, Value], Value]) -> list[Value]:
        """`logits` runs a committee, on arrays or in a graph."""
        if not self.networks:
            return list(PLACES)
        inputs = self.network_inputs(dense, output)
        pairs = zip(self.calibrations, self.committees, strict=True)
        return knots_of(
            [each.apply(logits(committee, inputs)) for each, committee in pairs], len(self.warp.power)
        )

    def network_inputs(self, dense: Value, output: Value) -> Value:
        return np.hstack([*([dense[:, 0 : self.columns]] if self.columns else []), *self.warp.sizes(output)])

    def scores_of(self, output: Floats, y_true: Floats, knots: list[Value]) -> Floats:
        return np.asarray(_through(self.warp.errors(output, y_true), knots, PLACES))

    def quantiles(self, output: Value, knots: list[Value], levels: Sequence[float]) -> list[Value]:
        return [self.warp.value_at(output, _through(self._score(level), PLACES, knots)) for level in levels]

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
        require(
            len(self.calibrations) == len(LEVELS) * bool(self.networks)
            and not len(self.networks) % len(LEVELS),
            "the spread lacks a network",
        )
        for calibration in self.calibrations:
            calibration.check(2 * targets)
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


def knots_of(logits: list[Value], targets: int) -> list[Value]:
    """For each of `LEVELS`, the logits are quantiles of the errors, and then of their negatives."""
    (highest, lowest), (high, low) = ((z[:, 0:targets], -z[:, targets : 2 * targets]) for z in logits)
    middle, half = (high + low) / 2, np.maximum(high - low, NARROWEST) / 2
    low, high = middle - half, middle + half
    return [np.minimum(lowest, low - NARROWEST), low, high, np.maximum(highest, high + NARROWEST)]


def _through(x: Value, xs: Sequence[Value], ys: Sequence[Value]) -> Value:
    """The broken line through those points. Beyond them, it has the slope from the first to the last."""
    beyond = np.minimum(x - xs[0], 0) + np.maximum(x - xs[-1], 0)
    y = ys[0] + beyond * ((ys[-1] - ys[0]) / (xs[-1] - xs[0]))
    for (left, right), (bottom, top) in zip(pairwise(xs), pairwise(ys), strict=True):
        y = y + (top - bottom) * np.minimum(np.maximum((x - left) / (right - left), 0), 1)
    return y


def check_levels(levels: Any) -> list[float]:
    try:
        array = np.atleast_1d(np.asarray(levels, np.float64))
    except TypeError, ValueError:
        array = np.zeros(0)
    if array.ndim != 1 or not array.size or not ((array > 0) & (array < 1)).all():
        raise SettingError(f"`quantiles` are shares between 0 and 1, such as [0.1, 0.9]; got {levels!r}.")
    return list(array.tolist())


def levels_of(coverage: float) -> list[float]:
    """The quantiles at the ends of a central interval."""
    if not (isinstance(coverage, Real) and 0 < float(coverage) < 1):
        raise SettingError(f"coverage is a share between 0 and 1, such as 0.9; got {coverage!r}.")
    return [(1 - coverage) / 2, (1 + coverage) / 2]
