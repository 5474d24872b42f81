"""The training loop: epochs, validation and stopping, and what is left behind when it ends or fails."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from hotprop.checks import refuse_non_finite
from hotprop.engines import choose_engine
from hotprop.engines.contract import EpochTrainer, Examples, Inputs, NotFiniteError, StepConfig, Trainers
from hotprop.errors import DivergenceError, HotpropError, SettingError
from hotprop.formulas import Floats
from hotprop.formulas.architecture import Architecture
from hotprop.formulas.optimizers import Optimizer
from hotprop.network import Network
from hotprop.training.divergence import DivergenceMonitor
from hotprop.training.history import History
from hotprop.training.scheduler import Scheduler
from hotprop.training.snapshots import Snapshot, Validation

# Hears the share of the steps that are taken, the epoch's number from 1, and its loss so far.
Listener = Callable[[float, int, float], None]
Score = tuple[float, float | None]  # the loss, and a classifier's accuracy


@dataclass(frozen=True)
class Stopping:
    patience: int | None = None
    deadline: float = math.inf
    callback: Callable[[History], bool | None] | None = None


class TrainingLoop:
    def __init__(
        self,
        net: Network,
        examples: Examples,
        validation: Validation,
        config: StepConfig,
        scheduler: Scheduler,
        stopping: Stopping,
        engine: str | Trainers,
    ) -> None:
        self.architecture = net.architecture
        self.flat = net.parameters.flat
        self.optimizer = config.optimizer
        self.examples, self.validation = examples, validation
        self.scheduler, self.stopping = scheduler, stopping
        self.state = _state_for(self.optimizer, self.architecture)
        self.earlier_steps = self.optimizer.steps
        trainers = choose_engine(engine, self.architecture) if isinstance(engine, str) else engine
        self.trainer = trainers.Trainer(net.parameters, self.state, config)
        scheduler.speed = self.trainer.speed
        self.monitor = DivergenceMonitor(self.architecture, examples, config.batch_size)
        self.history, self.original = History(), self.flat.copy()
        self.earlier_epochs = 0  # if this run is one part of a longer training
        self.best: Floats | None = None
        self.snapshots: list[Snapshot] = []
        self.total, self.seen = 0.0, 0  # the sum and the count of this epoch's losses

    def run(self, report: Listener) -> History:
        try:
            self._train(report)
            # After an earlier chunk of the data, there is still time to recover.
            if self._has_every_snapshot and self.monitor.has_ended_badly():
                raise self._divergence()
            self._keep_result()
        except KeyboardInterrupt:
            with suppress(HotpropError):  # weights that had diverged are dropped, and Ctrl-C still gets out
                self._keep_result()
            raise
        except BaseException:
            self.flat[:] = self.original
            raise
        return self.history

    def _train(self, report: Listener) -> None:
        while not self.history.stop_reason:
            if (count := self._short_epochs()) > 1:
                self._several_epochs(count, report)
            else:
                self._epoch(report)
                self._validate()
            self.history.stop_reason = self._reason_to_stop()

    def _epoch(self, report: Listener) -> None:
        history = self.history
        for steps in self.scheduler.epoch():
            try:
                losses = self.trainer.run(self.examples, steps)
            except NotFiniteError:
                raise self._divergence() from None
            if self.monitor.has_exploded(losses):
                raise self._divergence()
            self.total, self.seen = self.total + float(losses.sum(dtype=np.float64)), self.seen + len(losses)
            report(self.scheduler.progress, self.earlier_epochs + history.epochs + 1, self.total / self.seen)
            if self._must_pause():
                break
        history.train_loss.append(self.total / self.seen)
        history.learning_rate.append(self.scheduler.rate)
        self.total, self.seen = 0.0, 0

    def _short_epochs(self) -> int:
        """How many may be taken in one call. Nothing may need to stop or to save between two of them."""
        examples = self.validation.examples
        if (
            self.stopping != Stopping()
            or not self.validation.scores_every_epoch
            or not isinstance(self.trainer, EpochTrainer)
        ):
            return 0
        return self.scheduler.short_epochs(0 if examples is None else len(examples.targets))

    def _several_epochs(self, count: int, report: Listener) -> None:
        """As `_epoch` and `_validate` for each."""
        assert isinstance(self.trainer, EpochTrainer)
        history, validation, held = self.history, self.validation, self.validation.examples
        numbers = history.epochs + 1 + np.arange(count)
        ends = numbers / self.scheduler.epochs
        due = np.diff(validation.snapshots_reached(ends), prepend=len(self.snapshots))
        steps, rates = self.scheduler.several_epochs(count)
        try:
            losses, logits, parameters = self.trainer.run_epochs(
                self.examples, steps, held and held.inputs, np.flatnonzero(due).tolist()
            )
        except NotFiniteError:
            raise self._divergence() from None
        calm = self.monitor.epochs_before_explosion(losses)
        means = losses[:calm].mean(axis=1, dtype=np.float64).tolist()
        scores: dict[int, Score] = {}  # of the epochs whose logits are finite
        if held and logits is not None:
            finite = np.flatnonzero(np.isfinite(logits[:calm]).all(axis=(1, 2)))
            scores = dict(zip(finite.tolist(), self._scores(logits[finite], held), strict=True))
        for epoch, mean in enumerate(means):
            history.train_loss.append(mean)
            history.learning_rate.append(float(rates[epoch]))
            if held:
                if epoch not in scores:
                    raise self._validation_failure(held.inputs)
                self._note_score(*scores[epoch])
            if epoch in parameters:
                self._keep_snapshots(
                    due[epoch], parameters[epoch], None if logits is None else logits[epoch].copy()
                )
        if calm < count:
            raise self._divergence()
        for end, number, mean in zip(ends.tolist(), numbers.tolist(), means, strict=True):
            report(end, self.earlier_epochs + number, mean)

    def _must_pause(self) -> bool:
        return time.monotonic() > self.stopping.deadline

    def _validate(self) -> None:
        validation = self.validation
        logits = None
        due = int(validation.snapshots_reached(self.scheduler.progress)) - len(self.snapshots)
        if validation.examples is not None and (due or validation.scores_every_epoch):
            logits = self._validation_logits(validation.examples.inputs)
            self._note_score(*self._scores(logits[np.newaxis], validation.examples)[0])
        if due:
            parameters = np.empty_like(self.flat)
            self.trainer.export(parameters)
            self._keep_snapshots(due, parameters, logits)

    def _keep_snapshots(self, due: int, parameters: Floats, logits: Floats | None) -> None:
        """The same weights stand for every snapshot that has come due since the last."""
        self.snapshots += [Snapshot(self.earlier_epochs + self.history.epochs - 1, parameters, logits)] * due

    def _validation_logits(self, inputs: Inputs) -> Floats:
        try:
            return self.trainer.logits(inputs)
        except NotFiniteError:
            raise self._validation_failure(inputs) from None

    def _validation_failure(self, inputs: Inputs) -> DivergenceError:
        refuse_non_finite(inputs, self.architecture, "The validation X")
        return self._divergence()

    def _scores(self, several: Floats, held: Examples) -> list[Score]:
        """For each matrix of validation logits."""
        task = self.architecture.task
        if not len(several):
            return []
        losses = task.mean_losses(several, held.targets, held.weights).tolist()
        if not task.is_classification:
            return [(loss, None) for loss in losses]
        return list(zip(losses, task.accuracies(several, held.targets, held.weights).tolist(), strict=True))

    def _note_score(self, loss: float, accuracy: float | None) -> None:
        history = self.history
        if accuracy is not None:
            history.validation_accuracy.append(accuracy)
        history.validation_loss.append(loss)
        if history.best_epoch is None or loss < history.validation_loss[history.best_epoch]:
            history.best_epoch = history.epochs - 1
            if self.stopping.patience:
                best = np.empty_like(self.flat) if self.best is None else self.best
                self.trainer.export(best)
                self.best = best

    def _reason_to_stop(self) -> str:
        history, stopping = self.history, self.stopping
        if stopping.callback:
            self.trainer.export(self.flat)
            if stopping.callback(history):
                return "callback"
        if stopping.patience and history.epochs - 1 - (history.best_epoch or 0) >= stopping.patience:
            return "early_stopping"
        if self.scheduler.progress >= 1:
            return "epochs"
        is_out_of_time = time.monotonic() > stopping.deadline
        # The snapshots of a run that has run out of time are taken before it stops.
        return "time_limit" if is_out_of_time and self._has_every_snapshot else ""

    @property
    def _has_every_snapshot(self) -> bool:
        return len(self.snapshots) == len(self.validation.snapshot_points)

    def _keep_result(self) -> None:
        state = np.empty_like(self.state)
        self.trainer.export(self.flat, state)
        if not (np.isfinite(self.flat).all() and np.isfinite(state).all()):
            self.flat[:] = self.original
            raise self._divergence()
        if self.best is not None:
            self.flat[:] = self.best
            self.history.restored_best = True
        self.optimizer.state = state
        self.optimizer.steps = self.earlier_steps + self.trainer.steps_taken

    def _divergence(self) -> DivergenceError:
        refuse_non_finite(self.examples.inputs, self.architecture, rows=self.scheduler.rows)
        rate = self.optimizer.learning_rate
        if not np.isfinite(self.original).all():
            cause = "The network's own weights held NaN or infinity before the first step."
        elif not math.isfinite(self.monitor.first_loss or 0):
            cause = "The loss was not finite even before the first step: X, y or the weights are too large."
        else:
            cause = (
                f"The learning rate, {rate:g}, is too large for this network and data. "
                f"Try {rate / 10:g} or less, with inputs and targets of a size near 1."
            )
        error = DivergenceError(
            f"Training diverged by epoch {self.earlier_epochs + max(self.history.epochs, 1)}. {cause} "
            "The network is unchanged."
        )
        error.history = replace(self.history, stop_reason="divergence")
        return error


def _state_for(optimizer: Optimizer, architecture: Architecture) -> Floats:
    state = optimizer.state
    if state is None:
        return np.zeros((optimizer.slots, architecture.size), architecture.dtype)
    if state.shape != (optimizer.slots, architecture.size):
        raise SettingError(
            "This optimiser's state doesn't fit: it was used with another network, or momentum has been "
            "switched on or off since. Make a new optimiser."
        )
    return np.require(state, architecture.dtype, ["C", "W"])
