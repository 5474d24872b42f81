"""The learning-rate range test (Smith, 2017): raise the rate step by step, and watch the loss."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hotprop.checks import check_examples, refuse_non_finite
from hotprop.cores import check_threads
from hotprop.engines import choose_engine
from hotprop.engines.contract import NotFiniteError, StepConfig
from hotprop.errors import SettingError
from hotprop.formulas import Floats
from hotprop.formulas.optimizers import Adam, Optimizer
from hotprop.network import Network
from hotprop.training import arguments
from hotprop.training.scheduler import Scheduler

STEPS = 200
SCORED_ROWS = 512
GIVE_UP = 4.0  # times the starting loss
PROGRESS = 0.02  # the least share by which the loss must fall for a rate to be suggested
# The loss is lowest where training is about to turn unstable, so the suggestion stays well below.
MARGIN = 10.0


@dataclass(frozen=True)
class RangeTest:
    """`losses[i]` is the loss after the step at `rates[i]`. `suggestion` is None if no rate lowered it.

    `hotprop.plots.range_test(result)` draws the curve.
    """

    rates: Floats
    losses: Floats
    suggestion: float | None


def find_learning_rate(
    net: Network,
    X: Any,
    y: Any,
    *,
    optimizer: Optimizer | None = None,
    batch_size: int = 32,
    sample_weight: Any = None,
    lowest: float = 1e-6,
    highest: float = 10.0,
    seed: int = 0,
    threads: int | None = None,
    engine: str = "auto",
) -> RangeTest:
    """Train a copy of `net` at a rate that grows from `lowest` to `highest`, until the loss blows up.

    Every step is scored on the same rows, so the curve shows the rate and not the luck of a batch.
    `optimizer` (Adam if not given) supplies the update rule; neither it nor `net` is changed.
    """
    if not 0 < lowest < highest < math.inf:
        raise SettingError(
            f"Rates must be finite, with 0 < lowest < highest; got {lowest!r} and {highest!r}."
        )
    optimizer = optimizer or Adam()
    arguments.check_optimizer(optimizer)
    arguments.check_counts(1, batch_size=batch_size)
    arguments.check_counts(0, seed=seed)
    check_threads(threads)
    architecture, rule = net.architecture, replace(optimizer)  # the same settings, with no state
    inputs, targets, weights = examples = check_examples(X, y, sample_weight, architecture)
    rows = np.arange(len(targets)) if weights is None else np.flatnonzero(weights)
    random, batch_size = np.random.default_rng(seed), min(int(batch_size), len(rows))
    scored = random.choice(rows, min(SCORED_ROWS, len(rows)), replace=False)
    scored_inputs = inputs[scored]
    scored_weights = None if weights is None else weights[scored]
    config = StepConfig(rule, batch_size, threads=threads)
    state = np.zeros((rule.slots, architecture.size), architecture.dtype)
    trainer = choose_engine(engine, architecture).Trainer(net.parameters, state, config)

    @np.errstate(all="ignore")
    def score() -> float:
        return architecture.task.mean_loss(trainer.logits(scored_inputs), targets[scored], scored_weights)

    # A trained network starts from a loss so low that a harmless wobble would multiply it.
    blank = architecture.task.mean_loss(np.zeros((1, architecture.outputs)), targets[scored], scored_weights)
    rates = np.geomspace(lowest, highest, STEPS)
    losses = []
    try:
        losses.append(score())
        for rate in rates:
            rule.learning_rate = rate
            batch = random.choice(rows, batch_size, replace=False)
            one_step = Scheduler(architecture, rule, batch, batch_size, 1, False, seed, 0.0, None, None)
            trainer.run(examples, next(one_step.epoch()))
            rule.steps += 1
            losses.append(score())
            if not losses[-1] <= GIVE_UP * max(losses[0], blank):
                break
    except NotFiniteError:
        refuse_non_finite(inputs, architecture)
    curve = np.array([loss for loss in losses[1:] if math.isfinite(loss)])
    rates = rates[: len(curve)]
    has_fallen = curve.size and curve.min() < (1 - PROGRESS) * losses[0]
    return RangeTest(rates, curve, _suggest(rates, curve) if has_fallen else None)


def _suggest(rates: Floats, losses: Floats) -> float:
    return float(f"{rates[losses.argmin()] / MARGIN:.1g}")
