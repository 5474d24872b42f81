"""A training loop that saves its state as it goes, and starts from the state that was saved."""

import copy
import time
from dataclasses import asdict, fields, replace

import numpy as np

from hotprop.engines.contract import Examples, StepConfig, Trainers
from hotprop.errors import SettingError
from hotprop.files import PathLike
from hotprop.formulas.architecture import Parameters
from hotprop.network import Network
from hotprop.training.checkpoint import Checkpoint, State, Store
from hotprop.training.history import History
from hotprop.training.loop import Listener, Stopping, TrainingLoop
from hotprop.training.scheduler import Scheduler
from hotprop.training.snapshots import Snapshot, Validation


class ResumableLoop(TrainingLoop):
    def __init__(
        self,
        net: Network,
        examples: Examples,
        validation: Validation,
        config: StepConfig,
        scheduler: Scheduler,
        stopping: Stopping,
        engine: str | Trainers,
        store: Store,
    ) -> None:
        self.store = store
        saved = store.saved
        self.started = time.monotonic() - saved.get("seconds", 0)
        start = net
        optimizer = copy.copy(config.optimizer)
        if saved:
            start = Network.from_parameters(Parameters(net.architecture, saved["parameters"]))
            optimizer.state, optimizer.steps = saved["state"], saved["steps"]
        super().__init__(
            start, examples, validation, replace(config, optimizer=optimizer), scheduler, stopping, engine
        )
        # The caller's own network and optimiser still change only if training succeeds.
        self.flat = net.parameters.flat
        self.optimizer = config.optimizer
        self.original = self.flat.copy()
        self.exported = np.empty_like(self.flat), np.empty_like(self.state)
        self.last_reason = ""
        if saved:
            self._restore(saved)

    def _restore(self, saved: State) -> None:
        scheduler = self.scheduler
        scheduler.taken, scheduler.rate = saved["taken"], saved["rate"]
        scheduler.skipped = saved["steps"] - saved["taken"] - self.optimizer.steps
        if scheduler.progress > 1:
            raise SettingError(
                f"The checkpoint has already trained for more than {scheduler.epochs} epochs. "
                "Ask for more epochs, or give another path."
            )
        self.optimizer.learning_rate = saved["learning_rate"]  # a callback may have changed it
        self.history = History(**copy.deepcopy(saved["history"]))
        self.last_reason = saved["reason"]
        self.best, (self.total, self.seen) = copy.copy(saved["best"]), saved["sums"]
        self.monitor.restore(saved["monitor"])
        self.snapshots = [Snapshot(*each) for each in saved["snapshots"]]

    def _train(self, report: Listener) -> None:
        if self.last_reason == "callback":  # it is asked again, since this call's may want to go on
            self.history.stop_reason = self._reason_to_stop()
        elif self.last_reason == "early_stopping":
            self.history.stop_reason = self.last_reason
        elif self.scheduler.progress == 1:
            self.history.stop_reason = "epochs"
        super()._train(report)

    def _short_epochs(self) -> int:
        return 0

    def _must_pause(self) -> bool:
        must_pause = super()._must_pause()
        if self.scheduler.is_mid_epoch and (must_pause or self.store.is_due):
            self._save("")
        return must_pause

    def _reason_to_stop(self) -> str:
        reason = super()._reason_to_stop()
        if not self.scheduler.is_mid_epoch and (reason or self.store.is_due):
            self._save(reason)
        return reason

    def _save(self, reason: str) -> None:
        self.trainer.export(*self.exported)
        parameters, state = self.exported
        progress = {
            "parameters": parameters,
            "state": state,
            "best": self.best,
            "steps": self.earlier_steps + self.trainer.steps_taken,
            "learning_rate": self.optimizer.learning_rate,
            "taken": self.scheduler.taken,
            "rate": self.scheduler.rate,
            "sums": (self.total, self.seen),
            "history": asdict(self.history) | {"stop_reason": ""},
            "reason": reason,
            "monitor": self.monitor.state(),
            "seconds": time.monotonic() - self.started,
        }
        # A store may write it later, from another thread. Snapshots never change, so they need no copy.
        self.store.save(copy.deepcopy(progress) | {"snapshots": list(self.snapshots)})


def open_checkpoint(
    path: PathLike | None,
    resume: bool,
    examples: Examples,
    held_out: Examples | None,
    config: StepConfig,
    scheduler: Scheduler,
    stopping: Stopping,
) -> Checkpoint:
    optimizer = config.optimizer
    has_curves = scheduler.schedule or scheduler.fade
    settings = [getattr(optimizer, field.name) for field in fields(optimizer) if field.init]
    return Checkpoint(
        path,
        resume,
        scheduler.seed,
        network=scheduler.architecture,
        data=(examples, scheduler.rows),
        validation=held_out,
        optimizer=(type(optimizer).__name__, settings),
        epochs=scheduler.epochs if has_curves else None,  # at a constant rate, a run may be made longer
        patience=stopping.patience,
        **{name: getattr(scheduler, name) for name in ("shuffle", "dropout", "schedule", "fade")},
        **{name: getattr(config, name) for name in ("batch_size", "label_smoothing", "distortion")},
        precision=config.precision,
    )
