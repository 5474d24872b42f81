"""Which examples each step sees, and with what rate, dropout and random numbers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from hotprop.engines.contract import Steps
from hotprop.errors import SettingError
from hotprop.formulas import Array
from hotprop.formulas.architecture import Architecture
from hotprop.formulas.noise import scramble
from hotprop.formulas.optimizers import Optimizer

Curve = Callable[[Array], Array]

# An engine gets up to about 100 ms of steps at once. Between calls, Python sees Ctrl-C and shows progress.
PRODUCTS_AT_ONCE = 4 * 10**9
MAX_STEPS_AT_ONCE = 8192
MAX_CELLS_AT_ONCE = 2**18  # losses and logits, of several epochs
STEP_COST_IN_ROWS = 16
SHUFFLING = 3  # a stream of its own, apart from those that start a network
EPOCHS_AHEAD = 16  # short epochs are planned together, for a few milliseconds ahead


@dataclass
class Scheduler:
    """Random numbers depend only on the seed and the optimiser's step count, so a run can be continued."""

    architecture: Architecture
    optimizer: Optimizer
    rows: Array
    batch_size: int
    epochs: int
    shuffle: bool
    seed: int
    dropout: float
    schedule: Curve | None
    fade: Curve | None
    speed: int = field(default=1, init=False)  # the trainer's
    taken: int = field(default=0, init=False)
    skipped: int = field(default=0, init=False)  # earlier steps that only a checkpoint knows of
    rate: float = field(default=0.0, init=False)  # the highest in the latest epoch
    _planned: list[Array] = field(default_factory=list, init=False)
    _planned_for: str = field(default="", init=False)

    @property
    def steps_an_epoch(self) -> int:
        return -(-len(self.rows) // self.batch_size)

    @property
    def progress(self) -> float:
        return self.taken / (self.epochs * self.steps_an_epoch)

    @property
    def is_mid_epoch(self) -> bool:
        return self.taken % self.steps_an_epoch > 0

    def epoch(self) -> Iterator[Steps]:
        """The steps up to the end of the current epoch."""
        order = self.rows
        done = self.taken % self.steps_an_epoch
        if self.shuffle:
            order = self._shuffled(self.taken - done, 1)[0]
        self.rate = self.rate if done else 0.0
        at_once = self.batch_size * self._steps_at_once
        for start in range(done * self.batch_size, len(order), at_once):
            yield self._steps(order[start : start + at_once])

    def short_epochs(self, scored_rows: int) -> int:
        """How many whole epochs may be taken at once, if that many rows are scored after each."""
        steps = self.steps_an_epoch + scored_rows // self.batch_size
        cells = len(self.rows) + scored_rows * self.architecture.outputs
        left = self.epochs - self.taken // self.steps_an_epoch
        return min(left, self._steps_at_once // steps, MAX_CELLS_AT_ONCE // cells)

    def several_epochs(self, count: int) -> tuple[Steps, Array]:
        """Their steps, with a row of `order` for each epoch, and each one's highest rate."""
        order = self._shuffled(self.taken, count) if self.shuffle else np.tile(self.rows, (count, 1))
        rate, *columns = self._plan(count * self.steps_an_epoch)
        self.taken, self._planned_for = self.taken + len(rate), ""
        return Steps(order, *columns), rate.reshape(count, -1).max(axis=1)

    def _shuffled(self, first_step: int, epochs: int) -> Array:
        """Sorts by random high bits, since NumPy's vectorised sort is far faster than its shuffle."""
        rows, low_bits = self.rows, 2 ** int(self.rows.max()).bit_length() - 1
        random = np.random.PCG64([self.seed, SHUFFLING])
        random.advance(int(self.optimizer.steps + self.skipped + first_step) * int(self.batch_size))
        draws = random.random_raw((epochs, self.steps_an_epoch * self.batch_size))
        keys = np.ascontiguousarray(draws[:, : len(rows)]).view(np.int64)
        keys &= ~low_bits
        keys |= rows
        keys.sort()
        keys &= low_bits
        return keys

    def _steps(self, order: Array) -> Steps:
        count = -(-len(order) // self.batch_size)
        settings = repr(self.optimizer)
        # A callback may change the optimiser's settings.
        if settings != self._planned_for or count > len(self._planned[0]):
            ahead = min(EPOCHS_AHEAD * self.steps_an_epoch, self._steps_at_once // EPOCHS_AHEAD)
            self._planned = self._plan(max(count, min(ahead, self.epochs * self.steps_an_epoch - self.taken)))
            self._planned_for = settings
        rate, *columns = (column[:count] for column in self._planned)
        self._planned = [column[count:] for column in self._planned]
        self.taken, self.rate = self.taken + count, max(self.rate, float(rate.max()))
        return Steps(order, *columns)

    def _plan(self, count: int) -> list[Array]:
        """For the next steps: the rate, then the fields of `Steps` that have an entry a step."""
        optimizer = self.optimizer
        here = np.arange(self.taken, self.taken + count)
        number = optimizer.steps + self.skipped + here + 1
        # Progress is taken in mid-step, so that no step is wasted at rate 0.
        progress = (here + 0.5) / (self.epochs * self.steps_an_epoch)
        rate = optimizer.learning_rate * _follow(self.schedule, progress, "schedule", np.inf)
        strength = _follow(self.fade, progress, "fade", 1)
        rates = np.outer(rate, self._factors[0])
        decays = np.outer(rate * strength * optimizer.weight_decay, self._factors[1])
        keys = scramble(number.astype(np.uint32) + self._first_key)
        updates = optimizer.rows(rates, decays, number[:, np.newaxis])
        return [rate, keys, self.dropout * strength, strength, updates]

    @cached_property
    def _steps_at_once(self) -> int:
        cost = self.architecture.products * (self.batch_size + STEP_COST_IN_ROWS)
        return min(max(self.speed * PRODUCTS_AT_ONCE // cost, 1), MAX_STEPS_AT_ONCE)

    @cached_property
    def _first_key(self) -> Array:
        return np.random.SeedSequence(self.seed).generate_state(1)

    @cached_property
    def _factors(self) -> list[list[float]]:
        kinds = {name: name.partition(".")[0] for name in self.architecture.shapes}
        named = {*self.optimizer.rate_factors, *self.optimizer.decay_factors}
        if unknown := named.difference(kinds, kinds.values()):
            raise SettingError(
                f"No parameter array is called {min(unknown)!r}. There are: {', '.join(kinds)}."
            )
        return [
            [factors.get(name, factors.get(kind, 1.0)) for name, kind in kinds.items()]
            for factors in (self.optimizer.rate_factors, self.optimizer.decay_factors)
        ]


def _follow(curve: Curve | None, progress: Array, name: str, most: float) -> Array:
    if curve is None:
        return np.ones_like(progress)
    factors = np.broadcast_to(np.asarray(curve(progress), np.float64), progress.shape)
    if not (factors.min() >= 0 and factors.max() <= most):
        raise SettingError(
            f"{name} must give factors from 0 to {most}, but gave {factors.min():g} to {factors.max():g}."
        )
    return factors
