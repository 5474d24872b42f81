"""Fitting a regression's spread to its held-out errors."""

import math
from dataclasses import replace

import numpy as np

from hotprop.data.rows import sample
from hotprop.engines.contract import Examples
from hotprop.ensemble import selection
from hotprop.ensemble.executors import EnsembleTrainer
from hotprop.ensemble.folds import cross_folds
from hotprop.ensemble.members import Job
from hotprop.ensemble.recipe import Recipe, layerwise_adam
from hotprop.ensemble.sources import InMemory
from hotprop.formulas import Array, Floats, Value
from hotprop.formulas.embedding import Embedding, Lookup, Selection
from hotprop.formulas.losses import mean_and_spread, pinball
from hotprop.formulas.schedules import Schedule
from hotprop.formulas.tasks import find_task
from hotprop.model import ScoredRows
from hotprop.model.spread import LEVELS, MAX_SCORES, PLACES, SIZE_BINS, Spread, Warp, knots_of
from hotprop.network import Network

POWERS = (1.0, 0.75, 0.5, 0.3, 0.1)
TAIL = 0.05  # of the interval that the power is chosen for, on each side
MIN_LOPSIDED_ROWS, MIN_LEARNED_ROWS = 100, 200
MAX_LEARNED_TARGETS = 32
JUDGED_CELLS = 20_000  # to choose the power on
ROWS_AN_INPUT = 10  # with fewer, the networks read only the prediction
MAX_CURVES, MAX_VECTORS = 24, 64  # curves in all, and the levels of a category
NOISE_REMOVED, MAX_NARROWING = 1.2, 0.3
HIDDEN, STEPS, EPOCHS = (32, 32), 300, 8


def fit_spread(
    held: ScoredRows,
    dense: Floats,
    embedding: Embedding,
    groups: Array | None,
    is_bounded: Array,
    members: int,
    seed: int,
    cores: int,
) -> tuple[Spread, list[Value]]:
    """The spread, and each held-out row's knots, from networks that never saw its error.

    `dense` and `groups` are of the held-out rows. `is_bounded` marks the targets that are never negative.
    """
    count, targets = held.y_true.shape
    warp = _warp(held, is_bounded & (count >= MIN_LOPSIDED_ROWS))
    spread = Spread(warp, (), count < MIN_LOPSIDED_ROWS)
    errors = warp.errors(held.output, held.y_true)
    knots: list[Value] = list(PLACES)
    has_groups = groups is None or len(np.unique(groups)) >= 2 * members
    if members and has_groups and count >= MIN_LEARNED_ROWS and targets <= MAX_LEARNED_TARGETS:
        spread = replace(spread, columns=embedding.dense if embedding.values * ROWS_AN_INPUT <= count else 0)
        weights = None if held.weights is None else (held.weights / held.weights.mean()).astype(np.float32)
        signed = np.hstack([errors, -errors]).astype(np.float32)
        examples = Examples(np.ascontiguousarray(spread.network_inputs(dense, held.output)), signed, weights)
        own = _embedding(spread, embedding)
        networks, chosen = zip(
            *(_learn(level, examples, own, groups, members, seed, cores) for level in LEVELS), strict=True
        )
        spread = replace(
            spread, calibrations=tuple(each.calibration for each in chosen), networks=sum(networks, ())
        )
        knots = knots_of([each.logits for each in chosen], targets)
    return conformalised(spread, held, knots), knots


def conformalised(spread: Spread, held: ScoredRows, knots: list[Value]) -> Spread:
    """With those rows' scores, or evenly spaced ones among them. Uneven weights count for fewer rows."""
    scores = spread.scores_of(held.output, held.y_true, knots)
    scores = abs(scores) if spread.is_symmetric else scores
    weights = np.ones(len(scores)) if held.weights is None else held.weights
    count = round(weights.sum() ** 2 / np.square(weights).sum())
    kept = min(count, MAX_SCORES)
    levels = (np.ceil(np.arange(1, kept + 1) * (count + 1) / (kept + 1) - 1e-9).clip(max=count) - 0.5) / count
    chosen = np.quantile(scores, levels, axis=0, weights=weights, method="inverted_cdf")
    return replace(spread, scores=tuple(map(tuple, chosen.tolist())))


def for_all_members(spread: Spread, held: ScoredRows, noisier: list[Floats], knots: list[Value]) -> Spread:
    """A held-out row is predicted by a fifth of the members, so its error has more of their noise than a new
    row's will. The `noisier` outputs have that noise twice over. What that adds to each score is extrapolated
    backwards, as in SIMEX (Cook and Stefanski, 1994).
    """
    scores = np.array(spread.scores)
    added = (
        np.mean([conformalised(spread, held._replace(output=each), knots).scores for each in noisier], 0)
        - scores
    )
    middle = 0 if spread.is_symmetric else np.median(scores, axis=0)
    ends = scores, scores + MAX_NARROWING * (middle - scores)
    narrowed = np.clip(scores - NOISE_REMOVED * added, np.minimum(*ends), np.maximum(*ends))
    return replace(spread, scores=tuple(map(tuple, np.sort(narrowed, axis=0).tolist())))


def _warp(held: ScoredRows, may_bend: Array) -> Warp:
    """For each target, the power at which one band for all rows has the best interval score."""
    targets = len(may_bend)
    rows = sample(len(held.rows), max(JUDGED_CELLS // targets, MIN_LOPSIDED_ROWS))
    output, y_true = held.output[rows], held.y_true[rows]
    ones, zeros = (1.0,) * targets, (0.0,) * targets

    def score(power: float) -> Floats:
        warp = Warp(tuple(np.where(may_bend, power, 1)), ones, zeros, ones)
        ends = np.quantile(warp.errors(output, y_true), [TAIL, 1 - TAIL], axis=0)
        with np.errstate(over="ignore"):
            lower, upper = (warp.value_at(output, end) for end in ends)
            misses = np.maximum(lower - y_true, 0) + np.maximum(y_true - upper, 0)
            return np.asarray(np.mean(upper - lower + misses / TAIL, axis=0))

    power = tuple(
        np.take(POWERS, np.argmin(list(map(score, POWERS[: 1 + 9 * may_bend.any()])), axis=0)).tolist()
    )
    plain = Warp(power, ones, zeros, ones)
    unit = mean_and_spread(plain.errors(held.output, held.y_true))[1]
    centre, scale = mean_and_spread(plain.errors(0 * held.output, held.output))
    return Warp(power, *(tuple(each.tolist()) for each in (unit, centre, scale)))


def _learn(
    level: float,
    examples: Examples,
    embedding: Embedding,
    groups: Array | None,
    members: int,
    seed: int,
    cores: int,
) -> tuple[tuple[Network, ...], selection.Selection]:
    count = len(examples.targets)
    task = find_task("regression", pinball(level))
    centre = np.quantile(examples.targets, level, axis=0).astype(np.float64)
    rows = np.arange(count)
    # Twice the folds, of which every other one is used, hold each row out just once.
    folds = cross_folds(rows, None, groups, None, 2 * members, 1 / members, np.random.default_rng(seed))
    folds = folds._replace(training=folds.training[::2], validation=folds.validation[::2])
    recipe = _recipe(embedding, count)
    jobs = [
        Job(
            recipe,
            recipe.new_network(task, centre, seed + at),
            seed + at,
            own,
            examples.of(held),
            snapshots=4,
        )
        for at, (own, held) in enumerate(zip(folds.training, folds.validation, strict=True))
    ]
    trained, was_interrupted = EnsembleTrainer(InMemory(examples), cores, "cpu").train(jobs, lambda *_: None)
    if was_interrupted:
        raise KeyboardInterrupt
    chosen = selection.select(trained, folds.validation, folds.blocks, examples, task, centre)
    assert chosen
    return tuple(member.at(chosen.snapshot) for member in trained), chosen


def _embedding(spread: Spread, encoded: Embedding) -> Embedding:
    targets = len(spread.warp.power)
    sizes = range(spread.columns, spread.columns + targets)
    plain = [*range(encoded.values if spread.columns else 0), *sizes]
    lookups = dict(enumerate(encoded.lookups if spread.columns else (), start=encoded.values))
    has_curves = sum(each.ordered for each in lookups.values()) <= MAX_CURVES
    lookups = {
        at: each for at, each in lookups.items() if (has_curves if each.ordered else each.size <= MAX_VECTORS)
    }
    lookups |= {at + targets: Lookup(SIZE_BINS + 1, ordered=True) for at in sizes}
    return Embedding(
        len(plain), tuple(lookups.values()), Selection(spread.columns + 2 * targets, (*plain, *lookups))
    )


def _recipe(embedding: Embedding, rows: int) -> Recipe:
    batch_size = int(np.clip(rows // 32, 32, 128))
    return Recipe(
        inputs=embedding.outputs,
        hidden=HIDDEN,
        activation="silu",
        optimizer=layerwise_adam(embedding, embedding.outputs, HIDDEN, rows, rate=2, table_rate=0.4),
        epochs=max(math.ceil(STEPS * batch_size / rows), EPOCHS),
        batch_size=batch_size,
        schedule=Schedule("cosine", warmup=0.05),
        fade=Schedule("constant"),
        embedding=embedding,
        bias_spread=0.5,
    )
