"""`train`: from the user's arguments to a run of the training loop."""

import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from hotprop.checks import check_examples
from hotprop.cores import check_threads
from hotprop.engines.contract import StepConfig, Trainers
from hotprop.formulas.distortion import Distortion
from hotprop.formulas.optimizers import Adam, Optimizer
from hotprop.network import Network
from hotprop.training import arguments
from hotprop.training.history import History
from hotprop.training.loop import Stopping, TrainingLoop
from hotprop.training.progress import Reporter, reporting
from hotprop.training.scheduler import Curve, Scheduler
from hotprop.training.snapshots import Validation
from hotprop.training.stuck import equal_units, silent_layers
from hotprop.wording import warn

if TYPE_CHECKING:
    from hotprop.files import PathLike


def train(
    net: Network,
    X: Any,
    y: Any,
    *,
    optimizer: Optimizer | None = None,
    epochs: int = 10,
    batch_size: int = 32,
    shuffle: bool = True,
    seed: int = 0,
    sample_weight: Any = None,
    rows: Any = None,
    validation: Sequence[Any] | None = None,
    patience: int | None = None,
    time_limit: float | None = None,
    schedule: str | Curve | None = None,
    dropout: float = 0.0,
    label_smoothing: float = 0.0,
    distortion: Distortion | None = None,
    fade: str | Curve | None = None,
    callback: Callable[[History], bool | None] | None = None,
    progress: bool | Reporter = False,
    precision: str = "float32",
    threads: int | None = None,
    engine: str | Trainers = "auto",
    device: str = "cpu",
    checkpoint: PathLike | None = None,
    resume: bool = False,
) -> History:
    """Train `net` in place by mini-batch gradient descent. If training fails, `net` is left as it was.

    Args:
        optimizer: `Adam(1e-3)` if not given. Its state carries over when it is passed again.
        rows: train on these rows of X and y alone, without copying them.
        validation: `(X, y)` or `(X, y, sample_weight)`, scored after each epoch.
        patience: stop after this many epochs with no better validation loss, and restore the best weights.
        time_limit: stop after about this many seconds.
        schedule: "cosine", "linear", a `Schedule`, or any function from progress to a factor on the rate.
        fade: a schedule for the strength of dropout, weight decay and distortion.
        callback: called after each epoch, with `net` up to date for reading. Return True to stop.
        progress: True for a bar, or a function of (share done, note).
        precision: "bfloat16" rounds the operands of the products, on CPUs where that is faster.
        engine: "native", "numpy" or "torch". "auto" is the fastest that suits the network and the device.
        device: "cuda" trains on the GPU, with PyTorch. `net` stays an ordinary network.
        checkpoint: a new file, in which progress is saved every second or so.
        resume: carry on from `checkpoint` if it exists, with its weights and its optimiser's state.
    """
    engine = arguments.check_engine(engine, device)
    architecture, optimizer = net.architecture, optimizer or Adam()
    arguments.check_optimizer(optimizer)
    arguments.check_counts(
        1, epochs=epochs, batch_size=batch_size, patience=1 if patience is None else patience
    )
    arguments.check_counts(0, seed=seed)
    arguments.check_shares(dropout=dropout, label_smoothing=label_smoothing)
    arguments.check_combination(net, validation, patience, label_smoothing, distortion, precision)
    check_threads(threads)
    schedule, fade = arguments.check_curve(schedule, "schedule"), arguments.check_curve(fade, "fade")
    chosen, examples = arguments.check_rows(rows, check_examples(X, y, sample_weight, architecture))
    held_out = arguments.check_validation(validation, architecture)

    epochs, batch_size = int(epochs), min(int(batch_size), len(chosen))
    config = StepConfig(optimizer, batch_size, dropout > 0, label_smoothing, distortion, precision, threads)
    scheduler = Scheduler(
        architecture, optimizer, chosen, batch_size, epochs, shuffle, seed, dropout, schedule, fade
    )
    stopping = Stopping(patience, time.monotonic() + arguments.check_time_limit(time_limit), callback)
    parts = net, examples, Validation(held_out), config, scheduler, stopping, engine
    if checkpoint is None and not resume:
        loop = TrainingLoop(*parts)
    else:
        from hotprop.training.resuming import ResumableLoop, open_checkpoint

        store = open_checkpoint(checkpoint, resume, examples, held_out, config, scheduler, stopping)
        loop = ResumableLoop(*parts, store)
    with reporting(progress) as report:
        history = loop.run(lambda done, epoch, loss: report(done, f"epoch {epoch}, loss {loss:.4g}"))
    history.rate_verdict = loop.monitor.rate_verdict(history.train_loss)
    history.stuck = equal_units(net)
    if not history.stuck and history.epochs > 1 and loop.monitor.has_stalled():
        history.stuck = silent_layers(net, examples, chosen)
    if history.stuck:
        history.rate_verdict = None if history.rate_verdict == "too small" else history.rate_verdict
        warn(f"The network is stuck. {history.stuck}")
    return history
