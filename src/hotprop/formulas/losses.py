"""Regression's losses, each beside its derivative.

`z` is the last layer's output. With the log link, the prediction is μ = eᶻ, which is always positive.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from functools import cache, partial
from typing import Any, Literal

import numpy as np

from hotprop.errors import SettingError
from hotprop.formulas import Array, Floats, Value

Formula = Callable[[Value, Value], Value]
Link = Literal["identity", "log"]

TINY = 1e-30  # stands in for 0 under a logarithm, where the result is then multiplied by 0
HALVINGS = 50


@dataclass(frozen=True)
class Loss:
    """A loss `function(z, y)` and its derivative in z, `slope(z, y)`, written with NumPy's operations.

    >>> log_cosh = Loss(lambda z, y: np.logaddexp(z - y, y - z), lambda z, y: np.tanh(z - y))

    With `link="log"`, the prediction is eᶻ instead of z.
    """

    function: Formula
    slope: Formula
    link: Link = "identity"
    _: KW_ONLY
    name: str = "custom"
    score: str = ""  # its name among a model's scores, where those don't show it already
    estimates_mean: bool = False
    takes_zero: bool = True

    def __post_init__(self) -> None:
        if self.link not in ("identity", "log"):
            raise SettingError(f'A loss\'s link is "identity" or "log", not {self.link!r}.')

    def prediction(self, z: Value) -> Value:
        return np.exp(z) if self.link == "log" else z

    def logits(self, prediction: Floats) -> Floats:
        return np.log(np.maximum(prediction, TINY)) if self.link == "log" else prediction

    @property
    def domain(self) -> str:
        return "finite" if self.link == "identity" else "0 or more" if self.takes_zero else "above 0"

    def refuses(self, y: Array) -> Array:
        """Which targets it is not defined for."""
        if self.link == "identity":
            return np.zeros(y.shape, bool)
        return y < 0 if self.takes_zero else y <= 0

    def scaling(self, mean: Floats, spread: Floats) -> tuple[Floats, Floats]:
        """A centre and a scale that bring a target near 1 in size. The log link keeps 0 in place."""
        return (0 * mean, np.where(mean > 0, mean, spread)) if self.link == "log" else (mean, spread)

    def best_constant(self, y: Floats, weights: Floats | None) -> Floats:
        """For each column of y, the prediction at which the mean slope changes its sign."""
        if self.estimates_mean:
            return np.asarray(np.average(y, axis=0, weights=weights))
        low, high = self.logits(y.min(axis=0)), self.logits(y.max(axis=0))
        for _ in range(HALVINGS):
            middle = (low + high) / 2
            is_above = np.average(self.slope(middle + 0 * y, y), axis=0, weights=weights) > 0
            low, high = np.where(is_above, low, middle), np.where(is_above, middle, high)
        return np.asarray(self.prediction(high))

    def __reduce_ex__(self, protocol: Any) -> Any:
        with suppress(SettingError):
            if find_loss(self.name) is self:
                return find_loss, (self.name,)
        return super().__reduce_ex__(protocol)


def mean_and_spread(y: Floats) -> tuple[Floats, Floats]:
    """Each column's mean, and its standard deviation, which is never 0."""
    size = np.maximum(abs(y).max(axis=0), 1e-290)  # so that squares can't overflow
    spread = (y / size).std(axis=0)
    return (y / size).mean(axis=0) * size, np.where(spread > 0, spread, np.finfo(float).eps) * size


def squared_error(z: Value, y: Value) -> Value:
    return (z - y) ** 2


def squared_error_slope(z: Value, y: Value) -> Value:
    return 2 * (z - y)


def absolute_error(z: Value, y: Value) -> Value:
    return abs(z - y)


def absolute_error_slope(z: Value, y: Value) -> Value:
    return np.sign(z - y)


def poisson(z: Value, y: Value) -> Value:
    """The deviance 2 (y log(y/μ) − y + μ), for a variance that grows as μ does."""
    return 2 * (y * (np.log(np.maximum(y, TINY)) - z) - y + np.exp(z))


def poisson_slope(z: Value, y: Value) -> Value:
    return 2 * (np.exp(z) - y)


def gamma(z: Value, y: Value) -> Value:
    """The deviance 2 (log(μ/y) + y/μ − 1), for a variance that grows as μ² does."""
    return 2 * (z - np.log(np.maximum(y, TINY)) + y * np.exp(-z) - 1)


def gamma_slope(z: Value, y: Value) -> Value:
    return 2 * (1 - y * np.exp(-z))


def _tweedie(z: Value, y: Value, power: float) -> Value:
    a, b = 1 - power, 2 - power
    y_to_b = y * np.exp(a * np.log(np.maximum(y, TINY)))
    return 2 * (y_to_b / (a * b) - y * np.exp(a * z) / a + np.exp(b * z) / b)


def _tweedie_slope(z: Value, y: Value, power: float) -> Value:
    return 2 * (np.exp((2 - power) * z) - y * np.exp((1 - power) * z))


@cache
def tweedie(power: float) -> Loss:
    """For a variance that grows as μ to a `power` between Poisson's 1 and gamma's 2."""
    if not 1 < power < 2:
        raise SettingError(f"Tweedie's power lies between 1 and 2, as in 'tweedie:1.5'; got {power:g}.")
    deviance, slope = partial(_tweedie, power=power), partial(_tweedie_slope, power=power)
    return Loss(
        deviance, slope, "log", name=f"tweedie:{power}", score="tweedie_deviance", estimates_mean=True
    )


def _pinball(z: Value, y: Value, level: float) -> Value:
    return np.maximum(level * (y - z), (1 - level) * (z - y))


def _pinball_slope(z: Value, y: Value, level: float) -> Value:
    return (z > y).astype(z.dtype) - level


@cache
def pinball(level: float) -> Loss:
    """Too low a prediction costs `level` for each unit, and too high a one `1 − level`: a quantile."""
    if not 0 < level < 1:
        raise SettingError(f"A quantile's level lies between 0 and 1, as in 'pinball:0.9'; got {level:g}.")
    loss, slope = partial(_pinball, level=level), partial(_pinball_slope, level=level)
    return Loss(loss, slope, name=f"pinball:{level}", score="pinball_loss")


def _unknown(z: Value, y: Value) -> Value:
    raise SettingError(
        "This was trained with a custom loss, which is code and is not in its file. It can predict, but to "
        "train it further, give it that `loss` again."
    )


SQUARED_ERROR = Loss(squared_error, squared_error_slope, name="squared_error", estimates_mean=True)
LOSSES = {
    "squared_error": SQUARED_ERROR,
    "absolute_error": Loss(absolute_error, absolute_error_slope, name="absolute_error"),
    "poisson": Loss(
        poisson, poisson_slope, "log", name="poisson", score="poisson_deviance", estimates_mean=True
    ),
    "gamma": Loss(
        gamma, gamma_slope, "log", name="gamma", score="gamma_deviance", estimates_mean=True, takes_zero=False
    ),
    "tweedie": tweedie(1.5),
    "pinball": pinball(0.5),
}
# A file keeps only a custom loss's link, which is all that prediction needs.
FORGOTTEN = {"identity": Loss(_unknown, _unknown), "log": Loss(_unknown, _unknown, "log")}


def find_loss(loss: str | Loss) -> Loss:
    """A name may carry a number, as in "tweedie:1.3" or "pinball:0.9"."""
    if isinstance(loss, Loss):
        return loss
    name, colon, number = str(loss).partition(":")
    if name in LOSSES and not colon:
        return LOSSES[name]
    try:
        family, value = {"tweedie": tweedie, "pinball": pinball}[name], float(number)
    except KeyError, ValueError:
        raise SettingError(
            f"Unknown loss {loss!r}. Choose from {', '.join(LOSSES)}, give the last two a number, as in "
            "'pinball:0.9', or pass hotprop.Loss(function, slope)."
        ) from None
    return family(value)
