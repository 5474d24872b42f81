"""Update rules. They match `torch.optim`'s, with weight decay decoupled as in AdamW."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cache

import numpy as np

from hotprop.errors import SettingError
from hotprop.formulas import Array, Floats, Value
from hotprop.formulas.tracing import Graph, trace


@dataclass(eq=False)
class Optimizer(ABC):
    """An update rule, and its memory of the steps so far. Pass the same object again to carry on."""

    learning_rate: float
    _: KW_ONLY
    weight_decay: float = 0.0
    # Factors on the rate and on the decay, by an array's name ("biases.0") or by its kind ("biases").
    rate_factors: Mapping[str, float] = field(default_factory=dict, repr=False)
    decay_factors: Mapping[str, float] = field(default_factory=dict, repr=False)
    steps: int = field(default=0, init=False)
    # `slots` rows, each with a number for every parameter of the network.
    state: Floats | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        self.check()

    def check(self) -> None:
        _require("learning_rate", self.learning_rate, below=math.inf)
        _require("weight_decay", self.weight_decay, below=math.inf)
        for name, factor in (*self.rate_factors.items(), *self.decay_factors.items()):
            _require(f"The factor for {name!r}", factor, below=math.inf)

    @property
    @abstractmethod
    def slots(self) -> int:
        """How many numbers the rule remembers for each parameter."""

    @abstractmethod
    def coefficients(self, rate: Array, step: Array) -> Sequence[Array | float]:
        """The part of the rule that is the same for every parameter. Steps count from 1."""

    @staticmethod
    @abstractmethod
    def change(gradient: Value, state: Sequence[Value], *coefficients: Value) -> Sequence[Value]:
        """What to subtract from the parameter, then the new state."""

    @classmethod
    def update(
        cls, parameter: Value, gradient: Value, state: Sequence[Value], row: Sequence[Value]
    ) -> list[Value]:
        """The new parameter, then the new state. `row` is the decay's factor, then the coefficients."""
        shrink, *coefficients = row
        change, *state = cls.change(gradient, state, *coefficients)
        return [parameter * shrink - change, *state]

    def rows(self, rate: Array, decay: Array, step: Array) -> Array:
        """The `row` that `update` takes, along a new last axis, for many steps at once."""
        return np.stack(np.broadcast_arrays(1 - decay, *self.coefficients(rate, step)), axis=-1)

    @property
    def row_length(self) -> int:
        return 1 + len(self.coefficients(np.ones(()), np.ones(())))

    @property
    def graph(self) -> Graph:
        """(parameter, gradient, *state, *row) → (parameter, *state), for compilers."""
        return _trace_update(type(self), self.slots, self.row_length)


@dataclass(eq=False)
class SGD(Optimizer):
    """Gradient descent, θ ← θ − η g. With momentum μ, v ← μ v + g takes the place of g.

    >>> optimizer = SGD(0.1, momentum=0.9)
    """

    learning_rate: float = 0.01
    momentum: float = 0.0

    def check(self) -> None:
        super().check()
        _require("momentum", self.momentum, below=1)

    @property
    def slots(self) -> int:
        return 1 if self.momentum else 0

    def coefficients(self, rate: Array, step: Array) -> Sequence[Array | float]:
        return rate, self.momentum

    @staticmethod
    def change(gradient: Value, state: Sequence[Value], *coefficients: Value) -> Sequence[Value]:
        rate, momentum = coefficients
        if not state:
            return [rate * gradient]
        velocity = momentum * state[0] + gradient
        return rate * velocity, velocity


@dataclass(eq=False)
class Adam(Optimizer):
    """θ ← θ − η m̂ / (√v̂ + ε), where m̂ and v̂ are running means of g and g² (Kingma and Ba, 2015).

    >>> optimizer = Adam(1e-3, weight_decay=0.01)
    """

    learning_rate: float = 1e-3
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8

    def check(self) -> None:
        super().check()
        for beta in self.betas:
            _require("Each of betas", beta, below=1)
        if not self.eps >= 1e-30:  # float32 would make it 0, and a zero gradient would give 0 / 0
            raise SettingError(f"eps must be at least 1e-30, not {self.eps!r}.")

    @property
    def slots(self) -> int:
        return 2

    def coefficients(self, rate: Array, step: Array) -> Sequence[Array | float]:
        beta1, beta2 = self.betas
        # Both means start at 0. Correcting for that here spares two divisions for each parameter.
        mean_bias = 1 - _power(beta1, step)
        root_bias = np.sqrt(1 - _power(beta2, step))
        return rate * root_bias / mean_bias, self.eps * root_bias, 1 - beta1, 1 - beta2

    @staticmethod
    def change(gradient: Value, state: Sequence[Value], *coefficients: Value) -> Sequence[Value]:
        rate, eps, mean_pace, square_pace = coefficients
        mean, square = state
        mean = mean + mean_pace * (gradient - mean)
        square = square + square_pace * (gradient * gradient - square)
        return rate * (mean / (np.sqrt(square) + eps)), mean, square


@dataclass(eq=False)
class GradientSum(Optimizer):
    """Leaves the parameters alone and adds up rate × gradient in its state: how gradients are read out."""

    learning_rate: float = 1.0

    @property
    def slots(self) -> int:
        return 1

    def coefficients(self, rate: Array, step: Array) -> Sequence[Array | float]:
        return [rate]

    @staticmethod
    def change(gradient: Value, state: Sequence[Value], *coefficients: Value) -> Sequence[Value]:
        return 0, state[0] + coefficients[0] * gradient


OPTIMIZERS: dict[str, type[SGD | Adam]] = {"adam": Adam, "sgd": SGD}


def _power(beta: float, step: Array) -> Array:
    """βᵗ, held above 1e-30, since powers that underflow are slow to compute."""
    return np.asarray(np.exp(np.maximum(step * math.log(max(beta, 1e-30)), math.log(1e-30))))


@cache
def _trace_update(rule: type[Optimizer], slots: int, row_length: int) -> Graph:
    return trace(
        lambda parameter, gradient, *rest: rule.update(parameter, gradient, rest[:slots], rest[slots:]),
        inputs=2 + slots + row_length,
    )


def _require(name: str, value: float, below: float) -> None:
    if not 0 <= value < below:
        bound = "finite" if below == math.inf else f"below {below}"
        raise SettingError(f"{name} must be at least 0 and {bound}, not {value!r}.")
