"""Training one member of an ensemble, on data in memory, on shards from disk, or on one batch of many."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from hotprop.engines.contract import Examples, Trainers
from hotprop.ensemble.folds import NO_ROWS
from hotprop.ensemble.member_inputs import Preparation
from hotprop.ensemble.recipe import Recipe
from hotprop.errors import DivergenceError
from hotprop.formulas import Array
from hotprop.formulas.optimizers import Optimizer
from hotprop.network import Network
from hotprop.training import History
from hotprop.training.checkpoint import Store
from hotprop.training.loop import Stopping, TrainingLoop
from hotprop.training.progress import Reporter
from hotprop.training.resuming import ResumableLoop
from hotprop.training.snapshots import Pace, Snapshot, Validation

SNAPSHOTS = 16


@dataclass
class Job:
    """One member's work. It is plain data, so that it can be sent to another machine."""

    recipe: Recipe
    network: Network  # to start from
    seed: int
    rows: Array  # to train on
    validation: Examples | None = None
    validation_rows: Array = field(default_factory=lambda: NO_ROWS)
    future_rows: Array = field(default_factory=lambda: NO_ROWS)  # on which the whole ensemble will be scored
    seconds: float | None = None
    snapshots: int = SNAPSHOTS
    optimizer: Optimizer | None = None  # with its memory of earlier batches
    preparation: Preparation | None = None

    def finished(self, network: Network) -> Network:
        return self.preparation.finished(network) if self.preparation else network


class Visit(Protocol):
    """A stay on one chunk. Data in memory gets one, for all the epochs; a shard gets one in each epoch."""

    @property
    def number(self) -> int: ...

    @property
    def chunks(self) -> int:
        """How many make up the data."""

    @property
    def groups(self) -> Array | None:
        """A key for each row."""

    def examples_for(self, job: Job) -> tuple[Array, Examples]:
        """The rows to train on, and the chunk with its weights as that member uses them."""


@dataclass
class Member:
    """Everything that changes as a member trains, which is what a checkpoint keeps between visits."""

    network: Network
    optimizer: Optimizer
    history: History = field(default_factory=History)
    snapshots: list[Snapshot] = field(default_factory=list)  # the ensemble picks one place in it for all
    visits: int = 0
    seconds: float = 0.0
    monitor: dict[str, Any] = field(default_factory=dict)  # what the divergence monitor has seen
    error: DivergenceError | None = None  # which ends it, but need not end a race

    @classmethod
    def starting(cls, job: Job) -> Member:
        return cls(job.network.copy(), job.optimizer or job.recipe.new_optimizer())

    @property
    def is_finished(self) -> bool:
        return bool(self.history.stop_reason or self.error)

    def at(self, snapshot: int) -> Network:
        chosen = self.snapshots[min(snapshot, len(self.snapshots) - 1)]
        history = self.history
        self.network.parameters.flat[:] = chosen.parameters
        history.restored_best = bool(history.validation_loss)
        history.best_epoch = chosen.epoch if history.restored_best else None
        return self.network.frozen()


class StoppedError(Exception):
    """Another member failed, or the user pressed Ctrl-C."""


def train_member(
    job: Job,
    member: Member,
    visit: Visit,
    cores: int = 1,
    report: Reporter = lambda done, note: None,
    engine: str | Trainers = "auto",
    store: Store | None = None,
) -> Member:
    """Take `member` through one visit. If `report` raises StoppedError, it keeps its snapshots so far."""
    recipe = job.recipe
    epochs, visits = (recipe.epochs, 1) if visit.chunks == 1 else (1, recipe.epochs * visit.chunks)
    first_epoch, earlier_chunks = divmod(visit.number, visit.chunks)
    spent = store.saved.get("seconds", 0.0) if store else 0.0
    pace = Pace(visit.number, visits, job.seconds, time.monotonic() - member.seconds - spent)
    rows, examples = visit.examples_for(job)
    if not len(rows):  # every row of a tiny shard may be held out
        member.visits += 1
        return member

    if job.preparation:
        examples = examples._replace(inputs=job.preparation.training_inputs(examples.inputs, visit.groups))
    points = np.arange(len(member.snapshots) + 1, job.snapshots + 1) / job.snapshots
    validation = Validation(job.validation, tuple(points), pace, earlier_chunks + 1 == visit.chunks)
    config, scheduler = recipe.steps(member.network, member.optimizer, rows, epochs, job.seed, pace, cores)
    stopping = Stopping(deadline=pace.started + (job.seconds or math.inf))
    parts = member.network, examples, validation, config, scheduler, stopping, engine
    loop = ResumableLoop(*parts, store) if store else TrainingLoop(*parts)
    loop.earlier_epochs = first_epoch
    if member.monitor and not (store and store.saved):
        loop.monitor.restore(member.monitor)

    with suppress(StoppedError):
        try:
            loop.run(lambda done, epoch, loss: report(float(pace(done)), f"epoch {epoch}, loss {loss:.4g}"))
        except DivergenceError as error:
            member.error = error.with_traceback(None)
            return member
        finally:
            _record(member, loop, first_epoch, earlier_chunks)
        member.visits, member.seconds = visit.number + 1, time.monotonic() - pace.started
        if member.visits == visits or len(member.snapshots) == job.snapshots:
            is_complete = member.visits == visits and loop.history.stop_reason == "epochs"
            member.history.stop_reason = "epochs" if is_complete else "time_limit"
            member.history.rate_verdict = loop.monitor.rate_verdict(member.history.train_loss)
    return member


def _record(member: Member, loop: TrainingLoop, first_epoch: int, earlier_chunks: int) -> None:
    """Add a visit's passes to the history, in which an epoch is a pass over every chunk."""
    history, passes = member.history, loop.history
    member.snapshots += loop.snapshots
    member.monitor = loop.monitor.state()
    if history.epochs == first_epoch:
        history.train_loss += passes.train_loss
        history.learning_rate += passes.learning_rate
    elif passes.epochs:
        history.train_loss[-1] += (passes.train_loss[0] - history.train_loss[-1]) / (earlier_chunks + 1)
        history.learning_rate[-1] = max(history.learning_rate[-1], passes.learning_rate[0])
    if passes.validation_loss:
        history.validation_loss[first_epoch:] = passes.validation_loss
        history.validation_accuracy[first_epoch:] = passes.validation_accuracy
