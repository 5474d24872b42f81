"""What the training loop and the network ask of an engine. Every argument has been checked by then."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

from hotprop.formulas import Array, Floats
from hotprop.formulas.architecture import Parameters, Trace
from hotprop.formulas.distortion import Distortion
from hotprop.formulas.optimizers import Optimizer

type Inputs = Any  # a two-dimensional NumPy array or a SciPy CSR matrix, with a row an example


class Examples(NamedTuple):
    inputs: Inputs
    targets: Array  # from `Task.targets`
    weights: Floats | None  # with a mean of 1

    def of(self, rows: Array) -> Examples:
        return Examples(
            self.inputs[rows], self.targets[rows], None if self.weights is None else self.weights[rows]
        )


@dataclass(frozen=True)
class StepConfig:
    """What stays the same from step to step."""

    optimizer: Optimizer
    batch_size: int
    has_dropout: bool = False
    label_smoothing: float = 0.0
    distortion: Distortion | None = None
    precision: str = "float32"
    threads: int | None = None


class Steps(NamedTuple):
    """What changes from step to step. Each array but `order` has an entry a step."""

    order: Array  # the examples, batch after batch; the last batch may be short
    keys: Array  # uint32: where the step's random numbers start
    dropout: Floats
    distortion: Floats  # strength, from 0 to 1
    updates: Floats  # (steps, parameter arrays, `Optimizer.row_length`)


class NotFiniteError(ArithmeticError):
    """An input or a result was NaN or infinite. The caller finds out where, and tells the user."""


class Trainer(Protocol):
    """Trains its own copy of the parameters and of the optimiser's state."""

    steps_taken: int
    speed: int  # in CPU cores, which decides how many steps it gets at once

    def run(self, examples: Examples, steps: Steps) -> Floats:
        """Take the steps, and return the weighted loss of each example in `steps.order`."""

    def logits(self, X: Inputs) -> Floats: ...

    def export(self, parameters: Floats, state: Floats | None = None) -> None:
        """Write the current parameters, and the state if asked, into flat arrays."""


class EpochResults(NamedTuple):
    losses: Floats  # (epochs, examples)
    logits: Floats | None  # (epochs, validation rows, outputs); NaN for an epoch in which any was not finite
    parameters: dict[int, Floats]  # at the ends of the epochs that were asked for


@runtime_checkable
class EpochTrainer(Protocol):
    """A trainer that can take many short epochs in one call, where Python's part would rival the work."""

    def run_epochs(
        self, examples: Examples, steps: Steps, validation: Inputs | None, kept: list[int]
    ) -> EpochResults:
        """As `run`, `logits` and `export` for each epoch. `steps.order` has a row for each."""


class Predictor(Protocol):
    """Reads the parameters it was made with, as they are at each call."""

    def logits(self, X: Inputs, threads: int | None) -> Floats: ...

    def output(self, X: Inputs, threads: int | None) -> Floats: ...

    def trace(self, X: Inputs) -> Trace: ...


class Trainers(Protocol):
    def Trainer(self, parameters: Parameters, state: Floats, config: StepConfig, /) -> Trainer: ...


class Engine(Trainers, Protocol):
    def Predictor(self, parameters: Parameters, /) -> Predictor: ...
